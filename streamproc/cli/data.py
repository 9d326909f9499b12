"""What the commands that read files share: their options, a progress bar, and notes."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import wraps
from inspect import Parameter, Signature, signature
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, echo

from streamproc.cli.options import Command
from streamproc.files.options import DELAY, WARMUP, DataOptions

if TYPE_CHECKING:
    from streamproc.config import Settings
    from streamproc.files.recording import Recording

Files = Annotated[
    list[str],
    Argument(
        metavar="FILE...",
        help="CSV, TSV, ARFF, JSON Lines or Parquet, plain or gzipped; - is standard input. "
        "Several files are parallel streams.",
    ),
]
_DATA: dict[str, tuple[Any, str, str]] = {
    "label": (str, "COLUMN", "The class. Default: the last column."),
    "stream": (str, "COLUMN", "Names each row's stream or device."),
    "ignore": (list[str], "COLUMN", "Not a feature. Repeatable."),
    "warmup": (int, "N", f"Rows labelled at once, and not scored. Default: {WARMUP}."),
    "delay": (int, "N", f"Rows between an event and its label. Default: {DELAY}."),
    "time": (str, "COLUMN", "When each row was seen; instead of --delay."),
    "label_time": (str, "COLUMN", "When its label came."),
    "time_format": (str, "FORMAT", "For times not in ISO 8601, as '%d/%m/%Y %H:%M'."),
    "partitions": (int, "P", "Partitions to spread the rows over. Default: one a shard."),
    "separator": (str, "CHAR", "Between cells, or `tab`. Default: detected."),
    "header": (int, "LINE", "The line of names; 0 for none. Default: detected."),
    "decimal": (str, "MARK", "A point or a comma. Default: detected."),
    "encoding": (str, "NAME", "Such as cp1252. Default: UTF-8 or UTF-16."),
}


def with_recording(command: Command) -> Command:
    """Give a command files and the options that read them, and pass it their recording second."""

    @wraps(command)
    def with_files(settings: "Settings", files: list[str], **arguments: Any) -> None:
        from streamproc import heap
        from streamproc.files.recording import Recording

        heap.tune()
        given = {name: value for name in _DATA if (value := arguments.pop(name)) is not None}
        command(settings, Recording.of_files(files, settings, DataOptions(**given)), **arguments)

    settings, recording, *own = signature(command).parameters.values()
    added = [
        Parameter(
            name,
            Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[kind | None, Option(metavar=metavar, help=text)],
        )
        for name, (kind, metavar, text) in _DATA.items()
    ]
    files = recording.replace(name="files", annotation=Files)
    vars(with_files)["__signature__"] = Signature([settings, files, *own, *added])
    return with_files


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
