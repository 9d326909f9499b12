"""Every metric that a worker exports, learners' own figures aside. docs/metrics.md lists them."""

import math
from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate
from typing import NamedTuple

from prometheus_client import Metric

from streamproc.monitoring.report import Histogram

PREFIX = "streamproc_"

HELP = {
    # Records
    "events_read_total": "Events read. A message that holds several readings counts for each.",
    "events_total": "Events read, by what became of them.",
    "labels_read_total": "Labels read.",
    "labels_total": "Labels read, by what became of them. The rest have not found their event.",
    "records_lost_total": "Records that Kafka deleted before they were read.",
    "unreadable_values_total": "Texts in a numeric field, which were taken as missing.",
    "error_codes_total": "Readings that were recognised as error codes, and taken as missing.",
    "names_passed_over_total": "Values of new fields, and labels of new classes, left unlearned.",
    "names_retired_total": "Fields, classes and streams that fell out of use.",
    # The join
    "discarded_labels_total": "Held labels whose event did not come, other shards' included.",
    "waiting_events": "Predicted events that wait for their label.",
    "waits_ended_total": "Predicted events that no longer wait, by why not.",
    "id_collisions_total": "Events with the ID of one that still had no label, and other values.",
    "early_labels_total": "Labels that came before their event, and were joined.",
    "label_delay_seconds": "A label's timestamp less its event's.",
    "label_delay_near_zero": "1 if nearly all new labels bear their event's timestamp.",
    "label_coverage_ratio": "The share of one shard's predictions that have been given a label.",
    # Scores
    "scored_predictions": "Predictions whose label has come.",
    "correct_predictions": "Scored predictions that were right.",
    "accuracy_ratio": "Correct over scored predictions in one shard. Absent while there are none.",
    "balanced_accuracy_ratio": "The mean recall, in one shard, of the classes that have a label.",
    "class_recall_ratio": "The share of this class's labels that this worker predicted.",
    "class_labels": "Scored predictions whose label was this class.",
    "class_predictions": "Scored predictions of this class.",
    "class_correct_predictions": "Scored predictions of this class that were right.",
    "estimated_predictions": "Published predictions that the accuracy estimate covers.",
    "estimated_correct_predictions": "How many of those were expected to be right.",
    # Models
    "model_info": "1 for each running model, and each shadow that has failed.",
    "learned_labels": "Labels that a model has learned.",
    "learning_paused": "1 if labels are scored but not learned.",
    "balancing": "1 if predictions aim at balanced accuracy.",
    # Drift
    "incidents_total": "Drift incidents opened.",
    "open_incidents": "Drift incidents that are open.",
    "incident_cause_info": "1 for each of the first causes of the open incidents.",
    "drift_region_start_timestamp_seconds": "When a listed stream's mistakes parted from the rest.",
    "drift_findings": "Features, streams and classes that are in an unusual condition.",
    # The worker
    "processing_latency_seconds": "From reading an event to committing its prediction.",
    "event_latency_seconds": "From an event's Kafka timestamp to committing its prediction.",
    "consumer_lag_records": "Offsets from the last commit to the end of the partitions.",
    "input_offsets_total": "The sum of the end offsets of the shard's features partitions.",
    "busy_seconds_total": "The shard's part of the time for which this worker has been busy.",
    "backlog_age_seconds": "How far behind the clock the shard is while events remain, or else 0.",
    "state_bytes": "The size of the state in memory, and of its snapshot and journal in Kafka.",
    "recovery_seconds": "How long the shard's last recovery took.",
    "shards": "Shards that this worker owns, by status.",
    "ready": "1 if /readyz answers 200.",
}
_HISTOGRAMS = {"label_delay_seconds", "processing_latency_seconds", "event_latency_seconds"}


class Sample(NamedTuple):
    """A name that ends in `_total` is a counter's."""

    name: str
    value: float | Histogram
    labels: Mapping[str, str] = {}
    help: str | None = None
    """For a name that is not in `HELP`."""


Group = tuple[dict[str, str], Iterable[Sample]]
"""Samples, and the labels that they share."""


def families(groups: Iterable[Group]) -> Iterable[Metric]:
    """The samples as Prometheus's client wants them. A family without any is still described."""
    found = {name: _family(name, text) for name, text in HELP.items()}
    for shared, samples in groups:
        for name, value, labels, text in samples:
            if name not in found:
                found[name] = _family(name, text or "")
            series = _series(value) if isinstance(value, Histogram) else [("", {}, value)]
            for suffix, more, number in series:
                found[name].add_sample(PREFIX + name + suffix, {**shared, **labels, **more}, number)
    return found.values()


def _family(name: str, text: str) -> Metric:
    kind = "counter" if name.endswith("_total") else "histogram" if name in _HISTOGRAMS else "gauge"
    return Metric(PREFIX + name.removesuffix("_total"), text, kind)


def _series(histogram: Histogram) -> Iterator[tuple[str, dict[str, str], float]]:
    counts = histogram.counts
    for bound, count in zip(counts, accumulate(counts.values()), strict=True):
        yield "_bucket", {"le": "+Inf" if math.isinf(bound) else str(bound)}, count
    yield "_count", {}, sum(counts.values())
    yield "_sum", {}, histogram.seconds
