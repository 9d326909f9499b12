from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamproc.records.decimals import CONNECT_DECIMAL, decimal
from testbed.messages import decode, features_of, message

VARIABLE = {"type": "struct", "name": "io.debezium.data.VariableScaleDecimal"}


def fixed(scale):
    return {"type": "bytes", "name": CONNECT_DECIMAL, "parameters": {"scale": str(scale)}}


def struct(**fields):
    return {"type": "struct", "fields": [each | {"field": name} for name, each in fields.items()]}


@given(st.integers(-(2**100), 2**100), st.integers(-20, 40))
def test_a_decimal_is_the_nearest_number_and_a_whole_one_is_exact(unscaled, scale):
    exact = Decimal(f"{unscaled}e{-scale}")
    number = decimal(unscaled.to_bytes(13, signed=True), scale)
    assert number == (exact if exact == int(exact) else float(exact))


def test_a_decimal_too_long_to_work_with_is_missing():
    assert decimal(b"\1" * 10**6, 2) is decimal(b"\1", -(2**31)) is None


@pytest.mark.parametrize("note", ["x", float("nan")])
def test_the_decimals_of_connect_and_debezium_are_numbers(note):
    bins = {"type": "array", "items": fixed(1)}
    row = struct(id=fixed(0), temp=fixed(2), flow=VARIABLE, bins=bins, sent=fixed(2), no=fixed(2))
    after = {"id": "EQ==", "temp": "F+g=", "flow": {"scale": 1, "value": "/w=="}, "bins": ["BQ=="]}
    after |= {"sent": 2.5, "no": None, "code": "F+g="}
    payload = {"schema": struct(after=row), "payload": {"after": after, "note": "NOTE"}}
    other = payload | {"schema": struct(after=struct(id=fixed(0), temp=fixed(3)))}
    written = b'"x"' if note == "x" else b"nan"
    payloads = [message(each).value().replace(b'"NOTE"', written) for each in (payload, other)]

    decoded = decode("events", [*payloads, payloads[0]], features={"root": "payload.after"})

    first, second, third = features_of(decoded)
    assert decoded.ids == ["17"] * 3
    assert first == {"temp": 61.2, "flow": -0.1, "bins.0": 0.5, "sent": 2.5, "code": "F+g="}
    assert (second["temp"], third) == (6.12, first)


def test_a_decimal_in_a_key_is_an_id():
    key = message({"schema": struct(ID=fixed(0)), "payload": {"ID": "BAY="}}).value()
    decoded = decode("events", [message({"x": 1}, key)], features={"id": "@key.payload.ID"})
    assert decoded.ids == ["1030"]


junk = st.recursive(
    st.sampled_from([None, 1, 1e300, "2", "F+g=", "é", CONNECT_DECIMAL, VARIABLE["name"]]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["scale", "value", "field", "fields", "name"]), inner)
    ),
    max_leaves=5,
)


@given(junk, junk, st.sampled_from(["parameters", "items", "fields", "name"]))
def test_data_that_does_not_fit_its_schema_is_left_alone(value, part, name):
    schema = struct(a=fixed(2), b=VARIABLE, c=fixed(2) | {name: part}, d={name: part})
    payload = {"schema": schema, "payload": {"id": 1, **dict.fromkeys("abcd", value)}}
    features = {"root": "payload", "include": "none"}
    assert decode("events", [payload], features=features).ids == ["1"]
