import csv
from contextlib import closing
from unittest.mock import Mock

import pytest
from confluent_kafka import Consumer, TopicPartition
from typer.testing import CliRunner

from streamproc import cli, snapshot
from streamproc.errors import StreamprocError
from streamproc.kafka.state.store import Store
from streamproc.pipeline import Pipeline
from testbed.app import App, wait_for
from tests.batches import answers, learnable
from tests.kafka.stored import append_to_state, by_id, used
from tests.kafka.traffic import ids, totals, traffic


def streamproc(*arguments):
    """What the command prints, followed by its error if it has one."""
    result = CliRunner().invoke(cli.app, list(map(str, arguments)))
    if isinstance(result.exception, StreamprocError):
        return f"{result.stdout}error: {result.exception}"
    assert result.exception is None
    return result.stdout


def state(app, *arguments):
    return streamproc("state", *arguments, *app.flags)


def model_file(app, folder):
    pipeline, path = Pipeline(app.settings()), folder / "trained.model"
    answers(pipeline, learnable(10_000, 10_520))
    snapshot.save(path, [pipeline])
    return path


def test_show_says_what_each_shard_holds_and_goes_on_past_a_damaged_one(brokers):
    app = used(brokers, partitions=2)
    waiting = app.stored()[1].pipeline.join.waiting
    append_to_state(app, b"garbage")
    damaged, whole = state(app, "show").split("shard 1\n")
    assert "damaged" in damaged
    assert f"events waiting: {waiting}\n" in whole
    assert "model wait (published)" in whole
    assert whole.endswith("error: 1 shard(s) could not be read")


def test_backup_mends_damaged_state_and_goes_on_where_it_was(brokers, tmp_path):
    app, path = used(brokers, partitions=2), tmp_path / "backup"
    assert "Exported 2 shard(s)" in state(app, "export", path)
    append_to_state(app, b"garbage")
    assert "from the backup's positions" in state(app, "import", path)
    assert "Deleted the state" in state(app, "reset")
    assert "from the backup's positions" in state(app, "import", path)
    app.send(traffic(app, 100, 200))
    app.run()
    counts = totals(app)
    assert ids(app) == list(range(200))
    assert (counts["labels_read"], counts["labels_joined"]) == (180, 180)


def test_backup_of_one_shard_is_split_among_several(brokers, tmp_path):
    app, path = used(brokers, partitions=3, shards=1), tmp_path / "backup"
    del app.overrides["shards"]
    state(app, "export", path)
    state(app, "reset")
    assert "into 3 shard(s)" in state(app, "import", path, "--shards=3")
    app.send(traffic(app, 100, 200))
    app.run()
    assert (ids(app), totals(app)["labels_joined"]) == (list(range(200)), 180)


def test_model_trained_on_a_file_predicts_the_first_event_of_a_new_app(brokers, tmp_path):
    history, saved = tmp_path / "history.csv", tmp_path / "trained.model"
    rows = [(x := id % 11 - 5.5, id % 7, "high" if x > 0 else "low") for id in range(1000)]
    with history.open("w", newline="") as file:
        csv.writer(file).writerows([("x", "y", "class"), *rows])
    streamproc("evaluate", history, "--model=wait", "--delay=10", "--save", saved)
    app = App(brokers)
    assert "start workers with --model wait" in state(app, "import", saved)
    app.send((app.features, {"id": id, "y": 1, "x": x}) for id, x in enumerate((-4, 4)))
    app.run()
    made = [(each["label"], each["labels_learned"]) for each in app.predictions()]
    assert made == [("low", 1000), ("high", 1000)]


def test_commands_name_an_app_without_state_and_leave_a_strangers_group_alone(brokers, tmp_path):
    app = App(brokers)
    with closing(Consumer({"bootstrap.servers": brokers, "group.id": app.names["app"]})) as other:
        other.commit(offsets=[TopicPartition(app.features, 0, 7)], asynchronous=False)
        for command in (["show"], ["export", tmp_path / "x"], ["reset"], ["reset", "--model-only"]):
            assert "has no state" in state(app, *command)
        assert other.committed([TopicPartition(app.features, 0)])[0].offset == 7


def test_reset_is_the_way_out_when_the_state_topic_was_deleted(brokers):
    app = used(brokers)
    topic = app.settings().state_topic
    app.admin.delete_topics([topic])[topic].result()
    wait_for(lambda: topic not in app.admin.list_topics().topics)
    assert "Deleted the state" in state(app, "reset")
    app.run()
    assert totals(app)["events_predicted"] == 100


def test_file_that_cannot_be_written_or_loaded_is_named_and_changes_nothing(brokers, tmp_path):
    app, path = used(brokers), tmp_path / "backup"
    assert f"cannot write {path / 'x'}: No such" in state(app, "export", path / "x")
    state(app, "export", path)
    path.write_bytes(path.read_bytes()[:-100])
    assert f"cannot load {path}: it is damaged or cut short" in state(app, "import", path)
    snapshot.save(path, [Pipeline(app.settings())] * 2)
    assert "holds 2 shards" in state(app, "import", path)
    assert totals(app)["labels_joined"] == 80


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
    assert totals(app)["events_read"] == totals(app)["events_predicted"] == 121


def test_imported_model_keeps_the_scores_and_tells_of_a_class_it_does_not_know(
    brokers, tmp_path, caplog
):
    app = used(brokers)
    before = app.stored()[0].pipeline.report()
    Store(app.settings()).import_(model_file(app, tmp_path))
    after = app.stored()[0].pipeline.report()
    assert (after.counts, after.overall, after.coverage) == (before.counts, before.overall, 0.8)
    app.send([(app.labels, {"id": 99, "label": "HIGH"})])
    app.run()
    assert app.stored()[0].pipeline.report().overall["published"].scored == 81
    assert "the imported models do not know: 'HIGH'" in caplog.text


@pytest.mark.parametrize("copartitioned", [False, True])
def test_resharding_up_and_down_loses_and_repeats_nothing(brokers, copartitioned):
    app, sent = App(brokers, partitions=6, shards=None, copartitioned=copartitioned), 0
    for shards in (1, 4, 3, 1):
        if sent:
            Store(app.settings()).reshard(shards)
        app.send(traffic(app, max(sent - 10, 0), sent + 100))  # Ten come again.
        app.send([(app.labels, {"id": sent + 105, "label": "low"})])
        app.run()
        sent += 100
        counts = totals(app)
        assert len(app.stored()) == shards
        assert ids(app) == list(range(sent))
        assert counts["labels_joined"] == sent - 20
        assert counts["labels_early"] == sent // 100 - 1
        assert counts["events_read"] == counts["events_predicted"] + counts["events_redelivered"]
        scored = [shard.pipeline.report().overall["published"].scored for shard in app.stored()]
        assert sum(scored) == sent - 20 or copartitioned


def test_going_down_the_model_that_has_learned_most_goes_on(brokers):
    app = App(brokers, partitions=2)
    records = enumerate(traffic(app, 0, 200))
    app.send((*record, {"partition": int(number > 50)}) for number, record in records)
    app.run()
    learned = [shard.pipeline.models["wait"].learned for shard in app.stored()]
    Store(app.settings()).reshard(1)
    del app.overrides["shards"]
    assert app.stored()[0].pipeline.models["wait"].learned == learned[1] > learned[0]


@pytest.mark.parametrize("writes", [0, 1, 2])
def test_interrupted_resharding_stops_the_workers_until_it_is_run_again(
    brokers, monkeypatch, writes
):
    app, write, done = used(brokers, partitions=2, shards=None), Store._write, []

    def write_and_fail(store, shards):
        if len(done) < writes:
            done.append(write(store, shards))
        if len(done) == writes:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Store, "_write", write_and_fail)
        with pytest.raises(KeyboardInterrupt):
            Store(app.settings()).reshard(2)
    if writes:
        with pytest.raises(StreamprocError, match="state reshard 2"):
            app.run()
    assert "has 2 shard(s)" in state(app, "reshard", 2)
    app.send(traffic(app, 100, 200))
    app.run()
    assert (ids(app), totals(app)["labels_joined"]) == (list(range(200)), 180)


def test_resharding_that_would_drop_waiting_events_is_refused(brokers):
    app = used(brokers, partitions=2, max_pending=16)
    with pytest.raises(StreamprocError, match=r"would not fit.*nothing was changed"):
        Store(app.settings()).reshard(1)
    assert len(app.stored()) == 2


def test_retuned_shadow_is_reset_alone(brokers):
    app = App(brokers, shadow_models=["miplosc"])
    app.send(traffic(app, 0, 50))
    app.run()
    assert Store(app.settings(models={"miplosc": {"trees": 3}})).reset_models() == ["miplosc"]
    assert [model.learned for model in app.stored()[0].pipeline.models.values()] == [30, 0]


def test_interrupted_write_leaves_no_transaction_open(brokers, monkeypatch):
    app = App(brokers)
    app.send(traffic(app, 0, 50))
    app.run()
    store = Store(app.settings())
    monkeypatch.setattr(store, "_is_stopped", Mock(side_effect=[True, KeyboardInterrupt]))
    with pytest.raises(KeyboardInterrupt):
        store.reset_models()
    assert app.stored()[0].pipeline.models["wait"].learned == 30


def test_worker_that_joins_during_a_reset_calls_it_off(brokers, monkeypatch):
    app = App(brokers)
    app.send(traffic(app, 0, 50))
    app.run()
    store = Store(app.settings())
    write = store._write

    def write_late(shards):
        with app.running() as worker:
            wait_for(lambda: worker.shards)
            write(shards)

    monkeypatch.setattr(store, "_write", write_late)
    with pytest.raises(StreamprocError, match="running workers"):
        store.reset_models()
    app.send(traffic(app, 50, 60))
    app.run()
    assert by_id(app)[59]["labels_learned"] == 39


def test_import_and_reset_refuse_while_a_worker_runs(brokers, tmp_path):
    app = App(brokers)
    path = model_file(app, tmp_path)
    with app.running() as worker:
        wait_for(lambda: worker.problem() is None)
        store = Store(app.settings())
        for command in (store.reset, store.reset_models, lambda: store.import_(path)):
            with pytest.raises(StreamprocError, match="running workers"):
                command()
