"""A job's side of the exchange with `jobs.py`. It needs only the standard library."""

import json
import re
import sys
from pathlib import Path


def read() -> dict:
    return json.loads(sys.argv[1])


def report(seconds: float, predicted: int, joined: int, stages: dict | None = None) -> None:
    # `getrusage` would count the memory of the process that started this one.
    peak = re.search(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())
    counts = {"predicted": predicted, "joined": joined, "peak_megabytes": int(peak[1]) / 1024}
    print(json.dumps({"seconds": seconds, "stages": stages or {}, **counts}))
