"""Stopping a long-running command."""

import atexit
import logging
import os
import signal
import sys
from threading import Event, Timer

_SECONDS_TO_STOP = 7.0


def stop_on_signals() -> Event:
    """An event that SIGTERM and Ctrl-C set. The process then has a few seconds to end."""
    stop = Event()

    def give_up() -> None:
        # Nothing is lost: what was not committed will be done again.
        logging.getLogger(__name__).warning("stopping without waiting any longer")
        os._exit(0)

    def on_signal(*_: object) -> None:
        stop.set()
        deadline = Timer(_SECONDS_TO_STOP, give_up)
        deadline.daemon = True
        deadline.start()

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, on_signal)
    return stop


def skip_teardown() -> None:
    """End with 0 before Python takes its objects apart. The deadline's thread cannot run then, and
    a client whose brokers are down can take long.
    """
    atexit.register(os._exit, 0)
    atexit.register(sys.stdout.flush)
