"""Events and their late labels, as the messages that every job is given."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import orjson

from testbed.app import App


class Size(NamedTuple):
    """The defaults are the usual size. The delay is in events."""

    events: int = 60_000
    features: int = 8
    classes: int = 2
    streams: int = 4
    shards: int = 1
    delay: int = 1000
    strangers: int = 0
    """For each label, so many more whose events went to other workers."""
    copartitioned: bool = False


class Traffic(NamedTuple):
    size: Size
    x: np.ndarray
    y: np.ndarray

    def messages(self) -> Iterator[tuple[bool, str, bytes]]:
        """In order of release: whether it is a label, its key, and its value."""
        events, delay = self.size.events, self.size.delay
        names = [f"x{column}" for column in range(self.size.features)]
        for row in range(events + delay):
            if row < events:
                event = {"id": str(row), "stream": f"s{row % self.size.streams}"}
                event.update(zip(names, self.x[row].tolist(), strict=True))
                yield False, event["id"], orjson.dumps(event)
            if row >= delay:
                label = {"id": str(row - delay), "label": f"c{self.y[row - delay]}"}
                yield True, label["id"], orjson.dumps(label)
                for stranger in range(self.size.strangers):
                    key = f"{stranger}-{label['id']}"
                    yield True, key, orjson.dumps(label | {"id": key})


def generated(size: Size) -> Traffic:
    """Overlapping clusters, three a class, that circle slowly."""
    generator = np.random.default_rng(20)
    clusters = 3 * size.classes
    spread = 2 / np.sqrt(size.features)
    centre, first, second = generator.normal(scale=spread, size=(3, clusters, size.features))
    cluster = generator.integers(clusters, size=size.events)
    angle = np.arange(size.events)[:, None] * 2 * np.pi / 200_000
    x = centre[cluster] + np.cos(angle) * first[cluster] + np.sin(angle) * second[cluster]
    x += generator.normal(size=x.shape)
    return Traffic(size, x.round(4), cluster % size.classes)


def recorded(x: np.ndarray, y: np.ndarray) -> Traffic:
    return Traffic(Size(*x.shape, classes=int(y.max()) + 1, streams=1), x, y)


@contextmanager
def new_app(brokers: str, partitions: int = 1) -> Iterator[App]:
    """Empty input topics. They are deleted afterwards, with all that are named after the app."""
    app = App(brokers, partitions)
    try:
        yield app
    finally:
        ours = [name for name in app.admin.list_topics().topics if app.names["app"] in name]
        for deletion in app.admin.delete_topics(ours).values():
            deletion.result()


@contextmanager
def backlog(brokers: str, traffic: Traffic) -> Iterator[App]:
    """An app whose inputs hold all of `traffic`."""
    with new_app(brokers, traffic.size.shards) as app:
        topics = app.features, app.labels
        app.send((topics[kind], value, {"key": key}) for kind, key, value in traffic.messages())
        yield app
