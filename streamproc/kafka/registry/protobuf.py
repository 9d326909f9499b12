"""Protobuf, in and out. Message classes are built from the registry's descriptors."""

from functools import cache
from io import BytesIO
from typing import Any

from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
from confluent_kafka.schema_registry.serde import SchemaId
from google.protobuf import text_format
from google.protobuf.descriptor import FileDescriptor
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.json_format import MessageToDict
from google.protobuf.message_factory import GetMessageClass

from streamproc.kafka.registry import Writer, descriptors
from streamproc.kafka.registry.client import BY_TOPIC, by_schema, new_client, registering, schemas
from streamproc.records.documents import Parser
from streamproc.records.settings import Registry

PREDICTION = """
name: "streamproc/prediction.proto" package: "streamproc" syntax: "proto3"
message_type {
  name: "Prediction"
  field { name: "id" number: 1 type: TYPE_STRING }
  field { name: "stream" number: 2 type: TYPE_STRING }
  field { name: "label" number: 3 type: TYPE_STRING proto3_optional: true oneof_index: 0 }
  field {
    name: "probabilities" number: 4 label: LABEL_REPEATED type: TYPE_MESSAGE
    type_name: ".streamproc.Prediction.ProbabilitiesEntry"
  }
  field { name: "model" number: 5 type: TYPE_STRING }
  field { name: "labels_learned" number: 6 type: TYPE_INT64 }
  nested_type {
    name: "ProbabilitiesEntry" options { map_entry: true }
    field { name: "key" number: 1 type: TYPE_STRING }
    field { name: "value" number: 2 type: TYPE_DOUBLE }
  }
  oneof_decl { name: "_label" }
}
"""


def parser(settings: Registry) -> Parser:
    client = new_client(settings)

    def prepare(identifier: int) -> Parser:
        file = descriptors.of(schemas(client, identifier, "Protobuf", "serialized"))

        @cache
        def deserializer(indexes: tuple[int, ...]) -> Any:
            return ProtobufDeserializer(_message_class(file, indexes))

        def parse(payload: bytes) -> dict[str, Any]:
            frame = SchemaId("PROTOBUF")
            frame.from_bytes(BytesIO(payload))
            message: Any = deserializer(tuple(frame.message_indexes or ()))(payload)
            # In proto3 a zero is not sent, and is no missing value.
            return MessageToDict(
                message, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
            )

        return parse

    return by_schema("Protobuf", prepare)


def writer(settings: Registry, topic: str) -> Writer:
    described = text_format.Parse(PREDICTION, FileDescriptorProto())
    prediction: Any = _message_class(descriptors.built([described]), (0,))
    serialize = ProtobufSerializer(prediction, new_client(settings), BY_TOPIC)
    return registering(lambda fields, context: serialize(prediction(**fields), context), topic)


def _message_class(file: FileDescriptor, indexes: tuple[int, ...]) -> Any:
    """The message at this position in its file, and then in each message around it."""
    described: Any = FileDescriptorProto.FromString(file.serialized_pb).message_type[indexes[0]]
    descriptor = file.message_types_by_name[described.name]
    for index in indexes[1:]:
        descriptor = descriptor.nested_types[index]
    return GetMessageClass(descriptor)
