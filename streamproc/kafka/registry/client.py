"""What the formats share: the client, and telling a bad message from an absent registry."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

from cachetools import LRUCache, TTLCache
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
_NOT_FOUND = (40401, 40402, 40403)
"""The registry's own codes for a subject, a version and a schema. A bare 404 may be a proxy's."""
_CANNOT_GIVE = (400, 422, 501)
"""HTTP statuses that are about the schema, or the form in which it was asked for."""
_REFUSED_FOR = 5.0
"""Seconds for which an unknown or unusable schema is not asked about again."""
_FLOOD = 32
"""So many unknown IDs within that time are random bytes, and each would cost a round trip."""
_LIKELY_IDS = 2**22
"""Registries count up from 1, or from 100,001. In a flood, a larger ID is not asked about."""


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
    identifier = int.from_bytes(payload[1:FRAME], signed=True)
    if len(payload) < FRAME or payload[0] != 0 or identifier < 0:
        raise Unreadable("it does not start with a Schema Registry ID; check `format`")
    return identifier


def schemas(
    client: SchemaRegistryClient,
    identifier: int,
    subject: str | None,
    kind: str,
    form: str | None = None,
) -> dict[str, str]:
    """The text of a schema, under the name "", after that of each schema that it refers to."""
    texts: dict[str, str] = {}

    def gather(name: str, schema: Schema) -> None:
        for reference in schema.references or ():
            if reference.name not in texts:
                where = str(reference.subject), reference.version or 0
                found = _in_form(partial(client.get_version, *where, deleted=True), form)
                gather(str(reference.name), found.schema)
        texts[name] = schema.schema_str or ""

    wanted = f"schema {identifier}"
    try:
        schema = _by_id(client, identifier, subject, form)
        wanted += "'s references"
        gather("", schema)
    # The client lets through the errors of its HTTP, TLS, OAuth and JSON libraries.
    except Exception as error:
        if isinstance(error, SchemaRegistryError) and error.error_code in _NOT_FOUND:
            raise Unreadable(f"Schema Registry does not have {wanted}") from None
        if isinstance(error, SchemaRegistryError) and error.error_code // 100 == 422:
            raise Unreadable(f"Schema Registry finds {wanted} invalid") from None
        raise _unavailable(error, f"give {wanted}") from None
    if (actual := schema.schema_type or "AVRO") != kind.upper():
        raise Unreadable(f"its schema, {identifier}, is {actual}, not {kind}; check `format`")
    return texts


def _by_id(
    client: SchemaRegistryClient, identifier: int, subject: str | None, form: str | None
) -> Schema:
    """Each schema context counts its own IDs, and the subject tells the registry which is meant."""
    try:
        schema: Schema = _in_form(partial(client.get_schema, identifier, subject), form)
    except SchemaRegistryError as error:
        if subject is None or error.error_code not in _NOT_FOUND:
            raise
        # The producer may name its subjects after its records, and not after the topic.
        return _by_id(client, identifier, None, form)
    return schema


def _in_form(fetch: Callable[..., Any], form: str | None) -> Any:
    """A schema in `form` or, if the registry has no such form for it, as it is."""
    try:
        return fetch(fmt=form)
    except SchemaRegistryError as error:
        if form is None or error.http_status_code not in _CANNOT_GIVE:
            raise
        return fetch()


def _unavailable(error: Exception, task: str) -> Unavailable:
    return Unavailable(
        f"Schema Registry did not {task} ({type(error).__name__}: {str(error)[:300]}); "
        "check it, and the [registry] settings"
    )


def by_schema(kind: str, prepare: Callable[[int], Parser]) -> Parser:
    """Reads each message with the schema that wrote it, so schemas may evolve in any way.

    `prepare` takes a schema's ID, and gives the parser of the bytes that follow that ID.
    """
    prepared: LRUCache[int, Parser] = LRUCache(1024)
    refused: TTLCache[int, str] = TTLCache(1024, _REFUSED_FOR)

    def reader(identifier: int) -> Parser:
        if read := prepared.get(identifier):
            return read
        if cause := refused.get(identifier):
            raise Unreadable(cause)
        if identifier >= _LIKELY_IDS and len(refused) >= _FLOOD:
            raise Unreadable(
                "it is one of many messages with an unlikely schema ID; check `format`"
            )
        try:
            prepared[identifier] = read = prepare(identifier)
            return read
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
            return read(payload[FRAME:])
        except Unreadable:
            raise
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
