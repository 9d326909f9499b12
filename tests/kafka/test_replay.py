import csv
import json
import time

import numpy as np
import pytest
from confluent_kafka import Producer
from typer.testing import CliRunner

from streamproc import cli
from streamproc.errors import StreamprocError
from streamproc.kafka import topics
from streamproc.records.decoded import SEQUENCE_HEADER
from testbed.app import App, wait_for
from tests.files.tables import as_csv, machines, saved

ROWS = machines(1200)
SHORT = ["--warmup", 100, "--delay", 150]


def command(*arguments):
    result = CliRunner().invoke(cli.app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def plain(folder):
    return [saved(folder / "plain.csv", as_csv(ROWS)), *SHORT]


def by_stream(folder):
    rows = [{"press": f"presse-é{i * i % 11}", **row} for i, row in enumerate(ROWS)]
    return [saved(folder / "presses.csv", as_csv(rows)), "--stream", "press", *SHORT]


def several_files(folder):
    rows = [{'the "100%" flag': index % 3, **row} for index, row in enumerate(ROWS[700:])]
    south = saved(folder / "south.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
    return [saved(folder / "north.csv", as_csv(ROWS[:700])), south, *SHORT]


def timed(folder):
    waits = np.random.default_rng(0).integers(0, 200, len(ROWS)).tolist()
    rows = [{"seen": i // 3, "done": i // 3 + waits[i], **row} for i, row in enumerate(ROWS)]
    return [saved(folder / "timed.csv", as_csv(rows)), "--time", "seen", "--label-time", "done"]


def assert_same(app, path):
    with path.open(encoding="utf-8", newline="") as file:
        expected = list(csv.DictReader(file))
    published = sorted(app.predictions(), key=lambda each: int(each["id"].rpartition("-")[2]))
    assert [(each["stream"], each["label"] or "") for each in published] == [
        (row["stream"], row["prediction"]) for row in expected
    ]
    assert len({each["id"] for each in published}) == len(ROWS)
    assert [max(each["probabilities"].values(), default=0) for each in published] == pytest.approx(
        [float(row["probability"] or 0) for row in expected], abs=1e-4
    )


@pytest.mark.parametrize(
    ("data", "partitions", "shards", "model"),
    [
        (plain, 1, None, "miplosc"),
        (plain, 12, None, "blend"),
        (plain, 5, 2, "blend"),
        (by_stream, 4, 4, "miplosc"),
        (several_files, 4, None, "twcdm"),
        (timed, 4, 3, "wait"),
    ],
)
def test_run_publishes_exactly_what_evaluate_writes(
    brokers, tmp_path, data, partitions, shards, model
):
    app, out = App(brokers, partitions=0, model=model, seed=3, shards=shards), tmp_path / "out.csv"
    arguments = [*data(tmp_path), "--partitions", partitions]
    flags = ["--model", model, "--seed", 3, *(["--shards", shards] if shards else [])]
    command("evaluate", *arguments, *flags, "--predictions", out)
    assert "Sent 1,200 events" in command("replay", *arguments, *app.flags).stdout
    app.run()
    assert_same(app, out)


@pytest.mark.parametrize("rule", ["common", "partition", "topic"])
def test_rows_that_name_no_stream_get_the_worker_s(brokers, tmp_path, monkeypatch, rule):
    app, out = App(brokers, partitions=0), tmp_path / "out.csv"
    if rule == "partition":
        monkeypatch.setenv("STREAMPROC_FEATURES__STREAM", "@partition")
    if rule == "topic":
        app.names["features_topic"] += f",{app.features}-2"
        monkeypatch.setenv("STREAMPROC_FEATURES_TOPIC", app.names["features_topic"])
    rows = [{"stream": None if i % 3 else "named", **row} for i, row in enumerate(ROWS)]
    arguments = [saved(tmp_path / "f.csv", as_csv(rows)), *SHORT, "--partitions", 2]
    assert not command("evaluate", *arguments, "--model", "wait", "--predictions", out).stderr
    command("replay", *arguments, *app.flags)
    app.run()
    assert_same(app, out)
    expected = {"common": {"0"}, "partition": {"0", "1"}, "topic": {app.features}}[rule]
    assert {each["stream"] for each in app.predictions()} == {"named", *expected}


def test_one_settings_file_serves_evaluate_replay_and_run(brokers, tmp_path):
    lines = (
        {"payload": {"press": f"p{i % 3}", "data": row, "verdict": row["label"]}}
        for i, row in enumerate(ROWS)
    )
    file = saved(tmp_path / "log.jsonl", "".join(json.dumps(line) + "\n" for line in lines))
    features = {"root": "payload", "stream": "press", "exclude": "data.label", "time": "at"}
    table = "".join(f'{name} = "{value}"\n' for name, value in features.items())
    config = saved(tmp_path / "c.toml", f'[features]\n{table}[labels]\nlabel = "verdict"\n')
    app = App(brokers, partitions=0, features=features, labels={"label": "verdict"})
    arguments, out = [file, *SHORT, "--config", config], tmp_path / "out.csv"
    command("evaluate", *arguments, "--model", "wait", "--predictions", out)
    command("replay", *arguments, *app.flags)
    app.run()
    assert_same(app, out)


def test_each_replay_has_new_ids_and_the_partitions_of_a_java_producer(brokers, tmp_path):
    app = App(brokers, partitions=5)
    file, started = saved(tmp_path / "f.csv", as_csv(ROWS[:120])), int(time.time() * 1000)
    for _ in range(2):
        command("replay", file, "--partitions", 5, *app.flags)
    messages = app.read(app.features)
    ids = {json.loads(message.value())["id"] for message in messages}
    assert sorted(int(each.rpartition("-")[2]) for each in ids) == sorted([*range(120)] * 2)
    assert all(started <= message.timestamp()[1] <= time.time() * 1000 for message in messages)
    assert all(SEQUENCE_HEADER in dict(message.headers()) for message in messages)

    placed = set()
    producer = Producer({"bootstrap.servers": brokers, "partitioner": "murmur2"})
    for row in range(120):
        producer.produce(
            app.labels,
            key=str(row),
            on_delivery=lambda _, message: placed.add((message.key(), message.partition())),
        )
    producer.flush(60)
    assert {(message.key(), message.partition()) for message in messages} == placed


def test_rate_holds_events_back(brokers, tmp_path):
    app = App(brokers)
    file, started = saved(tmp_path / "f.csv", as_csv(ROWS[:100])), int(time.time() * 1000)
    command("replay", file, "--rate", 200, *app.flags)
    waited = [message.timestamp()[1] - started for message in app.read(app.features)]
    assert len(waited) == 100
    assert all(millis >= 5 * (row - 2) for row, millis in enumerate(waited))


def test_full_queue_loses_and_reorders_nothing(brokers, tmp_path, monkeypatch):
    monkeypatch.setenv("STREAMPROC_KAFKA", '{"queue.buffering.max.messages": 100}')
    app = App(brokers)
    command("replay", *plain(tmp_path), *app.flags)
    sent = [json.loads(message.value())["rpm"] for message in app.read(app.features)]
    assert sent == [row["rpm"] for row in ROWS]


def test_unreadable_file_creates_no_topic(brokers, tmp_path):
    app = App(brokers, partitions=0)
    with pytest.raises(StreamprocError, match="is continuous"):
        command("replay", *plain(tmp_path), "--label", "load", *app.flags)
    assert app.features not in topics.partition_counts(app.admin)


def test_other_partition_count_is_named(brokers, tmp_path):
    app = App(brokers, partitions=2)
    with pytest.raises(StreamprocError, match="pass --partitions 2"):
        command("replay", *plain(tmp_path), "--partitions", 4, *app.flags)
    assert "--partitions 2 uses all" in command("replay", *plain(tmp_path), *app.flags).stderr


def test_record_that_kafka_refuses_fails_the_replay(brokers, tmp_path):
    app = App(brokers, partitions=0)
    topics.create(app.admin, app.features, 1, {"max.message.bytes": "50"})
    wait_for(lambda: app.features in topics.partition_counts(app.admin))
    with pytest.raises(StreamprocError, match=r"did not take a record: .*too large"):
        command("replay", *plain(tmp_path), *app.flags)
