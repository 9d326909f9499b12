"""Predictions, as messages."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise, repeat

import numpy as np
import orjson

from streamproc.arrays import Array
from streamproc.records.batch import Coded
from streamproc.records.predictions import Predictions


def encode_json(
    predictions: Predictions, ids: Sequence[str], streams: Coded, app: str
) -> tuple[list[bytes], list[bytes]]:
    """Keys and values. Each column is encoded whole, which is far quicker than a dict a row."""
    if len(predictions.event) < len(ids):
        ids = [ids[row] for row in predictions.event.tolist()]
        streams = streams.take(predictions.event)
    keys = list(map(str.encode, ids))
    classes = list(map(orjson.dumps, predictions.classes))
    heads = (
        _inside_quotes(ids, keys),
        _chosen(
            [b'","stream":%b,"label":' % orjson.dumps(s) for s in streams.values], streams.codes
        ),
        # `NO_CLASS`, which is -1, chooses the last.
        _chosen([name + b',"probabilities":{' for name in [*classes, b"null"]], predictions.label),
    )
    tail = b'},"model":%b,"labels_learned":' % orjson.dumps(predictions.model)
    end = b',"app":%b}' % orjson.dumps(app)
    values: list[bytes] = []
    for rows, listed in _runs(predictions):
        probabilities, known = (
            _numerals(predictions.probabilities[rows].take(listed, 1)),
            len(listed),
        )
        columns: list[Iterable[bytes]] = [repeat(b'{"id":"'), *(head[rows] for head in heads)]
        for index, name in enumerate(map(classes.__getitem__, listed)):
            columns += [repeat((b"," if index else b"") + name + b":"), probabilities[index::known]]
        columns += [repeat(tail), _numerals(predictions.learned[rows]), repeat(end)]
        values += map(b"".join, zip(*columns, strict=False))
    return keys, values


def _runs(predictions: Predictions) -> Iterator[tuple[slice, Sequence[int]]]:
    """The spans of predictions that list the same classes, and those classes."""
    listing = predictions.listing
    starts = np.flatnonzero(np.diff(listing, prepend=-1)).tolist()
    for start, end in pairwise([*starts, len(listing)]):
        yield slice(start, end), predictions.listings[listing[start]]


def _inside_quotes(texts: Sequence[str], encoded: list[bytes]) -> list[bytes]:
    whole = "".join(texts)
    if len(orjson.dumps(whole)) == len(whole.encode()) + 2:
        return encoded
    return [orjson.dumps(text)[1:-1] for text in texts]


def _chosen(choices: list[bytes], codes: Array) -> list[bytes]:
    chosen: list[bytes] = np.array(choices, object)[codes].tolist()
    return chosen


def _numerals(numbers: Array) -> list[bytes]:
    return orjson.dumps(numbers.ravel(), option=orjson.OPT_SERIALIZE_NUMPY)[1:-1].split(b",")
