"""Large but real sizes go through a worker, and what is past a limit is refused by name."""

import numpy as np
from confluent_kafka import Producer

from streamproc import limits
from streamproc.kafka import redrive
from streamproc.kafka.dead_letters import CAUSE
from testbed import manual
from testbed.app import App


def labelled(app, events, classes):
    for number, (event, label) in enumerate(zip(events, classes, strict=True)):
        yield app.features, {"id": number, **event}
        yield app.labels, {"id": number, "label": label}


def causes(app):
    letters = app.read(app.settings().dead_letters_topic)
    return [dict(letter.headers())[CAUSE].decode() for letter in letters]


def accuracy(predictions, classes):
    pairs = list(zip(predictions, classes, strict=True))
    return np.mean([each["label"] == str(truth) for each, truth in pairs[len(pairs) // 2 :]])


def test_2000_features_are_learned_from(brokers):
    app, generator = App(brokers, model="blend"), np.random.default_rng(0)
    classes = generator.integers(2, size=300)
    rows = (generator.normal(size=(300, 2000)) + classes[:, None]).round(2)
    app.send(labelled(app, ({"x": row} for row in rows.tolist()), classes.tolist()))
    app.run()
    assert accuracy(app.predictions(), classes) > 0.9
    assert app.stored()[0].pipeline.shape.width == 2000


def test_100_classes_are_learned(brokers):
    app = App(brokers, model="blend")
    classes = np.random.default_rng(0).integers(100, size=3000).tolist()
    app.send(labelled(app, ({"x": each // 10, "y": each % 10} for each in classes), classes))
    app.run()
    predictions = app.predictions()
    assert len(predictions[-1]["probabilities"]) == 100
    assert accuracy(predictions, classes) > 0.9


def test_100000_streams_are_predicted(brokers):
    app = App(brokers, model="blend")
    app.send(labelled(app, [{"stream": 0, "x": 0}, {"stream": 1, "x": 1}], "ab"))
    app.send((app.features, {"id": n, "stream": n, "x": n % 2}) for n in range(2, 100_000))
    app.run()
    assert len({each["stream"] for each in app.predictions()}) == 100_000


def test_an_id_mistaken_for_the_label_is_told_and_the_worker_goes_on(brokers, caplog):
    app, count = App(brokers), 2100
    app.send(labelled(app, [{"x": 1}] * count, [f"part-{n}" for n in range(count)]))
    app.run()
    assert len(app.predictions()) == count
    assert len(app.stored()[0].pipeline.classes) <= limits.CLASSES
    assert "labels of new classes were not learned" in caplog.text
    assert "not IDs or measurements" in caplog.text


def test_a_message_at_the_size_limit_is_read_and_a_larger_one_is_kept_whole(brokers):
    app = App(brokers, features={"exclude": "photo"})
    config = {"bootstrap.servers": brokers, "message.max.bytes": 2 * limits.MESSAGE_BYTES}
    app.producer = Producer(config | {"compression.type": "lz4"})
    fits, over = (
        b'{"id": 1, "x": 1, "photo": "'.ljust(limits.MESSAGE_BYTES + extra - 2, b"a") + b'"}'
        for extra in (0, 1)
    )
    app.send([(app.features, over), (app.features, fits)])
    app.run()
    assert len(app.predictions()) == 1
    assert causes(app) == ["it is larger than the limit of 8,388,608 bytes"]
    assert redrive.resend(app.settings()).sent == {app.features: 1}
    assert app.read(app.features)[-1].value() == over


def test_the_manual_states_every_limit():
    [rows] = manual.tables(manual.sections("limits.md")["The limits"])
    stated = {name: int(value.replace(",", "")) for _, value, _, name in rows}
    assert stated == {name: value for name, value in vars(limits).items() if name.isupper()}
