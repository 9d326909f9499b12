import re
from pathlib import Path

from streamproc.kafka.metrics.catalogue import HELP
from testbed.manual import sections
from testbed.prometheus import ALERTS, promtool

CASES = Path(__file__).with_name("alerts.yml")


def test_rules_are_sound():
    promtool("check", "rules", "--lint-fatal", ALERTS)


def test_alerts_fire_when_they_should_and_only_then():
    promtool("test", "rules", CASES)


def test_every_alert_has_a_case_in_which_it_fires_and_a_runbook_entry():
    rules = ALERTS.read_text()
    names = re.findall(r"- alert: (\w+)", rules)
    fired = re.findall(r"alertname: (\w+)\n.*\n *exp_alerts", CASES.read_text())
    assert sorted(fired) == sorted(names)
    assert [name for name in sections("alerts.md") if name.startswith("Streamproc")] == names
    assert re.findall(r"runbook: docs/alerts.md#(\w+)", rules) == [name.lower() for name in names]


def test_rules_read_only_metrics_that_a_worker_exports():
    assert set(re.findall(r"(?<!:)streamproc_(\w+)", ALERTS.read_text())) <= HELP.keys()
