import csv
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamproc.errors import StreamprocError
from streamproc.files import bulk, delimited
from tests.files import tables
from tests.files.tables import as_csv, filled, machines, saved

ROWS = machines(40)
CLEAN = as_csv(ROWS)
HEADER, _, BODY = CLEAN.partition("\n")


def with_commas(value):
    return str(value).replace(".", ",") if isinstance(value, float) else value


def with_thousands(value):
    return f"{value:,}" if isinstance(value, int) else value


def in_german(value):
    return f"{value:,}".replace(",", ".") if isinstance(value, int) else with_commas(value)


def gaps_as(mark):
    return as_csv(ROWS, spell=lambda value: mark if value is None else value)


SAME_TABLE = {
    "clean": CLEAN,
    "tabs": as_csv(ROWS, "\t"),
    "semicolons": as_csv(ROWS, ";"),
    "bars": as_csv(ROWS, "|"),
    "decimal commas": as_csv(ROWS, ";", with_commas),
    "decimal commas among tabs": as_csv(ROWS, "\t", with_commas),
    "quoted decimal commas": as_csv(ROWS, ",", with_commas),
    "thousands": as_csv(ROWS, ",", with_thousands),
    "German thousands": as_csv(ROWS, ";", in_german),
    "all quoted": as_csv(ROWS, quoting=csv.QUOTE_ALL),
    "single quotes": as_csv(ROWS, quoting=csv.QUOTE_NONNUMERIC, quotechar="'"),
    "padding": CLEAN.replace(",", " , "),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line break": CLEAN.rstrip(),
    "BOM": CLEAN.encode("utf-8-sig"),
    "UTF-16": as_csv(ROWS, "\t").encode("utf-16"),
    "sep line": "sep=;\n" + as_csv(ROWS, ";"),
    "titles": f"Press 2,,,,\nExported 2024-03-01\n\n{CLEAN}",
    "units": f"{HEADER}\nkN,1/min,,°C,\n{BODY}",
    "commented header": f"# {CLEAN}",
    "header repeated in capitals": f"{CLEAN}{HEADER.upper()}\n",
    "two rows of names": f"Sensor,Sensor,Job,Sensor,Result\n{CLEAN}",
    "comments": f"{CLEAN}# stopped, by hand, at noon, as planned, today\n",
    "empty rows": CLEAN.replace("\n", "\n\n,,,,\n"),
    "totals": f"{CLEAN}Total,98000,,640.5,\n",
    "minus signs": CLEAN.replace("-", "\N{MINUS SIGN}"),
    "gaps as NA": gaps_as("NA"),
    "gaps as ?": gaps_as("?"),
    "gaps as errors": gaps_as("#DIV/0!"),
}


@pytest.mark.parametrize("form", SAME_TABLE)
def test_table_is_read_alike_however_it_was_saved(read, form):
    assert read(SAME_TABLE[form]).rows == filled(ROWS)


def test_clean_file_gets_no_note(read):
    assert read(CLEAN).notes == ""


@pytest.mark.parametrize(
    ("written", "number"),
    [
        ("45%", 0.45),
        ("$1,200.50", 1200.5),
        ("-$3.25", -3.25),
        ("7.5 €", 7.5),
        ("(12.5)", -12.5),
        ("1 234.5", 1234.5),
        ("1E-3", 0.001),
        ("TRUE", 1),
    ],
)
def test_formatted_cell_is_its_number(read, written, number):
    rows = read(f'x,y,label\n0.5,1,a\n"{written}",2,b\n0.5,3,a\n').rows
    assert rows[1]["x"] == number


def test_logger_file_with_semicolons_and_a_mark_for_missing(read):
    text = "Date;Time;CO(GT);NOx;state;;,,\n"
    text += "".join(f"10/03/2004;{h}.00.00;2,{h};-200;{'ab'[h % 2]};;\n" for h in range(10, 20))
    rows, notes = read(text + ";;;;;;\n" * 4, settings={"features": {"missing": -200}})
    assert rows == [{"CO(GT)": float(f"2.{h}"), "label": "ab"[h % 2]} for h in range(10, 20)]
    assert "skipped as empty (4 lines: 12, 13, 14, 15)" in notes
    assert "'Date' holds dates" in notes
    assert "'Time' holds dates" in notes


def test_second_table_is_read_and_a_row_with_a_lost_comma_is_named(read):
    header, good = "day, RH,DC ,FWI,Classes  \n", "1,57,7.6,0.5,fire \n2,61,7.6,0.4,not fire\n" * 5
    text = f"North,,,,\n{header}{good}\nSouth,,,,\n{header}{good}14,37,14.6 9,fire,\n{good}"
    rows, notes = read(text)
    assert len(rows) == 30
    assert rows[0] == {"day": 1, "RH": 57, "DC": 7.6, "FWI": 0.5, "label": "fire"}
    assert "not data (3 lines: 1, 14, 15)" in notes
    assert "do not line up with the header (line 26)" in notes


@pytest.mark.parametrize("end", ["\n", ",\n", ",,\n"])
@pytest.mark.parametrize("date", ['"2015-02-02 14:{}:00"', "42037.{}"])
def test_row_names_and_dates_are_no_features(read, end, date):
    text = f'"date","Light","Occupancy"{end}'
    text += "".join(f'"{140 + i}",{date.format(i)},{i}.5,{i % 2}{end}' for i in range(10, 30))
    assert read(text).rows == [{"Light": i + 0.5, "label": str(i % 2)} for i in range(10, 30)]


def test_header_split_by_spaces_names_rows_split_by_tabs(read):
    text = "Reading# Humidity Label\n" + "".join(f"{i}\t45.9\t{i % 2}\n" for i in range(9))
    assert read(text).rows[3] == {"Reading#": 3, "Humidity": 45.9, "label": "1"}


def test_file_without_a_header_keeps_its_first_row(read):
    rows, notes = read("1.5,2,a\n2.5,3,b\n3.5,4,a\n4.5,5,b\n")
    assert (len(rows), rows[0]) == (4, {"1": 1.5, "2": 2, "label": "a"})
    assert "--header" in notes


@pytest.mark.parametrize(("header", "name"), [("", "1"), ("cap,odor,class\n", "cap")])
def test_table_of_words_loses_no_row_with_or_without_a_header(read, header, name):
    rows = read(header + "x,s,p\ny,t,e\nx,t,e\n" * 5).rows
    assert [row[name] for row in rows] == list("xyx" * 5)


@pytest.mark.parametrize("text", ["a;b", "a|b", "'tis", '5" pipe', "# 5"])
def test_sign_in_every_row_s_text_is_no_separator_or_quote(read, text):
    rows = read("text,x,label\n" + f"{text},1,a\ndogs',2,b\n" * 2 + f"{text},1,a\n" * 20).rows
    assert (len(rows), rows[0]) == (24, {"text": text, "x": 1, "label": "a"})
    assert read("text,x,label\n" + f"{text},1,a\n" * 20).rows[0] == rows[0]


def test_class_may_be_named_as_its_column_is(read):
    assert len(read("mode,Worn\n" + "rough,worn\nfinish,ok\n" * 9).rows) == 18


def test_columns_may_be_aligned_with_spaces(read):
    rows = read("x  y   label\n1.0   2 a\n 3.5  4 b\n5 6 a\n").rows
    assert rows[1] == {"x": 3.5, "y": 4, "label": "b"}


@pytest.mark.parametrize("size", [3, 4096])
@pytest.mark.parametrize(
    "last", ["sum,3.5,a", "summer,3.5,a", "Total,3.5,1", "sum,3.5,", "total,0,0", "SUM,55,a"]
)
def test_last_row_that_only_starts_as_totals_do_is_read(read, monkeypatch, last, size):
    monkeypatch.setattr(delimited, "rows_at_a_time", lambda _: size)
    rows, notes = read("op,x,label\n" + "".join(f"mean,{i},{i % 2}\n" for i in range(11)) + last)
    assert (len(rows), rows[-1]["op"]) == (12, last.partition(",")[0])
    assert "totals" not in notes


@pytest.mark.parametrize("size", [3, 4096])
@pytest.mark.parametrize("last", ["Total;60,5;5", "Sum:;60,5;", "Grand total;5,5;5", "total;-;5"])
def test_last_row_that_holds_the_sums_is_skipped(read, monkeypatch, last, size):
    monkeypatch.setattr(delimited, "rows_at_a_time", lambda _: size)
    rows, notes = read("op;x;label\n" + "".join(f"cut;{i},5;{i % 2}\n" for i in range(11)) + last)
    assert len(rows) == 11
    assert "row of totals (line 13)" in notes


COLUMNS = {
    "whole": lambda row: row % 7 - 1,
    "fraction": lambda row: row * 37 % 11 / 4,
    "failed at first": lambda row: row % 5 if row else "ERR",
    "date": lambda row: f"02/03/2026 10:{row:02}:00",
    "class": lambda row: "ab"[row % 2],
    "ID": lambda row: f"part {row}",
    "rare at first": lambda row: "ok" if row else "failed",
}


@given(st.lists(st.sampled_from(sorted(COLUMNS)), min_size=1, max_size=3), st.sampled_from(",; \t"))
def test_file_without_a_header_loses_no_row(tmp_path_factory, kinds, separator):
    # With nothing else to go by, `-1,ERR` may as well be a header.
    kinds = ["whole", *kinds, *["class"] * ("failed at first" in kinds)]
    table = [{at: COLUMNS[kind](row) for at, kind in enumerate(kinds)} for row in range(40)]
    text = as_csv(table, separator).partition("\n")[2]
    path = saved(tmp_path_factory.getbasetemp() / "bare.csv", text)
    labels = [row["label"] for row in tables.read(path, label="1").rows]
    assert labels == [str(row[0]) for row in table]


@pytest.mark.parametrize("classes", ["ab", "01"])
@pytest.mark.parametrize("header", ["400,410,verdict", "0,1,label", "2,1,0,verdict"])
def test_names_may_be_wavelengths_or_positions(read, header, classes):
    *names, _ = header.split(",")
    body = "".join(f"{i % 3}," * len(names) + f"{classes[i % 2]}\n" for i in range(30))
    assert list(read(f"{header}\n{body}").rows[0]) == [*names, "label"]


def test_first_row_of_failed_readings_is_not_taken_for_units(read):
    assert len(read("x,y,label\nERR,ERR,a\n3,4,b\n5,6,a\n7,8,b\n").rows) == 4


def test_names_that_are_numbers_are_a_header(read):
    assert read("400,410,label\n1,2,a\n3,4,b\n5,6,a\n").rows[0] == {
        "400": 1,
        "410": 2,
        "label": "a",
    }


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("x;label\n1,234;a\n2,500;b\n", {"decimal": ","}, 1.234),
        ("x;label\n1,234;a\n2,500;b\n", {"decimal": "."}, 1234),
        ("x;label\n1.234;a\n2.500;b\n", {"decimal": ","}, 1234),
        ("x:label\n7:a\n8:b\n", {"separator": ":"}, 7),
        ("x,label\n7,é\n8,b\n".encode("cp1252"), {"encoding": "cp1252"}, 7),
    ],
)
def test_doubt_is_refused_with_the_flag_that_settles_it(read, content, options, expected):
    with pytest.raises(StreamprocError, match=f"--{next(iter(options))}"):
        read(content)
    assert read(content, **options).rows[0]["x"] == expected


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "has no rows"),
        ("x,label\n", "has no rows"),
        ('x,label\n1,a\n2,"b\n3,a\n', "line 3: .* a quote that is not closed"),
        ("x,x,label\n1,2,a\n3,4,b\n", "2 columns are named 'x'"),
        ("x,y,label\n" + "1,2,a\n" * 200 + "1,2,3,a\n" * 300, "most rows do not have"),
    ],
    ids=["empty", "header only", "open quote", "same name", "ragged"],
)
def test_broken_file_is_refused_with_its_cause(read, content, cause):
    with pytest.raises(StreamprocError, match=cause):
        read(content)


def test_cell_with_line_breaks_may_cross_chunks(read, monkeypatch):
    monkeypatch.setattr(delimited, "rows_at_a_time", lambda _: 2)
    rows, notes = read('x,note,label\n1,a,p\n2,"b\nc\nd",q\n3,e,p\n4,f,q,5\n5,g,q\n')
    assert [row["note"] for row in rows] == ["a", "b\nc\nd", "e", "g"]
    assert "header (line 7)" in notes


def test_labels_and_streams_keep_their_spelling_among_numbers(read):
    text = "grade,device,x,y\n1.50,007,1,1\n2.50,7,2,1\n1.50,12345678901234567891,3,1\n"
    rows = read(text, label="grade", stream="device").rows
    assert [row["label"] for row in rows] == ["1.50", "2.50", "1.50"]
    assert [row["stream"] for row in rows] == ["007", "7", "12345678901234567891"]


@pytest.mark.parametrize("form", ["clean", "decimal commas", "gaps as NA", "titles", "tabs"])
def test_usual_files_need_no_look_at_each_row(read, monkeypatch, form):
    monkeypatch.delattr(delimited, "_sound")
    assert len(read(SAME_TABLE[form]).rows) == len(ROWS)


NUMBERS = ["1", "-2.5", "3,5", "1.234", "1e3", " 4 ", '"5"', "", "NA", "?", "inf", "1_0", "ERR"]
WORDS = ["a", "b c", '"d,e"', '"f;;g"', ' "h"', "i.j", "", "NA", '"k\nl"', "7", "label", "Total"]
LINES = st.lists(
    st.tuples(
        *map(st.sampled_from, [NUMBERS, WORDS, NUMBERS, WORDS]), st.sampled_from([4] * 9 + [0, 3])
    ),
    max_size=8,
)


def outcome(path):
    try:
        return tables.read(path)
    except StreamprocError as error:
        return str(error)


@settings(max_examples=250)
@given(LINES, st.sampled_from([",.", ";.", ";,", "\t,"]), st.integers(1, 3))
def test_bulk_reading_changes_nothing_and_every_line_is_accounted_for(
    tmp_path_factory, lines, marks, size
):
    separator, mark = marks
    table = [("x", "t", "y", "label"), *[(f"0{mark}5", "a", "2", "b")] * 20]
    table += [line[: line[-1]] for line in lines]
    text = "".join(separator.join(row) + "\n" for row in table)
    path = saved(tmp_path_factory.getbasetemp() / "bulk.csv", text)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "rows_at_a_time", lambda _: size)
        in_bulk = outcome(path)
        patch.setattr(bulk.BulkReader, "read", lambda *_: None)
        assert in_bulk == outcome(path)
    if isinstance(in_bulk, str):  # A row of words that ends in `label`.
        assert "is a header whose columns differ" in in_bulk
        return
    counts = re.findall(r"skipped .*\((?:line \d+|(\d+) lines)", in_bulk.notes)
    assert len(in_bulk.rows) + sum(int(count or 1) for count in counts) == len(table) - 1


@pytest.mark.parametrize("start", [10, 300])
@pytest.mark.parametrize(
    "marks", [['"'] * 6, ['"big', "std", '3"'], ['"big', *["std"] * 400, '3"']]
)
def test_stray_quotes_swallow_no_row(read, start, marks):
    pipes = ["std"] * start + marks + ["std"] * 30
    rows, notes = read("x,pipe,label\n" + "".join(f"{i},{p},a\n" for i, p in enumerate(pipes)))
    assert rows == [{"x": i, "pipe": p, "label": "a"} for i, p in enumerate(pipes)]
    assert re.search(f"a quote is not closed on its line.* {start + 2}", notes)


def test_cell_with_separators_and_a_line_break_stays_one_and_is_noted(read):
    rows, notes = read("x,note,label\n" + "1,a,p\n" * 9 + '2,"b, c\nd, e",q\n')
    assert rows[9:] == [{"x": 2, "note": "b, c\nd, e", "label": "q"}]
    assert "read as one row; check its quotes (line 11)" in notes


@pytest.mark.parametrize(
    ("row", "header"),
    [("1,2,p", each) for each in ("b,a,label", "label,a,b", "a,c,b,label", "a,c,label", "a,b,y")]
    + [("u,v,p", "label,b,a")],
)
def test_later_header_with_other_columns_is_refused_by_line(read, row, header):
    body = f"{row}\n" * 300
    with pytest.raises(StreamprocError, match="line 302 is a header whose columns differ"):
        read(f"a,b,label\n{body}{header}\n{body}")
