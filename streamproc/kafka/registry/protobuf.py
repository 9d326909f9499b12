"""Protobuf, in and out. Message classes are built from the registry's descriptors."""

from functools import lru_cache
from io import BytesIO
from typing import Any

from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.schema_registry.serde import SchemaId
from google.protobuf.descriptor import FileDescriptor
from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto
from google.protobuf.message_factory import GetMessageClass

from streamproc.kafka.registry import Writer, descriptors, fields
from streamproc.kafka.registry.client import (
    BY_TOPIC,
    FRAME,
    by_schema,
    new_client,
    registering,
    schemas,
)
from streamproc.kafka.registry.fields import Kind
from streamproc.kafka.registry.protobuf_data import ProtobufReader
from streamproc.records.documents import Parser
from streamproc.records.settings import Registry


def parser(settings: Registry, subject: str | None) -> Parser:
    client = new_client(settings)

    def prepare(identifier: int) -> Parser:
        file = descriptors.of(schemas(client, identifier, subject, "Protobuf", "serialized"))
        reader = ProtobufReader()

        @lru_cache
        def message_class(indexes: tuple[int, ...]) -> Any:
            return _message_class(file, indexes)

        def parse(body: bytes) -> Any:
            frame = SchemaId("PROTOBUF")
            data = frame.from_bytes(BytesIO(bytes(FRAME) + body)).read()
            return reader.read(message_class(tuple(frame.message_indexes or ())).FromString(data))

        return parse

    return by_schema("Protobuf", prepare)


def writer(settings: Registry, topic: str) -> Writer:
    prediction: Any = _message_class(descriptors.built([prediction_file()]), (0,))
    serialize = ProtobufSerializer(prediction, new_client(settings), BY_TOPIC)
    return registering(lambda values, context: serialize(prediction(**values), context), topic)


def prediction_file() -> FileDescriptorProto:
    """What protoc would make of the schema, without the time that it takes to start."""
    types = FieldDescriptorProto
    file = FileDescriptorProto(
        name="streamproc/prediction.proto", package="streamproc", syntax="proto3"
    )
    message = file.message_type.add(name="Prediction")
    for number, (name, kind, _) in enumerate(fields.PREDICTION, 1):
        field = message.field.add(name=name, number=number, type=types.TYPE_STRING)
        if kind is Kind.INTEGER:
            field.type = types.TYPE_INT64
        elif kind is Kind.TEXT_OR_NULL:
            field.proto3_optional, field.oneof_index = True, len(message.oneof_decl)
            message.oneof_decl.add(name=f"_{name}")
        elif kind is Kind.NUMBERS_BY_NAME:
            entry = message.nested_type.add(name=name.title().replace("_", "") + "Entry")
            entry.options.map_entry = True
            entry.field.add(name="key", number=1, type=types.TYPE_STRING)
            entry.field.add(name="value", number=2, type=types.TYPE_DOUBLE)
            field.label, field.type = types.LABEL_REPEATED, types.TYPE_MESSAGE
            field.type_name = f".{file.package}.{message.name}.{entry.name}"
    return file


def _message_class(file: FileDescriptor, indexes: tuple[int, ...]) -> Any:
    """The message at this position in its file, and then in each message around it."""
    described: Any = FileDescriptorProto.FromString(file.serialized_pb).message_type[indexes[0]]
    descriptor = file.message_types_by_name[described.name]
    for index in indexes[1:]:
        descriptor = descriptor.nested_types[index]
    return GetMessageClass(descriptor)
