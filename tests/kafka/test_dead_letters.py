import pytest
from confluent_kafka.admin import AdminClient
from hypothesis import given
from hypothesis import strategies as st

from streamproc import limits
from streamproc.errors import StreamprocError
from streamproc.kafka import redrive
from streamproc.kafka.causes import kind_of
from streamproc.kafka.clients import LARGEST_MESSAGE
from streamproc.kafka.dead_letters import CAUSE, CUT, dead_letter
from testbed.app import App
from testbed.messages import command, message

BATCHED = b'{"rows": [{"id": "a", "x": 1}, {"id": "b", "x": 2}]}'


@pytest.fixture
def app(brokers):
    """An app that has run, and made four dead letters."""
    app = App(brokers, partitions=2)
    origin = {"key": b"k", "partition": 1, "headers": [("trace", b"7")]}
    app.send(
        [
            (app.features, BATCHED, origin),
            (app.features, b"\xff"),
            (app.features, b"{oops"),
            (app.labels, {"id": "a"}),
        ]
    )
    app.run(features={"exclude": "nothing"})
    return app


def test_a_dead_letter_keeps_the_bytes_and_names_its_cause_and_origin(app):
    letters = app.read(app.settings().dead_letters_topic)
    [letter] = [each for each in letters if each.value() == BATCHED]
    [original] = [each for each in app.read(app.features) if each.value() == BATCHED]
    headers = dict(letter.headers())
    assert b"features.readings = 'rows'" in headers.pop(CAUSE)
    assert letter.key() == b"k"
    assert headers == {
        "trace": b"7",
        "streamproc-topic": app.features.encode(),
        "streamproc-partition": b"1",
        "streamproc-offset": b"%d" % original.offset(),
        "streamproc-timestamp": b"%d" % original.timestamp()[1],
    }

    summary = command(app, "dead-letters", "summary").stdout.splitlines()
    assert summary[0].endswith(": 4")
    assert sum(f"1  from {app.features}: it is not JSON:" in line for line in summary) == 2


def test_the_summary_gives_each_cause_with_its_own_count(brokers):
    app = App(brokers)
    app.send((app.features, each) for each in (b'{"a": 1} x', b'{"a": 1', b'{"a": 1, "b": 2'))
    app.run()
    summary = command(app, "dead-letters", "summary").stdout
    assert f"2  from {app.features}: it is not JSON: EOF while parsing" in summary
    assert f"1  from {app.features}: it is not JSON: trailing characters" in summary


@given(st.text(), st.text())
def test_names_past_one_limit_have_one_cause(one, other):
    def kind(what, name):
        return kind_of(f"{what} {name!r} is past the limit of 256")

    assert kind("class", one) == kind("class", other) != kind("stream", other)


def test_resending_moves_each_message_back_once_even_after_a_crash(app, monkeypatch):
    def crash(*_, **__):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(AdminClient, "delete_records", crash)
        redrive.resend(app.settings())
    assert command(app, "dead-letters", "resend").stdout == "There is nothing to resend.\n"
    # As if the group's offsets had expired.
    for deleted in app.admin.delete_consumer_groups([f"{app.settings().app}-resend"]).values():
        deleted.result()
    assert not redrive.resend(app.settings()).sent

    assert (len(app.read(app.features)), len(app.read(app.labels))) == (6, 2)
    copies = [each for each in app.read(app.features) if each.value() == BATCHED]
    facts = [(each.key(), each.partition(), each.headers()) for each in copies]
    assert facts == [(b"k", 1, [("trace", b"7")])] * 2
    assert redrive.summarise(app.settings()) == []


def test_after_a_fix_the_resent_messages_are_predicted(app):
    with pytest.raises(StreamprocError, match="not an existing input"):
        redrive.resend(app.settings(labels_topic="another"))
    assert sum(redrive.resend(app.settings()).sent.values()) == 4

    fixed = {"app": app.settings().app + "2", "features": {"readings": "rows"}}
    app.run(**fixed)
    assert [each["id"] for each in app.predictions()] == ["a", "b"]


def test_a_message_too_large_to_keep_is_cut_and_says_so():
    whole = dead_letter(message(bytes(limits.MESSAGE_BYTES + 1)), "too large")
    assert len(whole["value"]) == limits.MESSAGE_BYTES + 1
    cut = dead_letter(message(bytes(LARGEST_MESSAGE)), "too large")
    assert len(cut["value"]) < 2**20
    assert dict(cut["headers"])[CUT] == b"%d" % LARGEST_MESSAGE
