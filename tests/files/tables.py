"""Small recordings for tests, and what a reader makes of them."""

import csv
import io
import math
from typing import NamedTuple

import numpy as np

from streamproc.config import Settings
from streamproc.files.options import DataOptions
from streamproc.files.recording import Recording


class Read(NamedTuple):
    rows: list[dict]
    """The features that hold a value, the `label`, and any `stream`."""
    notes: str


def machines(size, seed=0):
    """Rows that can be learned, with numbers, text and gaps."""
    generator = np.random.default_rng(seed)
    rows = []
    for _ in range(size):
        load, noise = generator.normal(size=2).round(2).tolist()
        mode = str(generator.choice(["rough cut", "finish", "préparation"]))
        wear = load + noise / 2 + (mode == "finish")
        rows.append(
            {
                "load": load,
                "rpm": int(generator.integers(900, 4000)),
                "mode": mode,
                "coolant": None if generator.random() < 0.2 else round(noise + 20, 1),
                "label": "worn" if wear > 1.5 else "dull" if wear > 0.5 else "ok",
            }
        )
    return rows


def filled(rows):
    return [{name: value for name, value in row.items() if value is not None} for row in rows]


def as_csv(rows, separator=",", spell=lambda value: value, **format):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, lineterminator="\n", **format)
    writer.writerows([rows[0], *(map(spell, row.values()) for row in rows)])
    return text.getvalue()


def saved(path, content):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def read(*paths, settings=None, **options):
    recording = Recording.of_files(paths, Settings(**settings or {}), DataOptions(**options))
    return Read(rows_of(recording), "\n".join(recording.notes()))


def rows_of(recording):
    rows = []
    for part in recording:
        texts = {"label": part.labels, "stream": part.streams, **part.texts}
        columns = {name: column.texts() for name, column in texts.items()}
        for index, numbers in enumerate(part.numbers.tolist()):
            pairs = zip(part.fields, numbers, strict=True)
            row = {name: number for name, number in pairs if not math.isnan(number)}
            rows.append(row | {name: each[index] for name, each in columns.items() if each[index]})
    return rows
