"""The library's join: rows wait for their labels under their own values."""

from collections import OrderedDict
from collections.abc import Hashable


class Waiting:
    """The slots of the rows that were predicted and have no label yet."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.slots: dict[Hashable, list[int]] = {}
        self.events: OrderedDict[int, Hashable] = OrderedDict()
        self.free: list[int] = []

    def add(self, event: Hashable) -> int:
        if len(self.events) >= self.limit:
            self.take(next(iter(self.events.values())))
        slot = self.free.pop() if self.free else len(self.events)
        self.events[slot] = event
        self.slots.setdefault(event, []).append(slot)
        return slot

    def take(self, event: Hashable) -> int:
        """Free the slot of the oldest such event."""
        slots = self.slots[event]
        slot = slots.pop(0)
        if not slots:
            del self.slots[event]
        del self.events[slot]
        self.free.append(slot)
        return slot
