"""Gathering the detectors' findings, so that one drift is one incident."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

NEVER = 2**62
LISTED_CAUSES = 20
_WINDOWS_TO_LAPSE = 64

Record = dict[str, Any]


class Moment(NamedTuple):
    event: int
    """How many events the shard has predicted."""
    time: int
    """The last one's timestamp."""
    window: int
    """Within how many events one drift shows in all the streams that it moves."""
    lag: int
    """How many events later it shows in the labels."""


@dataclass
class Incident:
    id: str
    opened_at: int
    grew: int
    """The event at which it last gained a cause."""
    due: int = NEVER
    """The event at which it closes, unless something changes."""
    listed: list[Record] = field(default_factory=list)
    conditions: dict[str, int] = field(default_factory=dict)
    """How many causes of each kind it has had."""
    active: dict[str, bool] = field(default_factory=dict)
    """By detector that has been a cause: whether it still is."""
    standing: int = 0
    """How many of those are."""

    def describe(self) -> Record:
        return {
            "id": self.id,
            "opened_at": self.opened_at,
            "conditions": dict(self.conditions),
            "causes": list(self.listed),
        }

    def record(self, status: str, now: Moment) -> Record:
        return {"status": status, "time": now.time, "event": now.event, **self.describe()}

    def mark(self, detector: str, is_active: bool, now: Moment) -> None:
        self.standing += is_active - self.active.get(detector, False)
        self.active[detector] = is_active
        # A stream that falls silent never clears its causes, so even these have an end.
        windows = _WINDOWS_TO_LAPSE if self.standing else 1
        self.due = now.event + windows * now.window + 2 * now.lag


class Incidents:
    def __init__(self, opened: int = 0, still_open: list[Record] | None = None) -> None:
        self.opened = opened
        self.open = [Incident(**fields) for fields in still_open or ()]

    @property
    def due(self) -> int:
        return min((incident.due for incident in self.open), default=NEVER)

    def found(self, causes: dict[str, Record], now: Moment) -> list[Record]:
        """Take new causes, by detector. An update is told when it doubles them or adds a kind."""
        before = {incident.id: Counter(incident.conditions) for incident in self.open}
        for detector, cause in causes.items():
            incident, condition = self._home(detector, cause, now), cause["condition"]
            if detector not in incident.active or condition not in incident.conditions:
                incident.grew = now.event
                incident.conditions[condition] = incident.conditions.get(condition, 0) + 1
                if len(incident.listed) < LISTED_CAUSES or incident.conditions[condition] <= 3:
                    incident.listed.append(cause)
            incident.mark(detector, True, now)
        records = []
        for incident in self.open:
            if incident.id not in before:
                records.append(incident.record("opened", now))
            elif _size(before[incident.id]) != _size(Counter(incident.conditions)):
                records.append(incident.record("updated", now))
        return records

    def cleared(self, detector: str, now: Moment) -> None:
        for incident in self.open:
            if incident.active.get(detector):
                incident.mark(detector, False, now)

    def release(self, due: int) -> None:
        """Part the open incidents from their detectors. Unless they grow, they close at `due`."""
        for incident in self.open:
            incident.active, incident.standing, incident.due = {}, 0, min(incident.due, due)

    def close_due(self, now: Moment) -> list[Record]:
        closed = [incident for incident in self.open if incident.due <= now.event]
        self.open = [incident for incident in self.open if incident.due > now.event]
        return [
            incident.record("closed", now) | {"unresolved": incident.standing}
            for incident in closed
        ]

    def _home(self, detector: str, cause: Record, now: Moment) -> Incident:
        for incident in self.open:
            if detector in incident.active:
                return incident
        # Accuracy falls a label delay after the features move, so it joins whatever is open.
        if self.open and ("feature" not in cause or now.event - self.open[-1].grew <= now.window):
            return self.open[-1]
        self.opened += 1
        self.open.append(Incident(f"{now.time}-{self.opened}", now.time, now.event))
        return self.open[-1]


def _size(conditions: Counter[str]) -> tuple[int, int]:
    return len(conditions), conditions.total().bit_length()
