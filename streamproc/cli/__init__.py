"""The `streamproc` command. A command imports what is slow to load only when it runs."""

import sys

import typer

from streamproc.errors import StreamprocError

app = typer.Typer(
    help="Online learning on Kafka, for streams whose labels come late.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.callback()
def _commands() -> None:
    pass


def main() -> None:
    """Run a command. A failure that the user can act on is one message, with no traceback."""
    try:
        app()
    except (StreamprocError, OSError) as error:
        sys.exit(f"error: {error}")
