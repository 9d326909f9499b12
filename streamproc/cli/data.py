"""What the commands that read files share: their options, a progress bar, and notes."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, echo

if TYPE_CHECKING:
    from streamproc.records.files.recording import Recording

Files = Annotated[
    list[str],
    Argument(
        metavar="FILE...",
        help="CSV, TSV, ARFF, JSON Lines or Parquet, plain or gzipped; - is standard input. "
        "Several files are parallel streams.",
    ),
]
Label = Annotated[str | None, Option(metavar="COLUMN", help="The class. Default: the last column.")]
Stream = Annotated[str | None, Option(metavar="COLUMN", help="Names each row's stream or device.")]
Ignore = Annotated[list[str] | None, Option(metavar="COLUMN", help="Not a feature. Repeatable.")]
Warmup = Annotated[int, Option(metavar="N", help="Rows that are labelled at once, and not scored.")]
Delay = Annotated[
    int | None, Option(metavar="N", help="Rows between an event and its label. Default: 1000.")
]
Time = Annotated[str | None, Option(metavar="COLUMN", help="When each row was seen.")]
LabelTime = Annotated[str | None, Option(metavar="COLUMN", help="When its label came.")]
Partitions = Annotated[int, Option(metavar="P", help="Partitions to spread the rows over.")]
Separator = Annotated[
    str | None, Option(metavar="CHAR", help="Between cells, or `tab`. Default: detected.")
]
Header = Annotated[
    int | None, Option(metavar="LINE", help="The line of names; 0 for none. Default: detected.")
]
Decimal = Annotated[
    str | None, Option(metavar="MARK", help="A point or a comma. Default: detected.")
]
Encoding = Annotated[
    str | None, Option(metavar="NAME", help="Such as cp1252. Default: UTF-8 or UTF-16.")
]
TimeFormat = Annotated[
    str | None, Option(metavar="FORMAT", help="For times not in ISO 8601, as '%d/%m/%Y %H:%M'.")
]


@contextmanager
def progress(recording: "Recording", rows: Callable[[], int]) -> Iterator[Callable[[], None]]:
    """Gives a function that moves a bar on standard error, if that is a terminal."""
    if not sys.stderr.isatty():
        yield lambda: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeElapsedColumn

    columns = "{task.description}", BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Starting (the first run compiles)", total=None)

        def advance() -> None:
            # Reading runs ahead of the work, by up to a chunk.
            share = (recording.progress or 0) * rows() / max(recording.rows, 1)
            total = 1 if share else None
            bar.update(task, description=f"{rows():,} rows", completed=share, total=total)

        yield advance


def show_notes(notes: Iterable[str]) -> None:
    for note in notes:
        echo(f"note: {note}", err=True)
