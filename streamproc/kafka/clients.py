"""The properties of every Kafka client, and a first connection that explains its failures."""

import logging
import re
import time
from contextlib import suppress
from typing import Any

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient

from streamproc import limits
from streamproc.config import Settings
from streamproc.errors import StreamprocError
from streamproc.kafka.secrets import resolved
from streamproc.records.decoded import Unavailable

LARGEST_MESSAGE = limits.MESSAGE_BYTES + 2**20
"""What a producer may send: a dead letter holds an input at its limit, and headers."""

_OURS = "streamproc sets it for each client, to process every record exactly once"
_REFUSED = {
    "bootstrap.servers": "set `brokers` instead",
    "metadata.broker.list": "set `brokers` instead",
    "group.id": "the group is named by `app`",
    "group.instance.id": "a static member's old self is not fenced by a rebalance",
    **dict.fromkeys(
        [
            "transactional.id",
            "auto.offset.reset",
            "enable.auto.offset.store",
            "enable.partition.eof",
            "partition.assignment.strategy",
            "group.remote.assignor",
            "delivery.report.only.error",
            "test.mock.num.brokers",
        ],
        _OURS,
    ),
}
_FIXED = {
    "acks": ("all", "-1"),
    "request.required.acks": ("all", "-1"),
    "enable.idempotence": ("true",),
    "enable.auto.commit": ("false",),
    "auto.commit.enable": ("false",),
    "isolation.level": ("read_committed",),
    "allow.auto.create.topics": ("false",),
    "group.protocol": ("classic",),
    "partitioner": ("murmur2_random",),
}
"""Shared configurations often repeat these. The safe value is accepted, and changes nothing."""

_DEFAULTS = {"client.id": "streamproc", "message.max.bytes": LARGEST_MESSAGE}

_log = logging.getLogger("streamproc.kafka.client")
# One table of properties serves producers and consumers, and each would warn of the other's.
_log.addFilter(lambda record: "will be ignored by this" not in record.getMessage())


def client_config(settings: Settings, **ours: Any) -> dict[str, Any]:
    """A client's properties. The user's `[kafka]` tunes `ours`, but cannot break the guarantee."""
    theirs = resolved("kafka", settings.kafka)
    for name, value in theirs.items():
        if name in _REFUSED:
            raise StreamprocError(f"setting 'kafka.{name}' is refused: {_REFUSED[name]}")
        if name in _FIXED and str(value).lower() not in _FIXED[name]:
            raise StreamprocError(
                f"setting 'kafka.{name}' can only be {_FIXED[name][0]!r}: {_OURS}. Remove it"
            )
    tuning = {name: value for name, value in theirs.items() if name not in _FIXED}
    return {"bootstrap.servers": settings.brokers, "logger": _log, **_DEFAULTS, **ours, **tuning}


def connect(settings: Settings, patience: float = 5) -> AdminClient:
    """A client that has reached the cluster. `Unavailable` means that a later try may."""
    errors: list[KafkaError] = []
    config = client_config(settings, error_cb=errors.append)
    try:
        admin = AdminClient(config)
    except KafkaException as error:
        raise StreamprocError(f"the [kafka] settings: {error.args[0].str()}") from None
    deadline = time.monotonic() + patience
    while time.monotonic() < deadline:
        with suppress(KafkaException):
            admin.list_topics(timeout=0.5)
            return admin
        admin.poll(0)
        for failure in errors:
            if advice := _advice(failure):
                raise StreamprocError(f"{advice}: {failure.str()}")
    details = [
        failure.str() for failure in errors if failure.code() != KafkaError._ALL_BROKERS_DOWN
    ]
    detail = f" ({details[-1]})" if details else ""
    raise Unavailable(
        f"no broker answers at {settings.brokers}{detail}; check `brokers`, and that "
        "kafka.security.protocol is the listener's"
    )


def _advice(failure: KafkaError) -> str | None:
    """What to do about a failure that waiting will not cure."""
    if failure.code() == KafkaError._AUTHENTICATION:
        return "the broker refused the credentials; check kafka.sasl.*"
    if failure.code() == KafkaError._SSL or re.search(r"\balert\b", failure.str()):
        return "TLS failed; check kafka.ssl.ca.location, and any client certificate"
    return None
