"""Arbitrary bytes and JSON, through the decoders and the pipeline."""

import json
import random
from collections import Counter

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from streamproc.config import Settings
from streamproc.kafka.codecs import Codecs
from streamproc.pipeline import Pipeline
from streamproc.records.batch import Batch
from streamproc.records.decoded import SEQUENCE_HEADER
from testbed.app import App
from testbed.messages import decode, features_of, message
from tests.kafka.traffic import totals

WORDS = ["id", "stream", "label", "a", "b", "a.b", "0", "r", "", "schema", "payload"]
names = st.sampled_from(WORDS) | st.text(max_size=2)
scalars = (
    st.sampled_from([None, True, False, 0, 1, 1.0, "1", "ok", "ERR", "1_0", "\ud800", 10**400])
    | st.sampled_from(["1,5", "NA", "True", "2026-01-02", '{"id": 1, "a": nan}', "{"])
    | st.floats()
    | st.integers()
    | st.text(max_size=3)
)
values = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(names, inner, max_size=3),
    max_leaves=4,
)
flat = st.fixed_dictionaries(
    {"id": st.integers(0, 3), "label": st.integers(0, 2), "a": scalars, "b": scalars}
)
records = flat | st.builds(dict.__or__, flat, st.dictionaries(names, values, max_size=3))
wrapped = st.fixed_dictionaries({"r": st.lists(records, max_size=2) | records, "b": values})
documents = st.one_of(records, records, wrapped, values).map(lambda each: json.dumps(each).encode())
damaged = st.builds(
    lambda text, at, junk: text[:at] + junk + text[at + 1 :],
    documents,
    st.integers(0, 40),
    st.binary(max_size=1),
)
messages = st.builds(
    message,
    st.one_of(documents, documents, damaged, st.binary(max_size=12), st.none()),
    key=st.none() | st.binary(max_size=2),
    headers=st.sampled_from(
        [None, None, [("h", None)], [("h", b"\xff")], [(SEQUENCE_HEADER, b"")]]
    ),
    partition=st.integers(0, 1),
)
batches = st.lists(messages, max_size=8)
MAPPINGS = [
    {},
    {"features": {"missing": [1, "ERR"], "exclude": "a.*"}},
    {"features": {"root": "r"}, "labels": {"root": "r", "label": "a"}},
    {"features": {"readings": "r"}, "labels": {"readings": "r"}},
    {"features": {"id": ["id", "a"], "stream": "label", "time": "b"}, "labels": {"time": "a"}},
    {"features": {"id": "@key", "stream": "@header.h"}, "labels": {"id": "@key.a"}},
    {"features": {"id": "@key", "key_format": "integer", "decimal": ","}},
    {"features": {"key_format": "json", "root": "payload"}, "labels": {"time": "@key.a"}},
]
mappings = st.sampled_from(MAPPINGS).map(lambda mapping: Settings(model="wait", **mapping))


def outcomes(side, batch, codecs):
    """Everything that came of each message."""
    decoded = decode(side, batch, codecs)
    assert not any("bug" in cause for cause in decoded.rejected.values())
    columns = decoded.columns
    if side == "events":
        details = [columns.streams.texts(), columns.salts.tolist(), features_of(decoded)]
        assert not np.isinf(columns.numbers).any()
    else:
        details = [columns.classes.texts()]
    rows = zip(decoded.ids, columns.keys.tolist(), columns.times.tolist(), *details, strict=True)
    results = [[] for _ in batch]
    for at, row in zip(decoded.origin, rows, strict=True):
        results[at].append(row)
    for at in decoded.skipped:
        results[at].append("skipped")
    for at, cause in decoded.rejected.items():
        results[at].append(cause)
    return results


@settings(max_examples=200)
@given(mappings, batches, st.sampled_from(["events", "labels"]))
def test_what_a_message_gives_does_not_depend_on_its_batch(config, batch, side):
    codecs = Codecs(config)
    alone = [outcomes(side, [each], codecs)[0] for each in batch]
    assert outcomes(side, batch, codecs) == alone


def test_messages_that_each_leave_out_other_fields_give_what_they_give_alone():
    generator, codecs = random.Random(0), Codecs(Settings(features={"exclude": "b"}))
    cells = [1, 2.5, None, True, "7", "ERR", [1, "x"], {"c": 1}, {"d": None}, [{"r": 1}]]

    def sparse(names):
        return {name: generator.choice(cells) for name in names if generator.random() < 0.5}

    batch = [message({"id": n, **sparse([*"abcdefg", "a.c"])}) for n in range(300)]
    alone = [outcomes("events", [each], codecs)[0] for each in batch]
    assert outcomes("events", batch, codecs) == alone


@given(mappings, st.lists(batches, min_size=1, max_size=3))
def test_nothing_raises_and_every_record_ends_in_exactly_one_outcome(config, rounds):
    codecs, pipeline, seen = Codecs(config), Pipeline(config), Counter()
    for batch in rounds:
        events, labels = decode("events", batch, codecs), decode("labels", batch, codecs)
        for decoded in (events, labels):
            ends = [*set(decoded.origin.tolist()), *decoded.rejected, *decoded.skipped]
            assert sorted(ends) == list(range(len(batch)))
        is_label = np.repeat([False, True], [len(events.ids), len(labels.ids)])
        outcome = pipeline.process(Batch(is_label, events.columns, labels.columns))
        _, published = codecs.predictions(
            outcome.predictions[0], events.ids, events.columns.streams
        )
        for prediction in map(json.loads, published):
            assert all(0 <= share <= 1 for share in prediction["probabilities"].values())
        seen["events"] += len(events.ids)
        seen["labels"] += len(labels.ids)
        seen["published"] += len(published)

    counts = pipeline.join.counts()
    assert counts["events_predicted"] == seen["published"]
    assert counts["events_predicted"] + counts["events_redelivered"] == seen["events"]
    found = ("joined", "duplicate", "corrected", "ambiguous")
    assert sum(counts[f"labels_{outcome}"] for outcome in found) <= seen["labels"]


def test_a_worker_accounts_for_every_arbitrary_message(brokers):
    app, drawn = App(brokers, partitions=2), []
    given(batches)(lambda batch: drawn.extend(batch))()
    app.send(
        (topic, each.value(), {"key": each.key(), "headers": each.headers() or []})
        for each in drawn
        for topic in (app.features, app.labels)
    )
    app.run()
    counts, letters = totals(app), app.read(app.settings().dead_letters_topic)
    ends = [counts[f"events_{end}"] for end in ("predicted", "redelivered", "dead", "skipped")]
    assert all(ends)
    assert sum(ends) == counts["events_read"] == counts["labels_read"] == len(drawn)
    assert len(app.predictions()) == counts["events_predicted"]
    assert len(letters) == counts["events_dead"] + counts["labels_dead"]
    assert {each.value() for each in letters} <= {each.value() for each in drawn}
