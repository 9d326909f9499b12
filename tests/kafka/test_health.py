import subprocess
from threading import Event, Semaphore

from streamproc.kafka.state import recovery
from testbed.app import App, wait_for
from testbed.broker import JarBroker
from testbed.faults.storm import SECONDS_TO_STOP, SHORT_TIMEOUTS
from testbed.prometheus import get, watched
from tests.kafka.stored import append_to_state, used
from tests.kafka.traffic import ids, totals, traffic


def is_alive_but_unready(url, reason):
    status, text = get(f"{url}/readyz")
    return status == 503 and reason in text and get(f"{url}/healthz")[0] == 200


def is_ready(url):
    return get(f"{url}/readyz")[0] == 200


def test_recovering_worker_is_unready_and_a_rebalance_takes_its_shard_whole(brokers, monkeypatch):
    app = used(brokers, partitions=2)
    replay, first_two, held, go_on = recovery.replay, Semaphore(2), [], Event()

    def slow(content, pipeline):
        if first_two.acquire(blocking=False):
            held.append(pipeline)
            go_on.wait(120)
        replay(content, pipeline)

    monkeypatch.setattr(recovery, "replay", slow)
    app.send(traffic(app, 100, 200))
    with watched(app) as old:
        wait_for(lambda: len(held) == 2)
        wait_for(lambda: is_alive_but_unready(old, "recovering"))
        with app.running() as new:
            wait_for(lambda: len(new.shards) == 1 and len(ids(app)) > 100)
            assert is_alive_but_unready(old, "recovering")
            go_on.set()
            wait_for(lambda: is_ready(old) and totals(app)["labels_joined"] == 180)
    assert ids(app) == list(range(200))


def test_worker_with_a_halted_shard_is_alive_and_says_why_it_is_unready(brokers):
    app = used(brokers, partitions=2)
    append_to_state(app, b"garbage")
    with watched(app) as url:
        app.send([(app.features, {"id": 100}, {"partition": 1})])
        wait_for(lambda: 100 in ids(app))
        wait_for(lambda: is_alive_but_unready(url, "shard 0 is halted"))
        assert "damaged" in get(f"{url}/readyz")[1]


def test_outage_longer_than_every_timeout_is_reported_and_loses_nothing(caplog):
    with JarBroker() as broker:
        app = App(broker.address, partitions=2, kafka=SHORT_TIMEOUTS)
        other = subprocess.Popen(app.command("run", "--model=wait", "--metrics-port=0"))
        try:
            app.send(traffic(app, 0, 100))
            wait_for(lambda: len(ids(app)) == 100)
            with watched(app) as url:
                wait_for(lambda: is_ready(url))
                app.send(traffic(app, 100, 20_000))
                broker.kill()
                wait_for(lambda: is_alive_but_unready(url, "Kafka does not answer"))
                other.terminate()
                assert other.wait(SECONDS_TO_STOP) == 0
                assert is_alive_but_unready(url, "")
                broker.start()
                app.send(traffic(app, 20_000, 20_100))
                wait_for(lambda: is_ready(url) and len(ids(app)) >= 20_100)
        finally:
            other.kill()
        assert ids(app) == list(range(20_100))
    assert len(caplog.records) < 100
