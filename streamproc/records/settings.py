"""The settings that say how messages are shaped."""

import json
import re
from contextlib import suppress
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, SecretStr
from pydantic_settings import NoDecode

from streamproc.records.values import BLANKS, class_of

BY_PARTITION = ("@partition",)
"""As `features.stream`: an event that names no stream belongs to its partition's."""
COMMON_STREAM = "0"

Format = Literal["json", "avro", "protobuf", "json-schema"]
KeyFormat = Literal["text", "integer", "double", Format]


def _listed(value: object) -> object:
    """One value stands for a list of one. In a variable, a list is written as JSON."""
    if isinstance(value, str) and value.startswith("["):
        with suppress(ValueError):
            return json.loads(value)
    return value if isinstance(value, list | tuple) else [value]


def _known_source(path: str) -> str:
    is_known = re.fullmatch(r"@key|@partition|@(key|header)\..+", path)
    if re.match(r"@(key|header|partition)", path) and not is_known:
        raise ValueError("write @key, @key.FIELD, @header.NAME or @partition")
    return path


def _marks(values: tuple[float | str, ...]) -> tuple[str, ...]:
    """Each value as a label would be read, so that the two can be compared."""
    return tuple((class_of(value, ()) or "").lower() for value in values)


def _without_password(url: str) -> str:
    if "@" in url:
        raise ValueError("put credentials in registry.properties, where they stay out of logs")
    return url


def _dotted(table: object) -> object:
    """TOML reads an unquoted `sasl.username` as a table within a table."""
    if not isinstance(table, dict):
        return table
    flat: dict[str, object] = {}
    for name, value in table.items():
        if isinstance(inner := _dotted(value), dict):
            flat |= {f"{name}.{rest}": each for rest, each in inner.items()}
        else:
            flat[name] = str(value) if isinstance(value, float) else value
    return flat


Properties = Annotated[dict[str, SecretStr | bool | int], BeforeValidator(_dotted)]
Path = Annotated[str, Field(min_length=1)]
Source = Annotated[Path, AfterValidator(_known_source)]
Listed = BeforeValidator(_listed)


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class TopicMapping(Section):
    """What features and labels have in common."""

    format: Format = Field("json", description="All but `json` go through Schema Registry.")
    key_format: KeyFormat | None = Field(
        None,
        description="`text`, a `format`, or `integer` or `double` as Java and ksqlDB write them. "
        "Default: `@key` is text, and `@key.FIELD` is in `format`.",
    )
    root: Path | None = Field(
        None, description="The object that other paths start in. If it is null, skip the message."
    )
    readings: Path | None = Field(None, description="A list of objects that are each a record.")
    id: Annotated[tuple[Source, ...], NoDecode, Listed] = Field(
        (), description="One source, or several joined by `:`. Default: `id`, or else the key."
    )
    time: Source | None = Field(None, description="Default: the message's Kafka timestamp.")

    def sources(self) -> list[str]:
        """Where a record's ID and time are looked for, and its stream or its class."""
        return [*(self.id or ["id"]), *filter(None, [self.time])]


class FeaturesMapping(TopicMapping):
    """`[features]`"""

    stream: Annotated[tuple[Source, ...], NoDecode, Listed] = Field(
        (),
        description="Default: `stream`, or else one common stream; with several topics, the topic. "
        "With `@partition`, the partition stands in for the common stream.",
    )
    include: Annotated[tuple[Path, ...], NoDecode, Listed] = Field(
        (), description="The fields that are features; `*` matches anything. Default: all."
    )
    exclude: Annotated[tuple[Path, ...], NoDecode, Listed] = Field(
        (), description="Fields that are not features; `*` matches anything."
    )
    missing: Annotated[tuple[float | str, ...], NoDecode, Listed] = Field(
        (), description='Values that mean "no reading", such as -200 or "N/A".'
    )
    decimal: Literal[".", ","] = Field(".", description="The decimal mark of numbers sent as text.")

    def sources(self) -> list[str]:
        return [*super().sources(), *(() if self.stream == BY_PARTITION else self.stream), "stream"]


class LabelsMapping(TopicMapping):
    """`[labels]`"""

    label: Source = Field("label", description="Where the class is.")
    missing: Annotated[tuple[str, ...], NoDecode, BeforeValidator(_marks), Listed] = Field(
        BLANKS, description='Values that mean "no label", in any letter case.'
    )

    def sources(self) -> list[str]:
        return [*super().sources(), self.label]


class PredictionsFormat(Section):
    """`[predictions]`"""

    format: Format = Field("json", description="All but `json` go through Schema Registry.")


class Registry(Section):
    """`[registry]`"""

    url: Annotated[str, AfterValidator(_without_password)] | None = Field(
        None, description="Schema Registry's address; several with commas."
    )
    properties: Properties = Field(
        {}, description="For the registry's client, such as `basic.auth.user.info`."
    )
