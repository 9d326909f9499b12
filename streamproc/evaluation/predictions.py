"""Predictions as CSV that is safe to open in a spreadsheet."""

import csv
import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from streamproc.evaluation.trial import Predicted
from streamproc.records.batch import Coded
from streamproc.records.values import quoted

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_HARMLESS = re.compile(r"[-+]+|[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?%?", re.ASCII)


def inert(text: str) -> str:
    """`text`, after an apostrophe if a spreadsheet would take it for a formula."""
    return f"'{text}" if _FORMULA.match(text) and not _HARMLESS.fullmatch(text) else text


def notes(path: Path, names: Iterable[str]) -> list[str]:
    """Says so if any class or stream is not written exactly as it is."""
    return [
        f"{path}: a name that a spreadsheet would run as a formula, such as {quoted(name)}, has an "
        "apostrophe before it"
        for name in islice((name for name in names if inert(name) != name), 1)
    ]


@contextmanager
def writing(path: Path | None) -> Iterator[Callable[[Predicted], None]]:
    """Gives a function that adds rows to `path`. A run that fails leaves `path` as it was."""
    if path is None:
        yield lambda _: None
        return
    with TemporaryFile("w+", encoding="utf-8", newline="") as rows:
        rows.write("row,stream,label,prediction,probability,scored\n")
        yield partial(_write, rows)
        rows.seek(0)
        with path.open("w", encoding="utf-8", newline="") as file:
            shutil.copyfileobj(rows, file)


def _write(file: IO[str], predicted: Predicted) -> None:
    classes = list(map(inert, predicted.classes))
    streams = Coded(predicted.streams.codes, list(map(inert, predicted.streams.values)))
    rows = zip(
        predicted.row.tolist(),
        streams.texts(),
        Coded(predicted.truth, classes).texts(),
        Coded(predicted.label, classes).texts(),
        [f"{each:.6f}" if each else None for each in predicted.confidence().tolist()],
        predicted.scored.astype(int).tolist(),
        strict=True,
    )
    # Where a spreadsheet splits at semicolons or tabs, text after one could start a formula.
    splits = re.search(r"[;\t\r]", "".join([*classes, *streams.values]))
    in_quotes = csv.writer(file, lineterminator="\n", quoting=csv.QUOTE_ALL)
    (in_quotes if splits else csv.writer(file, lineterminator="\n")).writerows(rows)
