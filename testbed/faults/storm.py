"""Starting workers and striking them."""

import multiprocessing
import os
import random
import time
from collections import Counter
from contextlib import suppress
from signal import SIGCONT, SIGKILL, SIGSTOP, SIGTERM, SIGUSR1
from typing import Any, NamedTuple

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from testbed.app import wait_for
from testbed.faults import victim
from testbed.faults.victim import Moment

SHORT_TIMEOUTS = {
    "session.timeout.ms": 1500,
    "heartbeat.interval.ms": 200,
    "transaction.timeout.ms": 4000,
}
"""A fault is then over in a few seconds. The broker must allow so short a session."""
SECONDS_TO_STOP = 10
_PATIENCE = 300
_ROUNDS_A_FAULT = 40

_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload(["testbed.faults.preload"])


class Fault(NamedTuple):
    kind: str
    """The name of a method of `Storm`."""
    moment: Moment = Moment.AT_RANDOM


EVERY_FAULT = (
    *(Fault(kind, moment) for kind in ("kill", "pause") for moment in Moment),
    *(Fault(kind) for kind in ("terminate", "join", "leave")),
)
RESTART = Fault("restart_broker")


class Broken(Exception):
    """The workers did something after which there is no point in going on."""


class Worker(NamedTuple):
    name: str
    process: Any
    slate: victim.Slate


class Storm:
    """Workers on a `Backlog`. Their logs go to `folder`. Each calls `sabotage` as it starts."""

    def __init__(self, backlog, folder, seed, broker=None, properties=None, sabotage=None):
        self.struck = Counter()
        self.slowest_stop = 0.0
        self.outage = (0, 3)
        """The least and the most seconds for which a killed broker stays down."""
        self._backlog, self._app, self._folder, self._broker = backlog, backlog.app, folder, broker
        self._properties, self._sabotage = properties or {}, sabotage
        self._random = random.Random(seed)
        self._board = _forks.RawValue(victim.Board)
        self._workers, self._started = [], []
        self._faults_left = 0

    def run(self, plan):
        """Strike with each fault in turn, let the workers finish, and return the violations."""
        try:
            for done, fault in enumerate(plan):
                self._faults_left = len(plan) - done
                self._ration()
                while len(self._workers) < 2:
                    self._start()
                getattr(self, fault.kind)(*([fault.moment] if fault.moment else []))
                self.struck[fault] += 1
                if self._random.random() < 0.3:  # Otherwise the next fault overlaps this one.
                    self._await_every_shard()
            self._faults_left, self._board.pace = 0, victim.UNTHROTTLED
            self._until("the end of the backlog", lambda: self._reached() == self._backlog.ends)
            for worker in list(self._workers):
                self._stop(worker)
            failures = []
        except Broken as failure:
            failures = [str(failure)]
        finally:
            for worker in self._started:
                worker.process.kill()
                worker.process.join()
        return [*failures, *self._backlog.violations()]

    def kill(self, moment=Moment.AT_RANDOM):
        self._strike(SIGKILL, moment).process.join()

    def pause(self, moment=Moment.AT_RANDOM):
        """SIGSTOP until Kafka has put the worker out of its group, then SIGCONT."""
        worker = self._strike(SIGSTOP, moment)
        self._until("a paused worker's session to end", lambda: self._has_left(worker))
        # It wakes either while its transaction may still commit, or after others have moved on.
        if moment is Moment.BEFORE_A_TRANSACTION or self._random.random() < 0.5:
            self._await_every_shard()
        else:
            time.sleep(self._random.uniform(0, 1))
        os.kill(worker.process.pid, SIGCONT)
        self._workers.append(worker)
        self._await_commit([worker])

    def terminate(self):
        self._stop(self._busy_worker())
        self._start()

    def join(self):
        if len(self._workers) >= victim.SHARDS:
            self._stop(self._busy_worker())
        self._busy_worker()
        self._await_commit([self._start()])

    def leave(self):
        self._stop(self._busy_worker())

    def restart_broker(self):
        self._busy_worker()
        self._broker.kill()
        time.sleep(self._random.uniform(*self.outage))
        self._broker.start()
        # The old client may wait for ever for the coordinator that it knew.
        self._app.admin = AdminClient({"bootstrap.servers": self._broker.address, "log_level": 0})

    def _start(self, signal=0, moment=Moment.AT_RANDOM):
        name, slate = f"worker-{len(self._started)}", _forks.RawValue(victim.Slate)
        slate.signal, slate.moment = signal, moment
        flags = [*self._app.flags, *(f"--{k}={v}" for k, v in self._app.overrides.items())]
        properties = {**self._properties, "client.id": name}
        arguments = flags, properties, self._board, slate, self._folder / name, self._sabotage
        process = _forks.Process(target=victim.work, args=arguments, daemon=True)
        worker = Worker(name, process, slate)
        worker.process.start()
        self._started.append(worker)
        self._workers.append(worker)
        return worker

    def _stop(self, worker):
        self._workers.remove(worker)
        started = time.monotonic()
        os.kill(worker.process.pid, SIGTERM)
        worker.process.join(SECONDS_TO_STOP)
        self.slowest_stop = max(self.slowest_stop, time.monotonic() - started)
        if worker.process.exitcode != 0:
            raise Broken(f"after SIGTERM, {self._ending(worker)}")

    def _strike(self, signal, moment):
        """Return a worker that `signal` has reached at `moment`. It no longer counts as working."""
        if moment is Moment.MID_RECOVERY:
            if len(self._workers) >= victim.SHARDS:
                self._stop(self._busy_worker())
            self._await_every_shard()
            worker = self._start(signal, moment)
        else:
            worker = self._busy_worker()
            worker.slate.signal, worker.slate.moment = signal, moment
        self._workers.remove(worker)
        if moment is Moment.AT_RANDOM:
            os.kill(worker.process.pid, signal)
        self._until(f"the moment {moment.name}", lambda: not worker.slate.moment)
        return worker

    def _busy_worker(self):
        """One that has just committed, at a random point of its next round."""
        worker = self._await_commit(self._random.sample(self._workers, len(self._workers)))
        time.sleep(self._random.uniform(0, victim.ROUND_SECONDS))
        return worker

    def _await_commit(self, workers):
        before = [(worker, worker.slate.commits) for worker in workers]
        return self._until(
            "a commit", lambda: next((w for w, count in before if w.slate.commits > count), None)
        )

    def _await_every_shard(self):
        before = self._reached()
        self._until(
            "every shard to move on",
            lambda: all(now > then for now, then in zip(self._reached(), before, strict=True)),
        )

    def _has_left(self, worker):
        group = self._app.names["app"]
        with suppress(KafkaException):
            found = self._app.admin.describe_consumer_groups([group], request_timeout=5)
            return all(each.client_id != worker.name for each in found[group].result().members)

    def _reached(self):
        return list(self._board.progress)

    def _ration(self):
        """Slow the workers so that the last fault, too, finds every shard with work to do."""
        left = min(end - at for end, at in zip(self._backlog.ends, self._reached(), strict=True))
        if not left:
            raise Broken("the backlog ran out before the faults did")
        self._board.pace = max(left // (self._faults_left + 2) // _ROUNDS_A_FAULT, 2)

    def _until(self, what, condition):
        def checked():
            if self._board.is_halted:
                raise Broken("a shard halted")
            for worker in self._workers:
                if not worker.process.is_alive():
                    raise Broken(f"unasked, {self._ending(worker)}")
            if self._faults_left:
                self._ration()
            return condition()

        try:
            return wait_for(checked, _PATIENCE)
        except TimeoutError:
            for worker in self._workers:
                os.kill(worker.process.pid, SIGUSR1)  # It logs where each thread stands.
            time.sleep(1)
            raise Broken(f"waited {_PATIENCE} s for {what}") from None

    def _ending(self, worker):
        log = (self._folder / worker.name).read_text()[-2000:]
        return f"{worker.name} has exit code {worker.process.exitcode}:\n{log}"
