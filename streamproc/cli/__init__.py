"""The `streamproc` command. A command imports what is slow to load only when it runs."""

import sys

import typer

from streamproc.cli.check import check
from streamproc.cli.dead_letters import dead_letters
from streamproc.cli.demo import demo
from streamproc.cli.evaluate import evaluate
from streamproc.cli.replay import replay
from streamproc.cli.run import run
from streamproc.cli.simulate import simulate
from streamproc.cli.state import state
from streamproc.errors import StreamprocError

app = typer.Typer(
    help="Online learning on Kafka, for streams whose labels come late.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(demo)
app.command()(run)
app.command()(replay)
app.command()(evaluate)
app.command()(check)
app.command()(simulate)
app.add_typer(state, name="state")
app.add_typer(dead_letters, name="dead-letters")


def main() -> None:
    """Run a command. A failure that the user can act on is one message, with no traceback."""
    try:
        app()
    except (StreamprocError, OSError) as error:
        sys.exit(f"error: {error}")
