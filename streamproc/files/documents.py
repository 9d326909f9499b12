"""JSON Lines: each line is read as a message on the features topic would be."""

from collections.abc import Iterable, Iterator

from streamproc.errors import StreamprocError
from streamproc.files.chunks import MOST_ROWS, Objects
from streamproc.files.notes import Notes
from streamproc.records.documents import Document, parse_json, records_in
from streamproc.records.settings import FeaturesMapping
from streamproc.records.values import Unreadable

_CHARACTERS = 4 * 2**20


def read(lines: Iterable[str], mapping: FeaturesMapping, notes: Notes) -> Iterator[Objects]:
    objects: list[Document] = []
    numbers: list[int] = []
    size = good = bad = 0
    for number, line in enumerate(lines, 1):
        try:
            records = records_in(parse_json(line.encode()), mapping)
        except Unreadable as fault:
            if line.isspace():
                notes.add("skipped as empty", number)
                continue
            notes.add(f"skipped, as {str(fault).partition(':')[0]}", number)
            if (bad := bad + 1) > max(good, 2):
                raise StreamprocError(
                    f"{notes.place(number)}: {fault}. Most lines up to here cannot be read: each "
                    "must be one whole JSON object, shaped as the [features] settings say"
                ) from None
            continue
        if not records:
            notes.add("skipped, as it holds no reading", number)
        good += 1
        objects += records
        numbers += [number] * len(records)
        size += len(line)
        if objects and (len(objects) >= MOST_ROWS or size >= _CHARACTERS):
            yield Objects(objects, numbers)
            objects, numbers, size = [], [], 0
    if objects:
        yield Objects(objects, numbers)
