"""`streamproc run`"""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from streamproc.cli import options
from streamproc.cli.signals import skip_teardown, stop_on_signals

if TYPE_CHECKING:
    from streamproc.config import Settings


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
    stop = stop_on_signals()
    from streamproc import heap
    from streamproc.cli import logs
    from streamproc.kafka.metrics import serve
    from streamproc.kafka.worker import Worker

    logs.configure()
    heap.tune()
    with serve(settings) as observer:
        Worker(settings, observer).run(stop, exit_when_idle)
    if stop.is_set():
        skip_teardown()
