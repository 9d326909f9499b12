"""The shards that a worker owns: recovering, running or halted."""

import logging
import math
import time
from collections import defaultdict
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from threading import Event
from typing import NamedTuple

from streamproc.errors import IncompatibleSettings, StreamprocError, Unavailable, whereabouts
from streamproc.kafka.clients import new_admin
from streamproc.kafka.state.journal import Journal
from streamproc.kafka.state.ledger import Ledger
from streamproc.kafka.state.reader import Cancelled
from streamproc.kafka.state.recovery import Recovered, recover
from streamproc.kafka.topology import Watch
from streamproc.kafka.worker.isolation import Suspicion
from streamproc.kafka.worker.membership import is_at_work
from streamproc.kafka.worker.shard import Shard
from streamproc.pipeline import Pipeline
from streamproc.rules import Rules
from streamproc.snapshot import Newer

_RECOVERIES_AT_ONCE = 4
_SECONDS_BEFORE_A_WARNING = 60
_RETRY_SECONDS = 0.5, 60.0
"""The first pause after a recovery has failed in an unforeseen way, and the longest."""

log = logging.getLogger(__name__)


class Setback(NamedTuple):
    """A recovery failed, but not in a way that says anything about the state."""

    cause: str
    pause: float
    retry_at: float


class Holdings:
    """Shards are recovered on other threads, so that those which run are not held up."""

    def __init__(self, watch: Watch, rules: Rules, *, durable: bool) -> None:
        self.running: dict[int, Shard] = {}
        self.recovering: dict[int, tuple[Future[Shard], Event]] = {}
        self.halted: dict[int, str] = {}
        """The cause, by shard."""
        self.setbacks: dict[int, Setback] = {}
        self.unfit: dict[int, IncompatibleSettings | Newer] = {}
        """Those of the halted shards whose state is whole, and which another worker might run."""
        self.changed = False
        """Whether `running` has changed since this was last cleared."""
        self._watch, self._rules, self._durable = watch, rules, durable
        self._suspicions: defaultdict[int, Suspicion] = defaultdict(Suspicion)
        self._pool = ThreadPoolExecutor(_RECOVERIES_AT_ONCE, "recovery")

    def vet(self, cancel: Event) -> None:
        """Before joining a group that is at work, raise what would halt the shards taken from it.

        A spare worker would otherwise look ready until it was the last one.
        """
        topology, admin = self._watch.topology, self._watch.admin
        if not self._durable or not is_at_work(admin, topology.settings):
            return
        try:
            for number in range(topology.shards):
                if recovered := recover(admin, topology.settings, number, (), cancel):
                    shard = Shard(number, topology, *recovered)
                    shard.configure(self._rules)
                    if shard.ledger.positions:  # One that has read nothing takes any settings.
                        return
        except (IncompatibleSettings, Newer):
            raise
        except Exception as error:  # Whoever is given the shard reports it.
            log.debug("the stored settings were not compared: %s", whereabouts(error))

    def gain(self, numbers: Iterable[int]) -> None:
        """Recover these shards. Whatever is in memory of them is dropped."""
        for number in list(numbers):
            self.lose([number])
            if number < self._watch.topology.shards:
                self._start(number)

    def lose(self, numbers: Iterable[int]) -> None:
        for number in list(numbers):
            self.changed |= self.running.pop(number, None) is not None
            for causes in (self.halted, self.setbacks, self.unfit):
                causes.pop(number, None)
            if recovery := self.recovering.pop(number, None):
                recovery[1].set()

    def halt(self, number: int, cause: str) -> None:
        self.lose([number])
        self.halted[number] = cause
        log.error("shard %d is halted: %s", number, cause, extra={"shard": number})

    def collect(self) -> None:
        """Start the shards whose recovery has ended, and try again those whose pause has."""
        for number, setback in self.setbacks.items():
            if number not in self.recovering and time.monotonic() > setback.retry_at:
                self._start(number)
        for number in [number for number, (job, _) in self.recovering.items() if job.done()]:
            try:
                shard = self.recovering.pop(number)[0].result()
            except (IncompatibleSettings, Newer) as error:
                self.halt(number, str(error))
                self.unfit[number] = type(error)(str(error))  # Its traceback holds the state.
            except Unavailable as error:
                self._postpone(number, str(error))
            except StreamprocError as error:
                self.halt(number, str(error))
            except Exception as error:
                self._postpone(number, whereabouts(error))
            else:
                self.setbacks.pop(number, None)
                shard.suspicion = self._suspicions[number]
                self.running[number], self.changed = shard, True
                seconds, roles = shard.recovery_seconds, "; ".join(shard.pipeline.roles())
                log.info("shard %d is running after %.1f s: %s", number, seconds, roles)

    def close(self) -> None:
        self.lose([*self.recovering])
        self._pool.shutdown(cancel_futures=True)

    def _start(self, number: int) -> None:
        cancel = Event()
        self.recovering[number] = self._pool.submit(self._load, number, cancel), cancel

    def _postpone(self, number: int, failure: str) -> None:
        first, longest = _RETRY_SECONDS
        pause = min(2 * self.setbacks[number].pause, longest) if number in self.setbacks else first
        cause = (
            f"the recovery of shard {number} failed with {failure}, and is tried again. Its state "
            "is untouched. If this lasts, check the worker's memory, and report it as a bug"
        )
        self.setbacks[number] = Setback(cause, pause, time.monotonic() + pause)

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
                f"{topology.shards} partitions, which Kafka cannot take back. Start afresh with "
                "`streamproc state reset`; then `streamproc state import` loads a backup"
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
        admin, pause = self._watch.admin, 0.05
        while not cancel.is_set():
            try:
                return recover(admin, topology.settings, number, own, cancel)
            except Unavailable as error:
                if time.monotonic() > warn_at:
                    log.warning("shard %d is still recovering: %s", number, error)
                    warn_at = math.inf
                cancel.wait(pause := min(2 * pause, 0.5))
                admin = new_admin(topology.settings)
        raise Cancelled
