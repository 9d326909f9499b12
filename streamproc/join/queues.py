"""The queues that slots move through, as doubly linked lists. Every used slot is in one."""

from typing import Annotated, NamedTuple

import numpy as np

from streamproc.arrays import Array, Int64s
from streamproc.axes import By
from streamproc.compiled import kernel
from streamproc.join.index import NOWHERE

NEW = 0
"""In no queue yet."""
WAITING = 1
"""For a label."""
JOINED = 2
"""Labelled, and remembered in case the event or its label comes again."""
PASSED = 3
"""Never to be learned, but remembered in case the event comes again."""
FREE = 4

LINK = np.dtype([("before", "i4"), ("after", "i4"), ("queue", "i1")])


class Queues(NamedTuple):
    links: Annotated[Array, By("slot", dtype=LINK)]
    oldest: Annotated[Int64s, By(FREE + 1, fill=NOWHERE, holds="slot")]
    newest: Annotated[Int64s, By(FREE + 1, fill=NOWHERE, holds="slot")]
    length: Annotated[Int64s, By(FREE + 1)]


@kernel
def move(queues: Queues, slot: int, queue: int) -> None:
    """Make `slot` the newest in `queue`."""
    link = queues.links[slot]
    if link["queue"] != NEW:
        _unlink(queues, slot)
    last = queues.newest[queue]
    link["queue"], link["before"], link["after"] = queue, last, NOWHERE
    if last == NOWHERE:
        queues.oldest[queue] = slot
    else:
        queues.links[last]["after"] = slot
    queues.newest[queue] = slot
    queues.length[queue] += 1


@kernel
def _unlink(queues: Queues, slot: int) -> None:
    link = queues.links[slot]
    queue, before, after = link["queue"], link["before"], link["after"]
    if before == NOWHERE:
        queues.oldest[queue] = after
    else:
        queues.links[before]["after"] = after
    if after == NOWHERE:
        queues.newest[queue] = before
    else:
        queues.links[after]["before"] = before
    queues.length[queue] -= 1
