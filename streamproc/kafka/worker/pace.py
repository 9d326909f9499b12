"""When a round is worth its transaction, and a shard's turn its journal entry."""

import math
import time

ROUND_INTERVAL = 0.205
"""Seconds from one round to the next, unless `ENOUGH_RECORDS` come sooner."""
ENOUGH_RECORDS = 100
MOST_LABEL_WAIT = 30.0
"""Seconds for which one of several shards leaves labels until its next event."""
_LEAST_PAUSE, _MOST_PAUSE = 0.005, 0.07
_LULL = 0.25
_MOST_SWEEPS = 8


class Pace:
    """A transaction costs as much for one record as for hundreds, so a trickle is gathered."""

    def __init__(self) -> None:
        self.is_behind = False
        """Whether the last round left work that it could have done."""
        self._gathered = 0
        self._rate = 0.0
        self._began_at = self._received_at = self._swept_at = -math.inf
        self._sweeps = float(_MOST_SWEEPS)

    def received(self, records: int) -> None:
        if records:
            self._gathered += records
            self._received_at = time.monotonic()

    def is_due(self) -> bool:
        is_full = self.is_behind or self._gathered >= ENOUGH_RECORDS
        return is_full or time.monotonic() >= self._began_at + ROUND_INTERVAL

    def began(self, moment: float) -> None:
        """A round that began then had something to commit."""
        self._rate = self._gathered / (moment - self._began_at)
        self._began_at, self._gathered = moment, 0

    def pause(self) -> float:
        """How long to wait before reading again."""
        left = self._began_at + ROUND_INTERVAL - time.monotonic()
        if left <= 0:
            return _LEAST_PAUSE if self.is_behind else _MOST_PAUSE / 2
        if self.is_behind or self._gathered >= ENOUGH_RECORDS:
            return _LEAST_PAUSE
        until_enough = (ENOUGH_RECORDS - self._gathered) / self._rate if self._rate else math.inf
        return min(max(until_enough, _LEAST_PAUSE), _MOST_PAUSE, left)

    def may_sweep(self) -> bool:
        """Whether every shard is to take its labels now, because the inputs have paused.

        Sparse traffic pauses after each label, so this is rationed.
        """
        now = time.monotonic()
        sweeps = min(self._sweeps + (now - self._swept_at) / MOST_LABEL_WAIT, _MOST_SWEEPS)
        if sweeps < 1 or now < self._received_at + _LULL or self._swept_at > self._received_at:
            return False
        self._sweeps, self._swept_at = sweeps - 1, now
        return True
