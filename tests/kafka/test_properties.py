"""The `[kafka]` settings. No broker is needed."""

import pytest

from streamproc.config import Settings, load
from streamproc.errors import StreamprocError, Unavailable
from streamproc.kafka import clients
from streamproc.kafka.clients import client_config, connect
from testbed import manual
from testbed.broker import free_port

SASL = {"security.protocol": "SASL_SSL"}


def refusal(properties):
    with pytest.raises(StreamprocError) as caught:
        connect(Settings(brokers=f"127.0.0.1:{free_port()}", kafka=properties))
    assert not isinstance(caught.value, Unavailable)
    return str(caught.value)


def test_properties_are_passed_through_however_they_are_spelt(tmp_path, monkeypatch):
    file = tmp_path / "streamproc.toml"
    file.write_text(
        '[kafka]\n"client.rack" = "a"\nsecurity.protocol = "SSL"\nlinger.ms = 0.5\nclient.id = "x"'
    )
    monkeypatch.setenv("STREAMPROC_KAFKA__CLIENT_ID", "1.50")
    config = client_config(load(file), **{"linger.ms": 50})
    given = {"client.rack": "a", "security.protocol": "SSL", "linger.ms": "0.5"}
    assert config.items() >= {**given, "client.id": "1.50"}.items()


def test_secrets_come_from_files_and_variables_and_are_not_shown(tmp_path, monkeypatch):
    (tmp_path / "password").write_text("hunter2\n")
    monkeypatch.setenv("KAFKA_USER", "me")
    references = {
        "sasl.password": f"${{file:{tmp_path}/password}}",
        "sasl.username": "${env:KAFKA_USER}@plant",
    }
    settings = Settings(kafka=SASL | references | {"ssl.key.password": "swordfish"})
    config = client_config(settings)
    assert (config["sasl.username"], config["sasl.password"]) == ("me@plant", "hunter2")
    assert (
        Settings(signing_key=references["sasl.password"]).signing_key.get_secret_value()
        == "hunter2"
    )
    assert "swordfish" not in repr(settings) + settings.model_dump_json()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("acks", 1),
        ("topic.acks", 1),
        ("enable.idempotence", False),
        ("enable.auto.commit", True),
        ("isolation.level", "read_uncommitted"),
        ("topic.auto.offset.reset", "latest"),
        ("transactional.id", "mine"),
        ("group.id", "mine"),
        ("group.instance.id", "mine"),
        ("group.protocol", "consumer"),
        ("partitioner", "random"),
    ],
)
def test_a_property_that_would_break_the_guarantee_is_refused(name, value):
    assert f"'kafka.{name}'" in refusal({name: value})


def test_a_shared_configuration_may_repeat_the_safe_values():
    settings = Settings(kafka={"acks": "all", "enable.idempotence": True})
    assert client_config(settings) == client_config(Settings())


@pytest.mark.parametrize(
    ("properties", "cause"),
    [
        ({"lingre.ms": 1}, 'No such configuration property: "lingre.ms"'),
        ({"logger": "mine"}, "not a librdkafka property"),
        ({"retries": 0}, "`retries` must be"),
        ({"delivery.timeout.ms": 120_000}, "transaction.timeout.ms"),
        ({"fetch.max.bytes": 1000}, "message.max.bytes"),
        ({"ssl.ca.location": "ca.pem"}, "no effect without kafka.security.protocol"),
        ({**SASL, "sasl.mechanism": "PLAIN"}, "sasl.username"),
        ({**SASL, "sasl.password": "${env:NO_SUCH_VARIABLE}"}, "NO_SUCH_VARIABLE is not set"),
        ({**SASL, "sasl.password": "${file:no-such-file}"}, "cannot read no-such-file"),
        ({"security.protocol": "SSL", "ssl.ca.location": "no-such-file"}, "ssl.ca.location"),
    ],
)
def test_a_property_that_cannot_work_is_named_before_any_connection(properties, cause):
    assert cause in refusal(properties)


def test_a_secret_that_the_client_quotes_is_hidden():
    oauth = {"sasl.mechanism": "OAUTHBEARER", "enable.sasl.oauthbearer.unsecure.jwt": True}
    message = refusal(SASL | oauth | {"sasl.oauthbearer.config": "principal=me key=hunter2"})
    assert "sasl.oauthbearer.config" in message
    assert "hunter2" not in message


def test_the_manual_lists_the_properties_that_are_refused():
    [rows] = manual.tables(manual.sections("security.md")["Properties that are refused"])
    listed = {name: accepted for names, accepted in rows for name in names.split(", ")}
    assert listed.keys() == clients._REFUSED.keys() | clients._FIXED.keys()
    for name, values in clients._FIXED.items():
        assert listed[name] == values[0]
