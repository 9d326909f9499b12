"""MOA's bagging of Hoeffding trees in a Java loop, so that no call from Python is in its time."""

import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks import peers, streams
from benchmarks.streams import Stream


def cpu_us_per_event(loaded: Sequence[Stream]) -> list[float]:
    """For each stream. It needs a JDK."""
    data = [_integers(len(loaded))]
    for stream in loaded:
        steps = [~row if labelled else row for row, labelled in streams.schedule(len(stream.y))]
        data.append(_integers(*stream.x.shape, stream.classes, len(steps), *steps))
        rows = np.column_stack([peers.standardised(stream.x), stream.y])
        data.append(rows.astype(">f8").tobytes())
    command = ["java", "-cp", _jar(), Path(__file__).with_name("MoaBagging.java")]
    seconds = subprocess.check_output(command, input=b"".join(data)).split()
    return [1e6 * float(each) / len(stream.y) for each, stream in zip(seconds, loaded, strict=True)]


def can_run() -> bool:
    return bool(shutil.which("javac"))


def _integers(*values: int) -> bytes:
    return np.array(values, ">i4").tobytes()


def _jar() -> Path:
    """CapyMOA's wheel holds MOA with all that it depends on."""
    folder = streams.CACHE / f"moa-{peers.CAPYMOA}"
    if not folder.exists():
        install = [
            "install",
            "--quiet",
            "--no-deps",
            "--target",
            folder,
            f"capymoa=={peers.CAPYMOA}",
        ]
        subprocess.run([sys.executable, "-m", "pip", *install], check=True, stdout=sys.stderr)
    return folder / "capymoa" / "jar" / "moa.jar"
