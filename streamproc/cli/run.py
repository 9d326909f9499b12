"""`streamproc run`"""

import gc
import logging
import os
import signal
from threading import Event, Timer
from typing import TYPE_CHECKING, Annotated

from typer import Option

from streamproc.cli import options

if TYPE_CHECKING:
    from streamproc.config import Settings

_SECONDS_TO_STOP = 8.0


@options.with_settings(
    **options.KAFKA,
    model=options.Model,
    balance=options.Balance,
    seed=options.Seed,
    shards=options.Shards,
    metrics_port=options.MetricsPort,
)
def run(
    settings: "Settings",
    exit_when_idle: Annotated[
        float | None,
        Option(metavar="SECONDS", min=0, help="Exit after so long with nothing left to do."),
    ] = None,
) -> None:
    """Run a worker: join features with labels, predict, learn and publish, exactly once."""
    stop = _stop_on_signals()
    from streamproc.cli import logs
    from streamproc.kafka.metrics import serve
    from streamproc.kafka.worker import Worker

    logs.configure()
    # A batch is many thousands of short-lived objects, none of them in a cycle.
    gc.set_threshold(200_000)
    with serve(settings) as observer:
        Worker(settings, observer).run(stop, exit_when_idle)


def _stop_on_signals() -> Event:
    stop = Event()

    def give_up() -> None:
        # Nothing is lost: what was not committed will be done again.
        logging.getLogger(__name__).warning("stopping without waiting any longer")
        os._exit(0)

    def on_signal(*_: object) -> None:
        stop.set()
        deadline = Timer(_SECONDS_TO_STOP, give_up)
        deadline.daemon = True
        deadline.start()

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, on_signal)
    return stop
