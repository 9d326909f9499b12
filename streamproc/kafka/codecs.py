"""The formats of an app's topics, chosen by its settings."""

from collections.abc import Sequence

from streamproc.arrays import Int64s
from streamproc.config import Settings
from streamproc.records.batch import Coded, Events, Labels
from streamproc.records.decoded import Decoded, Message
from streamproc.records.decoding import EventDecoder, LabelDecoder
from streamproc.records.encoding import encode_json
from streamproc.records.predictions import Predictions


class Codecs:
    """Decodes inputs and encodes predictions. Any call may raise `Unavailable`, and no other."""

    def __init__(self, settings: Settings) -> None:
        by_topic = len(settings.features_topic) > 1
        self._events = EventDecoder(settings.features, settings.labels, by_topic=by_topic)
        self._labels = LabelDecoder(settings.labels)

    def events(self, messages: Sequence[Message], times: Int64s) -> Decoded[Events]:
        """`times` are the messages' Kafka timestamps."""
        return self._events.decode(messages, times)

    def labels(self, messages: Sequence[Message], times: Int64s) -> Decoded[Labels]:
        """`times` are the messages' Kafka timestamps."""
        return self._labels.decode(messages, times)

    def predictions(
        self, predictions: Predictions, ids: Sequence[str], streams: Coded
    ) -> tuple[list[bytes], list[bytes]]:
        """Keys and values. `ids` and `streams` cover all the batch's events."""
        return encode_json(predictions, ids, streams)
