"""Avro, in and out."""

from typing import Any

import orjson
from confluent_kafka.schema_registry.avro import AvroSerializer

from streamproc.kafka.registry import Writer, fields
from streamproc.kafka.registry.avro_data import AvroReader
from streamproc.kafka.registry.client import BY_TOPIC, by_schema, new_client, registering, schemas
from streamproc.kafka.registry.fields import Kind
from streamproc.records.documents import Parser
from streamproc.records.settings import Registry

_TYPES: dict[Kind, dict[str, Any]] = {
    Kind.TEXT: {"type": "string"},
    Kind.TEXT_OR_NULL: {"type": ["null", "string"], "default": None},
    Kind.INTEGER: {"type": "long"},
    Kind.NUMBERS_BY_NAME: {"type": {"type": "map", "values": "double"}},
}
PREDICTION = {
    "type": "record",
    "name": "Prediction",
    "namespace": "streamproc",
    "fields": [
        {"name": name, **_TYPES[kind], **({} if default is None else {"default": default})}
        for name, kind, default in fields.PREDICTION
    ],
}


def parser(settings: Registry, subject: str | None) -> Parser:
    client = new_client(settings)

    def prepare(identifier: int) -> Parser:
        return AvroReader(schemas(client, identifier, subject, "Avro").values()).read

    return by_schema("Avro", prepare)


def writer(settings: Registry, topic: str) -> Writer:
    schema = orjson.dumps(PREDICTION).decode()
    return registering(AvroSerializer(new_client(settings), schema, conf=BY_TOPIC), topic)
