"""Every speed benchmark. Each part rewrites its table in docs/speed.md as soon as it ends.

A whole run takes about half an hour on an idle Linux machine, once the kernels are compiled.
The broker is the one in TEST_KAFKA_BROKERS, or else a new one.
"""

import os
import platform
import re
import subprocess
import sys
import time
import traceback
from pathlib import Path

from benchmarks import streams
from benchmarks.markdown import replaced
from benchmarks.worker import parts as worker
from benchmarks.worker.bench import Bench
from testbed.broker import any_broker

ROOT = Path(__file__).parent.parent
PAGE = ROOT / "docs" / "speed.md"
COMMANDS = {
    "learners": "learners --data {data}",
    "twcdm": "twcdm --data {data}",
    "monitoring": "monitoring cost --data {data}",
    "formats": "formats",
    "files": "files --data {data}",
    "state": "state --junk 0",
    "junk": "state --waiting 0 --events 0",
}
"""Modules of this package that print Markdown."""
PARTS = [*worker.PARTS, *COMMANDS]


def measure(part: str, bench: Bench) -> str:
    if part in worker.PARTS:
        return bench.table(worker.PARTS[part])
    module, *arguments = (word.format(data=bench.data) for word in COMMANDS[part].split())
    return subprocess.check_output(
        [sys.executable, "-m", f"benchmarks.{module}", *arguments],
        cwd=ROOT,
        env=os.environ | {"TEST_KAFKA_BROKERS": bench.brokers},
        encoding="utf-8",
    ).strip()


def conditions() -> str:
    """The hardware, and whether something else is using it."""
    cores = len(os.sched_getaffinity(0))
    model = re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    before = _idle_seconds()
    time.sleep(1)
    is_busy = _idle_seconds() - before < os.cpu_count() - 0.5
    return (
        f"{cores} cores of {model[1] if model else platform.machine()}, "
        f"Python {sys.version_info.major}.{sys.version_info.minor}"
        f"{', while other work was running' if is_busy else ''}"
    )


def _idle_seconds() -> float:
    return int(Path("/proc/stat").read_text().split()[4]) / os.sysconf("SC_CLK_TCK")


def main() -> None:
    parser = streams.parser(__doc__)
    parser.add_argument("parts", nargs="*", help=f"default: all of {', '.join(PARTS)}")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no part is named {min(unknown)!r}; there are {', '.join(PARTS)}")
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
    failed = []
    with any_broker() as brokers:
        bench = Bench(brokers, options.data.resolve())
        for part in options.parts or PARTS:
            started, machine = time.monotonic(), conditions()
            try:
                text = measure(part, bench)
            except Exception:  # One failure must not cost the other parts their run.
                traceback.print_exc()
                failed.append(part)
                continue
            print(f"## {part}, in {time.monotonic() - started:.0f} s\n\n{text}\n", flush=True)
            text += f"\n\n`python -m benchmarks.speed --data DIR {part}` on {machine}."
            PAGE.write_text(replaced(PAGE.read_text("utf-8"), part, text), "utf-8")
    if failed:
        sys.exit(f"these parts failed, and their tables are unchanged: {', '.join(failed)}")


if __name__ == "__main__":
    main()
