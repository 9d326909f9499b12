"""False alarms and detection delay, beside River's detectors at their defaults."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from statistics import fmean, median
from typing import NamedTuple

import numpy as np
from river import drift

from streamproc.config import Settings
from streamproc.demo.simulator import CLASSES, MACHINES, SENSORS, Drift, simulate
from streamproc.pipeline import Pipeline
from testbed.sensors import STATIONARY, incidents_in
from tests.batches import batch_of

PEERS = {"ADWIN": drift.ADWIN, "Page-Hinkley": drift.PageHinkley}
PEERS_ON_MISTAKES = {"ADWIN": drift.ADWIN, "DDM": drift.binary.DDM, "HDDM-W": drift.binary.HDDMW}
EVENTS = 100_000
SENSORS_OF_A_KIND = 8
DRIFT_AT, DRIFTED_EVENTS = 12_000, 30_000
SEEDS = range(6)


class Run(NamedTuple):
    """The simulator's records, through the pipeline."""

    events: list[dict]
    mistakes: list[tuple[int, str, bool]]
    """For each label: the events by then, the machine, and whether the prediction was wrong."""
    news: list[dict]

    @property
    def incidents(self) -> int:
        return sum(record["status"] == "opened" for record in self.news)

    def named(self, cause: dict) -> list[int]:
        """The events at which a record listed this cause."""
        return [
            record["event"]
            for record in self.news
            if any(cause.items() <= each.items() for each in record["causes"])
        ]

    def peer_on_sensor(self, make: Callable, machine: str, sensor: str) -> list[int]:
        own = [at for at, event in enumerate(self.events) if event["stream"] == machine]
        values = np.array([self.events[at].get(sensor, np.nan) for at in own])
        return [own[at] for at in _peer_on_readings(make, values)]

    def peer_on_mistakes(self, make: Callable, machine: str) -> list[int]:
        return _peer(make, ((at, wrong) for at, own, wrong in self.mistakes if own == machine))


def alarms() -> Iterator[list]:
    """False alarms in 100,000 events. Ours are the mean of 10 runs, and River's of one."""
    rows = [["8 sensors that are", "Incidents", *PEERS]]
    for kind, make in STATIONARY.items():
        ours = []
        for seed in range(10):
            generator = np.random.default_rng(seed)
            x = np.column_stack([make(generator, EVENTS) for _ in range(SENSORS_OF_A_KIND)])
            ours.append(sum(record["status"] == "opened" for record in incidents_in(x)))
        peers = (sum(len(_peer_on_readings(peer, each)) for each in x.T) for peer in PEERS.values())
        rows.append([kind, f"{fmean(ours):.1f}", *map(str, peers)])
    yield rows

    runs = (_run(seed, EVENTS) for seed in range(10))
    first = next(runs)
    counts = {"Incidents": fmean(run.incidents for run in itertools.chain([first], runs))}
    for name, peer in PEERS.items():
        places = itertools.product(MACHINES, SENSORS)
        counts[f"{name}, sensors"] = sum(len(first.peer_on_sensor(peer, *at)) for at in places)
    for name, peer in PEERS_ON_MISTAKES.items():
        counts[f"{name}, mistakes"] = sum(len(first.peer_on_mistakes(peer, at)) for at in MACHINES)
    yield [
        ["", *counts],
        ["The simulator, with labels", *(f"{each:g}" for each in counts.values())],
    ]


def delays() -> Iterator[list]:
    """One machine goes wrong. Delays are medians, in that machine's events."""
    rows = [["A sensor is", "Incidents a drift", "Ours", *PEERS]]
    for condition in ("shifted", "stuck", "missing"):
        found, incidents = [], []
        for seed, sensor in enumerate(SENSORS):
            machine = MACHINES[seed % len(MACHINES)]
            run = _run(seed, DRIFTED_EVENTS, [Drift(DRIFT_AT, machine, sensor, condition)])
            ours = run.named({"condition": condition, "stream": machine, "feature": sensor})
            found.append([ours, *(run.peer_on_sensor(p, machine, sensor) for p in PEERS.values())])
            incidents.append(run.incidents)
        rows.append([condition, fmean(incidents), *map(_delay, zip(*found, strict=True))])
    yield rows

    rows = [["Labels made random", "Incidents a drift", "Ours", *PEERS_ON_MISTAKES]]
    for share in (0.75, 0.4, 0.2):
        runs = [_run(seed, DRIFTED_EVENTS, spoiled=share) for seed in SEEDS]
        found = [[run.named({"condition": "less_accurate", "stream": MACHINES[0]}) for run in runs]]
        for peer in PEERS_ON_MISTAKES.values():
            found.append([run.peer_on_mistakes(peer, MACHINES[0]) for run in runs])
        rows.append([f"{share:.0%}", fmean(run.incidents for run in runs), *map(_delay, found)])
    yield rows


def _delay(alarms_by_run: Iterable[list[int]]) -> str:
    firsts = [next((at for at in run if at >= DRIFT_AT), None) for run in alarms_by_run]
    found = [(at - DRIFT_AT) / len(MACHINES) for at in firsts if at is not None]
    share = "" if len(found) == len(firsts) else f" (found {len(found)} of {len(firsts)})"
    return f"{median(found):.0f}{share}" if found else "never"


def _run(seed: int, size: int, drifts: Iterable[Drift] = (), spoiled: float = 0) -> Run:
    """That share of the first machine's labels that come after `DRIFT_AT` is made random."""
    generator, records, events, labels = np.random.default_rng(seed), [], [], []
    for is_label, payload in simulate(seed, drifts=drifts, prefix=""):
        if is_label:
            number, label = int(payload["id"]), payload["label"]
            is_exposed = len(events) >= DRIFT_AT and events[number]["stream"] == MACHINES[0]
            if is_exposed and generator.random() < spoiled:
                label = CLASSES[generator.integers(len(CLASSES))]
            records.append((number, label))
            labels.append((len(events), number, label))
        elif len(events) == size:
            break
        else:
            records.append(payload)
            events.append(payload)
    outcome = Pipeline(Settings(model="miplosc")).process(batch_of(records))
    made = outcome.predictions[0]
    said = [made.classes[label] if label >= 0 else None for label in made.label.tolist()]
    mistakes = [(at, events[n]["stream"], said[n] != label) for at, n, label in labels if said[n]]
    return Run(events, mistakes, outcome.incidents)


def _peer_on_readings(make: Callable, values: np.ndarray) -> list[int]:
    """River's detectors depend on the scale, so they get readings standardised on the first 512."""
    present = np.flatnonzero(~np.isnan(values))
    first = values[present[:512]]
    scaled = (values[present] - first.mean()) / (first.std() or 1)
    return _peer(make, zip(present.tolist(), scaled.tolist(), strict=True))


def _peer(make: Callable, values: Iterable[tuple[int, float]]) -> list[int]:
    detector, raised = make(), []
    for at, value in values:
        detector.update(value)
        if detector.drift_detected:
            raised.append(at)
    return raised
