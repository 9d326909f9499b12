"""What decoding takes, whatever the messages are. Sizes are an eighth of a worker's, for speed."""

import tracemalloc
from contextlib import contextmanager, suppress
from types import SimpleNamespace

import numpy as np
import pytest

from streamproc.config import Settings
from streamproc.kafka.codecs import Codecs
from streamproc.records import budget
from streamproc.records.budget import BatchTooLarge
from testbed.messages import NOW, decode, features_of, message

SCALE = 8
READING = {"a": 1.5, "b": 2.5}
BATCHES = {
    "a new name each": (3000, lambda n: READING | {f"f{n}": 1, "at": "2026-01-01"}, {}),
    "only new names": (1400, lambda n: {f"{n}-{k}": "on" for k in range(10)}, {}),
    "short numbers": (1400, lambda n: {"x": [0] * 370}, {}),
    "unused objects": (1400, lambda n: {"x": [{"a": 0}] * 90}, {"exclude": "x"}),
    "readings": (95, lambda n: {"r": [{"t": 21.5}] * 1000}, {"readings": "r"}),
    "copied fields": (100, lambda n: {"e": [0] * 300, "r": [{}] * 100}, {"readings": "r"}),
}


@contextmanager
def traced():
    memory = SimpleNamespace()
    tracemalloc.start()
    try:
        yield memory
        memory.kept, memory.peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", BATCHES)
def test_a_batch_that_is_too_large_is_divided_and_loses_no_message(name, monkeypatch):
    monkeypatch.setattr(budget, "BATCH_BYTES", budget.BATCH_BYTES // SCALE)
    count, make, mapping = BATCHES[name]
    messages = [message({"id": n, **make(n)}) for n in range(count)]
    codecs, decoded = Codecs(Settings(features=mapping)), None
    with traced() as memory:
        while decoded is None:
            with suppress(BatchTooLarge):
                decoded = codecs.events(messages[:count], np.full(count, NOW), divisible=True)
            count //= 2
    assert memory.peak < 150e6 / SCALE
    assert 1 < len(set(decoded.origin.tolist())) < len(messages)
    assert not decoded.rejected


def test_one_message_is_never_too_large_a_batch(monkeypatch):
    monkeypatch.setattr(budget, "BATCH_BYTES", 0)
    decoded = Codecs(Settings()).events([message({"id": 1, "x": 1})], np.array([NOW]), False, True)
    assert decoded.ids == ["1"]


def test_a_burst_of_new_names_holds_its_table_only_once():
    rows = [{"id": n, **READING, f"f{min(n, 600)}": 1, "at": "2026-01-01"} for n in range(4000)]
    messages = [*map(message, rows), message({"no": "id"})]
    with traced() as memory:
        decoded = decode("events", messages)
    assert memory.peak < 1.4 * decoded.columns.numbers.nbytes
    assert list(decoded.rejected) == [4000]
    assert features_of(decoded)[-1] == READING | {"f600": 1}


def test_made_up_names_are_not_kept_after_their_batch():
    codecs = Codecs(Settings())
    burst = [message({"id": n, **READING, f"{n:04000}": 1}) for n in range(1200)]
    with traced() as memory:
        decode("events", burst, codecs)
    assert memory.kept < 2**19
    assert decode("events", [{"id": 1, **READING}], codecs).columns.fields == ["a", "b"]


def test_labels_that_are_decoded_in_halves_are_the_same(monkeypatch):
    batches = [[{"id": f"{n}-{k}", "label": (n + k) % 3} for k in range(3)] for n in range(5)]
    payloads = [*batches[:2], None, b"junk", *batches[2:], None, {"id": 1}]

    def outcome():
        labels, ids, origin, rejected, skipped, *_ = decode("labels", payloads)
        columns = labels.keys.tolist(), labels.times.tolist(), labels.classes.texts()
        return columns, ids, origin.tolist(), rejected, skipped

    whole = outcome()
    monkeypatch.setattr(budget, "BATCH_BYTES", 0)
    assert outcome() == whole
