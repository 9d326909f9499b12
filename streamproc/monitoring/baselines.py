"""What a model must beat: the majority class, and the stream's last label."""

from typing import NamedTuple

import numpy as np

from streamproc.arrays import Int32s, Int64s, grown
from streamproc.compiled import kernel
from streamproc.records.predictions import NO_CLASS


class Baselines(NamedTuple):
    labels: Int64s
    """How many there have been, by class."""
    majority: Int32s
    last: Int32s
    last_by_stream: Int32s

    @classmethod
    def empty(cls) -> "Baselines":
        majority, last = (np.full(1, NO_CLASS, np.int32) for _ in range(2))
        return cls(np.zeros(0, np.int64), majority, last, np.zeros(0, np.int32))

    def grown(self, classes: int, streams: int) -> "Baselines":
        return self._replace(
            labels=grown(self.labels, classes),
            last_by_stream=grown(self.last_by_stream, streams, fill=NO_CLASS),
        )


@kernel
def last_label(baselines: Baselines, stream: int) -> int:
    """The stream's, or the shard's until the stream has had one."""
    own = baselines.last_by_stream[stream]
    return int(baselines.last[0] if own == NO_CLASS else own)


@kernel
def note_label(baselines: Baselines, stream: int, label: int) -> None:
    baselines.last[0] = baselines.last_by_stream[stream] = label
    baselines.labels[label] += 1
    majority = baselines.majority[0]
    if majority == NO_CLASS or baselines.labels[label] > baselines.labels[majority]:
        baselines.majority[0] = label


@kernel
def note_correction(baselines: Baselines, old: int, new: int) -> None:
    baselines.labels[old] -= 1
    baselines.labels[new] += 1
    for label in range(len(baselines.labels)):
        if baselines.labels[label] > baselines.labels[baselines.majority[0]]:
            baselines.majority[0] = label
