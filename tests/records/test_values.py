import math
from datetime import UTC, datetime, timedelta, timezone

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from streamproc.records.values import (
    Unreadable,
    cell,
    class_of,
    id_text,
    label_text,
    millis,
    millis_in_bulk,
    numbers_in_bulk,
)


@pytest.mark.parametrize(
    ("value", "meant"),
    [
        ("21.5", 21.5),
        (" -1e3 ", -1000),
        (".5", 0.5),
        (True, 1),
        ("FALSE", 0),
        (4294967284, 4294967284),
        (1e308, 1e308),
        ("rough", "rough"),
        ("1_000", "1_000"),
        ("٣", "٣"),
    ],
)
def test_a_value_is_read_as_meant(value, meant):
    assert cell(value) == meant


@pytest.mark.parametrize("value", [None, "", " ", "NaN", "-inf", "1e999", math.inf, 10**400])
def test_what_is_no_finite_number_and_no_word_is_missing(value):
    assert math.isnan(cell(value))


def test_spellings_of_one_number_are_one_class():
    assert {label_text(value) for value in (1, 1.0, "1", "1.0", " 1 ")} == {"1"}
    assert [label_text(value) for value in (True, 1.5, "01")] == ["true", "1.5", "01"]


@pytest.mark.parametrize(
    ("values", "name"),
    [
        ((True, "true", "True", " TRUE "), "true"),
        ((False, "false", "False", "FALSE"), "false"),
        ((-2, -2.0, "-2.00", "-2,0"), "-2"),
        ((None, math.nan, "", " ", "NA", "n/a", "NaN", "NULL", "?", "#N/A", "#DIV/0!"), None),
        (("None",), "None"),
        (("Worn",), "Worn"),
    ],
)
def test_a_label_has_one_reading(values, name):
    assert set(map(class_of, values)) == {name}


@given(st.text("1.0,- NAtrueTRUE", max_size=6) | st.floats() | st.booleans())
def test_the_name_of_a_class_names_that_class(value):
    name = class_of(value)
    assert class_of(name) == name


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("21,5", 21.5),
        ("-,5", -0.5),
        ("1.234,5", 1234.5),
        ("1\u202f234,5", 1234.5),
        ("1.234", 1234),
        ("1,5e3", 1500),
        ("21.5", 21.5),
        ("0.125", 0.125),
        ("1,2,3", "1,2,3"),
        (",", ","),
    ],
)
def test_a_decimal_comma_is_read_where_it_is_the_mark(text, meant):
    assert cell(text, ",") == meant


def test_an_id_is_the_same_as_number_or_text_but_text_is_never_changed():
    assert {id_text(value) for value in (7, 7.0, "7")} == {"7"}
    assert [id_text(value) for value in ("007", "7.0", 2**63)] == ["007", "7.0", str(2**63)]


def test_an_id_that_lost_digits_is_refused():
    with pytest.raises(Unreadable, match="as text"):
        id_text(1.2345678901234568e29)


@pytest.mark.parametrize(
    "value",
    [
        1790000000.25,
        "1790000000.25",
        1790000000250,
        1790000000250_000,
        1790000000250_000_000,
        "2026-09-21T14:13:20.25Z",
        "2026-09-21 14:13:20.250",
        "2026-09-21T16:13:20.250000000+02:00",
    ],
)
def test_a_time_is_the_same_in_every_unit_and_zone(value):
    assert millis(value) == 1790000000250


@pytest.mark.parametrize("value", [None, "yesterday", 1e30, {}])
def test_what_is_no_time_is_refused(value):
    with pytest.raises(Unreadable):
        millis(value)


zones = st.sampled_from([None, UTC, timezone(timedelta(hours=-9.5))])
dates = st.datetimes(datetime(1900, 1, 1), datetime(2200, 1, 1), timezones=zones)


@given(st.lists(dates.map(datetime.isoformat) | st.just("20260921"), min_size=1, max_size=3))
@example(["2026-09-21T14:13:20.999999Z", "1969-12-31T23:59:59.9995+00:00"])
def test_times_read_together_are_those_read_one_by_one(texts):
    times = millis_in_bulk(texts)
    assert times is None or times.tolist() == list(map(millis, texts))


@given(
    st.lists(st.text("019.,e+-_ ٣\n", max_size=5), min_size=1, max_size=2), st.sampled_from(".,")
)
@example(["21.5", "-1e3"], ".")
@example(["21,5", "1.234"], ",")
def test_numbers_as_text_read_together_are_those_read_one_by_one(texts, decimal):
    numbers = numbers_in_bulk(texts, decimal)
    if numbers is not None and all(map(math.isfinite, numbers)):
        assert numbers.tolist() == [cell(text, decimal) for text in texts]
