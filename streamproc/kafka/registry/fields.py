"""The fields of a prediction, from which each format makes its schema."""

from enum import Enum, auto
from typing import NamedTuple


class Kind(Enum):
    TEXT = auto()
    TEXT_OR_NULL = auto()
    INTEGER = auto()
    NUMBERS_BY_NAME = auto()


class Field(NamedTuple):
    name: str
    kind: Kind
    default: str | None = None
    """What a reader takes for it in an older prediction. A field that is added needs one."""


PREDICTION = (
    Field("id", Kind.TEXT),
    Field("stream", Kind.TEXT),
    Field("label", Kind.TEXT_OR_NULL),
    Field("probabilities", Kind.NUMBERS_BY_NAME),
    Field("model", Kind.TEXT),
    Field("labels_learned", Kind.INTEGER),
    Field("app", Kind.TEXT, default=""),
)
"""Only add at the end: Protobuf numbers the fields by their place."""
