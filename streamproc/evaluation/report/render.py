"""What the report says. The template lays it out, and escapes every value."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from streamproc.evaluation import summary
from streamproc.evaluation.offline import Evaluation
from streamproc.evaluation.report import chart
from streamproc.evaluation.report.verdict import measure, measure_name, points, verdict
from streamproc.evaluation.summary import Grid, percent
from streamproc.evaluation.trial import Trial
from streamproc.files.kinds import Kind

_CLASSES_DRAWN = 20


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
        verdict=verdict(evaluation) if scored else None,
        measure=measure_name(evaluation),
        settings=evaluation.settings.model_dump(include={"balance", "seed"}),
        features=_features(evaluation),
        overall=summary.overall(evaluation),
        by_class=summary.by_class(evaluation),
        charts=_charts(evaluation) if scored else {},
        size=(chart.WIDTH, chart.HEIGHT),
        confusions={trial.model: _confusion(evaluation, trial) for trial in scored},
        delay=_cost_of_delay(evaluation),
        shards=_cost_of_shards(evaluation),
        speed=_speed(evaluation),
        notes=evaluation.notes(),
    )
    return text.encode(errors="replace")


def _charts(evaluation: Evaluation) -> dict[str, chart.Chart]:
    """One for each model, all on one scale."""
    series = {
        trial.model: {
            trial.model: trial.scores,
            f"{trial.model}, with no delay": evaluation.undelayed[trial.model].scores,
            **evaluation.baselines.by_name(),
        }
        for trial in evaluation.trials
    }
    scale = chart.scale([scores for each in series.values() for scores in each.values()])
    return {model: chart.chart(each, scale) for model, each in series.items()}


def _confusion(evaluation: Evaluation, trial: Trial) -> Confusion:
    """The most common classes by name, and the rest as one."""
    classes = evaluation.recording.classes
    counts = trial.scores.confusion(len(classes))
    common = np.argsort(-counts.sum(axis=1), kind="stable")[:_CLASSES_DRAWN]
    drawn = sorted(common.tolist(), key=lambda index: summary.natural(classes[index]))
    groups = [(summary.shown(classes[index]), [index]) for index in drawn]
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
        late = measure(evaluation, trial.scores)
        prompt = measure(evaluation, evaluation.undelayed[trial.model].scores)
        rows.append([trial.model, percent(prompt), percent(late), points(late - prompt)])
    return Grid(["Model", "No delay", "With the delay", "Points"], rows)


def _cost_of_shards(evaluation: Evaluation) -> Grid:
    counts = next(iter(evaluation.sharded.values()))
    rows = [
        [model, *(percent(measure(evaluation, trial.scores)) for trial in trials.values())]
        for model, trials in evaluation.sharded.items()
    ]
    return Grid(["Model", *(summary.counted(count, "shard") for count in counts)], rows)


def _features(evaluation: Evaluation) -> dict[str, list[str]]:
    found = evaluation.recording.features
    headings = {Kind.NUMBER: "Numbers", Kind.CATEGORY: "Categories"}
    return {
        heading: sorted((name for name in found if found[name] is kind), key=summary.natural)
        for kind, heading in headings.items()
    }


def _speed(evaluation: Evaluation) -> Grid:
    rows = [
        [
            trial.model,
            f"{trial.cpu_us:.1f}",
            f"{1e6 / trial.cpu_us:,.0f}" if trial.cpu_us else "-",
            f"{trial.shards:,}",
            f"{trial.state_bytes() / 1e6:,.1f} MB",
        ]
        for trial in evaluation.trials
    ]
    return Grid(["Model", "CPU µs an event", "Events a CPU-second", "Shards", "State"], rows)
