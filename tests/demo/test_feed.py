from threading import Event

import orjson

from streamproc.demo.feed import Feed
from testbed.app import App


def test_a_feed_sends_its_rate_and_its_labels_name_its_events(brokers):
    app = App(brokers)
    feed = Feed(app.settings(), 1000, delay=0.05, drift_every=60)
    feed.run(Event(), seconds=0.25)
    events, labels = (
        [orjson.loads(message.value())["id"] for message in app.read(topic)]
        for topic in (app.features, app.labels)
    )
    assert (len(set(events)), len(labels)) == (250, feed.labels)
    assert set(events[:150]) < set(labels) < set(events)


def test_a_feed_holds_back_when_it_is_told_to(brokers):
    app = App(brokers)
    Feed(app.settings(), 1000, delay=1, drift_every=60).run(Event(), 0.1, most=lambda: 7)
    assert len(app.read(app.features)) == 7


def test_a_second_feed_repeats_no_id(brokers):
    app = App(brokers)
    for _ in range(2):
        Feed(app.settings(), 100, delay=1, drift_every=60).run(Event(), 0.05)
    assert len({orjson.loads(message.value())["id"] for message in app.read(app.features)}) == 10
