"""A shard with a million events waiting: its size, and its recovery at the worst moment."""

import itertools
import math
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from multiprocessing import get_context

import numpy as np

from benchmarks.markdown import table
from benchmarks.state.memory import MEGABYTE, resident, take_peak
from streamproc.config import Settings
from streamproc.heap import tune
from streamproc.kafka.state.journal import Journal, Record, batch_content
from streamproc.kafka.state.ledger import Ledger
from streamproc.kafka.state.store import Store
from streamproc.kafka.transactions import Committer, Result, Writes
from streamproc.pipeline import Pipeline
from streamproc.records.batch import Batch, Coded, Events, Labels, keys_of
from streamproc.warming import warm_up
from testbed.app import App

_BATCH = 5000
_LEARNED_FIRST = 10_000


def report(brokers: str, waiting: int) -> str:
    rows = []
    for model in ("miplosc", "blend"):
        app = App(brokers, partitions=0, model=model, max_pending=waiting)
        app.create(app.settings().state_topic, 1)
        state, memory, journal = _in_new_process(_store, app.settings())
        seconds, cpu_seconds, peak = _in_new_process(_recover, app.settings())
        sizes = (f"{size / MEGABYTE:.0f}" for size in (state, journal))
        each = (f"{size / waiting:.0f}" for size in (state, memory))
        rows.append([f"`{model}`", *each, *sizes, seconds, cpu_seconds, peak / state])
    head = ["Model", "State, bytes an event", "Memory, bytes an event", "Snapshot, MB"]
    return table([*head, "Journal, MB", "Recovery, s", "CPU, s", "Peak memory over state"], rows)


def _in_new_process(function: Callable, settings: Settings) -> tuple:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, settings).result()


def _store(settings: Settings) -> tuple[int, int, int]:
    """Leave a snapshot, the longest journal, and all but the last chunk of the next snapshot."""
    tune()
    warm_up(settings)
    before, pipeline = resident(), Pipeline(settings)
    batches = _batches(settings.max_pending)
    while pipeline.join.waiting < settings.max_pending:
        pipeline.process(next(batches))
    journal, ledger = Journal(None), Ledger(1)
    with closing(Committer(settings, timeout_ms=600_000)) as committer:

        def send(records: list[Record]) -> None:
            values = ({"topic": settings.state_topic, "value": each.encode()} for each in records)
            assert committer.commit([Writes([], [], values, [])]) is Result.COMMITTED

        memory = resident() - before
        journal.begin_snapshot(pipeline, ledger)
        send(journal.snapshot_records(math.inf))
        while journal.urgency <= 1:
            batch, started = next(batches), time.thread_time()
            served = pipeline.process(batch).served
            send(journal.entry(batch_content(batch, served), ledger, time.thread_time() - started))
        sizes = journal.snapshot_bytes, memory, journal.journal_bytes
        assert pipeline.join.waiting == settings.max_pending
        journal.begin_snapshot(pipeline, ledger)
        send(journal.snapshot_records(math.inf)[:-1])
    return sizes


def _recover(settings: Settings) -> tuple[float, float, int]:
    tune()
    warm_up(settings)
    store = Store(settings)
    take_peak()
    before, started, spent = resident(), time.monotonic(), time.process_time()
    (shard,) = store.shards()
    assert shard.pipeline.join.waiting == settings.max_pending
    return time.monotonic() - started, time.process_time() - spent, take_peak() - before


def _batches(waiting: int) -> Iterator[Batch]:
    """The first labels come at once. The rest come when `waiting` events wait."""
    for start in itertools.count(0, _BATCH):
        keys, x = _events(start)
        times = np.arange(start, start + _BATCH)
        streams = Coded((times % 4).astype(np.int32), "abcd")
        events = Events(keys, times, np.zeros_like(times), streams, "stuvwxyz", x, {})
        is_early, is_late = start < _LEARNED_FIRST, start - waiting >= _LEARNED_FIRST
        keys, x = _events(start - waiting) if is_late else (keys, x)
        labels = Labels(keys, times, Coded((x[:, 0] > x[:, 1]).astype(np.int32), ("ok", "worn")))
        batch = Batch(np.tile([is_late, not is_late], _BATCH), events, labels)
        yield batch if is_early or is_late else batch.take(~batch.is_label)


def _events(start: int) -> tuple[np.ndarray, np.ndarray]:
    ids = [str(id) for id in range(start, start + _BATCH)]
    return keys_of(ids), np.random.default_rng(start).normal(size=(_BATCH, 8))
