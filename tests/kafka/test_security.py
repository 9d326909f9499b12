"""The recipes and ACLs of docs/security.md, on one secured Apache Kafka."""

import logging
import re
import tomllib
from threading import Event

import pytest
import trustme
from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    ResourcePatternType,
    ResourceType,
)

from streamproc import cli
from streamproc.errors import StreamprocError, Unavailable
from streamproc.kafka import clients, preflight, redrive
from streamproc.kafka.state.store import Store
from streamproc.kafka.worker import Worker
from testbed import manual
from testbed.app import App, wait_for
from testbed.secured import PASSWORD, USER, secured_broker

PAGE = manual.sections("security.md")
WORKER_ACLS, OTHER_ACLS = manual.tables(PAGE["ACLs"])
LISTENERS = {"TLS": "TLS", "Mutual TLS": "MTLS"} | dict.fromkeys(
    ["SCRAM", "PLAIN", "OAUTHBEARER"], "SASL"
)
WRONG = "wrong-horse-staple"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with secured_broker(tmp_path_factory.mktemp("secured")) as running:
        yield running


@pytest.fixture
def app(cluster, monkeypatch):
    """An event, its label and a bad message, written by a superuser."""
    monkeypatch.chdir(cluster.folder)
    monkeypatch.setenv("KAFKA_PASSWORD", PASSWORD)
    monkeypatch.setenv("TOKEN_URL", cluster.token_url)
    app = App(cluster.addresses["PLAINTEXT"])
    event, label = {"id": "e1", "rpm": 1}, {"id": "e1", "label": "ok"}
    app.send([(app.features, event), (app.labels, label), (app.features, b"junk")])
    yield app
    del app.admin, app.producer  # Or they would go on calling a port that has been given up.


def access(cluster, recipe, **changes):
    """The settings of a recipe. An underscore in `changes` stands for a dot."""
    [text] = manual.blocks(PAGE[recipe], "toml")
    kafka = tomllib.loads(text)["kafka"] | changes
    return {"brokers": cluster.addresses[LISTENERS[recipe]], "kafka": kafka}


def constant(kind, name):
    return kind[re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).upper()]


def grant(app, rows):
    ours = app.names["app"]
    acls = []
    for resource, name, operations, *_ in rows:
        name = name.replace("streamproc", ours) if "streamproc" in name else f"{ours}-{name}"
        pattern = ResourcePatternType["PREFIXED" if name.endswith("*") else "LITERAL"]
        target = constant(ResourceType, resource), name.rstrip("*"), pattern, f"User:{USER}", "*"
        for operation in operations.split(", "):
            acls.append((*target, constant(AclOperation, operation), AclPermissionType.ALLOW))
    for created in app.admin.create_acls([AclBinding(*acl) for acl in acls]).values():
        created.result()
    wait_for(lambda: app.admin.describe_acls(AclBindingFilter(*acls[-1])).result())


@pytest.mark.parametrize("recipe", LISTENERS)
def test_a_worker_runs_with_each_recipe_and_the_listed_acls(cluster, app, recipe, caplog, capfd):
    grant(app, WORKER_ACLS)
    caplog.set_level(logging.DEBUG)
    app.run(**access(cluster, recipe, debug="security,conf"))
    assert [each["id"] for each in app.predictions()] == ["e1"]
    assert "ACL" not in caplog.text
    stored = b"".join(each.value() for each in app.read(app.settings().state_topic))
    assert PASSWORD not in caplog.text + "".join(capfd.readouterr()) + stored.decode("latin1")


@pytest.mark.parametrize("row", WORKER_ACLS, ids=" ".join)
def test_a_worker_that_lacks_one_of_the_acls_says_so(cluster, app, row):
    grant(app, [each for each in WORKER_ACLS if each != row])
    with pytest.raises(StreamprocError, match=r"ACL|[Aa]uthorization"):
        app.run(**access(cluster, "SCRAM"))
    assert not app.predictions()


def test_the_other_commands_work_with_the_acls_listed_for_them(cluster, app, tmp_path):
    grant(app, WORKER_ACLS)
    settings = app.settings(**access(cluster, "SCRAM"))
    assert preflight.check(settings).would_work
    app.run(**access(cluster, "SCRAM"))
    with pytest.raises(StreamprocError, match=r"ACL|[Aa]uthorization"):
        redrive.summarise(settings)
    grant(app, OTHER_ACLS)
    assert [kind.count for kind in redrive.summarise(settings)] == [1]
    assert redrive.resend(settings).sent == {app.features: 1}
    Store(settings).export(tmp_path / "state")
    Store(settings).reset()
    assert Store(settings).import_(tmp_path / "state").has_positions


@pytest.mark.parametrize(
    "command",
    [
        "run",
        "check",
        "replay rows.csv",
        "simulate",
        "state show",
        "state export state",
        "state import rows.csv",
        "state reset",
        "dead-letters summary",
        "dead-letters resend",
    ],
)
def test_a_wrong_password_ends_every_command_with_one_message(
    cluster, app, command, monkeypatch, capfd
):
    (cluster.folder / "rows.csv").write_text("x,label\n1,a\n2,b\n")
    (cluster.folder / "scram.toml").write_text(*manual.blocks(PAGE["SCRAM"], "toml"))
    monkeypatch.setenv("STREAMPROC_KAFKA__SASL_PASSWORD", WRONG)
    monkeypatch.setenv("STREAMPROC_METRICS_PORT", "0")
    # These would outlast the test.
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setattr("streamproc.cli.logs.configure", lambda *_: None)
    flags = ["--config=scram.toml", f"--brokers={cluster.addresses['SASL']}"]
    monkeypatch.setattr("sys.argv", ["streamproc", *command.split(), *flags])
    with pytest.raises(SystemExit, match="error: the credentials were refused") as caught:
        cli.main()
    assert WRONG not in str(caught.value) + "".join(capfd.readouterr())


@pytest.mark.parametrize(
    ("recipe", "changes", "advice"),
    [
        ("PLAIN", {"sasl_password": WRONG}, "credentials were refused"),
        ("OAUTHBEARER", {"sasl_oauthbearer_client_secret": WRONG}, "credentials were refused"),
        ("SCRAM", {"sasl_mechanism": "SCRAM-SHA-256"}, "credentials were refused"),
        ("TLS", {"ssl_ca_location": "other.pem"}, "TLS failed"),
    ],
)
def test_a_worker_does_not_wait_for_what_cannot_get_better(cluster, app, recipe, changes, advice):
    trustme.CA().cert_pem.write_to_path("other.pem")
    with pytest.raises(StreamprocError, match=advice) as caught:
        Worker(app.settings(**access(cluster, recipe, **changes))).run(Event())
    assert WRONG not in str(caught.value)


def test_a_missing_client_certificate_is_named(cluster, app):
    settings = app.settings(**access(cluster, "TLS") | {"brokers": cluster.addresses["MTLS"]})
    with pytest.raises(StreamprocError, match="client certificate"):
        clients.connect(settings)


def test_a_plain_client_of_a_secured_listener_is_told_of_the_protocol(cluster, app):
    with pytest.raises(Unavailable, match=r"security\.protocol"):
        clients.connect(app.settings(brokers=cluster.addresses["SASL"]), patience=0.5)
