import time
from contextlib import closing

from streamproc.join import LARGEST_BATCH, Join
from streamproc.join.tables import Bounds
from streamproc.kafka.reading import reader
from streamproc.kafka.state import journal
from streamproc.kafka.topology import Source
from streamproc.kafka.worker import inputs
from testbed.app import App, wait_for
from tests.kafka.stored import by_id
from tests.kafka.traffic import ids, totals, traffic


class Buffers:
    """An observer that notes the most messages that a worker held."""

    most = 0

    def committed(self, shard, output):
        pass

    def between_rounds(self, worker):
        if worker.rounds:
            readers = worker.rounds.inputs.features, worker.rounds.inputs.labels
            self.most = max(self.most, *(len(reader.shelf) for reader in readers))


def test_backlog_is_read_no_faster_than_it_is_committed(brokers, monkeypatch):
    monkeypatch.setattr(inputs, "_MOST_RECORDS", 1)
    app, buffers = App(brokers), Buffers()
    app.send(traffic(app, 0, 12_000, delay=6000))
    with app.running(buffers) as worker:
        wait_for(lambda: worker.rounds and worker.rounds.idle_seconds > 0.2)
    assert totals(app)["labels_joined"] == 6000
    assert 0 < buffers.most <= 3000


def test_partition_that_is_queued_behind_another_is_not_taken_for_silent(brokers, monkeypatch):
    monkeypatch.setattr(reader, "MOST_SILENCE", 1.0)
    app = App(brokers, partitions=2)
    app.send((app.features, {"id": id}, {"partition": id % 2}) for id in range(2000))
    sources = {Source(app.features, partition): 0 for partition in range(2)}
    with closing(reader.Reader(app.settings(), [app.features])) as features:
        features.follow(sources)
        wait_for(lambda: features.poll(1))
        features.excuse_silence()
        for _ in range(10):
            time.sleep(0.2)
            assert features.poll(1)
        assert not features.lane(sources).is_exhausted.any()


def test_silent_labels_topic_delays_nothing_and_late_labels_find_a_sample_of_every_age(brokers):
    app = App(brokers, max_pending=200)
    app.send(traffic(app, 0, 4000, delay=4000))
    app.run()
    counts = totals(app)
    assert ids(app) == list(range(4000))
    assert 150 <= counts["waiting"] == 4000 - counts["events_dropped"] <= 200
    app.send((app.labels, {"id": id, "label": "old"}) for id in range(2000))
    app.run()
    assert abs(totals(app)["labels_joined"] - counts["waiting"] / 2) < 10


def test_join_that_fills_up_ends_at_the_same_size_however_it_got_there():
    def slots(batch):
        join = Join(Bounds(label_timeout=1, max_pending=100_000, remembered=10_000))
        for needed in range(batch, 120_000, batch):
            join._reserve(needed, 0, 1)
        return join.slots

    assert {slots(batch) for batch in (700, 1000, 5000, 9000)} == {120_000 + LARGEST_BATCH}


def test_events_whose_labels_never_come_expire_across_restarts(brokers):
    app = App(brokers, label_timeout="500ms")
    for start in (0, 2000):
        app.send(traffic(app, start, start + 2000, delay=4000))  # One a millisecond.
        app.run()
    counts = totals(app)
    assert 500 <= counts["waiting"] == 4000 - counts["events_expired"] < 550


def test_state_topic_stays_within_a_few_times_the_state(brokers, monkeypatch):
    monkeypatch.setattr(journal, "LEAST_JOURNAL_BYTES", 1)
    monkeypatch.setattr(inputs, "_MOST_RECORDS", 1)
    app = App(brokers)
    readings = [{"id": id, **{f"x{n}": id + n for n in range(50)}} for id in range(100)]
    app.send((app.features, each) for each in readings * 300)
    app.run()
    (shard,) = app.stored()
    size = sum(len(each.value()) for each in app.read(app.settings().state_topic))
    assert size < 2.5 * shard.journal.snapshot_bytes < 30_000 * 50 * 8


def test_early_label_and_colliding_id_are_remembered_across_a_restart(brokers):
    app = App(brokers)
    app.send([(app.labels, {"id": 1, "label": "worn"}), (app.features, {"id": 2, "x": 1})])
    app.run()
    app.send([(app.features, {"id": 1, "x": 1}), (app.features, {"id": 2, "x": 2})])
    app.send([(app.labels, {"id": 2, "label": "ok"})])
    app.run()
    counts = totals(app)
    assert (ids(app), by_id(app)[1]["labels_learned"]) == ([1, 2, 2], 0)
    names = "labels_joined", "labels_early", "id_collisions", "labels_ambiguous"
    assert [counts[name] for name in names] == [1, 1, 1, 1]
