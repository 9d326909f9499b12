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
    events_first: int = 0
    """How many features messages go before the next label, because the join had no room for it."""

    def follow(self, topic_ids: dict[str, str]) -> list[str]:
        """Forget positions in topics that are not the ones they were taken in, and name those.

        An ID that is unknown proves nothing: a cluster's topics get theirs when it is upgraded.
        """
        ours, theirs = _known(self.topic_ids), _known(topic_ids)
        replaced = [name for name, id_ in theirs.items() if ours.get(name, id_) != id_]
        self.positions = {
            source: offset
            for source, offset in self.positions.items()
            if source.topic not in replaced
        }
        self.topic_ids = self.topic_ids | topic_ids | ours | theirs
        return replaced

    def is_of(self, topic_ids: dict[str, str]) -> bool:
        """Whether its positions were taken in topics with these names and IDs."""
        theirs = {name: topic_ids[name] for name in self.topic_ids if name in topic_ids}
        is_named = bool(theirs) and theirs.keys() == self.topic_ids.keys()
        return is_named and _known(theirs) == _known(self.topic_ids)

    def to_plain(self) -> dict[str, Any]:
        positions = [[*source, offset] for source, offset in self.positions.items()]
        return {**vars(self), "positions": positions}

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> "Ledger":
        positions = {Source(topic, part): offset for topic, part, offset in plain["positions"]}
        counts, events_first = Counter(plain["counts"]), plain.get("events_first", 0)
        return cls(plain["shards"], plain["topic_ids"], positions, counts, events_first)

    def frame(self) -> dict[str, Any]:
        """The part that seldom changes."""
        return {"shards": self.shards, "topic_ids": dict(self.topic_ids), "topics": self._topics()}

    def counters(self) -> dict[str, int]:
        """The rest, by name. A position's is `2:7` for partition 7 of the frame's third topic."""
        number = {topic: index for index, topic in enumerate(self._topics())}
        positions = {f"{number[topic]}:{part}": at for (topic, part), at in self.positions.items()}
        return {**self.counts, "events_first": self.events_first, **positions}

    @classmethod
    def from_counters(cls, frame: dict[str, Any], counters: dict[str, int]) -> "Ledger":
        ledger = cls(frame["shards"], frame["topic_ids"])
        for name, value in counters.items():
            topic, _, partition = name.rpartition(":")
            if topic:
                ledger.positions[Source(frame["topics"][int(topic)], int(partition))] = value
            elif name == "events_first":
                ledger.events_first = value
            else:
                ledger.counts[name] = value
        return ledger

    def _topics(self) -> list[str]:
        return sorted({*self.topic_ids, *(source.topic for source in self.positions)})


def _known(topic_ids: dict[str, str]) -> dict[str, str]:
    """Before Kafka 2.8 an ID is all zeros, which the client prints in base 64 as `A`s."""
    return {name: id_ for name, id_ in topic_ids.items() if id_.strip("A0-=")}
