"""`streamproc check`"""

import shutil
import sys
import textwrap
from typing import TYPE_CHECKING

from typer import echo, style

from streamproc.cli import options
from streamproc.errors import StreamprocError

if TYPE_CHECKING:
    from streamproc.config import Settings

_COLOURS = {"ok": "green", "warning": "yellow", "problem": "red"}
_MARGIN = 19
_COMPILING = "Compiling the models, which `run` then finds ready. This takes about a minute."


@options.with_settings(
    **options.KAFKA, model=options.Model, balance=options.Balance, shards=options.Shards
)
def check(settings: "Settings") -> None:
    """Try the app on a sample of its topics, write nothing, and say what it would learn."""
    from streamproc.kafka import preflight

    report = preflight.check(settings, on_compiling=lambda: echo(_COMPILING, err=True))
    # In a pipe, a finding stays on one line, for grep.
    width = max(shutil.get_terminal_size().columns - _MARGIN, 40) if sys.stdout.isatty() else 10**6
    for level, subject, text in report.findings:
        lines = f"\n{'':{_MARGIN}}".join(textwrap.wrap(text, width))
        echo(f"{style(f'{level:<9}', fg=_COLOURS[level])}{subject:<10}{lines}")
    if report.proposal:
        echo(f"\nTry these in streamproc.toml, and check again:\n\n{report.proposal}", nl=False)
    if not report.would_work:
        raise StreamprocError("the app would not work with these settings; see the problems above")
    echo("\nNothing was found that would stop the app.")
    if not report.learned:
        echo("But no label was learned, so little is shown. Check again when labels have come.")
