"""A short round of the fault harness. `benchmarks/faults.py` runs long ones."""

import re

import pytest

from streamproc.kafka.topology import describe, outputs
from testbed.app import App
from testbed.broker import JarBroker, cluster
from testbed.faults.audit import Backlog
from testbed.faults.outages import ROLLING_RESTART, Outage, Outages
from testbed.faults.storm import RESTART, SHORT_TIMEOUTS, Fault, Storm
from testbed.faults.victim import SHARDS, Moment, break_the_fence, break_the_journal

ZOMBIE = Fault("pause", Moment.BEFORE_A_TRANSACTION)


def backlog(brokers, events):
    return Backlog(App(brokers, SHARDS, 3, model="miplosc"), events, seed=1)


def test_no_fault_loses_repeats_or_changes_a_prediction(tmp_path):
    plan = [
        Fault("join"),
        Fault("kill", Moment.MID_SNAPSHOT),
        ZOMBIE,
        Fault("terminate"),
        Fault("kill", Moment.MID_RECOVERY),
        Fault("pause", Moment.AFTER_THE_FENCE),
        RESTART,
        Fault("pause", Moment.MID_RECOVERY),
        Fault("kill", Moment.AFTER_A_COMMIT),
        Fault("kill"),
        Fault("leave"),
    ]
    with JarBroker() as broker:
        storm = Storm(backlog(broker.address, 12_000), tmp_path, 1, broker, SHORT_TIMEOUTS)
        assert storm.run(plan) == []
    assert list(storm.struck) == plan


@pytest.mark.parametrize(
    ("sabotage", "fault", "sign"),
    [
        (break_the_fence, ZOMBIE, "predictions are repeats"),
        (break_the_journal, Fault("leave"), "labels_learned is"),
    ],
    ids=["fence", "journal"],
)
def test_harness_catches_a_worker_that_is_broken_on_purpose(
    brokers, tmp_path, sabotage, fault, sign
):
    storm = Storm(backlog(brokers, 8000), tmp_path, 1, None, SHORT_TIMEOUTS, sabotage)
    assert re.search(sign, "\n".join(storm.run([Fault("join"), fault])))


def test_three_brokers_lose_a_coordinator_and_its_disk_and_are_restarted_under_traffic(tmp_path):
    plan = [Outage("lose_disk", "group"), ROLLING_RESTART]
    with cluster() as brokers:
        outages = Outages(brokers, tmp_path, model="wait", shards=2)
        assert outages.run(plan) == []
        settings = outages.app.settings()
        own = describe(outages.app.admin, [settings.state_topic, *outputs(settings)])
    assert [each.replicas for each in own.values()] == [3] * 4
    assert [effect.outage for effect in outages.effects] == plan
    assert outages.effects[-1].unready < 10
