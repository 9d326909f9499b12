"""`streamproc state`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer, echo

from streamproc.cli import options

if TYPE_CHECKING:
    from streamproc.config import Settings
    from streamproc.kafka.state import Store

state = Typer(help="Show, back up, restore or reset the stored state.", no_args_is_help=True)
File = Annotated[Path, Argument(metavar="FILE")]


@state.command()
@options.with_settings(**options.KAFKA)
def show(settings: "Settings") -> None:
    """Say what each shard has learned, and where it stands."""
    for number, shard in enumerate(_store(settings).shards()):
        if shard is None:
            echo(f"shard {number}: nothing stored yet")
            continue
        pipeline, ledger, journal = shard
        echo(f"shard {number}")
        for name, model in pipeline.models.items():
            role = "shadow" if name in pipeline.rules.running else "set aside"
            role = "published" if name == pipeline.rules.running[0] else role
            echo(f"  model {name} ({role}): {model.learned:,} labels learned")
        echo(f"  classes: {', '.join(map(repr, pipeline.classes)) or 'none yet'}")
        echo(f"  features: {pipeline.shape.width:,}")
        echo(f"  streams: {len(pipeline.vocabulary.streams.names):,}")
        echo(f"  events predicted: {pipeline.join.arrivals:,}")
        echo(f"  events waiting: {pipeline.join.waiting:,}")
        for source, offset in sorted(ledger.positions.items()):
            echo(f"  next offset in {source.topic}[{source.partition}]: {offset}")
        echo(f"  snapshot: {journal.snapshot_bytes:,} bytes")
        echo(f"  journal: {journal.journal_bytes:,} bytes")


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
    positions = "with" if imported.has_positions else "without"
    echo(f"Imported {', '.join(imported.models)} into {imported.shards} shard(s), ", nl=False)
    echo(f"{positions} positions.")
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
        _store(settings).reset_models()
        echo("Reset the models. Positions and waiting events are kept.")
    else:
        _store(settings).reset()
        echo("Deleted the state. The next worker reads its inputs from the start.")


def _store(settings: "Settings") -> "Store":
    from streamproc.kafka.state import Store

    return Store(settings)
