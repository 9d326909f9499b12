"""Typed settings: `streamproc.toml`, overridden by `STREAMPROC_*` variables, then by flags."""

import json
import os
import re
import tomllib
from collections.abc import Mapping
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ByteSize,
    Field,
    SecretStr,
    ValidationError,
    field_validator,
    model_validator,
)
from pydantic_settings import (
    BaseSettings,
    InitSettingsSource,
    NoDecode,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    SettingsError,
)

from streamproc.errors import StreamprocError, unknown
from streamproc.records.settings import (
    FeaturesMapping,
    LabelsMapping,
    PredictionsFormat,
    Properties,
    Registry,
)
from streamproc.secrets import revealed
from streamproc.validation import explain, setting_names

DEFAULT_FILE = Path("streamproc.toml")
PREFIX = "STREAMPROC_"
_SERVICE_LINK = re.compile(r"_SERVICE_(HOST|PORT)|_PORT_\d+_(TCP|UDP)|^STREAMPROC_PORT$")
"""Kubernetes sets these for a service whose name starts like ours."""


def _split(value: object) -> object:
    if isinstance(value, str):
        if value.lstrip().startswith("["):
            return json.loads(value)
        return [part.strip() for part in value.split(",") if part.strip()]
    return value


def _duration(value: object) -> object:
    found = isinstance(value, str) and re.fullmatch(r"(\d+\.?\d*) *([a-z]*)", value.strip())
    if found and found[2] == "ms":
        return timedelta(milliseconds=float(found[1]))
    for unit in ("seconds", "minutes", "hours", "days", "weeks"):
        if found and unit.startswith(found[2]):
            return timedelta(**{unit: float(found[1])})
    return value


def _filled_in(key: SecretStr) -> SecretStr:
    if not (text := revealed("signing_key", key)).strip():
        raise ValueError("it is empty, so anyone could sign with it")
    return SecretStr(text)


Topic = Annotated[str, Field(pattern=r"^[a-zA-Z0-9._-]{1,200}$")]
Commas = BeforeValidator(_split)


class Settings(BaseSettings):
    """Everything that a user can set."""

    model_config = SettingsConfigDict(
        env_prefix=PREFIX, env_nested_delimiter="__", extra="forbid", frozen=True
    )

    brokers: str = Field("127.0.0.1:9092", description="Bootstrap servers, comma-separated.")
    app: Topic = Field("streamproc", description="The consumer group, and internal topics' prefix.")
    features_topic: Annotated[tuple[Topic, ...], NoDecode, Commas] = Field(
        ("features",), min_length=1, description="One topic, or several that are each a stream."
    )
    labels_topic: Topic = Field("labels", description="The topic of delayed labels.")
    predictions_topic: Topic = Field("predictions", description="Where predictions go.")
    kafka: Properties = Field({}, description="librdkafka properties, passed to every client.")

    model: str = Field("blend", description="The model whose predictions are published.")
    shadow_models: Annotated[tuple[str, ...], NoDecode, Commas] = Field(
        (), description="Models that learn and are scored, but are not published."
    )
    models: dict[str, dict[str, Any]] = Field({}, description="Hyperparameters, by model.")
    balance: bool = Field(False, description="Maximise balanced accuracy instead of accuracy.")
    pause_learning: bool = Field(False, description="Score labels, but learn nothing from them.")
    seed: int = Field(0, ge=0, lt=2**32, description="Seeds the models' random choices.")
    signing_key: Annotated[SecretStr, AfterValidator(_filled_in)] | None = Field(
        None, description="Signs and verifies the stored state of plug-in models."
    )

    shards: int | None = Field(
        None, ge=1, le=4096, description="The number of models, in a new app. Default: 1."
    )
    replication_factor: int | None = Field(
        None, ge=1, le=100, description="Of the topics that the app creates. Default: the inputs'."
    )
    copartitioned: bool = Field(
        False, description="Each label is in the partition with the same number as its event's."
    )
    label_timeout: Annotated[timedelta, BeforeValidator(_duration)] = Field(
        timedelta(days=30),
        gt=timedelta(0),
        description='How long an event waits for its label, such as "90m", "12h" or "30d".',
    )
    max_pending: int = Field(
        1_000_000, ge=1, le=10**9, description="The most events that wait in one shard."
    )
    max_state: ByteSize | None = Field(
        None,
        description='A shard\'s memory, such as "2GiB". Past it, fewer events wait. '
        "Default: 600 MiB for each million of `max_pending`.",
    )

    metrics_host: str = Field("127.0.0.1", description="Where metrics and health are served.")
    metrics_port: int = Field(9464, ge=0, le=65535, description="0 takes any free port.")

    features: FeaturesMapping = FeaturesMapping()
    labels: LabelsMapping = LabelsMapping()
    predictions: PredictionsFormat = PredictionsFormat()
    registry: Registry = Registry()

    @property
    def state_topic(self) -> str:
        return f"{self.app}-state"

    @property
    def dead_letters_topic(self) -> str:
        return f"{self.app}-dead-letters"

    @property
    def incidents_topic(self) -> str:
        return f"{self.app}-incidents"

    @property
    def model_names(self) -> list[str]:
        """The published model, then the shadows."""
        return list(dict.fromkeys([self.model, *self.shadow_models]))

    @field_validator("max_state")
    @classmethod
    def _holds_a_model(cls, size: ByteSize | None) -> ByteSize | None:
        if size is not None and size < 200 * 2**20:
            raise ValueError('it must be at least "200MiB"')
        return size

    @model_validator(mode="after")
    def _topics_differ(self) -> Self:
        topics = [*self.features_topic, self.labels_topic, self.predictions_topic]
        topics += [self.state_topic, self.dead_letters_topic, self.incidents_topic]
        for topic in topics:
            if topics.count(topic) > 1:
                raise ValueError(f"topic {topic!r} is named for two purposes; give each its own")
        return self


def load(path: Path | None = None, **flags: object) -> Settings:
    """The settings in force. A flag that is `None` was not given."""
    _check_environment()
    in_file = _read(path or DEFAULT_FILE) if path or DEFAULT_FILE.exists() else {}

    class Layered(Settings):
        @classmethod
        def settings_customise_sources(
            cls, settings_cls: type[BaseSettings], *_: Any, **sources: PydanticBaseSettingsSource
        ) -> tuple[PydanticBaseSettingsSource, ...]:
            file = InitSettingsSource(settings_cls, dict(in_file))
            return sources["init_settings"], sources["env_settings"], file

    given: dict[str, Any] = {name: value for name, value in flags.items() if value is not None}
    try:
        return Layered(**given)
    except ValidationError as error:
        raise StreamprocError(explain(Settings, error)) from None
    except SettingsError as error:
        raise StreamprocError(f"{error}: a list or a table is written as JSON") from None


def _read(path: Path) -> Mapping[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise StreamprocError(f"cannot read the settings in {path}: {error}") from None


def _check_environment() -> None:
    for variable in os.environ:
        name = variable.upper()
        field = name.removeprefix(PREFIX).split("__")[0].lower()
        is_ours = name.startswith(PREFIX) and not _SERVICE_LINK.search(name)
        if is_ours and field not in Settings.model_fields:
            known = [PREFIX + each.replace(".", "__").upper() for each in setting_names(Settings)]
            raise StreamprocError(unknown("variable", variable, known))
