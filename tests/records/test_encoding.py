import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamproc.records.batch import Coded
from streamproc.records.encoding import encode_json
from streamproc.records.predictions import Predictions

names = st.text(st.sampled_from('ab"\\,%\n\r\x00\x85\u2028é𝄞'), min_size=1, max_size=4)


@given(
    classes=st.lists(names, unique=True, min_size=3, max_size=3),
    rows=st.lists(st.tuples(names, names, st.integers(0, 3), st.booleans()), max_size=8),
    model=names,
    app=names,
)
def test_any_text_stays_text_and_only_known_classes_are_listed(classes, rows, model, app):
    ids, streams = [row[0] for row in rows], [row[1] for row in rows]
    event = np.flatnonzero([row[3] for row in rows])
    known = np.array([row[2] for row in rows], np.int32)[event]
    probabilities = np.random.default_rng(0).random((len(event), 3), np.float32)
    predictions = Predictions(
        model,
        classes,
        event,
        known - 1,
        probabilities,
        known,
        event * 10,
        [range(n) for n in range(len(classes) + 1)],
    )

    keys, values = encode_json(predictions, ids, Coded.of(streams), app)

    assert keys == [ids[row].encode() for row in event]
    assert list(map(json.loads, values)) == [
        {
            "id": ids[row],
            "stream": streams[row],
            "label": classes[count - 1] if count else None,
            "probabilities": pytest.approx(dict(zip(classes[:count], shares, strict=False))),
            "model": model,
            "labels_learned": row * 10,
            "app": app,
        }
        for row, count, shares in zip(event, known, probabilities, strict=True)
    ]
