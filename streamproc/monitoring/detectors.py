"""Kernels that tell when a series of readings, or of mistakes, has left its usual course.

A series is cut into blocks, and each block's mean is set against the spread of the earlier means.
That spread holds whatever cycles and autocorrelation the series has, where a test that takes
readings to be independent would raise one alarm after another. The evidence of successive blocks
adds up as in Page's CUSUM.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from streamproc.compiled import kernel

USUAL, SHIFTED, STUCK, MISSING, LESS_ACCURATE = range(5)
CONDITIONS = ("usual", "shifted", "stuck", "missing", "less_accurate")

_LEVEL = [
    # The block so far, as deviations from `centre`.
    ("count", "i4"),
    ("sum", "f8"),
    ("squares", "f8"),
    # What is usual.
    ("blocks", "i4"),
    ("centre", "f8"),
    ("variance", "f8"),  # Of single values.
    ("between", "f8"),  # The variance of blocks' means.
    ("successive", "f8"),  # Half the mean squared step from one block's mean to the next.
    ("previous", "f8"),
    # The case that the level has moved.
    ("evidence", "f4"),
    ("alarmed", "i4"),  # For how many blocks.
    ("condition", "i1"),
]
_SENSOR = [
    ("last", "f8"),
    ("reach", "f8"),  # How far from the centre a reading may count, or 0 for any distance.
    ("changes", "i4"),
    ("repeats", "f4"),  # The current run of one value, and the longest that is remembered.
    ("most_repeats", "f4"),
    ("gap", "f4"),  # The same, of events without a value.
    ("longest_gap", "f4"),
]
LEVEL = np.dtype(_LEVEL, align=True)
SENSOR = np.dtype(_LEVEL + _SENSOR, align=True)

Record = Any
"""One element of an array of `LEVEL` or `SENSOR`."""


class Test(NamedTuple):
    block: int
    settling: int
    """Blocks before the first verdict."""
    memory: int
    """Blocks over which the usual fades."""
    patience: int
    """Blocks after which a level that has moved is the usual one."""
    slack: float
    """How far off a block may be, in standard deviations, and be no evidence."""


READINGS = Test(32, settling=16, memory=1024, patience=64, slack=2.0)
MISTAKES = Test(64, settling=8, memory=32, patience=32, slack=0.6)

_PROOF = 9.0
_MOST_FROM_A_BLOCK = 3.0
_LEAST_SHIFT = 0.2
"""Blocks' means are taken to spread by at least this much of what single values do."""
_LEAST_FALL = 0.02
"""Blocks' accuracies are taken to spread by at least this much."""
_CAUTION = 8.0
"""With this many independent blocks behind it, the slack is doubled."""
_REACH = 4.0
_LARGEST = 1e100
_LIVELY = 100
"""Changes after which a sensor is known not to be a constant or a rarely changed setting."""
_SHORTEST_RUN = 32
_RUN_MARGIN = 4
_RUN_MEMORY = 100
"""A run is forgotten over this many times its length."""


@kernel
def on_mistake(level: Record, wrong: float) -> bool:
    """Take a 1 for a wrong prediction or a 0 for a right one. Say if the condition changed."""
    _add(level, wrong - level["centre"])
    if level["count"] < MISTAKES.block:
        return False
    is_judged = level["blocks"] >= MISTAKES.settling
    _end_block(level, MISTAKES, _excess_of_mistakes(level) if is_judged else -_PROOF)
    return _become(level, LESS_ACCURATE if level["alarmed"] else USUAL)


@kernel
def on_reading(sensor: Record, value: float) -> bool:
    """Take a reading, or NaN for none. Say if the condition changed."""
    if math.isnan(value):
        if sensor["changes"] == 0:
            return False
        sensor["gap"] += 1
        is_missing = sensor["blocks"] >= READINGS.settling or sensor["changes"] >= _LIVELY
        is_missing &= _is_too_long(sensor["gap"], sensor["longest_gap"])
        return is_missing and _become(sensor, MISSING)

    sensor["longest_gap"], sensor["gap"] = max(sensor["longest_gap"], sensor["gap"]), 0
    if value != sensor["last"] or sensor["changes"] == 0:
        sensor["most_repeats"] = max(sensor["most_repeats"], sensor["repeats"])
        sensor["last"], sensor["repeats"] = value, 0
        sensor["changes"] = min(sensor["changes"] + 1, _LIVELY)
    else:
        sensor["repeats"] += 1
        if sensor["changes"] >= _LIVELY and _is_too_long(sensor["repeats"], sensor["most_repeats"]):
            return _become(sensor, STUCK)

    value = min(max(value, -_LARGEST), _LARGEST)
    if sensor["blocks"] == 0 and sensor["count"] == 0:
        sensor["centre"] = value
    deviation, reach = value - sensor["centre"], sensor["reach"]
    _add(sensor, min(max(deviation, -reach), reach) if reach else deviation)
    if sensor["count"] == READINGS.block:
        _end_readings(sensor)
    return _become(sensor, SHIFTED if sensor["alarmed"] else USUAL)


@kernel
def _end_readings(sensor: Record) -> None:
    is_settled = sensor["blocks"] >= READINGS.settling
    mean = sensor["sum"] / READINGS.block
    within = sensor["squares"] / READINGS.block - mean**2
    # A wild value among the very first would leave the spread too wide to see anything.
    was_misled = sensor["repeats"] == 0 and within * 1e6 < sensor["variance"] and not is_settled
    is_judged = is_settled and sensor["changes"] >= _LIVELY
    _end_block(sensor, READINGS, _excess_of_readings(sensor) if is_judged else -_PROOF)
    if was_misled:
        sensor["blocks"] = 0
    sensor["reach"] = _REACH * math.sqrt(sensor["variance"]) if sensor["blocks"] else 0.0
    sensor["most_repeats"] = max(sensor["most_repeats"] - READINGS.block / _RUN_MEMORY, 0)
    sensor["longest_gap"] = max(sensor["longest_gap"] - READINGS.block / _RUN_MEMORY, 0)


@kernel
def _end_block(level: Record, test: Test, excess: float) -> None:
    mean, squares = level["sum"] / test.block, level["squares"] / test.block
    level["count"], level["sum"], level["squares"] = 0, 0.0, 0.0
    level["evidence"] = min(max(level["evidence"] + min(excess, _MOST_FROM_A_BLOCK), 0), _PROOF)
    if level["evidence"] == 0:
        level["alarmed"] = 0
    elif level["alarmed"] or level["evidence"] == _PROOF:
        level["alarmed"] += 1
    if level["alarmed"] > test.patience:
        level["blocks"], level["alarmed"], level["evidence"] = 0, 0, 0
    elif not level["alarmed"] and excess < 1:
        _learn(level, test, mean, squares)


@kernel
def _excess_of_readings(level: Record) -> float:
    """By how many standard deviations the block is further off than is allowed."""
    between = level["between"]
    spread = math.sqrt(between + _LEAST_SHIFT**2 * level["variance"])
    if spread == 0:
        return -_PROOF
    # Means that wander slowly have shown little of how far they can go.
    novelty = min(level["successive"] / between, 1.0) if between > 0 else 1.0
    independent = level["blocks"] * novelty / (2 - novelty)
    distance = abs(level["sum"]) / READINGS.block
    return float(distance / spread - READINGS.slack * (1 + _CAUTION / independent))


@kernel
def _excess_of_mistakes(level: Record) -> float:
    """The spread is that from block to block, which a model's steady improvement does not widen."""
    variance = max(level["successive"], level["variance"] / MISTAKES.block) + _LEAST_FALL**2
    rise = level["sum"] / MISTAKES.block
    return float(rise / math.sqrt(variance) - MISTAKES.slack * (1 + _CAUTION / level["blocks"]))


@kernel
def _learn(level: Record, test: Test, mean: float, squares: float) -> None:
    level["blocks"] = min(level["blocks"] + 1, test.memory)
    rate, reached = 1 / level["blocks"], level["centre"] + mean
    step = reached - level["previous"] if level["blocks"] > 1 else 0.0
    level["previous"] = reached
    level["centre"] += rate * mean
    level["between"] = (1 - rate) * (level["between"] + rate * mean**2)
    level["variance"] = max((1 - rate) * level["variance"] + rate * (squares - rate * mean**2), 0)
    level["successive"] = (1 - rate) * level["successive"] + rate * step**2 / 2


@kernel
def _add(level: Record, deviation: float) -> None:
    level["count"] += 1
    level["sum"] += deviation
    level["squares"] += deviation**2


@kernel
def _is_too_long(run: float, longest: float) -> bool:
    return run >= _SHORTEST_RUN + _RUN_MARGIN * longest


@kernel
def _become(level: Record, condition: int) -> bool:
    changed = bool(level["condition"] != condition)
    level["condition"] = condition
    return changed
