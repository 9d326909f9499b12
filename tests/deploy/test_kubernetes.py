"""The manifests, and their container as a local process."""

import shutil

import kubernetes_validate
import pytest
from confluent_kafka import ConsumerGroupTopicPartitions
from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    ResourcePatternType,
    ResourceType,
)

from testbed.app import App, wait_for
from testbed.broker import free_port
from testbed.secured import PASSWORD, USER, secured_broker
from tests.deploy.container import PORT, ROOT, documents, instructions, started

FOLDER = ROOT / "deploy" / "kubernetes"
(KUSTOMIZATION,) = documents(FOLDER / "kustomization.yaml")
OBJECTS = {
    each["kind"]: each for name in KUSTOMIZATION["resources"] for each in documents(FOLDER / name)
}
TEMPLATE = OBJECTS["Deployment"]["spec"]["template"]
(CONTAINER,) = TEMPLATE["spec"]["containers"]
VARIABLES = {each["name"]: each["value"] for each in CONTAINER["env"]}
MOUNTS = {each["name"]: each["mountPath"] for each in CONTAINER["volumeMounts"]}


def test_every_manifest_is_applied():
    files = {path.name for path in FOLDER.iterdir()}
    assert files == {"kustomization.yaml", *KUSTOMIZATION["resources"]}
    assert [image["name"] for image in KUSTOMIZATION["images"]] == [CONTAINER["image"]]


@pytest.mark.parametrize("kind", ["Deployment", "PodDisruptionBudget"])
def test_an_object_fits_the_strict_schema_and_selects_the_workers(kind):
    kubernetes_validate.validate(OBJECTS[kind], "1.32", strict=True)
    assert OBJECTS[kind]["spec"]["selector"]["matchLabels"] == TEMPLATE["metadata"]["labels"]


def test_the_pod_fits_the_image():
    context = TEMPLATE["spec"]["securityContext"]
    assert instructions("USER") == [f"{context['runAsUser']}:{context['runAsGroup']}"]
    assert CONTAINER["ports"] == [{"name": "metrics", "containerPort": PORT}]
    assert TEMPLATE["metadata"]["annotations"]["prometheus.io/port"] == str(PORT)
    assert CONTAINER["securityContext"]["readOnlyRootFilesystem"]
    assert "/tmp" in MOUNTS.values()


def test_the_scaler_watches_the_workers_group_and_topic_with_their_credentials():
    scaler, login = OBJECTS["ScaledObject"]["spec"], OBJECTS["TriggerAuthentication"]
    (trigger,) = scaler["triggers"]
    assert scaler["scaleTargetRef"]["name"] == OBJECTS["Deployment"]["metadata"]["name"]
    assert trigger["authenticationRef"]["name"] == login["metadata"]["name"]
    assert {value for key, value in trigger["metadata"].items() if "FromEnv" in key} < {*VARIABLES}
    (volume,) = (each for each in TEMPLATE["spec"]["volumes"] if "secret" in each)
    for reference in login["spec"]["secretTargetRef"]:
        assert reference["name"] == volume["secret"]["secretName"]
        assert f"{MOUNTS[volume['name']]}/{reference['key']}" in " ".join(VARIABLES.values())


def allow_everything(admin):
    bindings = [
        AclBinding(
            *(kind, "*", ResourcePatternType.LITERAL),
            *(f"User:{USER}", "*", AclOperation.ALL, AclPermissionType.ALLOW),
        )
        for kind in (ResourceType.TOPIC, ResourceType.GROUP, ResourceType.TRANSACTIONAL_ID)
    ]
    for creation in admin.create_acls(bindings).values():
        creation.result()


def test_the_container_logs_in_answers_its_probes_and_logs_no_payload_or_secret(tmp_path):
    port = free_port()
    probes = {
        kind: f"http://127.0.0.1:{port}{CONTAINER[f'{kind}Probe']['httpGet']['path']}"
        for kind in ("startup", "liveness", "readiness")
    }
    features, labels, predictions = (
        VARIABLES[f"STREAMPROC_{kind}_TOPIC"] for kind in ("FEATURES", "LABELS", "PREDICTIONS")
    )
    with secured_broker(tmp_path) as kafka:
        app = App(kafka.addresses["PLAINTEXT"], partitions=0)
        allow_everything(app.admin)
        shutil.copy(tmp_path / "ca.pem", tmp_path / "ca.crt")
        (tmp_path / "username").write_text(USER)
        (tmp_path / "password").write_text(PASSWORD + "\n")
        variables = {
            name: value.replace(MOUNTS["kafka"], str(tmp_path)) for name, value in VARIABLES.items()
        }
        variables["STREAMPROC_BROKERS"] = kafka.addresses["SASL"]
        with started(tmp_path / "pod", CONTAINER["args"], variables, port) as pod:
            wait_for(lambda: pod.status(probes["startup"]) == 200, 300)
            assert (pod.status(probes["liveness"]), pod.status(probes["readiness"])) == (200, 503)
            app.create(features, 1)
            app.create(labels, 1)
            wait_for(lambda: pod.status(probes["readiness"]) == 200, 300)

            unreadable = b'{"id": "private'
            event = {"id": "private-id", "stream": "private-stream", "mode": "private-value"}
            label = {"id": "private-id", "label": "private-class"}
            app.send([(features, unreadable), (labels, unreadable), (labels, label)])
            app.send([(features, event)])
            wait_for(lambda: app.read(predictions))
            dead_letters = f"{VARIABLES['STREAMPROC_APP']}-dead-letters"
            wait_for(lambda: len(app.read(dead_letters)) == 2)
            assert pod.stop() == 0

        # This is what the scaler reads.
        group = ConsumerGroupTopicPartitions(VARIABLES["STREAMPROC_APP"])
        (offsets,) = app.admin.list_consumer_group_offsets([group]).values()
        assert {each.topic: each.offset for each in offsets.result().topic_partitions}[
            features
        ] == 2
    said = f"{pod.logs()} {pod.output()}"
    assert "shard 0" in said
    assert "private" not in said and PASSWORD not in said
