"""Which columns are the label, the stream, the times and the features."""

from collections.abc import Sequence
from typing import NamedTuple

from streamproc.config import Settings
from streamproc.errors import StreamprocError, unknown
from streamproc.files.chunks import Chunk
from streamproc.files.names import Spellings, alike
from streamproc.files.notes import Notes
from streamproc.files.options import DataOptions
from streamproc.records.decoding import selection
from streamproc.records.paths import RESERVED, Selection, unmatched
from streamproc.records.settings import BY_PARTITION
from streamproc.records.values import quoted


class Roles(NamedTuple):
    label: str
    stream: Sequence[str]
    """The columns that together name the stream. There may be none."""
    times: Sequence[str]
    """The row's time and the label's, or neither."""
    features: Selection


def assign(
    first: Chunk,
    settings: Settings,
    options: DataOptions,
    notes: Notes,
    spellings: Spellings,
    earlier_label: str,
) -> Roles:
    """The roles, from the options, the settings and a source's first rows, in that order.

    The label is that of an earlier source, whose columns may be in another order.
    """
    names = first.names()

    def column(flag: str, name: str | None) -> list[str]:
        if name is None:
            return []
        if len(columns := alike(name, names)) != 1:
            raise StreamprocError(f"{flag}: {notes.source} has an {unknown('column', name, names)}")
        return columns

    def found(wanted: Sequence[str]) -> list[str]:
        """The columns of these names, if all are there."""
        columns = [alike(name, names) for name in wanted]
        return [each[0] for each in columns] if all(columns) else []

    mapped = settings.labels.label
    chosen = column("--label", options.label) or (found([mapped]) if mapped != "label" else [])
    [label] = chosen or [first.default_label()]
    if earlier_label and options.label is None:
        label = _same_label(earlier_label, label, names, notes)
    named = () if settings.features.stream == BY_PARTITION else settings.features.stream
    stream = column("--stream", options.stream) or found(named or ["stream"])
    if named and not stream:
        notes.add("features.stream names what is not in it, so give any streams with --stream")
    common = spellings.of(names)
    for complaint in unmatched(settings.features, [*dict.fromkeys([*names, *common])]):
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
    # Settings that name a column in one source's spelling hold for the other's too.
    wanted, include = selection(settings.features, settings.labels), [*settings.features.include]
    for name, spelled in zip(names, common, strict=True):
        if name != spelled and not wanted.enters(spelled):
            others.append(name)
        elif name != spelled and include and wanted.takes(spelled):
            include.append(name)
    # Naming them as parts of the ID keeps them from being features, whatever is included.
    changes = {"id": (*settings.features.id, *others), "include": include}
    features = settings.features.model_copy(update=changes)
    return Roles(label, stream, times, selection(features, settings.labels))


def _same_label(earlier: str, own: str, names: Sequence[str], notes: Notes) -> str:
    """The column that an `earlier` source's label is in. This source alone would take `own`."""
    # Without a header, a name is only a place, so both must be the last.
    if (same := alike(earlier, names)) and not (
        earlier.isdigit() and own.isdigit() and own != earlier
    ):
        return same[0]
    raise StreamprocError(
        f"{notes.source}: the label is column {quoted(earlier)} in the first file, but would be "
        f"{quoted(own)} here. Give it one name in all of them, or choose a column with --label"
    )


def _reserved(name: str, label: str) -> str:
    if name.casefold() == "label":
        return (
            f"the class to predict is taken from column {label!r}, and column {name!r} is not "
            f"read. To predict that one, give --label {name}"
        )
    return f"column {name!r} is not read, as that name is reserved; rename it to make it a feature"
