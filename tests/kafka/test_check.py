import base64
import random
import re
import struct
import time
import tomllib
import uuid

import numpy as np
import orjson
import pytest
from confluent_kafka import TopicPartition
from hypothesis import given
from hypothesis import strategies as st

from streamproc.config import Settings
from streamproc.kafka import preflight, topics, topology
from streamproc.kafka.preflight import rates, sample, sizing
from streamproc.kafka.spans import Span
from streamproc.pipeline import Pipeline
from testbed.app import App, wait_for
from testbed.messages import command
from tests.batches import batch_of

MINUTE = 60_000
DAY = 24 * 60 * MINUTE


@pytest.fixture(scope="module", autouse=True)
def warmed_once():
    """The warm-up takes longer than most trials here, and is needed only once in a process."""
    with pytest.MonkeyPatch.context() as patch:
        preflight.warm_up(Settings(model="wait"))
        patch.setattr(preflight, "warm_up", lambda settings: None)
        yield


def reading(n):
    return {"id": f"e{n}", "rpm": random.Random(n).random(), "mode": "ab"[n % 2]}


def verdict(n):
    return {"id": f"e{n}", "label": "ok" if n % 3 else "worn"}


def wear(n):
    """A verdict that follows from the reading, but for one in eleven."""
    return {"id": f"e{n}", "label": "worn" if (reading(n)["rpm"] > 0.6) == (n % 11 > 0) else "ok"}


def filled(brokers, event=reading, label=verdict, delay=5 * MINUTE, rows=300, gap=1000, **options):
    """An app with an event every `gap`, each with its label `delay` later unless that is `None`.

    `event` and `label` give a payload, or one with arguments of `produce`, or a list of those.
    """
    app = App(brokers, **options)
    start = int(time.time() * 1000) - 600 * MINUTE - int(rows * gap) - max(delay, 0)
    for topic, make, lag in ((app.features, event, 0), (app.labels, label, delay)):
        records = []
        for n in range(rows):
            for each in made if isinstance(made := make(n), list) else filter(None, [made]):
                payload, more = each if isinstance(each, tuple) else (each, {})
                records.append((topic, payload, {"timestamp": start + int(gap * n) + lag, **more}))
        app.send(records)
    return app


def found(report, level):
    return "\n".join(
        f"{each.subject}: {each.text}" for each in report.findings if each.level == level
    )


def test_check_describes_healthy_topics_and_writes_nothing(brokers):
    app = filled(brokers, partitions=2, shards=None)
    app.send([(app.features, reading(300), {"timestamp": int(time.time() * 1000)})])
    result = command(app, "check", "--model=wait")
    assert result.exit_code == 0
    for text in (
        "Numbers, 1: 'rpm'",
        "categories, 1: 'mode' (2 values)",
        "2: 'ok' 66.7%, 'worn' 33.3%",
        "Streams   1: '0'",
        "300 of 300 labels that have an event were joined and learned",
        "No single feature",
        "100% of 300 labels find their event",
        "after 5 min (median)",
        "keeps 7 days",
        "At 1.0 events a second, with about 100% labelled",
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
    path.write_text(
        "x,label\n" + "".join(f"{n % 7},{'ab'[(n % 7 > 3) == (n % 11 > 0)]}\n" for n in range(600))
    )
    assert command(app, "replay", str(path)).exit_code == 0
    result = command(app, "check", "--model=wait")
    assert "100% of 600 labels" in result.stdout
    assert "warning" not in result.stdout
    assert "Memory" not in result.stdout


def test_a_missing_topic_fails_the_command(brokers):
    app = App(brokers, partitions=0)
    result = command(app, "check", "--model=wait")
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


def halves(n):
    return [{"id": f"e{n}", "rpm": n % 7}, {"id": f"e{n}", "temp": n % 5}]


def in_lots(name):
    return {
        "event": lambda n: reading(n) | {"lot": name(n // 10)},
        "label": lambda n: None if n % 10 else verdict(n) | {"id": name(n // 10)},
    }


def failure(n):
    return None if n % 15 else {"id": f"e{n}", "label": "failed"}


BROKEN = {
    "late": ({}, {"label_timeout": 60}, "100% of labels come after their event expires"),
    "no feature": ({}, {"features": {"include": "typo"}}, "No field is a feature"),
    "no usable feature": (
        {"event": lambda n: {"id": f"e{n}", "site": "x", "note": f"n{n}", "ts": time.time() + n}},
        {},
        "No feature can be learned from",
    ),
    "ID as class": ({}, {"labels": {"label": "id"}}, "300 different values"),
    "other IDs": ({"label": lambda n: verdict(n + 1000)}, {}, "0% of 300 labels"),
    "few IDs": ({"event": lambda n: reading(n) | {"id": f"e{n % 4}"}}, {}, "Several events have"),
    "shared IDs": ({"event": halves, "rows": 100}, {}, "0 of 100 labels that have an event"),
    "shared IDs, no labels": ({"event": halves, "label": lambda n: None}, {}, "repeat an earlier"),
    "only failures": ({"label": failure}, {}, "All 20 labels are the same"),
    "lots": (in_lots("L{}".format), {}, "values of the events' field 'lot'"),
    "numbered lots": (in_lots(lambda lot: 7000 + lot), {}, "values of the events' field 'lot'"),
    "lots numbered like events": (
        in_lots(int) | {"event": lambda n: reading(n) | {"id": n, "lot": n // 10}},
        {},
        "values of the events' field 'lot'",
    ),
    "paused": ({}, {"pause_learning": True}, "would never predict a class"),
    "astray": ({"partitions": 2, "label_partitions": 3}, {"copartitioned": True}, "not safe"),
}


@pytest.mark.parametrize("case", BROKEN)
def test_what_would_stop_the_app_is_a_problem(brokers, case):
    traffic, settings, problem = BROKEN[case]
    report = preflight.check(filled(brokers, **traffic).settings(**settings))
    assert not report.would_work
    assert problem in found(report, "problem")
    assert "features.exclude." not in found(report, "warning")


HEALTHY = {
    "days late": ({"delay": 3 * DAY}, 300),
    "rare labels": ({"rows": 5000, "label": lambda n: None if n % 50 else verdict(n)}, 100),
    "tails apart": ({"rows": 3000, "label": lambda n: verdict(n) if n < 200 else None}, 200),
    "labels ahead": ({"rows": 1000, "event": lambda n: reading(n) if n < 300 else None}, 300),
    "first labels": ({"label": lambda n: verdict(n) if n in (1, 2) else None}, 2),
    "no labels": ({"label": lambda n: None}, 0),
    "labels of older events": ({"event": lambda n: reading(n + 1000), "delay": 0}, 0),
    "readings that equal older IDs": (
        {
            "event": lambda n: {"id": n + 1000, "temp": n % 90},
            "label": lambda n: verdict(n) | {"id": n},
        },
        0,
    ),
    "a rare class": ({"rows": 1000, "label": lambda n: verdict(n) | {"label": n == 7}}, 400),
    "IDs that wrap": (
        {
            "rows": 1000,
            "delay": 5000,
            "event": lambda n: reading(n) | {"id": n % 64},
            "label": lambda n: verdict(n) | {"id": n % 64},
        },
        390,
    ),
}


@pytest.mark.parametrize("case", HEALTHY)
def test_a_healthy_app_is_not_failed(brokers, case, monkeypatch):
    traffic, learned = HEALTHY[case]
    monkeypatch.setattr(sample, "NEWEST", 400)
    report = preflight.check(filled(brokers, **traffic, partitions=3, shards=None).settings())
    assert (found(report, "problem"), report.proposal) == ("", "")
    assert report.learned >= learned


@pytest.mark.parametrize("shards", [1, 3])
def test_the_trial_learns_what_a_worker_then_does(brokers, shards):
    def event(n):
        return halves(n) if n % 10 == 0 else reading(n)

    app = filled(brokers, event, partitions=3, shards=shards)
    report = preflight.check(app.settings())
    app.run()
    assert report.learned == 270 == sum(s.pipeline.models["wait"].learned for s in app.stored())


@pytest.mark.parametrize("delay", [10_000, 3 * DAY])
def test_accuracy_stands_beside_the_baselines(brokers, delay):
    report = preflight.check(filled(brokers, label=wear, rows=2000, delay=delay).settings())
    [text] = [each.text for each in report.findings if each[:2] == ("ok", "Accuracy")]
    ours, majority, _ = map(float, re.findall(r"([\d.]+)%", text))
    assert ours > 75 > 62 > majority > 54
    assert ("100 events after" in text) == (delay > DAY)


def test_features_that_tell_nothing_are_warned_of(brokers):
    report = preflight.check(filled(brokers, rows=1000).settings())
    assert report.would_work
    assert "no clear lead" in found(report, "warning")


def test_the_pipelines_notices_and_failures_are_shown(brokers, monkeypatch):
    app, process = filled(brokers), Pipeline.process
    monkeypatch.setattr(Pipeline, "process", lambda *a: process(*a)._replace(notices=["a code"]))
    assert "A worker would log: a code." in found(preflight.check(app.settings()), "warning")
    monkeypatch.setattr(Pipeline, "process", lambda *_: {}["secret"])
    problems = found(preflight.check(app.settings()), "problem")
    assert "fails on the sample, with KeyError" in problems
    assert "secret" not in problems


def test_compiling_is_announced(brokers, monkeypatch):
    monkeypatch.setattr(preflight, "_SECONDS_TO_LOAD", 0)
    monkeypatch.setattr(preflight, "warm_up", lambda settings: time.sleep(0.3))
    assert "Compiling the models" in command(App(brokers), "check", "--model=wait").stderr


def test_shards_that_differ_from_the_stored_state_are_a_problem(brokers):
    app = App(brokers)
    topology.prepare_state(app.admin, app.settings(shards=2), 2)
    assert "state reshard 3" in found(preflight.check(app.settings(shards=3)), "problem")


def test_the_apps_own_topics_are_named_where_they_are_unfit(brokers):
    app = App(brokers)
    settings = app.settings(replication_factor=3)
    topics.create(app.admin, settings.dead_letters_topic, 1, {"cleanup.policy": "compact"})
    small = topology.STATE_CONFIG | {"max.message.bytes": "262144"}
    topics.create(app.admin, settings.state_topic, 1, small)
    wait_for(lambda: settings.state_topic in topics.partition_counts(app.admin))
    report = preflight.check(settings)
    assert f"{settings.state_topic!r} has max.message.bytes=262144" in found(report, "problem")
    assert f"{settings.state_topic!r} has a replication factor of 1" in found(report, "warning")
    assert "cleanup.policy=compact" in found(report, "warning")


def test_a_default_predictions_topic_that_another_app_writes_is_a_problem(brokers):
    app = App(brokers)
    settings = app.settings()
    app.create(settings.predictions_topic, 1)
    app.send([(settings.predictions_topic, {"id": "e1", "app": "first"})])
    assert preflight.check(settings).would_work
    settings.model_fields_set.remove("predictions_topic")
    assert "predictions of app 'first'" in found(preflight.check(settings), "problem")


def test_settings_are_compared_with_those_of_a_running_app(brokers):
    app = filled(brokers, lambda n: reading(n) | {"lot": f"L{n // 50}"}, partitions=2)
    app.run(features={"stream": "@partition"})
    state = app.settings().state_topic
    before = len(app.read(state))

    report = preflight.check(app.settings(shards=None, label_timeout="7d"))
    assert report.would_work
    for text in ("fit the stored state", "Shards: 2, each", "Streams: 2: '0', '1'"):
        assert text in found(report, "ok")
    assert "split" not in found(report, "warning")
    report = preflight.check(app.settings(features={"exclude": ["lot"]}))
    assert "`features.exclude` at its default" in found(report, "problem")
    assert len(app.read(state)) == before


def test_shards_that_split_streams_and_cost_accuracy_are_warned_of(brokers):
    def label(n):
        return {"id": f"e{n}", "label": int(reading(n)["rpm"] * 12)}

    app = filled(brokers, label=label, rows=2000, delay=10_000, partitions=12)
    warnings = found(report := preflight.check(app.settings()), "warning")
    assert "1 of 1 streams are split" in warnings
    assert "12 shards are right on" in warnings
    assert "`copartitioned` is safe" in found(report, "ok")
    assert "Shards" not in found(preflight.check(app.settings(shards=None)), "warning")


def test_a_rate_beyond_one_shard_gets_a_number_of_shards(brokers, monkeypatch):
    # 100 events a second for over a minute, of which the sample sees ten seconds.
    app = filled(brokers, rows=8000, gap=10, delay=1000, partitions=4, shards=None)
    monkeypatch.setattr(sample, "NEWEST", 1000)
    monkeypatch.setattr(rates, "PERIOD", MINUTE)
    assert re.search(
        r"Speed: .* and (99|100)\.\d come", found(preflight.check(app.settings()), "ok")
    )
    monkeypatch.setattr(sizing, "KAFKA_SECONDS", 0.015)
    assert "`--shards 3`." in found(preflight.check(app.settings()), "warning")
    topology.prepare_state(app.admin, app.settings(), 1)
    assert "`streamproc state reshard 3`." in found(preflight.check(app.settings()), "warning")


def test_a_bulk_load_is_not_taken_for_the_rate(brokers):
    report = preflight.check(filled(brokers, rows=2000, gap=0.001).settings())
    assert "only a burst" in found(report, "ok")
    assert "shards" not in found(report, "warning")


def test_more_waiting_events_than_a_shard_holds_get_a_number_of_shards(brokers):
    report = preflight.check(filled(brokers, delay=DAY).settings(max_pending=30_000))
    assert report.would_work
    assert "Raise max_pending, or use 3 shards" in found(report, "warning")
    assert "needs 3 partitions" in found(report, "warning")


def test_the_memory_estimate_is_near_what_waiting_events_take():
    pipeline, sizes = Pipeline(Settings()), []
    for start in (0, 4096):
        rows = range(start, start + 4096)
        pipeline.process(batch_of([{"id": n, **dict.fromkeys("abcdefghijkl", n)} for n in rows]))
        sizes.append((sum(each.nbytes for each in pipeline.state().values()), pipeline.join.slots))
    size, slots = np.diff(sizes, axis=0)[0]
    estimate = sizing.BYTES_AN_EVENT + 12 * sizing.BYTES_A_FEATURE
    assert 0.6 < estimate / (size / slots) < 1.6


@given(st.lists(st.tuples(st.integers(0, 10**6), st.integers(0, 10**5)), max_size=8))
def test_the_search_reads_each_offset_once_however_uneven_the_partitions(shapes):
    spans = [Span("t", number, start, start + size) for number, (start, size) in enumerate(shapes)]
    ends = [span.end for span in spans]
    for window in sample._backwards(spans):
        for part in window:
            assert part.start < part.end == ends[part.partition]
            ends[part.partition] = part.start
    assert ends == [span.start for span in spans]


@pytest.fixture
def short_search(monkeypatch):
    for name, value in {"NEWEST": 200, "MOST_EVENTS": 3000, "_PROBES": 16}.items():
        monkeypatch.setattr(sample, name, value)


def test_late_labels_find_their_events_in_a_topic_too_long_to_search(brokers, short_search):
    def label(n):
        return verdict(n) if n < 2000 else None

    report = preflight.check(filled(brokers, label=label, rows=10_000, partitions=2).settings())
    assert "100% of 200 labels find" in found(report, "ok")


@pytest.mark.parametrize("name", ["lot-{}", "e9{:05}"])
def test_labels_that_never_join_are_a_problem_in_a_long_topic_too(brokers, short_search, name):
    app = filled(brokers, label=lambda n: verdict(n) | {"id": name.format(n)}, rows=4000)
    assert "Join: 0% of 200 labels" in found(preflight.check(app.settings()), "problem")


def test_labels_whose_events_have_aged_out_are_no_problem_unless_other_ids_join(brokers):
    def event(n):
        return reading(n) | {"id": str(uuid.UUID(int=random.Random(n).getrandbits(128)))}

    def label(n):
        return verdict(n) | {"id": event(n + 1000)["id"], "part": event(n)["id"]}

    gone = filled(brokers, event, lambda n: verdict(n) | {"id": event(n + 1000)["id"]})
    wrong = filled(brokers, event, label)
    for app in (gone, wrong):
        for cut in app.admin.delete_records([TopicPartition(app.features, 0, 10)]).values():
            cut.result()
    result = command(gone, "check", "--model=wait")
    assert result.exit_code == 0
    assert "may be older than any" in result.stdout
    assert "no label was learned" in result.stdout
    report = preflight.check(wrong.settings())
    assert "0 labels join, and 290 would" in found(report, "problem")
    assert tomllib.loads(report.proposal) == {"labels": {"id": "part"}}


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
    "JSON in a string": (
        lambda n: {"id": f"e{n}", "payload": orjson.dumps({"vib": n % 7}).decode()},
        verdict,
        {"features": {"root": "payload"}},
    ),
    "decimal comma": (
        lambda n: {"id": f"e{n}", "temp": f"21,{n}"},
        verdict,
        {"features": {"decimal": ","}},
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


@pytest.mark.parametrize(
    ("layout", "key_format"), [(">q", "integer"), (">i", "integer"), (">d", "double")]
)
def test_the_format_of_binary_keys_is_proposed(brokers, layout, key_format):
    def event(n):
        return b'{"rpm": %d}' % (n % 7), {"key": struct.pack(layout, 1000 + n)}

    app = filled(brokers, event, lambda n: verdict(n) | {"id": 1000 + n})
    report = preflight.check(app.settings())
    assert not report.would_work
    proposed = tomllib.loads(report.proposal)
    assert proposed == {"features": {"key_format": key_format}}
    assert preflight.check(app.settings(**proposed)).learned == 300


def test_a_root_that_would_lose_the_readings_is_not_proposed(brokers):
    app = filled(brokers, lambda n: reading(n) | {"tags": f'{{"site": "s{n % 3}"}}'})
    report = preflight.check(app.settings())
    assert (report.would_work, report.proposal) == (True, "")


def test_a_thousands_separator_is_not_taken_for_a_decimal_comma(brokers):
    app = filled(brokers, lambda n: reading(n) | {"count": f"{1000 + n:,}"})
    assert preflight.check(app.settings()).proposal == ""


def test_decimals_without_their_schema_get_the_converters_setting(brokers):
    def event(n):
        return {"id": f"e{n}", "temp": base64.b64encode((6000 + n).to_bytes(2)).decode()}

    report = preflight.check(filled(brokers, event).settings())
    assert "No feature can be learned from" in found(report, "problem")
    assert "decimal.format=NUMERIC" in found(report, "warning")
    assert "exclude" not in found(report, "warning")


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
    assert "left out: 'at'." in found(report, "ok")
    assert "no later event repeats: 'ts'." in warnings
    assert "read as text: 'temp'" in warnings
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
