"""The settings that shape a pipeline's results, in the form in which its state keeps them."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict, field_validator

from streamproc import learners
from streamproc.config import Settings
from streamproc.errors import IncompatibleSettings
from streamproc.records.batch import Coded, Events
from streamproc.records.decoding import selection
from streamproc.records.settings import BY_PARTITION, FeaturesMapping, LabelsMapping

_FEATURES = {"root", "readings", "id", "stream", "include", "exclude", "missing"}


class Rules(BaseModel):
    model_config = ConfigDict(frozen=True)

    running: tuple[str, ...]
    """The published model, then the shadows."""
    options: dict[str, dict[str, Any]]
    """Their hyperparameters, defaults included."""
    features: dict[str, Any]
    """The settings that decide what a column means, where they are not at their defaults."""
    labels: dict[str, Any]
    """Likewise for a class."""
    balance: bool
    pause_learning: bool
    seed: int
    label_timeout_ms: int
    max_pending: int
    max_state: int | None = None
    keeps_streams: bool = True
    """Whether `features.stream` is not set at all, so that a stored `@partition` stands."""

    @field_validator("options")
    @classmethod
    def _with_defaults(cls, options: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
        """Stored rules lack the hyperparameters that later releases add."""
        return {
            name: learners.resolve(name, own)[1].model_dump(mode="json")
            for name, own in options.items()
        }

    @classmethod
    def of(cls, settings: Settings) -> "Rules":
        for name, options in settings.models.items():
            learners.create(name, options)  # A mistake in a model that is not running is one too.
        return cls(
            running=tuple(settings.model_names),
            options={name: settings.models.get(name, {}) for name in settings.model_names},
            features=_changed(settings.features, _FEATURES),
            keeps_streams="stream" not in settings.features.model_fields_set,
            labels=_changed(settings.labels, {"label"}),
            balance=settings.balance,
            pause_learning=settings.pause_learning,
            seed=settings.seed,
            label_timeout_ms=settings.label_timeout // timedelta(milliseconds=1),
            max_pending=settings.max_pending,
            max_state=settings.max_state,
        )

    @property
    def by_partition(self) -> bool:
        """Whether an event that names no stream belongs to its partition's."""
        return tuple(self.features.get("stream", ())) == BY_PARTITION

    def after(self, stored: "Rules") -> "Rules":
        """These rules for a shard that has `stored` ones, with what it keeps unless told."""
        if stored.by_partition and self.keeps_streams:
            return self.model_copy(update={"features": self.features | {"stream": [*BY_PARTITION]}})
        return self

    def narrowed(self, events: Events, earlier: "Rules") -> Events:
        """Events that were read under `earlier` rules, without what these would not read."""
        takes = selection(FeaturesMapping(**self.features), LabelsMapping(**self.labels)).takes
        kept = [index for index, field in enumerate(events.fields) if takes(field)]
        if self.features.get("stream") != earlier.features.get("stream"):
            events = events._replace(streams=Coded(np.zeros_like(events.streams.codes), ["0"]))
        return events._replace(
            fields=[events.fields[index] for index in kept],
            numbers=events.numbers[:, kept],
            texts={field: column for field, column in events.texts.items() if takes(field)},
        )


def refuse_change(stored: Mapping[str, Any], wanted: Mapping[str, Any], prefix: str) -> None:
    """Refuse settings under which what was learned would mean something else."""
    for name in sorted(stored.keys() | wanted.keys()):
        if stored.get(name) != wanted.get(name):
            was = repr(stored[name]) if name in stored else "at its default"
            raise IncompatibleSettings(
                f"the stored state was learned with the setting `{prefix}{name}` {was}. Set it "
                "back, or stop the workers and run `streamproc state reset --model-only` with the "
                "new settings. That forgets what was learned under the old one, and keeps "
                "positions and waiting events"
            )


def _changed(section: BaseModel, names: set[str]) -> dict[str, Any]:
    return section.model_dump(mode="json", include=names, exclude_defaults=True)
