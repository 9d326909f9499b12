import tracemalloc
from contextlib import closing

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import NewPartitions

from streamproc import snapshot
from streamproc.arrays import to_array
from streamproc.errors import StreamprocError
from streamproc.kafka import topics
from streamproc.kafka.state import journal
from streamproc.kafka.state.journal import Kind, Record
from streamproc.kafka.state.store import Store
from streamproc.kafka.worker import Worker, rounds
from testbed.app import App, wait_for
from tests.kafka.stored import append_to_state, by_id, used
from tests.kafka.traffic import ids, totals, traffic

PLUGIN = {"model": "mine", "models": {"mine": {"plugin": "river.naive_bayes.GaussianNB"}}}


def test_restarts_change_no_prediction_and_old_state_is_deleted(brokers, monkeypatch):
    undisturbed = used(brokers, 6000, model="miplosc")
    monkeypatch.setattr(journal, "CHUNK_BYTES", 50_000)
    monkeypatch.setattr(journal, "MOST_REPLAY_SECONDS", 0.005)
    monkeypatch.setattr(rounds, "SNAPSHOT_BYTES", 200_000)
    app = App(brokers, model="miplosc")
    for start in range(0, 6000, 2000):
        app.send(traffic(app, start, start + 2000))
        app.run()
    unnamed = ([each | {"app": ""} for each in one.predictions()] for one in (app, undisturbed))
    assert next(unnamed) == next(unnamed)
    records = [Record.decode(each.value()) for each in app.read(app.settings().state_topic)]
    firsts = [record for record in records if (record.kind, record.chunk) == (Kind.SNAPSHOT, 0)]
    assert firsts == records[:1]
    assert firsts[0].sequence > 0


def test_recovery_passes_over_an_aborted_transaction_and_half_a_snapshot(brokers):
    app = used(brokers)
    append_to_state(app, Record(Kind.SNAPSHOT, 1, 0, 2, b"half").encode())
    producer = Producer({"bootstrap.servers": brokers, "transactional.id": app.features})
    producer.init_transactions()
    producer.begin_transaction()
    producer.produce(app.settings().state_topic, b"never committed")
    producer.flush()
    producer.abort_transaction()
    app.send(traffic(app, 100, 200))
    app.run()
    assert (ids(app), totals(app)["labels_joined"]) == (list(range(200)), 180)


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (b"garbage", "damaged.*state reset"),
        (None, "damaged.*state reset"),
        (bytes([snapshot.VERSION + 1]) + bytes(40), "from a newer release.*Upgrade"),
        (Record(Kind.ENTRY, 999, 0, 1, b"").encode(), "gap.*state reset"),
    ],
    ids=["garbage", "tombstone", "newer", "gap"],
)
def test_unusable_state_halts_its_shard_alone_and_is_not_replaced(brokers, value, cause):
    app = used(brokers, partitions=2)
    append_to_state(app, value)
    app.send((app.features, {"id": 100 + part}, {"partition": part}) for part in range(2))
    with pytest.raises(StreamprocError, match=rf"shard 0 is halted.*{cause}"):
        app.run()
    assert ids(app) == [*range(100), 101]
    state = [each for each in app.read(app.settings().state_topic) if each.partition() == 0]
    assert state[-1].value() == value


@pytest.mark.parametrize("loss", ["records", "topic"])
def test_lost_state_is_not_taken_for_a_new_app(brokers, loss):
    app = used(brokers)
    topic = app.settings().state_topic
    if loss == "records":
        next(iter(app.admin.delete_records([TopicPartition(topic, 0, 1)]).values())).result()
    else:
        app.admin.delete_topics([topic])[topic].result()
        wait_for(lambda: topic not in topics.partition_counts(app.admin))
    with pytest.raises(StreamprocError, match=r"(gone|missing).*state reset"):
        app.run()
    assert ids(app) == list(range(100))


def test_state_that_ends_before_its_last_commit_is_refused(brokers):
    app = used(brokers)
    with closing(Consumer({"bootstrap.servers": brokers, "group.id": app.names["app"]})) as group:
        ahead = TopicPartition(app.settings().state_topic, 0, 1000)
        group.commit(offsets=[ahead], asynchronous=False)
    with pytest.raises(StreamprocError, match=r"lost its last records.*state reset"):
        app.run()


def test_state_of_another_layout_halts_its_shard_with_a_way_out(brokers):
    app = used(brokers)
    state = app.stored()[0].pipeline.state() | {"ledger": to_array({})}
    del state["join.rows"]
    append_to_state(app, Record(Kind.SNAPSHOT, 9, 0, 1, snapshot.dumps(state)).encode())
    with pytest.raises(StreamprocError, match=r"not laid out.*release that wrote it$"):
        app.run()


def test_last_whole_snapshot_wins_when_older_ones_were_not_deleted(brokers, monkeypatch):
    monkeypatch.setattr(journal, "MOST_REPLAY_SECONDS", 1e-6)
    monkeypatch.setattr(rounds.Rounds, "_delete_before", lambda *_: None)
    app = used(brokers)
    app.send(traffic(app, 100, 200))
    app.run()
    records = [Record.decode(each.value()) for each in app.read(app.settings().state_topic)]
    assert sum((record.kind, record.chunk) == (Kind.SNAPSHOT, 0) for record in records) > 2
    (shard,) = app.stored()
    assert (shard.pipeline.join.arrivals, shard.journal.journal_bytes) == (200, 0)


def test_recovery_holds_no_second_copy_of_the_state(brokers):
    app = App(brokers)
    app.send((app.features, {"id": id, **dict.fromkeys("abcdefgh", id)}) for id in range(60_000))
    app.run()
    Store(app.settings()).reset_models()  # It leaves a snapshot and no journal.
    tracemalloc.start()
    try:
        (shard,) = app.stored()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert shard.pipeline.join.waiting == 60_000
    assert peak < 2 * shard.journal.snapshot_bytes


def test_state_topic_that_would_lose_records_is_refused(brokers):
    app = App(brokers)
    topics.create(app.admin, app.settings().state_topic, 1, {"cleanup.policy": "compact"})
    with pytest.raises(StreamprocError, match=r"cleanup\.policy=compact"):
        app.run()


def test_other_number_of_shards_is_refused(brokers):
    with pytest.raises(StreamprocError, match=r"`shards` is 3.*has 1"):
        used(brokers).run(shards=3)


def test_partitions_added_to_the_state_topic_halt_the_shard_that_they_would_split(brokers):
    app = used(brokers)
    topic = app.settings().state_topic
    app.admin.create_partitions([NewPartitions(topic, 2)])[topic].result()
    wait_for(lambda: topics.partition_counts(app.admin)[topic] == 2)
    with pytest.raises(StreamprocError, match=r"has been given 2 partitions.*state re(set|shard)"):
        app.run(shards=None)


def test_changed_mapping_is_refused_until_the_model_alone_is_reset(brokers):
    app, change = used(brokers), {"features": {"exclude": "y"}}
    with pytest.raises(StreamprocError, match=r"features\.exclude.*reset --model-only"):
        app.run(**change)
    Store(app.settings(**change)).reset_models()
    app.send(traffic(app, 100, 121))
    app.run(**change)
    assert ids(app) == list(range(121))
    assert [by_id(app)[id]["labels_learned"] for id in (100, 120)] == [0, 20]


def test_settings_changed_at_a_restart_are_replayed_in_their_place(brokers):
    app = used(brokers)
    for start, change in ((100, {"pause_learning": True}), (200, {})):
        app.send(traffic(app, start, start + 100))
        app.run(**change)
    assert app.stored()[0].pipeline.models["wait"].learned == 180


def test_plugin_needs_a_signing_key_and_is_recovered_with_it(brokers):
    app = App(brokers, **PLUGIN)
    with pytest.raises(StreamprocError, match="signing_key"):
        Worker(app.settings())
    for start in (0, 100):
        app.send(traffic(app, start, start + 100))
        app.run(signing_key="ours")
    assert by_id(app)[100]["labels_learned"] == 80
    with pytest.raises(StreamprocError, match="not signed with this"):
        app.run(signing_key="theirs")
