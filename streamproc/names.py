"""Tables of names, which count how each is used, and tell which have fallen out of use.

Time is counted in uses of the table: events, or labels that joined.
"""

from collections.abc import Iterable, Sequence

import numpy as np
from xxhash import xxh3_64_intdigest

from streamproc import limits
from streamproc.arrays import Array, Bools, Int32s, Int64s, grown, roomy
from streamproc.axes import Misshapen
from streamproc.compiled import kernel
from streamproc.records.batch import ABSENT, Coded

USAGE = np.dtype(
    [
        ("count", "i8"),
        ("first", "i8"),
        ("last", "i8"),
        ("tag", "u8"),  # Stands for the name in hashes, which outlast its number.
        ("in_burst", "?"),
        ("in_crowd", "?"),  # It was taken while many others were passed over.
    ]
)
BURST = 6
"""So many new names in a short time are a burst. Real ones mostly come alone, or at the start."""
_BURSTS_IN_A_PATIENCE = 20
_FEW_USES, _FEW_FIRST_USES = 100, 10
"""The second is for the names that a shard began with."""
_REMEMBERED = 2048
_UNKNOWN = -2
_LONGEST_LEVEL = 40


class Names:
    """Each name takes the next number when it is first met, so batching changes no number."""

    def __init__(self, names: Iterable[str] = (), usage: Array | None = None, now: int = 0) -> None:
        self.names = list(names)
        self.codes = {name: code for code, name in enumerate(self.names)}
        self._usage = np.zeros(len(self.names), USAGE) if usage is None else usage
        self.now = now
        self.retired: dict[str, int] = {}
        """The last names to go, and their first use. One that comes back is rare, and no junk."""
        if (self._usage.dtype, self._usage.shape) != (USAGE, (len(self.names),)):
            raise Misshapen("the names do not fit their counts")

    def __len__(self) -> int:
        return len(self.names)

    @property
    def usage(self) -> Array:
        return self._usage[: len(self.names)]

    def code(self, name: str) -> int:
        """The name's number, which it is given if it has none."""
        if (code := self.codes.get(name)) is None:
            code = self.codes[name] = len(self.names)
            self.names.append(name)
            self._usage = grown(self._usage, roomy(code + 1, len(self._usage)))
            self._usage["tag"][code] = xxh3_64_intdigest(name.encode())
            if name in self.retired:
                self._usage[["count", "first", "last"]][code] = 1, self.retired.pop(name), 0
        return code

    def encode(self, column: Coded) -> Int32s:
        """Each row's number, or `ABSENT` where it has no text."""
        known = [self.codes.get(value, _UNKNOWN) for value in column.values]
        codes = np.array([*known, ABSENT], np.int32)[column.codes]
        if _UNKNOWN in known:
            rows = np.flatnonzero(codes == _UNKNOWN)
            codes[rows] = [self.code(column.values[each]) for each in column.codes[rows].tolist()]
        return codes

    def use(self, codes: Int32s) -> None:
        """Count one use after another. Time passes also for a code that is no name's."""
        _use(self.usage, codes, self.now)
        self.now += len(codes)

    def idle(self, patience: int) -> Bools:
        """Which have been out of use for so long, and well longer than they were in use."""
        last = self.usage["last"]
        idle: Bools = self.now - last > np.maximum(1.5 * (last - self.usage["first"]), patience)
        return idle

    def junk(self, among: Int64s, patience: int, spare: int, wait: float = 0) -> Bools:
        """Which of `among` to retire.

        Idle ones go if they came in a burst and were little used. After `wait` they also go if they
        came in a crowd. The rest may be rare and real, and must outnumber `spare` and those in use.
        """
        usage, idle = self.usage[among], self.idle(patience)[among]
        firsts, span = usage["first"], patience // _BURSTS_IN_A_PATIENCE
        order = np.sort(self.usage["first"][self.usage["count"] > 0])
        near = order.searchsorted(firsts + span) - order.searchsorted(firsts - span)
        self.usage["in_burst"][among[near >= BURST]] = True
        uses = np.where(firsts < patience, _FEW_FIRST_USES, _FEW_USES)
        junk: Bools = idle & self.usage["in_burst"][among] & (usage["count"] < uses)
        idle &= junk | (self.now - usage["last"] > wait)
        junk |= idle & usage["in_crowd"] & (firsts >= patience)
        return idle if np.sum(idle & ~junk) > max(spare, int(np.sum(~idle))) else junk

    def note_crowd(self, codes: Int64s) -> None:
        self.usage["in_burst"][codes] = self.usage["in_crowd"][codes] = True

    def most_used(self, count: int) -> Int64s:
        """Those that were used again, or else the newest, in the order of their numbers."""
        usage = self.usage
        order = np.lexsort((np.arange(len(self)), usage["last"], usage["count"] > 1))
        return np.sort(order[max(len(order) - count, 0) :])

    def kept(self, codes: Int64s) -> "Names":
        """Only these, numbered afresh."""
        kept = Names([self.names[code] for code in codes.tolist()], self.usage[codes], self.now)
        gone = np.setdiff1d(np.flatnonzero(self.usage["count"]), codes)[-_REMEMBERED:]
        retired = zip(
            (self.names[code] for code in gone), self.usage["first"][gone].tolist(), strict=True
        )
        kept.retired = dict([*self.retired.items(), *retired][-_REMEMBERED:])
        return kept


class Levels(Names):
    """A text feature's categories. Later ones share the last code, until others fall idle."""

    SHARED = limits.CATEGORIES - 1

    def __init__(self, names: Iterable[str] = (), usage: Array | None = None, now: int = 0) -> None:
        super().__init__(names, usage, now)
        self.codes.pop("", None)
        self._free = [code for code in reversed(range(len(self))) if not self.names[code]]
        self.limit = self.SHARED

    def code(self, name: str) -> int:
        if name not in self.codes and len(name) > _LONGEST_LEVEL:
            name = f"{xxh3_64_intdigest(name.encode()):x}"
        if name not in self.codes and self._free:
            code = self.codes[name] = self._free.pop()
            self.names[code], self.usage[code] = name, 0
        return super().code(name) if name in self.codes or len(self) < self.limit else self.SHARED

    def reviewed(self, patience: int) -> "Levels":
        """Without the idle ones, if there is no room for another."""
        if self._free or len(self) < self.limit or not (idle := self.idle(patience)).any():
            return self
        names: Sequence[str] = np.where(idle, "", np.array(self.names, object)).tolist()
        return Levels(names, self.usage, self.now)


@kernel
def note_use(usage: Array, code: int, now: int) -> None:
    own = usage[code]
    own["first"] = own["first"] if own["count"] else now
    own["count"] += 1
    own["last"] = now


@kernel
def _use(usage: Array, codes: Int32s, now: int) -> None:
    for row, code in enumerate(codes):
        if 0 <= code < len(usage):
            note_use(usage, code, now + row)
