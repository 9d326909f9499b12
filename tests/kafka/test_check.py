import random
import time
import tomllib

import numpy as np
import orjson
import pytest

from streamproc.config import Settings
from streamproc.kafka import preflight, topics
from streamproc.kafka.preflight import joining, sample
from streamproc.pipeline import Pipeline
from testbed.app import App
from testbed.messages import command
from tests.batches import batch_of

MINUTE = 60_000


def reading(n):
    return {"id": f"e{n}", "rpm": random.Random(n).random(), "mode": "ab"[n % 2]}


def verdict(n):
    return {"id": f"e{n}", "label": "ok" if n % 3 else "worn"}


def filled(brokers, event=reading, label=verdict, delay=5 * MINUTE, rows=300, **options):
    """An app with an event a second, each with its label `delay` later."""
    app, start = App(brokers, **options), int(time.time() * 1000) - 600 * MINUTE
    for topic, make, lag in ((app.features, event, 0), (app.labels, label, delay)):
        records = []
        for n in range(rows):
            payload, more = made if isinstance(made := make(n), tuple) else (made, {})
            records.append((topic, payload, {"timestamp": start + 1000 * n + lag, **more}))
        app.send(records)
    return app


def found(report, level):
    return "\n".join(
        f"{each.subject}: {each.text}" for each in report.findings if each.level == level
    )


def test_check_describes_healthy_topics_and_writes_nothing(brokers):
    app = filled(brokers, partitions=2)
    app.send([(app.features, reading(300), {"timestamp": int(time.time() * 1000)})])
    result = command(app, "check")
    assert (result.exit_code, result.stderr) == (0, "")
    for text in (
        "Numbers, 1: 'rpm'",
        "categories, 1: 'mode' (2 values)",
        "2: 'ok' 66.7%, 'worn' 33.3%",
        "Streams   2: '0', '1'",
        "No single feature",
        "100% of 300 labels find their event",
        "after 5 min (median)",
        "keeps 7 days",
        "At 1.0 events a second, with about 100% labelled",
        "`copartitioned` is safe",
    ):
        assert text in result.stdout
    assert "warning" not in result.stdout
    assert "Try these" not in result.stdout
    name = app.settings().app
    ours = {topic for topic in topics.partition_counts(app.admin) if topic.startswith(name)}
    assert ours == {app.features, app.labels}
    assert name not in {group.group_id for group in app.admin.list_consumer_groups().result().valid}


def test_replayed_records_get_no_advice_about_time(brokers, tmp_path):
    app, path = App(brokers), tmp_path / "rows.csv"
    path.write_text("x,label\n" + "".join(f"{n % 7},{'ab'[n % 2]}\n" for n in range(600)))
    assert command(app, "replay", str(path)).exit_code == 0
    result = command(app, "check")
    assert "100% of 600 labels" in result.stdout
    assert "warning" not in result.stdout
    assert "Memory" not in result.stdout


def test_a_missing_topic_fails_the_command(brokers):
    app = App(brokers, partitions=0)
    result = command(app, "check")
    assert result.exit_code == 1
    assert "would not work" in str(result.exception)
    assert f"Topic {app.features!r} does not exist" in result.stdout


def test_empty_topics_are_no_problem(brokers):
    report = preflight.check(App(brokers).settings())
    assert report.would_work
    assert "no messages" in found(report, "warning")


def test_what_would_spoil_the_results_is_warned_of(brokers):
    def event(n):
        odd = {"code": "W" if n % 3 == 0 else "N", "serial": f"s{n}", "temp": n % 7 or "ERR"}
        return reading(n) | odd | {"uptime": n, "stream": n} if n % 50 else b"junk"

    report = preflight.check(filled(brokers, event, delay=0).settings())
    assert report.would_work
    for text in (
        "2.0% would be dead letters: it is not JSON",
        "follows from 'code' alone",
        "learn from: 'serial'",
        "'temp' (such as 'ERR')",
        "almost no delay",
        "features.stream is not an ID",
    ):
        assert text in found(report, "warning")


@pytest.mark.parametrize(
    ("traffic", "settings", "problem"),
    [
        ({}, {"label_timeout": 60}, "100% of labels come after their event expires"),
        ({"delay": -60 * MINUTE}, {}, "before their event"),
        ({}, {"features": {"include": "typo"}}, "No field is a feature"),
        ({}, {"labels": {"label": "id"}}, "300 different values"),
        ({"label": lambda n: verdict(n + 1000)}, {}, "0% of 300 labels"),
        ({"event": lambda n: reading(n % 4)}, {}, "repeat an earlier one's ID"),
        ({"partitions": 2, "label_partitions": 3}, {"copartitioned": True}, "not safe"),
    ],
)
def test_what_would_stop_the_app_is_a_problem(brokers, traffic, settings, problem):
    report = preflight.check(filled(brokers, **traffic).settings(**settings))
    assert not report.would_work
    assert problem in found(report, "problem")


def test_shards_that_differ_from_the_stored_state_are_a_problem(brokers):
    app = App(brokers)
    app.create(app.settings().state_topic, 2)
    assert "stored state has 2" in found(preflight.check(app.settings(shards=3)), "problem")


def test_the_memory_estimate_is_near_what_waiting_events_take():
    pipeline, sizes = Pipeline(Settings()), []
    for start in (0, 4096):
        rows = range(start, start + 4096)
        pipeline.process(batch_of([{"id": n, **dict.fromkeys("abcdefghijkl", n)} for n in rows]))
        sizes.append((sum(each.nbytes for each in pipeline.state().values()), pipeline.join.slots))
    size, slots = np.diff(sizes, axis=0)[0]
    estimate = joining.BYTES_AN_EVENT + 12 * joining.BYTES_A_FEATURE
    assert 0.6 < estimate / (size / slots) < 1.6


def test_events_are_sought_as_far_back_as_their_labels_need(brokers, monkeypatch):
    app = filled(brokers)
    app.send((app.features, reading(n)) for n in range(1000, 3000))
    monkeypatch.setattr(sample, "NEWEST", 400)
    assert "100% of 300 labels" in found(preflight.check(app.settings()), "ok")
    monkeypatch.setattr(sample, "MOST_EVENTS", 1000)
    report = preflight.check(app.settings())
    assert report.would_work
    assert "Older ones were not searched" in found(report, "warning")


def unkeyed(make):
    return lambda n: orjson.dumps(make(n))


SHAPES = {
    "telegraf and debezium": (
        lambda n: {
            "name": "pump",
            "tags": {"device": f"p{n % 3}", "cycle": f"c{n}"},
            "fields": {"rpm": n % 11, "temp": 61.2},
            "timestamp": 1790000000 + n,
        },
        lambda n: {"before": None, "after": {"part": f"c{n}", "verdict": "ab"[n % 2]}, "op": "c"},
        {
            "features": {"include": ["fields"], "id": "tags.cycle", "stream": "tags.device"},
            "labels": {"root": "after", "id": "part", "label": "verdict"},
        },
    ),
    "connect": (
        lambda n: {"schema": {"fields": [{"field": "id"}]}, "payload": reading(n)},
        verdict,
        {"features": {"root": "payload"}},
    ),
    "cloudevents": (
        lambda n: {"specversion": "1.0", "id": f"e{n}", "source": "p1", "data": {"rpm": 1.5}},
        verdict,
        {"features": {"include": ["data"], "stream": "source"}},
    ),
    "two fields": (
        lambda n: {"meta": {"device": f"p{n % 3}", "seq": n // 3}, "spectrum": [0.2, 0.9]},
        lambda n: {"id": f"p{n % 3}:{n // 3}", "label": n % 2},
        {"features": {"id": ["meta.device", "meta.seq"], "stream": "meta.device"}},
    ),
    "readings": (
        lambda n: {"rows": [reading(n), reading(n + 1000)]},
        verdict,
        {"features": {"readings": "rows"}},
    ),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_the_proposed_settings_make_another_shape_work(brokers, shape):
    event, label, expected = SHAPES[shape]
    app = filled(brokers, unkeyed(event), unkeyed(label), rows=90)
    proposed = tomllib.loads(preflight.check(app.settings()).proposal)
    assert proposed == expected
    report = preflight.check(app.settings(**proposed))
    assert (report.would_work, report.proposal) == (True, "")
    assert "100% of 90 labels" in found(report, "ok")


def test_an_id_in_a_header_is_proposed(brokers):
    def event(n):
        return b'{"rpm": 1.5}', {"headers": {"ce_type": "reading", "ce_id": f"e{n}"}}

    report = preflight.check(filled(brokers, event).settings())
    assert tomllib.loads(report.proposal) == {"features": {"id": "@header.ce_id"}}


def test_a_missing_topic_gets_the_nearest_name(brokers):
    app = App(brokers)
    report = preflight.check(app.settings(labels_topic=app.labels + "s"))
    assert f"the nearest is {app.labels!r}" in found(report, "problem")


def test_times_spelled_numbers_and_idle_patterns_get_their_own_advice(brokers):
    def event(n):
        times = {"ts": int(time.time() * 1000) + n, "at": f"2027-01-04T10:00:{n % 59:02}Z"}
        return reading(n) | times | {"temp": f"60,{n}", "bytes": 3 * 10**9 + n}

    report = preflight.check(filled(brokers, event).settings(features={"exclude": ["tss", "mode"]}))
    warnings = found(report, "warning")
    assert "no later event repeats: 'at', 'ts'." in warnings
    assert "not read as numbers: 'temp'" in warnings
    assert "unknown field 'tss'; the nearest is 'ts'" in warnings
    assert len(warnings.splitlines()) == 3


def test_a_misnamed_label_gets_a_proposal_and_no_advice_on_memory(brokers):
    app = filled(brokers, label=lambda n: {"id": f"e{n}", "verdict": "ab"[n % 2]})
    report = preflight.check(app.settings())
    assert tomllib.loads(report.proposal) == {"labels": {"label": "verdict"}}
    assert "max_pending" not in found(report, "warning")


def test_a_proposal_corrects_the_setting_that_is_wrong(brokers):
    def ids(n):
        return {"machine": f"m{n % 3}", "cycle": n // 3}

    app = filled(brokers, lambda n: ids(n) | {"rpm": 1.5}, lambda n: ids(n) | {"label": n % 2})
    right = {"id": ["cycle", "machine"], "stream": "machine"}
    for setting, wrong in {"id": ["machine", "cycle"], "stream": "machin"}.items():
        settings = app.settings(features=right | {setting: wrong}, labels={"id": right["id"]})
        proposed = tomllib.loads(preflight.check(settings).proposal)
        assert proposed == {"features": {setting: right[setting]}}


def test_nothing_is_proposed_for_names_and_values(brokers):
    def event(n):
        return {"serial": f"e{n}", "sensors": [{"name": name, "value": 0.5} for name in "ab"]}

    report = preflight.check(filled(brokers, event, rows=90).settings())
    assert "send it as one object" in found(report, "problem")
    assert report.proposal == ""
