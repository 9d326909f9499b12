"""Machine tools that wear out, watched by sensors that drift and judged by late inspections.

Machines take turns to make a part, and each part is an event. A machine's tool wears until it is
replaced. The sensors see that wear through noise and through the cutting mode; the inspection sees
it almost exactly, but a long while later.
"""

import heapq
import itertools
from collections.abc import Iterable, Iterator
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Sensor(NamedTuple):
    """A reading is `base`, plus the effects of a worn-out tool and a rough cut, plus noise."""

    base: float
    worn: float
    rough: float
    noise: float


SENSORS = {
    "vibration": Sensor(base=0.30, worn=0.40, rough=0.12, noise=0.05),
    "load": Sensor(base=55.0, worn=18.0, rough=14.0, noise=4.0),
    "temperature": Sensor(base=41.0, worn=9.0, rough=5.0, noise=2.5),
    "sound": Sensor(base=72.0, worn=8.0, rough=3.0, noise=1.8),
    "current": Sensor(base=11.0, worn=2.0, rough=3.5, noise=0.9),
    "coolant": Sensor(base=6.0, worn=0.0, rough=0.0, noise=0.4),
}
MACHINES = ("lathe-1", "lathe-2", "mill-1", "mill-2")
CLASSES = ("ok", "worn", "failing")

_WEAR_LIMITS = (0.55, 0.88)
_TOOL_LIFE = (40, 120)
"""In parts."""
_SHIFT = 6.0
"""How far a shifted sensor is off, in standard deviations of its noise."""
_CHUNK = 500


class Drift(NamedTuple):
    """From the event numbered `start`, one sensor of one machine is in this condition."""

    start: int
    machine: str
    sensor: str
    condition: Literal["shifted", "stuck", "missing", "repaired"] = "shifted"


class Record(NamedTuple):
    is_label: bool
    payload: dict[str, Any]


def regular_drifts(every: int, seed: int = 0) -> Iterator[Drift]:
    """Endless drifts, `every` so many events: a sensor shifts, or a shifted one is repaired."""
    generator = np.random.default_rng(seed)
    informative = [name for name, sensor in SENSORS.items() if sensor.worn]
    shifted: set[tuple[str, str]] = set()
    for start in itertools.count(every, every):
        place = str(generator.choice(MACHINES)), str(generator.choice(informative))
        shifted ^= {place}
        yield Drift(start, *place, "shifted" if place in shifted else "repaired")


def simulate(
    seed: int = 0, *, delay: int = 2000, drifts: Iterable[Drift] = (), prefix: str = "part-"
) -> Iterator[Record]:
    """Endless events and labels, in the default shape. Without drifts, they are stationary.

    An event's ID ends in its number. Its label follows a half to one and a half times `delay`
    events later, so labels come out of order.
    """
    generator = np.random.default_rng(seed)
    due: list[tuple[int, int, str]] = []
    parts = _drifted(_parts(generator), drifts)
    waits = _waits(generator, delay)
    for number, (event, verdict) in enumerate(parts):
        yield Record(False, {"id": f"{prefix}{number}", **event})
        heapq.heappush(due, (number + next(waits), number, verdict))
        while due and due[0][0] <= number:
            _, inspected, label = heapq.heappop(due)
            yield Record(True, {"id": f"{prefix}{inspected}", "label": label})


_Part = tuple[dict[str, Any], str]


def _parts(generator: np.random.Generator) -> Iterator[_Part]:
    """Each part's true readings, and what its inspection will find."""
    base, worn, rough_cut, noise = np.array(list(SENSORS.values())).T
    tools = [_wear(generator) for _ in MACHINES]
    names = ["stream", "mode", *SENSORS]
    while True:
        machines = np.arange(_CHUNK) % len(MACHINES)
        wear = np.array([next(tools[machine]) for machine in machines])
        rough = generator.random(_CHUNK) < 0.4
        readings = base + np.outer(wear, worn) + np.outer(rough, rough_cut)
        readings += noise * generator.normal(size=readings.shape)
        verdicts = np.digitize(wear + generator.normal(scale=0.02, size=_CHUNK), _WEAR_LIMITS)
        streams = np.take(MACHINES, machines)
        modes = np.where(rough, "rough", "finish")
        columns: list[NDArray[Any]] = [streams, modes, *readings.round(3).T]
        rows = zip(*(column.tolist() for column in columns), strict=True)
        for row, verdict in zip(rows, verdicts.tolist(), strict=True):
            yield dict(zip(names, row, strict=True)), CLASSES[verdict]


def _wear(generator: np.random.Generator) -> Iterator[float]:
    """From 0 to 1 over the life of one tool after another."""
    while True:
        yield from np.linspace(0, 1, generator.integers(*_TOOL_LIFE)).tolist()


def _waits(generator: np.random.Generator, delay: int) -> Iterator[int]:
    while True:
        yield from generator.integers(delay // 2, delay * 3 // 2, _CHUNK, endpoint=True).tolist()


def _drifted(parts: Iterator[_Part], drifts: Iterable[Drift]) -> Iterator[_Part]:
    """The parts, as the sensors report them. `drifts` is in order of `start`."""
    conditions: dict[str, dict[str, str]] = {machine: {} for machine in MACHINES}
    upcoming = iter(drifts)
    drift = next(upcoming, None)
    for number, (event, verdict) in enumerate(parts):
        while drift and drift.start <= number:
            conditions[drift.machine][drift.sensor] = drift.condition
            drift = next(upcoming, None)
        for name, condition in conditions[event["stream"]].items():
            if condition == "shifted":
                event[name] = round(event[name] + _SHIFT * SENSORS[name].noise, 3)
            elif condition == "stuck":
                event[name] = SENSORS[name].base
            elif condition == "missing":
                del event[name]
        yield event, verdict
