import bz2
import gzip
import json
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest

from streamproc.config import Settings
from streamproc.errors import StreamprocError
from streamproc.files.frame import Frame
from streamproc.files.options import DataOptions
from streamproc.files.recording import Recording
from streamproc.records.batch import Coded
from streamproc.records.decoding import EventDecoder
from tests.files import tables
from tests.files.tables import as_csv, filled, machines, rows_of, saved

ROWS = machines(30)


def as_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def as_arff(rows):
    header = """% Recorded on press 2
@RELATION 'press 2'

@attribute 'load' real
@attribute\trpm\tinteger
@attribute mode {'rough cut', finish, préparation}
@attribute coolant numeric
@attribute label {ok, dull, worn}
@data
%
"""
    body = as_csv(rows, spell=lambda value: "?" if value is None else value).partition("\n")[2]
    return (header + body.replace("rough cut", "'rough cut'")).replace("\n", "\r\n")


def content(form, rows, folder):
    if form == "parquet":
        pl.DataFrame(rows).write_parquet(folder / "made")
        return (folder / "made").read_bytes()
    return {"csv": as_csv, "arff": as_arff, "jsonl": as_lines}[form](rows).encode()


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("form", ["csv", "arff", "jsonl", "parquet"])
def test_every_format_gives_the_same_rows_from_a_file_or_standard_input(
    tmp_path, monkeypatch, form, pack
):
    path = saved(tmp_path / "da[t]a", pack(content(form, ROWS, tmp_path)))
    assert tables.read(path) == (filled(ROWS), "")
    with path.open() as file:
        monkeypatch.setattr("sys.stdin", file)
        assert tables.read("-") == (filled(ROWS), "")


@pytest.mark.parametrize("form", ["csv", "arff", "jsonl"])
def test_memory_does_not_grow_with_the_file(tmp_path, form):
    def peak(copies):
        path = saved(tmp_path / "data", content(form, ROWS * copies, tmp_path))
        tracemalloc.start()
        try:
            assert sum(part.size for part in Recording.of_files([path], Settings(), DataOptions()))
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("streamproc.files.chunks.MOST_ROWS", 256)
        patch.setattr("streamproc.files.documents.MOST_ROWS", 256)
        assert peak(250) < 1.3 * peak(30)


ARFF = "@relation r\n@attribute x numeric\n@attribute on date\n@attribute c {a,b}\n@data\n"


@pytest.mark.parametrize(
    "data",
    ["0,?,a\n2,2024-03-01,b\n", "0,?,a,\n2,?,b,\n\n", "{}\n{0 2, 2 b}\n"],
    ids=["dates", "MOA's trailing commas", "sparse"],
)
def test_arff_as_weka_and_moa_write_it(read, data):
    rows = read(ARFF + data, ignore=["on"]).rows
    assert rows == [{"x": 0, "label": "a"}, {"x": 2, "label": "b"}]


def test_plain_arff_has_gaps_and_unlabelled_rows(read):
    header = "@relation r\n@attribute x real\n@attribute m {u,v}\n@attribute c {a,b}\n@data\n"
    assert read(header + "?,u,a\n2, v,b\n").rows == [
        {"m": "u", "label": "a"},
        {"x": 2, "m": "v", "label": "b"},
    ]
    assert read(header + "1,?,a\n2,v,?\n").rows == [{"x": 1, "label": "a"}, {"x": 2, "m": "v"}]


@pytest.mark.parametrize("row", ["1,x,undeclared", "1,a", "one,x,a"])
def test_bad_arff_row_is_named_by_line(read, row):
    with pytest.raises(StreamprocError, match="line 7 is not valid ARFF"):
        read(f"{ARFF}1,x,a\n{row}\n")


BATCHES = as_lines(
    {"device": "esp", "readings": [{"heat": i + j, "state": "ab"[j]} for j in range(2)]}
    for i in range(3)
)


def test_batch_of_readings_is_refused_by_field_until_it_is_mapped(read):
    with pytest.raises(StreamprocError, match=r"features\.readings = 'readings'"):
        read(BATCHES)
    mapping = {"features": {"readings": "readings", "stream": "device"}}
    rows = read(BATCHES, settings=mapping).rows
    assert (len(rows), rows[3]) == (6, {"heat": 2, "label": "b", "stream": "esp"})


class Message:
    def __init__(self, line):
        self.value = lambda: line.encode()
        self.key = self.headers = self.topic = self.partition = lambda: None


def test_json_lines_are_mapped_as_the_worker_maps_messages(read):
    payloads = [
        {
            "meta": {"device": f"p{i % 2}", "seq": i},
            "verdict": "ab"[i % 2],
            "axes": {"x": i / 2, "y": -200 if i == 1 else "0.5"},
            "spectrum": [i, 0.9],
            "debug": 1,
            "mode": "rough",
        }
        for i in range(4)
    ]
    lines = as_lines({"payload": payload} for payload in payloads)
    features = {"root": "payload", "id": ["meta.device", "meta.seq"], "stream": "meta.device"}
    mapping = {
        "features": features | {"exclude": "debug", "missing": -200},
        "labels": {"label": "verdict"},
    }
    settings = Settings(**mapping)
    decoder = EventDecoder(settings.features, settings.labels)
    events = decoder.decode(list(map(Message, lines.splitlines())), np.zeros(4, np.int64)).columns

    class Labelled:
        fields, numbers, texts, streams = (
            events.fields,
            events.numbers,
            events.texts,
            events.streams,
        )
        labels = Coded.of(list("abab"))

    rows = read(lines, settings=mapping).rows
    assert rows == rows_of([Labelled])
    assert rows[1].keys() == {"axes.x", "spectrum.0", "spectrum.1", "mode", "label", "stream"}


def test_lines_that_are_not_json_are_named(read):
    rows, notes = read('{"label":"a","x":1}\n\n{"x":\n[1]\n{"x":NaN,"label":"b"}\n')
    assert rows == [{"x": 1, "label": "a"}, {"label": "b"}]
    assert all(f"(line {number})" in notes for number in (2, 3, 4))


def test_nested_parquet_columns_are_flattened(tmp_path):
    rows = [{"axes": {"x": 1.5}, "spectrum": [2, 3], "label": name} for name in "ab"]
    pl.DataFrame(rows).write_parquet(tmp_path / "data")
    expected = {"axes.x": 1.5, "spectrum.0": 2, "spectrum.1": 3, "label": "a"}
    assert tables.read(tmp_path / "data").rows[0] == expected


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"PK\x03\x04....", "a zip archive or a spreadsheet"),
        (bz2.compress(b"x,label\n"), "bzip2"),
        (gzip.compress(as_csv(ROWS).encode())[:-20], "cannot read .*ended before"),
        (b"PAR1 and no more", "cannot read .* as Parquet"),
        (json.dumps(ROWS), "a JSON array"),
        (json.dumps(ROWS[0], indent=1), "each must be one whole JSON object"),
    ],
    ids=["xlsx", "bzip2", "cut gzip", "cut Parquet", "array", "indented"],
)
def test_other_content_is_refused_by_name(read, data, cause):
    with pytest.raises(StreamprocError, match=cause):
        read(data)


def test_missing_file_is_named(tmp_path):
    with pytest.raises(StreamprocError, match=r"cannot read .*gone\.csv: No such file"):
        tables.read(tmp_path / "gone.csv")


@pytest.mark.parametrize(
    "make",
    [
        pl.DataFrame,
        lambda rows: pl.DataFrame(rows).cast({"mode": pl.Categorical}),
        lambda rows: pd.DataFrame(rows, index=range(len(rows), 0, -1)),
        lambda rows: pd.DataFrame(rows).convert_dtypes().astype({"mode": "category"}),
    ],
    ids=["polars", "polars categories", "pandas", "pandas nullable"],
)
def test_frame_gives_the_rows_of_its_file(make):
    rows = ROWS * 140
    dated = [{"on": pd.Timestamp("2024-03-01").to_pydatetime(), **row} for row in rows]
    assert rows_of(Recording([Frame(make(dated), "f")], Settings(), DataOptions())) == filled(rows)
