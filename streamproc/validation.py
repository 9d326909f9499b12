"""Checking settings against their schema, with errors that a user can act on."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from streamproc.errors import StreamprocError, unknown

Model = TypeVar("Model", bound=BaseModel)


def validated(schema: type[Model], values: Mapping[str, Any], within: str = "") -> Model:
    """`values` as a `schema`. An error never repeats a value, which may be a secret."""
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        raise StreamprocError(explain(schema, error, within)) from None


def explain(schema: type[BaseModel], error: ValidationError, within: str = "") -> str:
    """The first fault in `error`, by the setting's dotted name."""
    fault = error.errors()[0]
    prefix = f"{within}." if within else ""
    name = prefix + ".".join(map(str, fault["loc"]))
    if fault["type"] == "extra_forbidden":
        return unknown("setting", name, [prefix + known for known in setting_names(schema)])
    message = fault["msg"].removeprefix("Value error, ")
    return f"setting {name!r}: {message}" if fault["loc"] else message


def setting_names(schema: type[BaseModel]) -> Sequence[str]:
    """The dotted name of every setting in `schema`, those of its sections included."""
    names = []
    for name, field in schema.model_fields.items():
        kind = field.annotation
        if isinstance(kind, type) and issubclass(kind, BaseModel):
            names += [f"{name}.{inner}" for inner in setting_names(kind)]
        else:
            names.append(name)
    return names
