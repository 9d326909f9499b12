"""Weka's ARFF, dense or sparse."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any

import arff

from streamproc.errors import StreamprocError
from streamproc.files.bulk import BulkReader
from streamproc.files.chunks import Columns, rows_at_a_time
from streamproc.files.dialect import Dialect
from streamproc.files.notes import Notes
from streamproc.files.spelling import Numerals

_ATTRIBUTE = re.compile(
    r"""\s*@attribute\s+(?P<name>'.*?'|".*?"|[^\s{]+)\s*(?P<type>\S.*?)\s*$""", re.IGNORECASE
)
_SYNTAX = "%{'\"\\"
"""Comments, sparse rows, quotes and escapes, which only the library reads."""

Attributes = dict[str, str | list[str]]
"""Each one's type, or its values."""


def read(lines: Iterator[str], notes: Notes) -> Iterator[Columns]:
    header = []
    for text in lines:
        header.append(_plain(text) if text.lstrip().startswith("@") else text)
        if header[-1].lower().startswith("@data"):
            break
    attributes, _ = _parsed(header, [], 0, notes)
    names = list(attributes)
    numeric = [place for place, name in enumerate(names) if attributes[name] in ("NUMERIC", "REAL")]
    bulk = BulkReader(Dialect(",", '"'), names, numeric, Numerals(notes.source, ".", ","))
    first = len(header) + 1
    # MOA ends each row with a comma.
    while chunk := [t.rstrip(", \n") + "\n" for t in islice(lines, rows_at_a_time(len(names)))]:
        is_plain = not any(map("".join(chunk).__contains__, _SYNTAX))
        if is_plain and (columns := bulk.read(chunk, first)) and _is_declared(columns, attributes):
            yield columns._replace(numerals=None)
        elif rows := _parsed(header, chunk, first, notes)[1]:
            cells = zip(*rows.values(), strict=True)
            yield Columns(names, dict(zip(names, cells, strict=True)), list(rows))
        first += len(chunk)


def _is_declared(columns: Columns, attributes: Attributes) -> bool:
    """Whether every cell that was read as text is a value that its attribute allows."""
    for name in attributes.keys() - set(columns.numbers.names if columns.numbers else ()):
        kind, values = attributes[name], set(map(str.strip, set(columns.raw(name))))
        if "?" in values or not (
            kind == "STRING" or (isinstance(kind, list) and values <= {*kind})
        ):
            return False
    return True


def _parsed(
    header: Sequence[str], data: Sequence[str], first: int, notes: Notes
) -> tuple[Attributes, dict[int, list[Any]]]:
    """The attributes, and the rows in `data` by their lines, which count from `first`."""
    line = 0

    def counted() -> Iterator[str]:
        nonlocal line
        for number, text in chain(enumerate(header, 1), enumerate(data, first)):
            line = number
            yield text

    try:
        relation = arff.load(counted(), return_type=arff.DENSE_GEN)
        # The library reads a line for each row that it is asked for, which moves `line` on.
        numbered = [(line, row) for row in relation["data"]]
        return dict(relation["attributes"]), dict(numbered)
    except (arff.ArffException, ValueError, IndexError) as error:
        cause = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", type(error).__name__).lower()
        raise StreamprocError(
            f"{notes.place(line)} is not valid ARFF ({cause}): mend that line or the header"
        ) from None


def _plain(declaration: str) -> str:
    """A header line as the library takes it: it knows no dates or tabs, and cuts integers."""
    if not (attribute := _ATTRIBUTE.match(declaration)):
        return " ".join(declaration.split())
    kind = attribute["type"]
    kind = {"date": "string", "integer": "numeric"}.get(kind.split()[0].lower(), kind)
    return f"@attribute {attribute['name']} {kind}"
