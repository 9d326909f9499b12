"""What a model must beat: the majority class, and the stream's last label."""

from typing import Annotated, NamedTuple

from streamproc.arrays import Int32s, Int64s
from streamproc.axes import By
from streamproc.compiled import kernel
from streamproc.records.predictions import NO_CLASS


class Baselines(NamedTuple):
    labels: Annotated[Int64s, By("label")]
    """How many there have been."""
    majority: Annotated[Int32s, By(1, fill=NO_CLASS, holds="label")]
    last: Annotated[Int32s, By(1, fill=NO_CLASS, holds="label")]
    last_by_stream: Annotated[Int32s, By("stream", fill=NO_CLASS, holds="label")]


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
