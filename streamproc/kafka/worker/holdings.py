"""The shards that a worker owns: recovering, running or halted."""

import logging
import math
import time
from collections import defaultdict
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from threading import Event

from streamproc.errors import StreamprocError, Unavailable, whereabouts
from streamproc.kafka.state.journal import Journal
from streamproc.kafka.state.ledger import Ledger
from streamproc.kafka.state.reader import Cancelled
from streamproc.kafka.state.recovery import Recovered, recover
from streamproc.kafka.topology import Watch
from streamproc.kafka.worker.isolation import Suspicion
from streamproc.kafka.worker.shard import Shard
from streamproc.pipeline import Pipeline
from streamproc.rules import Rules

_RECOVERIES_AT_ONCE = 4
_SECONDS_BEFORE_A_WARNING = 60
_WAY_OUT = "stop the workers and run `streamproc state reset`"

log = logging.getLogger(__name__)


class Holdings:
    """Shards are recovered on other threads, so that those which run are not held up."""

    def __init__(self, watch: Watch, rules: Rules, *, durable: bool) -> None:
        self.running: dict[int, Shard] = {}
        self.recovering: dict[int, tuple[Future[Shard], Event]] = {}
        self.halted: dict[int, str] = {}
        """The cause, by shard."""
        self.changed = False
        """Whether `running` has changed since this was last cleared."""
        self._watch, self._rules, self._durable = watch, rules, durable
        self._suspicions: defaultdict[int, Suspicion] = defaultdict(Suspicion)
        self._pool = ThreadPoolExecutor(_RECOVERIES_AT_ONCE, "recovery")

    def gain(self, numbers: Iterable[int]) -> None:
        """Recover these shards. Whatever is in memory of them is dropped."""
        for number in list(numbers):
            self.lose([number])
            if number < self._watch.topology.shards:
                cancel = Event()
                self.recovering[number] = self._pool.submit(self._load, number, cancel), cancel

    def lose(self, numbers: Iterable[int]) -> None:
        for number in list(numbers):
            self.changed |= self.running.pop(number, None) is not None
            self.halted.pop(number, None)
            if recovery := self.recovering.pop(number, None):
                recovery[1].set()

    def halt(self, number: int, cause: str) -> None:
        self.lose([number])
        self.halted[number] = cause
        log.error("shard %d is halted: %s", number, cause, extra={"shard": number})

    def collect(self) -> None:
        """Start the shards whose recovery has ended."""
        for number in [number for number, (job, _) in self.recovering.items() if job.done()]:
            try:
                shard = self.recovering.pop(number)[0].result()
            except StreamprocError as error:
                self.halt(number, str(error))
            except Exception as error:
                cause = f"its recovery failed with {whereabouts(error)}"
                self.halt(number, f"{cause}. If a restart does not help, {_WAY_OUT}")
            else:
                shard.suspicion = self._suspicions[number]
                self.running[number], self.changed = shard, True
                seconds, roles = shard.recovery_seconds, "; ".join(shard.pipeline.roles())
                log.info("shard %d is running after %.1f s: %s", number, seconds, roles)

    def close(self) -> None:
        self.lose([*self.recovering])
        self._pool.shutdown(cancel_futures=True)

    def _load(self, number: int, cancel: Event) -> Shard:
        started, topology = time.monotonic(), self._watch.topology
        if recovered := self._durable and self._recover(number, cancel):
            shard = Shard(number, topology, *recovered)
        else:
            journal = Journal(topology.settings.signing_key) if self._durable else None
            shard = Shard(number, topology, Pipeline(self._rules), Ledger(topology.shards), journal)
        if shard.ledger.shards != topology.shards:
            raise StreamprocError(
                f"it is one of {shard.ledger.shards}, but the state topic has been given "
                f"{topology.shards} partitions. Start afresh with `streamproc state reset`"
            )
        shard.configure(self._rules)
        if shard.journal and not recovered:
            shard.snapshot(math.inf)
        shard.recovery_seconds = time.monotonic() - started
        return shard

    def _recover(self, number: int, cancel: Event) -> Recovered | None:
        topology = self._watch.topology
        own = [*topology.features(number), *topology.own_labels(number)]
        warn_at = time.monotonic() + _SECONDS_BEFORE_A_WARNING
        while not cancel.is_set():
            try:
                return recover(self._watch.admin, topology.settings, number, own, cancel)
            except Unavailable as error:
                if time.monotonic() > warn_at:
                    log.warning("shard %d is still recovering: %s", number, error)
                    warn_at = math.inf
                cancel.wait(0.1)
        raise Cancelled
