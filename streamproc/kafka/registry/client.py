"""What the formats share: the client, and telling a bad message from an absent registry."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from cachetools import TTLCache
from confluent_kafka.schema_registry import (
    Schema,
    SchemaRegistryClient,
    SchemaRegistryError,
    topic_subject_name_strategy,
)
from confluent_kafka.serialization import MessageField, SerializationContext

from streamproc.errors import StreamprocError, Unavailable
from streamproc.kafka.registry import Writer
from streamproc.records.documents import Parser
from streamproc.records.settings import Registry
from streamproc.records.values import Unreadable
from streamproc.secrets import hidden, resolved

FRAME = 5
"""A zero byte, then the schema's ID in four bytes."""
BY_TOPIC = {"subject.name.strategy": topic_subject_name_strategy}

_NUMERIC = re.compile(r"^(timeout|max\.retries|retries\.|cache\.)")
_SCHEMA_NOT_FOUND = 40403
_REFUSED_FOR = 5.0
"""Seconds for which an unknown or unusable schema is not asked about again."""


def new_client(settings: Registry) -> SchemaRegistryClient:
    """A client that fails fast, since its caller has a consumer to keep polling."""
    if not settings.url:
        raise StreamprocError("set registry.url: this format needs Schema Registry")
    properties = resolved("registry.properties", settings.properties)
    for name, value in properties.items():
        # From a variable, a number comes as text.
        if isinstance(value, str) and value.isdecimal() and _NUMERIC.search(name):
            properties[name] = int(value)
    try:
        return SchemaRegistryClient(
            {"timeout": 3, "max.retries": 0, **properties, "url": settings.url}
        )
    except (ValueError, TypeError, OSError) as error:
        raise StreamprocError(
            f"the [registry] settings: {hidden(str(error), properties)}"
        ) from None


def schema_id(payload: bytes) -> int:
    if len(payload) < FRAME or payload[0] != 0:
        raise Unreadable("it does not start with a Schema Registry ID; check `format`")
    return int.from_bytes(payload[1:FRAME])


def schemas(
    client: SchemaRegistryClient, identifier: int, kind: str, form: str | None = None
) -> dict[str, str]:
    """The text of a schema, under the name "", after that of each schema that it refers to."""
    texts: dict[str, str] = {}

    def gather(name: str, schema: Schema) -> None:
        for reference in schema.references or ():
            if reference.name not in texts:
                subject, version = str(reference.subject), reference.version or 0
                found = client.get_version(subject, version, deleted=True, fmt=form)
                gather(str(reference.name), found.schema)
        texts[name] = schema.schema_str or ""

    try:
        schema = client.get_schema(identifier, fmt=form)
        gather("", schema)
    # The client lets through the errors of its HTTP, TLS, OAuth and JSON libraries.
    except Exception as error:
        if isinstance(error, SchemaRegistryError) and error.error_code == _SCHEMA_NOT_FOUND:
            raise Unreadable(f"Schema Registry has no schema {identifier}") from None
        raise _unavailable(error, f"give schema {identifier}") from None
    if (actual := schema.schema_type or "AVRO") != kind.upper():
        raise Unreadable(f"its schema, {identifier}, is {actual}, not {kind}; check `format`")
    return texts


def _unavailable(error: Exception, task: str) -> Unavailable:
    return Unavailable(
        f"Schema Registry did not {task} ({type(error).__name__}: {str(error)[:300]}); "
        "check it, and the [registry] settings"
    )


def by_schema(kind: str, prepare: Callable[[int], Parser]) -> Parser:
    """Reads each message with the schema that wrote it, so schemas may evolve in any way."""
    prepared = lru_cache(maxsize=1024)(prepare)
    refused: TTLCache[int, str] = TTLCache(1024, _REFUSED_FOR)

    def reader(identifier: int) -> Parser:
        if cause := refused.get(identifier):
            raise Unreadable(cause)
        try:
            return prepared(identifier)
        except Unavailable:
            raise
        except Unreadable as fault:
            cause = str(fault)
        except Exception as error:
            cause = f"its schema, {identifier}, cannot be used: {str(error)[:200]}"
        refused[identifier] = cause
        raise Unreadable(cause)

    def parse(payload: bytes) -> Any:
        identifier = schema_id(payload)
        read = reader(identifier)
        try:
            return read(payload)
        # On damaged bytes the decoders raise almost anything, and may quote the payload.
        except Exception as error:
            raise Unreadable(
                f"it is not {kind} of schema {identifier} ({type(error).__name__})"
            ) from None

    return parse


def registering(serialize: Callable[[Any, SerializationContext], Any], topic: str) -> Writer:
    """A writer whose first call registers its schema under the topic's subject."""
    context = SerializationContext(topic, MessageField.VALUE)

    def write(prediction: dict[str, Any]) -> bytes:
        try:
            value: bytes = serialize(prediction, context)
        except Exception as error:
            raise _unavailable(error, f"accept the schema of subject {topic}-value") from None
        return value

    return write
