"""Online learning on Kafka, for streams whose labels come late."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from streamproc.config import Settings
    from streamproc.errors import StreamprocError
    from streamproc.evaluation.frames import evaluate
    from streamproc.library import (
        BlendClassifier,
        MiploscClassifier,
        TwcdmClassifier,
        WaitClassifier,
    )

__all__ = [
    "BlendClassifier",
    "MiploscClassifier",
    "Settings",
    "StreamprocError",
    "TwcdmClassifier",
    "WaitClassifier",
    "evaluate",
]
_MODULES = {"Settings": "config", "StreamprocError": "errors", "evaluate": "evaluation.frames"}


def __getattr__(name: str) -> object:
    """Import on first use, so that the command line starts without numba or River."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES.get(name, 'library')}"), name)
