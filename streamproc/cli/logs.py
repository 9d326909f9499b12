"""Logs go to standard error: lines of JSON, or readable lines on a terminal."""

import logging
import sys
from typing import TextIO

from structlog.dev import ConsoleRenderer, plain_traceback
from structlog.processors import JSONRenderer, TimeStamper, format_exc_info
from structlog.stdlib import ExtraAdder, ProcessorFormatter, add_log_level, add_logger_name
from structlog.typing import Processor


def configure(level: int = logging.INFO, stream: TextIO | None = None) -> None:
    """Show our own logs from `level` up, with their `extra` fields, and libraries' warnings."""
    handler = logging.StreamHandler(stream or sys.stderr)
    handler.setFormatter(_formatter(readable=handler.stream.isatty()))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("streamproc").setLevel(level)
    logging.captureWarnings(True)


def _formatter(*, readable: bool) -> logging.Formatter:
    steps: list[Processor] = [
        add_log_level,
        ExtraAdder(),
        ProcessorFormatter.remove_processors_meta,
    ]
    if readable:
        # The default traceback shows local variables, which hold payloads and secrets.
        renderer = ConsoleRenderer(exception_formatter=plain_traceback)
        steps += [TimeStamper("%H:%M:%S", utc=False), renderer]
    else:
        steps.insert(0, add_logger_name)
        steps += [TimeStamper("iso"), format_exc_info, JSONRenderer()]
    return ProcessorFormatter(processors=steps)
