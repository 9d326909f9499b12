"""The memory that decoding a batch takes, counted before it is taken.

A message's size says little about that: three bytes of JSON can be an object, the fields around a
list of readings are copied into each, and one new name adds a column to every row.
"""

import math
from collections.abc import Sequence

import numpy as np

BATCH_BYTES = 96 * 2**20
OBJECT_BYTES = 200
VALUE_BYTES = 60
"""In an object or a list, as Python holds it."""
ROW_BYTES = 300
"""For a row's ID, time and so on."""
PIECE_BYTES = 1200
"""For one more group of cells in a table, however few they are."""

_CONTAINERS = frozenset({dict, list})
_SMALL = 2**19
"""So many bytes of JSON fit well, whatever they hold."""


class BatchTooLarge(Exception):
    """These messages need more memory together than a batch may take. Decode fewer at once."""


class Budget:
    """Unless the batch is `divisible`, there is no limit: a message is never refused for this."""

    def __init__(self, divisible: bool = False) -> None:
        self.is_limited = divisible
        self._left = BATCH_BYTES if divisible else math.inf

    def spend(self, size: int) -> None:
        self.require(size)
        self._left -= size

    def require(self, size: int) -> None:
        """Give up now, if so much will be needed later."""
        if size > self._left:
            raise BatchTooLarge

    def spend_on_json(self, texts: Sequence[bytes | None]) -> None:
        """Spend what these would take once they are parsed."""
        if self.is_limited and sum(map(len, filter(None, texts))) > _SMALL:
            codes = np.frombuffer(b"".join(filter(None, texts)), np.uint8)
            objects, lists, values = (int(np.count_nonzero(codes == mark)) for mark in b"{[,")
            self.spend(len(codes) + OBJECT_BYTES * objects + VALUE_BYTES * (lists + values))

    def spend_on(self, data: object, copies: int = 1) -> None:
        """Spend what parsed data has taken."""
        waiting = [data] if self.is_limited else []
        while waiting:
            if isinstance(each := waiting.pop(), dict | list):
                self.spend(copies * (OBJECT_BYTES + VALUE_BYTES * len(each)))
                values = each.values() if isinstance(each, dict) else each
                if not _CONTAINERS.isdisjoint(map(type, values)):
                    waiting += values
