import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamproc.config import Settings
from streamproc.errors import StreamprocError
from streamproc.files import delimited
from streamproc.files.options import DataOptions
from streamproc.files.recording import Recording
from streamproc.files.release import Schedule
from streamproc.files.routing import partitions_of
from tests.files.tables import as_csv, saved

TIMED = {"time": "seen", "label_time": "done"}


def released(path, times, chunk=3, **options):
    """Events as `e` and labels as `l`, each with its row, then the rows that are scored."""
    saved(path, as_csv([{"seen": seen, "done": done, "label": "a"} for seen, done in times]))
    recording = Recording.of_files([path], Settings(), DataOptions(**options))
    order, scored = [], []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "rows_at_a_time", lambda _: chunk)
        for release in Schedule(recording.options).releases(recording):
            rows = release.merged(release.numbers, release.labels["row"])
            order += map("{}{}".format, np.where(release.is_label, "l", "e"), rows)
            scored += release.numbers[release.scored].tolist()
    return order, scored


@given(st.integers(1, 20), st.integers(0, 8), st.integers(0, 12), st.integers(1, 7))
def test_label_comes_after_the_row_that_is_delay_later(
    tmp_path_factory, size, warmup, delay, chunk
):
    expected = []
    for row in range(size):
        expected.append(f"e{row}")
        if row < warmup or row - delay >= warmup:
            expected.append(f"l{row if row < warmup else row - delay}")
    expected += [f"l{row}" for row in range(size) if f"l{row}" not in expected]
    path = tmp_path_factory.getbasetemp() / "delay.csv"
    found = released(path, [(0, 0)] * size, chunk, warmup=warmup, delay=delay)
    assert found == (expected, list(range(warmup, size)))


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 9)), min_size=1), st.integers(1, 7))
def test_label_comes_at_its_own_time_also_in_the_warm_up(tmp_path_factory, gaps, chunk):
    seen = np.cumsum([gap for gap, _ in gaps]).tolist()
    times = [(time, time + wait) for time, (_, wait) in zip(seen, gaps, strict=True)]
    records = [(pair[kind], "el"[kind], row) for row, pair in enumerate(times) for kind in (0, 1)]
    expected = [f"{kind}{row}" for _, kind, row in sorted(records)]
    found = released(tmp_path_factory.getbasetemp() / "timed.csv", times, chunk, warmup=2, **TIMED)
    assert found == (expected, list(range(2, len(times))))


def test_odd_times_never_bring_a_label_early(tmp_path):
    times = [(10, 5), (20, ""), (1, 16), (30, 31), (40, 41)]
    order, _ = released(tmp_path / "f", times, **TIMED)
    assert " ".join(order) == "e0 l0 e1 e2 e3 l3 l2 e4 l4 l1"


def test_iso_times_are_compared_across_zones(tmp_path):
    times = [("2024-03-01T08:00Z", "2024-03-01T10:30+02:00"), ("2024-03-01 09:00", "2024-03-02")]
    assert released(tmp_path / "f", times, **TIMED)[0] == ["e0", "l0", "e1", "l1"]


def test_ambiguous_dates_need_their_format(tmp_path):
    times = [("01/02/2024", "01/03/2024"), ("05/02/2024", "06/02/2024")]
    with pytest.raises(StreamprocError, match=r"line 2: cannot read '01/02/2024'.*--time-format"):
        released(tmp_path / "f", times, **TIMED)
    order, _ = released(tmp_path / "f", times, time_format="%d/%m/%Y", **TIMED)
    assert order == ["e0", "e1", "l1", "l0"]


def test_keys_are_hashed_as_java_producers_hash_them():
    hashes = {"21": -973932308, "foobar": -790332482, "a-little-bit-long-string": -985981536}
    expected = [(each & 0x7FFFFFFF) % 4093 for each in hashes.values()]
    assert partitions_of(list(hashes), 4093).tolist() == expected


def test_times_since_1970_are_compared_across_units(tmp_path):
    start = 1_700_000_000
    times = [(start, (start + 15) * 1000), (start + 10, "2024-01-01"), ((start + 20) * 10**6, "")]
    assert released(tmp_path / "f", times, **TIMED)[0] == ["e0", "e1", "l0", "e2", "l1", "l2"]


@pytest.mark.parametrize("times", [(45000.5, "2024-01-01"), ("2024-01-01", 45000.5)])
def test_count_is_not_compared_with_a_date(tmp_path, times):
    with pytest.raises(StreamprocError, match="all counts in one unit"):
        released(tmp_path / "f", [times] * 3, header=1, **TIMED)
