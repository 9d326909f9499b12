"""Weka's ARFF, dense or sparse."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice

import arff

from streamproc.errors import StreamprocError
from streamproc.records.files.chunks import Columns, rows_at_a_time
from streamproc.records.files.notes import Notes

_ATTRIBUTE = re.compile(
    r"""\s*@attribute\s+(?P<name>'.*?'|".*?"|[^\s{]+)\s*(?P<type>\S.*?)\s*$""", re.IGNORECASE
)


def read(lines: Iterable[str], notes: Notes) -> Iterator[Columns]:
    line = 0

    def counted() -> Iterator[str]:
        nonlocal line
        for text in lines:
            line += 1
            yield _plain(text) if text.lstrip().startswith("@") else text

    try:
        relation = arff.load(counted(), return_type=arff.DENSE_GEN)
        names = [name for name, _ in relation["attributes"]]
        numbered = ((line, row) for row in relation["data"])
        while chunk := list(islice(numbered, rows_at_a_time(len(names)))):
            numbers, rows = zip(*chunk, strict=True)
            yield Columns(names, dict(zip(names, zip(*rows, strict=True), strict=True)), numbers)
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
