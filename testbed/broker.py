"""A throwaway Apache Kafka on loopback. `python -m testbed.broker [PORT]` runs one."""

import base64
import fcntl
import os
import random
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

VERSION = "4.1.2"
CACHE = Path(__file__).parent.parent / ".cache"
SINGLE_NODE = {
    "offsets.topic.replication.factor": 1,
    "offsets.topic.num.partitions": 2,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "transaction.state.log.num.partitions": 2,
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 1000,
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 1000,
}
_QUICK_RESTARTS = {"broker.session.timeout.ms": 4000, "broker.heartbeat.interval.ms": 500}


_PORTS = iter(random.SystemRandom().sample(range(20_000, 32_000), 12_000))


class NoBroker(Exception):
    pass


def free_port():
    """Never the same one twice, and none that the system may give to an outgoing connection."""
    for port in _PORTS:
        with suppress(OSError), socket.socket() as probe:
            probe.bind(("127.0.0.1", port))
            return port
    raise NoBroker("no port is free")


def from_maven(name, *goal):
    """A folder in the cache, which a goal of Maven fills the first time."""
    folder = CACHE / name
    if not (shutil.which("java") and (folder.exists() or shutil.which("mvn"))):
        raise NoBroker(
            "Apache Kafka is needed. Install Java 17 or later and Maven (on Debian: apt-get "
            "install default-jre-headless maven), or start Docker, or set TEST_KAFKA_BROKERS. "
            "Tests of restarts, security and registries need Java and Maven in any case."
        )
    CACHE.mkdir(exist_ok=True)
    with (CACHE / "maven.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            partial = CACHE / f"{name}-partial"
            pom = Path(__file__).with_name("pom.xml")
            goal = [*goal, f"-DoutputDirectory={partial}"]
            subprocess.run(["mvn", "--quiet", "--batch-mode", "-f", pom, *goal], check=True)
            partial.rename(folder)
    return folder


def jars():
    """Apache Kafka's class path."""
    return f"{from_maven(f'kafka-{VERSION}', 'dependency:copy-dependencies')}/*"


def wait_until_up(address, gone=lambda: False):
    admin = AdminClient({"bootstrap.servers": address, "log_level": 0})
    deadline = time.monotonic() + 600
    while time.monotonic() < deadline and not gone():
        with suppress(KafkaException):
            if admin.list_topics(timeout=1).brokers:
                return True
        time.sleep(0.1)
    return False


class Quorum(NamedTuple):
    cluster: str
    ports: dict[int, int]
    """Each node's port as a controller."""

    @classmethod
    def of(cls, nodes):
        cluster = "k" + base64.urlsafe_b64encode(uuid.uuid4().bytes).decode()[1:22]
        return cls(cluster, {node: free_port() for node in range(1, nodes + 1)})

    @property
    def voters(self):
        return ",".join(f"{node}@127.0.0.1:{port}" for node, port in self.ports.items())


class JarBroker:
    """One KRaft node in a child process, which can be killed and started again.

    `listeners` adds to the plain one, as {name: (port, protocol)}; `properties` to its settings.
    It is a cluster of its own, with short timeouts, unless it is given a `quorum` to be `node` of.
    """

    def __init__(self, port=None, listeners=None, properties=None, quorum=None, node=1):
        is_alone, quorum = quorum is None, quorum or Quorum.of(1)
        self.node, self._cluster = node, quorum.cluster
        self.port = port or free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.java = ["java", "-Xmx1g", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]
        self.java += ["-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", jars()]
        self.folder = Path(tempfile.mkdtemp(prefix="kafka-"))
        self.config = self.folder / "server.properties"
        self.log = self.folder / "broker.log"
        self.process = None
        controller = quorum.ports[node]
        every = {"PLAINTEXT": (self.port, "PLAINTEXT"), "CONTROLLER": (controller, "PLAINTEXT")}
        every |= listeners or {}
        settings = {
            "process.roles": "broker,controller",
            "node.id": node,
            "controller.quorum.voters": quorum.voters,
            "controller.listener.names": "CONTROLLER",
            "inter.broker.listener.name": "PLAINTEXT",
            "listeners": ",".join(f"{n}://127.0.0.1:{p}" for n, (p, _) in every.items()),
            "listener.security.protocol.map": ",".join(f"{n}:{p}" for n, (_, p) in every.items()),
            "log.dirs": self.folder / "data",
            **(SINGLE_NODE | _QUICK_RESTARTS if is_alone else {}),
            **(properties or {}),
        }
        self.config.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))

    def __enter__(self):
        try:
            self.erase()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self.folder)

    def erase(self):
        """Give it an empty disk."""
        shutil.rmtree(self.folder / "data", ignore_errors=True)
        command = [*self.java, "kafka.tools.StorageTool", "format", "-t", self._cluster]
        subprocess.run([*command, "-c", self.config], check=True, stdout=subprocess.DEVNULL)

    def start(self):
        with self.log.open("a") as log:
            command = [*self.java, "kafka.Kafka", self.config]
            self.process = subprocess.Popen(command, stdout=log, stderr=log)
        if not wait_until_up(self.address, gone=lambda: self.process.poll() is not None):
            raise NoBroker(f"Apache Kafka did not start:\n{self.log.read_text()[-3000:]}")

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def stop(self):
        """Gracefully: it hands its partitions over first."""
        self.process.terminate()
        self.process.wait(120)


@contextmanager
def cluster(nodes=3):
    """Brokers by node ID. Beyond their addresses and folders, they have Kafka's own defaults."""
    quorum = Quorum.of(nodes)
    with ExitStack() as stack, ThreadPoolExecutor(nodes) as pool:
        brokers = {node: stack.push(JarBroker(quorum=quorum, node=node)) for node in quorum.ports}
        for step in (JarBroker.erase, JarBroker.start):  # None starts without a majority.
            list(pool.map(step, brokers.values()))
        yield brokers


def docker_runs():
    return bool(shutil.which("docker")) and (
        subprocess.run(["docker", "info"], capture_output=True).returncode == 0
    )


@contextmanager
def container_broker(port):
    from testcontainers.core.container import DockerContainer

    address = f"127.0.0.1:{port}"
    settings = {
        "process.roles": "broker,controller",
        "node.id": 1,
        "controller.quorum.voters": "1@localhost:9093",
        "controller.listener.names": "CONTROLLER",
        "inter.broker.listener.name": "INSIDE",
        "listeners": "OUTSIDE://:9092,CONTROLLER://:9093,INSIDE://:9094",
        "advertised.listeners": f"OUTSIDE://{address},INSIDE://localhost:9094",
        "listener.security.protocol.map": "OUTSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT,INSIDE:PLAINTEXT",
        **SINGLE_NODE,
    }
    container = DockerContainer(f"apache/kafka:{VERSION}")
    container.with_bind_ports(9092, ("127.0.0.1", port))
    for name, value in settings.items():
        container.with_env("KAFKA_" + name.upper().replace(".", "_"), str(value))
    with container:
        if not wait_until_up(address):
            raise NoBroker("Apache Kafka's container did not start")
        yield address


@contextmanager
def new_broker(port=None):
    """The address of a new broker: in a container where Docker runs, else from the jars."""
    if docker_runs():
        with container_broker(port or free_port()) as address:
            yield address
    else:
        with JarBroker(port) as broker:
            yield broker.address


@contextmanager
def any_broker():
    """The address in `TEST_KAFKA_BROKERS`, or else that of a new broker."""
    if address := os.environ.get("TEST_KAFKA_BROKERS"):
        yield address
    else:
        with new_broker() as address:
            yield address


def main():
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    port = int(sys.argv[1]) if len(sys.argv) > 1 else 9092
    try:
        with socket.create_server(("127.0.0.1", port)):
            pass
        with suppress(KeyboardInterrupt), new_broker(port) as address:
            print(
                f"Apache Kafka {VERSION} is on {address}. Ctrl-C stops and erases it.", flush=True
            )
            signal.pause()
    except (NoBroker, OSError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
