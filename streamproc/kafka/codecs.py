"""The formats of an app's topics, chosen by its settings."""

from collections.abc import Mapping, Sequence

import orjson

from streamproc.arrays import Int64s
from streamproc.config import Settings
from streamproc.kafka import registry
from streamproc.records.batch import Coded, Events, Labels
from streamproc.records.budget import Budget
from streamproc.records.decoded import Decoded, Message
from streamproc.records.decoding import EventDecoder, LabelDecoder
from streamproc.records.documents import Parser, Parsers, parse_json
from streamproc.records.encoding import encode_json
from streamproc.records.isolation import isolating
from streamproc.records.predictions import Predictions
from streamproc.records.settings import BY_PARTITION, Format, KeyFormat, TopicMapping


class Codecs:
    """Decodes inputs and encodes predictions. Any call may raise `Unavailable`."""

    def __init__(self, settings: Settings) -> None:
        features, labels = settings.features, settings.labels
        by_topic = len(settings.features_topic) > 1
        parse, parse_key = _parsers(settings, features, settings.features_topic)
        self._events = EventDecoder(features, labels, parse, by_topic, parse_key)
        by_partition = features.model_copy(update={"stream": BY_PARTITION})
        self._events_by_partition = EventDecoder(by_partition, labels, parse, by_topic, parse_key)
        self._labels = LabelDecoder(labels, *_parsers(settings, labels, [settings.labels_topic]))
        self._app = settings.app
        self._write: registry.Writer | None = None
        if settings.predictions.format != "json":
            module = registry.load(settings.predictions.format)
            self._write = module.writer(settings.registry, settings.predictions_topic)

    def events(
        self,
        messages: Sequence[Message],
        times: Int64s,
        by_partition: bool = False,
        divisible: bool = False,
    ) -> Decoded[Events]:
        """`times` are the messages' Kafka timestamps. Stored rules may say `by_partition`.

        A caller that can try again with fewer messages says `divisible`. It gets `BatchTooLarge`
        where others get dead letters for the rarest field names, and never for a single message.
        """
        decoder = self._events_by_partition if by_partition else self._events

        def decode(chosen: Sequence[Message], stamps: Int64s) -> Decoded[Events]:
            return decoder.decode(chosen, stamps, Budget(divisible and len(chosen) > 1))

        return isolating(decode, messages, times)

    def labels(self, messages: Sequence[Message], times: Int64s) -> Decoded[Labels]:
        """`times` are the messages' Kafka timestamps."""
        return isolating(self._labels.decode, messages, times)

    def predictions(
        self,
        predictions: Predictions,
        ids: Sequence[str],
        streams: Coded,
        raw_keys: Mapping[str, bytes] | None = None,
    ) -> tuple[list[bytes], list[bytes]]:
        """Keys and values. `ids` and `streams` cover all the batch's events."""
        keys, values = encode_json(predictions, ids, streams, self._app)
        if raw_keys:
            keys = [raw_keys.get(key.decode(), key) for key in keys]
        if self._write:
            values = list(map(self._write, map(orjson.loads, values)))
        return keys, values


def parser(settings: Settings, name: Format, subject: str | None = None) -> Parser:
    """`subject` is where a registry looks first for the schemas."""
    return parse_json if name == "json" else registry.load(name).parser(settings.registry, subject)


def _parsers(
    settings: Settings, mapping: TopicMapping, topics: Sequence[str]
) -> tuple[Parsers, Parsers]:
    """For the values of these topics, and for their keys."""

    def of(name: KeyFormat, part: str) -> Parsers:
        match name:
            case "json" | "text" | "integer" | "double":
                return parse_json
            case _:
                each = {topic: parser(settings, name, f"{topic}-{part}") for topic in topics}
                return each if len(topics) > 1 else each[topics[0]]

    return of(mapping.format, "value"), of(mapping.key_format or mapping.format, "key")
