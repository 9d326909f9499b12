"""The simulated workshop, sent to Kafka as it happens."""

import math
import secrets
import time
from collections.abc import Callable
from threading import Event

import orjson

from streamproc.config import Settings
from streamproc.demo.simulator import regular_drifts, simulate
from streamproc.kafka.sender import Sender

_TICK = 0.01


class Feed:
    """`rate` is in events a second. The label delay and the time between drifts are in seconds."""

    def __init__(
        self, settings: Settings, rate: float, *, delay: float, drift_every: float
    ) -> None:
        self.events = 0
        self.labels = 0
        self._rate = rate
        self._sender = Sender(settings)
        self._records = simulate(
            settings.seed,
            delay=round(rate * delay),
            drifts=regular_drifts(math.ceil(rate * drift_every), settings.seed),
            # IDs must differ from those of an earlier run, whose last events still wait.
            prefix=f"{secrets.token_hex(3)}-",
        )

    def run(
        self, stop: Event, seconds: float = math.inf, most: Callable[[], float] = lambda: math.inf
    ) -> None:
        """Send for so long, or until `stop` is set, but never more than `most()` events in all."""
        started, elapsed = time.monotonic(), 0.0
        while elapsed < seconds and not stop.wait(_TICK):
            elapsed = min(time.monotonic() - started, seconds)
            self._send_until(min(elapsed * self._rate, most()), stop)
        self._sender.flush()

    def _send_until(self, events: float, stop: Event) -> None:
        while self.events < events and not stop.is_set():
            is_label, payload = next(self._records)
            self._sender.send(is_label, payload.get("stream", payload["id"]), orjson.dumps(payload))
            self.events += not is_label
            self.labels += is_label
