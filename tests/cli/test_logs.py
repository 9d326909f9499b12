import io
import json
import logging

import pytest

from streamproc.cli import logs

log = logging.getLogger("streamproc.example")


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture(autouse=True)
def untouched_logging(monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])
    yield
    logging.getLogger("streamproc").setLevel(logging.NOTSET)
    logging.captureWarnings(False)


def test_a_pipe_gets_one_json_object_a_line_with_the_extra_fields():
    logs.configure(stream=(pipe := io.StringIO()))
    log.info("recovered %s", "two\nlines", extra={"shard": 3})
    (line,) = pipe.getvalue().splitlines()
    record = json.loads(line)
    assert record.pop("timestamp").endswith("Z")
    assert record == {
        "event": "recovered two\nlines",
        "level": "info",
        "logger": "streamproc.example",
        "shard": 3,
    }


def test_only_warnings_of_other_libraries_are_shown():
    logs.configure(stream=(pipe := io.StringIO()))
    log.debug("ours")
    logging.getLogger("library").info("chatter")
    logging.getLogger("library").warning("trouble")
    assert [json.loads(line)["event"] for line in pipe.getvalue().splitlines()] == ["trouble"]


@pytest.mark.parametrize("kind", [io.StringIO, Terminal])
def test_a_traceback_shows_no_local_variable(kind):
    logs.configure(stream=(stream := kind()))
    password = "hunter" + str(2)
    try:
        raise ValueError("broken")
    except ValueError:
        log.exception("halted", extra={"shard": 3})
    assert "ValueError: broken" in stream.getvalue()
    assert "shard" in stream.getvalue()
    assert password not in stream.getvalue()
