"""The on-call page: can the model be trusted and, if not, why not."""

from deploy.grafana.panels import COUNT, PER_SECOND, SECONDS, SHARE, figure, graph, listing
from deploy.grafana.queries import (
    PUBLISHED,
    RECENT,
    accuracy,
    balanced_accuracy,
    estimate,
    or_none,
    quantile,
    rate,
    recall,
    series,
    total,
)

_STANDING = 'predictor!~"model:.*"'
_BASELINES = 'predictor=~"baseline:.*"'
_PLAIN = {None: "text"}

_ACCURACY = accuracy(RECENT, PUBLISHED, by="")
_LEAD = (
    f"(max({balanced_accuracy(PUBLISHED)}) - max({balanced_accuracy(_BASELINES)})"
    f" and on () {series('balancing')} == 1)"
    f" or {_ACCURACY} - max({accuracy(RECENT, _BASELINES)})"
)
_PREDICTED = total("events_total", 'outcome="predicted"')
_COVERAGE = total("waits_ended_total", 'outcome="labelled"') + f" / ({_PREDICTED} > 0)"
_MATCHED = rate("labels_total", 'outcome=~"joined|duplicate|corrected"')
_READ = rate("labels_read_total")
_BACKLOG = f"max({series('backlog_age_seconds')})"
_CAUSES = total("incident_cause_info", by="condition, stream, feature, class")
_REGIONS = f"time() - min by (stream) ({series('drift_region_start_timestamp_seconds')})"


def _spread(name: str) -> dict[str, str]:
    return {"median": quantile(0.5, name), "99th percentile": quantile(0.99, name)}


_GLANCE = [
    figure("Accuracy", "Over about the last 1,000 labels of each shard.", SHARE, _ACCURACY, _PLAIN),
    figure(
        "Lead over baselines",
        "Recent accuracy less the better baseline's. Under --balance, balanced accuracy.",
        SHARE,
        _LEAD,
        {None: "red", -0.02: "orange", 0: "green"},
    ),
    figure(
        "Expected now",
        "The estimated accuracy of the latest predictions, whose labels have not come.",
        SHARE,
        estimate("recent"),
        _PLAIN,
    ),
    figure(
        "Label coverage", "The share of all predictions that has a label.", SHARE, _COVERAGE, _PLAIN
    ),
    figure(
        "Join rate",
        "The share of new labels that find their event.",
        SHARE,
        f"clamp_max({_MATCHED} / ({_READ} > 0), 1)",
        {None: "red", 0.5: "orange", 0.9: "green"},
    ),
    figure(
        "Behind by",
        "The age of the backlog in the shard that is furthest behind.",
        SECONDS,
        _BACKLOG,
        {None: "green", 10: "orange", 60: "red"},
    ),
    figure(
        "Shards not running",
        "Recovering or halted. A worker's /readyz gives the cause.",
        COUNT,
        total("shards", 'status!="running"'),
        {None: "green", 1: "red"},
    ),
    figure(
        "Open incidents",
        "Their causes are listed under 'Is it drifting?'.",
        COUNT,
        total("open_incidents"),
        {None: "green", 1: "orange"},
    ),
]
_RIGHT = [
    graph(
        "Accuracy beside the baselines",
        "It describes predictions that are a label delay old, and only those that got a label.",
        SHARE,
        {"{{predictor}}": accuracy(RECENT, _STANDING), "label coverage": _COVERAGE},
    ),
    graph(
        "Balanced accuracy beside the baselines",
        "The mean recall of the classes.",
        SHARE,
        {"{{predictor}}": balanced_accuracy(_STANDING)},
    ),
    graph(
        "Recall by class",
        "High accuracy can hide a rare class that is never caught.",
        SHARE,
        {"{{class}}": recall(PUBLISHED)},
    ),
    graph(
        "Expected accuracy, and how it turned out",
        "'was expected' and 'turned out' cover the same events. If they part, distrust the rest.",
        SHARE,
        {
            "expected of the latest": estimate("recent"),
            "expected of all that wait": estimate("waiting"),
            "was expected": estimate("labelled"),
            "turned out": _ACCURACY,
        },
    ),
]
_PACE = [
    graph(
        "Events",
        "Events read each second, by what became of them.",
        PER_SECOND,
        {"{{outcome}}": rate("events_total", by="outcome")},
    ),
    graph(
        "Processing latency",
        "From reading an event to committing its prediction.",
        SECONDS,
        _spread("processing_latency"),
    ),
    graph(
        "Backlog age",
        "How far behind the clock the slowest shard is.",
        SECONDS,
        {"slowest shard": _BACKLOG},
    ),
    graph(
        "Consumer lag",
        "Records that remain to be processed.",
        COUNT,
        {"{{input}}": total("consumer_lag_records", by="input")},
    ),
]
_JOIN = [
    graph(
        "Labels",
        "Labels read each second, by what became of them.",
        PER_SECOND,
        {
            "{{outcome}}": rate("labels_total", by="outcome"),
            "unmatched": f"clamp_min({_READ} - {rate('labels_total')}, 0)",
        },
    ),
    graph(
        "Label delay",
        "A label's timestamp less its event's. Near zero, accuracy is flattered.",
        SECONDS,
        _spread("label_delay"),
    ),
    graph(
        "Waiting events",
        "Predicted events that wait for their label.",
        COUNT,
        {"waiting": total("waiting_events")},
    ),
    graph(
        "Waits ended",
        "Expired is past label_timeout, and dropped is past max_pending.",
        PER_SECOND,
        {"{{outcome}}": rate("waits_ended_total", by="outcome")},
    ),
]
_DRIFT = [
    listing(
        "Causes of the open incidents",
        "The first causes in each shard. The incidents topic keeps the history.",
        or_none(_CAUSES, "condition"),
        value="shards",
    ),
    graph(
        "Findings",
        "Features, streams and classes that are in an unusual condition.",
        COUNT,
        {
            "{{condition}}": total("drift_findings", by="condition"),
            "open incidents": total("open_incidents"),
        },
    ),
    listing(
        "Drift regions",
        "How long ago a stream's mistakes parted from the other streams', by time warping.",
        or_none(_REGIONS, "stream"),
        value="began",
        unit=SECONDS,
    ),
]

SECTIONS = {
    "At a glance": _GLANCE,
    "Is it right?": _RIGHT,
    "Is it keeping up?": _PACE,
    "Is the join healthy?": _JOIN,
    "Is it drifting?": _DRIFT,
}
