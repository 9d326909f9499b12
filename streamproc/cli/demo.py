"""`streamproc demo`"""

import logging
import signal
import sys
from collections.abc import Iterator
from contextlib import closing
from io import TextIOWrapper
from typing import TYPE_CHECKING, Annotated

from typer import Option, echo

from streamproc.cli import options
from streamproc.cli.signals import stop_on_signals

if TYPE_CHECKING:
    from streamproc.config import Settings
    from streamproc.demo.show import Status

_INTRODUCTION = """\
Four simulated machines cut parts while their tools wear and their sensors
drift. A real worker predicts each tool's condition at once, and learns from
inspections that come thousands of parts later. It runs on the Kafka client's
built-in broker, which cannot keep state: there is no journal, and nothing is
saved.

Loading. The first run compiles the learners, which can take a minute or two."""
_SECONDS_BETWEEN_LINES = 2


@options.with_settings(model=options.Model, metrics_port=options.MetricsPort)
def demo(
    given: "Settings",
    seconds: Annotated[int, Option(metavar="N", min=1, help="How long the workshop runs.")] = 30,
) -> None:
    """Watch a worker learn a simulated workshop. It needs no Kafka."""
    # Compiling cannot be interrupted politely, and there is nothing to tidy up yet.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if isinstance(sys.stdout, TextIOWrapper):  # Not every encoding has the chart's bars.
        sys.stdout.reconfigure(errors="replace")
    echo(_INTRODUCTION)
    from streamproc.cli import logs
    from streamproc.demo.show import demo_settings, staged
    from streamproc.warming import warm_up

    logs.configure(logging.WARNING)
    settings = demo_settings(given)
    with staged(settings) as show:
        warm_up(settings)
        echo(f"Metrics are at {show.metrics.url}/metrics\n")
        with closing(show.run(seconds, stop_on_signals())) as statuses:
            _display(statuses, settings.model)
    echo("Next, try a file of your own: streamproc evaluate FILE")


def _display(statuses: Iterator["Status"], model: str) -> None:
    from rich.console import Console
    from rich.live import Live

    from streamproc.demo import screen

    console, lines = Console(), 0
    history: list[Status] = []
    with Live(console=console, auto_refresh=False, transient=True) as live:
        for status in statuses:
            history.append(status)
            if console.is_interactive:
                live.update(screen.panel(history, model), refresh=True)
            elif status.seconds // _SECONDS_BETWEEN_LINES > lines:
                lines = int(status.seconds // _SECONDS_BETWEEN_LINES)
                echo(screen.line(status))
    if history:
        console.print(screen.summary(history, model))
