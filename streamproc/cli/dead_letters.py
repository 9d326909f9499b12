"""`streamproc dead-letters`"""

from datetime import UTC, datetime
from typing import TYPE_CHECKING

from typer import Typer, echo

from streamproc.cli import options

if TYPE_CHECKING:
    from streamproc.config import Settings

dead_letters = Typer(
    help="See the records that could not be used, or send them in again.", no_args_is_help=True
)


@dead_letters.command()
@options.with_settings(**options.KAFKA)
def summary(settings: "Settings") -> None:
    """Count the dead letters by topic and cause."""
    from streamproc.kafka import redrive

    kinds = redrive.summarise(settings)
    echo(f"Dead letters in {settings.dead_letters_topic}: {sum(kind.count for kind in kinds):,}")
    for kind in kinds:
        period = f"{_moment(kind.first)} to {_moment(kind.last)} UTC"
        echo(f"\n{kind.count:>9,}  from {kind.topic}: {kind.cause}")
        echo(f"{'':9}  {period}; the first from {kind.example}")


@dead_letters.command()
@options.with_settings(**options.KAFKA)
def resend(settings: "Settings") -> None:
    """Move every dead letter back to the topic that it came from. Fix the cause first."""
    from streamproc.kafka import redrive

    sent, dropped = redrive.resend(settings)
    for topic, count in sent.items():
        echo(f"Resent to {topic}: {count:,}")
    if dropped:
        echo(f"Dropped, because they were cut short or name no origin: {dropped:,}")
    if not sent and not dropped:
        echo("There is nothing to resend.")


def _moment(milliseconds: int) -> str:
    return datetime.fromtimestamp(milliseconds // 1000, UTC).strftime("%Y-%m-%d %H:%M:%S")
