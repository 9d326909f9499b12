"""`streamproc evaluate`"""

import io
import json
import sys
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option, echo

from streamproc.cli import data, options
from streamproc.errors import StreamprocError

if TYPE_CHECKING:
    from streamproc.config import Settings
    from streamproc.evaluation.offline import Evaluation
    from streamproc.files.recording import Recording

Shards = Annotated[
    int | None,
    Option(metavar="S", help="Models that share the partitions, as in run. Default: 1."),
]


@options.with_settings(balance=options.Balance, seed=options.Seed, shards=Shards)
@data.with_recording
def evaluate(
    settings: "Settings",
    recording: "Recording",
    model: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="blend (default), miplosc, twcdm, wait or yours. Repeatable."),
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print a JSON object for each model.")] = False,
    predictions: Annotated[
        Path | None, Option(metavar="OUT.csv", help="Write each row's prediction.")
    ] = None,
    report: Annotated[
        Path | None, Option(metavar="OUT.html", help="Write a page for deciding whether to deploy.")
    ] = None,
    save: Annotated[
        Path | None, Option(metavar="MODEL_FILE", help="Write the model, for `state import`.")
    ] = None,
) -> None:
    """Score models on recorded streams, as they would do in production."""
    if len(set(model or ())) > 1 and (predictions or save):
        raise StreamprocError(f"--{'save' if save else 'predictions'} takes one --model")
    inputs = [source.notes.source for source in recording.sources]
    _check_outputs([path for path in (predictions, report, save) if path], inputs)
    from streamproc import snapshot
    from streamproc.evaluation.offline import Evaluation

    evaluation = Evaluation(recording, settings, model or (), what_if=report is not None)
    pipelines = evaluation.trials[0].pipelines
    if save:
        # A plug-in that cannot be saved is refused now, and not after the run.
        snapshot.dumps(pipelines[0].state(), settings.signing_key)
    _run(evaluation, predictions)
    data.show_notes(evaluation.notes())
    if as_json:
        for figures in evaluation.figures():
            echo(json.dumps(asdict(figures)))
    else:
        _show(evaluation)
    if report:
        from streamproc.evaluation.report import page

        report.write_bytes(page(evaluation))
    if save:
        snapshot.save(save, pipelines, settings.signing_key)


def _check_outputs(outputs: Sequence[Path], inputs: Sequence[str]) -> None:
    """Refuse now what would fail after a long run, or would overwrite its data."""
    taken = [Path(name).resolve() for name in inputs]
    for path in outputs:
        if path.resolve() in taken:
            raise StreamprocError(f"{path} is named twice; give each output a file of its own")
        if path.is_dir() or not path.parent.is_dir():
            raise StreamprocError(f"cannot write {path}: name a file in a folder that exists")
        taken.append(path.resolve())


def _run(evaluation: "Evaluation", predictions: Path | None) -> None:
    from streamproc.evaluation.predictions import notes, writing

    recording = evaluation.recording
    with data.progress(recording, lambda: recording.rows) as advance, writing(predictions) as write:
        for predicted in evaluation.run():
            write(predicted)
            advance()
    if predictions:
        data.show_notes(notes(predictions, [*recording.classes, *recording.streams]))


def _show(evaluation: "Evaluation") -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    from streamproc.evaluation import summary

    if isinstance(sys.stdout, io.TextIOWrapper):
        # A class's name may be in any script, whatever the terminal's.
        sys.stdout.reconfigure(errors="backslashreplace")
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 1000
    console.print(*summary.setting(evaluation), sep="\n")
    for head, rows in (summary.overall(evaluation), summary.by_class(evaluation)):
        figures = (Column(name, justify="right", overflow="fold") for name in head[1:])
        table = Table(Column(head[0], max_width=60, overflow="fold"), *figures, box=box.SIMPLE_HEAD)
        table.show_edge = table.pad_edge = False
        for row in rows:
            table.add_row(*row)
        console.print()
        console.print(table)
