import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamproc.config import Settings
from streamproc.errors import StreamprocError
from streamproc.files import delimited
from streamproc.kafka.codecs import Codecs
from testbed.messages import decode
from tests.files import tables
from tests.files.tables import as_csv, saved


def column(cells):
    return as_csv([{"n": 1, "x": cell, "label": "ab"[i % 2]} for i, cell in enumerate(cells)])


def test_columns_with_a_role_are_no_features_in_any_letter_case(read):
    text = "ID,Timestamp,Device,Seen,Done,Serial,x,State\n1,5,p,1,2,9,0.5,a\n2,6,q,2,3,9,1.5,b\n"
    rows, notes = read(text, stream="device", time="seen", label_time="DONE", ignore=["serial"])
    assert rows[0] == {"x": 0.5, "label": "a", "stream": "p"}
    assert "'ID' is not read" in notes


def test_label_is_the_last_column_and_another_of_that_name_is_no_feature(read):
    rows, notes = read("label,x,remark\na,1,p\nb,2,q\n")
    assert rows[0] == {"x": 1, "label": "p"}
    assert "from column 'remark', and column 'label' is not read" in notes


@pytest.mark.parametrize(
    ("cells", "options", "cause"),
    [
        (["a", "b"], {"label": "stat"}, "--label: .* 'stat'; the nearest is 'state'"),
        (["a", "b"], {"stream": "state"}, "cannot be the label as well"),
        ([i / 7 for i in range(50)], {}, "column 'state', is continuous"),
        ([f"e{i}" for i in range(300)], {}, "column 'state', has more than the limit of 256"),
        (["2024-03-01", "2024-03-02"], {}, "column 'state', holds dates"),
        (["a", "b"], {"time": "x"}, "--time and --label-time go together"),
    ],
)
def test_what_cannot_be_the_label_is_refused_by_name(read, cells, options, cause):
    with pytest.raises(StreamprocError, match=cause):
        read(as_csv([{"x": 1, "state": cell} for cell in cells]), **options)


def test_whole_numbers_are_one_class_and_near_spellings_are_pointed_out(read):
    rows, notes = read('x,label\n1,1\n2,1.0\n3," 1,0"\n4,Worn\n5,worn\n6,?\n')
    assert [row.get("label") for row in rows] == ["1", "1", "1", "Worn", "worn", None]
    assert "'Worn' and 'worn' are taken for different classes" in notes
    assert "predicted but not scored (line 7)" in notes


@pytest.mark.parametrize(
    "date",
    ["2024-03-01", "2024-03-01T08:00:00Z", "01/03/2024 08:00", "1.3.24", "1 Mar 2024", "8:00 AM"],
)
def test_date_is_no_feature_however_it_is_spelled(read, date):
    rows, notes = read(column(["", date, date]))
    assert not any("x" in row for row in rows)
    assert "'x' holds dates" in notes


@pytest.mark.parametrize("name", ["when", "Date", "StartDate", "date time", "measured_at", "Time"])
def test_spreadsheet_s_day_numbers_are_no_feature(read, name):
    rows, notes = read(f"{name},x,label\n46083.25,1,a\n46083.5,2,b\n")
    assert rows[0] == {"x": 1, "label": "a"}
    assert f"{name!r} holds dates" in notes


@pytest.mark.parametrize(("step", "is_noted"), [(1, True), (17, False)])
def test_under_another_name_they_are_a_feature_and_are_noted_if_they_rise(read, step, is_noted):
    rows, notes = read(column([46083 + i * step % 40 / 24 for i in range(40)]))
    assert rows[0]["x"] == 46083
    assert ("'x' is a feature, though it rises" in notes) == is_noted


def test_date_among_other_values_is_missing_as_in_a_message(read):
    rows, notes = read(column(["2024-03-01", "never", "2024-03-02", "soon"]), header=1)
    assert [row.get("x") for row in rows] == [None, "never", None, "soon"]
    assert "the dates or times in column 'x' are read as missing" in notes


LABELS = ["True", "FALSE", "true", " 1.0", "2,0", "NA", "n/a", "?", "#N/A", "None", "Worn"]


@pytest.mark.parametrize("mapping", [{}, {"missing": ["none"]}])
def test_label_has_one_reading_in_a_file_and_in_a_message(read, mapping):
    settings = {"labels": mapping}
    rows, notes = read(as_csv([{"x": 1, "label": each} for each in LABELS]), settings=settings)
    payloads = [json.dumps({"id": at, "label": each}).encode() for at, each in enumerate(LABELS)]
    decoded = decode("labels", payloads, Codecs(Settings(**settings)))
    live = dict(zip(decoded.origin.tolist(), decoded.columns.classes.texts(), strict=True))
    assert [row.get("label") for row in rows] == [live.get(at) for at in range(len(LABELS))]
    assert [row["label"] for row in rows[:3]] == ["true", "false", "true"]
    assert ("'NA' means no label, since labels.missing" in notes) == (not mapping)


def test_text_among_numbers_is_missing_and_named(read):
    rows, notes = read(column(["NA", 1, "ERR", 2, 3, 4, 5, 6]))
    assert [row.get("x") for row in rows[:4]] == [None, 1, None, 2]
    assert "read as missing (line 4)" in notes


def test_numbers_after_a_first_text_are_still_read(read):
    rows, notes = read(column(["NA", "ERR", 1, 2, 3, "ERR", "NA", 4, 5, 6]), header=1)
    assert [row.get("x") for row in rows[:7]] == [None, "ERR", 1, 2, 3, "ERR", "NA"]
    assert "features.missing" in notes


CELLS = st.lists(
    st.sampled_from([1, 2.5, "ERR", "b", "NA", "", "2024-03-01"]), min_size=1, max_size=9
)


@given(CELLS, CELLS, st.integers(1, 5))
def test_later_rows_and_chunks_change_no_earlier_value(tmp_path_factory, early, late, size):
    path = tmp_path_factory.getbasetemp() / "causal.csv"
    alone = tables.read(saved(path, column(early))).rows
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "rows_at_a_time", lambda _: size)
        assert tables.read(saved(path, column(early + late * 3))).rows[: len(early)] == alone


def test_files_interleave_row_by_row_as_streams(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "rows_at_a_time", lambda width: width)
    north = saved(tmp_path / "north.csv", "x,state\n" + "".join(f"{i},a\n" for i in range(5)))
    south = saved(tmp_path / "south.csv", "state,x,y\n" + "".join(f"b,{i},u\n" for i in range(4)))
    rows = tables.read(north, south).rows
    assert [row["x"] for row in rows] == [0, 0, 1, 1, 2, 2, 3, 3, 4]
    assert rows[:2] == [
        {"x": 0, "label": "a", "stream": "north"},
        {"x": 0, "y": "u", "label": "b", "stream": "south"},
    ]
    assert {row["stream"] for row in tables.read(north, north).rows} == {"north#1", "north#2"}


@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [
        ("vib,fault\n1,a\n", "vib,shift\n1,early\n", "'fault' in the first .* 'shift' here"),
        ("vib,fault\n1,a\n", '{"vib": 1, "label": "a"}', "'fault' in the first .* 'label' here"),
        ("1,2,0\n" * 3, "1,2,3,0\n" * 3, "'3' in the first .* '4' here"),
    ],
    ids=["other header", "other format", "no headers"],
)
def test_file_that_lacks_the_first_one_s_label_is_refused(tmp_path, first, second, cause):
    with pytest.raises(StreamprocError, match=f"second: .*{cause}"):
        tables.read(saved(tmp_path / "first", first), saved(tmp_path / "second", second))


@pytest.mark.parametrize(
    "features", [{"exclude": "Lot"}, {"include": ["Vib", "Mode"]}], ids=["exclude", "include"]
)
def test_column_is_one_feature_however_each_file_spells_it(tmp_path, features):
    north = saved(tmp_path / "north.csv", "Vib,Mode,Lot,Fault\n1,cut,7,a\n")
    south = saved(tmp_path / "south.jsonl", '{"FAULT": "b", "vib ": 2, "mode": "idle", "lot": 8}')
    rows, notes = tables.read(north, south, settings={"features": features})
    assert rows[1] == {"Vib": 2, "Mode": "idle", "label": "b", "stream": "south"}
    assert notes == ""


def test_columns_of_one_file_stay_apart_and_those_that_a_file_lacks_are_named(tmp_path):
    north = saved(tmp_path / "north.csv", "T,t,state\n1,2,a\n")
    south = saved(tmp_path / "south.csv", "t,state\n3,b\n")
    rows, notes = tables.read(north, south)
    assert [(row.get("T"), row["t"]) for row in rows] == [(1, 2), (None, 3)]
    assert notes == f"{south}: lacks features that others have: 'T'"


@pytest.mark.parametrize("setting", ["include", "exclude"])
def test_pattern_that_matches_nothing_is_named_with_the_nearest_field(read, setting):
    text = '{"code": 1, "axes": {"x": 1}, "bins": [1, 2], "label": "a"}\n'
    patterns = ["cod", "axes.z", "axes", "*.x", "bins.0", "co*"]
    notes = read(text, settings={"features": {setting: patterns}}).notes
    assert f"features.{setting} has an unknown field 'cod'; the nearest is 'code'" in notes
    assert "'axes.z'; the nearest is 'axes.x'" in notes
    assert notes.count("unknown field") == 2


def test_dash_as_a_class_is_pointed_out_unless_there_is_a_plus(read):
    assert "'-' is taken for a class" in read("x,label\n1,a\n2,-\n3,b\n").notes
    assert read("x,label\n1,+\n2,-\n3,+\n").notes == ""
