from itertools import islice

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from streamproc.demo.simulator import CLASSES, SENSORS, Drift, regular_drifts, simulate


def events(count, **options):
    records = simulate(**options)
    return list(islice((record.payload for record in records if not record.is_label), count))


def test_the_seed_decides_the_records():
    assert events(600, seed=1) == events(600, seed=1) != events(600, seed=2)


@settings(max_examples=15)
@given(seed=st.integers(0, 99), delay=st.integers(0, 200))
def test_every_event_is_labelled_once_and_about_delay_events_later(seed, delay):
    seen, waits = 0, {}
    for is_label, payload in islice(simulate(seed, delay=delay, prefix=""), 2000):
        if is_label:
            assert payload["id"] not in waits
            assert payload["label"] in CLASSES
            waits[payload["id"]] = seen - 1 - int(payload["id"])
        else:
            seen += 1
    assert all(delay // 2 <= wait <= delay * 1.5 for wait in waits.values())
    assert waits.keys() >= {str(number) for number in range(seen - 1 - delay * 2)}


def test_a_drift_changes_one_sensor_of_one_machine_from_its_start_until_its_repair():
    drifts = [Drift(100, "mill-1", "load"), Drift(200, "mill-1", "load", "repaired")]
    pairs = zip(events(300), events(300, drifts=drifts), strict=True)
    for number, (true, reported) in enumerate(pairs):
        changed = {name for name in true if true[name] != reported[name]}
        affected = 100 <= number < 200 and true["stream"] == "mill-1"
        assert changed == ({"load"} if affected else set())


def test_sensors_stick_and_go_missing():
    drifts = [Drift(0, "lathe-1", "sound", "stuck"), Drift(0, "lathe-1", "load", "missing")]
    lathe = [event for event in events(200, drifts=drifts) if event["stream"] == "lathe-1"]
    assert len({event["sound"] for event in lathe}) == 1
    assert not any("load" in event for event in lathe)


def test_every_regular_drift_changes_its_sensor():
    condition = {}
    for drift in islice(regular_drifts(every=10), 100):
        assert condition.get((drift.machine, drift.sensor), "repaired") != drift.condition
        condition[drift.machine, drift.sensor] = drift.condition


def test_without_drifts_the_readings_are_stationary():
    readings = np.array([[event[name] for name in SENSORS] for event in events(20_000)])
    first, second = np.split(readings, 2)
    assert (abs(first.mean(axis=0) - second.mean(axis=0)) < 0.1 * readings.std(axis=0)).all()
