"""The app's own topics: how they are created, and what is refused or named."""

from types import SimpleNamespace

import pytest
from confluent_kafka import Producer, Uuid

from streamproc.config import Settings
from streamproc.errors import StreamprocError
from streamproc.kafka import topics, topology
from streamproc.kafka.clients import client_config
from streamproc.kafka.state.journal import CHUNK_BYTES, Kind, Record
from streamproc.kafka.topology import misconfigurations, prepare, prepare_state, staging_topic
from streamproc.kafka.worker.ownership import foreign_predictions
from testbed.app import App, wait_for
from tests.kafka.stored import used
from tests.kafka.traffic import ids, traffic


def exists(app, topic):
    return topic in topics.partition_counts(app.admin)


def delete(app, topic):
    app.admin.delete_topics([topic])[topic].result()


def test_no_client_has_a_broker_create_a_topic(brokers, unique):
    app = App(brokers, 0)
    Producer(client_config(app.settings())).list_topics(f"{unique}-ours", 10)
    app.producer.list_topics(f"{unique}-plain", 10)
    wait_for(lambda: exists(app, f"{unique}-plain"), 20)  # The broker is one that would.
    assert not exists(app, f"{unique}-ours")


def test_state_topic_that_is_deleted_under_a_worker_stays_deleted_and_is_named(brokers):
    app = used(brokers)
    topic = app.settings().state_topic
    with app.running(kafka={"transaction.timeout.ms": 2000}) as worker:
        wait_for(lambda: worker.shards)
        delete(app, topic)
        app.send(traffic(app, 100, 110))
        wait_for(lambda: f"{topic!r} does not exist" in (worker.problem() or ""))
    assert not exists(app, topic)


def test_output_that_is_deleted_under_a_worker_is_created_again_as_it_should_be(brokers):
    app = App(brokers)
    topic = app.settings().dead_letters_topic
    with app.running() as worker:
        wait_for(lambda: worker.shards)
        delete(app, topic)
        app.send([(app.features, b"junk"), *traffic(app, 0, 10)])
        wait_for(lambda: len(ids(app)) == 10)
    assert [each.value() for each in app.read(topic)] == [b"junk"]
    assert int(topics.configs(app.admin, [topic])[topic]["max.message.bytes"]) > 2**23


def test_topics_are_created_without_the_preferred_settings_that_a_cluster_refuses(
    brokers, monkeypatch
):
    monkeypatch.setattr(topology, "LARGEST_MESSAGE", -5)
    monkeypatch.setitem(topology._PREFERRED, "segment.bytes", "1")
    app = used(brokers, 10)
    state, letters = app.settings().state_topic, app.settings().dead_letters_topic
    configs = topics.configs(app.admin, [state, letters])
    assert (ids(app), configs.keys()) == (list(range(10)), {state, letters})
    assert configs[state]["retention.ms"] == "-1"


def test_more_replicas_than_brokers_name_the_setting(brokers):
    app = App(brokers)
    with pytest.raises(StreamprocError, match="`replication_factor`"):
        prepare(app.admin, app.settings(replication_factor=2))


def test_existing_topics_with_too_few_replicas_are_named(brokers, caplog):
    app = used(brokers, 10)
    settings = app.settings(replication_factor=3)
    assert misconfigurations(app.admin, app.settings()) == []
    assert [each.is_fatal for each in misconfigurations(app.admin, settings)] == [False] * 4
    prepare(app.admin, settings)
    for name in [settings.state_topic, *topology.outputs(settings)]:
        assert f"topic {name!r} has a replication factor of 1, but " in caplog.text


@pytest.mark.parametrize("most", [262_144, topology.STATE_RECORD_BYTES - 1])
def test_state_topic_that_cannot_take_a_chunk_names_its_setting(brokers, most):
    app = App(brokers)
    config = topology.STATE_CONFIG | {"max.message.bytes": str(most)}
    topics.create(app.admin, app.settings().state_topic, 1, config)
    with pytest.raises(StreamprocError, match=rf"max\.message\.bytes={most}.*set it to"):
        prepare(app.admin, app.settings())
    assert [each.is_fatal for each in misconfigurations(app.admin, app.settings())] == [True]


def test_a_whole_chunk_fits_in_the_least_size_that_is_accepted():
    record = Record(Kind.SNAPSHOT, 0, 0, 1, bytes(CHUNK_BYTES))
    assert len(record.encode()) + 200 < topology.STATE_RECORD_BYTES


def test_no_worker_starts_during_a_reshard(brokers):
    app = App(brokers, shards=1)
    settings = app.settings()
    assert prepare_state(app.admin, settings, 3, staging_topic(settings)).partitions == 3
    with pytest.raises(StreamprocError, match="`streamproc state reshard 3` again"):
        app.run()
    assert not exists(app, settings.state_topic)


def test_another_number_of_shards_points_to_reshard(brokers):
    app = App(brokers)
    prepare(app.admin, app.settings())
    with pytest.raises(StreamprocError, match="`streamproc state reshard 3`"):
        prepare(app.admin, app.settings(shards=3))


def test_topic_id_of_zeros_is_unknown():
    described = {
        name: SimpleNamespace(topic_id=Uuid(0, low), partitions=[])
        for name, low in (("old", 0), ("new", 1))
    }
    assert [bool(each.id) for each in topology._topics(described).values()] == [False, True]


class Defaulted(App):
    """Its predictions topic counts as not set, though no other test shares it."""

    def settings(self, **changes):
        settings = super().settings(**changes)
        settings.model_fields_set.discard("predictions_topic")
        return settings


def refusal(app, **changes):
    return foreign_predictions(app.admin, app.settings(**changes))


def test_a_second_app_refuses_the_default_topic_of_the_first(brokers, unique):
    app = Defaulted(brokers)
    app.send(traffic(app, 0, 10))
    app.run()
    for _ in range(2):  # A refusal leaves nothing that would let the next try through.
        with pytest.raises(StreamprocError, match=rf"{app.names['app']}'.*`predictions_topic`"):
            app.run(app=unique)
    assert ids(app) == list(range(10))
    assert refusal(app) is None
    shared = Settings(**app.names | {"app": unique})
    assert foreign_predictions(app.admin, shared) is None


@pytest.mark.parametrize(
    ("written", "has_topics", "is_refused"),
    [
        ([], False, False),
        ([{"id": 1}], False, True),
        ([b"\0binary"], False, True),
        ([{"id": 1}], True, False),
        ([{"app": "other"}], True, True),
        ([{"app": "ours"}, {"app": "other"}], True, False),
        ([{"app": "ours"}], False, False),
    ],
    ids=[
        "empty",
        "another's of 0.1.0",
        "another's Avro",
        "own of 0.1.0, after a reset",
        "another's, and topics made in advance",
        "shared, after a reset",
        "own, after its topics were deleted",
    ],
)
def test_whose_predictions_they_are(brokers, written, has_topics, is_refused):
    app = Defaulted(brokers)
    settings = app.settings()
    for topic in topology.outputs(settings)[: 3 if has_topics else 1]:
        app.create(topic, 1)
    named = [{"app": settings.app} if each == {"app": "ours"} else each for each in written]
    app.send((settings.predictions_topic, each) for each in named)
    assert bool(refusal(app)) == is_refused


def test_two_workers_of_a_new_app_start_together(brokers):
    app = Defaulted(brokers, 2)
    app.send(traffic(app, 0, 100))
    with app.running() as first, app.running() as second:
        wait_for(lambda: first.shards and second.shards and len(ids(app)) == 100)
    assert ids(app) == list(range(100))
