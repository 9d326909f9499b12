"""Batches from plain records: an event is a dict with an `id`, a label is (id, class)."""

import numpy as np

from streamproc.records.batch import Batch, Coded, Events, Labels, keys_of


def batch_of(records):
    events = [record for record in records if isinstance(record, dict)]
    labels = [record for record in records if isinstance(record, tuple)]
    fields = [*{name: 0 for event in events for name in event if name not in ("id", "stream")}]

    def cells(name, kind, absent):
        return [event[name] if isinstance(event.get(name), kind) else absent for event in events]

    numbers = np.array([cells(name, int | float, np.nan) for name in fields], float)
    texts = {name: Coded.of(cells(name, str, None)) for name in fields}
    zeros = np.zeros(len(events), np.int64)
    return Batch(
        np.array([isinstance(record, tuple) for record in records], bool),
        Events(
            keys_of([str(event["id"]) for event in events]),
            zeros,
            zeros,
            Coded.of(cells("stream", str, "0")),
            fields,
            numbers.reshape(len(fields), len(events)).T.copy(),
            {name: column for name, column in texts.items() if column.values},
        ),
        Labels(
            keys_of([str(id) for id, _ in labels]),
            np.zeros(len(labels), np.int64),
            Coded.of([name for _, name in labels]),
        ),
    )


def learnable(start, stop, delay=20):
    """Events whose class is the sign of `x`, with the labels that come meanwhile."""

    def x(id):
        return float(np.sin(id * 12.9898) * 3)

    for id in range(start, stop):
        yield {"id": id, "x": x(id), "y": float(id % 7)}
        if id >= delay:
            yield id - delay, "high" if x(id - delay) > 0 else "low"


def answers(pipeline, records, size=None):
    """The published (label, probabilities, labels learned) for `records`, in batches of `size`."""
    records, rows = list(records), []
    for start in range(0, len(records), size or len(records) or 1):
        batch = batch_of(records[start : start + (size or len(records))])
        made = pipeline.process(batch).predictions[0]
        for label, row, listing, learned in zip(*made[3:7], strict=True):
            probabilities = {made.classes[at]: float(row[at]) for at in made.listings[listing]}
            rows.append((made.classes[label] if label >= 0 else None, probabilities, learned))
    return rows
