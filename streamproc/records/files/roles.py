"""Which columns are the label, the stream, the times and the features."""

from collections.abc import Sequence
from typing import NamedTuple

from streamproc.config import Settings
from streamproc.errors import StreamprocError, unknown
from streamproc.records.decoding import selection
from streamproc.records.files.chunks import Chunk
from streamproc.records.files.notes import Notes
from streamproc.records.files.options import DataOptions
from streamproc.records.paths import RESERVED, Selection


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
        alike = [each for each in names if each.strip().casefold() == name.strip().casefold()]
        if name not in names and len(alike) != 1:
            raise StreamprocError(f"{flag}: {notes.source} has an {unknown('column', name, names)}")
        return [name] if name in names else alike

    default = earlier_label if earlier_label in names else first.default_label()
    [label] = column("--label", options.label) or [default]
    mapped = list(settings.features.stream or ["stream"])
    stream = column("--stream", options.stream) or (mapped if {*mapped} <= {*names} else [])
    times = column("--time", options.time) + column("--label-time", options.label_time)
    ignored = [found for name in options.ignore for found in column("--ignore", name)]
    if label in [*stream, *times, *ignored]:
        raise StreamprocError(
            f"{notes.source}: column {label!r} cannot be the label as well as a stream, a time or "
            "ignored: name the label's column with --label"
        )
    others = [label, *stream, *times, *ignored]
    for name in RESERVED:
        if name in names and name not in others:
            hint = f". The label is {label!r}; see --label" if name == "label" else ""
            notes.add(f"column {name!r} is not read, as no feature has that name{hint}")
    # Naming them as parts of the ID keeps them from being features, whatever is included.
    features = settings.features.model_copy(update={"id": (*settings.features.id, *others)})
    return Roles(label, stream, times, selection(features, settings.labels))
