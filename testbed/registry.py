"""A stand-in for Schema Registry on loopback: the few calls of its REST API that serializers make.

It checks no compatibility and compiles no Protobuf: it hands back the schemas that it was given.
"""

import json
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import unquote, urlsplit

from confluent_kafka.schema_registry import SchemaRegistryClient, topic_subject_name_strategy
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message_factory import GetMessages

_TYPES = {
    str: ("string", "string", "TYPE_STRING"),
    int: ("long", "integer", "TYPE_INT64"),
    float: ("double", "number", "TYPE_DOUBLE"),
}


class Registry(ThreadingHTTPServer):
    """Set `failure` to an HTTP status to answer with, or to "hang up"."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.versions = []
        self.failure = None
        self.authorization = None
        self.requests = 0

    def __enter__(self):
        Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def client(self):
        return SchemaRegistryClient({"url": self.url})

    def answer(self, path, body):
        match path:
            case ["subjects", subject, *_] if body:
                known = [each for each in self.versions if each["subject"] == subject]
                same = [each for each in known if each["schema"] == body["schema"]]
                if not same:
                    place = {"id": len(self.versions) + 1, "version": len(known) + 1}
                    self.versions.append({**body, **place, "subject": subject})
                return 200, (same or self.versions)[-1]
            case ["subjects", subject, "versions", version]:
                known = [each for each in self.versions if each["subject"] == subject]
                return 200, known[int(version) - 1]
            case ["schemas", "ids", number]:
                if 0 < int(number) <= len(self.versions):
                    return 200, self.versions[int(number) - 1]
                return 404, {"error_code": 40403, "message": "Schema not found"}
        return 404, {"error_code": 404, "message": "HTTP 404 Not Found"}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        registry = self.server
        registry.requests += 1
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if registry.failure == "hang up":
            return
        if registry.failure or self.headers.get("Authorization") != registry.authorization:
            status = registry.failure or 401
            answer = {"error_code": status, "message": "refused"}
        else:
            path = [unquote(part) for part in urlsplit(self.path).path.strip("/").split("/")]
            status, answer = registry.answer(path, json.loads(body or "null"))
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    do_POST = do_GET

    def log_message(self, *_):
        pass


def serializer(registry, kind, example, topic="features"):
    """Writes flat records like `example` as a producer would, with confluent-kafka's serializer."""
    client, context = registry.client(), SerializationContext(topic, MessageField.VALUE)
    types = {name: _TYPES[type(value)] for name, value in example.items()}
    conf = {"subject.name.strategy": topic_subject_name_strategy}
    if kind == "avro":
        fields = [{"name": name, "type": each[0]} for name, each in types.items()]
        schema = {"type": "record", "name": "Record", "fields": fields}
        return partial(AvroSerializer(client, json.dumps(schema), conf=conf), ctx=context)
    if kind == "json-schema":
        fields = {name: {"type": each[1]} for name, each in types.items()}
        schema = {"title": "Record", "type": "object", "properties": fields}
        return partial(JSONSerializer(json.dumps(schema), client, conf=conf), ctx=context)
    file = FileDescriptorProto(name="record.proto", syntax="proto3")
    described = file.message_type.add(name="Record")
    for number, (name, each) in enumerate(types.items(), 1):
        described.field.add(name=name, number=number, type=each[2])
    record = GetMessages([file], DescriptorPool())["Record"]
    serialize = ProtobufSerializer(record, client, conf)
    return lambda fields: serialize(record(**fields), context)
