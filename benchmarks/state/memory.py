"""A process's resident memory, as Linux counts it."""

import re
from pathlib import Path

MEGABYTE = 10**6


def resident(pid: int | str = "self") -> int:
    return _bytes(pid, "VmRSS")


def take_peak(pid: int | str = "self") -> int:
    """The most since this was last asked."""
    peak = _bytes(pid, "VmHWM")
    Path(f"/proc/{pid}/clear_refs").write_text("5")
    return peak


def _bytes(pid: int | str, field: str) -> int:
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])
