"""Released rows and labels as messages of the default JSON shape."""

from collections.abc import Sequence

import numpy as np
import orjson

from streamproc.arrays import Array
from streamproc.records.batch import ABSENT, Coded
from streamproc.records.release import Release


def events(release: Release, id_prefix: str) -> list[bytes]:
    """A message for each row. Its numbers read back exactly, and a missing one is null."""
    rows = release.rows
    cells = np.empty((rows.size, 2 + len(rows.fields)), object)
    cells[:, 0] = _numerals(release.numbers)
    cells[:, 1] = _strings(release.streams())
    cells[:, 2:] = _numerals(rows.numbers)
    for field, column in rows.texts.items():
        filled = column.codes != ABSENT
        cells[filled, 2 + rows.fields.index(field)] = _strings(column)[filled]
    return _objects(id_prefix, ["stream", *rows.fields], cells)


def labels(release: Release, id_prefix: str) -> list[bytes]:
    """A message for each label."""
    classes = Coded(release.labels["label"], release.rows.labels.values)
    cells = np.stack([_numerals(release.labels["row"]), _strings(classes)], axis=1)
    return _objects(id_prefix, ["label"], cells)


def _objects(id_prefix: str, names: Sequence[str], cells: Array) -> list[bytes]:
    """One template is filled in for all rows at once: a dict a row costs three times as much."""
    fields = b"".join(b"," + orjson.dumps(name).replace(b"%", b"%%") + b":%b" for name in names)
    template = b'{"id":"' + id_prefix.encode() + b'%b"' + fields + b"}\n"
    return (template * len(cells) % tuple(cells.ravel().tolist())).splitlines()


def _numerals(numbers: Array) -> Array:
    listed = orjson.dumps(numbers.flatten(), option=orjson.OPT_SERIALIZE_NUMPY)
    return np.fromiter(listed[1:-1].split(b","), object, numbers.size).reshape(numbers.shape)


def _strings(column: Coded) -> Array:
    encoded: Array = np.array([*map(orjson.dumps, column.values), b"null"], object)[column.codes]
    return encoded
