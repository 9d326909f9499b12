"""Avro's bytes as JSON-like data.

fastavro refuses a whole message for one value that Python cannot hold, such as the year 10000. So
it is given a schema in which a logical type of our own says how to convert each value.
"""

import json
import struct
from collections.abc import Iterable
from datetime import date
from functools import partial
from io import BytesIO
from typing import Any

import fastavro
from fastavro.read import LOGICAL_READERS

from streamproc import limits
from streamproc.records.decimals import CONNECT_DECIMAL, VARIABLE_SCALE, Converter, decimal
from streamproc.records.documents import too_many_containers

_OURS = "streamproc"
_CONTAINERS = ("record", "array", "map")
_DAY_SECONDS = 86_400


def _convert(data: Any, schema: Any, _: object) -> Any:
    return schema[_OURS](data)


for _kind in (*_CONTAINERS, "bytes", "fixed", "string", "int", "long"):
    LOGICAL_READERS[f"{_kind}-{_OURS}"] = _convert


class AvroReader:
    """Reads data of the last of `schemas`, which may use the types that the others name."""

    def __init__(self, schemas: Iterable[str]) -> None:
        self._containers = 0
        named: dict[str, Any] = {}
        for number, text in enumerate(schemas):
            # Only a parsed record carries the named types along, and its bytes are its fields'.
            field = {"name": "data", "type": self._adapted(json.loads(text))}
            record = {"type": "record", "name": f"Streamproc{number}", "fields": [field]}
            self._schema = fastavro.parse_schema(record, named)

    def read(self, body: bytes) -> Any:
        self._containers = 0
        record: Any = fastavro.schemaless_reader(BytesIO(body), self._schema, None)
        return record["data"]

    def _adapted(self, schema: Any) -> Any:
        if isinstance(schema, list):
            return list(map(self._adapted, schema))
        if schema == "bytes":
            schema = {"type": schema}
        if isinstance(schema, str):
            return schema
        kind = schema["type"]
        adapted = {name: value for name, value in schema.items() if name != "logicalType"}
        if kind == "record":
            adapted["fields"] = [
                {"name": field["name"], "type": self._adapted(field["type"])}
                for field in schema["fields"]
            ]
        elif kind in _CONTAINERS:
            part = "items" if kind == "array" else "values"
            adapted[part] = self._adapted(schema[part])
        convert = _converter(schema) or (self._counted if kind in _CONTAINERS else None)
        return adapted | {"logicalType": _OURS, _OURS: convert} if convert else adapted

    def _counted(self, container: Any) -> Any:
        self._containers += 1
        if self._containers > limits.CONTAINERS:
            raise too_many_containers()
        return container


def _converter(schema: dict[str, Any]) -> Converter | None:
    """A time of day needs none: it stays the number that was sent."""
    kind, logical = schema["type"], str(schema.get("logicalType"))
    standard = LOGICAL_READERS.get(f"{kind}-{logical}")
    if kind == "record" and schema["name"].endswith(VARIABLE_SCALE):
        return lambda parts: decimal(bytes.fromhex(parts["value"][2:]), parts["scale"])
    if standard and logical == "decimal":
        return partial(decimal, scale=int(schema.get("scale", 0)))
    if kind == "bytes" and schema.get("connect.name") == CONNECT_DECIMAL:
        return partial(decimal, scale=int(schema["connect.parameters"]["scale"]))
    if (kind, logical, schema.get("size")) == ("fixed", "duration", 12):
        return _seconds
    if standard and (logical in ("date", "uuid") or "timestamp" in logical):
        return partial(_as_text, standard)
    return (lambda data: "0x" + data.hex()) if kind in ("bytes", "fixed") else None


def _seconds(duration: bytes) -> float:
    months, days, milliseconds = struct.unpack("<III", duration)
    return float((30 * months + days) * _DAY_SECONDS + milliseconds / 1000)


def _as_text(standard: Any, data: Any) -> str | None:
    """A time or a UUID as a JSON producer would send it. A time out of range is missing."""
    try:
        value = standard(data, None, None)
    except (ValueError, OverflowError):
        return data if isinstance(data, str) else None
    return value.isoformat() if isinstance(value, date) else str(value)
