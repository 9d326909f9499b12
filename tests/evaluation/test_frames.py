from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pytest

import streamproc
from streamproc.errors import StreamprocError
from streamproc.pipeline import Pipeline
from tests.files.tables import as_csv, machines, saved

ROWS = machines(900)


def evaluate(data, model="wait", **options):
    return streamproc.evaluate(data, model, **{"warmup": 100, "delay": 50, **options})


def test_pandas_polars_and_a_file_give_one_result(tmp_path):
    path = saved(tmp_path / "f.csv", as_csv(ROWS))
    first, *others = map(evaluate, [path, pd.DataFrame(ROWS), pl.DataFrame(ROWS)])
    assert (first.rows, first.events, first.features) == (900, 800, 4)
    assert first.accuracy > first.majority_accuracy + 0.1
    assert first.accuracy == np.equal(first.predictions, first.labels)[first.scored].mean()
    assert first.predictions[1:] == [[*first.classes][i] for i in first.probabilities[1:].argmax(1)]
    for other in others:
        assert other.predictions == first.predictions
        np.testing.assert_array_equal(other.probabilities, first.probabilities)


@pytest.mark.parametrize("shards", [1, 3])
def test_later_rows_and_unreleased_labels_change_no_earlier_prediction(tmp_path, shards):
    changed = [row | {"label": "new"} for row in ROWS[250:301]]
    changed += [
        row | {"load": "ERR", "rpm": 1e300, "mode": 1, "label": "new"} for row in ROWS[301:]
    ]
    before, after = (
        evaluate(saved(tmp_path / "f.csv", as_csv(rows)), "miplosc", shards=shards)
        for rows in (ROWS, ROWS[:250] + changed)
    )
    assert before.predictions[:301] == after.predictions[:301]
    np.testing.assert_array_equal(before.probabilities[:301], after.probabilities[:301, :3])
    assert before.predictions[301:] != after.predictions[301:]


def test_baselines_see_labels_as_late_as_the_model_does():
    rows = [{"stream": "pq"[index % 2], **row} for index, row in enumerate(ROWS)]
    result = evaluate(pl.DataFrame(rows), delay=51)
    labels, majority, last = [row["label"] for row in rows], [], []
    for row in range(100, 900):
        known = labels[: max(100, row - 51)]
        majority.append(Counter(known).most_common(1)[0][0] == labels[row])
        last.append(known[row % 2 :: 2][-1] == labels[row])
    assert result.majority_accuracy == pytest.approx(np.mean(majority))
    assert result.last_label_accuracy == pytest.approx(np.mean(last))


def test_null_prediction_is_wrong_and_an_unlabelled_row_is_not_scored():
    frame = pl.DataFrame({"x": range(10), "label": ["a"] * 9 + [None]})
    result = evaluate(frame, warmup=0, delay=2)
    assert result.predictions == [None] * 3 + ["a"] * 7
    assert (result.events, result.accuracy) == (9, 6 / 9)


def test_each_shard_learns_from_its_own_streams_alone():
    rows = [{"stream": name, "x": 1, "label": name} for name in ["21", "foobar"] * 200]
    assert evaluate(pl.DataFrame(rows), shards=4).accuracy == 1
    assert evaluate(pl.DataFrame(rows), partitions=4).accuracy < 0.7


def test_partitions_alone_change_no_prediction():
    one, twelve = (evaluate(pl.DataFrame(ROWS), "blend", partitions=count) for count in (1, 12))
    np.testing.assert_array_equal(one.probabilities, twelve.probabilities)


def test_shards_without_a_partition_are_noted():
    [note] = evaluate(pl.DataFrame(ROWS), shards=4, partitions=2).notes
    assert "only 2 of the 4 shards get rows" in note


def test_what_a_worker_would_log_is_noted_once(monkeypatch):
    process = Pipeline.process
    monkeypatch.setattr(
        Pipeline, "process", lambda *given: process(*given)._replace(notices=["one", "another"])
    )
    assert evaluate(pl.DataFrame(ROWS), shards=3).notes == ["one", "another"]


def test_short_recording_says_what_to_lower():
    result = streamproc.evaluate(pl.DataFrame(ROWS[:50]), "wait")
    assert (result.events, result.accuracy) == (0, None)
    assert "Lower --warmup" in result.notes[-1]


@pytest.mark.parametrize(
    ("data", "options", "cause"),
    [
        (np.zeros((3, 2)), {}, "DataFrame, not ndarray"),
        (pl.DataFrame(ROWS[:9]).clear(), {}, "has no rows"),
        (pl.DataFrame(ROWS[:9]), {"model": "miplosk"}, "the nearest is 'miplosc'"),
        (pl.DataFrame(ROWS[:9]), {"dealy": 3}, "the nearest is 'delay'"),
        (pl.DataFrame(ROWS[:9]), {"delay": -1}, "--delay must be"),
    ],
)
def test_mistake_is_one_message(data, options, cause):
    with pytest.raises(StreamprocError, match=cause):
        evaluate(data, **options)


def test_one_ignored_column_needs_no_list():
    assert evaluate(pl.DataFrame(ROWS[:9]), ignore="rpm").features == 3


def test_columns_may_be_named_by_numbers():
    frame = pd.DataFrame(ROWS)
    numbered = evaluate(frame.set_axis(range(5), axis=1), label=4, ignore=1)
    assert numbered.predictions == evaluate(frame, ignore="rpm").predictions


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"delay": "1h"}, "`delay` takes a whole number, not '1h'"),
        ({"model": ["wait", "blend"]}, "once for each"),
        ({"save": "model.bin"}, "only the command has --save"),
    ],
)
def test_keyword_of_the_wrong_kind_is_refused_with_the_way_forward(options, cause):
    with pytest.raises(StreamprocError, match=cause):
        evaluate(pd.DataFrame(ROWS), **options)


def test_only_features_that_give_the_label_away_are_noted():
    frame = pd.DataFrame(ROWS)
    frame["code"] = frame["label"].str.upper()
    frame["cost"] = frame["label"].map({"dull": 10, "worn": 90}) + frame["load"]
    notes = evaluate(frame, label="label").notes
    assert sorted(note.split("'")[1] for note in notes) == ["code", "cost"]


def test_labels_that_come_after_the_last_row_are_noted():
    frame = pd.DataFrame(ROWS).assign(seen=range(900))
    options = {"label": "label", "delay": None, "time": "seen", "label_time": "done"}
    assert evaluate(frame.assign(done=frame["seen"] + 50), **options).notes == []
    [note] = evaluate(frame.assign(done=frame["seen"] + 5000), **options).notes
    assert "900 labels come after the last row" in note
