"""Accuracy through Kafka: one partition against twelve, keyed by ID, with default settings.

The producer is a plain one. It names no stream, sends no header, and stamps records by its own
clock, so their timestamps are all that the worker has to put them in order.
"""

import csv
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from random import Random
from statistics import mean
from typing import NamedTuple

import orjson
from confluent_kafka import Producer

from benchmarks import streams
from benchmarks.markdown import table
from benchmarks.runs import Runs
from streamproc.records.values import cell
from testbed.app import App
from testbed.broker import any_broker

PARTITIONS = 12
TRAFFIC = {
    "1,000 a second, random IDs": (1000, True),
    "10,000 a second, counted IDs": (10_000, False),
    "Unpaced, counted IDs": (None, False),
    "Unpaced, random IDs": (None, True),
}
"""The `rate` and `random_ids` of each column."""


class Sent(NamedTuple):
    """`accuracy` is in percent, and `rate` is the events a second that the producer reached."""

    accuracy: float
    rate: float


def through_kafka(
    brokers: str,
    file: Path,
    partitions: int,
    rate: float | None = None,
    random_ids: bool = False,
    backdated: bool = False,
) -> Sent:
    """Send a CSV file whose last column is the label, and score what a new app publishes.

    `rate` is in events a second. Without one, they go as fast as the producer takes them. If
    `backdated`, they also do, but bear the timestamps of that rate, so that every run is the same.
    """
    with file.open(newline="") as text:
        names, *rows = csv.reader(text)
    draw = Random(0).randbytes
    ids = [draw(16).hex() if random_ids else f"e{number}" for number in range(len(rows))]
    app = App(brokers, partitions, model="blend", shards=None)
    seconds = _send(app, [*_records(names, rows, ids)], rate, backdated)
    app.run()
    published = {each["id"]: each["label"] for each in app.predictions()}
    hits = [published[key] == row[-1] for key, row in zip(ids, rows, strict=True)]
    return Sent(100 * mean(hits[streams.WARMUP :]), len(rows) / seconds)


def _records(
    names: Sequence[str], rows: Sequence[Sequence[str]], ids: Sequence[str]
) -> Iterator[tuple[bool, str, bytes]]:
    for number, is_label in streams.schedule(len(rows)):
        *features, label = rows[number]
        fields = [("label", label)] if is_label else zip(names, map(cell, features), strict=False)
        yield is_label, ids[number], orjson.dumps({"id": ids[number], **dict(fields)})


def _send(
    app: App, records: Sequence[tuple[bool, str, bytes]], rate: float | None, backdated: bool
) -> float:
    """The seconds that it took to hand every record to the producer."""
    room = {"queue.buffering.max.messages": len(records)}
    producer = Producer({"bootstrap.servers": app.names["brokers"], **room})
    topics = app.features, app.labels
    started = due = time.monotonic()
    first, events = int(time.time() - 3600) * 1000, 0
    for is_label, key, value in records:
        events += not is_label
        if rate and not (is_label or backdated):
            # After a stall it does not catch up, as that would be a burst at another rate.
            while (now := time.monotonic()) < due:
                pass
            due = now + 1 / rate
        stamp = first + int(events * 1000 / rate) if rate and backdated else 0  # 0 means now.
        producer.produce(topics[is_label], value, key, timestamp=stamp)
    seconds = time.monotonic() - started
    if producer.flush(60):
        raise TimeoutError("the broker did not take every record")
    return seconds


def compared(runs: Runs, names: Sequence[str] = streams.NAMES) -> str:
    rows, fastest = [], []
    with any_broker() as brokers:
        for name in names:
            file = streams.path(runs.data, name)
            one = through_kafka(brokers, file, 1).accuracy
            spread = [through_kafka(brokers, file, PARTITIONS, *each) for each in TRAFFIC.values()]
            rows.append([name, one, *(each.accuracy - one for each in spread)])
            fastest.append(spread[-1].rate)
    rows.append(["**Mean**", *map(mean, [*zip(*rows, strict=True)][1:])])
    shown = [[name, one, *map(_change, changes)] for name, one, *changes in rows]
    return (
        f"{table(['Stream', 'One partition', *TRAFFIC], shown)}\n\n- Unpaced, the producer sent "
        f"{min(fastest):,.0f} to {max(fastest):,.0f} events a second."
    )


def _change(points: float) -> str:
    return f"**{points:+z.2f}**" if points < -1 else f"{points:+z.2f}"


def main() -> None:
    parser = streams.parser(__doc__)
    parser.add_argument("--stream", action="append", choices=streams.NAMES, help="default: all")
    arguments = parser.parse_args()
    print(compared(Runs(arguments.data, 1), arguments.stream or streams.NAMES))


if __name__ == "__main__":
    main()
