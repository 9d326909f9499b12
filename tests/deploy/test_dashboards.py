"""Grafana does not run here. Its files are checked, and a real Prometheus answers its queries."""

import json
import re
import time
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from deploy.grafana.generate import FOLDER, dashboards
from streamproc.monitoring.report import LAST_LABEL, MAJORITY, PUBLISHED, combined
from testbed.app import App, wait_for
from testbed.prometheus import Scrape, scraping, settled, watched

PAGES = [json.loads(path.read_text()) for path in sorted(FOLDER.glob("*.json"))]
PANELS = [panel for page in PAGES for panel in page["panels"] if panel["type"] != "row"]
EVENTS, DELAY, DRIFT = 9000, 200, 7200
LABELS = EVENTS - DELAY
INTERVAL = 1000
"""Stands for `$__rate_interval`. It spans the whole run, so a rate is a count divided by it."""


class Between:
    def __init__(self, low, high):
        self.low, self.high = low, high

    def __eq__(self, value):
        return self.low <= value <= self.high

    def __repr__(self):
        return f"{self.low} to {self.high}"


def records(app):
    """Two streams to a shard. From `DRIFT`, those of stream `s0` have labels at random."""
    generator = np.random.default_rng(0)
    x, chance = generator.normal(size=(2, EVENTS))
    ids = np.arange(EVENTS)
    is_high = np.where((ids >= DRIFT) & (ids % 4 == 0), chance, x + 0.1 * chance) > 0.3
    for id in range(EVENTS):
        event = {"id": id, "stream": f"s{id % 4}", "x": float(x[id])}
        yield app.features, event, {"partition": id % 2}
        if id >= DELAY:
            yield app.labels, {"id": id - DELAY, "label": "high" if is_high[id - DELAY] else "low"}
    yield from ((app.labels, {"id": f"stray-{id}", "label": "low"}) for id in range(100))
    yield app.features, b"{", {"partition": 0}


@pytest.fixture(scope="module")
def run(brokers, tmp_path_factory):
    app = App(brokers, partitions=2, model="blend", shadow_models="miplosc,twcdm")
    with watched(app) as url, scraping(tmp_path_factory.mktemp("prometheus"), url) as prometheus:

        def await_scrape():
            now = time.time()
            fresh = f"timestamp(streamproc_ready) > {now}"
            return wait_for(lambda: prometheus.query(fresh))[0][1]

        wait_for(lambda: Scrape(url).total("shards", status="running") == 2, seconds=600)
        wait_for(lambda: len(prometheus.query("streamproc_events_read_total")) == 2)
        app.send(records(app))
        wait_for(lambda: Scrape(url).total("labels_total") == LABELS)
        scrape = settled(EVENTS + 1, LABELS + 100, url)
        at = await_scrape()
        yield SimpleNamespace(app=app, prometheus=prometheus, scrape=scrape, at=at)


def shown(run, panel):
    """A panel's values by legend, or by row. Rates are turned back into counts."""
    values = {}
    for target in panel["targets"]:
        query = target["expr"].replace("$app", run.app.names["app"])
        found = run.prometheus.query(query.replace("$__rate_interval", f"{INTERVAL}s"), time=run.at)
        assert found, f"{panel['title']} has no data for {query}"
        for labels, value in found:
            legend = target.get("legendFormat", " ".join(labels.values()))
            name = re.sub(r"{{(\w+)}}", r"{\1}", legend).format(**labels)
            assert name not in values
            is_rate = panel["fieldConfig"]["defaults"].get("unit") == "cps"
            values[name] = value * INTERVAL if is_rate else value
    return values


def expected(run):
    """From what was sent, and from the state in Kafka, which has not been through the exporter."""
    stored = run.app.stored()
    reports = [shard.pipeline.report() for shard in stored]
    report, figures = combined(reports), Counter()
    for model in (model for shard in stored for model in shard.pipeline.models.values()):
        for figure in model.learner.figures():
            figures[" ".join([figure.name, *dict(figure.labels).values()])] += figure.value

    def of(measure, *predictors):
        return {name: getattr(report.recent[name], measure) for name in predictors}

    def named(**legends):
        return {legend.replace("_", " "): figures[name] for legend, name in legends.items()}

    standing, models = (PUBLISHED, MAJORITY, LAST_LABEL), ("blend", "miplosc", "twcdm")
    rivals = (MAJORITY, LAST_LABEL, *(f"model:{name}" for name in models))
    published, estimates = report.recent[PUBLISHED], report.estimates
    causes = [cause for incident in report.open_incidents for cause in incident["causes"]]
    (start,) = (cause["region"]["from"] / 1000 for cause in causes if cause.get("region"))
    names = ("class", "condition", "feature", "stream")
    right, wrong = (figures[f"pseudo_labels_checked_total {each}"] for each in ("right", "wrong"))
    unusual = dict.fromkeys(("duplicate", "corrected", "ambiguous", "skipped", "dead_letter"), 0)
    spread = ("median", "99th percentile")
    return {
        "Accuracy": {"": published.accuracy},
        "Lead over baselines": {
            "": published.accuracy - max(of("accuracy", MAJORITY, LAST_LABEL).values())
        },
        "Expected now": {"": estimates["recent"].accuracy},
        "Label coverage": {"": LABELS / EVENTS},
        "Join rate": {"": LABELS / (LABELS + 100)},
        "Behind by": {"": 0},
        "Shards not running": {"": 0},
        "Open incidents": {"": 1},
        "Accuracy beside the baselines": of("accuracy", *standing)
        | {"label coverage": LABELS / EVENTS},
        "Balanced accuracy beside the baselines": of("balanced_accuracy", *standing),
        "Recall by class": {name: each.recall for name, each in published.classes.items()},
        "Expected accuracy, and how it turned out": {
            "expected of the latest": estimates["recent"].accuracy,
            "expected of all that wait": estimates["waiting"].accuracy,
            "was expected": estimates["labelled"].accuracy,
            "turned out": published.accuracy,
        },
        "Events": {"predicted": EVENTS, "redelivered": 0, "skipped": 0, "dead_letter": 1},
        "Processing latency": dict.fromkeys(spread, Between(0.001, 600)),
        "Backlog age": {"slowest shard": 0},
        "Consumer lag": {"features": 0, "labels": 0},
        "Labels": {"joined": LABELS, "unmatched": 100, **unusual},
        # Records are stamped a millisecond apart, so the delay is 0.4 s, in this bucket.
        "Label delay": dict.fromkeys(spread, Between(0.3, 1)),
        "Waiting events": {"waiting": DELAY},
        "Waits ended": {"labelled": LABELS, "expired": 0, "dropped": 0, "ambiguous": 0},
        "Causes of the open incidents": {"less_accurate s0": 1}
        | {" ".join(filter(None, map(cause.get, names))): 1 for cause in causes},
        "Findings": report.conditions | {"open incidents": 1},
        "Drift regions": {"s0": run.at - start},
        "Models": {"blend published": 2, "miplosc shadow": 2, "twcdm shadow": 2},
        "Accuracy by model": of("accuracy", *rivals),
        "Balanced accuracy by model": of("balanced_accuracy", *rivals),
        "Labels learned": dict.fromkeys(models, LABELS) | {"paused shards": 0},
        "Precision by class": {name: each.precision for name, each in published.classes.items()},
        "Accuracy by shard": {
            f"shard {number}": each.recent[PUBLISHED].accuracy
            for number, each in enumerate(reports)
        },
        "Members' weights": {
            name.partition(" ")[2]: weight / 2
            for name, weight in figures.items()
            if name.startswith("blend_member_weight")
        },
        "Micro-clusters": {
            "miplosc: truth": figures["micro_clusters truth"],
            "miplosc: used": figures["micro_clusters used"],
            "miplosc: shards warming up": 0,
        },
        "Pseudo-labels and corrections": {
            "miplosc: pseudo-labels": figures["pseudo_labels_total"],
            "miplosc: mismatches": figures["mismatches_total"],
            "miplosc: synthetic points": figures["synthetic_points_total"],
        },
        "Precision of pseudo-labels": {"miplosc": right / (right + wrong)},
        "Streams": {"active": 4, **named(augmented="twcdm_augmented_streams")},
        "Chunks": named(reviewed="twcdm_chunks_total", degraded="twcdm_degraded_chunks_total"),
        "Rows in drift regions": named(rows="twcdm_region_rows_total"),
        "State size": {
            "memory": Between(10**5, 10**9),
            "snapshot": sum(shard.journal.snapshot_bytes for shard in stored),
            "journal": Between(0, 10**7),
        },
        "Recovery time": {
            "slowest shard": max(run.scrape.by("shard", "recovery_seconds").values())
        },
        "Shards": {"running": 2, "recovering": 0, "halted": 0},
    }


def test_prometheus_gives_every_panel_the_right_values_and_raises_the_right_alerts(run):
    wanted = expected(run)
    assert sorted(panel["title"] for panel in PANELS) == sorted(wanted)
    for panel in PANELS:
        close = {
            name: value if isinstance(value, Between) else pytest.approx(value, rel=1e-4)
            for name, value in wanted[panel["title"]].items()
        }
        assert shown(run, panel) == close, panel["title"]

    def firing():
        return {labels["alertname"] for labels, _ in run.prometheus.query("ALERTS")}

    # Down is pending for as long as the worker starts.
    wait_for(lambda: firing() == {"StreamprocDeadLetters", "StreamprocIncidentOpen"})
    assert run.prometheus.get("label/app/values") == [run.app.names["app"]]

    # An app without incidents has data in those panels too.
    run.app.names["app"] = "calm"
    calm = [panel for panel in PANELS if "none" in panel["targets"][0]["expr"]]
    assert [shown(run, panel) for panel in calm] == [{"none": 0}] * 2


@pytest.mark.filterwarnings("ignore:Prefer using dashboardv2")
def test_committed_dashboards_are_what_the_generator_writes():
    committed = {path: path.read_text() for path in FOLDER.iterdir()}
    assert committed == dashboards(), "run `python -m deploy.grafana.generate`"


def test_provisioning_matches_what_compose_mounts():
    compose = (Path(__file__).parents[2] / "docker-compose.yml").read_text()
    provisioning = "".join(path.read_text() for path in FOLDER.parent.glob("provisioning/*/*.yml"))
    (folder,) = re.findall(r"path: (\S+)", provisioning)
    assert f"./deploy/grafana/dashboards:{folder}:" in compose
    assert "./deploy/grafana/provisioning:/etc/grafana/provisioning:" in compose
    ((host, port),) = re.findall(r"url: http://(\w+):(\d+)", provisioning)
    assert re.search(rf"^  {host}:\n(    .*\n)*.*listen-address=.*:{port}$", compose, re.MULTILINE)
