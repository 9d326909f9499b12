"""Failures that a user can act on."""

from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import PurePath
from traceback import extract_tb


class StreamprocError(Exception):
    """Names the cause, the place and the next step. It is shown without a traceback."""


class Unavailable(StreamprocError):
    """Kafka or a registry is out of reach. Try the same call again later."""


class IncompatibleSettings(StreamprocError):
    """The stored state is whole, but was learned under other settings."""


def unknown(kind: str, name: str, known: Iterable[str]) -> str:
    """Say that `name` is no known `kind`, and which one was probably meant."""
    nearest = get_close_matches(name, list(known), n=1, cutoff=0)
    hint = f"; the nearest is {nearest[0]!r}" if nearest else ""
    return f"unknown {kind} {name!r}{hint}"


def whereabouts(error: BaseException | None) -> str:
    """An unforeseen error's type and last frames. Its text may quote a payload, so is left out."""
    frames = extract_tb(error.__traceback__ if error else None)[::-1][:3]
    places = (f"{PurePath(frame.filename).name}:{frame.lineno}" for frame in frames)
    return f"{type(error).__name__} at {' < '.join(places)}"
