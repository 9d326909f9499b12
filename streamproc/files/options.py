"""How to read a recorded stream, and when to release its labels."""

from collections.abc import Sequence
from dataclasses import dataclass

from streamproc.errors import StreamprocError

WARMUP = 500
DELAY = 1000


@dataclass(frozen=True, kw_only=True)
class DataOptions:
    """The options that `evaluate` and `replay` share. `None` leaves the choice to the data."""

    label: str | None = None
    stream: str | None = None
    ignore: Sequence[str] = ()
    warmup: int = WARMUP
    delay: int | None = None
    """In rows. It is `DELAY` unless the labels have times."""
    time: str | None = None
    label_time: str | None = None
    partitions: int | None = None
    """A recording takes one for each shard, unless it is told."""

    separator: str | None = None
    header: int | None = None
    """The line that names the columns, or 0 if none does."""
    decimal: str | None = None
    encoding: str | None = None
    time_format: str | None = None

    def __post_init__(self) -> None:
        faults = {
            "--time and --label-time go together": (self.time is None) != (self.label_time is None),
            "give --delay or --time, not both": self.time is not None and self.delay is not None,
            "--warmup must be from 0 to 10^15": not 0 <= self.warmup <= 10**15,
            "--delay must be from 0 to 10^15": not 0 <= (self.delay or 0) <= 10**15,
            "--partitions must be from 1 to 4096": not 1 <= self.partition_count <= 4096,
            "--separator takes one character, or `tab`": len(self.delimiter or ",") != 1,
            "--header takes a line number, or 0 for none": (self.header or 0) < 0,
            "--decimal takes a point or a comma": self.decimal not in (None, ".", ","),
        }
        for fault, found in faults.items():
            if found:
                raise StreamprocError(fault)

    @property
    def delay_rows(self) -> int:
        return DELAY if self.delay is None else self.delay

    @property
    def partition_count(self) -> int:
        return 1 if self.partitions is None else self.partitions

    @property
    def delimiter(self) -> str | None:
        return "\t" if self.separator in ("tab", "\\t") else self.separator
