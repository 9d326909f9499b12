"""Entries and the snapshot rule, without a broker."""

import tracemalloc
from collections import Counter
from threading import Event

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamproc import snapshot
from streamproc.arrays import to_array
from streamproc.config import Settings
from streamproc.kafka.state import compact, packing, recovery
from streamproc.kafka.state.compact import Decoder, Encoder, Processed
from streamproc.kafka.state.journal import Journal, Kind, Record, batch_content
from streamproc.kafka.state.ledger import Ledger
from streamproc.kafka.topology import Source
from streamproc.pipeline import Pipeline
from streamproc.records.batch import Batch
from streamproc.snapshot import rules_content
from tests.batches import answers, batch_of, learnable

NUMBERS = st.integers(1 - packing.LARGEST, packing.LARGEST - 1)
WORDS = st.integers(-(2**63), 2**63 - 1)
NAMES = st.sampled_from(["x", "y", "ok", "é\0", "events_read", ""])
CELLS = st.one_of(
    st.floats(allow_nan=False, allow_infinity=False),
    st.integers(-(10**6), 10**6).map(lambda digits: digits / 1000),
    NAMES,
)
EVENTS = st.builds(
    lambda id, stream, cells: {"id": id, "stream": stream, **cells},
    st.integers(0, 9),
    NAMES,
    st.dictionaries(NAMES, CELLS, max_size=4),
)
RECORDS = st.lists(EVENTS | st.tuples(st.integers(0, 9), NAMES), max_size=6)
SOURCES = st.builds(Source, st.sampled_from(["a", "b"]), st.integers(0, 2))
LEDGERS = st.builds(
    Ledger,
    st.just(1),
    st.sampled_from([{}, {"a": "1"}]),
    st.dictionaries(SOURCES, st.integers(0, 2**50), min_size=5),
    st.builds(Counter, events_read=st.integers(0, 9)),
    st.integers(0, 9),
)
ZEROS = "A" * 22


def rows_of(processed):
    """Each record, whatever the order of the fields and the numbering of the names."""
    is_label, events, labels, _ = processed.batch
    texts = {field: column.texts() for field, column in events.texts.items()}
    served = iter(processed.served.tolist())
    event_rows = (
        (
            *(each[row].tolist() for each in events[:3]),
            stream,
            {f: x.hex() for f, x in zip(events.fields, events.numbers[row], strict=True) if x == x},
            {field: column[row] for field, column in texts.items() if column[row] is not None},
            next(served) if processed.predicted[row] else None,
        )
        for row, stream in enumerate(events.streams.texts())
    )
    label_rows = zip(labels.keys.tolist(), labels.times, labels.classes.texts(), strict=True)
    return [next(label_rows if flag else event_rows) for flag in is_label]


def journalled(pipeline, journal, ledger, batch):
    made = pipeline.process(batch).predictions[0]
    return journal.entry(batch_content(batch, made.label, made.event), ledger)


def begun():
    pipeline, journal, ledger = Pipeline(Settings(model="wait")), Journal(None), Ledger(1)
    journal.begin_snapshot(pipeline, ledger)
    return pipeline, journal, ledger, journal.snapshot_records(np.inf)


def recovered(records):
    first, *rest = (Record.decode(record.encode()) for record in records)
    return recovery._Stored(first, enumerate(rest), None).rebuild(Event())


@given(st.lists(st.tuples(st.lists(WORDS, max_size=3), st.lists(NUMBERS, max_size=5)), max_size=4))
def test_packed_columns_join_into_longer_ones(entries):
    data = b"".join(packing.pack([np.array(c, np.int64) for c in each], 1) for each in entries)
    joined = [[value for each in entries for value in each[column]] for column in range(2)]
    assert [column.tolist() for column in packing.unpack(data, 2, 1)] == joined


def test_columns_that_are_cut_short_are_refused():
    with pytest.raises(ValueError, match="cut short"):
        packing.unpack(packing.pack([np.arange(100)], 0)[:-3], 1, 0)


@given(st.lists(st.tuples(RECORDS, LEDGERS), min_size=1, max_size=5), st.integers(0, 99))
def test_compact_entries_give_back_every_bit_however_they_are_joined_and_cut(steps, seed):
    generator, encoder, decoder = np.random.default_rng(seed), Encoder(), Decoder()
    entries, wanted = [], []
    for records, ledger in steps:
        is_label, events, labels, _ = batch_of(records)
        times, salts = generator.integers(-1, 2**45, (2, len(events.times)))
        labels = labels._replace(times=generator.integers(2**45, size=len(labels.times)))
        batch = Batch(is_label, events._replace(times=times, salts=salts), labels, seed % 3 == 0)
        predicted = generator.random(len(times)) < 0.8
        served = generator.integers(-1, 3, predicted.sum(), np.int32)
        entries.append(encoder.encode(Processed(batch, served, predicted), ledger))
        wanted += rows_of(Processed(batch, served, predicted))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(compact, "_MOST_CELLS", 1 + seed % 20)
        parts = [part for run in recovery._runs(iter(entries)) for part in decoder.decode(run)]
    assert [row for part in parts for row in rows_of(part)] == wanted
    assert sum(part.batch.caught_up for part in parts) == len(steps) * (seed % 3 == 0)
    assert decoder.ledger() == steps[-1][1]


def test_compact_entry_has_a_short_record_in_which_any_damage_is_noticed():
    record = Record(Kind.ENTRY, 7, 0, 1, b"\x80 columns")
    value = record.encode()
    assert (Record.decode(value), len(value)) == (record, len(record.data) + 10)
    for place in range(len(value)):
        for damaged in (value[:place], value[:place] + b"\xff" + value[place + 1 :]):
            with pytest.raises(snapshot.Unusable):
                Record.decode(damaged)


def test_trickle_is_recovered_exactly_and_in_large_batches(monkeypatch):
    pipeline, journal, ledger, records = begun()
    traffic = list(learnable(0, 1000))
    for start, stop in [*((at, at + 5) for at in range(0, 1000, 5)), (1000, 1500), (1500, 1510)]:
        ledger.positions[Source("features", start % 3)] = stop
        batch = batch_of(traffic[start:stop])._replace(caught_up=start == 500)
        records += journalled(pipeline, journal, ledger, batch)
        if start == 700:
            records += journal.entry(rules_content(pipeline.rules), ledger)
            journal.begin_snapshot(pipeline, ledger)  # It never ends.
    batches, process = [], Pipeline.process
    monkeypatch.setattr(
        Pipeline, "process", lambda *each: batches.append(each[1]) or process(*each)
    )
    shard = recovered(records)
    sizes = [(len(batch.is_label), batch.caught_up) for batch in batches]
    assert sizes == [(505, True), (200, False), (295, False), (500, False), (10, False)]
    assert (shard.ledger, shard.journal.sequence) == (ledger, journal.sequence)
    assert shard.pipeline.report().overall == pipeline.report().overall
    assert answers(shard.pipeline, traffic[1510:]) == answers(pipeline, traffic[1510:])


def test_entry_of_version_1_is_replayed_and_its_snapshot_is_replaced_at_once(monkeypatch):
    pipeline, _, ledger, records = begun()
    batch = batch_of(list(learnable(0, 100)))
    content = batch_content(batch, pipeline.process(batch).served)
    del content["predicted"], content["caught_up"]
    plain = {name: value for name, value in ledger.to_plain().items() if name != "events_first"}
    records.append(
        Record(Kind.ENTRY, 1, 0, 1, snapshot.dumps(content | {"ledger": to_array(plain)}))
    )
    shard = recovered(records)
    assert (shard.pipeline.models["wait"].learned, shard.ledger) == (80, ledger)
    assert shard.journal.urgency < 1
    monkeypatch.setattr(snapshot, "VERSION", snapshot.VERSION + 1)
    monkeypatch.setattr(snapshot, "read", lambda *_: pipeline.state() | {"ledger": to_array(plain)})
    monkeypatch.setattr(snapshot, "restored", lambda _: pipeline)
    only = records[0]._replace(chunks=1)
    assert recovered([only]).journal.urgency > 1


def test_sparse_batch_is_stored_and_rebuilt_small():
    batch = batch_of([{"id": id, "x": id} for id in range(10_000)])
    numbers = np.full((10_000, 1200), np.nan)
    numbers[np.arange(10_000), np.arange(10_000) % 1200] = np.pi
    events = batch.events._replace(fields=[f"f{n}" for n in range(1200)], numbers=numbers)
    content = batch_content(batch._replace(events=events), np.zeros(10_000, np.int32))
    (record,) = Journal(None).entry(content, Ledger(1))
    assert len(record.data) < 400_000
    tracemalloc.start()
    try:
        parts = Decoder().decode([record.data])
        assert sum(np.count_nonzero(each.batch.events.numbers > 3) for each in parts) == 10_000
        assert tracemalloc.get_traced_memory()[1] < 25 * 2**20 < numbers.nbytes / 3
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("megabytes", [1, 30, 300])
def test_quiet_shard_writes_no_more_than_its_inputs_with_its_snapshot(megabytes):
    journal = Journal(None)
    journal.snapshot_bytes = journal.state_bytes = megabytes * 2**20
    while journal.urgency <= 1:  # A thousand rounds, each of four events and their labels.
        journal.count(1000 * 290, 1000 * 40e-6, entries=1000)
        journal.input_bytes += 1000 * 4 * 376
    assert journal.journal_bytes + journal.state_bytes <= journal.input_bytes
    assert journal.replay_seconds < 20


def test_busy_shard_keeps_its_replay_short_whatever_its_state():
    journal = Journal(None)
    journal.snapshot_bytes = journal.state_bytes = 600 * 2**20
    while journal.urgency <= 1:
        journal.count(500_000, 0.05)
    assert journal.replay_seconds < 4.1


def test_snapshot_that_is_being_written_is_one_copy_of_the_state():
    pipeline, journal, ledger, _ = begun()
    pipeline.process(batch_of([{"id": id, "x": id} for id in range(50_000)]))
    tracemalloc.start()
    try:
        journal.begin_snapshot(pipeline, ledger)
        assert tracemalloc.get_traced_memory()[1] < 1.1 * journal.snapshot_bytes
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("unknown", ["", ZEROS])
def test_unknown_topic_id_proves_nothing_and_a_real_one_is_adopted(unknown):
    positions = {Source("features", 0): 7}
    ledger = Ledger(1, {"features": unknown}, dict(positions))
    for id in ("real", unknown, "real"):
        assert ledger.follow({"features": id}) == []
        assert (ledger.topic_ids, ledger.positions) == ({"features": "real"}, positions)
    assert (ledger.follow({"features": "other"}), ledger.positions) == (["features"], {})
