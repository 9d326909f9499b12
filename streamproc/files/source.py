"""Opening a file or standard input, and telling its format from what it holds."""

import gzip
import io
import json
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain, islice
from pathlib import Path

from streamproc import limits
from streamproc.errors import StreamprocError
from streamproc.files import arff, delimited, documents
from streamproc.files.chunks import Chunk
from streamproc.files.notes import Notes
from streamproc.files.options import DataOptions
from streamproc.records.settings import FeaturesMapping

STANDARD_INPUT = "-"
_UNREAD = {
    b"PK\x03\x04": "a zip archive or a spreadsheet",
    b"\xd0\xcf\x11\xe0": "a spreadsheet",
    b"BZh9": "compressed with bzip2",
    b"\xfd7zXZ": "compressed with xz",
    b"\x28\xb5\x2f\xfd": "compressed with zstd",
}


class File:
    """One recorded stream on disk, or on standard input."""

    def __init__(self, path: str | Path, options: DataOptions, mapping: FeaturesMapping) -> None:
        self._path = None if str(path) == STANDARD_INPUT else Path(path)
        self._options = options
        self._mapping = mapping
        self.notes = Notes(str(self._path or "standard input"))
        self.progress: float | None = None
        """The share that has been read, where the size is known."""

    def chunks(self) -> Iterator[Chunk]:
        try:
            with ExitStack() as stack:
                raw = stack.enter_context(self._open())
                size = self._path.stat().st_size if self._path and raw.seekable() else 0
                packed = raw.peek(2).startswith(b"\x1f\x8b")
                data = stack.enter_context(gzip.GzipFile(fileobj=raw)) if packed else raw
                if data.peek(4).startswith(b"PAR1"):
                    yield from self._parquet(data, self._path if size and not packed else None)
                    return
                for chunk in self._text(data):
                    if size:
                        self.progress = 1 if raw.closed else raw.tell() / size
                    yield chunk
        except (OSError, EOFError, zlib.error) as error:
            cause = getattr(error, "strerror", None) or error
            raise StreamprocError(f"cannot read {self.notes.source}: {cause}") from None

    def _open(self) -> io.BufferedReader:
        return open(self._path or sys.stdin.fileno(), "rb", closefd=self._path is not None)

    def _parquet(self, data: io.BufferedIOBase, path: Path | None) -> Iterator[Chunk]:
        from streamproc.files import parquet

        self.notes.unit = "row"
        rows = parquet.Parquet(path or data, self.notes)
        for chunk in documents.read(rows.lines(), self._mapping, self.notes):
            self.progress = rows.progress
            yield chunk

    def _text(self, data: io.BufferedReader | gzip.GzipFile) -> Iterator[Chunk]:
        start = data.peek(8)[:8]
        for magic, what in _UNREAD.items():
            if start.startswith(magic):
                raise StreamprocError(
                    f"{self.notes.source} is {what}: save it as CSV, ARFF, JSON Lines or Parquet, "
                    "plain or gzipped"
                )
        encoding = self._options.encoding or json.detect_encoding(start)
        lines = self._lines(data, encoding)
        head = list(islice(lines, 200))
        opening, lines = "".join(line[:200].rstrip() + "\n" for line in head), chain(head, lines)
        if not opening.strip():
            return iter(())
        if re.match(r"\s*\[\s*\{", opening):
            raise StreamprocError(
                f"{self.notes.source} is a JSON array: write an object a line, as with jq -c '.[]'"
            )
        suffixes = {suffix.lower() for suffix in self._path.suffixes} if self._path else set()
        if suffixes & {".jsonl", ".ndjson"} or re.match(r"\s*\{", opening):
            return documents.read(lines, self._mapping, self.notes)
        # A long comment may hide the declaration, and a lone % may begin a CSV header.
        if re.match(r"(?:\s*+%.*+)*+\s*+(?:@relation\s|(?<=\n)\Z)", opening, re.IGNORECASE):
            return arff.read(lines, self.notes)
        return delimited.read(lines, self._options, self.notes)

    def _lines(self, data: io.BufferedReader | gzip.GzipFile, encoding: str) -> Iterator[str]:
        try:
            with io.TextIOWrapper(data, encoding) as text:
                while line := text.readline(limits.MESSAGE_BYTES):
                    if len(line) == limits.MESSAGE_BYTES:
                        raise StreamprocError(
                            f"{self.notes.source} has a line longer than the limit of "
                            f"{limits.MESSAGE_BYTES:,} characters"
                        )
                    yield line
        except LookupError:
            raise StreamprocError(f"--encoding {encoding} is not a known encoding") from None
        except UnicodeError:
            raise StreamprocError(
                f"{self.notes.source} is not {encoding} text: name its encoding, as in "
                "--encoding cp1252"
            ) from None
