from itertools import islice

import numpy as np
import pytest

from streamproc import snapshot
from streamproc.config import Settings
from streamproc.demo.simulator import simulate
from streamproc.monitoring import drift, incidents
from streamproc.monitoring.scoring import Verdicts
from streamproc.pipeline import Pipeline
from streamproc.steps import Shape, Steps
from testbed.sensors import STATIONARY, incidents_in
from tests.batches import batch_of

START = 8000


def calm(events=30_000, width=3):
    return np.random.default_rng(0).normal(size=(events, width))


def with_status(status, news):
    return [record for record in news if record["status"] == status]


@pytest.mark.parametrize("kind", STATIONARY)
def test_stationary_sensors_raise_at_most_one_incident_in_100_000_events(kind):
    generator = np.random.default_rng(100)
    runs = (
        np.column_stack([STATIONARY[kind](generator, 100_000) for _ in range(8)]) for _ in range(3)
    )
    assert sum(len(with_status("opened", incidents_in(x))) for x in runs) <= 3


@pytest.mark.parametrize(
    ("condition", "fault", "readings"),
    [
        ("shifted", lambda x: x + 2, 160),
        ("shifted", lambda x: -1e307 * abs(x), 160),
        ("stuck", lambda x: 0 * x, 40),
        ("missing", lambda x: np.nan * x, 40),
    ],
)
def test_fault_is_one_incident_that_names_its_stream_and_feature(condition, fault, readings):
    x = calm()
    x[START + 2 : START + 4000 : 4, 1] = fault(x[START + 2 : START + 4000 : 4, 1])
    opened, closed = incidents_in(x, streams=4)
    assert opened["causes"] == [{"condition": condition, "stream": "s2", "feature": "x1"}]
    assert START < opened["event"] <= START + 4 * readings
    assert (closed["status"], closed["id"], closed["unresolved"]) == ("closed", opened["id"], 0)
    assert closed["event"] > START + 4000


def test_single_wild_reading_is_no_incident_and_hides_no_later_one():
    for place in (0, 40, 3000):
        x = calm()
        x[place, 0] = 1e308
        x[START:, 0] += 2
        assert [each["event"] > START for each in with_status("opened", incidents_in(x))] == [True]


def test_shift_of_everything_at_once_is_one_incident_of_a_few_bounded_records():
    x = calm(100_000, width=20)
    x[20_000:] += 3
    news = incidents_in(x, streams=16)
    assert len({record["id"] for record in news}) == 1
    assert len(news) <= 10
    assert (news[-1]["status"], news[-1]["conditions"]) == ("closed", {"shifted": 320})
    assert len(news[-1]["causes"]) == incidents.LISTED_CAUSES


def test_level_that_stays_becomes_usual_so_that_the_next_shift_is_another_incident():
    x = calm()
    x[START:, 0] += 3
    x[20_000:, 0] += 3
    assert [record["status"] for record in incidents_in(x)] == ["opened", "closed"] * 2


def test_incident_that_never_clears_lapses_as_unresolved_and_stays_a_finding():
    x, watch = calm(70_000), drift.Drift()
    x[START:, 0] = np.nan
    _, closed = incidents_in(x, drift=watch)
    assert (closed["unresolved"], watch.conditions()["missing"]) == (1, 1)


def test_streams_past_the_bound_are_watched_as_one(monkeypatch):
    monkeypatch.setattr(drift, "MOST_STREAMS", 2)
    x, watch = calm(), drift.Drift()
    x[START:, 0] += 3 * (np.arange(START, len(x)) % 10 >= 2)
    opened = incidents_in(x, streams=10, drift=watch)[0]
    assert opened["causes"] == [{"condition": "shifted", "stream": None, "feature": "x0"}]
    assert len(watch.arrays.sensors) == 3


def incidents_among_mistakes(chances):
    """How many open, for labels whose predictions were wrong with these chances."""
    wrong = (np.random.default_rng(0).random(len(chances)) < chances).astype(np.int32)
    watch, zeros = drift.Drift(), 0 * wrong
    watch.labels = 1
    watch.grow(Shape(np.zeros(0, bool), 1, 1, 1))
    steps = Steps(zeros, zeros, zeros, np.zeros((len(wrong), 0)))
    verdicts = Verdicts(zeros, wrong, zeros, zeros.astype(np.int64))
    watch.run(steps, verdicts, drift.Naming(["s"], ["ok"], []))
    return watch.incidents.opened


@pytest.mark.parametrize("chance", [0, 0.005, 0.1, 0.5])
def test_steady_rate_of_mistakes_is_no_incident(chance):
    assert incidents_among_mistakes(np.full(500_000, chance)) == 0


def test_model_that_was_still_improving_is_caught_when_it_falls():
    improving = np.linspace(0.8, 0.1, 4000)
    assert incidents_among_mistakes(improving) == 0
    assert incidents_among_mistakes(np.append(improving, np.full(400, 0.55))) == 1


@pytest.mark.parametrize("seed", range(6))
def test_young_model_that_trades_one_class_for_the_others_raises_no_incident(seed):
    records = [
        (payload["id"], payload["label"]) if is_label else payload
        for is_label, payload in islice(simulate(seed), 14_000)
    ]
    assert Pipeline(Settings(model="miplosc")).process(batch_of(records)).incidents == []


@pytest.fixture(scope="module")
def spoiled():
    """From `START`, stream `b` has other labels for a while. Its features stay as they were."""
    size, delay = 24_000, 300
    x, noise = calm(size, 2).T
    ids = np.arange(size)
    is_spoiled = (ids % 3 == 1) & (ids >= START) & (ids < START + 2000)
    is_high = np.where(is_spoiled, x > 100, x + 0.2 * noise > 0)
    records = []
    for id in range(size):
        records.append({"id": id, "stream": "abc"[id % 3], "x": float(x[id])})
        if id >= delay:
            records.append((id - delay, "high" if is_high[id - delay] else "low"))
    batch = batch_of(records)
    return batch._replace(events=batch.events._replace(times=ids))


def test_fall_in_accuracy_is_one_incident_that_names_stream_class_and_region(spoiled):
    news = Pipeline(Settings(model="wait")).process(spoiled).incidents
    (opened,), (closed,) = with_status("opened", news), with_status("closed", news)
    assert START < opened["event"] < START + 1500
    causes = closed["causes"]
    assert {cause["condition"] for cause in causes} == {"less_accurate"}
    assert [cause["class"] for cause in causes if "class" in cause] == ["low"]
    (cause,) = (cause for cause in causes if "stream" in cause)
    region = cause["region"]
    assert (cause["stream"], region["from"]) == ("b", pytest.approx(START, abs=150))
    assert region["from"] < region["to"] < START + 2000
    assert region["accuracy"] < 0.65 < 0.85 < cause["usual_accuracy"]


def test_incidents_depend_neither_on_batches_nor_on_snapshots(spoiled):
    model, news = Pipeline(Settings(model="wait")), []
    for start in range(0, len(spoiled.is_label), 1777):
        news += model.process(spoiled.take(slice(start, start + 1777))).incidents
        model = Pipeline.restored(snapshot.loads(snapshot.dumps(model.state())))
    assert news == Pipeline(Settings(model="wait")).process(spoiled).incidents != []
