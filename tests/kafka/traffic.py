"""Records for an app's topics."""

from tests.batches import learnable


def traffic(app, start, stop, delay=20):
    for record in learnable(start, stop, delay):
        if isinstance(record, dict):
            yield app.features, record
        else:
            yield app.labels, {"id": record[0], "label": record[1]}


def totals(app):
    """Every count of the ledgers and the joins, summed over the shards."""
    counts = [
        {
            **shard.ledger.counts,
            **shard.pipeline.join.counts(),
            "waiting": shard.pipeline.join.waiting,
        }
        for shard in app.stored()
    ]
    return {name: sum(each[name] for each in counts) for name in counts[0]}


def ids(app):
    return sorted(int(prediction["id"]) for prediction in app.predictions())
