"""The top of the report: how the best model did, and what its circumstances cost it."""

from typing import NamedTuple

from streamproc.evaluation.offline import Evaluation
from streamproc.evaluation.scores import Scores
from streamproc.evaluation.summary import percent, shown

_RARELY_CAUGHT = 0.5
_CLASSES_NAMED = 5
_STANDARD_ERRORS = 2
"""The lead over a baseline that chance seldom gives."""


class Tile(NamedTuple):
    figure: str
    caption: str


class Verdict(NamedTuple):
    beats_baselines: bool
    sentence: str
    tiles: list[Tile]
    missed: list[tuple[str, str]]
    """The first few classes of which most rows are missed, each with its recall in words."""
    more_missed: int
    misses_a_rare_class: bool


def measure_name(evaluation: Evaluation) -> str:
    return "balanced accuracy" if evaluation.settings.balance else "accuracy"


def measure(evaluation: Evaluation, scores: Scores) -> float:
    """The figure that the models aim for."""
    return (scores.balanced_accuracy if evaluation.settings.balance else scores.accuracy) or 0.0


def points(gap: float) -> str:
    return f"{gap * 100:+z.1f}"


def verdict(evaluation: Evaluation) -> Verdict:
    """For an evaluation that scored at least one row."""
    best = max(evaluation.trials, key=lambda trial: measure(evaluation, trial.scores))
    ours = measure(evaluation, best.scores)
    theirs, baseline = max(
        (measure(evaluation, each), name) for name, each in evaluation.baselines.by_name().items()
    )
    prompt = measure(evaluation, evaluation.undelayed[best.model].scores)
    spread = evaluation.sharded[best.model]
    whole, split = (measure(evaluation, spread[count].scores) for count in (1, max(spread)))
    tiles = [
        Tile(percent(ours), f"{measure_name(evaluation)} of {best.model}"),
        Tile(points(ours - theirs), f"points against the {baseline}, at {percent(theirs)}"),
        Tile(points(ours - prompt), "points from the labels' delay"),
        Tile(points(split - whole), f"points on {max(spread):,} shards instead of one"),
    ]
    classes = best.scores.by_class(evaluation.recording.classes)
    poor = {
        name: each
        for name, each in classes.items()
        if each.recall is not None and each.recall < _RARELY_CAUGHT
    }
    missed = [(shown(name), f"{percent(c.recall)} of {c.events:,}") for name, c in poor.items()]
    largest = max(each.events for each in classes.values())
    is_rare = any(each.events < largest / 2 for each in poor.values())
    rivals = best.scores, evaluation.baselines.by_name()[baseline]
    error = sum(each.variance(evaluation.settings.balance) for each in rivals) ** 0.5
    beats = ours - theirs > _STANDARD_ERRORS * error
    if beats:
        sentence = f"{best.model} beats both baselines."
    elif ours > theirs:
        sentence = f"{best.model} leads the {baseline} by no more than chance could explain."
    else:
        sentence = f"No model does better than predicting the {baseline}."
    named = missed[:_CLASSES_NAMED]
    return Verdict(beats, sentence, tiles, named, len(missed) - len(named), is_rare)
