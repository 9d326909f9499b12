"""Running a job over a backlog, in a process of its own.

A job counts the CPU time of all its threads, from when it can first read to when it has committed
the last record, and prints that as JSON. So imports and compiling are left out for every job.
"""

import json
import subprocess
import sys
import uuid
import venv
from functools import cache
from pathlib import Path
from typing import NamedTuple

from benchmarks.worker.traffic import Traffic
from testbed.app import App
from testbed.broker import CACHE

QUIX = ("quixstreams==3.28.1", "river==0.28.0")


class Cost(NamedTuple):
    """Times are in CPU µs an event."""

    total: float
    stages: dict[str, float]
    peak_megabytes: float


def worker(app: App, traffic: Traffic, model: str, *, stages: bool = False) -> Cost:
    arguments = {"model": model, "stages": stages, "copartitioned": traffic.size.copartitioned}
    return _run(sys.executable, "worker_job", app, traffic, arguments)


def bare_client(app: App, traffic: Traffic) -> Cost:
    return _run(sys.executable, "bare_job", app, traffic, {})


def quix(app: App, traffic: Traffic, model: str) -> Cost:
    return _run(_quix_python(), "quix_job", app, traffic, {"model": model})


@cache
def _quix_python() -> Path:
    """Quix Streams pins an older Kafka client than ours, so it gets its own environment."""
    folder = CACHE / "quix"
    python = folder / "bin" / "python"
    if not python.exists():
        venv.create(folder, with_pip=True)
    options = ["--quiet", "--disable-pip-version-check"]
    subprocess.run([python, "-m", "pip", "install", *options, *QUIX], check=True)
    return python


def _run(python: str | Path, job: str, app: App, traffic: Traffic, arguments: dict) -> Cost:
    name, events = f"{app.names['app']}-{uuid.uuid4().hex[:6]}", traffic.size.events
    names = app.names | {"app": name, "predictions_topic": f"{name}-predictions"}
    app.create(names["predictions_topic"], traffic.size.shards)
    task = json.dumps({"names": names, "events": events, **arguments})
    command = [python, "-m", f"benchmarks.worker.{job}", task]
    done = subprocess.run(command, cwd=CACHE.parent, capture_output=True, text=True, timeout=900)
    if done.returncode:
        raise RuntimeError(f"{job} failed:\n{done.stderr[-3000:]}")
    report = json.loads(done.stdout)
    if (report["predicted"], report["joined"]) != (events, events):
        raise RuntimeError(f"{job} did not predict and join each of {events:,} events: {report}")
    stages = {stage: 1e6 * seconds / events for stage, seconds in report["stages"].items()}
    return Cost(1e6 * report["seconds"] / events, stages, report["peak_megabytes"])
