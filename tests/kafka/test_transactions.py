from threading import Event

import pytest
from confluent_kafka import KafkaError, KafkaException, Producer

from streamproc.kafka import transactions
from testbed.app import App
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
