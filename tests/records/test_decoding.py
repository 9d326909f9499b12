import re
import tracemalloc

import numpy as np
import orjson
import pytest

from streamproc import limits
from streamproc.config import Settings, load
from streamproc.errors import StreamprocError
from streamproc.kafka.codecs import Codecs
from streamproc.records import decoding
from streamproc.records.batch import keys_of
from streamproc.records.decoded import SEQUENCE_HEADER
from testbed.messages import NOW, decode, features_of, message

GOOD = {"id": "good", "x": 1}


def events(*payloads, **mapping):
    return decode("events", payloads, features=mapping)


def nested(depth):
    return {"a": nested(depth - 1)} if depth else 1


def test_the_default_shape_needs_no_settings():
    payload = {"id": "e17", "stream": "p2", "timestamp": 5, "label": "ok", "v": 0.4, "m": "rough"}
    decoded = events(payload)
    assert decoded.ids == ["e17"]
    assert (decoded.columns.keys == keys_of(["e17"])).all()
    assert decoded.columns.streams.texts() == ["p2"]
    assert decoded.columns.times.tolist() == [NOW]
    assert features_of(decoded) == [{"v": 0.4, "m": "rough"}]


@pytest.mark.parametrize("side", ["events", "labels"])
def test_no_messages_give_no_rows(side):
    decoded = decode(side, [])
    assert (len(decoded.columns.keys), decoded.ids, decoded.rejected) == (0, [], {})


def test_the_key_is_the_id_of_a_message_without_one_and_then_its_time_must_match():
    decoded = events(message({"x": 1}, b"k"), message(GOOD, b"k"), message({}, b"\xff\x01"))
    assert decoded.ids == ["k", "good", "0xff01"]
    assert decoded.columns.salts.tolist() == [NOW, 0, NOW]


@pytest.mark.parametrize(
    ("settings", "streams"),
    [
        ({}, ["0", "7"]),
        ({"features": {"stream": "@partition"}}, ["3", "7"]),
        ({"features": {"stream": ["@partition", "x"]}}, ["3:1", "5:1"]),
        ({"features_topic": "a,b"}, ["b", "7"]),
        ({"features_topic": "a,b", "features": {"stream": "@partition"}}, ["b", "7"]),
    ],
)
def test_an_event_that_names_no_stream_is_in_the_common_one_unless_told(settings, streams):
    named = message(GOOD | {"stream": 7}, topic="a", partition=5)
    messages = [message(GOOD, topic="b", partition=3), named]
    assert decode("events", messages, **settings).columns.streams.texts() == streams
    assert decode("events", messages[:1], **settings).columns.streams.texts() == streams[:1]


def test_stored_rules_can_keep_each_partition_a_stream():
    decoded = Codecs(Settings()).events([message(GOOD, partition=3)], np.array([NOW]), True)
    assert decoded.columns.streams.texts() == ["3"]


def test_the_partition_can_be_part_of_an_id():
    assert events(message({"n": 1}, partition=3), id=["@partition", "n"]).ids == ["3:1"]


def test_numbers_as_text_booleans_nulls_gaps_and_any_order_are_read_as_meant():
    decoded = events(
        {"id": 1, "a": 1, "b": 2},
        {"b": "21.5", "a": True, "id": 2.0},
        {"id": "3", "a": None, "b": "ERR"},
        {"id": 4, "c": -0.0},
        b'\xef\xbb\xbf{"id": 5, "a": NaN, "b": -Infinity, "c": "NaN and more", "d": 1e999}',
    )
    assert decoded.ids == list("12345")
    assert features_of(decoded) == [
        {"a": 1, "b": 2},
        {"a": 1, "b": 21.5},
        {"b": "ERR"},
        {"c": 0},
        {"c": "NaN and more"},
    ]
    assert str(features_of(decoded)[3]["c"]) == "0.0"


def test_a_tombstone_is_skipped():
    decoded = events(None, GOOD)
    assert (decoded.skipped, decoded.origin.tolist(), decoded.rejected) == ([0], [1], {})


@pytest.mark.parametrize(
    ("payload", "cause"),
    [
        (b"", "empty"),
        (b"[1]", "a list, not an object"),
        (b"null", "not an object"),
        (b"\xff\xfe", "not JSON"),
        (b'{"id": 1},{"id": 2}', "not JSON"),
        (b'{"id": "\\ud800", "x": NaN}', "not JSON"),
        (b"\0\0\0\0\1avro", "Schema Registry"),
        ({"x": 1}, "the ID .* is missing"),
        ({"id": [1]}, "the ID .* not a single value"),
        ({"id": 1, "stream": {}}, "the stream"),
        ({"id": 1, "rows": [{"x": 1}]}, "features.readings = 'rows'"),
        ({"id": 1, "a.b": 1, "a": {"b": "text"}}, "same path"),
        ({"id": "i" * (limits.ID_LENGTH + 1)}, "limit of 1,024"),
        ({"id": 1, "stream": "s" * (limits.NAME_LENGTH + 1)}, "limit of 1,024"),
        ({"id": 1, "n" * (limits.NAME_LENGTH + 1): 1}, "name of field .* limit of 1,024"),
        ({"id": 1, "note": "t" * (limits.NAME_LENGTH + 1)}, "'note' .* limit of 1,024"),
        ({"id": 1, **nested(limits.NESTING + 1)}, "limit of 32 levels"),
        (b"[" * 5000, "limit of 32 levels"),
        ({"id": 1, "x": [0] * (limits.FEATURES + 1)}, "limit of 4,096"),
        ({"id": 1, "x": [0] * 1_000_000}, "limit of 65,536"),
        ({"id": 1, "x": [[[]] * 100] * 1000}, "limit of 4,096"),
        ({"id": 1, "x": [[[]] * 1000] * 1000}, "limit of 300,000"),
        ({"id": 1, "p": orjson.dumps({"x": [0] * 600}).decode()}, "features.root = 'p'"),
        (b'{"id": 1}\0{"id": 2}', "not JSON"),
        (b'{"id": 1, "x": banana}', "not JSON"),
        (b'{"id": 1, "x": "' + b'\\"' * 200_000, "not JSON"),
        ({"id": 1, "x": "y" * limits.MESSAGE_BYTES}, "limit of 8,388,608 bytes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_message_is_rejected_with_its_cause_and_spares_its_neighbours(payload, cause):
    decoded = events(GOOD, payload, GOOD)
    assert list(decoded.rejected) == [1]
    assert re.search(cause, decoded.rejected[1])
    assert len(decoded.rejected[1]) < 300
    assert decoded.origin.tolist() == [0, 2]
    assert features_of(decoded) == [{"x": 1}] * 2


def test_messages_at_the_limits_are_read():
    wide = {"id": "i" * limits.ID_LENGTH, "x": list(range(limits.FEATURES))}
    decoded = events(wide, {"id": 1, **nested(limits.NESTING)})
    assert list(map(len, features_of(decoded))) == [limits.FEATURES, 1]


def test_messages_that_share_no_field_names_take_bounded_memory(monkeypatch):
    monkeypatch.setattr(limits, "SPARSE_CELLS", 2**16)
    odd = [message({"id": i, **{f"{i}-{j}": j for j in range(10)}}) for i in range(1000)]
    tracemalloc.start()
    decoded = events(*odd, GOOD, GOOD)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1000 * 10_000 * 8 / 5
    assert decoded.ids[-2:] == ["good", "good"]
    assert "field names" in decoded.rejected[999]


def test_objects_and_lists_are_flattened():
    decoded = events({"id": 1, "a": {"b": {"c": 1}, "id": 2}, "s": [3, None, ["x"]], "e": []})
    assert features_of(decoded) == [{"a.b.c": 1, "a.id": 2, "s.0": 3, "s.2.0": "x"}]


@pytest.mark.parametrize(
    ("mapping", "names"),
    [
        ({"include": "a"}, {"a.x", "a.y"}),
        ({"include": ["a.y", "t[c]"]}, {"a.y", "t[c]"}),
        ({"include": "*.x"}, {"a.x", "ab.x"}),
        ({"include": "a*", "exclude": "a.x"}, {"a.y", "ab.x"}),
        ({"exclude": ["a", "t*"]}, {"ab.x"}),
        ({"id": "a.x", "stream": "ab.x", "time": "a.y"}, {"t[c]"}),
    ],
)
def test_features_are_chosen_by_path(mapping, names):
    decoded = events({"id": 1, "a": {"x": 1, "y": 2}, "ab": {"x": 3}, "t[c]": 4}, **mapping)
    assert set(features_of(decoded)[0]) == names


def test_a_few_fields_can_be_taken_from_a_message_with_too_many():
    payload = {"id": 1, "wave": [0] * 20_000, **{f"f{n}": n for n in range(20_000)}}
    assert features_of(events(payload, include=["f7", "wave.3"])) == [{"f7": 7, "wave.3": 0}]


def test_the_mapped_label_is_never_a_feature():
    decoded = decode("events", [GOOD | {"verdict": 1}], labels={"label": "verdict"})
    assert features_of(decoded) == [{"x": 1}]


def test_values_that_mean_missing_do_so_as_number_or_text():
    rows = [{"id": 1, "a": -200, "b": "-200.0", "c": " N/A", "d": 5}]
    assert features_of(events(*rows, missing=[-200, "N/A"])) == [{"d": 5}]


def test_a_name_may_hold_a_dot_and_a_path_an_index():
    decoded = events({"host.name": "h", "tags": ["t"], "x": 1}, id=["host.name", "tags.0"])
    assert (decoded.ids, features_of(decoded)) == (["h:t"], [{"x": 1}])


def test_an_id_may_come_from_a_field_of_the_key():
    assert events(message({"x": 1}, key=b'{"part_id": 17}'), id="@key.part_id").ids == ["17"]


@pytest.mark.parametrize("setting", ["id", "stream", "time", "root", "readings"])
def test_a_mapped_path_that_is_absent_is_named(setting):
    assert "'no.such'" in events(GOOD, **{setting: "no.such"}).rejected[0]


@pytest.mark.parametrize(
    "start",
    [
        b'{"schema":"%b",',
        b'{"schema":{"s":"%b","payload":{"in":{"id":0}}},',
        b'{"payload.in":{"id":0,"s":"%b"},',
        b'{"payload" :1,"schema":"%b","not \\"payload":{"in":{"id":0}},',
    ],
)
@pytest.mark.parametrize(
    "end", [b'"payload":{"in":{"id":1,"x":NaN}}}', b'"payload":{}}', b'"z":1}']
)
def test_a_long_schema_before_the_root_changes_nothing(start, end):
    def read(size):
        first = start % (b"s" * size) + b'"payload":{"in":{"id":2,"x":1}}}'
        decoded = events(first, None, start % (b"s" * size) + end, root="payload.in")
        return decoded.ids, decoded.skipped, decoded.rejected

    assert read(500) == read(1)


def test_readings_that_share_an_id_are_numbered():
    decoded = events({"id": "m", "in": {"r": [{"x": 1}, {"x": 2}], "k": 0}}, readings="in.r")
    assert decoded.ids == ["m", "m:1"]
    assert features_of(decoded) == [{"x": 1, "in.k": 0}, {"x": 2, "in.k": 0}]


def test_one_bad_reading_rejects_its_whole_message_so_that_resending_repeats_nothing():
    decoded = events({"r": [{"id": 1}, {}]}, {"r": []}, {"r": [{"id": 2}]}, readings="r")
    assert (list(decoded.rejected), decoded.skipped, decoded.ids) == ([0], [1], ["2"])


def test_readings_are_bounded_in_number_and_in_what_they_copy():
    many = {"id": 1, "r": [{}] * (limits.READINGS + 1)}
    heavy = {"id": 1, "r": [{}] * limits.READINGS, "x": [0] * 1000}
    rejected = events(many, heavy, readings="r").rejected
    assert "10,000" in rejected[0]
    assert "8,388,608" in rejected[1]


def test_labels_are_classes_by_their_text():
    values = [1, 1.0, "1", True, None, ["x"]]
    decoded = decode("labels", [{"id": 1, "label": value} for value in values])
    assert decoded.columns.classes.texts() == ["1", "1", "1", "true"]
    assert list(decoded.rejected) == [4, 5]


def test_messages_from_replay_are_read_under_any_mapping():
    mapping = {"root": "payload", "id": ["a", "b"], "time": "t"}
    theirs = {"payload": {"a": 1, "b": 2, "t": 5, "s": "p", "y": "bad", "f": {"x": 1}}}
    ours = {"id": "r0", "f.x": 2, "label": "ok"}
    messages = [message(ours, headers=[(SEQUENCE_HEADER, b"0")]), theirs]
    decoded = decode("events", messages, features=mapping | {"stream": "s", "include": "f"})
    assert (decoded.ids, decoded.columns.streams.texts()) == (["r0", "1:2"], ["0", "p"])
    assert decoded.columns.times.tolist() == [NOW, 5000]
    assert features_of(decoded) == [{"f.x": 2}, {"f.x": 1}]
    labels = decode("labels", messages, labels=mapping | {"label": "y"})
    assert (labels.ids, labels.columns.classes.texts()) == (["r0", "1:2"], ["ok", "bad"])


def test_a_mapping_can_come_from_the_environment(monkeypatch):
    monkeypatch.setenv("STREAMPROC_FEATURES__ID", "meta.seq")
    monkeypatch.setenv("STREAMPROC_FEATURES__MISSING", "-200")
    monkeypatch.setenv("STREAMPROC_FEATURES__EXCLUDE", orjson.dumps(["a", "b"]).decode())
    features = load().features
    payload = {"meta": {"seq": 9}, "a": 1, "b": 2, "c": -200, "d": 4}
    decoded = decode("events", [payload], features=features)
    assert (decoded.ids, features_of(decoded)) == (["9"], [{"d": 4}])


@pytest.mark.parametrize("source", ["@headers.ce_id", "@partitions"])
def test_a_misspelt_source_is_refused(source):
    with pytest.raises(StreamprocError, match=r"@header\.NAME"):
        load(features={"id": source})


def test_a_message_that_is_a_list_of_objects_is_a_batch_of_readings():
    decoded = events([{"id": 1, "x": 1}, {"id": 2, "x": 2}], message([{"x": 3}, {"x": 4}], b"k"))
    assert (decoded.ids, decoded.origin.tolist()) == (["1", "2", "k", "k:1"], [0, 0, 1, 1])
    assert features_of(decoded) == [{"x": x} for x in (1, 2, 3, 4)]
    assert "more readings than the limit" in events([GOOD] * (limits.READINGS + 1)).rejected[0]


@pytest.mark.parametrize(
    "word", ["nan", "-nan", "NAN", "inf", "-inf", "+Inf", "-nan(ind)", "1.#QNAN0", "-1.#INF", "ovf"]
)
def test_what_a_device_prints_for_no_number_is_missing(word):
    payload = f'{{"id": "nan", "t": {word}, "s": [{word},1], "note": "\\" {word} ."}}'
    decoded = events(payload.encode())
    assert (decoded.ids, features_of(decoded)) == (["nan"], [{"s.1": 1, "note": f'" {word} .'}])


@pytest.mark.parametrize("end", [b"\0", b"\r\n\0", b"\0" * 50])
def test_json_may_end_as_a_string_does_in_c(end):
    assert features_of(events(b'{"id": 1, "x": 2, "t": nan}' + end)) == [{"x": 2}]


def test_decimal_commas_are_numbers_by_a_setting():
    rows = [{"id": 1, "t": "21,5", "u": "-99,9", "v": 1.234}, {"id": 2, "t": "1.021,5"}]
    assert features_of(events(*rows))[0]["t"] == "21,5"
    decoded = events(*rows, decimal=",", missing="-99,9")
    assert features_of(decoded) == [{"t": 21.5, "v": 1.234}, {"t": 1021.5}]


def as_text(value):
    return orjson.dumps(value).decode()


@pytest.mark.parametrize(
    ("payload", "mapping"),
    [
        ({"id": 1, "payload": as_text({"vib": 3})}, {"root": "payload"}),
        ({"id": 9, "payload": as_text({"id": 1, "vib": 3})}, {"root": "payload"}),
        ({"id": 1, "payload": as_text([{"vib": 3}])}, {"root": "payload"}),
        ({"id": 1, "payload": as_text({"r": [{"vib": 3}]})}, {"root": "payload", "readings": "r"}),
        ({"m": {"n": 1}, "p": as_text({"after": {"vib": 3}})}, {"root": "p.after", "id": "m.n"}),
        ({"schema": "s" * 200, "payload": as_text({"id": 1, "vib": 3})}, {"root": "payload"}),
        (as_text({"id": 1, "vib": 3}), {}),
    ],
)
def test_json_in_a_string_is_read_with_the_id_inside_or_beside_it(payload, mapping):
    decoded = events(message(payload, key=b"device"), **mapping)
    assert (decoded.ids, features_of(decoded)) == (["1"], [{"vib": 3}])


def test_a_label_may_stand_beside_json_in_a_string():
    payload = {"label": "ok", "payload": as_text({"id": 1})}
    decoded = decode("labels", [payload], labels={"root": "payload"})
    assert (decoded.ids, decoded.columns.classes.texts()) == (["1"], ["ok"])


def test_a_mark_for_no_label_is_a_class_only_by_a_setting():
    payloads = [{"id": 1, "label": value} for value in ("NA", "TRUE", -1)]
    decoded = decode("labels", payloads)
    assert decoded.columns.classes.texts() == ["true", "-1"]
    assert "labels.missing" in decoded.rejected[0]
    decoded = decode("labels", payloads, labels={"missing": -1.0})
    assert decoded.columns.classes.texts() == ["NA", "true"]


@pytest.mark.parametrize(
    "text",
    [
        "2026-03-02T10:00:00.5Z",
        "2026-03-02",
        "02/03/2026 10:00",
        "2 Mar 2026",
        "10:00:07",
        "9:30 PM",
    ],
)
def test_a_date_or_time_as_text_is_no_feature(text):
    decoded = events(GOOD | {"when": text, "mode": text}, GOOD | {"mode": "rough"})
    assert features_of(decoded) == [{"x": 1}, {"x": 1, "mode": "rough"}]
    assert (decoded.columns.fields, set(decoded.dates)) == (["x", "mode"], {"when", "mode"})


@pytest.mark.parametrize("text", ["06:00-14:00", "1.2.3", "10.0.0.1", "00:11:22:33:44:55", "May"])
def test_text_that_only_resembles_a_date_is_a_category(text):
    assert features_of(events({"id": 1, "a": text})) == [{"a": text}]


@pytest.mark.parametrize("side", ["events", "labels"])
def test_a_message_that_a_decoder_fails_on_is_one_dead_letter(side, monkeypatch):
    def failing(ids):
        if "secret" in ids:
            raise KeyError("secret")
        return keys_of(ids)

    monkeypatch.setattr(decoding, "keys_of", failing)
    first, bad, last = ({"id": name, "label": 1} for name in ("a", "secret", "z"))
    decoded = decode(side, [first, bad, None, b"junk", last])
    assert (decoded.ids, decoded.origin.tolist(), decoded.skipped) == (["a", "z"], [0, 4], [2])
    assert decoded.rejected.keys() == {1, 3}
    assert "KeyError" in decoded.rejected[1]
    assert "secret" not in decoded.rejected[1]
