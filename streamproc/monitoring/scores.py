"""How right the published predictions are, beside every running model and the baselines."""

import math
from collections.abc import Sequence

import numpy as np

from streamproc.arrays import Bools, Int64s
from streamproc.axes import GONE, Sizes, blank, reindexed, renumbered
from streamproc.monitoring import report
from streamproc.monitoring.baselines import Baselines
from streamproc.monitoring.calibration import Calibration
from streamproc.monitoring.report import Estimate, Histogram, Score, Tally
from streamproc.monitoring.scoring import (
    DELAY_BOUNDS_MS,
    FIRST_MODEL,
    LAST_LABEL,
    MAJORITY,
    NO_CONFIDENCE,
    PUBLISHED,
    RECENT,
    UNSCORED,
    Board,
    Said,
    Verdicts,
    score,
)
from streamproc.records.predictions import NO_CLASS
from streamproc.steps import Shape, Stateful, Steps

_STANDING = {report.PUBLISHED: PUBLISHED, report.MAJORITY: MAJORITY, report.LAST_LABEL: LAST_LABEL}
_LABELS_TO_JUDGE_DELAY = 1000
_FADED_AWAY = 1e-6
"""Less than this of a tally is as good as none, or is what rounding left of a correction."""


class Scores(Stateful[Board]):
    """A null prediction is wrong. A model is scored only on the events that came while it ran."""

    def __init__(self) -> None:
        self.arrays = blank(Board)
        self.arrays.totals["weight"] = 1
        self.labels = self.models = 0
        """How many of each to make room for."""

    def sizes(self, shape: Shape) -> Sizes:
        return shape.sizes | {"label": self.labels, "predictor": FIRST_MODEL + self.models}

    def keep_labels(self, kept: Int64s, other: int) -> None:
        """What was counted for any other label counts for `other`, which is among the `kept`."""
        board = self.arrays
        gone = np.setdiff1d(np.arange(self.labels), kept)
        for field in Tally._fields:
            board.tallies[field][:, other] += board.tallies[field][:, gone].sum(axis=1)
        for codes in (board.guesses, board.events["truth"]):
            now = renumbered(codes, kept)
            codes[:] = np.where((now == GONE) & (codes >= 0), kept.tolist().index(other), now)
        self.arrays, self.labels = reindexed(board, {"label": kept}), len(kept)

    def absorb(self, other: "Scores", codes: Int64s, models: Int64s, slots: Int64s) -> None:
        """Add another's record, given the numbers here for its labels, models and slots."""
        board, theirs = self.arrays, other.arrays
        totals, more = board.totals[0], theirs.totals[0]
        predictors = np.append(
            np.arange(FIRST_MODEL), np.where(models < 0, GONE, FIRST_MODEL + models)
        )
        is_here, scale = predictors != GONE, totals["weight"] / more["weight"]
        for field in Tally._fields:
            added = theirs.tallies[field][is_here] * [1, scale]
            board.tallies[field][np.ix_(predictors[is_here], codes)] += added
        board.delays[:] += theirs.delays
        totals["expected_of_labelled"] += more["expected_of_labelled"] * scale
        totals["delay_ms"] += more["delay_ms"]

        moved = np.flatnonzero(slots != GONE)
        guesses = theirs.guesses[moved][:, is_here]
        guesses = np.where(guesses < 0, guesses, codes.take(guesses, mode="clip"))
        board.guesses[np.ix_(slots[moved], predictors[is_here])] = guesses
        board.events["estimate"][slots[moved]] = theirs.events["estimate"][moved]

    def run(self, steps: Steps, delay: Int64s, is_correction: Bools, said: Said) -> Verdicts:
        rows = np.empty((3, len(delay)), np.int32)
        verdicts = Verdicts(rows[0], rows[1], rows[2], np.empty_like(delay))
        score(self.arrays, steps, delay, is_correction, said, verdicts)
        return verdicts

    def recalibrate(self) -> None:
        """Another model is published, whose confidence means something else."""
        self.arrays.events["confidence"] = NO_CONFIDENCE
        self.arrays = self.arrays._replace(calibration=blank(Calibration))

    def forget_model(self, index: int) -> None:
        self.arrays.guesses[:, FIRST_MODEL + index] = UNSCORED
        self.arrays.tallies[FIRST_MODEL + index] = 0

    def forget_models(self) -> None:
        self.models = 0
        self.grow(self.shape)
        self.recalibrate()

    def forget_classes(self) -> None:
        """The labels are to mean something else, so nothing said so far can be scored."""
        self.excuse(slice(None))
        self.arrays.events["truth"] = NO_CLASS
        self.arrays.tallies[:] = 0
        self.arrays.totals["expected_of_labelled"] = 0
        self.arrays = self.arrays._replace(baselines=blank(Baselines))

    def excuse(self, slots: Int64s | slice) -> None:
        """Do not score the predictions that these events were given."""
        self.arrays.guesses[slots] = UNSCORED
        self.arrays.events["confidence"][slots] = NO_CONFIDENCE
        self.arrays.events["estimate"][slots] = 0

    def emptied(self) -> "Scores":
        """Scores that start from nothing, with the baselines and calibration learned so far."""
        board, scores = self.arrays, Scores()
        scores.arrays = scores.arrays._replace(
            calibration=board.calibration, baselines=board.baselines
        )
        return scores

    def labels_come_at_once(self, early: float) -> bool:
        """Whether nearly all new labels bear their event's timestamp, which flatters any model.

        So does it when the share that was there `early` is large, whatever times they claim.
        """
        totals = self.arrays.totals[0]
        is_prompt = totals["prompt"] > 0.9 or early > 0.5
        return bool(totals["labels"] >= _LABELS_TO_JUDGE_DELAY and is_prompt)

    def by_predictor(
        self, window: int, classes: Sequence[str], models: dict[str, int]
    ) -> dict[str, Score]:
        named = {report.model_predictor(name): row for name, row in models.items()}
        tallies = self.arrays.tallies[:, :, window].copy().view(np.float64)
        tallies /= self.arrays.totals["weight"][0] if window == RECENT else 1
        tallies[tallies < _FADED_AWAY] = 0
        size = min(len(classes), self.arrays.tallies.shape[1])
        names, tallies = classes[:size], tallies.reshape(len(tallies), -1, len(Tally._fields))
        return {
            name: Score(names, tallies[row, :size]) for name, row in (_STANDING | named).items()
        }

    def estimates(self, waiting: Int64s) -> dict[str, Estimate]:
        board, totals = self.arrays, self.arrays.totals[0]
        waiting = waiting[board.guesses[waiting, PUBLISHED] != UNSCORED]
        labelled = board.tallies["actual"][PUBLISHED, :, RECENT].sum()
        weight = totals["weight"]
        sums = {
            "waiting": (len(waiting), board.events["estimate"][waiting].sum(dtype=np.float64)),
            "recent": (totals["recent"], totals["expected_of_recent"]),
            "labelled": (labelled / weight, totals["expected_of_labelled"] / weight),
        }
        return {name: Estimate(*map(float, pair)) for name, pair in sums.items()}

    def label_delay(self) -> Histogram:
        bounds = [*(bound / 1000 for bound in DELAY_BOUNDS_MS), math.inf]
        counts = dict(zip(bounds, self.arrays.delays.tolist(), strict=True))
        return Histogram(counts, float(self.arrays.totals["delay_ms"][0]) / 1000)
