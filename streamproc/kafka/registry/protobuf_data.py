"""Protobuf messages as JSON-like data.

`MessageToDict` would make text of durations and decimals, and refuse a whole message for one value
that JSON's mapping has no place for.
"""

from base64 import b64encode
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass

from streamproc import limits
from streamproc.records.budget import OBJECT_BYTES
from streamproc.records.decimals import VARIABLE_SCALE, Converter, decimal
from streamproc.records.documents import too_many_containers


class _Plan(NamedTuple):
    """How to read messages of one type."""

    unsent: dict[str, Any]
    """In proto3 a zero is not sent, and is no missing value."""
    converters: dict[Any, Converter | None]


class ProtobufReader:
    """Reads messages whose types are in one pool of descriptors."""

    def __init__(self) -> None:
        self._containers = 0.0
        self._converter: Callable[[Any], Converter] = cache(self._new_converter)
        self._plan: Callable[[Any], _Plan] = cache(self._new_plan)

    def read(self, message: Any) -> Any:
        self._containers = 0
        return self._message(message)

    def _message(self, message: Any) -> Any:
        self._count(1)
        return self._converter(message.DESCRIPTOR)(message)

    def _count(self, containers: float) -> None:
        self._containers += containers
        if self._containers > limits.CONTAINERS:
            raise too_many_containers()

    def _new_converter(self, kind: Any) -> Converter:
        is_variable = kind.name == VARIABLE_SCALE and {"value", "scale"} <= {*kind.fields_by_name}
        if is_variable or kind.full_name == "confluent.type.Decimal":
            return lambda message: decimal(message.value, message.scale)
        if kind.full_name == "google.type.Decimal":
            return _decimal_text
        if kind.file.name == "google/protobuf/wrappers.proto":
            return lambda message: self._fields(message)["value"]
        well_known: dict[str, Converter] = {
            "Any": self._any,
            "Duration": lambda message: message.seconds + message.nanos / 1e9,
            "Timestamp": _text_or_none,
            "FieldMask": _text_or_none,
            "Struct": lambda message: self._fields(message)["fields"],
            "ListValue": lambda message: self._fields(message)["values"],
            "Value": lambda message: next(iter(self._fields(message).values()), None),
        }
        is_googles = kind.file.package == "google.protobuf"
        return well_known.get(kind.name, self._fields) if is_googles else self._fields

    def _fields(self, message: Any) -> dict[str, Any]:
        unsent, converters = self._plan(message.DESCRIPTOR)
        # Fields take memory even where they took no bytes: five as much as an object.
        self._count(len(unsent) / 5)
        data = unsent.copy()
        for field, value in message.ListFields():
            if field.is_extension:
                convert, name = self._of_field(field), f"[{field.full_name}]"
            else:
                convert, name = converters[field], field.name
            data[name] = convert(value) if convert else value
        return data

    def _new_plan(self, kind: Any) -> _Plan:
        converters = {field: self._of_field(field) for field in kind.fields}
        empty = GetMessageClass(kind)()
        unsent = {
            field.name: (convert or _same)(getattr(empty, field.name))
            for field, convert in converters.items()
            if not field.has_presence
        }
        return _Plan(unsent, converters)

    def _of_field(self, field: Any) -> Converter | None:
        if field.message_type and field.message_type.GetOptions().map_entry:
            return partial(_map, self._of_value(field.message_type.fields_by_name["value"]))
        convert = self._of_value(field)
        return partial(_list, convert) if _is_repeated(field) else convert

    def _of_value(self, field: Any) -> Converter | None:
        if field.message_type:
            return self._message
        if enum := field.enum_type:
            if enum.full_name == "google.protobuf.NullValue":
                return lambda _: None
            names = {value.number: value.name for value in reversed(enum.values)}
            return lambda number: names.get(number, number)
        if field.type == FieldDescriptor.TYPE_FLOAT:
            return lambda number: float(str(np.float32(number)))  # 0.41, not 0.4099999964.
        return _text if field.cpp_type == FieldDescriptor.CPPTYPE_STRING else None

    def _any(self, packed: Any) -> dict[str, Any]:
        """What it holds, if the schema or its imports define that type. Otherwise only the type."""
        named = {"@type": packed.type_url} if packed.type_url else {}
        # Each `Any` within another holds a further copy of its bytes.
        self._count(len(packed.value) / OBJECT_BYTES)
        try:
            kind = packed.DESCRIPTOR.file.pool.FindMessageTypeByName(packed.TypeName())
            data = self._message(GetMessageClass(kind).FromString(packed.value))
        except (KeyError, DecodeError):
            return named
        is_plain = self._converter(kind) == self._fields
        return named | (data if is_plain else {"value": data})


def _is_repeated(field: Any) -> bool:
    # Version 6.32 of protobuf brought the one, and version 7 took away the other.
    if hasattr(field, "is_repeated"):
        return bool(field.is_repeated)
    return bool(field.label == FieldDescriptor.LABEL_REPEATED)


def _same(value: Any) -> Any:
    return value


def _list(convert: Converter | None, items: Any) -> list[Any]:
    """One item past the limit is enough for a refusal, should the list be needed."""
    return list(map(convert or _same, items[: limits.ENTRIES + 1]))


def _map(convert: Converter | None, entries: Any) -> dict[str, Any]:
    return {
        str(key).lower() if isinstance(key, bool) else str(key): (convert or _same)(value)
        for key, value in entries.items()
    }


def _text(value: str | bytes) -> str:
    return value if isinstance(value, str) else b64encode(value).decode()


def _text_or_none(message: Any) -> str | None:
    try:
        return str(message.ToJsonString())
    except (ValueError, OverflowError):
        return None


def _decimal_text(message: Any) -> float | str | None:
    """A whole number stays text, which is exact for an ID."""
    try:
        return str(message.value) if message.value.isdecimal() else float(message.value or 0)
    except ValueError:
        return None
