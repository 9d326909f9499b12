"""What a worker takes when: a trickle, a flood of labels, and inputs whose clocks disagree."""

import time

import orjson
import pytest

from streamproc.join import Join
from streamproc.kafka.state.compact import FRESH
from streamproc.kafka.state.journal import KAFKA_BATCH_BYTES
from streamproc.kafka.worker import inputs, pace, rounds, shard
from streamproc.kafka.worker.shard import Shard
from streamproc.pipeline import Pipeline
from testbed.app import App, wait_for
from tests.kafka.stored import by_id
from tests.kafka.traffic import totals, traffic

HOUR_MS = 3_600_000


class Commits:
    """An observer that notes each shard's part in each transaction."""

    def __init__(self):
        self.entries, self.labels_read = [], []

    def committed(self, shard, output):
        # A fresh entry gives the partitions' names, once for each snapshot.
        self.entries += [len(each.encode()) for each in output.journal if not each.data[0] & FRESH]
        self.labels_read += [shard.ledger.counts["labels_read"]] * len(output.event_times)

    def between_rounds(self, worker):
        pass


def is_idle(worker):
    return worker.rounds and worker.rounds.idle_seconds > 0.1


def read(worker, kind):
    return sum(each.ledger.counts[f"{kind}_read"] for each in list(worker.shards.values()))


@pytest.mark.parametrize("shards", [1, 12])
def test_trickle_takes_five_transactions_a_second_and_less_room_than_its_inputs(
    brokers, monkeypatch, shards
):
    app, commits, moments, commit = App(brokers, shards), Commits(), [], rounds.Rounds._commit

    def messages(start, stop):
        for id in range(start, stop):
            event = {f"x{n}": round((id * 0.7919 + n) % 3, 4) for n in range(8)}
            yield app.features, str(id), orjson.dumps({"id": id, **event})
            yield app.labels, str(id - 5), orjson.dumps({"id": id - 5, "label": "ok"})

    app.send((topic, value, {"key": key}) for topic, key, value in messages(0, 300))
    with app.running(commits) as worker:
        wait_for(lambda: is_idle(worker))
        commits.entries.clear()
        monkeypatch.setattr(rounds.Rounds, "_commit", lambda *a: moments.append(0) or commit(*a))
        started, sent = time.monotonic(), 0
        for topic, key, value in messages(300, 380):
            app.producer.produce(topic, value, key)
            sent += len(key) + len(value) + KAFKA_BATCH_BYTES
            time.sleep(0.025)
        assert len(moments) <= 5 * (time.monotonic() - started) + 1
        assert sum(commits.entries) + 2 * KAFKA_BATCH_BYTES * len(commits.entries) < sent
        wait_for(lambda: read(worker, "labels") == 380 and is_idle(worker))
    assert totals(app)["labels_joined"] == 375


def test_shard_without_events_takes_its_labels_in_the_end(brokers, monkeypatch):
    monkeypatch.setattr(pace.Pace, "may_sweep", lambda _: False)
    monkeypatch.setattr(inputs, "MOST_LABEL_WAIT", 0.5)
    app = App(brokers, partitions=2)
    app.send((app.labels, {"id": id, "label": "ok"}) for id in range(10))
    app.run()
    assert totals(app)["labels_read"] == 10


def test_live_event_does_not_wait_for_a_flood_of_earlier_labels(brokers, monkeypatch):
    app, commits, step = App(brokers), Commits(), Shard.step
    monkeypatch.setattr(inputs, "_MOST_RECORDS", 1)
    monkeypatch.setattr(Shard, "step", lambda *each: time.sleep(0.1) or step(*each))
    with app.running(commits) as worker:
        wait_for(lambda: is_idle(worker))
        app.send((app.labels, {"id": id, "label": "ok"}) for id in range(60_000))
        app.send([(app.features, {"id": "live", "x": 1})])
        before = read(worker, "labels")
        wait_for(lambda: commits.labels_read)
    # A round takes 1,000 labels at most, and a tenth of a second at least.
    assert commits.labels_read[0] < min(before + 15_000, 60_000)


def test_two_events_stamped_an_hour_ahead_let_no_label_overtake_its_event(brokers):
    app, start = App(brokers), int(time.time() * 1000) - 5 * HOUR_MS
    records = [
        (*each, {"timestamp": start + 5 * n}) for n, each in enumerate(traffic(app, 0, 3000, 200))
    ]
    for topic, record, arguments in records:
        arguments["timestamp"] += HOUR_MS * (topic == app.features and record["id"] in (500, 501))
    app.send(records)
    app.run()
    assert (totals(app)["labels_joined"], totals(app)["labels_early"]) == (2800, 0)


def test_labels_from_a_slow_clock_are_offered_only_as_the_join_has_room(brokers, monkeypatch):
    def held(join):
        counts = join.counts()
        return counts["labels_held"] - counts["labels_early"]

    def noted(pipeline, *arguments):
        outcome = process(pipeline, *arguments)
        most.append(held(pipeline.join))
        return outcome

    most, process, runs = [], Pipeline.process, []
    monkeypatch.setattr(Join, "label_room", lambda join: 2500 - held(join))
    monkeypatch.setattr(Pipeline, "process", noted)
    start = int(time.time() * 1000) - 5 * HOUR_MS
    for limit in (10_000, 333):
        app, merge = App(brokers), shard.merge
        monkeypatch.setattr(shard, "merge", lambda f, s, n, m=merge, k=limit: m(f, s, min(n, k)))
        app.send(
            (topic, each, {"timestamp": start + 10 * each["id"] - 60_000 * (topic == app.labels)})
            for topic, each in traffic(app, 0, 10_000)
        )
        app.run()
        assert totals(app)["labels_joined"] == 9980
        runs.append(by_id(app))
    assert 1000 < max(most) <= 2500
    assert [each["labels_learned"] for each in runs[0].values()] == [
        each["labels_learned"] for each in runs[1].values()
    ]


def test_only_the_batch_that_ends_a_backlog_is_caught_up_and_so_is_its_replay(brokers, monkeypatch):
    app, seen, process = App(brokers, partitions=3, shards=1), [], Pipeline.process
    app.send((app.features, {"id": id, "x": 1}) for id in range(3000))

    def noted(pipeline, batch, *served):
        outcome = process(pipeline, batch, *served)
        seen.extend([pipeline.join.arrivals] * batch.caught_up)
        return outcome

    monkeypatch.setattr(Pipeline, "process", noted)
    app.run()
    app.stored()
    assert seen == [3000, 3000]
