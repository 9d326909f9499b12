"""A short pass through every dependency, which `make least` runs on their oldest versions."""

import json

import duckdb
import numpy as np
import pytest
from typer.main import get_command
from typer.testing import CliRunner

import streamproc
from streamproc import cli
from streamproc.config import Settings, load
from streamproc.kafka.codecs import Codecs, parser
from streamproc.pipeline import Pipeline
from streamproc.records.batch import Batch
from testbed.messages import decode, features_of
from testbed.registry import Gateway, apicurio, serializer

ROWS = [(row * 37 % 100, "ab"[row % 2], "ab"[row * 37 % 100 > 50]) for row in range(3000)]
LINES = "".join(f"{load},{mode},{label}\n" for load, mode, label in ROWS)
PLUGINS = ["river.tree.HoeffdingTreeClassifier", "sklearn.naive_bayes.GaussianNB"]


@pytest.fixture(autouse=True)
def in_a_folder_with_a_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "wear.csv").write_text(f"load,mode,label\n{LINES}")


def run(*arguments):
    result = CliRunner().invoke(cli.app, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def commands(command, *words):
    yield words
    for name, each in getattr(command, "commands", {}).items():
        yield from commands(each, *words, name)


@pytest.mark.parametrize("words", [*commands(get_command(cli.app))], ids=" ".join)
def test_help_is_shown(words):
    assert "Usage:" in run(*words, "--help")


def test_settings_come_from_the_file_and_from_variables(tmp_path, monkeypatch):
    (tmp_path / "streamproc.toml").write_text('[features]\nid = "part"')
    monkeypatch.setenv("STREAMPROC_FEATURES__EXCLUDE", "lot")
    monkeypatch.setenv("STREAMPROC_SHADOW_MODELS", '["wait"]')
    settings = load()
    assert (settings.features.id, settings.features.exclude) == (("part",), ("lot",))
    assert settings.shadow_models == ("wait",)


def test_default_model_learns_and_is_reported_on_and_saved(tmp_path):
    assert "blend" in run("evaluate", "wear.csv", "--report", "out.html", "--save", "model")
    assert "blend beats both baselines" in (tmp_path / "out.html").read_text()


@pytest.mark.parametrize("name", ["wear.arff", "wear.parquet"])
def test_other_formats_are_read(tmp_path, name):
    header = "@attribute load real\n@attribute mode {a,b}\n@attribute label {a,b}"
    (tmp_path / "wear.arff").write_text(f"@relation wear\n{header}\n@data\n% Made up\n{LINES}")
    duckdb.sql("COPY (FROM 'wear.csv') TO 'wear.parquet'")
    assert json.loads(run("evaluate", name, "--json"))["accuracy"] > 0.9


@pytest.mark.parametrize("plugin", PLUGINS)
def test_plugin_learns(plugin):
    settings = Settings(models={"mine": {"plugin": plugin}})
    assert streamproc.evaluate("wear.csv", "mine", settings=settings).accuracy > 0.8


def test_classifier_is_one_of_river_s():
    model = streamproc.BlendClassifier()
    for level, mode, label in ROWS:
        model.learn_one({"load": level, "mode": mode}, label)
    assert model.predict_one({"load": 90, "mode": "a"}) == "b"
    assert model.clone().predict_one({"load": 90, "mode": "a"}) is None


def test_worker_predicts_on_the_built_in_broker():
    assert "Next, try a file" in run("demo", "--seconds", "2", "--metrics-port", "0")


@pytest.fixture(scope="module")
def registry():
    with apicurio() as port, Gateway(port) as gateway:
        yield gateway


@pytest.mark.parametrize("kind", ["avro", "protobuf", "json-schema"])
def test_registry_format_is_read_and_written(registry, kind):
    formats = {side: {"format": kind} for side in ("features", "predictions")}
    settings = Settings(**formats, registry=registry.settings(), predictions_topic=kind)
    codecs, reading = Codecs(settings), {"id": "e1", "load": 7.5}
    events = decode("events", [serializer(registry, kind, reading)(reading)], codecs)
    assert features_of(events) == [{"load": 7.5}]

    batch = Batch(np.array([False]), events.columns, decode("labels", [], codecs).columns)
    [predictions] = Pipeline(settings).process(batch).predictions
    _, [payload] = codecs.predictions(predictions, events.ids, events.columns.streams)
    assert parser(settings, kind)(payload)["id"] == "e1"
