import socket
import time
from collections import Counter
from contextlib import ExitStack
from threading import Event

import numpy as np
import orjson
import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource
from sklearn.metrics import accuracy_score, balanced_accuracy_score, recall_score

from streamproc import learners
from streamproc.config import Settings
from streamproc.errors import StreamprocError
from streamproc.kafka import metrics
from streamproc.kafka.metrics import samples
from streamproc.kafka.metrics.catalogue import families
from streamproc.kafka.worker.shard import Shard
from streamproc.pipeline import Pipeline
from testbed.app import App, wait_for
from testbed.manual import DOCS, tables
from testbed.prometheus import Scrape, get, promtool, settled, watched
from tests.batches import answers, learnable
from tests.kafka.traffic import traffic

ODD = 'a "b"\\c\n{d}'
PUBLISHED = {"predictor": "published", "window": "all"}


def noisy(app, size, delay):
    generator = np.random.default_rng(0)
    x = generator.normal(size=size)
    classes = np.digitize(x + generator.normal(scale=0.4, size=size), [-0.5, 1.2])
    for id in range(size):
        yield app.features, {"id": id, "x": float(x[id])}
        if id >= delay:
            yield app.labels, {"id": id - delay, "label": ["low", "mid", ODD][classes[id - delay]]}


@pytest.fixture(scope="module")
def busy(brokers):
    """An app of three shards that has seen a little of everything, and its metrics."""
    app = App(brokers, partitions=3, label_partitions=2, shadow_models="miplosc")
    records = list(noisy(app, 3000, delay=200))
    corrections = [(app.labels, {"id": id, "label": "mid"}) for id in range(100)]
    strays = [
        records[-2],
        (app.features, {"id": "e", "x": "ERR"}),
        (app.features, b"{"),
        (app.features, None),
        (app.labels, {"id": "nobody's", "label": "low"}),
        (app.labels, b"["),
    ]
    app.send([*records, *corrections, *strays])
    with watched(app) as url:
        wait_for(lambda: Scrape(url).total("labels_total") == 2901)
        return app, settled(3004, 2902, url)


def test_scores_summed_over_shards_agree_with_a_recount_from_the_topics(busy):
    app, scrape = busy
    said = {each["id"]: each["label"] or "" for each in app.predictions()}
    messages = [each for each in app.read(app.labels) if each.key()]
    labels = [orjson.loads(each.value()) for each in sorted(messages, key=lambda m: m.timestamp())]
    truth = {str(each["id"]): each["label"] for each in labels if str(each["id"]) in said}
    pairs = list(truth.values()), [said[id] for id in truth]

    assert scrape.total("scored_predictions", **PUBLISHED) == len(truth) == 2800
    assert scrape.total("correct_predictions", **PUBLISHED) == accuracy_score(
        *pairs, normalize=False
    )
    assert scrape.by("class", "class_labels", **PUBLISHED) == Counter(pairs[0])
    assert scrape.by("class", "class_predictions", **PUBLISHED) == Counter(filter(None, pairs[1]))
    names = sorted(set(pairs[0]))
    recalls = dict(zip(names, recall_score(*pairs, labels=names, average=None), strict=True))
    assert scrape.by("class", "class_recall_ratio", **PUBLISHED) == pytest.approx(recalls)


@pytest.mark.filterwarnings("ignore:y_pred contains classes")
def test_ratios_of_a_single_shard_are_those_of_the_app(brokers):
    app = App(brokers)
    records = list(noisy(app, 1000, delay=200))
    app.send(records)
    with watched(app) as url:
        scrape = settled(1000, 800, url)
    truth = [record["label"] for topic, record in records if topic == app.labels]
    said = [each["label"] or "" for each in sorted(app.predictions(), key=lambda p: int(p["id"]))]
    pairs = truth, said[:800]
    names = ("accuracy_ratio", "balanced_accuracy_ratio")
    assert [scrape.total(name, **PUBLISHED) for name in names] == pytest.approx(
        [accuracy_score(*pairs), balanced_accuracy_score(*pairs)]
    )
    assert scrape.total("label_coverage_ratio") == 0.8


def test_every_record_read_has_exactly_one_outcome(busy):
    _, scrape = busy
    events = {"predicted": 3001, "redelivered": 1, "skipped": 1, "dead_letter": 1}
    assert scrape.by("outcome", "events_total") == events
    labels = scrape.by("outcome", "labels_total")
    assert (labels["joined"], labels["dead_letter"]) == (2800, 1)
    assert labels["corrected"] + labels["duplicate"] == 100 > labels["corrected"] > 0
    assert scrape.total("labels_read_total") - sum(labels.values()) == 1
    assert scrape.total("waits_ended_total") + scrape.total("waiting_events") == 3001
    assert scrape.total("estimated_predictions", events="waiting") == 201
    assert scrape.by("field", "unreadable_values_total") == {"x": 1, "(other)": 0}


def test_label_delay_and_the_two_latencies_are_measured_apart(busy):
    _, scrape = busy

    def mean(name):
        return scrape.total(f"{name}_seconds_sum") / scrape.total(f"{name}_seconds_count")

    # The records are stamped a millisecond apart, and a day ago.
    assert scrape.total("label_delay_seconds_count") == 2800
    assert 0.38 < mean("label_delay") < 0.402
    assert scrape.total("processing_latency_seconds_count") == 3001
    assert 0 < mean("processing_latency") < 1000 < 86_000 < mean("event_latency") < 88_000
    assert scrape.total("backlog_age_seconds") == scrape.total("label_delay_near_zero") == 0


def test_metrics_follow_prometheus_rules(busy):
    promtool("check", "metrics", text=busy[1].text)


def test_reference_lists_every_metric_with_its_type_and_labels(busy):
    listed = {
        name: (kind, set(labels.split(", ")) - {""})
        for table in tables((DOCS / "metrics.md").read_text())
        for name, kind, labels, _ in (row for row in table if row[0].startswith("streamproc_"))
    }
    pipeline = Pipeline(Settings(shadow_models=tuple(learners.BUILT_IN)))
    answers(pipeline, learnable(0, 50))
    exported = set()
    for family in [*busy[1].families, *families([({"shard": "0"}, samples.of_models(pipeline))])]:
        name = family.name + "_total" * (family.type == "counter")
        if not name.startswith("streamproc_process_"):
            exported.add(name)
            assert listed[name][0] == family.type, name
            for sample in family.samples:
                assert sample.labels.keys() - {"app", "le"} == listed[name][1], name
    assert exported == listed.keys()


def test_series_leave_with_a_shard_that_moves_and_the_sums_stay_right(brokers):
    app = App(brokers, partitions=2)
    app.send(traffic(app, 0, 500))

    def shards(url):
        return {s.labels.get("shard") for f in Scrape(url).families for s in f.samples} - {None}

    def sums(scrape):
        names = ("correct_predictions", "class_labels", "events_total", "label_delay_seconds_count")
        return [scrape.total(name) for name in names]

    with watched(app) as first:
        wait_for(lambda: Scrape(first).total("labels_total") == 480)
        before = sums(settled(500, 480, first))
        assert shards(first) == {"0", "1"}
        with watched(app) as second:
            wait_for(lambda: shards(second))
            assert sums(settled(500, 480, first, second)) == pytest.approx(before)
            assert sorted([*shards(first), *shards(second)]) == ["0", "1"]


def test_worker_that_is_stuck_says_so_and_gives_up_its_series(brokers, monkeypatch):
    app, go_on = App(brokers), Event()
    app.send(traffic(app, 0, 50))
    with watched(app) as url, ExitStack() as stack:
        settled(50, 30, url)
        assert [get(f"{url}/{path}")[0] for path in ("healthz", "readyz", "x")] == [200, 200, 404]
        stack.callback(go_on.set)
        monkeypatch.setattr(Shard, "step", lambda *_: go_on.wait() and None)
        monkeypatch.setattr(metrics, "_PATIENCE_SECONDS", 0.05)
        app.send(traffic(app, 50, 51))
        assert Scrape(url).total("events_read_total") == 50
        monkeypatch.setattr(metrics, "FORFEIT_SECONDS", 0.1)
        monkeypatch.setattr(metrics, "STALLED_SECONDS", 0.1)
        wait_for(lambda: not Scrape(url).samples("events_read_total"))
        status, reason = get(f"{url}/healthz")
        assert (status, "stuck" in reason, Scrape(url).total("ready")) == (503, True, 0)


def test_backlog_has_a_size_and_an_age(brokers, monkeypatch):
    app, step = App(brokers), Shard.step
    app.send((app.features, {"id": id}) for id in range(5000))

    def first_batch_only(shard, *arguments):
        return None if shard.pipeline.join.arrivals else step(shard, *arguments)

    monkeypatch.setattr(Shard, "step", first_batch_only)
    with watched(app) as url:
        done = wait_for(lambda: Scrape(url).total("events_read_total"))
        scrape = Scrape(url)
    assert scrape.total("consumer_lag_records", input="features") == 5000 - done > 0
    assert 86_000 < scrape.total("backlog_age_seconds") < 88_000


def test_lag_counts_the_events_behind_an_open_transaction(brokers):
    app = App(brokers)
    app.send(traffic(app, 0, 10))
    producer = Producer({"bootstrap.servers": brokers, "transactional.id": app.features})
    producer.init_transactions()
    with watched(app) as url:
        settled(10, 0, url)
        producer.begin_transaction()
        producer.produce(app.features, b'{"id": "open"}')
        producer.flush()
        app.send((app.features, {"id": id}) for id in range(10, 3010))
        time.sleep(0.5)
        scrape = Scrape(url)
        assert scrape.total("consumer_lag_records", input="features") == 3001
        assert scrape.total("input_offsets_total") == 3011
        assert scrape.total("backlog_age_seconds") >= 0.5
        producer.commit_transaction()
        scrape = settled(3011, 0, url)
    assert scrape.total("backlog_age_seconds") == 0 < scrape.total("busy_seconds_total")


def test_lag_grows_while_a_worker_retries_its_commit(brokers):
    app = App(brokers)
    app.send(traffic(app, 0, 10))
    app.run()
    topic = ConfigResource(ConfigResource.Type.TOPIC, app.names["predictions_topic"])
    too_small = ConfigEntry("max.message.bytes", "1", incremental_operation=AlterConfigOpType.SET)
    topic.add_incremental_config(too_small)
    app.admin.incremental_alter_configs([topic])[topic].result()
    app.send(traffic(app, 10, 20))
    with watched(app) as url:
        wait_for(lambda: Scrape(url).total("consumer_lag_records") == 10)
        app.send((app.features, {"id": id}) for id in range(20, 3020))
        wait_for(lambda: Scrape(url).total("backlog_age_seconds") > 86_000)
        assert Scrape(url).total("consumer_lag_records") == 3010


def test_labels_stamped_with_their_events_time_are_warned_of(brokers, caplog):
    app, start = App(brokers), int(time.time() * 1000) - 100_000
    app.send(
        (topic, record, {"timestamp": start + 20 * record["id"]})
        for topic, record in traffic(app, 0, 1600, delay=500)
    )
    with watched(app) as url:
        assert settled(1600, 1100, url).total("label_delay_near_zero") == 1
    assert caplog.text.count("label delay is near zero") == 1


def test_drift_is_one_incident_on_the_topic_and_in_the_metrics_across_restarts(brokers):
    app, noise = App(brokers), np.random.default_rng(0).normal(size=7000)

    def send(start, stop):
        app.send(
            (app.features, {"id": id, "stream": ODD, "x": float(noise[id] + 5 * (id >= 2000))})
            for id in range(start, stop)
        )

    send(0, 2500)
    with watched(app) as url:
        scrape = settled(2500, 0, url)
    (cause,) = scrape.samples("incident_cause_info", condition="shifted", stream=ODD, feature="x")
    assert (cause.value, scrape.total("open_incidents")) == (1, 1)
    assert not scrape.samples("accuracy_ratio")

    send(2500, 7000)
    with watched(app) as url:
        scrape = settled(7000, 0, url)
    assert (scrape.total("incidents_total"), scrape.total("open_incidents")) == (1, 0)
    assert not scrape.samples("incident_cause_info")
    messages = app.read(app.settings().incidents_topic)
    opened, closed = (orjson.loads(message.value()) for message in messages)
    assert messages[0].key() == messages[1].key()
    assert (opened["status"], closed["status"], opened["shard"]) == ("opened", "closed", 0)
    assert opened["causes"] == [{"condition": "shifted", "stream": ODD, "feature": "x"}]


def test_shadow_is_scored_unpublished_then_promoted_with_all_it_learned_then_paused(brokers):
    app = App(brokers)
    phases = [
        {"model": "wait", "shadow_models": "miplosc"},
        {"model": "miplosc", "shadow_models": "wait"},
        {"model": "miplosc", "pause_learning": True},
        {"model": "miplosc"},
    ]
    scrapes = []
    for number, settings in enumerate(phases):
        end = 500 * (number + 1)
        app.send(traffic(app, end - 500, end))
        with watched(app, **settings) as url:
            scrapes.append(settled(end, end - 20, url))
    made = sorted(app.predictions(), key=lambda each: int(each["id"]))
    assert [each["model"] for each in made] == ["wait"] * 500 + ["miplosc"] * 1500
    learned = [each["labels_learned"] for each in made]
    assert learned == [*[0] * 20, *range(980), *[980] * 500, *range(980, 1480)]

    never_a_shadow = answers(Pipeline(Settings(model="miplosc")), learnable(0, 1000))
    for ours, (label, probabilities, _) in zip(made[500:1000], never_a_shadow[500:], strict=True):
        assert (ours["label"], ours["probabilities"]) == (label, pytest.approx(probabilities))

    shadowed, promoted, paused, _ = scrapes
    assert shadowed.by("model", "model_info", role="shadow") == {"miplosc": 1}
    assert promoted.by("model", "model_info", role="published") == {"miplosc": 1}
    for scrape, labels in zip(scrapes, (480, 980, 1480, 1980), strict=True):
        assert {*scrape.by("predictor", "scored_predictions", window="all").values()} == {labels}
    assert (paused.total("learning_paused"), paused.total("learned_labels")) == (1, 980)


def test_fields_with_unreadable_values_have_a_bounded_number_of_series():
    counts = Counter({f"f{number}": 2 for number in range(2000)})
    found = list(samples.by_field("unreadable_values_total", counts))
    assert (len(found), sum(sample.value for sample in found)) == (samples.MOST_FIELDS + 1, 4000)


def test_port_that_is_taken_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken, ExitStack() as stack:
        port = taken.getsockname()[1]
        with pytest.raises(StreamprocError, match=f"port {port}.*--metrics-port"):
            stack.enter_context(metrics.serve(Settings(metrics_port=port)))
