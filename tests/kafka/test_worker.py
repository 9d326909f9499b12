import time
import zlib

import numpy as np
import pytest
from confluent_kafka import ConsumerGroupTopicPartitions, Producer, TopicPartition
from confluent_kafka.admin import NewPartitions

from streamproc.errors import StreamprocError
from streamproc.kafka import dead_letters, topics
from streamproc.kafka.reading import reader
from streamproc.learners.miplosc import Miplosc
from testbed.app import App, wait_for
from tests.kafka.traffic import ids, totals, traffic

YEAR_MS = 365 * 86_400_000


def done(future_by_name):
    return [future.result() for future in future_by_name.values()]


def predicted(worker):
    return sum(shard.pipeline.join.arrivals for shard in list(worker.shards.values()))


def test_labels_find_their_events_whatever_the_keys_and_partitioners(brokers):
    app = App(brokers, partitions=4, label_partitions=3)
    app.send(
        (topic, record, {"key": f"device-{record['id'] % 9}"})
        if topic == app.features
        else (topic, record, {"partition": zlib.crc32(str(record["id"]).encode()) % 3})
        for topic, record in traffic(app, 0, 4020)
    )
    app.run()
    assert len(app.stored()) == 4
    counts = totals(app)
    assert (counts["labels_read"], counts["labels_joined"], counts["waiting"]) == (4000, 4000, 20)
    assert ids(app) == list(range(4020))


def test_copartitioned_shards_read_only_their_own_labels(brokers):
    app = App(brokers, partitions=4, shards=2, copartitioned=True)
    app.send(traffic(app, 0, 520))
    app.run()
    counts = totals(app)
    assert (len(app.stored()), counts["labels_joined"], counts["labels_held"]) == (2, 500, 0)


def test_backlog_keeps_its_label_delay_through_small_buffers_and_a_wrong_clock(
    brokers, monkeypatch
):
    monkeypatch.setattr(reader, "BUFFER_BYTES", 1)
    monkeypatch.setattr(reader, "LEAST_PARTITION_BYTES", 100_000)
    app = App(brokers, partitions=3, shards=1)
    records = list(traffic(app, 0, 8000, delay=1000))
    for place in (100, 101, 102):
        records[place] += ({"timestamp": int(time.time() * 1000) + 1_800_000},)
    records[200] += ({"timestamp": int(time.time() * 1000) - 3 * YEAR_MS},)
    app.send(records)
    app.run()
    learned = {int(each["id"]): each["labels_learned"] for each in app.predictions()}
    assert learned == {id: max(id - 1000, 0) for id in range(8000)}


def test_unreadable_records_are_dead_letters_and_the_worker_goes_on(brokers):
    app = App(brokers, partitions=2, label_partitions=1)
    bad = [b"\xff\xfe", b"", b"[1, 2]", b"{"]
    app.send((topic, value) for topic in (app.features, app.labels) for value in [*bad, None])
    app.send(traffic(app, 0, 30))
    app.run()
    app.run()
    letters = app.read(app.settings().dead_letters_topic)
    assert sorted(letter.value() for letter in letters) == sorted(bad * 2)
    assert all(dict(letter.headers())[dead_letters.CAUSE] for letter in letters)
    counts = totals(app)
    outcomes = ("read", "dead", "skipped")
    assert [counts[f"events_{each}"] for each in (*outcomes, "predicted")] == [35, 4, 1, 30]
    assert [counts[f"labels_{each}"] for each in (*outcomes, "joined")] == [15, 4, 1, 10]


def test_dead_letter_that_its_topic_cannot_take_whole_is_cut(brokers):
    app = App(brokers)
    topic = app.settings().dead_letters_topic
    topics.create(app.admin, topic, 1, {"max.message.bytes": "200000"})
    app.send([(app.features, b"x" * 500_000), *traffic(app, 0, 10)])
    app.run()
    assert ids(app) == list(range(10))
    (letter,) = app.read(topic)
    assert dict(letter.headers())[dead_letters.CUT] == b"500000"


def test_readings_from_the_future_expire_nothing_in_an_old_backlog(brokers):
    app = App(brokers, features={"readings": "all", "time": "t"}, label_timeout="1h")
    now = int(time.time() * 1000)
    old = [{"id": id, "t": now - 86_400_000, "x": 1} for id in range(50)]
    future = [{"id": id, "t": now + YEAR_MS, "x": 1} for id in range(50, 80)]
    app.send([(app.features, {"all": old}), (app.features, {"all": future})])
    app.run()
    assert totals(app)["waiting"] == 80


def test_labels_that_were_loaded_before_their_events_are_called_out(brokers):
    app = App(brokers)
    app.send(sorted(traffic(app, 0, 1100), key=lambda record: record[0] == app.features))
    app.run()
    assert app.stored()[0].pipeline.labels_come_at_once


def test_marker_that_ends_a_partition_is_passed(brokers):
    app = App(brokers)
    producer = Producer({"bootstrap.servers": brokers, "transactional.id": app.features})
    producer.init_transactions()
    producer.begin_transaction()
    producer.produce(app.features, b'{"id": 1, "x": 1}')
    producer.commit_transaction()
    app.read(app.features)
    app.run()
    done(app.admin.delete_records([TopicPartition(app.features, 0, 2)]))
    app.send([(app.features, {"id": 2, "x": 1})])
    app.run()
    assert (ids(app), totals(app)["events_lost"]) == ([1, 2], 0)


def test_gap_is_counted_once_however_often_the_worker_restarts(brokers):
    app = App(brokers)
    app.send(traffic(app, 0, 5))
    app.run()
    app.send(traffic(app, 5, 15))
    done(app.admin.delete_records([TopicPartition(app.features, 0, 15)]))
    for id in range(2):
        with app.running() as worker:
            wait_for(lambda: worker.shards and worker.shards[0].ledger.counts["events_lost"])
            app.send([(app.labels, {"id": id, "label": "ok"})])
            wait_for(lambda id=id: worker.shards[0].ledger.counts["labels_read"] > id)
    assert totals(app)["events_lost"] == 10


def test_what_a_producer_sends_twice_counts_once_even_across_a_restart(brokers):
    app = App(brokers)
    for _ in range(2):
        app.send(traffic(app, 0, 50))
        app.run()
    assert ids(app) == list(range(50))
    assert (totals(app)["labels_duplicate"], app.stored()[0].pipeline.models["wait"].learned) == (
        30,
        30,
    )


def test_records_of_an_aborted_transaction_are_not_predicted(brokers):
    app = App(brokers)
    producer = Producer({"bootstrap.servers": brokers, "transactional.id": app.features})
    producer.init_transactions()
    for id, end in ((1, producer.commit_transaction), (2, producer.abort_transaction)):
        producer.begin_transaction()
        producer.produce(app.features, f'{{"id": {id}}}')
        producer.flush()
        end()
    app.run()
    assert ids(app) == [1]


def test_offsets_are_committed_to_the_group_for_lag_tools(brokers):
    app = App(brokers)
    app.send(traffic(app, 0, 50))
    app.run()
    request = [ConsumerGroupTopicPartitions(app.names["app"])]
    (group,) = done(app.admin.list_consumer_group_offsets(request, require_stable=True))
    offsets = {each.topic: each.offset for each in group.topic_partitions}
    assert (offsets[app.features], offsets[app.labels]) == (50, 30)


def test_worker_waits_for_a_missing_input_and_never_creates_it(brokers):
    app = App(brokers, partitions=0)
    app.create(app.features, 1)
    with app.running() as worker:
        wait_for(lambda: f"{app.labels!r} does not exist" in worker.problem())
        assert app.labels not in topics.partition_counts(app.admin)
        app.create(app.labels, 1)
        app.send([(app.features, {"id": 1})])
        assert wait_for(lambda: ids(app)) == [1]


def test_partitions_added_while_running_are_read(brokers):
    app = App(brokers, partitions=2)
    with app.running() as worker:
        wait_for(lambda: worker.problem() is None)
        done(
            app.admin.create_partitions(
                [NewPartitions(app.features, 5), NewPartitions(app.labels, 3)]
            )
        )
        wait_for(lambda: len(app.producer.list_topics().topics[app.labels].partitions) == 3)
        app.send(
            (topic, record, {"partition": record["id"] % (5 if topic == app.features else 3)})
            for topic, record in traffic(app, 0, 120)
        )
        wait_for(lambda: totals(app)["labels_joined"] == 100)
    assert ids(app) == list(range(120))


def test_spare_worker_is_ready_and_takes_over(brokers):
    app = App(brokers)
    app.send(traffic(app, 0, 100))
    first = app.running()
    owner = first.__enter__()
    wait_for(lambda: predicted(owner) == 100)
    with app.running() as spare:
        wait_for(lambda: spare.problem() is None)
        assert (len(owner.shards), len(spare.shards)) == (1, 0)
        first.__exit__(None, None, None)
        app.send(traffic(app, 100, 200))
        wait_for(lambda: predicted(spare) == 200)
    assert ids(app) == list(range(200))


def test_position_that_aged_out_goes_on_from_the_oldest_and_reports_the_gap(brokers, caplog):
    app = App(brokers)
    app.send((app.features, {"id": id}) for id in range(10))
    app.run()
    app.send((app.features, {"id": id}) for id in range(10, 50))
    done(app.admin.delete_records([TopicPartition(app.features, 0, 35)]))
    app.run()
    assert ids(app) == [*range(10), *range(35, 50)]
    assert totals(app)["events_lost"] == 25
    assert "25 records aged out" in caplog.text


def test_input_topic_that_was_made_again_is_read_from_its_start(brokers):
    app = App(brokers)
    app.send((app.features, {"id": id}) for id in range(10))
    app.run()
    done(app.admin.delete_topics([app.features]))
    wait_for(lambda: app.features not in topics.partition_counts(app.admin))
    app.create(app.features, 1)
    app.producer = Producer({"bootstrap.servers": brokers})
    app.send((app.features, {"id": id}) for id in range(10, 30))
    app.run()
    assert ids(app) == list(range(30))


def test_full_producer_queue_loses_nothing(brokers):
    app = App(brokers, kafka={"queue.buffering.max.messages": 50})
    app.send(traffic(app, 0, 2000))
    app.run()
    assert ids(app) == list(range(2000))


def fail_when(monkeypatch, is_poison):
    run = Miplosc.run

    def failing(self, steps):
        result = run(self, steps)
        if steps.x.shape[1] == 2 and is_poison(steps).any():
            raise ZeroDivisionError("a secret payload")
        return result

    monkeypatch.setattr(Miplosc, "run", failing)


def test_record_that_makes_the_pipeline_raise_is_isolated(brokers, monkeypatch, caplog):
    fail_when(monkeypatch, lambda s: (s.x[:, 0] == 666) | ((s.x[:, 0] == 777) & (s.label >= 0)))
    app = App(brokers, partitions=2, label_partitions=1)
    app.send(traffic(app, 0, 100))
    app.send((app.features, {"id": id, "x": id}, {"partition": 1}) for id in (666, 777))
    app.send([(app.labels, {"id": 777, "label": "low"}), *traffic(app, 100, 200)])
    app.run()
    assert ids(app) == [*range(200), 777]
    letters = app.read(app.settings().dead_letters_topic)
    assert sorted(letter.key() for letter in letters) == [b"666", b"777"]
    assert b"ZeroDivisionError" in dict(letters[0].headers())[dead_letters.CAUSE]
    assert totals(app)["labels_joined"] == 180
    assert "secret" not in caplog.text


def test_shard_that_keeps_failing_halts_alone(brokers, monkeypatch):
    fail_when(monkeypatch, lambda steps: np.equal(steps.x[:, 0], 666))
    app = App(brokers, partitions=2)
    app.send(
        (app.features, {"id": id, "x": 666 * (id % 2), "y": 1}, {"partition": id % 2})
        for id in range(100)
    )
    with pytest.raises(StreamprocError, match=r"shard 1 is halted.*keeps failing"):
        app.run()
    assert ids(app) == list(range(0, 100, 2))
