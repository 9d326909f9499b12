"""How a worker is watched."""

from typing import TYPE_CHECKING, Protocol

from streamproc.kafka.worker.shard import Output, Shard

if TYPE_CHECKING:
    from streamproc.kafka.worker import Worker


class Observer(Protocol):
    """Called on the worker's thread."""

    def committed(self, shard: Shard, output: Output) -> None:
        """`output` has just been committed."""

    def between_rounds(self, worker: "Worker") -> None:
        """The one moment at which shards may be read. It comes ten times a second or more."""
