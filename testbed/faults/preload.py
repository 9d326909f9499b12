"""Imported by the process that workers are forked from, so that each starts in a moment."""

import testbed.faults.victim  # noqa: F401
from streamproc.config import Settings
from streamproc.kafka import metrics  # noqa: F401
from streamproc.warming import warm_up

warm_up(Settings(model="miplosc"))
