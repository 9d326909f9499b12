"""The broker inside the Kafka client: enough for a demo, but it keeps no promise.

It holds 5 MiB a partition, in memory, and neither fences workers nor hides aborted records.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from confluent_kafka import Producer

from streamproc.kafka.topics import TIMEOUT


@contextmanager
def builtin_broker(topics: Iterable[str]) -> Iterator[str]:
    """The loopback address of a broker in this process, with these topics of four partitions."""
    with Producer({"test.mock.num.brokers": 1, "log_level": 4}) as host:
        # It takes no admin calls, but creates a topic that a producer asks about.
        for topic in topics:
            host.list_topics(topic, TIMEOUT)
        (broker,) = host.list_topics(timeout=TIMEOUT).brokers.values()
        yield f"{broker.host}:{broker.port}"
