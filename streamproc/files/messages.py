"""Released rows and labels as messages of the default JSON shape."""

from collections.abc import Iterator, Sequence

import numpy as np
import orjson

from streamproc.arrays import Array
from streamproc.files.release import Release, keys
from streamproc.records.batch import ABSENT, Coded

Record = tuple[bool, bytes, str, int, bytes]
"""Whether it is a label, then its value, key, partition and sequence number."""


def records(release: Release, id_prefix: str, sent: int) -> Iterator[Record]:
    """A release's records in order, to follow `sent` earlier ones."""
    streams, labels = release.rows.streams, release.labels
    label_keys = keys(Coded(labels["stream"], streams.values), labels["row"])
    columns = (
        release.is_label,
        release.merged(_events(release, id_prefix), _labels(release, id_prefix)),
        release.merged(_column(keys(streams, release.numbers)), _column(label_keys)),
        release.record_partitions(),
        np.arange(sent, sent + len(release.is_label)).astype(">u8").view("V8"),
    )
    return zip(*(column.tolist() for column in columns), strict=True)


def _column(items: Sequence[str | bytes], count: int = -1) -> Array:
    return np.fromiter(items, object, count)


def _events(release: Release, id_prefix: str) -> Array:
    """A message for each row. Its numbers read back exactly, and a missing one is null."""
    rows = release.rows
    cells = np.empty((rows.size, 2 + len(rows.fields)), object)
    cells[:, 0] = _numerals(release.numbers)
    # A row that names no stream is left to the worker's rule, as any other producer's is.
    codes, names = rows.streams.take(slice(None))
    cells[:, 1] = _column([*(b',"stream":' + orjson.dumps(name) for name in names), b""])[codes]
    cells[:, 2:] = _numerals(rows.numbers)
    for field, column in rows.texts.items():
        filled = column.codes != ABSENT
        cells[filled, 2 + rows.fields.index(field)] = _strings(column)[filled]
    return _objects(id_prefix, b"%b" + _fields(rows.fields), cells)


def _labels(release: Release, id_prefix: str) -> Array:
    """A message for each label."""
    classes = Coded(release.labels["label"], release.rows.labels.values)
    cells = np.stack([_numerals(release.labels["row"]), _strings(classes)], axis=1)
    return _objects(id_prefix, _fields(["label"]), cells)


def _fields(names: Sequence[str]) -> bytes:
    return b"".join(b"," + orjson.dumps(name).replace(b"%", b"%%") + b":%b" for name in names)


def _objects(id_prefix: str, fields: bytes, cells: Array) -> Array:
    """One template is filled in for all rows at once, which spares a dict for each."""
    template = b'{"id":"' + id_prefix.encode() + b'%b"' + fields + b"}\n"
    return _column((template * len(cells) % tuple(cells.ravel().tolist())).splitlines())


def _numerals(numbers: Array) -> Array:
    listed = orjson.dumps(numbers.flatten(), option=orjson.OPT_SERIALIZE_NUMPY)
    return _column(listed[1:-1].split(b","), numbers.size).reshape(numbers.shape)


def _strings(column: Coded) -> Array:
    encoded: Array = np.array([*map(orjson.dumps, column.values), b"null"], object)[column.codes]
    return encoded
