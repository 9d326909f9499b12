"""The same events and models, in another number of shards."""

import math
from collections.abc import Sequence

from streamproc.arrays import copied
from streamproc.pipeline import Pipeline
from streamproc.state.transfer import (
    absorb,
    keep_only_models,
    share_held,
    share_history,
    share_tags,
    share_waiting,
)


def heirs_of(old: int, before: int, after: int) -> range:
    """The new shards that read some of an old one's partitions."""
    common = math.gcd(before, after)
    return range(old % common, after, common)


def resharded(
    pipelines: Sequence[Pipeline], number: int, count: int, *, copartitioned: bool
) -> Pipeline:
    """Shard `number` of `count`. Old shard `s` leaves its events and its record to `s % count`.

    Any shard can join a label, unless the topics are `copartitioned`. Then an event waits in each
    shard that its label may come to.
    """
    own = pipelines[number::count]
    best = max(own or [pipelines[number % len(pipelines)]], key=_learned)
    pipeline = Pipeline.restored(copied(best.state()))
    if not own:
        keep_only_models(pipeline)
    for old, other in enumerate(pipelines):
        if other in own:
            if other is not best:
                absorb(pipeline, other)
        elif number in heirs_of(old, len(pipelines), count):
            share_tags(pipeline, other)
            if copartitioned:
                share_waiting(pipeline, other)
            share_held(pipeline, other)
            share_history(pipeline, other)
    return pipeline


def _learned(pipeline: Pipeline) -> int:
    return pipeline.models[pipeline.rules.running[0]].learned
