import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from testbed.app import App
from testbed.messages import decode, message


def keyed(key, key_format=None, payload=None, **mapping):
    features = {"key_format": key_format, **mapping}
    return decode("events", [message(payload or {"x": 1}, key)], features=features)


@given(st.integers(-(2**63), 2**63 - 1))
def test_a_long_key_is_the_id_that_its_number_would_be(number):
    key = struct.pack(">q", number)
    decoded = keyed(key, "integer")
    assert decoded.ids == decode("labels", [{"id": number, "label": 1}]).ids
    assert decoded.raw_keys == {str(number): key}


@pytest.mark.parametrize(
    ("key_format", "key"),
    [
        ("integer", struct.pack(">i", 1230)),
        ("integer", struct.pack(">h", 1230)),
        ("double", struct.pack(">d", 1230)),
        ("json", b'"1230"'),
        ("json", b'{"schema": {"type": "int64"}, "payload": 1230}'),
    ],
)
def test_other_keys_are_read_and_kept_for_the_prediction(key_format, key):
    decoded = keyed(key, key_format)
    assert (decoded.ids, decoded.raw_keys) == (["1230"], {"1230": key})


def test_a_text_key_is_kept_only_if_it_is_not_the_id_itself():
    assert keyed(b"\xff\x01").raw_keys == {"0xff01": b"\xff\x01"}
    assert keyed(b"0xff01").raw_keys == keyed(b"e1").raw_keys == {}


def test_each_reading_keeps_the_binary_key_of_its_message():
    key = struct.pack(">q", 7)
    assert keyed(key, "integer", [{"x": 1}, {"x": 2}]).raw_keys == {"7": key, "7:1": key}


@pytest.mark.parametrize("key_format", ["integer", "double", "json"])
def test_a_key_that_does_not_fit_names_the_setting_but_only_if_it_is_needed(key_format):
    assert "`key_format`" in keyed(b"press", key_format).rejected[0]
    assert "`key_format`" in keyed(b"press", key_format, id="@key.n").rejected[0]
    decoded = keyed(b"press", key_format, {"id": 1})
    assert (decoded.ids, decoded.raw_keys) == (["1"], {})


def test_a_key_with_fields_says_how_to_name_one():
    assert "@key.FIELD" in keyed(b'{"n": 1}', "json").rejected[0]


def test_long_keys_join_numbers_in_labels_and_are_the_keys_of_the_predictions(brokers):
    app, keys = App(brokers), [struct.pack(">q", number) for number in (1030, 1230)]
    app.send((app.features, {"x": 1}, {"key": key}) for key in keys)
    app.send((app.labels, {"id": number, "label": "ok"}) for number in (1030, 1230))
    [shard] = app.run(features={"key_format": "integer"}).shards.values() or app.stored()
    assert shard.pipeline.join.counts()["labels_joined"] == 2
    assert [each.key() for each in app.read(app.settings().predictions_topic)] == keys
    published = [(each["id"], each["app"]) for each in app.predictions()]
    assert published == [("1030", app.names["app"]), ("1230", app.names["app"])]
