"""The formats of an app's topics, chosen by its settings."""

from collections.abc import Mapping, Sequence

import orjson

from streamproc.arrays import Int64s
from streamproc.config import Settings
from streamproc.kafka import registry
from streamproc.records.batch import Coded, Events, Labels
from streamproc.records.decoded import Decoded, Message
from streamproc.records.decoding import EventDecoder, LabelDecoder
from streamproc.records.documents import Parser, parse_json
from streamproc.records.encoding import encode_json
from streamproc.records.predictions import Predictions
from streamproc.records.settings import BY_PARTITION, Format, TopicMapping


class Codecs:
    """Decodes inputs and encodes predictions. Any call may raise `Unavailable`, and no other."""

    def __init__(self, settings: Settings) -> None:
        features, labels = settings.features, settings.labels
        by_topic = len(settings.features_topic) > 1
        parse = parser(settings, features.format)
        parse_key = _key_parser(settings, features)
        self._events = EventDecoder(features, labels, parse, by_topic, parse_key)
        by_partition = features.model_copy(update={"stream": BY_PARTITION})
        self._events_by_partition = EventDecoder(by_partition, labels, parse, by_topic, parse_key)
        self._labels = LabelDecoder(
            labels, parser(settings, labels.format), _key_parser(settings, labels)
        )
        self._write: registry.Writer | None = None
        if settings.predictions.format != "json":
            module = registry.load(settings.predictions.format)
            self._write = module.writer(settings.registry, settings.predictions_topic)

    def events(
        self, messages: Sequence[Message], times: Int64s, by_partition: bool = False
    ) -> Decoded[Events]:
        """`times` are the messages' Kafka timestamps. Stored rules may say `by_partition`."""
        decoder = self._events_by_partition if by_partition else self._events
        return decoder.decode(messages, times)

    def labels(self, messages: Sequence[Message], times: Int64s) -> Decoded[Labels]:
        """`times` are the messages' Kafka timestamps."""
        return self._labels.decode(messages, times)

    def predictions(
        self,
        predictions: Predictions,
        ids: Sequence[str],
        streams: Coded,
        raw_keys: Mapping[str, bytes] | None = None,
    ) -> tuple[list[bytes], list[bytes]]:
        """Keys and values. `ids` and `streams` cover all the batch's events."""
        keys, values = encode_json(predictions, ids, streams)
        if raw_keys:
            keys = [raw_keys.get(key.decode(), key) for key in keys]
        if self._write:
            values = list(map(self._write, map(orjson.loads, values)))
        return keys, values


def parser(settings: Settings, name: Format) -> Parser:
    return parse_json if name == "json" else registry.load(name).parser(settings.registry)


def _key_parser(settings: Settings, mapping: TopicMapping) -> Parser:
    match mapping.key_format:
        case None:
            return parser(settings, mapping.format)
        case "text" | "integer" | "double":
            return parse_json
        case name:
            return parser(settings, name)
