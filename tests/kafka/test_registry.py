import base64
import json
import random
import struct
import sys
import tomllib
from datetime import UTC, datetime
from decimal import Decimal
from functools import partial
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference, topic_subject_name_strategy
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONDeserializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import text_format, timestamp_pb2
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message_factory import GetMessages
from hypothesis import given
from hypothesis import strategies as st

from streamproc.config import Settings, load
from streamproc.errors import StreamprocError, Unavailable
from streamproc.kafka import preflight
from streamproc.kafka.codecs import Codecs, parser
from streamproc.kafka.registry import avro, descriptors, json_schema, protobuf
from streamproc.kafka.registry.client import new_client
from streamproc.records.batch import Coded
from streamproc.records.predictions import Predictions
from streamproc.records.values import Unreadable
from testbed import manual
from testbed.app import App, wait_for
from testbed.messages import decode, features_of, message
from testbed.registry import Gateway, apicurio, serializer

FORMATS = ["avro", "protobuf", "json-schema"]
WITH_LOOKUP = FORMATS[:2]
READING = {"id": "e1", "rpm": 1480, "temp": 0.0, "mode": "rough"}
BY_TOPIC = {"subject.name.strategy": topic_subject_name_strategy}
CONTEXT = SerializationContext("features", MessageField.VALUE)


@pytest.fixture(scope="module")
def port():
    with apicurio() as running:
        yield running


@pytest.fixture
def registry(port):
    with Gateway(port) as gateway:
        yield gateway


def settings(registry, kind, properties=None, **mapping):
    formats = {side: {"format": kind} for side in ("labels", "predictions")}
    access = registry.settings(**properties or {})
    return Settings(**formats, features={"format": kind, **mapping}, registry=access)


def predict(codecs):
    rows, shares = np.arange(2), np.array([[0, 0], [0.25, 0.75]], np.float32)
    label, known = np.array([-1, 1], np.int32), np.array([0, 2], np.int32)
    predictions = Predictions(
        "blend", ["ok", "worn"], rows, label, shares, known, rows * 9, [(), (0,), (0, 1)]
    )
    return codecs.predictions(predictions, ["a", "b"], Coded.of(["s", "s"]))[1]


@pytest.mark.parametrize("kind", FORMATS)
def test_old_and_new_schemas_are_read_side_by_side(registry, kind):
    newer = {"id": "e2", "temp": 61.5, "load": 7}
    payloads = [serializer(registry, kind, each)(each) for each in (READING, newer, READING)]
    decoded = decode("events", payloads, Codecs(settings(registry, kind)))
    assert decoded.ids == ["e1", "e2", "e1"]
    old = {"rpm": 1480, "temp": 0, "mode": "rough"}
    assert features_of(decoded) == [old, {"temp": 61.5, "load": 7}, old]


def test_avro_references_unions_and_logical_types_are_read(registry):
    def record(name, **types):
        fields = [{"name": field, "type": kind} for field, kind in types.items()]
        return json.dumps({"type": "record", "name": name, "fields": fields})

    client = registry.client()
    client.register_schema("axes", Schema(record("Axes", x=["null", "double"]), "AVRO"))
    text = record(
        "Reading",
        id="long",
        axes=["null", "Axes"],
        at={"type": "long", "logicalType": "timestamp-micros"},
        price={"type": "bytes", "logicalType": "decimal", "precision": 5, "scale": 2},
        raw="bytes",
    )
    schema = Schema(text, "AVRO", [SchemaReference("Axes", "axes", 1)])
    at = datetime.fromtimestamp(1790000000, UTC)
    reading = {"id": 7, "axes": {"x": 0.5}, "at": at, "price": Decimal("1.25"), "raw": b"\x12"}
    payload = AvroSerializer(client, schema, conf=BY_TOPIC)(reading, CONTEXT)

    before = registry.requests
    decoded = decode("events", [payload], Codecs(settings(registry, "avro", time="at")))
    assert features_of(decoded) == [{"axes.x": 0.5, "price": 1.25, "raw": "0x12"}]
    assert (decoded.ids, decoded.columns.times.tolist()) == (["7"], [1790000000000])
    # A further request, from within the deserializer, could fail and be blamed on the message.
    assert registry.requests - before == 2


def test_protobuf_imports_nested_messages_and_well_known_types_are_read(registry):
    axes = """name: "axes.proto" syntax: "proto3" dependency: "google/protobuf/timestamp.proto"
        message_type { name: "Axes" field { name: "x" number: 1 type: TYPE_FLOAT } }"""
    readings = """name: "readings.proto" syntax: "proto3"
        dependency: "axes.proto" dependency: "google/protobuf/timestamp.proto"
        message_type { name: "First" }
        message_type { name: "Second" nested_type { name: "Other" } nested_type { name: "Reading"
            field { name: "id" number: 1 type: TYPE_INT64 }
            field { name: "the_axes" number: 2 type: TYPE_MESSAGE type_name: ".Axes" }
            field { name: "bins" number: 3 type: TYPE_DOUBLE label: LABEL_REPEATED }
            field { name: "at" number: 4 type_name: ".google.protobuf.Timestamp" } } }"""
    files = [text_format.Parse(each, FileDescriptorProto()) for each in (axes, readings)]
    files.append(FileDescriptorProto.FromString(timestamp_pb2.DESCRIPTOR.serialized_pb))
    kind = GetMessages(files, DescriptorPool())["Second"].Reading
    reading = kind(id=2**60, the_axes={"x": 0.41}, bins=[1, 2], at={"seconds": 1790000000})
    payload = ProtobufSerializer(kind, registry.client(), BY_TOPIC)(reading, CONTEXT)

    decoded = decode("events", [payload], Codecs(settings(registry, "protobuf", time="at")))
    assert features_of(decoded) == [{"the_axes.x": 0.41, "bins.0": 1, "bins.1": 2}]
    assert (decoded.ids, decoded.columns.times.tolist()) == ([str(2**60)], [1790000000000])


def test_protobuf_that_the_registry_keeps_as_text_is_compiled(registry):
    axes = 'syntax = "proto3"; message Axes { double x = 1; }'
    reading = """syntax = "proto3";
        import "plant/axes.proto"; import "google/protobuf/timestamp.proto";
        message Reading { string id = 1; Axes axes = 2; google.protobuf.Timestamp at = 3; }"""
    client, reference = registry.client(), SchemaReference("plant/axes.proto", "text-axes", 1)
    client.register_schema("text-axes", Schema(axes, "PROTOBUF"))
    number = client.register_schema("text", Schema(reading, "PROTOBUF", [reference]))
    assert "message" in registry.client().get_schema(number, fmt="serialized").schema_str
    payload = b"\0%b\0\x0a\x02e1\x12\x09\x09%b" % (number.to_bytes(4), struct.pack("<d", 0.5))
    decoded = decode("events", [payload], Codecs(settings(registry, "protobuf")))
    assert (decoded.ids, features_of(decoded)) == (["e1"], [{"axes.x": 0.5}])


def test_a_protobuf_schema_that_does_not_compile_says_where():
    with pytest.raises(Unreadable, match=r':1:\d+: "Nothing" is not defined'):
        descriptors.of({"": 'syntax = "proto3"; message Reading { Nothing x = 1; }'})


@pytest.mark.parametrize("kind", FORMATS)
def test_predictions_are_written_with_a_registered_schema(registry, kind, unique):
    config = settings(registry, kind).model_copy(update={"predictions_topic": unique})
    payloads = predict(Codecs(config))
    registered = registry.client().get_latest_version(f"{unique}-value").schema.schema_str
    read = {
        "avro": AvroDeserializer(registry.client()),
        "json-schema": JSONDeserializer(registered, conf=BY_TOPIC)
        if kind == "json-schema"
        else None,
        "protobuf": parser(config, "protobuf"),
    }[kind]
    first, second = map(partial(read, ctx=CONTEXT) if kind == "json-schema" else read, payloads)
    assert (first.get("label"), first["probabilities"]) == (None, {})
    assert int(second.pop("labels_learned")) == 9
    shares = {"ok": 0.25, "worn": 0.75}
    assert second == {
        "id": "b",
        "stream": "s",
        "label": "worn",
        "probabilities": shares,
        "model": "blend",
        "app": "streamproc",
    }


@pytest.mark.parametrize("failure", ["hang up", 500, 401, 404])
@pytest.mark.parametrize("kind", WITH_LOOKUP)
def test_a_failing_registry_is_waited_for_and_condemns_nothing(registry, kind, failure):
    payload = serializer(registry, kind, READING)(READING)
    codecs = Codecs(settings(registry, kind))
    registry.failure = failure
    with pytest.raises(Unavailable, match="Schema Registry"):
        decode("events", [payload], codecs)
    with pytest.raises(Unavailable, match="predictions-value"):
        predict(codecs)
    registry.failure = None
    assert decode("events", [payload], codecs).ids == ["e1"]
    assert len(predict(codecs)) == 2
    registry.failure = failure
    assert decode("events", [payload], codecs).ids == ["e1"]


def test_an_unknown_schema_is_a_fault_of_the_message_and_is_asked_about_once(registry):
    decoded = decode("events", [b"\0\0\0\x10\0data"] * 50, Codecs(settings(registry, "avro")))
    assert list(decoded.rejected.values()) == ["Schema Registry does not have schema 4096"] * 50
    assert registry.requests == 2  # Under the topic's subject, and under any.


@pytest.mark.parametrize("kind", FORMATS)
def test_a_negative_schema_id_is_one_dead_letter(registry, kind):
    payload = serializer(registry, kind, READING)(READING)
    decoded = decode("events", [b"\0\x80\0\0\1data", payload], Codecs(settings(registry, kind)))
    assert (list(decoded.rejected), decoded.ids) == ([0], ["e1"])
    assert "check `format`" in decoded.rejected[0]


def test_a_flood_of_random_schema_ids_costs_few_requests_and_spares_a_real_one(registry):
    payload, before = serializer(registry, "avro", READING)(READING), registry.requests
    generator = random.Random(0)
    junk = [b"\0" + generator.randbytes(8) for _ in range(1000)]
    decoded = decode("events", [*junk, payload], Codecs(settings(registry, "avro")))
    assert (len(decoded.rejected), decoded.ids) == (1000, ["e1"])
    assert registry.requests - before < 150


def failed(code):
    return int(str(code)[:3]), {"error_code": code, "message": "no"}


def avro_schema(name, **more):
    fields = [{"name": "id", "type": "long"}, {"name": name, "type": "long"}]
    return 200, {"schema": json.dumps({"type": "record", "name": "R", "fields": fields}), **more}


def test_the_same_schema_id_is_read_in_the_context_of_each_topic(registry):
    registry.answers = {
        "/schemas/ids/1?subject=a-value": avro_schema("rpm"),
        "/schemas/ids/1?subject=b-value": avro_schema("load"),
        "/schemas/ids/1?subject=c-value": failed(40403),
        "/schemas/ids/1": avro_schema("other"),
    }
    config = settings(registry, "avro").model_copy(update={"features_topic": ("a", "b", "c")})
    messages = [message(b"\0\0\0\0\1\2\4", topic=topic) for topic in "abc"]
    decoded = decode("events", messages, Codecs(config))
    assert features_of(decoded) == [{"rpm": 2}, {"load": 2}, {"other": 2}]


def test_a_key_is_read_with_a_schema_of_its_own_subject(registry):
    registry.answers = {"/schemas/ids/1?subject=features-key": (200, {"schema": '"long"'})}
    config = Settings(features={"key_format": "avro"}, registry=registry.settings())
    key = b"\0\0\0\0\1\x0e"
    decoded = decode("events", [message({"x": 1}, key)], Codecs(config))
    assert (decoded.ids, decoded.raw_keys) == (["7"], {"7": key})


def test_a_schema_that_the_registry_will_never_give_is_a_fault_of_the_message(registry):
    reference = {"name": "Gone", "subject": "gone", "version": 1}
    path = "/schemas/ids/{}?subject=features-value".format
    registry.answers = {
        path(1) + "&format=serialized": failed(501),
        path(1): avro_schema("x"),
        path(2) + "&format=serialized": avro_schema("x", references=[reference]),
        path(3) + "&format=serialized": failed(42201),
        path(3): failed(42201),
    }
    payloads = [b"\0%b\0" % number.to_bytes(4) for number in (1, 2, 3)]
    rejected = decode("events", payloads, Codecs(settings(registry, "protobuf"))).rejected
    assert "is AVRO, not Protobuf" in rejected[0]
    assert "schema 2's references" in rejected[1]
    assert "invalid" in rejected[2]


@pytest.mark.parametrize("kind", FORMATS)
def test_a_subject_of_release_0_1_takes_todays_schema(registry, kind, unique):
    [path] = Path(__file__).with_name("schemas_0_1").glob(f"{kind}.*")
    text = path.read_text()
    if kind == "protobuf":
        file = text_format.Parse(text, FileDescriptorProto())
        text = base64.b64encode(file.SerializeToString()).decode()
    client, subject = registry.client(), f"{unique}-value"
    client.register_schema(subject, Schema(text, kind.partition("-")[0].upper()))
    if kind != "protobuf":  # Apicurio cannot compare compiled schemas. The next test does.
        client.set_compatibility(subject, "BACKWARD")
    predict(Codecs(settings(registry, kind).model_copy(update={"predictions_topic": unique})))
    assert len(client.get_versions(subject)) == 2


def test_the_schemas_only_add_optional_fields_to_those_of_release_0_1():
    folder = Path(__file__).with_name("schemas_0_1")
    old = json.loads((folder / "avro.json").read_text())["fields"]
    assert avro.PREDICTION["fields"][: len(old)] == old
    assert all("default" in field for field in avro.PREDICTION["fields"][len(old) :])
    old = json.loads((folder / "json-schema.json").read_text())
    assert json_schema.PREDICTION | {"properties": old["properties"]} == old
    old = text_format.Parse((folder / "protobuf.txtpb").read_text(), FileDescriptorProto())
    new = protobuf.prediction_file()
    del new.message_type[0].field[len(old.message_type[0].field) :]
    assert new == old


def test_a_message_in_another_format_says_so(registry):
    payloads = [serializer(registry, "protobuf", READING)(READING), READING]
    rejected = decode("events", payloads, Codecs(settings(registry, "avro"))).rejected
    assert "is PROTOBUF, not Avro" in rejected[0]
    assert "check `format`" in rejected[1]


@pytest.mark.parametrize("kind", FORMATS)
def test_damaged_messages_never_raise(registry, kind):
    payload = serializer(registry, kind, READING)(READING)
    codecs = Codecs(settings(registry, kind))

    @given(st.integers(0, len(payload)), st.binary(max_size=12), st.booleans())
    def check(at, junk, cut):
        damaged = payload[:at] + junk + (b"" if cut else payload[at + 1 :])
        decoded = decode("events", [damaged, payload], codecs)
        assert len(decoded.ids) + len(decoded.rejected) == 2
        assert decoded.ids[-1] == "e1"
        assert not any("bug" in cause for cause in decoded.rejected.values())

    check()


def test_the_registry_password_comes_from_the_environment(registry, monkeypatch):
    payload = serializer(registry, "avro", READING)(READING)
    registry.authorization = "Basic " + base64.b64encode(b"me:hunter2").decode()
    monkeypatch.setenv("REGISTRY_PASSWORD", "hunter2")
    config = settings(registry, "avro", {"basic.auth.user.info": "me:${env:REGISTRY_PASSWORD}"})
    assert decode("events", [payload], Codecs(config)).ids == ["e1"]


def test_what_a_format_lacks_is_named_at_the_start(monkeypatch):
    with pytest.raises(StreamprocError, match=r"registry\.url"):
        Codecs(Settings(features={"format": "avro"}))
    with pytest.raises(StreamprocError, match=r"registry\.properties") as refusal:
        load(registry={"url": "http://me:hunter2@127.0.0.1"})
    assert "hunter2" not in str(refusal.value)
    monkeypatch.setitem(sys.modules, "streamproc.kafka.registry.avro", None)
    with pytest.raises(StreamprocError, match=r"streamproc\[avro\]"):
        Codecs(Settings(features={"format": "avro"}))


def test_a_worker_outlasts_a_registry_outage_without_a_dead_letter(brokers, registry):
    formats = {side: {"format": "avro"} for side in ("features", "predictions")}
    app = App(brokers, **formats, registry=registry.settings())
    write = serializer(registry, "avro", READING)
    app.send((app.features, write(READING | {"id": f"e{n}"})) for n in range(20))
    registry.failure, before = 503, registry.requests
    topic = app.settings().predictions_topic
    with app.running():
        wait_for(lambda: registry.requests > before + 1)
        registry.failure = None
        wait_for(lambda: len(app.read(topic)) >= 20)
    read = AvroDeserializer(registry.client())
    assert [read(each.value())["id"] for each in app.read(topic)] == [f"e{n}" for n in range(20)]
    assert not app.read(app.settings().dead_letters_topic)


@pytest.mark.parametrize("kind", FORMATS)
def test_check_recognises_the_format_and_a_worker_then_learns_and_publishes_in_it(
    brokers, registry, kind
):
    app, label = App(brokers), {"id": "e1", "label": "worn"}
    sent = [(app.features, READING), (app.labels, label), (app.features, READING | {"id": "e2"})]
    app.send((topic, serializer(registry, kind, each, topic)(each)) for topic, each in sent)
    proposed = tomllib.loads(preflight.check(app.settings()).proposal)
    assert proposed["features"] == proposed["labels"] == {"format": kind}

    proposed |= {"registry": registry.settings(), "predictions": {"format": kind}}
    app.run(**proposed)
    read = parser(app.settings(**proposed), kind)
    published = [read(each.value()) for each in app.read(app.names["predictions_topic"])]
    assert [(each["id"], each.get("label")) for each in published] == [("e1", None), ("e2", "worn")]


def test_the_settings_in_the_manual_load(tmp_path, monkeypatch):
    monkeypatch.setenv("REGISTRY_PASSWORD", "hunter2")
    monkeypatch.setenv("STREAMPROC_REGISTRY__URL", "http://127.0.0.1")
    monkeypatch.setenv("STREAMPROC_REGISTRY__PROPERTIES__TIMEOUT", "10")
    [text] = manual.blocks((manual.DOCS / "formats.md").read_text(), "toml")
    (tmp_path / "settings.toml").write_text(text)
    config = load(tmp_path / "settings.toml")
    client = new_client(config.registry)
    assert client.config()["timeout"] == 10
    assert client.config()["basic.auth.user.info"] == "streamproc:hunter2"


def test_the_format_that_the_manual_adds_works(monkeypatch):
    [code] = manual.blocks(manual.sections("formats.md")["Adding a format"], "python")
    module = ModuleType("gzipped")
    exec(code, vars(module))
    monkeypatch.setitem(sys.modules, "streamproc.kafka.registry.avro", module)
    codecs = Codecs(Settings(features={"format": "avro"}, predictions={"format": "avro"}))
    decoded = decode("events", [*predict(codecs), b"junk"], codecs)
    assert (decoded.ids, decoded.rejected) == (["a", "b"], {2: "it is not gzip"})
