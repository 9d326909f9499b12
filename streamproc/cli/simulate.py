"""`streamproc simulate`"""

import math
from typing import TYPE_CHECKING, Annotated

from typer import Option, echo

from streamproc.cli import options
from streamproc.cli.signals import stop_on_signals

if TYPE_CHECKING:
    from streamproc.config import Settings

_LABEL_DELAY_SECONDS = 20
_SECONDS_BETWEEN_DRIFTS = 180


@options.with_settings(**options.KAFKA)
def simulate(
    settings: "Settings",
    rate: Annotated[int, Option(metavar="EVENTS_PER_S", min=1, max=100_000)] = 500,
    seconds: Annotated[
        int | None, Option(metavar="N", min=1, help="Default: until it is stopped.")
    ] = None,
    partitions: Annotated[
        int, Option(metavar="P", min=1, help="Of each input topic, if it has to be created.")
    ] = 1,
) -> None:
    """Send the demo's simulated workshop to Kafka: readings, and inspections 20 s later."""
    stop = stop_on_signals()
    from streamproc.cli import logs
    from streamproc.demo.feed import Feed
    from streamproc.kafka.sender import create_inputs

    logs.configure()
    create_inputs(settings, partitions)
    feed = Feed(settings, rate, delay=_LABEL_DELAY_SECONDS, drift_every=_SECONDS_BETWEEN_DRIFTS)
    feed.run(stop, seconds or math.inf)
    echo(
        f"Sent {feed.events:,} events to {settings.features_topic[0]!r} "
        f"and {feed.labels:,} labels to {settings.labels_topic!r}."
    )
