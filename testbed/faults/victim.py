"""`streamproc run`, slowed down and wired so that a signal can land at a chosen moment."""

import ctypes
import faulthandler
import math
import os
import signal
import threading
import time
from enum import IntEnum

import numpy as np
import orjson
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient

from streamproc import cli
from streamproc.kafka import transactions
from streamproc.kafka.state import journal, recovery
from streamproc.kafka.worker import rounds
from streamproc.kafka.worker import shard as shards

SHARDS = 4
UNTHROTTLED = 0
ROUND_SECONDS = 0.1
_RECORDS_READ_AHEAD = 500


class Moment(IntEnum):
    AT_RANDOM = 0
    """The signal comes from outside."""
    BEFORE_A_TRANSACTION = 1
    BEFORE_THE_FENCE = 2
    """The records are at the broker, and the offsets are not."""
    AFTER_THE_FENCE = 3
    """All that is missing is the commit."""
    AFTER_A_COMMIT = 4
    MID_SNAPSHOT = 5
    """Some of its chunks are committed, and some are not."""
    BEFORE_OLD_STATE_IS_DELETED = 6
    MID_RECOVERY = 7
    """The snapshot is loaded, and the journal is being replayed."""


class Board(ctypes.Structure):
    """Shared by the harness and all workers. It has no lock, which a killed worker would keep."""

    _fields_ = (
        ("pace", ctypes.c_int64),  # The records that a shard takes in a round.
        ("progress", ctypes.c_int64 * SHARDS),  # The sum of a shard's committed positions.
        ("is_halted", ctypes.c_bool),
    )


class Slate(ctypes.Structure):
    """Shared by the harness and one worker."""

    _fields_ = (
        ("moment", ctypes.c_int64),  # When to raise the signal. The worker clears it as it does.
        ("signal", ctypes.c_int64),
        ("commits", ctypes.c_int64),
    )


def work(flags, properties, board, slate, log, sabotage):
    """The body of a worker's process."""
    os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o644), 2)
    faulthandler.register(signal.SIGUSR1)
    os.environ["STREAMPROC_KAFKA"] = orjson.dumps(properties).decode()
    _hasten_snapshots()
    _throttle(board, slate)
    _lay_traps(slate)
    if sabotage:
        sabotage()
    cli.app(["run", *flags, "--metrics-port=0"], standalone_mode=False)


def break_the_fence():
    """Commit without showing Kafka that this worker still owns its shards."""
    commit = transactions.Committer.commit
    transactions.Committer.commit = lambda self, writes, group: commit(self, writes)


def break_the_journal():
    """Record the first label of each entry under an ID that no event has."""

    def spoil(_, content, *rest):
        if "labels.keys" in content:
            content["labels.keys"] = np.array(content["labels.keys"])
            content["labels.keys"][:1] = 0

    _before(journal.Journal, "entry", spoil)


def _hasten_snapshots():
    """Whatever the state's size, one comes every 25 entries and takes several transactions."""
    records = journal.Journal.snapshot_records

    def a_third(self, size):
        return records(self, size if size == math.inf else self.snapshot_bytes / 3)

    journal.CHUNK_BYTES = 2**17
    journal._SECONDS_TO_READ_AN_ENTRY = journal.MOST_REPLAY_SECONDS / 25
    journal.Journal.snapshot_records = a_third


def _throttle(board, slate):
    run, merge = rounds.Rounds.run, shards.merge

    def slow(self, on_commit):
        def committed(*arguments):
            on_commit(*arguments)
            slate.commits += 1

        commits, started = slate.commits, time.monotonic()
        if board.pace:
            self.inputs.limit = _RECORDS_READ_AHEAD
        run(self, committed)
        for number, shard in self.holdings.running.items():
            if not shard.output:
                reached = sum(shard.ledger.positions.values())
                board.progress[number] = max(board.progress[number], reached)
        if self.holdings.halted:
            board.is_halted = True
        if board.pace and slate.commits > commits:
            time.sleep(max(started + ROUND_SECONDS - time.monotonic(), 0))

    rounds.Rounds.run = slow
    shards.merge = lambda features, labels, limit: merge(features, labels, board.pace or limit)


def _lay_traps(slate):
    def reach(moment):
        if slate.moment == moment:
            slate.moment = Moment.AT_RANDOM
            os.kill(os.getpid(), slate.signal)

    class Trapped(Producer):
        def begin_transaction(self):
            reach(Moment.BEFORE_A_TRANSACTION)
            super().begin_transaction()

        def send_offsets_to_transaction(self, *arguments):
            if slate.moment in (Moment.BEFORE_THE_FENCE, Moment.AFTER_THE_FENCE):
                self.flush(5)
            reach(Moment.BEFORE_THE_FENCE)
            super().send_offsets_to_transaction(*arguments)
            reach(Moment.AFTER_THE_FENCE)

        def commit_transaction(self, *arguments):
            super().commit_transaction(*arguments)
            reach(Moment.AFTER_A_COMMIT)

    def next_chunks(self, size):
        if self.unsent and self.unsent[0].chunk > 0:
            reach(Moment.MID_SNAPSHOT)

    def replaying(*_):
        # The main thread only reads the state to compare its settings, and owns no shard then.
        if threading.current_thread() is not threading.main_thread():
            reach(Moment.MID_RECOVERY)

    transactions.Producer = Trapped
    _before(journal.Journal, "snapshot_records", next_chunks)
    _before(AdminClient, "delete_records", lambda *_: reach(Moment.BEFORE_OLD_STATE_IS_DELETED))
    _before(recovery, "replay", replaying)


def _before(owner, name, hook):
    function = getattr(owner, name)

    def hooked(*arguments, **options):
        hook(*arguments)
        return function(*arguments, **options)

    setattr(owner, name, hooked)
