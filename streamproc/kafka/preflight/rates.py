"""How fast events and labels come."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
from confluent_kafka import Consumer, Message, TopicPartition

from streamproc.kafka.preflight.sample import stamps
from streamproc.kafka.spans import Span
from streamproc.kafka.topics import TIMEOUT

PERIOD = 600_000
"""Milliseconds. A busy topic's rate is taken over this long, since a sample spans a moment."""
_LASTING = 60_000


class Rate(NamedTuple):
    per_second: float
    is_lasting: bool
    """If not, the topic holds only a burst, which may be a bulk load."""


def rate_of(consumer: Consumer, spans: list[Span], newest: list[Message], rows: int) -> Rate:
    """The rows a second of a topic, whose `newest` messages hold so many `rows`."""
    if not newest:
        return Rate(0, False)
    by_partition: dict[object, list[Message]] = defaultdict(list)
    for message in newest:
        by_partition[message.topic(), message.partition()].append(message)
    # The tenth at each end is left out, where stragglers would stretch it.
    first, last = np.quantile(stamps(newest), [0.1, 0.9]).tolist()
    if last - first < _LASTING:
        before, after = (_offsets(consumer, spans, int(at)) for at in (last - PERIOD, last))
        if before > sum(span.start for span in spans):
            # Transaction markers take up offsets too.
            offsets = sum(np.ptp([m.offset() or 0 for m in ms]) + 1 for ms in by_partition.values())
            return Rate(float((after - before) * rows / offsets * 1000 / PERIOD), True)
    messages = sum(
        0.8 * (len(each) - 1) / max(float(np.ptp(np.quantile(stamps(each), [0.1, 0.9]))), 1)
        for each in by_partition.values()
    )
    return Rate(1000 * messages * rows / len(newest), last - first >= _LASTING)


def _offsets(consumer: Consumer, spans: list[Span], time: int) -> int:
    """The sum, over the partitions, of the first offset that is stamped `time` or later."""
    asked = [TopicPartition(span.topic, span.partition, max(time, 0)) for span in spans]
    found = {
        (at.topic, at.partition): at.offset for at in consumer.offsets_for_times(asked, TIMEOUT)
    }
    return sum(span.end if found[span[:2]] < 0 else found[span[:2]] for span in spans)
