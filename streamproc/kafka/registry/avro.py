"""Avro, in and out."""

import orjson
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer

from streamproc.kafka.registry import Writer
from streamproc.kafka.registry.client import BY_TOPIC, by_schema, new_client, registering, schemas
from streamproc.records.documents import Parser
from streamproc.records.settings import Registry

PREDICTION = {
    "type": "record",
    "name": "Prediction",
    "namespace": "streamproc",
    "fields": [
        {"name": "id", "type": "string"},
        {"name": "stream", "type": "string"},
        {"name": "label", "type": ["null", "string"], "default": None},
        {"name": "probabilities", "type": {"type": "map", "values": "double"}},
        {"name": "model", "type": "string"},
        {"name": "labels_learned", "type": "long"},
    ],
}


def parser(settings: Registry) -> Parser:
    client = new_client(settings)

    def prepare(identifier: int) -> Parser:
        # Fetched here, the schemas are in the client's cache when the deserializer asks.
        schemas(client, identifier, "Avro")
        deserialize = AvroDeserializer(client)
        # Through JSON, logical types become the text that a JSON producer would have sent.
        return lambda payload: orjson.loads(orjson.dumps(deserialize(payload), default=_text))

    return by_schema("Avro", prepare)


def writer(settings: Registry, topic: str) -> Writer:
    schema = orjson.dumps(PREDICTION).decode()
    return registering(AvroSerializer(new_client(settings), schema, conf=BY_TOPIC), topic)


def _text(value: object) -> str:
    return "0x" + value.hex() if isinstance(value, bytes) else str(value)
