"""Monitoring: its cost, the error of the accuracy estimate, and drift detection beside River's.

Takes about three minutes. Name parts to run only those: cost, estimate, alarms, delay.
"""

import itertools
import time
from collections.abc import Callable, Iterator
from statistics import fmean, median

import numpy as np
from river import drift

from benchmarks import streams
from streamproc.config import Settings
from streamproc.demo.simulator import MACHINES, SENSORS, Drift, simulate
from streamproc.monitoring.report import PUBLISHED
from streamproc.pipeline import Pipeline, warm_up
from streamproc.records.batch import Batch, Coded, Events, Labels, keys_of
from testbed.sensors import STATIONARY, incidents_in

PEERS = {"ADWIN": drift.ADWIN, "Page-Hinkley": drift.PageHinkley}
READINGS = 100_000
SENSORS_OF_A_KIND = 8
DRIFT_AT = 12_000


def table(*rows: list[object]) -> None:
    header, *body = rows
    for row in (header, ["---"] * len(header), *body):
        print("|", " | ".join(map(str, row)), "|", flush=True)
    print()


def as_batch(x: np.ndarray, y: np.ndarray) -> Batch:
    """Rows under the protocol of `streamproc evaluate`."""
    is_label = np.array([is_label for _, is_label in streams.schedule(len(y))])
    keys, zeros = keys_of([str(row) for row in range(len(y))]), np.zeros(len(y), np.int64)
    fields = [f"x{column:04}" for column in range(x.shape[1])]
    events = Events(keys, zeros, zeros, Coded(zeros.astype(np.int32), ["0"]), fields, x, {})
    labels = Labels(keys, zeros, Coded.of([str(label) for label in y]))
    return Batch(is_label, events, labels.take(slice(is_label.sum())))


def pieces(batch: Batch, size: int) -> list[Batch]:
    return [batch.take(slice(at, at + size)) for at in range(0, len(batch.is_label), size)]


def cost() -> None:
    settings, generator = Settings(model="miplosc"), np.random.default_rng(0)
    warm_up(settings)
    rows = [["Features", "Records a batch", "Monitoring, µs an event", "The whole pipeline"]]
    for width, size, events in ((8, 4000, 300_000), (100, 4000, 50_000), (8, 2, 5000)):
        x = generator.normal(size=(events, width))
        batches = pieces(as_batch(x, x[:, 0] + generator.normal(size=events) > 0), size)
        pipeline, spent = Pipeline(settings), []
        pipeline.monitor.run = timed(pipeline.monitor.run, spent)
        started = time.process_time()
        for batch in batches:
            pipeline.process(batch)
        seconds = sum(spent), time.process_time() - started
        rows.append([width, size, *(f"{each / events * 1e6:.2f}" for each in seconds)])
    table(*rows)


def timed(function: Callable, spent: list[float]) -> Callable:
    def run(*arguments: object) -> object:
        started = time.process_time()
        result = function(*arguments)
        spent.append(time.process_time() - started)
        return result

    return run


def estimate(data, model: str) -> None:
    """Every 250 events: guesses at the accuracy of the 1,000 that wait, against what it is."""
    rows = []
    for name in streams.NAMES:
        stream, pipeline = streams.load(data, name), Pipeline(Settings(model=model))
        right, confidence, errors = [], [], []
        for batch in pieces(as_batch(stream.x, stream.y), 500):
            made = pipeline.process(batch).predictions[0]
            said = np.array([*made.classes, ""])[made.label]
            right += (said == stream.y[len(right) :][: len(said)].astype(str)).tolist()
            confidence += made.probabilities.max(axis=1, initial=0).tolist()
            if len(right) >= streams.WARMUP + 2 * streams.DELAY:
                report, waiting = pipeline.report(), slice(-streams.DELAY, None)
                guesses = [
                    report.estimates["waiting"].accuracy,
                    report.recent[PUBLISHED].accuracy,
                    fmean(confidence[waiting]),
                ]
                errors.append(np.abs(np.array(guesses) - fmean(right[waiting])))
        rows.append([name, *100 * np.mean(errors, axis=0), pipeline.report().incidents])
    rows.append(["Mean", *np.mean([row[1:] for row in rows], axis=0)])
    table(
        [f"`{model}`", "The estimate", "Recent accuracy", "Mean confidence", "Incidents"],
        *([name, *(f"{error:.1f}" for error in errors), f"{count:.3g}"] for name, *errors, count in rows),
    )


def peer_alarms(make: Callable, values: np.ndarray) -> Iterator[int]:
    """River's detectors depend on the scale, so they get readings standardised on the first 512."""
    present = np.flatnonzero(~np.isnan(values))
    first, detector = values[present[:512]], make()
    for at, value in zip(present, ((values[present] - first.mean()) / (first.std() or 1)).tolist(), strict=True):
        detector.update(value)
        if detector.drift_detected:
            yield int(at)


def alarms() -> None:
    """False alarms in 100,000 events of 8 sensors. Ours is the mean of 10 runs."""
    rows = [["Sensors", "Incidents", *PEERS]]
    for kind, make in STATIONARY.items():
        ours = []
        for seed in range(10):
            generator = np.random.default_rng(seed)
            x = np.column_stack([make(generator, READINGS) for _ in range(SENSORS_OF_A_KIND)])
            ours.append(sum(record["status"] == "opened" for record in incidents_in(x)))
        peers = [sum(1 for each in x.T for _ in peer_alarms(peer, each)) for peer in PEERS.values()]
        rows.append([kind, f"{fmean(ours):.1f}", *peers])
    table(*rows)


def workshop(seed: int, drifts: list[Drift], events: int) -> tuple[np.ndarray, np.ndarray, Batch]:
    """The simulator's readings, the machine of each, and a batch that holds the labels too."""
    records = list(itertools.islice(simulate(seed, drifts=drifts), 2 * events))
    parts = [record.payload for record in records if not record.is_label]
    verdicts = [record.payload for record in records if record.is_label]
    x = np.array([[part.get(name, np.nan) for name in SENSORS] for part in parts])
    machines, zeros = Coded.of([part["stream"] for part in parts]), np.zeros(len(parts), np.int64)
    modes = {"mode": Coded.of([part["mode"] for part in parts])}
    part_keys, verdict_keys = (keys_of([each["id"] for each in some]) for some in (parts, verdicts))
    batch = Batch(
        np.array([record.is_label for record in records]),
        Events(part_keys, zeros, zeros, machines, list(SENSORS), x, modes),
        Labels(verdict_keys, zeros[: len(verdicts)], Coded.of([each["label"] for each in verdicts])),
    )
    return x, np.array(machines.texts()), batch


def delay(model: str) -> None:
    """Each of the simulator's sensors goes wrong in turn. Delays are in that machine's readings."""
    rows = [["Drift", "Found and named", "Incidents a drift", "Median delay", *PEERS]]
    for condition in ("shifted", "stuck", "missing"):
        found, opened = {name: [] for name in ("ours", *PEERS)}, []
        for seed, sensor in enumerate(SENSORS):
            machine = MACHINES[seed % len(MACHINES)]
            x, machines, batch = workshop(seed, [Drift(DRIFT_AT, machine, sensor, condition)], 30_000)
            news = Pipeline(Settings(model=model)).process(batch).incidents
            cause = {"condition": condition, "stream": machine, "feature": sensor}
            found["ours"] += [each["event"] for each in news if cause in each["causes"]][:1]
            opened.append(sum(each["status"] == "opened" for each in news))
            events = np.flatnonzero(machines == machine)
            for name, peer in PEERS.items():
                raised = events[list(peer_alarms(peer, x[events, seed]))]
                found[name] += raised[raised >= DRIFT_AT][:1].tolist()
        delays = [
            f"{(median(at) - DRIFT_AT) / len(MACHINES):.0f}" if at else "never"
            for at in found.values()
        ]
        rows.append([condition, f"{len(found['ours'])} of {len(SENSORS)}", f"{fmean(opened):.2f}", *delays])
    table(*rows)
    calm = Pipeline(Settings(model=model))
    calm.process(workshop(0, [], 500_000)[2])
    print(f"Incidents in 500,000 events and their labels, without drift: {calm.report().incidents}")


def main() -> None:
    parser = streams.parser(__doc__)
    parser.add_argument("parts", nargs="*", default=["cost", "estimate", "alarms", "delay"])
    parser.add_argument("--model", action="append", help="default: blend and miplosc")
    arguments = parser.parse_args()
    models = arguments.model or ["blend", "miplosc"]
    parts = {
        "cost": cost,
        "estimate": lambda: [estimate(arguments.data, model) for model in models],
        "alarms": alarms,
        "delay": lambda: delay(models[0]),
    }
    for part in arguments.parts:
        parts[part]()


if __name__ == "__main__":
    main()
