"""docker-compose.yml, and its services as local processes with other ports and folders."""

import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import pytest
import yaml

from testbed.app import wait_for
from testbed.broker import VERSION, JarBroker, free_port
from testbed.prometheus import Prometheus, program
from tests.deploy.container import PORT, ROOT, documents, started

SERVICES = documents("docker-compose.yml")[0]["services"]
SHOW_KERNELS = {"NUMBA_DEBUG_CACHE": "1"}


def test_compose_accepts_the_file():
    command = ["docker-compose"] if shutil.which("docker-compose") else ["docker", "compose"]
    subprocess.run([*command, "config", "--quiet"], cwd=ROOT, check=True)


def test_the_file_fits_the_compose_schema():
    check = [sys.executable, "-m", "check_jsonschema", "--builtin-schema", "compose-spec"]
    subprocess.run([*check, "docker-compose.yml"], cwd=ROOT, check=True)


@pytest.mark.parametrize("name", SERVICES)
def test_a_service_is_pinned_is_on_loopback_and_mounts_what_exists(name):
    service = SERVICES[name]
    if "build" in service:
        assert service["read_only"] and "/tmp" in service["tmpfs"]
    else:
        assert re.search(r":v?\d+\.\d+\.\d+$", service["image"])
    assert all(port.startswith("127.0.0.1:") for port in service.get("ports", []))
    for source, *_, mode in (volume.split(":") for volume in service.get("volumes", [])):
        assert not source.startswith(".") or ((ROOT / source).is_dir() and mode == "ro")


def test_the_broker_is_the_version_that_the_tests_run():
    assert SERVICES["kafka"]["image"] == f"apache/kafka:{VERSION}"


def test_grafana_finds_prometheus_and_its_dashboards():
    grafana = SERVICES["grafana"]
    mounts = {each.split(":")[1]: each.split(":")[0] for each in grafana["volumes"]}
    provisioning = ROOT / mounts["/etc/grafana/provisioning"]
    ((sources,), (providers,)) = (
        documents(*provisioning.glob(f"{kind}/*.y*ml")) for kind in ("datasources", "dashboards")
    )
    assert [source["url"] for source in sources["datasources"]] == ["http://prometheus:9090"]
    folder, _, home = grafana["environment"][
        "GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"
    ].rpartition("/")
    assert [provider["options"]["path"] for provider in providers["providers"]] == [folder]
    assert (ROOT / mounts[folder] / home).is_file()


class Machine:
    """Puts this machine's addresses and folders in the place of the containers'."""

    def __init__(self, folder):
        self.folder = folder
        self.ports = {port: free_port() for port in (9090, 9092, 9093, 9094)}

    def local(self, text):
        def address(found):
            return f"127.0.0.1:{self.ports[int(found[2])]}"

        text = re.sub(r"(kafka|0\.0\.0\.0|127\.0\.0\.1):(\d+)", address, text)
        return re.sub(r"(^|=)/", rf"\1{self.folder}/", text)

    def environment(self, service):
        variables = SERVICES[service]["environment"]
        return {name: self.local(value) for name, value in variables.items()}

    def kafka(self):
        broker = JarBroker(self.ports[9092])
        lines = [
            f"{name.removeprefix('KAFKA_').lower().replace('_', '.')}={value}\n"
            for name, value in self.environment("kafka").items()
        ]
        broker.config.write_text("".join(lines))
        return broker

    def streamproc(self, service, port=0):
        arguments, environment = SERVICES[service]["command"], self.environment(service)
        return started(
            self.folder / f"{service}{port}", arguments, environment | SHOW_KERNELS, port
        )

    @contextmanager
    def prometheus(self, ports):
        """Compose's DNS is not here, so the workers are listed."""
        folder = shutil.copytree(ROOT / "deploy/prometheus", self.folder / "etc/prometheus")
        (config,) = documents(folder / "prometheus.yml")
        (job,) = config["scrape_configs"]
        (discovery,) = job.pop("dns_sd_configs")
        assert (discovery["names"], discovery["port"]) == (["worker"], PORT)
        job["static_configs"] = [{"targets": [f"127.0.0.1:{port}" for port in ports]}]
        (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
        command = [program("prometheus"), *map(self.local, SERVICES["prometheus"]["command"])]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
            try:
                yield Prometheus(f"http://127.0.0.1:{self.ports[9090]}")
            finally:
                process.kill()


def is_healthy(service, moved):
    """By the service's own health check, with one address `moved` as (from, to)."""
    _, *command = (word.replace(*moved) for word in SERVICES[service]["healthcheck"]["test"])
    command[0] = {"python": sys.executable}.get(command[0], command[0])
    return subprocess.run(command, capture_output=True).returncode == 0


def kernels(output):
    return set(re.findall(r"data (?:loaded from|saved to) '(.+)'", output))


def test_the_stack_comes_up_learns_quietly_and_stops(tmp_path):
    machine = Machine(tmp_path)
    build = [sys.executable, ROOT / "deploy/docker/compile.py"]
    built = subprocess.check_output(build, env=os.environ | SHOW_KERNELS, text=True)
    ports = [free_port() for _ in range(SERVICES["worker"]["deploy"]["replicas"])]
    with ExitStack() as stack:
        kafka = "kafka/9094", f"127.0.0.1/{machine.ports[9094]}"
        assert not is_healthy("kafka", kafka)
        stack.enter_context(machine.kafka())
        assert is_healthy("kafka", kafka)
        simulator = stack.enter_context(machine.streamproc("simulator"))
        prometheus = stack.enter_context(machine.prometheus(ports))
        workers = {port: stack.enter_context(machine.streamproc("worker", port)) for port in ports}

        for port, worker in workers.items():
            wait_for(lambda w=worker, p=port: w.status(f"http://127.0.0.1:{p}/readyz") == 200, 300)
            assert is_healthy("worker", (str(PORT), str(port)))
        wait_for(lambda: simulator.status(f"{prometheus.url}/-/ready") == 200)
        learning = (
            "count by (model) (sum by (model, instance) (streamproc_learned_labels) > 0) == 1"
        )
        wait_for(lambda: len(prometheus.query(learning)) == 3, 180)
        assert prometheus.get("rules")["groups"]

        assert [each.stop() for each in (simulator, *workers.values())] == [0, 0, 0]
    assert re.search(r"Sent [\d,]+ events to 'features' and [1-9][\d,]* labels", simulator.output())
    for worker in workers.values():
        assert set() < kernels(worker.output()) <= kernels(built)
        # A new broker is slow at first, and a worker may say so. Nothing else deserves a warning.
        loud = {line["logger"] for line in worker.logs() if line["level"] != "info"}
        assert loud <= {"streamproc.kafka.worker", "streamproc.kafka.client"}
        assert len(worker.logs()) < 40
