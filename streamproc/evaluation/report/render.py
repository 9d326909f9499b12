"""What the report says. The template lays it out, and escapes every value."""

from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from streamproc.evaluation import summary
from streamproc.evaluation.offline import Evaluation
from streamproc.evaluation.report import chart
from streamproc.evaluation.summary import Grid, percent
from streamproc.evaluation.trial import Trial

_CLASSES_DRAWN = 20
_RARELY_CAUGHT = 0.5


class Confusion(NamedTuple):
    head: list[str]
    rows: list[tuple[str, list[tuple[int, float]]]]
    """Each true class, with the count and the share of its rows in each column."""


def page(evaluation: Evaluation) -> bytes:
    """The report on an evaluation that has run with `what_if`."""
    environment = Environment(
        loader=PackageLoader("streamproc.evaluation", "report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    scored = evaluation.trials if evaluation.trials[0].scores.events else []
    text = environment.get_template("page.html").render(
        sources=[Path(source.notes.source).name for source in evaluation.recording.sources],
        setting=summary.setting(evaluation),
        findings=_findings(evaluation) if scored else [],
        overall=summary.overall(evaluation),
        by_class=summary.by_class(evaluation),
        charts={trial.model: _chart(evaluation, trial) for trial in scored},
        size=(chart.WIDTH, chart.HEIGHT),
        confusions={trial.model: _confusion(evaluation, trial) for trial in scored},
        delay=_cost_of_delay(evaluation),
        partitions=_cost_of_partitions(evaluation),
        speed=_speed(evaluation),
        notes=evaluation.notes(),
    )
    return text.encode(errors="replace")


def _findings(evaluation: Evaluation) -> list[str]:
    """The best model against the best baseline, and the classes that it mostly misses."""
    balance = evaluation.settings.balance
    measure = "balanced_accuracy" if balance else "accuracy"
    models = {trial.model: trial.scores for trial in evaluation.trials}
    (model, ours), (baseline, theirs) = (
        max(((name, getattr(each, measure)) for name, each in group.items()), key=itemgetter(1))
        for group in (models, evaluation.baselines.by_name())
    )
    side = "above" if ours > theirs else "below"
    lead = f"{abs(ours - theirs) * 100:.1f} points {side}" if ours != theirs else "level with"
    findings = [
        f"{model} reaches {percent(ours)} {measure.replace('_', ' ')}, {lead} the better "
        f"baseline ({baseline}, {percent(theirs)})."
    ]
    missed = [
        f"{name} ({percent(each.recall)} of {each.events:,})"
        for name, each in models[model].by_class(evaluation.recording.classes).items()
        if each.recall is not None and each.recall < _RARELY_CAUGHT
    ]
    if missed:
        more = f" and {len(missed) - 5} more" if len(missed) > 5 else ""
        findings.append(f"It catches under half of class {', '.join(missed[:5])}{more}.")
    if missed and not balance:
        findings.append("With --balance, a rare class counts for as much as a common one.")
    return findings


def _chart(evaluation: Evaluation, trial: Trial) -> chart.Chart:
    undelayed = evaluation.undelayed[trial.model].scores
    models = {trial.model: trial.scores, f"{trial.model}, with no delay": undelayed}
    return chart.chart(models | evaluation.baselines.by_name())


def _confusion(evaluation: Evaluation, trial: Trial) -> Confusion:
    """The most common classes by name, and the rest as one."""
    classes = evaluation.recording.classes
    counts = trial.scores.confusion(len(classes))
    common = np.argsort(-counts.sum(axis=1), kind="stable")[:_CLASSES_DRAWN]
    drawn = sorted(common.tolist(), key=lambda index: summary.natural(classes[index]))
    groups = [(classes[index], [index]) for index in drawn]
    if rest := [index for index in range(len(classes)) if index not in drawn]:
        groups.append((f"({len(rest)} others)", rest))
    columns = [*groups, ("(null)", [-1])] if counts[:, -1].any() else groups
    rows = []
    for name, members in groups:
        row = counts[members].sum(axis=0)
        cells = [int(row[indices].sum()) for _, indices in columns]
        rows.append((name, [(count, count / max(sum(cells), 1)) for count in cells]))
    return Confusion([name for name, _ in columns], rows)


def _cost_of_delay(evaluation: Evaluation) -> Grid:
    rows = []
    for trial in evaluation.trials:
        late, prompt = trial.scores.accuracy, evaluation.undelayed[trial.model].scores.accuracy
        cost = "-" if late is None or prompt is None else f"{(prompt - late) * 100:.1f}"
        rows.append([trial.model, percent(prompt), percent(late), cost])
    return Grid(["Model", "No delay", "With the delay", "Points lost"], rows)


def _cost_of_partitions(evaluation: Evaluation) -> Grid:
    counts = next(iter(evaluation.partitioned.values()))
    rows = [
        [model, *(percent(trial.scores.accuracy) for trial in trials.values())]
        for model, trials in evaluation.partitioned.items()
    ]
    return Grid(["Model", *(summary.counted(count, "partition") for count in counts)], rows)


def _speed(evaluation: Evaluation) -> Grid:
    rows = [
        [
            trial.model,
            f"{trial.cpu_us:.1f}",
            f"{1e6 / trial.cpu_us:,.0f}" if trial.cpu_us else "-",
            f"{len(trial.pipelines):,}",
            f"{trial.state_bytes() / 1e6:,.1f} MB",
        ]
        for trial in evaluation.trials
    ]
    return Grid(["Model", "CPU µs an event", "Events a CPU-second", "Shards", "State"], rows)
