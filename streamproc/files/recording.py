"""A recording: one or more sources, read as one sequence of labelled rows."""

import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from streamproc import limits
from streamproc.config import Settings
from streamproc.errors import StreamprocError
from streamproc.files import roles
from streamproc.files.chunks import Chunk, Source
from streamproc.files.kinds import Kind, Kinds
from streamproc.files.names import Spellings
from streamproc.files.notes import Notes
from streamproc.files.options import DataOptions
from streamproc.files.rows import Labelled, interleaved
from streamproc.files.source import STANDARD_INPUT, File
from streamproc.files.spelling import is_fraction
from streamproc.files.times import Clock
from streamproc.records.batch import ABSENT, Coded
from streamproc.records.dates import is_date
from streamproc.records.flatten import Flattener
from streamproc.records.values import Unreadable, class_of, name_text, quoted

_DASHES = "-._\N{EN DASH}\N{EM DASH}"
_COLUMNS_NAMED = 5
_FRACTIONAL_CLASSES = 20
"""Grades such as 3.5 can be classes. More of them than this are a measurement."""


class Recording:
    """Iterate over it once. What it has found so far is in its attributes."""

    def __init__(self, sources: Sequence[Source], settings: Settings, options: DataOptions) -> None:
        self.sources = sources
        self.options = replace(options, partitions=options.partitions or settings.shards)
        self.rows = 0
        self.label = ""
        """The name of the label's column."""
        self.classes: list[str] = []
        self.streams: list[str] = []
        self._settings = settings
        self._kinds = [Kinds(source.notes) for source in sources]
        self._codes: dict[str, dict[str, int]] = {"classes": {}, "streams": {}}
        self._spellings: dict[str, list[str]] = {}

    @classmethod
    def of_files(
        cls, paths: Sequence[str | Path], settings: Settings, options: DataOptions
    ) -> "Recording":
        if list(map(str, paths)).count(STANDARD_INPUT) > 1:
            raise StreamprocError("standard input can be read only once")
        return cls([File(path, options, settings.features) for path in paths], settings, options)

    def __iter__(self) -> Iterator[Labelled]:
        for rows in interleaved([self._read(index) for index in range(len(self.sources))]):
            self.rows += rows.size
            yield rows

    @property
    def features(self) -> dict[str, Kind]:
        found = {field: kind for kinds in self._kinds for field, kind in kinds.of.items()}
        return {field: kind for field, kind in found.items() if kind is not Kind.DATE}

    @property
    def progress(self) -> float | None:
        shares = [source.progress for source in self.sources if source.progress is not None]
        return sum(shares) / len(shares) if shares else None

    def notes(self) -> list[str]:
        notes = [message for source in self.sources for message in source.notes.messages()]
        everywhere = self.features
        for source, kinds in zip(self.sources, self._kinds, strict=True):
            if lacking := [quoted(field) for field in everywhere if field not in kinds.of]:
                named = ", ".join(lacking[:_COLUMNS_NAMED]) + ", ..." * (
                    len(lacking) > _COLUMNS_NAMED
                )
                notes.append(f"{source.notes.source}: lacks features that others have: {named}")
        spelled: dict[str, str] = {}
        for name in self.classes:
            plain = unicodedata.normalize("NFKC", name).casefold().rstrip(".\0")
            if (other := spelled.setdefault(plain, name)) != name:
                notes.append(f"{quoted(other)} and {quoted(name)} are taken for different classes")
            if not name.strip(_DASHES) and "+" not in self.classes:
                notes.append(f"{quoted(name)} is taken for a class; for no label, leave it empty")
        if len(self.classes) == 1:
            notes.append(f"column {quoted(self.label)} holds one class only: check --label")
        return notes

    def _read(self, index: int) -> Iterator[Labelled]:
        notes, chunks = self.sources[index].notes, self.sources[index].chunks()
        if (first := next(chunks, None)) is None:
            raise StreamprocError("; ".join([f"{notes.source} has no rows", *notes.messages()]))
        spellings, mapping = Spellings(self._spellings), self._settings.features
        role = roles.assign(first, self._settings, self.options, notes, spellings, self.label)
        self.label = self.label or role.label
        flattener = Flattener(role.features, mapping.missing, mapping.decimal)
        clock = Clock(role.times, self.options.time_format, notes)
        for chunk in chain([first], chunks):
            table = chunk.features(flattener, role.features)
            if table.rejected:
                row, cause = min(table.rejected.items())
                raise StreamprocError(f"{notes.place(chunk.lines[row])} cannot be used: {cause}")
            table = table._replace(
                fields=spellings.of(table.fields),
                texts=dict(zip(spellings.of([*table.texts]), table.texts.values(), strict=True)),
            )
            fields, numbers, texts, _ = self._kinds[index].typed(table, chunk.lines)
            labels = self._labels(chunk, role.label, notes)
            streams = self._streams(chunk, role.stream, index)
            yield Labelled(fields, numbers, texts, streams, labels, *clock.read(chunk))

    def _labels(self, chunk: Chunk, name: str, notes: Notes) -> Coded:
        missing = self._settings.labels.missing
        column = _named(chunk, name, partial(class_of, missing=missing), notes)
        if (unlabelled := np.flatnonzero(column.codes == ABSENT)).size:
            lines = [chunk.lines[row] for row in unlabelled.tolist()]
            notes.add(f"no label in column {quoted(name)}, so predicted but not scored", *lines)
            raw = chunk.raw(name)
            for mark in filter(None, (class_of(raw[row], ()) for row in unlabelled.tolist())):
                notes.add(f"{quoted(mark)} means no label, since labels.missing lists it")
        known = len(self.classes)
        labels = _recoded(column, self.classes, self._codes["classes"])
        if len(self.classes) == known:
            return labels
        place = f"{notes.source}: the label, column {quoted(name)},"
        advice = "Name a column of classes with --label"
        fractions = list(filter(is_fraction, self.classes[: limits.CLASSES]))
        read = self.rows + len(chunk.lines)
        if len(fractions) > min(_FRACTIONAL_CLASSES, max(read // 2, 2)):
            raise StreamprocError(
                f"{place} is continuous ({', '.join(fractions[:3])}, ...), and streamproc "
                f"predicts classes. {advice}"
            )
        if self.options.label is None and all(map(is_date, self.classes)):
            raise StreamprocError(f"{place} holds dates or times. {advice}")
        if len(self.classes) > limits.CLASSES:
            raise StreamprocError(
                f"{place} has more than the limit of {limits.CLASSES} classes, as an ID or a "
                f"continuous measurement would. {advice}"
            )
        return labels

    def _streams(self, chunk: Chunk, names: Sequence[str], index: int) -> Coded:
        notes = self.sources[index].notes
        parts = [_named(chunk, name, _stream, notes) for name in names]
        if len(parts) > 1:
            rows = zip(*(part.texts() for part in parts), strict=True)
            column = Coded.of([":".join(row) if all(row) else None for row in rows])
        elif parts:
            column = parts[0]
        else:
            own = self._own_stream(index)
            column = Coded(np.full(len(chunk.lines), 0 if own else ABSENT, np.int32), own)
        streams = _recoded(column, self.streams, self._codes["streams"])
        if len(self.streams) > limits.STREAMS:
            raise StreamprocError(
                f"{notes.source}: {', '.join(names)} names more than the limit of "
                f"{limits.STREAMS:,} streams. Give --stream a device's column, not an ID's"
            )
        return streams

    def _own_stream(self, index: int) -> list[str]:
        """Each of several files is a stream, named after it. A file alone is none."""
        stems = [Path(source.notes.source).name.split(".")[0] for source in self.sources]
        stem = stems[index].encode(errors="replace").decode()
        if len(stems) == 1:
            return []
        return [stem if stem and stems.count(stems[index]) == 1 else f"{stem}#{index + 1}"]


def _stream(value: object) -> str | None:
    text = value.strip() if isinstance(value, str) else value
    return None if text is None or text == "" or text != text else name_text(text)


def _named(chunk: Chunk, name: str, read: Callable[[Any], str | None], notes: Notes) -> Coded:
    """A column of names. Each distinct value is read once, where values can be told apart."""
    values = chunk.raw(name)
    kinds = set(map(type, values))
    try:
        if kinds & {dict, list} or (bool in kinds and kinds & {int, float}):
            return Coded.of(list(map(read, values)))
        meaning = {value: read(value) for value in set(values)}
    except Unreadable as fault:
        place = notes.place(chunk.lines[0])
        raise StreamprocError(f"{place} or soon after: {quoted(name)} {fault}") from None
    return Coded.of(list(map(meaning.__getitem__, values)))


def _recoded(column: Coded, names: list[str], codes: dict[str, int]) -> Coded:
    """`column` with codes into `names`, which grows by the names that are new."""
    for name in column.values:
        if name not in codes:
            codes[name] = len(names)
            names.append(name)
    lasting = np.array([*map(codes.__getitem__, column.values), ABSENT], np.int32)
    return Coded(lasting[column.codes], names)
