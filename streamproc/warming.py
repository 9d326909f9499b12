"""Compiling ahead of the work, so that no real batch waits for it."""

import numpy as np

from streamproc.config import Settings
from streamproc.monitoring import regions
from streamproc.pipeline import Pipeline
from streamproc.records.batch import Batch, Coded, Events, Labels, keys_of


def warm_up(settings: Settings) -> None:
    """Compile the kernels that these settings need, or load them from numba's cache."""
    regions.warm_up()
    size = 4000
    generator = np.random.default_rng(0)
    numbers = generator.normal(size=(size, 2))
    classes = Coded((numbers.sum(axis=1) + generator.normal(size=size) > 0).astype(np.int32), "ab")
    alternating = Coded(np.arange(size, dtype=np.int32) % 2, "ab")
    keys, times = keys_of([str(row) for row in range(size)]), np.zeros(size, np.int64)
    events = Events(keys, times, times, alternating, "xy", numbers, {"z": alternating})
    is_label = np.tile([False, True], size)
    # A plug-in may refuse these rows, or take long over them. `miplosc` has all of its kernels.
    own = {name: options for name, options in settings.models.items() if "plugin" not in options}
    plugins = settings.models.keys() - own.keys()
    first, *rest = ("miplosc" if name in plugins else name for name in settings.model_names)
    settings = settings.model_copy(update={"model": first, "shadow_models": rest, "models": own})
    pipeline = Pipeline(settings)
    pipeline.process(Batch(is_label, events, Labels(keys, times, classes)))
    pipeline.join.has_had(keys)
    pipeline.join.tighten(pipeline.join.bounds._replace(remembered=1))
