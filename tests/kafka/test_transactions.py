from contextlib import closing
from threading import Event

import pytest
from confluent_kafka import KafkaError, KafkaException, Producer

from streamproc.errors import StreamprocError
from streamproc.kafka import topics, transactions
from streamproc.kafka.transactions import Committer, Result, Writes
from testbed.app import App, wait_for
from tests.kafka.stored import used
from tests.kafka.traffic import ids, totals, traffic


def once(monkeypatch, method, fault):
    """Call `fault` in place of a producer's method, the first time. It is given the true call."""
    faults = [fault]

    def faulty(self, *arguments):
        def call():
            getattr(Producer, method)(self, *arguments)

        return faults.pop()(call) if faults else call()

    monkeypatch.setattr(transactions, "Producer", type("Faulty", (Producer,), {method: faulty}))
    return faults


def test_client_that_never_returns_from_sending_offsets_is_replaced(brokers, monkeypatch):
    never = Event()
    faults = once(monkeypatch, "send_offsets_to_transaction", lambda _: never.wait())
    app = App(brokers, kafka={"transaction.timeout.ms": 3000})
    app.send(traffic(app, 0, 100))
    app.run()
    never.set()
    assert (faults, ids(app)) == ([], list(range(100)))


@pytest.mark.parametrize("has_committed", [True, False])
def test_commit_whose_answer_is_lost_is_settled_by_the_state_topic(
    brokers, monkeypatch, has_committed
):
    def lose_answer(commit):
        if has_committed:
            commit()
        raise KafkaException(KafkaError(KafkaError._FATAL))

    app = used(brokers)
    faults = once(monkeypatch, "commit_transaction", lose_answer)
    app.send(traffic(app, 100, 200))
    app.run()
    assert (faults, ids(app), totals(app)["labels_joined"]) == ([], list(range(200)), 180)


def test_compacted_dead_letter_topic_takes_a_message_without_a_key(brokers, caplog):
    app = App(brokers)
    topic = app.settings().dead_letters_topic
    topics.create(app.admin, topic, 1, {"cleanup.policy": "compact"})
    app.send([(app.features, b"no key"), *traffic(app, 0, 10)])
    app.run()
    assert (ids(app), [each.value() for each in app.read(topic)]) == (list(range(10)), [b"no key"])
    assert f"{topic!r} has cleanup.policy=compact" in caplog.text


def committer_for(brokers, most_bytes):
    app = App(brokers, 0)
    topics.create(app.admin, app.names["predictions_topic"], 1, {"max.message.bytes": most_bytes})
    wait_for(lambda: app.names["predictions_topic"] in topics.partition_counts(app.admin))
    return app, closing(Committer(app.settings()))


def test_batches_shrink_to_what_the_predictions_topic_takes(brokers):
    app, opened = committer_for(brokers, "262144")
    writes = [Writes([b"key"] * 2000, [bytes(1000)] * 2000, [], [])]
    with opened as committer:
        results = [committer.commit(writes)]
        while results[-1] is Result.TOO_LARGE and len(results) < 5:
            results.append(committer.commit(writes))
    assert (results[0], results[-1]) == (Result.TOO_LARGE, Result.COMMITTED)
    assert len(app.read(app.names["predictions_topic"])) == 2000


def test_lasting_refusal_names_the_setting_backs_off_and_keeps_one_transactional_id(
    brokers, monkeypatch
):
    named = []

    def recorded(config):
        named.append(config["transactional.id"])
        return Producer(config)

    monkeypatch.setattr(transactions, "Producer", recorded)
    monkeypatch.setattr(transactions, "_BACKOFF_SECONDS", (0.25, 10))
    app, opened = committer_for(brokers, "100")
    with opened as committer:
        for _ in range(4):
            assert committer.commit([Writes([b"key"], [bytes(200)], [], [])]) is Result.TOO_LARGE
        assert committer.stuck_seconds > 0.25 + 0.5 + 1
    assert app.names["predictions_topic"] in committer.trouble
    assert "max.message.bytes" in committer.trouble
    assert len(named) > len(set(named)) == 1


def test_abandoned_transaction_is_ended_at_once_and_not_at_its_timeout(brokers, monkeypatch):
    def fail(_):
        raise KafkaException(KafkaError(KafkaError._FATAL))

    app, opened = committer_for(brokers, "1000")
    with opened as committer:
        committer._config["transaction.timeout.ms"] = 600_000
        once(monkeypatch, "commit_transaction", fail)
        monkeypatch.setattr(Committer, "_abort", lambda _: False)
        writes = [Writes([b"key"], [b"value"], [], [])]
        assert committer.commit(writes, may=lambda: True) is Result.UNKNOWN
        assert app.read(app.names["predictions_topic"]) == []


@pytest.mark.parametrize(
    ("name", "value", "theirs"),
    [
        ("session.timeout.ms", 900, "group.min.session.timeout.ms"),
        ("transaction.timeout.ms", 1_000_000, "transaction.max.timeout.ms"),
    ],
)
def test_timeout_that_the_brokers_refuse_is_named(brokers, name, value, theirs):
    with pytest.raises(StreamprocError, match=f"`kafka.{name}`") as caught:
        App(brokers, kafka={name: value}).run()
    assert theirs in str(caught.value)
