import pytest
from confluent_kafka import Producer, TopicPartition

from streamproc import snapshot
from streamproc.errors import StreamprocError
from streamproc.kafka import journal, rounds, topics
from streamproc.kafka.journal import Kind, Record
from streamproc.kafka.state import Store
from streamproc.kafka.worker import Worker
from streamproc.pipeline import Pipeline
from testbed.app import App, wait_for
from tests.batches import answers, learnable
from tests.kafka.traffic import ids, totals, traffic

PLUGIN = {"model": "mine", "models": {"mine": {"plugin": "river.naive_bayes.GaussianNB"}}}


def used(brokers, events=100, **arguments):
    app = App(brokers, **arguments)
    app.send(traffic(app, 0, events))
    app.run()
    return app


def by_id(app):
    return {int(each["id"]): each for each in app.predictions()}


def append_to_state(app, value):
    app.send([(app.settings().state_topic, value, {"partition": 0})])


def model_file(app, folder):
    pipeline, path = Pipeline(app.settings()), folder / "trained.model"
    answers(pipeline, learnable(10_000, 10_520))
    snapshot.save(path, [pipeline])
    return path


def test_restarts_change_no_prediction_and_old_state_is_deleted(brokers, monkeypatch):
    undisturbed = used(brokers, 6000, model="miplosc")
    monkeypatch.setattr(journal, "CHUNK_BYTES", 50_000)
    monkeypatch.setattr(journal, "MOST_REPLAY_SECONDS", 0.005)
    monkeypatch.setattr(rounds, "SNAPSHOT_BYTES", 200_000)
    app = App(brokers, model="miplosc")
    for start in range(0, 6000, 2000):
        app.send(traffic(app, start, start + 2000))
        app.run()
    assert app.predictions() == undisturbed.predictions()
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
        (b"garbage", "damaged"),
        (None, "damaged"),
        (b"\x02" + bytes(40), "version 2, from a newer release"),
        (Record(Kind.ENTRY, 999, 0, 1, b"").encode(), "gap"),
    ],
    ids=["garbage", "tombstone", "newer", "gap"],
)
def test_unusable_state_halts_its_shard_alone_and_is_not_replaced(brokers, value, cause):
    app = used(brokers, partitions=2)
    append_to_state(app, value)
    app.send((app.features, {"id": 100 + part}, {"partition": part}) for part in range(2))
    with pytest.raises(StreamprocError, match=rf"shard 0 is halted.*{cause}.*state reset"):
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


def test_state_topic_that_would_lose_records_is_refused(brokers):
    app = App(brokers)
    topics.create(app.admin, app.settings().state_topic, 1, {"cleanup.policy": "compact"})
    with pytest.raises(StreamprocError, match=r"cleanup\.policy=compact"):
        app.run()


def test_other_number_of_shards_is_refused(brokers):
    with pytest.raises(StreamprocError, match=r"`shards` is 3.*has 1"):
        used(brokers).run(shards=3)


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


def test_backup_restored_after_a_reset_goes_on_where_it_was(brokers, tmp_path):
    app, path = used(brokers, partitions=2), tmp_path / "backup"
    assert "events waiting" in app.cli("state", "show", check=True).stdout
    for arguments in (["export", path], ["reset"], ["import", path]):
        app.cli("state", *arguments, check=True)
    app.send(traffic(app, 100, 200))
    app.run()
    counts = totals(app)
    assert ids(app) == list(range(200))
    assert (counts["labels_read"], counts["labels_joined"]) == (180, 180)


def test_reset_starts_from_the_beginning(brokers):
    app = used(brokers)
    Store(app.settings()).reset()
    app.run()
    first, again = app.predictions()[:100], app.predictions()[100:]
    assert again == first


def test_export_moves_models_to_other_topics_without_positions(brokers, tmp_path):
    old, new, path = used(brokers), App(brokers), tmp_path / "moved"
    Store(old.settings()).export(path)
    assert not Store(new.settings()).import_(path).has_positions
    new.send(traffic(new, 100, 121))
    new.run()
    assert [by_id(new)[id]["labels_learned"] for id in (100, 120)] == [80, 100]


def test_one_trained_model_seeds_every_shard(brokers, tmp_path):
    app = App(brokers, partitions=3, features={"missing": -200})
    Store(app.settings()).import_(model_file(App(brokers, partitions=0), tmp_path))
    app.send((app.features, {"id": part, "x": 2.5}, {"partition": part}) for part in range(3))
    app.run()
    made = [(each["label"], each["labels_learned"]) for each in app.predictions()]
    assert made == [("high", 500)] * 3
    assert totals(app)["waiting"] == 3


def test_model_imported_into_a_running_app_keeps_positions_and_waiting_events(brokers, tmp_path):
    app = used(brokers)
    Store(app.settings()).import_(model_file(app, tmp_path))
    app.send(traffic(app, 100, 121))
    app.run()
    assert ids(app) == list(range(121))
    assert by_id(app)[120]["labels_learned"] == 520


def test_import_and_reset_refuse_while_a_worker_runs(brokers, tmp_path):
    app = App(brokers)
    path = model_file(app, tmp_path)
    with app.running() as worker:
        wait_for(lambda: worker.problem() is None)
        store = Store(app.settings())
        for command in (store.reset, store.reset_models, lambda: store.import_(path)):
            with pytest.raises(StreamprocError, match="1 running worker"):
                command()
