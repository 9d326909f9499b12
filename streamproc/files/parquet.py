"""Parquet, read as JSON objects so that nested columns mean what they would in a message."""

import glob
import io
import shutil
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

from streamproc.errors import StreamprocError
from streamproc.files.notes import Notes

_CONFIG: dict[str, str | bool | int | float | list[str]] = {
    "threads": 1,
    "autoinstall_known_extensions": False,
}


class Parquet:
    """The rows of a Parquet file."""

    def __init__(self, source: Path | io.BufferedIOBase, notes: Notes) -> None:
        self._source = source
        self._notes = notes
        self.progress = 0.0

    def lines(self) -> Iterator[str]:
        if isinstance(self._source, Path):
            yield from self._read(self._source)
            return
        # The index is at the end, so a pipe must be stored before it can be read.
        with TemporaryDirectory() as folder:
            stored = Path(folder, "input.parquet")
            with stored.open("wb") as file:
                shutil.copyfileobj(self._source, file)
            yield from self._read(stored)

    def _read(self, path: Path) -> Iterator[str]:
        rows = "read_parquet(?, hive_partitioning = false) AS streamproc_row"
        literal = [glob.escape(str(path.absolute()))]
        try:
            with duckdb.connect(config=_CONFIG) as database:
                [(total,)] = database.execute(f"SELECT count(*) FROM {rows}", literal).fetchall()
                database.execute(f"SELECT to_json(streamproc_row) FROM {rows}", literal)
                while fetched := database.fetchmany(256):
                    self.progress += len(fetched) / total
                    yield from (line for (line,) in fetched)
        except duckdb.Error as error:
            cause = str(error).splitlines()[0]
            raise StreamprocError(f"cannot read {self._notes.source} as Parquet: {cause}") from None
