"""A round: read, merge and process for each shard, then commit them all in one transaction."""

import logging
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack, closing
from typing import Any

from confluent_kafka import TopicPartition

from streamproc.errors import StreamprocError, whereabouts
from streamproc.kafka.codecs import Codecs
from streamproc.kafka.reading import merge
from streamproc.kafka.reading.homes import Addresses, Homes
from streamproc.kafka.topology import Watch
from streamproc.kafka.transactions import Committer, Result
from streamproc.kafka.worker.holdings import Holdings
from streamproc.kafka.worker.inputs import Inputs
from streamproc.kafka.worker.intake import Share
from streamproc.kafka.worker.isolation import Failed
from streamproc.kafka.worker.membership import Membership
from streamproc.kafka.worker.pace import ENOUGH_RECORDS, Pace
from streamproc.kafka.worker.shard import Output, Shard

SNAPSHOT_BYTES = 2 * 2**20
"""Sent in each round while a snapshot is being written."""
_SNAPSHOT_BYTES_A_BUSY_SECOND = 400 * 2**20
"""A snapshot keeps pace with the work, or the journal would outgrow its bound meanwhile."""
_MOST_SNAPSHOT_BYTES = 32 * 2**20
"""What is being sent is in memory three times: as chunks, as records and in the client."""
_PAUSE_AFTER_AN_ABORT = 0.05
_SECONDS_FOR_STRAGGLERS = 1.0

log = logging.getLogger(__name__)


class Rounds:
    """A worker while it is connected. Its clients close with `stack`, the group's member first."""

    def __init__(
        self,
        stack: ExitStack,
        watch: Watch,
        holdings: Holdings,
        codecs: Codecs,
        keep_waiting: Callable[[str], bool],
    ) -> None:
        settings, enter = watch.topology.settings, stack.enter_context
        self.watch, self._codecs, self._placed_in = watch, codecs, watch.topology
        self.holdings = enter(closing(holdings))
        self.inputs = enter(closing(Inputs(settings, codecs)))
        self.committer = enter(closing(Committer(settings, keep_waiting)))
        self.membership = enter(closing(Membership(settings, holdings.gain, holdings.lose)))
        self._homes = Homes()
        self._pace = Pace()
        self._bytes_a_second = 0.0
        self.idle_seconds = 0.0
        """Since there was last anything to join, recover, read or commit."""
        self._busy_at = self._collected_at = time.monotonic()

    def run(self, on_commit: Callable[[Shard, Output], None]) -> None:
        """One round. `Unavailable` loses nothing: the next round takes up the same work."""
        self.membership.poll()
        self.watch.poll()
        self._collect()
        self._arrange()
        # After an abort, the same outputs go again before anything new is computed.
        started, cpu_started = time.monotonic(), time.thread_time()
        received, turns = (0, {}) if self._outputs() else self._compute()
        if outputs := self._outputs():
            self._commit(outputs, on_commit)
        if not self._outputs():
            # A worker that keeps up could save its waits for Kafka, by making its rounds longer.
            wall, cpu = time.monotonic() - started, time.thread_time() - cpu_started
            for shard, records in turns.items():
                part = records / sum(turns.values())
                shard.busy_seconds += part * (wall if self._pace.is_behind else cpu)

        is_settled = self.membership.fence and not (self.holdings.recovering or self.watch.trouble)
        now = time.monotonic()
        if received or outputs or not (is_settled and self.inputs.is_caught_up):
            self._busy_at = now
        self.idle_seconds = now - self._busy_at
        is_hurried = (received or outputs) and self._pace.is_due()
        if self._outputs() or not is_hurried:
            time.sleep(self._pace.pause())

    def trouble(self) -> str | None:
        """What keeps the running shards from their work, if anything."""
        is_retrying = self._outputs() or self.holdings.recovering
        return self.watch.trouble or (self.committer.trouble if is_retrying else None)

    def _outputs(self) -> dict[Shard, Output]:
        return {shard: shard.output for shard in self.holdings.running.values() if shard.output}

    def _collect(self) -> None:
        """Start recovered shards together, since each start makes the inputs read again."""
        now = time.monotonic()
        done = [job.done() for job, _ in self.holdings.recovering.values()]
        if all(done) or now - self._collected_at > _SECONDS_FOR_STRAGGLERS:
            self.holdings.collect()
            self._collected_at = now

    def _arrange(self) -> None:
        """Point the inputs at what the running shards need."""
        topology, shards = self.watch.topology, self.holdings.running.values()
        if self.holdings.changed or topology.topics != self._placed_in.topics:
            self.holdings.changed, self._placed_in = False, topology
            for shard in shards:
                shard.place(topology)
            self.inputs.follow(shards)
        if self.watch.trouble:
            self.inputs.excuse_silence()

    def _compute(self) -> tuple[int, dict[Shard, int]]:
        """How many records were read, and how many each shard took."""
        shards, pace = self.holdings.running.values(), self._pace
        received = self.inputs.poll(shards)
        pace.received(received)
        if not pace.is_due():
            return received, {}
        started, cpu_started = time.monotonic(), time.thread_time()
        shares: dict[Shard, Share] = {}
        stops: set[int] = set()
        if not self.inputs.is_empty:
            shares, stops = self.inputs.shares(self.inputs.with_work(shards, pace))
            addresses = self._addresses(shares)
            for shard, share in shares.items():
                self._step(shard, share, addresses)
            if not self.holdings.changed:
                # Smaller rounds do not help on a crowded machine, but do with a model that blocks.
                seconds = max(time.thread_time() - cpu_started, (time.monotonic() - started) / 5)
                self.inputs.settle(shards, stops, seconds)
        is_snapshotting = self._snapshot(time.monotonic() - started)
        turns = {shard: len(share.is_label) for shard, share in shares.items()}
        is_large = sum(turns.values()) >= ENOUGH_RECORDS
        is_cut_short = (
            stops - {merge.CAUGHT_UP} if is_large else stops & {merge.FULL, merge.NO_ROOM}
        )
        if shares:
            pace.began(started)
        pace.is_behind = bool(is_cut_short) or is_snapshotting
        return received, turns

    def _addresses(self, shares: dict[Shard, Share]) -> Addresses | None:
        if not shares or len(self.holdings.running) < 2 or self._placed_in.settings.copartitioned:
            return None
        for shard, share in shares.items():
            keys = share.decoded.columns.keys
            self._homes.add(shard.number, keys, shard.pipeline.join.has_had(keys))
        offers = [share.offered for share in shares.values()]
        return self._homes.of(self.inputs.labels.shelf.buffer, offers)

    def _step(self, shard: Shard, share: Share, addresses: Addresses | None) -> None:
        try:
            shard.step(share, self.inputs.labels.shelf.buffer, addresses)
        except StreamprocError as error:
            self.holdings.halt(shard.number, str(error))
        except Failed as failure:
            cause = f"the pipeline raised {whereabouts(failure.__cause__)}"
            if shard.journal:
                log.warning("shard %d: %s; recovering to find the record", shard.number, cause)
                self.holdings.gain([shard.number])
            else:
                self.holdings.halt(shard.number, cause)

    def _snapshot(self, busy_seconds: float) -> bool:
        """One shard at a time, since a snapshot is a second copy of the state. False if none."""
        shards = self.holdings.running.values()
        due = [shard for shard in shards if shard.journal and shard.journal.unsent]
        due = due or [shard for shard in shards if shard.snapshot_urgency() > 1]
        if due:
            pace = min(busy_seconds * _SNAPSHOT_BYTES_A_BUSY_SECOND, _MOST_SNAPSHOT_BYTES)
            # What takes Kafka more than a second might not fit in a transaction's timeout.
            size = SNAPSHOT_BYTES + min(pace, self._bytes_a_second)
            max(due, key=lambda shard: shard.journal.urgency if shard.journal else 0).snapshot(size)
        return bool(due)

    def _commit(
        self, outputs: dict[Shard, Output], on_commit: Callable[[Shard, Output], None]
    ) -> None:
        if self.membership.fence is None:
            return
        writes = [shard.writes(self._codecs) for shard in outputs]
        started = time.monotonic()
        result = self.committer.commit(writes, self.membership.fence)
        size = sum(len(record.data) for output in outputs.values() for record in output.journal)
        self._bytes_a_second = size / (time.monotonic() - started)
        if result is Result.TOO_LARGE:
            for shard in outputs:
                shard.cut_dead_letters()
        if result is Result.UNKNOWN:
            self.holdings.gain(shard.number for shard in outputs)
        if result is not Result.COMMITTED:
            time.sleep(_PAUSE_AFTER_AN_ABORT)
            return
        for shard, output in outputs.items():
            if cut := shard.committed():
                self._delete_before(shard.number, cut)
            on_commit(shard, output)

    def _delete_before(self, shard: int, offset: int) -> None:
        def deleted(future: Future[Any]) -> None:
            if error := future.exception():
                log.warning("shard %d: its old state was not deleted: %s", shard, error)

        cut = TopicPartition(self._placed_in.settings.state_topic, shard, offset)
        for future in self.watch.admin.delete_records([cut]).values():
            future.add_done_callback(deleted)
