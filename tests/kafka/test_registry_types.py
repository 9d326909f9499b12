"""What each Avro and Protobuf type is read as. No registry is needed for that."""

import json
import struct
from functools import cache
from io import BytesIO

import fastavro
import pytest
from google.protobuf.json_format import MessageToDict, ParseDict
from google.protobuf.message_factory import GetMessageClass
from hypothesis import given
from hypothesis import strategies as st

from streamproc import limits
from streamproc.kafka.registry import descriptors
from streamproc.kafka.registry.avro_data import AvroReader
from streamproc.kafka.registry.protobuf_data import ProtobufReader
from streamproc.records.decimals import CONNECT_DECIMAL
from streamproc.records.values import Unreadable

UUID = "0f8fad5b-d9cb-469f-a165-70867728950e"
FIXED = {"type": "fixed", "name": "F", "size": 12}
VARIABLE = {
    "type": "record",
    "name": "io.debezium.data.VariableScaleDecimal",
    "fields": [{"name": "scale", "type": "int"}, {"name": "value", "type": "bytes"}],
}


def avro_bytes(schema, value):
    fastavro.schemaless_writer(data := BytesIO(), schema, value)
    return data.getvalue()


@pytest.mark.parametrize(
    ("plain", "logical", "value", "meant"),
    [
        ("int", "time-millis", 36_000_500, 36_000_500),
        ("long", "time-micros", -1, -1),
        ("long", "timestamp-millis", 1790000000250, "2026-09-21T14:13:20.250000+00:00"),
        ("long", "local-timestamp-micros", 1790000000 * 10**6, "2026-09-21T14:13:20"),
        ("long", "timestamp-millis", 2**63 - 1, None),
        ("int", "date", 1, "1970-01-02"),
        ("int", "date", 2**31 - 1, None),
        ("string", "uuid", UUID.upper(), UUID),
        ("string", "uuid", "none", "none"),
        (FIXED, "duration", struct.pack("<III", 0, 1, 500), 86_400.5),
        (FIXED, None, bytes(12), "0x" + "00" * 12),
        ({"type": "bytes", "precision": 4, "scale": 2}, "decimal", b"\x17\xe8", 61.2),
        (
            {
                "type": "bytes",
                "connect.name": CONNECT_DECIMAL,
                "connect.parameters": {"scale": "2"},
            },
            None,
            b"\x17\xe8",
            61.2,
        ),
        (VARIABLE, None, {"scale": 2, "value": b"\x17\xe8"}, 61.2),
    ],
)
def test_an_avro_value_is_read_as_meant(plain, logical, value, meant):
    described = (plain if isinstance(plain, dict) else {"type": plain}) | {"logicalType": logical}
    reader = AvroReader([json.dumps({"type": "array", "items": ["null", described]})])
    written = avro_bytes({"type": "array", "items": ["null", plain]}, [value, None])
    assert reader.read(written) == [meant, None]


def test_avro_may_be_a_union_of_references_that_share_a_type():
    def record(name, kind):
        fields = [{"name": "x", "type": kind}]
        return {"type": "record", "namespace": "plant", "name": name, "fields": fields}

    named = [VARIABLE, record("A", VARIABLE["name"]), record("B", VARIABLE["name"])]
    reader = AvroReader(map(json.dumps, [*named, ["plant.A", "plant.B"]]))
    assert reader.read(b"\2" + avro_bytes(VARIABLE, {"scale": 1, "value": b"\5"})) == {"x": 0.5}


def test_avro_that_would_exhaust_the_memory_or_the_stack_is_refused():
    schema = {"type": "array", "items": {"type": "record", "name": "R", "fields": []}}
    with pytest.raises(Unreadable, match="limit"):
        AvroReader([json.dumps(schema)]).read(avro_bytes("long", 2 * limits.CONTAINERS) + b"\0")
    chain = {"type": "record", "name": "R", "fields": [{"name": "next", "type": ["null", "R"]}]}
    with pytest.raises(RecursionError):
        AvroReader([json.dumps(chain)]).read(b"\2" * 10**6)


@cache
def protobuf_class(name):
    text = """syntax = "proto3";
        // import "old/units.proto"; import "google/type/gone.proto";
        /*
        import "older/units.proto";
        */ import "google/type/decimal.proto";
        import "confluent/type/decimal.proto"; import "confluent/meta.proto";
        import "google/protobuf/any.proto"; import "google/protobuf/duration.proto";
        import "google/protobuf/timestamp.proto"; import "google/protobuf/struct.proto";
        import "google/protobuf/wrappers.proto";
        message VariableScaleDecimal { int32 scale = 1; bytes value = 2; }
        message Empty {}
        message Special {
          google.type.Decimal google = 1; confluent.type.Decimal confluent = 2;
          VariableScaleDecimal debezium = 3; google.protobuf.Duration took = 4;
          google.protobuf.Timestamp at = 5; google.protobuf.Any any = 6;
        }
        enum Mode { IDLE = 0; ROUGH = 1; }
        message Plain {
          double d = 1; float f = 2; sint32 i = 3; bool b = 4; string s = 5; bytes raw = 6;
          Mode mode = 7; optional int32 maybe = 8; repeated float bins = 9;
          map<bool, Mode> flags = 10; map<string, Plain> parts = 11; Plain inner = 12;
          google.protobuf.Struct extra = 13; google.protobuf.FloatValue wrapped = 14;
          google.protobuf.Timestamp at = 15; oneof either { int32 left = 16; string right = 17; }
          repeated Empty marks = 18;
        }"""
    file = (
        protobuf_class("Empty").DESCRIPTOR.file if name != "Empty" else descriptors.of({"": text})
    )
    return GetMessageClass(file.message_types_by_name[name])


@pytest.mark.parametrize(
    ("field", "value", "meant"),
    [
        ("google", {"value": "61.20"}, 61.2),
        ("confluent", {"value": b"\x17\xe8", "scale": 2}, 61.2),
        ("debezium", {"value": b"\xff", "scale": 1}, -0.1),
        ("took", {"seconds": -1, "nanos": -500_000_000}, -1.5),
        ("at", {"seconds": 2**62}, None),
        ("any", {"type_url": "t/plant.Unknown", "value": b"\xff"}, {"@type": "t/plant.Unknown"}),
        ("any", {"type_url": "t/Special", "value": b"\xff"}, {"@type": "t/Special"}),
        ("any", {"type_url": "t/Special", "value": b'"\2\b\3'}, {"@type": "t/Special", "took": 3}),
    ],
)
def test_a_protobuf_value_is_read_as_meant(field, value, meant):
    assert ProtobufReader().read(protobuf_class("Special")(**{field: value})) == {field: meant}


numbers, words = st.integers(-9999, 9999).map(lambda n: n / 100), st.text("ab", max_size=2)
modes = st.sampled_from(["IDLE", "ROUGH", 7])
data = st.recursive(st.none() | numbers | words | st.booleans(), st.lists, max_leaves=3)
plain = st.fixed_dictionaries(
    {},
    optional={
        **dict.fromkeys(["d", "f", "wrapped"], numbers),
        **dict.fromkeys(["i", "maybe", "left"], st.integers(-1, 1)),
        "b": st.booleans(),
        "s": words,
        "raw": st.just("F+g="),
        "mode": modes,
        "bins": st.lists(numbers, max_size=2),
        "flags": st.dictionaries(st.sampled_from(["true", "false"]), modes),
        "extra": st.dictionaries(words, data, max_size=2),
        "at": st.just("2026-09-21T14:13:20.250Z"),
    },
)


@given(plain, plain)
def test_other_protobuf_values_are_read_as_its_json_mapping_has_them(outer, inner):
    message = ParseDict(outer | {"inner": inner, "parts": {"a": inner}}, protobuf_class("Plain")())
    assert ProtobufReader().read(message) == MessageToDict(
        message, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
    )


def test_protobuf_that_would_exhaust_the_memory_is_refused():
    marks = protobuf_class("Plain")(marks=[{}] * limits.ENTRIES)
    with pytest.raises(Unreadable, match="limit"):
        ProtobufReader().read(protobuf_class("Plain")(parts=dict.fromkeys("abcde", marks)))
