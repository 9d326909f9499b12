"""A real schema registry, Apicurio's, behind a gateway that can be made to fail."""

import json
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from functools import partial
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

from confluent_kafka.schema_registry import SchemaRegistryClient, topic_subject_name_strategy
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message_factory import GetMessages

from testbed.app import wait_for
from testbed.broker import free_port, from_maven

VERSION = "2.3.1.Final"
_CONFLUENT_API = "/apis/ccompat/v6"
_TYPES = {
    str: ("string", "string", "TYPE_STRING"),
    int: ("long", "integer", "TYPE_INT64"),
    float: ("double", "number", "TYPE_DOUBLE"),
}


@contextmanager
def apicurio():
    """The port of a new registry that keeps its schemas in memory."""
    artifact = f"-Dartifact=io.apicurio:apicurio-registry-app:{VERSION}:tar.gz:all"
    [archive] = from_maven(f"apicurio-app-{VERSION}", "dependency:copy", artifact).iterdir()
    port = free_port()
    command = ["java", "-Xmx400m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]
    command += ["-Dquarkus.http.host=127.0.0.1", f"-Dquarkus.http.port={port}", "-jar"]

    def is_up():
        if process.poll() is not None:
            log.seek(0)
            raise RuntimeError(f"Apicurio Registry did not start:\n{log.read()[-3000:]}")
        with suppress(OSError):
            return _ask(port, "GET", "/subjects")[0] == 200

    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as log:
        subprocess.run(["tar", "-xzf", archive, "-C", folder], check=True)
        command += Path(folder).glob("*-runner.jar")
        with subprocess.Popen(command, stdout=log, stderr=log) as process:
            try:
                wait_for(is_up)
                yield port
            finally:
                process.kill()


def _ask(port, method, path, body=None):
    connection = HTTPConnection("127.0.0.1", port, timeout=60)
    try:
        connection.request(
            method, _CONFLUENT_API + path, body, {"Content-Type": "application/json"}
        )
        response = connection.getresponse()
        return response.status, response.read()
    finally:
        connection.close()


class Gateway(ThreadingHTTPServer):
    """Passes requests on to a registry. Set `failure` to an HTTP status, or to "hang up".

    `answers` gives a status and a body by path and query, for what only other registries do.
    """

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.registry_port = port
        self.failure = None
        self.authorization = None
        self.answers = {}
        self.requests = 0

    def __enter__(self):
        Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def client(self):
        return SchemaRegistryClient({"url": self.url, "timeout": 60})

    def settings(self, **properties):
        """The `[registry]` table. A registry that has just started is slow to answer."""
        return {"url": self.url, "properties": {"timeout": 60, **properties}}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        gateway = self.server
        gateway.requests += 1
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if gateway.failure == "hang up":
            return
        if gateway.failure or self.headers.get("Authorization") != gateway.authorization:
            status = gateway.failure or 401
            answer = json.dumps({"error_code": status, "message": "refused"}).encode()
        elif self.path in gateway.answers:
            status, given = gateway.answers[self.path]
            answer = json.dumps(given).encode()
        else:
            status, answer = _ask(gateway.registry_port, self.command, self.path, body)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(answer)

    do_POST = do_PUT = do_GET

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
