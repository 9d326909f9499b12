"""The learners: numerics only. `create` makes one by name."""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any, NamedTuple, get_type_hints

from streamproc.errors import StreamprocError, unknown
from streamproc.learners.base import Learner, Options
from streamproc.validation import validated


class Recipe(NamedTuple):
    """Where a learner's class is, so that only those in use are imported, and its presets."""

    path: str
    presets: Mapping[str, Any] = {}


_MIPLOSC = "streamproc.learners.miplosc:Miplosc"
BUILT_IN = {
    "blend": Recipe("streamproc.learners.blend:Blend"),
    "miplosc": Recipe(_MIPLOSC),
    "twcdm": Recipe("streamproc.learners.twcdm:Twcdm"),
    "wait": Recipe(_MIPLOSC, {"pseudo_labels": False, "corrections": False}),
    "wait-ipl": Recipe(_MIPLOSC, {"corrections": False}),
    "wait-osc": Recipe(_MIPLOSC, {"pseudo_labels": False}),
}
_PLUGIN = Recipe("streamproc.learners.plugin:Plugin")


def create(name: str, options: Mapping[str, Any] | None = None, seed: int = 0) -> Learner:
    """A new learner: a built-in one, or the plug-in whose class `options` names."""
    kind, complete = resolve(name, options)
    learner: Learner = kind(complete, seed)
    return learner


def resolve(name: str, options: Mapping[str, Any] | None) -> tuple[Any, Options]:
    """A learner's class, and its options with their defaults. No plug-in is imported."""
    options = options or {}
    recipe = _PLUGIN if "plugin" in options else BUILT_IN.get(name)
    if recipe is None:
        raise StreamprocError(
            f"{unknown('model', name, BUILT_IN)}. To name a model of your own, "
            f"set `plugin` under [models.{name}]"
        )
    kind = resolve_name(recipe.path)
    schema = get_type_hints(kind)["options"]
    return kind, validated(schema, {**recipe.presets, **options}, within=f"models.{name}")
