"""Fill numba's cache with the kernels of every built-in model."""

from streamproc.config import Settings
from streamproc.learners import BUILT_IN
from streamproc.pipeline import warm_up

for model in BUILT_IN:
    warm_up(Settings(model=model))
