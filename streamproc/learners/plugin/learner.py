"""A plug-in's settings, and its place behind the MIPLOSC stage."""

from typing import Any, Self

import numpy as np
from pydantic import Field, model_validator

from streamproc.errors import StreamprocError
from streamproc.learners.miplosc.learner import Staged
from streamproc.learners.miplosc.lessons import Lessons, Preparer
from streamproc.learners.miplosc.stage import StageOptions
from streamproc.learners.plugin.adapter import Adapter
from streamproc.learners.plugin.building import build
from streamproc.steps import Steps


class PluginOptions(StageOptions):
    plugin: str = Field(description="The dotted name of its class, or of a function.")
    params: dict[str, Any] = Field(
        {}, description="Its arguments. A table with its own `plugin` is a nested object."
    )
    standardise: bool = Field(True, description="Off, numbers arrive raw, and a gap is 0.")
    pseudo_labels: bool = False
    corrections: bool = False

    @model_validator(mode="after")
    def _stage_has_a_scale(self) -> Self:
        if not self.standardise and (self.pseudo_labels or self.corrections):
            raise ValueError("`pseudo_labels` and `corrections` need `standardise` on")
        return self


class Plugin(Staged):
    """A model named in the settings, alone or behind the MIPLOSC stage."""

    options: PluginOptions
    part = "plugin"

    def __init__(self, options: PluginOptions, seed: int) -> None:
        model = build(options.plugin, options.params, seed)
        super().__init__(options, seed, _adapt(options.plugin, model))
        self.classifier.state()  # Better to learn now than at the first snapshot if that fails.
        if not options.standardise:
            self.preparer = _RawPreparer()


class _RawPreparer(Preparer):
    """For models that read counts or flags, such as multinomial naive Bayes."""

    def run(self, steps: Steps) -> Lessons:
        raw = np.nan_to_num(steps.x).clip(-1e30, 1e30).astype(np.float32)
        return super().run(steps)._replace(point=raw)


def _adapt(name: str, model: Any) -> Adapter:
    """Each library is imported only for a model of its own, since that takes a second."""
    if hasattr(model, "learn_one"):
        from streamproc.learners.plugin.river_models import RiverAdapter

        if RiverAdapter.suits(model):
            return RiverAdapter(name, model)
    elif hasattr(model, "partial_fit") and hasattr(model, "get_params"):
        from streamproc.learners.plugin.sklearn_models import ScikitLearnAdapter

        if ScikitLearnAdapter.suits(model):
            return ScikitLearnAdapter(name, model)
    raise StreamprocError(
        f"the plug-in {name} is neither a River classifier nor a scikit-learn classifier with "
        "`partial_fit`; name one that is, such as river.tree.HoeffdingTreeClassifier"
    )
