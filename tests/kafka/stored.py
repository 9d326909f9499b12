"""Apps that have state."""

from testbed.app import App
from tests.kafka.traffic import traffic


def used(brokers, events=100, **arguments):
    app = App(brokers, **arguments)
    app.send(traffic(app, 0, events))
    app.run()
    return app


def by_id(app):
    return {int(each["id"]): each for each in app.predictions()}


def append_to_state(app, value):
    app.send([(app.settings().state_topic, value, {"partition": 0})])
