"""Reading a worker's metrics: directly, through promtool, and through a real Prometheus."""

import re
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import orjson
from prometheus_client.parser import text_string_to_metric_families

from streamproc.kafka.metrics import serve
from testbed.app import wait_for

ALERTS = Path(__file__).parents[1] / "deploy" / "prometheus" / "alerts.yml"


def program(name):
    if not (path := shutil.which(name)):
        raise FileNotFoundError(f"{name} is missing: run `apt-get install prometheus`")
    return path


def promtool(*arguments, text=None):
    done = subprocess.run(
        [program("promtool"), *map(str, arguments)], input=text, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


def get(url):
    """The status and the body."""
    try:
        response = build_opener(ProxyHandler({})).open(url, timeout=60)
    except HTTPError as error:
        response = error
    with response:
        return response.status, response.read().decode()


@contextmanager
def watched(app, **changes):
    """Run a worker on another thread, and give the URL at which it serves its metrics."""
    with serve(app.settings(metrics_port=0)) as metrics, app.running(metrics, **changes):
        yield metrics.url


class Scrape:
    """What some workers export now. Names leave out `streamproc_`."""

    def __init__(self, *urls):
        self.text = "".join(get(f"{url}/metrics")[1] for url in urls)
        self.families = list(text_string_to_metric_families(self.text))

    def samples(self, name, **labels):
        return [
            sample
            for family in self.families
            for sample in family.samples
            if sample.name == f"streamproc_{name}" and labels.items() <= sample.labels.items()
        ]

    def total(self, name, **labels):
        return sum(sample.value for sample in self.samples(name, **labels))

    def by(self, label, name, **labels):
        keys = {sample.labels[label] for sample in self.samples(name, **labels)}
        return {key: self.total(name, **labels, **{label: key}) for key in keys}


def settled(events, labels, *urls):
    """A scrape, once so many records are committed."""

    def scrape():
        found = Scrape(*urls)
        read = found.total("events_read_total"), found.total("labels_read_total")
        is_idle = not found.total("consumer_lag_records")
        return read == (events, labels) and is_idle and found

    # One shard counts a label as read, perhaps a round before another joins it.
    wait_for(scrape)
    return wait_for(scrape)


class Prometheus:
    def __init__(self, url):
        self.url = url

    def get(self, path, **parameters):
        status, body = get(f"{self.url}/api/v1/{path}?{urlencode(parameters)}")
        assert status == 200, f"{parameters}: {body}"
        return orjson.loads(body)["data"]

    def query(self, expression, **parameters):
        """Each series's labels and value."""
        result = self.get("query", query=expression, **parameters)["result"]
        return [(series["metric"], float(series["value"][1])) for series in result]


@contextmanager
def scraping(folder, *urls, every="1s"):
    """A Prometheus that scrapes these workers, and evaluates the project's alerts."""
    folder = Path(folder)
    rules, config, log = folder / "alerts.yml", folder / "prometheus.yml", folder / "prometheus.log"
    rules.write_text(re.sub(r"interval: \w+", "interval: 1s", ALERTS.read_text()))
    targets = [url.removeprefix("http://") for url in urls]
    job = {"job_name": "streamproc", "static_configs": [{"targets": targets}]}
    settings = {"global": {"scrape_interval": every}, "scrape_configs": [job]}
    config.write_bytes(orjson.dumps(settings | {"rule_files": [str(rules)]}))
    command = [program("prometheus"), f"--config.file={config}", f"--storage.tsdb.path={folder}/db"]
    with (
        log.open("w") as output,
        subprocess.Popen([*command, "--web.listen-address=127.0.0.1:0"], stderr=output) as process,
    ):

        def address():
            text = log.read_text()
            assert process.poll() is None, text
            return "ready to receive" in text and re.search(r'Listening on" .*address=(\S+)', text)

        try:
            yield Prometheus(f"http://{wait_for(address)[1]}")
        finally:
            process.kill()
