"""Striking a cluster's brokers under two workers that have live traffic."""

import subprocess
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from threading import Event, Thread
from typing import NamedTuple

from confluent_kafka import OFFSET_END, Consumer, KafkaException, TopicPartition

from streamproc.kafka import topics
from streamproc.kafka.clients import new_admin
from testbed.app import App, wait_for
from testbed.broker import free_port
from testbed.faults.live import EVENTS_A_SECOND, LiveTraffic
from testbed.faults.storm import SECONDS_TO_STOP, Broken
from testbed.prometheus import get

MOST_WAIT = 25
"""Seconds that an event may wait for its prediction."""
PARTITIONS = 3
TRANSACTIONS = "__transaction_state"
_PATIENCE = 120
_SECONDS_TO_START = 600
_PROBE_SECONDS = 0.25


class Outage(NamedTuple):
    kind: str
    """The name of a method of `Outages`."""
    role: str | None = None
    """That of the broker to strike: "group" or "transaction" coordinator, or a topic's leader."""


ROLES = ("features", "labels", "predictions", "state", "group", "transaction")
ROLLING_RESTART = Outage("restart_all")
EVERY_OUTAGE = (
    *(Outage("crash", role) for role in ROLES),
    ROLLING_RESTART,
    Outage("lose_disk", "state"),
)


class Effect(NamedTuple):
    outage: Outage
    longest_wait: float
    """Of any event for its prediction, in seconds."""
    unready: float
    """The most seconds for which a worker's /readyz failed."""


class Outages:
    """`brokers` are a `cluster`'s. The workers get only `settings`, and log to `folder`."""

    def __init__(self, brokers, folder, seed=0, **settings):
        self.effects = []
        self._brokers, self._folder = brokers, folder
        self._flags = [f"--{name}={value}" for name, value in settings.items() if value]
        self.app = App(",".join(each.address for each in brokers.values()), 0)
        self.app.overrides = settings
        self.traffic = LiveTraffic(self.app, seed)
        self._workers = {}
        self._reasons, self._unready = {}, {}

    def run(self, plan):
        """Strike with each outage in turn, and return the violations."""
        self._until("every broker", lambda: len(self._metadata().brokers) == len(self._brokers))
        for topic in (self.app.features, self.app.labels):
            topics.create(self.app.admin, topic, PARTITIONS, replicas=len(self._brokers))
        try:
            with self._working(), self.traffic.flowing():
                self._await_predictions()
                for outage in plan:
                    self._measure(outage)
            self.app.admin = self._admin()
            self.app.run()  # For the last second's records.
            failures = []
        except Broken as failure:
            self.app.admin, failures = self._admin(), [str(failure)]
        failures += [
            f"{effect.outage} kept an event waiting for {effect.longest_wait:.0f} s"
            for effect in self.effects
            if effect.longest_wait > MOST_WAIT
        ]
        return [*failures, *self.traffic.violations()]

    def crash(self, role):
        """kill -9. The broker stays down until predictions go on without it."""
        self._kill(role).start()

    def lose_disk(self, role):
        broker = self._kill(role)
        broker.erase()
        broker.start()

    def restart_all(self):
        for broker in self._brokers.values():
            broker.stop()
            self._await_predictions()
            broker.start()
            self._await_replicas()

    def _measure(self, outage):
        self._until("the workers to be ready", lambda: not any(self._reasons.values()))
        first, self._unready = self.traffic.events, dict.fromkeys(self._workers, 0.0)
        getattr(self, outage.kind)(*filter(None, [outage.role]))
        self._await_replicas()
        last = self._await_predictions()
        wait = self.traffic.longest_wait(range(max(first - EVENTS_A_SECOND, 0), last))
        self.effects.append(Effect(outage, wait, max(self._unready.values())))

    def _kill(self, role):
        broker = self._brokers[self._until(f"a broker for {role}", lambda: self._node(role))]
        broker.kill()
        self._until("a broker to be given up", lambda: broker.node not in self._metadata().brokers)
        self._await_predictions()
        return broker

    def _node(self, role):
        settings, admin = self.app.settings(), self._admin()
        if role == "group":
            asked = admin.describe_consumer_groups([settings.app], request_timeout=5)
            return asked[settings.app].result().coordinator.id
        if role == "transaction":
            topic, partition = TRANSACTIONS, self._transactions_partition()
        else:
            topic, partition = f"{settings.app}-{role}", 0
        return self._metadata().topics[topic].partitions[partition].leader

    def _transactions_partition(self):
        """Only the workers have transactions, so the next record there is of theirs."""
        with closing(transaction_log(self.app.names["brokers"])) as consumer:
            return self._until("a transaction", lambda: consumer.consume(1, 0.1))[0].partition()

    def _await_predictions(self):
        """Of every event so far and of the next second's, which go to every partition."""
        count = self.traffic.events + EVENTS_A_SECOND
        self._until("predictions", lambda: self.traffic.are_predicted(range(count)))
        return count

    def _await_replicas(self):
        def are_in_sync():
            time.sleep(0.2)
            partitions = (each.partitions.values() for each in self._metadata().topics.values())
            return all(len(each.isrs) == len(self._brokers) for some in partitions for each in some)

        self._until("every replica to be in sync", are_in_sync, _SECONDS_TO_START)

    def _admin(self):
        alive = [each.address for each in self._brokers.values() if each.process.poll() is None]
        return new_admin(self.app.settings(brokers=",".join(alive)))

    def _metadata(self):
        time.sleep(0.1)
        return self._admin().list_topics(timeout=5)

    @contextmanager
    def _working(self):
        with ExitStack() as stack:
            for number in range(2):
                port = free_port()
                log = stack.enter_context((self._folder / f"worker-{number}").open("w"))
                command = self.app.command("run", *self._flags, f"--metrics-port={port}")
                self._workers[port] = stack.enter_context(subprocess.Popen(command, stderr=log))
                self._reasons[port] = "starting"
                stack.callback(self._workers[port].kill)
            stop = Event()
            prober = Thread(target=self._probe, args=[stop])
            prober.start()
            stack.callback(prober.join)
            stack.callback(stop.set)
            self._until(
                "the workers to start", lambda: not any(self._reasons.values()), _SECONDS_TO_START
            )
            yield
            for worker in self._workers.values():
                worker.terminate()
            if any(worker.wait(SECONDS_TO_STOP) for worker in self._workers.values()):
                raise Broken("after SIGTERM, a worker's exit code is not 0")

    def _probe(self, stop):
        while not stop.wait(_PROBE_SECONDS):
            for port in self._workers:
                with suppress(OSError):
                    status, text = get(f"http://127.0.0.1:{port}/readyz")
                    self._reasons[port] = "" if status == 200 else text
                    if status != 200 and port in self._unready:
                        self._unready[port] += _PROBE_SECONDS

    def _until(self, what, condition, seconds=_PATIENCE):
        def checked():
            for number, (port, worker) in enumerate(self._workers.items()):
                if "halted" in self._reasons[port] or worker.poll() is not None:
                    log = (self._folder / f"worker-{number}").read_text()[-2000:]
                    raise Broken(f"worker {number} has halted a shard, or exited:\n{log}")
            with suppress(KafkaException):
                return condition()

        try:
            return wait_for(checked, seconds)
        except TimeoutError:
            raise Broken(f"waited {seconds} s for {what}: {self._reasons}") from None


def transaction_log(brokers):
    """A consumer of what the coordinators record from now on. Keys hold the transactional IDs."""
    config = {"bootstrap.servers": brokers, "group.id": "log", "enable.auto.commit": False}
    consumer = Consumer(config | {"log_level": 0})
    partitions = consumer.list_topics(TRANSACTIONS, 10).topics[TRANSACTIONS].partitions
    consumer.assign([TopicPartition(TRANSACTIONS, each, OFFSET_END) for each in partitions])
    return consumer
