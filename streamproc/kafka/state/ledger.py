"""Where a shard stands in its inputs, and what became of the records before that."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from streamproc.kafka.topology import Source

COUNTS = (
    # Of those read, all that are not dead letters or skipped go to the join.
    "events_read",
    "events_dead",
    "events_skipped",
    "labels_read",
    "labels_dead",
    "labels_skipped",
    # Offsets that Kafka deleted before they were read.
    "events_lost",
    "labels_lost",
)


@dataclass
class Ledger:
    """A message that holds several readings counts once for each."""

    shards: int
    topic_ids: dict[str, str] = field(default_factory=dict)
    positions: dict[Source, int] = field(default_factory=dict)
    """The next offset to read. A partition that has none is read from its start."""
    counts: Counter[str] = field(default_factory=lambda: Counter(dict.fromkeys(COUNTS, 0)))

    def follow(self, topic_ids: dict[str, str]) -> list[str]:
        """Forget positions in topics that are not the ones they were taken in, and name those."""
        replaced = [name for name, id_ in topic_ids.items() if self.topic_ids.get(name, id_) != id_]
        self.positions = {
            source: offset
            for source, offset in self.positions.items()
            if source.topic not in replaced
        }
        self.topic_ids |= topic_ids
        return replaced

    def to_plain(self) -> dict[str, Any]:
        positions = [[*source, offset] for source, offset in self.positions.items()]
        return {**vars(self), "positions": positions}

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> "Ledger":
        positions = {Source(topic, part): offset for topic, part, offset in plain["positions"]}
        return cls(plain["shards"], plain["topic_ids"], positions, Counter(plain["counts"]))
