"""What can be predicted from the labels alone, under the same delay."""

from typing import NamedTuple

import numpy as np

from streamproc import limits
from streamproc.arrays import Bools, Int32s, Int64s
from streamproc.compiled import kernel
from streamproc.evaluation.scores import Scores
from streamproc.records.files.options import DataOptions
from streamproc.records.files.rows import Labelled
from streamproc.records.predictions import NO_CLASS
from streamproc.records.release import Schedule


class _Seen(NamedTuple):
    counts: Int64s
    majority: Int32s
    """One cell."""
    last: Int32s
    """By stream. The final cell, which a row without a stream indexes, is over all of them."""


class Baselines:
    """The most common label released so far, and the last one released in the row's stream."""

    def __init__(self, options: DataOptions) -> None:
        self.majority = Scores()
        self.last_label = Scores()
        self._schedule = Schedule(options)
        self._seen = _Seen(
            np.zeros(limits.CLASSES, np.int64),
            np.full(1, NO_CLASS, np.int32),
            np.full(limits.STREAMS + 1, NO_CLASS, np.int32),
        )

    def by_name(self) -> dict[str, Scores]:
        return {"majority class": self.majority, "last label": self.last_label}

    def feed(self, rows: Labelled) -> None:
        release = self._schedule.release(rows)
        labels, streams = (release.labels[name].copy() for name in ("label", "stream"))
        guesses = np.empty((2, rows.size), np.int32)
        _guess(self._seen, release.is_label, rows.streams.codes, labels, streams, guesses)
        for scores, guess in zip((self.majority, self.last_label), guesses, strict=True):
            scores.add(rows.labels.codes[release.scored], guess[release.scored])


@kernel
def _guess(
    seen: _Seen,
    is_label: Bools,
    streams: Int32s,
    labels: Int32s,
    label_streams: Int32s,
    guesses: Int32s,
) -> None:
    row = 0
    for record in range(len(is_label)):
        if is_label[record]:
            label = labels[record - row]
            seen.counts[label] += 1
            if seen.majority[0] == NO_CLASS or seen.counts[label] > seen.counts[seen.majority[0]]:
                seen.majority[0] = label
            seen.last[label_streams[record - row]] = seen.last[-1] = label
        else:
            last = seen.last[streams[row]]
            guesses[0, row] = seen.majority[0]
            guesses[1, row] = seen.last[-1] if last == NO_CLASS else last
            row += 1
