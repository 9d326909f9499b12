import io
import os
import pty
import re
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress
from threading import Event
from types import SimpleNamespace

import pytest
from rich.console import Console

from streamproc.config import Settings, load
from streamproc.demo import screen, show
from streamproc.demo.simulator import regular_drifts
from streamproc.errors import StreamprocError
from streamproc.kafka.metrics.catalogue import families
from streamproc.monitoring.report import LAST_LABEL, MAJORITY, PUBLISHED
from testbed.prometheus import Scrape

DEMO = [sys.executable, "-m", "streamproc", "demo", "--model", "wait"]


@pytest.fixture(scope="module")
def shown():
    """A demo that drifts early, and is stopped when it has noticed."""
    stop, history = Event(), []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(show, "SECONDS_BETWEEN_DRIFTS", 4)
        with show.staged(show.demo_settings(Settings(metrics_port=0))) as demo:
            for status in demo.run(300, stop):
                history.append(status)
                if status.report.open_incidents and not stop.is_set():
                    scrape = Scrape(demo.metrics.url)
                    stop.set()
    return SimpleNamespace(history=history, report=history[-1].report, scrape=scrape)


def rendered(renderable, **options):
    console = Console(file=io.StringIO(), width=80, **options)
    console.print(renderable)
    return console.file.getvalue()


def test_the_model_beats_both_baselines(shown):
    accuracy = {name: score.accuracy for name, score in shown.report.recent.items()}
    assert accuracy[PUBLISHED] > max(accuracy[MAJORITY], accuracy[LAST_LABEL]) + 0.15


def test_every_metric_family_is_exported(shown):
    exported = {family.name: family.samples for family in shown.scrape.families}
    assert exported.keys() > {family.name for family in families([])}
    # A drift region is only there once a stream's accuracy has fallen.
    assert [name for name in exported if not exported[name] and "drift_region" not in name] == []


def test_every_panel_fits_a_terminal_of_80_by_24(shown):
    for end in range(1, len(shown.history) + 1):
        lines = rendered(screen.panel(shown.history[:end], "blend")).splitlines()
        assert len(lines) <= 24
        assert not any("…" in line for line in lines)


def test_the_summary_has_the_workers_figures_and_names_the_drift(shown):
    text, report = rendered(screen.summary(shown.history, "blend")), shown.report
    assert re.search(rf"Events predicted +{report.counts['events_predicted']:,} ", text)
    assert re.search(r"Throughput +[\d,]+ events/s.*Label delay +[\d.]+ m?s", text, re.DOTALL)
    for row, name in (
        ("blend", PUBLISHED),
        ("Majority class", MAJORITY),
        ("Last label", LAST_LABEL),
    ):
        recent, overall = report.recent[name].accuracy, report.overall[name].accuracy
        assert re.search(f"{row} +{recent:.1%} +{overall:.1%}", text)
    drift = next(regular_drifts(1))
    assert f"{drift.machine} {drift.sensor} shifted" in text


def test_the_users_cluster_and_mapping_do_not_reach_the_demo(monkeypatch):
    monkeypatch.setenv("STREAMPROC_KAFKA__SECURITY_PROTOCOL", "SASL_SSL")
    monkeypatch.setenv("STREAMPROC_COPARTITIONED", "true")
    settings = show.demo_settings(load(model="miplosc", features_topic="theirs"))
    assert (settings.kafka, settings.copartitioned) == ({}, False)
    assert (settings.model, settings.features_topic) == ("miplosc", ("features",))


def test_a_busy_port_that_was_asked_for_is_named():
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = busy.getsockname()[1]
        with (
            pytest.raises(StreamprocError, match=f"port {port}.*--metrics-port"),
            show.staged(show.demo_settings(Settings(metrics_port=port))),
        ):
            pass


def test_piped_and_with_its_usual_port_busy_it_prints_plain_lines_and_ends_by_itself(tmp_path):
    usual = Settings().metrics_port
    with ExitStack() as stack:
        with suppress(OSError):  # Then it is busy already.
            stack.enter_context(socket.create_server(("127.0.0.1", usual)))
        done = subprocess.run(
            [*DEMO, "--seconds", "3"],
            cwd=tmp_path,
            env=os.environ | {"PYTHONIOENCODING": "ascii"},
            capture_output=True,
            text=True,
            timeout=300,
        )
    assert (done.returncode, done.stderr) == (0, "")
    assert "no journal" in done.stdout and "first run compiles" in done.stdout
    assert int(re.search(r"127\.0\.0\.1:(\d+)/metrics", done.stdout)[1]) != usual
    assert re.search(r"s: [\d,]+ events/s, label delay .+, accuracy .+ \(majority", done.stdout)
    assert "Summary, 3 s" in done.stdout and "\x1b" not in done.stdout
    assert not any(tmp_path.iterdir())


def test_in_a_terminal_it_is_live_and_ctrl_c_ends_it_with_a_summary(tmp_path):
    ours, theirs = pty.openpty()
    command, seen = [*DEMO, "--seconds", "240", "--metrics-port", "0"], b""
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "80", "LINES": "24"}
    with (
        subprocess.Popen(
            command, cwd=tmp_path, env=environment, stdout=theirs, stderr=theirs
        ) as demo,
        os.fdopen(ours, "rb", buffering=0) as terminal,
    ):
        os.close(theirs)
        while seen.count(b"Running") < 2:
            seen += terminal.read(4096)
        demo.send_signal(signal.SIGINT)
        with suppress(OSError):  # This is how Linux says that the terminal has closed.
            while more := terminal.read(4096):
                seen += more
    assert demo.returncode == 0
    assert int(re.search(rb"Summary, (\d+) s", seen)[1]) < 240
    assert b"Traceback" not in seen
    hide_cursor, show_cursor = b"\x1b[?25l", b"\x1b[?25h"
    assert seen.rindex(show_cursor) > seen.rindex(hide_cursor)
