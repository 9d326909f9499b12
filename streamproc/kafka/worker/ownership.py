"""Keeping a new app out of the topic to which another app's predictions go by default."""

from contextlib import suppress

import orjson
from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from streamproc.config import Settings
from streamproc.errors import StreamprocError, Unavailable
from streamproc.kafka import spans
from streamproc.kafka.state.reader import end_offset
from streamproc.kafka.topology import describe, outputs

_OFFSETS_TO_READ = 1000
"""At the end of each partition."""


def foreign_predictions(admin: AdminClient, settings: Settings) -> str | None:
    """Why this app must not write to its predictions topic, if it must not."""
    topic, state = settings.predictions_topic, settings.state_topic
    if "predictions_topic" in settings.model_fields_set or not _has_records(admin, topic):
        return None
    # A worker creates these before it predicts, and `state reset` leaves them. They are asked for
    # after the records, which may be those of a worker that started together with this one.
    has_topics = bool(describe(admin, outputs(settings)).keys() - {topic})
    if has_topics and _has_records(admin, state):
        return None
    apps = _apps_named(admin, settings)
    if settings.app in apps or (has_topics and not apps):
        return None
    whose = f"app {min(apps)!r}" if apps else "another app"
    return (
        f"app {settings.app!r} is new, but topic {topic!r} holds the predictions of {whose}. Set "
        f'`predictions_topic` to a topic of its own, such as "{settings.app}-predictions", or to '
        f'"{topic}" to share that one'
    )


def _partitions(admin: AdminClient, topic: str) -> int:
    return sum(each.partitions for each in describe(admin, [topic]).values())


def _has_records(admin: AdminClient, topic: str) -> bool:
    """Or ever had. It takes no ACL to read them."""
    try:
        return any(end_offset(admin, topic, number) for number in range(_partitions(admin, topic)))
    except KafkaException as failure:
        raise Unavailable(f"Kafka does not answer: {failure.args[0].str()}") from None


def _apps_named(admin: AdminClient, settings: Settings) -> set[str]:
    """By the latest predictions, as far as they are JSON and an ACL lets this user read them."""
    topic, apps = settings.predictions_topic, set[str]()
    with suppress(StreamprocError), spans.reader(settings, settings.app) as consumer:
        whole = spans.retained(consumer, {topic: _partitions(admin, topic)})
        tails = [
            each._replace(start=max(each.start, each.end - _OFFSETS_TO_READ)) for each in whole
        ]
        for chunk in spans.read(consumer, tails):
            for message in chunk:
                with suppress(ValueError, LookupError, TypeError):
                    apps.add(str(orjson.loads(message.value() or b"")["app"]))
    return apps
