"""A shard's state as metrics. Every label that users' data can feed has a bound."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from streamproc.kafka.metrics.catalogue import Sample
from streamproc.kafka.worker.shard import Shard
from streamproc.monitoring.report import PUBLISHED, Report, Score, pooled
from streamproc.pipeline import Pipeline

MOST_FIELDS = 20
MOST_CAUSES = 20
OTHER_FIELDS = "(other)"


def of_shard(shard: Shard, report: Report) -> Iterator[Sample]:
    yield from _records(shard.ledger.counts, report.counts)
    yield from by_field("unreadable_values_total", shard.pipeline.vocabulary.unreadable)
    yield from _names(shard.pipeline)
    yield from _join(report)
    yield Sample("label_delay_near_zero", shard.pipeline.labels_come_at_once)
    yield from _scores(report)
    yield from of_models(shard.pipeline)
    yield from _drift(report)
    yield from _state(shard)


def of_classes(reports: list[Report]) -> Iterator[Sample]:
    """Summed over a worker's shards, or many shards and classes would multiply their series."""
    scores: dict[tuple[str, str], list[Score]] = {}
    for report in reports:
        for window, predictor, score in _by_window(report):
            if window == "recent" or predictor == PUBLISHED:
                scores.setdefault((window, predictor), []).append(score)
    for (window, predictor), parts in scores.items():
        for name, tally in pooled(parts).classes.items():
            labels = {"predictor": predictor, "window": window, "class": name}
            yield Sample("class_labels", tally.actual, labels)
            yield Sample("class_correct_predictions", tally.correct, labels)
            if predictor == PUBLISHED:
                yield Sample("class_predictions", tally.predicted, labels)
                yield from _if_defined("class_recall_ratio", tally.recall, labels)


def _if_defined(name: str, value: float | None, labels: Mapping[str, str]) -> list[Sample]:
    return [] if value is None else [Sample(name, value, labels)]


def _each(name: str, label: str, values: Mapping[str, float]) -> Iterator[Sample]:
    return (Sample(name, value, {label: key}) for key, value in values.items())


def _named(counts: Mapping[str, int], kind: str, *outcomes: str) -> dict[str, int]:
    return {outcome: counts[f"{kind}_{outcome}"] for outcome in outcomes}


def _records(ledger: Mapping[str, int], join: Mapping[str, int]) -> Iterator[Sample]:
    joined = {
        "events": ("predicted", "redelivered"),
        "labels": ("joined", "duplicate", "corrected", "ambiguous"),
    }
    for kind, outcomes in joined.items():
        counts = _named(join, kind, *outcomes) | _named(ledger, kind, "skipped")
        yield from _each(
            f"{kind}_total", "outcome", counts | {"dead_letter": ledger[f"{kind}_dead"]}
        )
        yield Sample(f"{kind}_read_total", ledger[f"{kind}_read"])
    lost = {"features": ledger["events_lost"], "labels": ledger["labels_lost"]}
    yield from _each("records_lost_total", "input", lost)


def by_field(name: str, counts: Counter[str]) -> Iterator[Sample]:
    """The fields that were first, not worst, so that no count moves from one series to another."""
    named = dict(list(counts.items())[:MOST_FIELDS])
    others = counts.total() - sum(named.values())
    others += named.pop(OTHER_FIELDS, 0)
    return _each(name, "field", named | {OTHER_FIELDS: others})


def _names(pipeline: Pipeline) -> Iterator[Sample]:
    masked = zip(
        pipeline.vocabulary.columns, pipeline.error_codes.arrays.masked.tolist(), strict=True
    )
    yield from by_field("error_codes_total", Counter({each.field: n for each, n in masked if n}))
    yield from _each(
        "names_passed_over_total", "kind", {"fields": 0, "classes": 0} | pipeline.upkeep.passed_over
    )
    yield from _each(
        "names_retired_total",
        "kind",
        {"fields": 0, "classes": 0, "streams": 0} | pipeline.upkeep.retired,
    )


def _join(report: Report) -> Iterator[Sample]:
    counts = report.counts
    ended = _named(counts, "events", "labelled", "expired", "dropped", "ambiguous")
    yield from _each("waits_ended_total", "outcome", ended)
    yield Sample("waiting_events", counts["events_waiting"])
    yield Sample("id_collisions_total", counts["id_collisions"])
    yield Sample("discarded_labels_total", counts["labels_discarded"])
    yield Sample("early_labels_total", counts["labels_early"])
    yield Sample("label_delay_seconds", report.label_delay)
    yield from _if_defined("label_coverage_ratio", report.coverage, {})


def _by_window(report: Report) -> Iterable[tuple[str, str, Score]]:
    windows = {"all": report.overall, "recent": report.recent}
    return ((window, *item) for window, scores in windows.items() for item in scores.items())


def _scores(report: Report) -> Iterator[Sample]:
    for window, predictor, score in _by_window(report):
        labels = {"predictor": predictor, "window": window}
        yield Sample("scored_predictions", score.scored, labels)
        yield Sample("correct_predictions", score.correct, labels)
        yield from _if_defined("accuracy_ratio", score.accuracy, labels)
        yield from _if_defined("balanced_accuracy_ratio", score.balanced_accuracy, labels)
    for events, estimate in report.estimates.items():
        yield Sample("estimated_predictions", estimate.predictions, {"events": events})
        yield Sample("estimated_correct_predictions", estimate.expected, {"events": events})


def of_models(pipeline: Pipeline) -> Iterator[Sample]:
    yield Sample("learning_paused", pipeline.rules.pause_learning)
    yield Sample("balancing", pipeline.rules.balance)
    yield from (
        Sample("model_info", 1, {"model": name, "role": "failed"}) for name in pipeline.failed
    )
    for index, name in enumerate(pipeline.running):
        model = pipeline.models[name]
        yield Sample("model_info", 1, {"model": name, "role": "shadow" if index else "published"})
        yield Sample("learned_labels", model.learned, {"model": name})
        for figure in model.learner.figures():
            labels = {"model": name, **dict(figure.labels)}
            yield Sample(figure.name, figure.value, labels, figure.help)


def _drift(report: Report) -> Iterator[Sample]:
    yield Sample("incidents_total", report.incidents)
    yield Sample("open_incidents", len(report.open_incidents))
    yield from _each("drift_findings", "condition", report.conditions)
    names = ("condition", "stream", "feature", "class")
    causes = {
        tuple(cause.get(name) or "" for name in names): cause.get("region")
        for incident in reversed(report.open_incidents)
        for cause in incident["causes"]
    }
    for cause, region in list(causes.items())[:MOST_CAUSES]:
        labels = dict(zip(names, cause, strict=True))
        yield Sample("incident_cause_info", 1, labels)
        if region:
            start = region["from"] / 1000
            yield Sample(
                "drift_region_start_timestamp_seconds", start, {"stream": labels["stream"]}
            )


def _state(shard: Shard) -> Iterator[Sample]:
    journal = shard.journal
    sizes = {
        "memory": shard.state_bytes(),
        "snapshot": journal.snapshot_bytes if journal else 0,
        "journal": journal.journal_bytes if journal else 0,
    }
    yield from _each("state_bytes", "part", sizes)
    yield Sample("recovery_seconds", shard.recovery_seconds)
    yield Sample("busy_seconds_total", shard.busy_seconds)
