"""Messages made by hand, and decoded rows in a form that is easy to compare."""

import math

import numpy as np
import orjson
from confluent_kafka import Message
from typer.testing import CliRunner

from streamproc import cli
from streamproc.config import Settings
from streamproc.kafka.codecs import Codecs

NOW = 1_800_000_000_000


def message(payload, key=None, headers=None, topic="features", partition=0):
    """`payload` is bytes, `None`, or anything else to be written as JSON."""
    value = payload if isinstance(payload, bytes | None) else orjson.dumps(payload)
    return Message(topic, partition, 0, key, value, headers)


def decode(side, payloads, codecs=None, **settings):
    """`side` is "events" or "labels"; a payload may be a message already."""
    messages = [each if isinstance(each, Message) else message(each) for each in payloads]
    codecs = codecs or Codecs(Settings(**settings))
    return getattr(codecs, side)(messages, np.full(len(messages), NOW))


def command(app, *arguments):
    """Run a command for an app in this process, which saves seconds of start-up."""
    return CliRunner().invoke(cli.app, [*arguments, *app.flags])


def features_of(decoded):
    """Each event's fields that have a value."""
    events = decoded.columns
    rows = [
        {name: x for name, x in zip(events.fields, row, strict=True) if not math.isnan(x)}
        for row in events.numbers.tolist()
    ]
    for name, column in events.texts.items():
        for row, text in zip(rows, column.texts(), strict=True):
            if text is not None:
                assert name not in row
                row[name] = text
    return rows
