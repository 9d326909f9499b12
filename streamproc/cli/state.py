"""`streamproc state`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer, echo

from streamproc.cli import options
from streamproc.errors import StreamprocError

if TYPE_CHECKING:
    from streamproc.config import Settings
    from streamproc.kafka.state.recovery import Recovered
    from streamproc.kafka.state.store import Store

state = Typer(
    help="Show, back up, restore, reset or reshard the stored state.", no_args_is_help=True
)
File = Annotated[Path, Argument(metavar="FILE")]


@state.command()
@options.with_settings(**options.KAFKA)
def show(settings: "Settings") -> None:
    """Say what each shard has learned, and where it stands."""
    store, unusable = _store(settings), 0
    for number in store.numbers():
        echo(f"shard {number}")
        try:
            _describe(store.shard(number))
        except StreamprocError as error:
            echo(f"  {error}")
            unusable += 1
    if unusable:
        raise StreamprocError(f"{unusable} shard(s) could not be read")


@state.command()
@options.with_settings(**options.KAFKA)
def export(settings: "Settings", file: File) -> None:
    """Write every shard's models, waiting events and positions to a file."""
    echo(f"Exported {_store(settings).export(file)} shard(s) to {file}.")


@state.command("import")
@options.with_settings(**options.KAFKA, shards=options.Shards)
def import_(settings: "Settings", file: File) -> None:
    """Load a file from `state export` or `evaluate --save`. Workers must be stopped."""
    imported = _store(settings).import_(file)
    echo(f"Imported {', '.join(imported.models)} into {imported.shards} shard(s).")
    if imported.replaced:
        echo(f"That replaced what {', '.join(imported.replaced)} had learned in this app.")
    if imported.has_positions:
        echo("Workers go on from the backup's positions, and predict all later events again.")
    if settings.model not in imported.models:
        echo(f"To publish its predictions, start workers with --model {imported.models[0]}.")


@state.command()
@options.with_settings(**options.KAFKA, model=options.Model, seed=options.Seed)
def reset(
    settings: "Settings",
    model_only: Annotated[
        bool, Option("--model-only", help="Keep the positions and the waiting events.")
    ] = False,
) -> None:
    """Delete the stored state. Workers must be stopped."""
    if model_only:
        names = ", ".join(_store(settings).reset_models()) or "every model"
        echo(f"Reset {names}. Positions and waiting events are kept.")
    else:
        _store(settings).reset()
        echo("Deleted the state. The next worker predicts its inputs again, from the start.")


@state.command()
@options.with_settings(**options.KAFKA)
def reshard(
    settings: "Settings", shards: Annotated[int, Argument(metavar="N", min=1, max=4096)]
) -> None:
    """Change the number of shards, and lose no event. Workers must be stopped."""
    _store(settings).reshard(shards)
    echo(f"The app has {shards} shard(s).")
    if settings.shards not in (None, shards):
        echo(f"Set `shards` to {shards} for the workers, or leave it out.")


def _store(settings: "Settings") -> "Store":
    from streamproc.kafka.state.store import Store

    return Store(settings)


def _describe(shard: "Recovered | None") -> None:
    if shard is None:
        echo("  nothing stored yet")
        return
    pipeline, ledger, journal = shard
    for role in pipeline.roles():
        echo(f"  model {role}")
    echo(f"  classes: {', '.join(map(repr, pipeline.classes)) or 'none yet'}")
    echo(f"  features: {pipeline.shape.width:,}")
    echo(f"  streams: {sum(map(bool, pipeline.vocabulary.streams.names)):,}")
    echo(f"  events predicted: {pipeline.join.arrivals:,}")
    echo(f"  labels joined: {pipeline.join.counts()['labels_joined']:,}")
    echo(f"  events waiting: {pipeline.join.waiting:,}")
    for source, offset in sorted(ledger.positions.items()):
        echo(f"  next offset in {source.topic}[{source.partition}]: {offset}")
    echo(f"  snapshot: {journal.snapshot_bytes:,} bytes")
    echo(f"  journal: {journal.journal_bytes:,} bytes")
