"""What can be predicted from the labels alone, under the same delay."""

import numpy as np

from streamproc import limits
from streamproc.arrays import Int32s
from streamproc.axes import blank, resized
from streamproc.compiled import kernel
from streamproc.evaluation.scores import Scores
from streamproc.files.options import DataOptions
from streamproc.files.release import Schedule
from streamproc.files.rows import Labelled
from streamproc.monitoring.baselines import Baselines, last_label, note_label
from streamproc.records.batch import ABSENT
from streamproc.steps import PREDICT


class BaselineScores:
    """The most common label released so far, and the last one released in the row's stream."""

    def __init__(self, options: DataOptions) -> None:
        self.majority = Scores()
        self.last_label = Scores()
        self._schedule = Schedule(options)
        self._baselines = blank(Baselines)

    def by_name(self) -> dict[str, Scores]:
        return {"majority class": self.majority, "last label": self.last_label}

    def feed(self, rows: Labelled) -> None:
        release = self._schedule.release(rows)
        # Streams count from 1 here, so that rows without one have a place too.
        streams = release.merged(rows.streams.codes, release.labels["stream"]) - ABSENT
        labels = release.merged(np.full(rows.size, PREDICT, np.int32), release.labels["label"])
        self._baselines = resized(
            self._baselines, {"label": limits.CLASSES, "stream": len(rows.streams.values) + 1}
        )
        guesses = np.empty((2, rows.size), np.int32)
        _guess(self._baselines, streams, labels, guesses)
        for scores, guess in zip((self.majority, self.last_label), guesses, strict=True):
            scores.add(rows.labels.codes[release.scored], guess[release.scored])


@kernel
def _guess(baselines: Baselines, streams: Int32s, labels: Int32s, guesses: Int32s) -> None:
    row = 0
    for record in range(len(labels)):
        if labels[record] == PREDICT:
            guesses[0, row] = baselines.majority[0]
            guesses[1, row] = last_label(baselines, streams[record])
            row += 1
        else:
            note_label(baselines, streams[record], labels[record])
