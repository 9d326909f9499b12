import subprocess
from contextlib import closing
from threading import Event, Semaphore

import pytest

from streamproc import snapshot
from streamproc.kafka.state import recovery
from streamproc.kafka.state.journal import Kind, Record
from streamproc.kafka.topology import prepare
from streamproc.kafka.worker.membership import Membership, count_members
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
        other = subprocess.Popen(
            app.command("run", "--model=wait", "--shards=2", "--metrics-port=0")
        )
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


def test_halt_is_given_before_any_other_trouble(brokers):
    app = used(brokers)
    append_to_state(app, b"garbage")
    with app.running() as worker:
        wait_for(lambda: worker.halted)
        app.admin.delete_topics([app.labels])[app.labels].result()
        wait_for(lambda: "does not exist" in worker.problem())
        assert worker.problem().startswith("shard 0 is halted")


def test_unforeseen_failure_of_a_recovery_halts_nothing_and_is_tried_again(brokers, monkeypatch):
    app, replay, is_mended = used(brokers), recovery.replay, Event()

    def short_of_memory(*arguments):
        if not is_mended.is_set():
            raise MemoryError
        replay(*arguments)

    monkeypatch.setattr(recovery, "replay", short_of_memory)
    app.send(traffic(app, 100, 200))
    with app.running() as worker:
        problem = wait_for(lambda: "MemoryError" in worker.problem() and worker.problem())
        assert not worker.halted
        assert "reset" not in problem
        is_mended.set()
        wait_for(lambda: worker.problem() is None and len(ids(app)) == 200)
    assert ids(app) == list(range(200))


def test_deleted_records_that_are_back_after_a_crash_are_no_damage(brokers):
    app = App(brokers)
    prepare(app.admin, app.settings())
    append_to_state(app, Record(Kind.SNAPSHOT, 3, 1, 2, b"an old snapshot's end").encode())
    append_to_state(app, Record(Kind.ENTRY, 4, 0, 1, b"an old entry").encode())
    twin = used(brokers)
    for message in twin.read(twin.settings().state_topic):
        append_to_state(app, message.value())
    assert totals(app) == totals(twin)


OTHER_MAPPING = {"features": {"exclude": "y"}}


def takes_no_shard(worker, cause):
    return "takes no shard" in (problem := worker.problem() or "") and cause in problem


@pytest.mark.parametrize("partitions", [1, 2])
def test_worker_with_unfit_settings_does_not_disturb_those_at_work(brokers, partitions):
    app = used(brokers, partitions=partitions)
    with app.running() as fit:
        wait_for(lambda: len(fit.shards) == partitions)
        generation = fit.rounds.membership.fence
        with app.running(**OTHER_MAPPING) as unfit:
            wait_for(lambda: takes_no_shard(unfit, "features.exclude"))
            app.send(traffic(app, 100, 200))
            wait_for(lambda: len(ids(app)) == 200)
        assert fit.rounds.membership.fence is generation


def test_worker_with_unfit_settings_that_came_first_leaves_its_shards_to_the_next(brokers):
    app = used(brokers, partitions=2)
    app.send(traffic(app, 100, 200))
    with app.running(**OTHER_MAPPING) as unfit:
        wait_for(lambda: takes_no_shard(unfit, "features.exclude"))
        assert count_members(app.admin, app.settings()) == 0
        app.run()
    assert ids(app) == list(range(200))


def test_worker_that_is_too_old_runs_what_it_can_while_it_is_alone(brokers):
    app = used(brokers, partitions=2)
    append_to_state(app, bytes([snapshot.VERSION + 1]) + bytes(40))
    with app.running() as old:
        wait_for(lambda: old.halted and old.shards)
        wait_for(lambda: "newer release" in old.problem())
        assert "reset" not in old.problem()
        with app.running() as also_old:
            wait_for(lambda: takes_no_shard(also_old, "newer release"))
        assert old.shards


def test_worker_that_is_too_old_gives_way_to_one_that_joins(brokers):
    app = used(brokers)
    append_to_state(app, bytes([snapshot.VERSION + 1]) + bytes(40))
    with app.running() as old:
        wait_for(lambda: old.halted)
        gained = []
        with closing(Membership(app.settings(), gained.extend, lambda _: None)) as newer:
            wait_for(lambda: newer.poll() or gained)
            wait_for(lambda: takes_no_shard(old, "newer release"))
