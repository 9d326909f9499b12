"""Decimals as Kafka Connect and Debezium write them: an integer's bytes, and a scale."""

from base64 import b64decode
from collections.abc import Callable
from functools import partial
from typing import Any

from streamproc import limits

CONNECT_DECIMAL = "org.apache.kafka.connect.data.Decimal"
VARIABLE_SCALE = "VariableScaleDecimal"
"""How the name ends of Debezium's structure of `scale` and `value`."""

_MOST_DIGITS = 1000
"""As in PostgreSQL. Arithmetic on a message's worth of digits would take minutes."""

Converter = Callable[[Any], Any]


def decimal(unscaled: bytes, scale: int) -> int | float | None:
    """The number, or `None` if it is too long. A whole one stays exact, since it may be an ID."""
    if max(2 * len(unscaled), abs(scale)) > _MOST_DIGITS:
        return None
    digits = int.from_bytes(unscaled, signed=True) * 10 ** max(-scale, 0)
    whole, fraction = divmod(digits, 10 ** max(scale, 0))
    return float(f"{digits}e{-scale}") if fraction else int(whole)


def with_numbers(document: Any) -> Any:
    """`document`, with its decimals read if it is Connect's JSON with a schema. It is changed."""
    is_connect = isinstance(document, dict) and "payload" in document
    if is_connect and (convert := converter(document.get("schema"))):
        document["payload"] = convert(document["payload"])
    return document


def converter(schema: Any, depth: int = 0) -> Converter | None:
    """What reads the decimals in data of this Connect schema, if there are any.

    It changes objects in place, and leaves alone whatever does not fit the schema.
    """
    if not isinstance(schema, dict) or depth > limits.NESTING:
        return None
    name, parameters, fields = map(schema.get, ("name", "parameters", "fields"))
    if name == CONNECT_DECIMAL and isinstance(parameters, dict):
        return partial(_from_base64, parameters.get("scale"))
    if isinstance(name, str) and name.endswith(VARIABLE_SCALE):
        return _with_own_scale
    if isinstance(fields, list):
        found = {
            field["field"]: convert
            for field in fields
            if (convert := converter(field, depth + 1)) and isinstance(field.get("field"), str)
        }
        return partial(_in_fields, found) if found else None
    convert = converter(schema.get("items") or schema.get("values"), depth + 1)
    return partial(_in_each, convert) if convert else None


def _from_base64(scale: Any, value: Any) -> Any:
    try:
        return decimal(b64decode(value, validate=True), int(scale))
    except (TypeError, ValueError, OverflowError):
        return value  # With `decimal.format=NUMERIC`, it is a number already.


def _with_own_scale(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return _from_base64(value.get("scale"), value.get("value"))


def _in_fields(converters: dict[str, Converter], value: Any) -> Any:
    if isinstance(value, dict):
        for name in converters.keys() & value.keys():
            value[name] = converters[name](value[name])
    return value


def _in_each(convert: Converter, value: Any) -> Any:
    if isinstance(value, dict):
        return {name: convert(each) for name, each in value.items()}
    return list(map(convert, value)) if isinstance(value, list) else value
