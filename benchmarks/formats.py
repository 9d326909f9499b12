"""What it costs to decode each shape and format of message, and to encode predictions.

python -m benchmarks.formats    (about 15 seconds; needs Java and Maven, for the registry)
"""

import gc
import json
import random
import time
from functools import partial

import numpy as np
from confluent_kafka import Message

from benchmarks import markdown
from streamproc.config import Settings
from streamproc.kafka.codecs import Codecs
from streamproc.records.batch import Coded
from streamproc.records.predictions import Predictions
from testbed.messages import message
from testbed.registry import Gateway, apicurio, serializer

BATCH = 1000
REPEATS = 25
FORMATS = {"Avro": "avro", "Protobuf": "protobuf", "JSON Schema": "json-schema"}


def reading(width=8, nulls=0.0):
    return {
        f"sensor{n}": None if random.random() < nulls else round(random.gauss(50, 20), 3)
        for n in range(width)
    }


def flat(n, **options):
    return {"id": f"e{n}", "stream": f"p{n % 4}", **reading(**options)}


def telegraf(n):
    tags = {"device": f"p{n % 4}", "cycle": f"e{n}"}
    return {"name": "pump", "tags": tags, "fields": reading(), "timestamp": 1790000000 + n}


def connect(n):
    payload = flat(n)
    fields = [{"type": "double", "optional": True, "field": name} for name in payload]
    return {"schema": {"type": "struct", "fields": fields}, "payload": payload}


def cloud_event(n):
    return {
        "specversion": "1.0",
        "id": f"e{n}",
        "source": f"p{n % 4}",
        "type": "r",
        "time": f"2026-09-21T14:{n // 60 % 60:02}:{n % 60:02}.250Z",
        "data": reading(),
    }


def binary_cloud_event(n):
    headers = {"ce_specversion": "1.0", "ce_id": f"e{n}", "ce_source": f"p{n % 4}", "ce_type": "r"}
    return message(reading(), headers=[(name, text.encode()) for name, text in headers.items()])


def nested(n):
    spectrum = list(reading(5).values())
    return {"meta": {"device": f"p{n % 4}", "seq": n}, "axes": reading(3), "spectrum": spectrum}


def readings(n, count=10):
    return {"device": f"p{n % 4}", "all": [{"id": f"e{n}-{k}", **reading()} for k in range(count)]}


def sparse(n, share=0.02):
    return {name: value for name, value in flat(n, nulls=share).items() if value is not None}


EVENTS = {
    "Default": (flat, {}),
    "Default, with a text feature": (lambda n: flat(n, width=7) | {"mode": "ab"[n % 2]}, {}),
    "Default, 2% nulls": (partial(flat, nulls=0.02), {}),
    "Default, 2% of fields left out": (sparse, {}),
    "Default, 30% of fields left out": (partial(sparse, share=0.3), {}),
    "Default, numbers as text": (lambda n: {k: str(v) for k, v in flat(n).items()}, {}),
    "Default, decimal commas": (
        lambda n: {k: str(v).replace(".", ",") for k, v in flat(n).items()},
        {"decimal": ","},
    ),
    "Default, with a date as text": (lambda n: flat(n) | {"at": cloud_event(n)["time"]}, {}),
    "JSON in a string": (lambda n: {"payload": json.dumps(flat(n))}, {"root": "payload"}),
    "ID in a Long key": (
        lambda n: message(reading(), key=n.to_bytes(8)),
        {"key_format": "integer"},
    ),
    "ID in the key": (lambda n: message(reading(), key=b"e%d" % n), {}),
    "Telegraf": (
        telegraf,
        {"id": "tags.cycle", "stream": "tags.device", "time": "timestamp", "include": "fields"},
    ),
    "Connect, without its schema": (lambda n: {"payload": flat(n)}, {"root": "payload"}),
    "Connect, with its schema": (connect, {"root": "payload"}),
    "CloudEvents": (cloud_event, {"stream": "source", "include": "data"}),
    "CloudEvents, with its ISO 8601 time": (
        cloud_event,
        {"stream": "source", "time": "time", "include": "data"},
    ),
    "CloudEvents, binary": (
        binary_cloud_event,
        {"id": "@header.ce_id", "stream": "@header.ce_source"},
    ),
    "Nested": (nested, {"id": ["meta.device", "meta.seq"], "stream": "meta.device"}),
    "10 readings a message": (readings, {"readings": "all", "stream": "device"}),
    "1 reading a message": (partial(readings, count=1), {"readings": "all", "stream": "device"}),
    "Default, 1,000 features": (partial(flat, width=1000), {}),
}
LARGE = ("10 readings a message", "Default, 1,000 features")
LABELS = {
    "Default": (lambda n: {"id": f"e{n}", "label": "ab"[n % 2]}, {}),
    "Debezium": (
        lambda n: {"before": None, "after": {"part": n, "verdict": "ab"[n % 2]}, "op": "c"},
        {"root": "after", "id": "part", "label": "verdict"},
    ),
}


def decoding(side, make, count=BATCH, **settings):
    """A call that decodes a batch, and the rows that it gives."""
    made = map(make, range(count))
    messages = [each if isinstance(each, Message) else message(each) for each in made]
    call = partial(getattr(Codecs(Settings(**settings)), side), messages, np.zeros(count, np.int64))
    decoded = call()
    assert not decoded.rejected, decoded.rejected
    return call, len(decoded.ids)


def encoding(**settings):
    rows = np.arange(BATCH)
    shares = np.random.default_rng(0).dirichlet([1, 1], BATCH).astype(np.float32)
    label, known = shares.argmax(axis=1).astype(np.int32), np.full(BATCH, 2, np.int32)
    predictions = Predictions(
        "blend", ["ok", "worn"], rows, label, shares, known, rows, [(), (0,), (0, 1)]
    )
    ids, streams = [f"e{n}" for n in rows], Coded.of([f"p{n % 4}" for n in rows])
    return partial(Codecs(Settings(**settings)).predictions, predictions, ids, streams), BATCH


def table(title, cases):
    """The cases take turns, so that a busy moment on the machine does not fall on one."""
    least = dict.fromkeys(cases, float("inf"))
    for _ in range(REPEATS):
        for name, (call, rows) in cases.items():
            start = time.thread_time()
            call()
            least[name] = min(least[name], (time.thread_time() - start) / rows * 1e6)
    rows = [(name, cost, f"{cost / least['Default']:.1f}") for name, cost in least.items()]
    print(markdown.table([title, "CPU µs", "Times the default"], rows), end="\n\n")


def main():
    random.seed(0)
    gc.set_threshold(200_000)  # As in a worker.
    with apicurio() as port, Gateway(port) as registry:
        url = registry.settings()
        events = {
            name: decoding("events", make, 100 if name in LARGE else BATCH, features=mapping)
            for name, (make, mapping) in EVENTS.items()
        }
        for name, kind in FORMATS.items():
            write = serializer(registry, kind, flat(0))
            events[name] = decoding(
                "events",
                lambda n, write=write: write(flat(n)),
                features={"format": kind},
                registry=url,
            )
        table("Decoding an event of 8 features", events)
        labels = {
            name: decoding("labels", make, labels=mapping)
            for name, (make, mapping) in LABELS.items()
        }
        table("Decoding a label", labels)
        written = {
            name: encoding(predictions={"format": kind}, registry=url)
            for name, kind in FORMATS.items()
        }
        table("Encoding a prediction", {"Default": encoding(), **written})


if __name__ == "__main__":
    main()
