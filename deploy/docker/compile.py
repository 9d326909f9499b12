"""Fill numba's cache with every kernel that a worker calls, for every built-in model."""

from streamproc.config import Settings
from streamproc.kafka.reading import merge
from streamproc.kafka.state import journal
from streamproc.learners import BUILT_IN
from streamproc.warming import warm_up

merge.warm_up()
journal.warm_up()
for model in BUILT_IN:
    warm_up(Settings(model=model))
