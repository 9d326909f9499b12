import json
from datetime import timedelta
from operator import attrgetter
from typing import get_origin

import pytest
from pydantic import BaseModel

from streamproc.config import Settings, load
from streamproc.errors import StreamprocError
from streamproc.rules import Rules


@pytest.fixture(autouse=True)
def file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path / "streamproc.toml"


def test_flags_override_variables_which_override_the_file(file, monkeypatch):
    file.write_text('app = "file"\nseed = 1\nmodel = "wait"\n[features]\nid = "a"\nexclude = "b"')
    monkeypatch.setenv("STREAMPROC_APP", "variable")
    monkeypatch.setenv("STREAMPROC_SEED", "2")
    monkeypatch.setenv("STREAMPROC_FEATURES__ID", "c")
    settings = load(app="flag", seed=None)
    assert (settings.app, settings.seed, settings.model) == ("flag", 2, "wait")
    assert (settings.features.id, settings.features.exclude) == (("c",), ("b",))


def lists_in(model, prefix=""):
    for name, field in model.model_fields.items():
        if get_origin(field.annotation) is tuple:
            yield prefix + name
        elif isinstance(field.default, BaseModel):
            yield from lists_in(type(field.default), f"{name}.")


@pytest.mark.parametrize("name", [*lists_in(Settings)])
@pytest.mark.parametrize(
    ("text", "items"),
    [('["miplosc"]', ["miplosc"]), ('["wait", "twcdm"]', ["wait", "twcdm"]), ("wait", ["wait"])],
)
def test_list_reads_the_same_in_a_variable_and_in_the_file(file, monkeypatch, name, text, items):
    file.write_text(f"{name} = {json.dumps(items)}")
    in_file = load()
    file.unlink()
    monkeypatch.setenv(f"STREAMPROC_{name.replace('.', '__').upper()}", text)
    assert attrgetter(name)(load()) == attrgetter(name)(in_file) == tuple(items)
    assert Rules.of(load()) == Rules.of(in_file)


@pytest.mark.parametrize("name", ["features_topic", "shadow_models"])
def test_names_may_have_commas_between_them(monkeypatch, name):
    monkeypatch.setenv(f"STREAMPROC_{name.upper()}", "wait, twcdm")
    assert getattr(load(), name) == ("wait", "twcdm")


def test_list_that_is_not_json_is_named(monkeypatch):
    monkeypatch.setenv("STREAMPROC_SHADOW_MODELS", "[miplosc]")
    with pytest.raises(StreamprocError, match="shadow_models"):
        load()


def test_file_saved_on_windows_reads_the_same(file):
    file.write_bytes(b'\xef\xbb\xbfapp = "plant"\r\nseed = 3\r\n')
    assert (load().app, load().seed) == ("plant", 3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("max_pendign = 5", "unknown setting 'max_pendign'; the nearest is 'max_pending'"),
        ('[features]\nexlude = "a"', "the nearest is 'features.exclude'"),
        ("[models.miplosc]\ncorections = true", "the nearest is 'models.miplosc.corrections'"),
        ('model = "miplosk"', "unknown model 'miplosk'; the nearest is 'miplosc'"),
        ("max_pending = 0", "setting 'max_pending'"),
        ('labels_topic = "features"', "'features' is named for two purposes"),
        ("app = ", "streamproc.toml.*line 1|streamproc.toml.*end of document"),
    ],
)
def test_mistake_in_the_file_is_named(file, text, message):
    file.write_text(text)
    with pytest.raises(StreamprocError, match=message):
        Rules.of(load())


def test_unknown_variable_names_the_nearest(monkeypatch):
    monkeypatch.setenv("STREAMPROC_BROKER", "kafka:9092")
    with pytest.raises(StreamprocError, match="the nearest is 'STREAMPROC_BROKERS'"):
        load()


def test_variables_that_kubernetes_adds_for_a_service_are_no_mistake(monkeypatch):
    for name in ("SERVICE_HOST", "PORT", "PORT_9464_TCP_ADDR", "METRICS_SERVICE_PORT_HTTP"):
        monkeypatch.setenv(f"STREAMPROC_{name}", "10.0.0.1")
    assert load().metrics_port == 9464


@pytest.mark.parametrize("text", ["7200", "7200.0", "2h", "2 hours", "120m", "PT2H"])
def test_duration_reads_as_people_write_it(monkeypatch, text):
    monkeypatch.setenv("STREAMPROC_LABEL_TIMEOUT", text)
    assert load().label_timeout == timedelta(hours=2)


def test_error_does_not_repeat_a_secret(file):
    file.write_text('[kafka]\n"sasl.password" = ["hunter2"]')
    with pytest.raises(StreamprocError, match=r"sasl\.password") as raised:
        load()
    assert "hunter2" not in str(raised.value)


def test_empty_signing_key_is_refused(monkeypatch):
    monkeypatch.setenv("STREAMPROC_SIGNING_KEY", "")
    with pytest.raises(StreamprocError, match=r"signing_key.*empty"):
        load()
