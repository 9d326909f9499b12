"""`streamproc replay`"""

from typing import TYPE_CHECKING, Annotated

from typer import Option, echo

from streamproc.cli import data, options

if TYPE_CHECKING:
    from streamproc.config import Settings
    from streamproc.files.recording import Recording


@options.with_settings(**options.KAFKA)
@data.with_recording
def replay(
    settings: "Settings",
    recording: "Recording",
    rate: Annotated[
        float | None, Option(metavar="EVENTS_PER_S", help="Default: as fast as Kafka takes them.")
    ] = None,
) -> None:
    """Send recorded streams to Kafka, with their labels delayed."""
    from streamproc.kafka.replay import Replay

    sender = Replay(recording, settings, rate)
    with data.progress(recording, lambda: sender.events) as advance:
        for _ in sender.run():
            advance()
    data.show_notes([*recording.notes(), *sender.notes])
    echo(
        f"Sent {sender.events:,} events to {settings.features_topic[0]!r} "
        f"and {sender.labels:,} labels to {settings.labels_topic!r}."
    )
