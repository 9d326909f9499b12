"""The properties of every Kafka client, and a first connection that explains its failures."""

import logging
import re
import time
from contextlib import suppress
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer
from confluent_kafka.admin import AdminClient

from streamproc import limits
from streamproc.config import Settings
from streamproc.errors import StreamprocError, Unavailable
from streamproc.secrets import hidden, resolved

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

_DENIED = {
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
    KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
}
_DEFAULTS = {
    "client.id": "streamproc",
    "message.max.bytes": LARGEST_MESSAGE,
    # A topic that a broker creates unasked has its defaults: one partition, and 7 days' retention.
    "allow.auto.create.topics": False,
}
SESSION_MS = 18_000
"""It outlasts the 9 to 14 s that Kafka takes to replace a crashed coordinator. A shorter session
would end meanwhile, and the new coordinator would then wait as long again for the old members.
"""
_TIMEOUTS = {"transaction.timeout.ms": 10_000, "session.timeout.ms": SESSION_MS}
"""Those of a worker, which other timeouts must fit."""
_SECURITY = ("security.", "sasl.", "ssl.")
_NO_PROPERTIES = ("logger", "default.topic.config")
"""The Python client takes these for objects of its own."""


class _SparseFailures(logging.Filter):
    """While a broker is down, each client reports dozens of refused connections a second."""

    quiet_until = 0.0

    def filter(self, record: logging.LogRecord) -> bool:
        if not record.getMessage().startswith("FAIL "):
            return True
        if time.monotonic() < self.quiet_until:
            return False
        self.quiet_until = time.monotonic() + 30
        return True


_log = logging.getLogger("streamproc.kafka.client")
_log.addFilter(_SparseFailures())
# One table of properties serves producers and consumers, and each would warn of the other's.
_log.addFilter(lambda record: "will be ignored by this" not in record.getMessage())


def client_config(settings: Settings, **ours: Any) -> dict[str, Any]:
    """A client's properties. The user's `[kafka]` tunes `ours`, but cannot break the guarantee."""
    tuning = _tuning(settings)
    return {"bootstrap.servers": settings.brokers, "logger": _log, **_DEFAULTS, **ours, **tuning}


def is_denied(error: KafkaError) -> bool:
    return error.code() in _DENIED


def new_admin(settings: Settings) -> AdminClient:
    """A client that has not connected yet, and so knows no leader that has since moved."""
    return AdminClient(client_config(settings, log_level=0))


def connect(settings: Settings, patience: float = 5) -> AdminClient:
    """A client that has reached the cluster. `Unavailable` means that a later try may."""
    errors: list[KafkaError] = []
    config = client_config(settings, error_cb=errors.append, log_level=0)
    try:
        _try_out(_tuning(settings))
        admin = AdminClient(config)
    except KafkaException as error:
        detail = hidden(error.args[0].str(), config)
        raise StreamprocError(f"the [kafka] settings: {detail}") from None
    deadline = time.monotonic() + patience
    while time.monotonic() < deadline:
        with suppress(KafkaException):
            admin.list_topics(timeout=0.5)
            return admin
        admin.poll(0)
        for failure in errors:
            if advice := _advice(failure):
                raise StreamprocError(f"{advice} ({hidden(failure.str(), config)})")
    details = [each.str() for each in errors if each.code() != KafkaError._ALL_BROKERS_DOWN]
    detail = f" ({details[-1]})" if details else ""
    raise Unavailable(
        f"no broker answers at {settings.brokers}; check `brokers`, and that "
        f"kafka.security.protocol is the listener's{detail}"
    )


def _tuning(settings: Settings) -> dict[str, str | bool | int]:
    theirs = resolved("kafka", settings.kafka)
    protocol = str(theirs.get("security.protocol", "")).upper()
    tuning = {}
    for name, value in theirs.items():
        plain = name.removeprefix("topic.")  # librdkafka accepts both spellings.
        if plain in _REFUSED:
            raise StreamprocError(f"setting 'kafka.{name}' is refused: {_REFUSED[plain]}")
        if name in _NO_PROPERTIES:
            raise StreamprocError(f"setting 'kafka.{name}' is not a librdkafka property")
        # Ignored, as librdkafka would have it, these leave a connection open that looks secured.
        if name.startswith(_SECURITY) and not protocol:
            raise StreamprocError(
                f"setting 'kafka.{name}' has no effect without kafka.security.protocol; "
                "set that to SASL_SSL or SSL"
            )
        if plain not in _FIXED:
            tuning[name] = value
        elif str(value).lower() not in _FIXED[plain]:
            raise StreamprocError(
                f"setting 'kafka.{name}' can only be {_FIXED[plain][0]!r}: {_OURS}. Remove it"
            )
    return tuning


def _try_out(tuning: dict[str, str | bool | int]) -> None:
    """Properties can be at odds with each other or with ours. Without brokers, nothing connects."""
    if theirs := {name: value for name, value in tuning.items() if not name.startswith(_SECURITY)}:
        config: dict[str, Any] = {**_DEFAULTS, **_TIMEOUTS, **theirs, "log_level": 0}
        Producer(config | {"transactional.id": "trial"})
        Consumer(config | {"group.id": "trial"}).close()


def _advice(failure: KafkaError) -> str | None:
    """What to do about a failure that waiting will not cure."""
    if failure.code() == KafkaError._AUTHENTICATION:
        return "the credentials were refused; check the kafka.sasl.* settings"
    if failure.code() == KafkaError._SSL or re.search(r"\balert\b", failure.str()):
        return "TLS failed; check kafka.ssl.ca.location, and any client certificate"
    return None
