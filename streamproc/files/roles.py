"""Which columns are the label, the stream, the times and the features."""

from collections.abc import Sequence
from typing import NamedTuple

from streamproc.config import Settings
from streamproc.errors import StreamprocError, unknown
from streamproc.files.chunks import Chunk
from streamproc.files.notes import Notes
from streamproc.files.options import DataOptions
from streamproc.records.decoding import selection
from streamproc.records.paths import RESERVED, Selection, unmatched
from streamproc.records.settings import BY_PARTITION


class Roles(NamedTuple):
    label: str
    stream: Sequence[str]
    """The columns that together name the stream. There may be none."""
    times: Sequence[str]
    """The row's time and the label's, or neither."""
    features: Selection


def assign(
    first: Chunk, settings: Settings, options: DataOptions, notes: Notes, earlier_label: str
) -> Roles:
    """The roles, from the options, the settings and a source's first rows, in that order.

    By default the label is the one of an earlier source, whose columns may be in another order.
    """
    names = first.names()

    def column(flag: str, name: str | None) -> list[str]:
        if name is None:
            return []
        if len(alike := _alike(name, names)) != 1:
            raise StreamprocError(f"{flag}: {notes.source} has an {unknown('column', name, names)}")
        return alike

    def found(wanted: Sequence[str]) -> list[str]:
        """The columns of these names, if all are there."""
        columns = [_alike(name, names) for name in wanted]
        return [each[0] for each in columns] if all(columns) else []

    mapped = settings.labels.label
    defaults = found([earlier_label]) or (found([mapped]) if mapped != "label" else [])
    [label] = column("--label", options.label) or defaults or [first.default_label()]
    named = () if settings.features.stream == BY_PARTITION else settings.features.stream
    stream = column("--stream", options.stream) or found(named or ["stream"])
    if named and not stream:
        notes.add("features.stream names what is not in it, so give any streams with --stream")
    for complaint in unmatched(settings.features, names):
        notes.add(complaint)
    times = column("--time", options.time) + column("--label-time", options.label_time)
    ignored = [each for name in options.ignore for each in column("--ignore", name)]
    if label in [*stream, *times, *ignored]:
        raise StreamprocError(
            f"{notes.source}: column {label!r} cannot be the label as well as a stream, a time or "
            "ignored: name the label's column with --label"
        )
    others = [label, *stream, *times, *ignored]
    for name in names:
        if name.casefold() in RESERVED and name not in others:
            others.append(name)
            notes.add(_reserved(name, label))
    # Naming them as parts of the ID keeps them from being features, whatever is included.
    features = settings.features.model_copy(update={"id": (*settings.features.id, *others)})
    return Roles(label, stream, times, selection(features, settings.labels))


def _reserved(name: str, label: str) -> str:
    if name.casefold() == "label":
        return (
            f"the class to predict is taken from column {label!r}, and column {name!r} is not "
            f"read. To predict that one, give --label {name}"
        )
    return f"column {name!r} is not read, as that name is reserved; rename it to make it a feature"


def _alike(name: str, names: Sequence[str]) -> list[str]:
    """`name` itself, or else the names that differ from it only in letter case or padding."""
    if name in names:
        return [name]
    return [each for each in names if each.strip().casefold() == name.strip().casefold()]
