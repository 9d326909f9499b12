"""A producer's passing bug exhausts nothing, and the shard heals itself."""

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from streamproc import limits, snapshot
from streamproc.arrays import copied
from streamproc.config import Settings
from streamproc.pipeline import Pipeline
from tests.batches import answers, batch_of, learnable

KINDS = ("fields", "text fields", "classes", "stray labels", "streams", "categories")


def junk(kind, count, repeats=1, name="junk"):
    for number in range(count * repeats):
        id, own = f"{name} {kind} {number}", f"{name}-{number // repeats}"
        fields = {"fields": {own: 1.0}, "text fields": {own: "on"}, "streams": {"stream": own}}
        if kind != "stray labels":
            yield {
                "id": id,
                "x": 1.0,
                "y": 1.0,
                **(fields | {"categories": {"mode": own}}).get(kind, {}),
            }
        if kind in ("classes", "stray labels"):
            yield id, own


def usual(start, stop):
    return (
        each | {"mode": "wet"} if isinstance(each, dict) else each
        for each in learnable(start, stop)
    )


def newcomers(count):
    """A real machine with a sensor, a mode and a class of its own."""
    for number in range(count):
        yield {
            "id": f"new {number}",
            "stream": "new",
            "x": 9.0,
            "heat": 1.0 + number % 3,
            "mode": "dry",
        }
        yield f"new {number}", "burnt"


def size(pipeline):
    return sum(array.nbytes for array in pipeline.state().values())


def feed(pipeline, records, batch=1500):
    """The largest that the state becomes."""
    records, largest = list(records), 0
    for start in range(0, len(records), batch):
        pipeline.process(batch_of(records[start : start + batch]))
        largest = max(largest, size(pipeline))
    return largest


def is_right(rows, records):
    truth = ["high" if each["x"] > 0 else "low" for each in records if isinstance(each, dict)]
    return np.equal([row[0] for row in rows], truth)


BURSTS = st.lists(
    st.tuples(st.sampled_from(KINDS), st.integers(300, 1200), st.sampled_from([1, 4])),
    min_size=1,
    max_size=3,
)


@settings(max_examples=8, phases=[Phase.generate])
@given(BURSTS, st.sampled_from([50, 2500]), st.sampled_from(["blend", "miplosc", "twcdm"]))
def test_after_any_bursts_of_junk_the_shard_heals(bursts, start, model):
    pipeline = Pipeline(Settings(model=model, max_state="200MiB"))
    feed(pipeline, usual(0, start))
    for number, burst in enumerate(bursts):
        assert feed(pipeline, junk(*burst, name=f"junk {number}")) < 200 * 2**20
    feed(pipeline, usual(start, start + 11_000))

    assert [column.field for column in pipeline.vocabulary.columns] == ["mode", "x", "y"]
    assert sorted(pipeline.classes) == ["high", "low"]
    assert len(pipeline.vocabulary.streams) <= 2 + 256  # So few idle ones cost nothing.
    later = list(usual(start + 11_000, start + 11_300))
    assert is_right(answers(pipeline, later), later).mean() > 0.93
    assert answers(pipeline, newcomers(300))[-1][0] == "burnt" or model != "blend"
    assert pipeline.classes[-1] == "burnt"
    assert pipeline.shape.width == 4
    assert "dry" in pipeline.vocabulary.categories["mode"].codes
    counts = pipeline.join.counts()
    assert pipeline.report().overall["published"].scored == counts["labels_joined"]


@settings(max_examples=4, phases=[Phase.generate])
@given(BURSTS, st.integers(700, 5000))
def test_batching_and_restoring_change_nothing_while_junk_comes_and_goes(bursts, batch):
    records = list(learnable(0, 2100))
    for number, burst in enumerate(bursts):
        records += junk(*burst, name=f"junk {number}")
    records += [*learnable(2100, 11_000), *newcomers(20)]
    cut, rows = Pipeline(Settings(model="miplosc")), []
    for start in range(0, len(records), batch):
        rows += answers(cut, records[start : start + batch])
        cut = snapshot.restored(copied(cut.state()))
    whole = Pipeline(Settings(model="miplosc"))
    assert rows == answers(whole, records, 6000)
    assert cut.report() == whole.report()


@pytest.mark.parametrize("repeats", [1, 4])
@pytest.mark.parametrize("kind", ["classes", "fields"])
def test_junk_costs_no_waiting_event_its_place(kind, repeats):
    pipeline = Pipeline(Settings(max_state="200MiB"))
    feed(pipeline, learnable(0, 2000))
    feed(pipeline, ({"id": f"waits {id}", "x": 1.0, "y": 2.0} for id in range(60_000)), 20_000)
    assert feed(pipeline, junk(kind, 1200, repeats)) < 200 * 2**20
    assert pipeline.join.counts()["events_dropped"] == 0
    assert pipeline.join.waiting >= 60_000


def test_the_few_that_are_taken_of_many_lasting_junk_fields_go_too():
    pipeline, wide = Pipeline(Settings(model="wait", max_state="200MiB")), range(2000)
    feed(pipeline, learnable(0, 2100))
    pipeline.upkeep.columns.room, pipeline.upkeep.columns.squeezed = 0, 2
    feed(pipeline, ({"id": f"w{id}", **{f"w{n}": 1.0 for n in wide}} for id in range(150)))
    assert pipeline.shape.width == 4
    feed(pipeline, learnable(2100, 7000))
    assert pipeline.shape.width == 2


def test_wide_events_wait_only_as_far_as_the_memory_allows():
    pipeline, wide = Pipeline(Settings(model="wait", max_state="200MiB")), range(400)
    batch = batch_of([{"id": id, **{f"s{each}": 1.0 for each in wide}} for id in range(4000)])
    notices = []
    for step in range(10):
        keys = batch.events.keys + np.uint64(step)
        notices += pipeline.process(batch._replace(events=batch.events._replace(keys=keys))).notices
        assert size(pipeline) < 200 * 2**20
    assert 5000 < pipeline.join.waiting < 20_000
    assert "`max_state` lets only" in notices[-1]


def test_a_smaller_budget_frees_memory_and_the_events_that_stay_still_join():
    pipeline = Pipeline(Settings(model="wait"))
    feed(pipeline, ({"id": id, "x": float(id % 2)} for id in range(300_000)), 100_000)
    before = pipeline.join.slots
    pipeline.configure(pipeline.rules.model_copy(update={"max_pending": 1000}))
    waiting = pipeline.join.waiting
    feed(pipeline, ((id, str(id % 2)) for id in range(300_000)), 100_000)
    assert pipeline.join.slots < before / 2
    assert pipeline.models["wait"].learned == waiting > 900
    assert [
        row[0] for row in answers(pipeline, [{"id": "a", "x": 0.0}, {"id": "b", "x": 1.0}])
    ] == ["0", "1"]


def test_a_fleet_whose_devices_come_and_go_never_fills_the_table(monkeypatch):
    monkeypatch.setattr(limits, "STREAMS", 3000)
    pipeline = Pipeline(Settings(model="wait"))
    events = [
        {"id": id, "stream": f"device {id}" if id % 4 else "old", "x": 1.0} for id in range(40_000)
    ]
    assert len(answers(pipeline, events, 4096)) == len(events)
    assert len(pipeline.vocabulary.streams) < 3000 + 4096
    assert pipeline.vocabulary.streams.names[0] == "old"
    assert answers(pipeline, events[:100]) == []
    feed(pipeline, ((id, "ok") for id in range(100)))
    assert pipeline.models["wait"].learned == 100


def test_a_rare_class_and_a_slow_crowd_of_sensors_are_not_junk():
    pipeline = Pipeline(Settings(model="wait"))
    feed(pipeline, [*learnable(0, 3000), {"id": "rare", "x": 1.0}, ("rare", "cracked")])
    for hour in range(1, 6):
        feed(pipeline, [{"id": f"hour {hour}", **{f"slow {n}": 1.0 for n in range(7)}}])
        feed(pipeline, learnable(hour * 9000, hour * 9000 + 9000), 6000)
        if hour == 1:
            feed(pipeline, junk("classes", 300))
    assert sorted(pipeline.classes) == ["cracked", "high", "low"]
    assert pipeline.shape.width == 9


def test_labels_past_the_quota_are_scored_and_told_but_not_learned():
    pipeline = Pipeline(Settings(model="wait"))
    feed(pipeline, learnable(0, 4096, delay=0))
    notices = pipeline.process(batch_of(list(junk("classes", 2048)))).notices
    assert any("2,038 labels of new classes were not learned" in each for each in notices)
    assert pipeline.report().overall["published"].classes["(other)"].actual >= 2038


def test_many_rare_classes_are_not_junk():
    pipeline, random = Pipeline(Settings(model="wait")), np.random.default_rng(0)
    faults = [f"fault {each}" if each < 10 else "ok" for each in random.integers(500, size=12_000)]
    feed(
        pipeline,
        (each for id, name in enumerate(faults) for each in ({"id": id, "x": 1.0}, (id, name))),
    )
    assert (len(pipeline.classes), pipeline.upkeep.retired["classes"]) == (11, 0)


@pytest.mark.parametrize("sensors", [6, 30])
def test_a_machine_that_stands_still_keeps_its_fields_while_its_labels_are_due(sensors):
    pipeline, own = Pipeline(Settings(model="wait")), {f"b{n}": 1.0 for n in range(sensors)}
    feed(
        pipeline,
        ({"id": id, "x": 1.0, **(own if 3000 <= id < 4000 else {})} for id in range(13_000)),
    )
    assert pipeline.shape.width == 1 + sensors


def test_slots_that_a_backlog_has_left_free_are_not_widened():
    pipeline = Pipeline(Settings(model="wait", label_timeout="1s"))
    for start, count, time in ((0, 100_000, 0), (100_000, 5000, 10**6)):
        batch = batch_of([{"id": start + id, "x": 1.0} for id in range(count)])
        pipeline.process(
            batch._replace(events=batch.events._replace(times=batch.events.times + time))
        )
    assert pipeline.join.slots < 20_000


def test_retiring_fields_spares_what_blend_learned_of_many_text_features():
    random, records = np.random.default_rng(0), []
    for id, levels in enumerate(random.integers(100, size=(4200, 17)).tolist()):
        texts = {f"t{n:02}": f"v{level}" for n, level in enumerate(levels)}
        records += [{"id": id, "stream": f"s{id % 60}", **texts}, (id, str(levels[16] % 2))]
    records[100:100] = junk("fields", 8)
    whole, cut = Pipeline(Settings()), Pipeline(Settings())
    assert answers(whole, records) == answers(cut, records, 137)
    assert whole.shape.width == 17
