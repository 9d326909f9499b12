"""Forgetting what models have learned, and keeping the events that wait."""

from streamproc.model import Model
from streamproc.pipeline import Pipeline
from streamproc.rules import Rules
from streamproc.state.transfer import absorb


def retuned(pipeline: Pipeline, rules: Rules) -> set[str]:
    """The models whose hyperparameters `rules` change, unless they change the mapping too."""
    stored, models = pipeline.rules, pipeline.models
    if (rules.features, rules.labels) != (stored.features, stored.labels):
        return set()
    return {
        name
        for name in models.keys() & rules.options.keys()
        if models[name].options != rules.options[name]
    }


def reset_only(pipeline: Pipeline, names: set[str], rules: Rules) -> Pipeline:
    """It goes on under rules that retune no other model."""
    for index, name in enumerate(pipeline.models):
        if name in names:
            pipeline.models[name] = Model(name, rules.options[name], rules.seed)
            pipeline.monitor.scores.forget_model(index)
    if rules.running[0] in names:
        pipeline.monitor.scores.recalibrate()
    pipeline.configure(rules)
    return pipeline


def reset_all(pipeline: Pipeline, rules: Rules) -> Pipeline:
    """A pipeline under any rules, whose tables hold only the names that waiting events need."""
    pipeline.monitor.scores.forget_models()
    pipeline.models = {}
    if rules.labels != pipeline.rules.labels:
        pipeline.forget_labels()
    fresh = Pipeline(rules)
    fresh.upkeep.least_budget = pipeline.upkeep.least_budget
    absorb(fresh, pipeline, rules)
    return fresh
