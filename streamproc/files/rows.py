"""Labelled rows, and how those of parallel streams interleave."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from streamproc.arrays import Float64s
from streamproc.records.batch import Coded, Rows


class Labelled(NamedTuple):
    """Rows of a recording. Their features are held as `Events` holds them."""

    fields: Sequence[str]
    numbers: Float64s
    texts: dict[str, Coded]
    streams: Coded
    """Its `values` are all of the recording's streams so far, so a code never changes."""
    labels: Coded
    """Likewise, all of its classes so far."""
    clock: Float64s
    """Each row's time or, without one, its place in its file. It never falls."""
    label_clock: Float64s

    @property
    def size(self) -> int:
        return len(self.clock)

    def take(self, rows: Rows) -> "Labelled":
        return Labelled(
            self.fields,
            self.numbers[rows],
            {field: column.take(rows) for field, column in self.texts.items()},
            Coded(self.streams.codes[rows], self.streams.values),
            Coded(self.labels.codes[rows], self.labels.values),
            self.clock[rows],
            self.label_clock[rows],
        )


def interleaved(sources: Sequence[Iterator[Labelled]]) -> Iterator[Labelled]:
    """The rows of all sources by their clocks, the earlier source first where these are equal."""
    if len(sources) == 1:
        yield from sources[0]
        return
    held = {source: rows for source in sources if (rows := next(source, None))}
    while held:
        horizon = min(rows.clock[-1] for rows in held.values())
        ready = []
        for source, rows in list(held.items()):
            ready.append(rows.take(rows.clock <= horizon))
            rest = rows.take(rows.clock > horizon)
            if following := rest if rest.size else next(source, None):
                held[source] = following
            else:
                del held[source]
        joined = _joined(ready)
        yield joined.take(np.argsort(joined.clock, kind="stable"))


def _joined(parts: Sequence[Labelled]) -> Labelled:
    fields = list(dict.fromkeys(field for part in parts for field in part.fields))
    column = {field: index for index, field in enumerate(fields)}
    blocks = [np.full((part.size, len(fields)), np.nan) for part in parts]
    for block, part in zip(blocks, parts, strict=True):
        block[:, [column[field] for field in part.fields]] = part.numbers
    texts = {
        field: Coded.of([text for part in parts for text in _texts(part, field)])
        for field in fields
        if any(field in part.texts for part in parts)
    }
    return Labelled(
        fields,
        np.vstack(blocks),
        texts,
        Coded(np.concatenate([part.streams.codes for part in parts]), parts[0].streams.values),
        Coded(np.concatenate([part.labels.codes for part in parts]), parts[0].labels.values),
        np.concatenate([part.clock for part in parts]),
        np.concatenate([part.label_clock for part in parts]),
    )


def _texts(part: Labelled, field: str) -> Sequence[str | None]:
    return part.texts[field].texts() if field in part.texts else [None] * part.size
