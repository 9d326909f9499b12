"""The kernels that keep each prediction until its label comes, and then count it."""

from typing import Annotated, NamedTuple

import numpy as np

from streamproc.arrays import Array, Bools, Float32s, Int32s, Int64s
from streamproc.axes import By
from streamproc.compiled import kernel
from streamproc.monitoring.baselines import Baselines, last_label, note_correction, note_label
from streamproc.monitoring.calibration import Calibration, chance, gap_of, note_outcome
from streamproc.records.predictions import NO_CLASS
from streamproc.steps import PREDICT, Steps

FADING = 0.999
DELAY_BOUNDS_MS = (
    *(1, 10, 100, 300),
    *(1000 * seconds for seconds in (1, 3, 10, 30)),
    *(60_000 * minutes for minutes in (1, 3, 10, 30)),
    *(3_600_000 * hours for hours in (1, 3, 8, 24, 72, 168, 720)),
)
_RESCALE_EVERY = 2**16
_LAG_RATE = 0.01
_PROMPT_MS, _PROMPT_EVENTS = 10, 50
"""Both, because a fast replay keeps the delay in events but not in time."""

PUBLISHED, MAJORITY, LAST_LABEL, FIRST_MODEL = range(4)
"""The predictors, as columns of `guesses` and rows of `tallies`."""
OVERALL, RECENT = range(2)
UNSCORED = -2
"""In place of a guess: this predictor was not asked."""
NO_CONFIDENCE = -1.0

TALLY = np.dtype([("actual", "f8"), ("predicted", "f8"), ("correct", "f8")])
EVENT = np.dtype(
    [
        ("time", "i8"),
        ("turn", "u4"),  # The count of events at its prediction, then of labels at its label.
        ("estimate", "f4"),  # The chance that the published prediction is right.
        ("confidence", "f4"),  # The model's own, or `NO_CONFIDENCE`.
        ("gap", "f4"),  # See `gap_of`.
        ("truth", "i2"),
    ]
)
TOTALS = np.dtype(
    [
        ("events", "i8"),
        ("labels", "i8"),
        # Old labels fade because each new one weighs more, which spares touching every tally.
        ("weight", "f8"),
        ("expected_of_labelled", "f8"),  # By those weights.
        ("expected_of_recent", "f8"),  # This and the next fade by event.
        ("recent", "f8"),
        ("delay_ms", "f8"),
        ("prompt", "f8"),  # The share of recent labels that came at once.
        ("lag", "f8"),  # How many events have lately come between an event and its label.
    ]
)


class Board(NamedTuple):
    """Its classes are the vocabulary's, which outlast the models' own numbers for them."""

    events: Annotated[Array, By("slot", dtype=EVENT)]
    guesses: Annotated[Array, By("slot", "predictor", fill=UNSCORED, dtype=np.int16)]
    tallies: Annotated[Array, By("predictor", "label", 2, dtype=TALLY)]
    """For `OVERALL` and for `RECENT`."""
    totals: Annotated[Array, By(1, dtype=TOTALS)]
    delays: Annotated[Int64s, By(len(DELAY_BOUNDS_MS) + 1)]
    """A count for each of `DELAY_BOUNDS_MS`, and one for the rest."""
    calibration: Calibration
    baselines: Baselines


class Said(NamedTuple):
    """What the running models answered, the published one first."""

    labels: Int32s
    """By model and predict step."""
    probabilities: Float32s
    """The published model's."""
    times: Int64s
    """The events' timestamps, by predict step."""
    predictors: Int64s
    """By model."""
    codes: Int32s
    """The vocabulary's number for each of the models' classes, for any other, and `NO_CLASS`."""


class Verdicts(NamedTuple):
    """One row a step."""

    truth: Int32s
    """`NO_CLASS` unless the step is the first label of an event that was given a class."""
    wrong: Int32s
    lag: Int32s
    """How many events have lately come between an event and its label."""
    time: Int64s
    """The timestamp of the step's event."""


@kernel
def score(
    board: Board, steps: Steps, delay: Int64s, is_correction: Bools, said: Said, out: Verdicts
) -> None:
    row = np.int64(0)
    for step in range(len(steps.label)):
        slot, stream = steps.slot[step], steps.stream[step]
        out.truth[step] = NO_CLASS
        if steps.label[step] == PREDICT:
            _remember(board, slot, stream, said, row)
            row += 1
        elif is_correction[step]:
            _mend(board, slot, said.codes[steps.label[step]])
        else:
            truth, guess = said.codes[steps.label[step]], board.guesses[slot, PUBLISHED]
            _time(board, slot, delay[step])
            _judge(board, slot, stream, truth)
            if guess >= 0:
                out.truth[step], out.wrong[step] = truth, guess != truth
        out.lag[step], out.time[step] = board.totals[0]["lag"], board.events[slot]["time"]


@kernel
def _remember(board: Board, slot: int, stream: int, said: Said, row: np.int64) -> None:
    guesses, event, totals = board.guesses[slot], board.events[slot], board.totals[0]
    published = said.labels[0, row]
    guesses[:] = UNSCORED
    guesses[PUBLISHED] = said.codes[published]
    guesses[MAJORITY] = board.baselines.majority[0]
    guesses[LAST_LABEL] = last_label(board.baselines, stream)
    for model in range(len(said.predictors)):
        guesses[said.predictors[model]] = said.codes[said.labels[model, row]]

    event["time"], event["turn"] = said.times[row], totals["events"]
    event["estimate"], event["confidence"] = 0, NO_CONFIDENCE
    if published != NO_CLASS and 0 <= said.probabilities[row, published] < 2:  # Not NaN.
        event["confidence"] = min(said.probabilities[row, published], 1)
        event["gap"] = gap_of(board.calibration, event["confidence"])
        event["estimate"] = chance(board.calibration, event["confidence"], event["gap"])
    totals["events"] += 1
    totals["recent"] = totals["recent"] * FADING + 1
    totals["expected_of_recent"] = totals["expected_of_recent"] * FADING + event["estimate"]


@kernel
def _judge(board: Board, slot: int, stream: int, truth: int) -> None:
    event, totals = board.events[slot], board.totals[0]
    totals["labels"] += 1
    totals["weight"] /= FADING
    if totals["labels"] % _RESCALE_EVERY == 0:
        _rescale(board)
    event["truth"], event["turn"] = truth, totals["labels"]
    totals["expected_of_labelled"] += event["estimate"] * totals["weight"]
    _count(board, slot, 1.0, totals["weight"])
    note_label(board.baselines, stream, truth)
    if event["confidence"] != NO_CONFIDENCE:
        is_right = board.guesses[slot, PUBLISHED] == truth
        note_outcome(board.calibration, event["confidence"], event["gap"], is_right)


@kernel
def _mend(board: Board, slot: int, truth: int) -> None:
    """Leave the tallies as they would be had the label been right the first time."""
    event, totals = board.events[slot], board.totals[0]
    if event["truth"] == NO_CLASS:
        return
    weight = totals["weight"] * FADING ** float((totals["labels"] - event["turn"]) % 2**32)
    note_correction(board.baselines, event["truth"], truth)
    _count(board, slot, -1.0, -weight)
    event["truth"] = truth
    _count(board, slot, 1.0, weight)


@kernel
def _count(board: Board, slot: int, count: float, weight: float) -> None:
    guesses, truth = board.guesses[slot], board.events[slot]["truth"]
    for predictor in range(len(guesses)):
        guess = guesses[predictor]
        if guess == UNSCORED:
            continue
        for window, amount in ((OVERALL, count), (RECENT, weight)):
            board.tallies[predictor, truth, window]["actual"] += amount
            board.tallies[predictor, truth, window]["correct"] += amount * (guess == truth)
            if guess != NO_CLASS:
                board.tallies[predictor, guess, window]["predicted"] += amount


@kernel
def _time(board: Board, slot: int, delay: int) -> None:
    totals = board.totals[0]
    bucket = 0
    for bound in DELAY_BOUNDS_MS:
        bucket += delay > bound
    board.delays[bucket] += 1
    totals["delay_ms"] += max(delay, 0)
    lag = min((totals["events"] - board.events[slot]["turn"]) % 2**32, 2**31 - 1)
    is_prompt = delay <= _PROMPT_MS and lag < _PROMPT_EVENTS
    totals["prompt"] += max(1 / (totals["labels"] + 1), 1 - FADING) * (is_prompt - totals["prompt"])
    totals["lag"] += _LAG_RATE * (lag - totals["lag"])


@kernel
def _rescale(board: Board) -> None:
    """Bring the weight back to 1, long before it overflows."""
    totals = board.totals[0]
    weight, totals["weight"] = totals["weight"], 1.0
    totals["expected_of_labelled"] /= weight
    for predictor in range(board.tallies.shape[0]):
        for label in range(board.tallies.shape[1]):
            tally = board.tallies[predictor, label, RECENT]
            tally["actual"] /= weight
            tally["predicted"] /= weight
            tally["correct"] /= weight
