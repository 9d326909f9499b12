"""JSON Schema, in and out."""

import orjson
from confluent_kafka.schema_registry.json_schema import JSONSerializer

from streamproc.kafka.registry import Writer, fields
from streamproc.kafka.registry.client import BY_TOPIC, FRAME, new_client, registering, schema_id
from streamproc.kafka.registry.fields import Kind
from streamproc.records.documents import Parser, parse_json
from streamproc.records.settings import Registry

_TYPES = {
    Kind.TEXT: {"type": "string"},
    Kind.TEXT_OR_NULL: {"type": ["null", "string"]},
    Kind.INTEGER: {"type": "integer"},
    Kind.NUMBERS_BY_NAME: {"type": "object", "additionalProperties": {"type": "number"}},
}
PREDICTION = {
    "$schema": "http://json-schema.org/draft-07/schema#",
    "title": "Prediction",
    "type": "object",
    "properties": {field.name: _TYPES[field.kind] for field in fields.PREDICTION},
    "required": [field.name for field in fields.PREDICTION if field.default is None],
    # Only a closed schema can gain a field and stay backward compatible.
    "additionalProperties": False,
}


def parser(settings: Registry, subject: str | None) -> Parser:
    """JSON needs no schema to be read. Validating would be slow, and would fetch any `$ref`."""

    def parse(payload: bytes) -> object:
        schema_id(payload)
        return parse_json(payload[FRAME:])

    return parse


def writer(settings: Registry, topic: str) -> Writer:
    schema = orjson.dumps(PREDICTION).decode()
    serializer = JSONSerializer(schema, new_client(settings), conf={**BY_TOPIC, "validate": False})
    return registering(serializer, topic)
