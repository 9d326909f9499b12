"""Our models beside River's and CapyMOA's."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from benchmarks import peers, streams, twcdm
from benchmarks.markdown import Cell, shortfalls, table
from benchmarks.runs import Outcome, Runs
from streamproc.evaluation.scores import Scores

FLATTERED = ("electricity", "rialto")
"""Streams that favour context features: by the label's definition, and by a cycle of classes."""
RARE_FAILURES = "machine_failure"
INPUTS = ("raw", "context")

_load = cache(streams.load)


def _outcome(runs: Runs, peer: peers.Peer, name: str, inputs: str) -> Outcome:
    stream = _load(runs.data, name)
    answers = peers.answers(peer, runs.data, stream, inputs)
    truth, label = stream.y[streams.WARMUP :], answers.label[streams.WARMUP :]
    scores = Scores()
    scores.add(truth, label, answers.confidence[streams.WARMUP :])
    shares = scores.accuracy, scores.balanced_accuracy, scores.calibration_error, truth == label
    return Outcome(*(100 * share for share in shares))


def _field(runs: Runs, name: str, inputs: str) -> dict[str, Outcome]:
    entered = [peer for peer in peers.PEERS if inputs in peer.inputs]
    return {peer.name: _outcome(runs, peer, name, inputs) for peer in entered}


def best(runs: Runs, name: str, inputs: str) -> tuple[str, Outcome]:
    return max(_field(runs, name, inputs).items(), key=lambda entry: entry[1].accuracy)


def _marked(name: str) -> str:
    return f"{name} ‡" if name in FLATTERED else name


def _means(figures: Mapping[str, Sequence[float]]) -> list[list[Cell]]:
    plain = [row for name, row in figures.items() if name not in FLATTERED]
    return [
        ["**Mean**", *np.mean(list(figures.values()), axis=0)],
        [f"**Without {' and '.join(FLATTERED)}**", *np.mean(plain, axis=0)],
    ]


def _with_means(head: Sequence[str], figures: Mapping[str, Sequence[float]]) -> str:
    rows = [[name, *row] for name, row in figures.items()]
    return table(["Stream", *head], [*rows, *_means(figures)])


def blend(runs: Runs) -> str:
    """The default model against the best peer of each stream, picked with hindsight."""
    figures, rows = {}, []
    for name in streams.NAMES:
        winners, outcomes = zip(*(best(runs, name, each) for each in INPUTS), strict=True)
        ours, miplosc = (runs.stream(name, model).accuracy for model in ("blend", "miplosc"))
        rivals = [each.accuracy for each in outcomes]
        figures[name] = [ours, miplosc, *rivals, *(ours - rival for rival in rivals)]
        named = [f"{rival:.2f} ({who})" for rival, who in zip(rivals, winners, strict=True)]
        shown = f"{ours:.2f} ± {runs.stream(name, 'blend').spread:.2f}"
        rows.append([_marked(name), shown, miplosc, *named, *figures[name][-2:]])
    head = ["Stream", "`blend`", "`miplosc`", "Best peer", "Best peer, with context"]
    rivals = {"the best peer": 2, "the best peer with context": 3, "`miplosc`": 1}
    notes = [
        shortfalls("`blend`", rival, {name: row[0] - row[column] for name, row in figures.items()})
        for rival, column in rivals.items()
    ]
    grid = table([*head, "Lead", "Lead, with context"], [*rows, *_means(figures)])
    return "\n".join([grid, "", *notes])


def blend_on_two_streams(runs: Runs) -> str:
    with twcdm.tasks(runs.data) as tasks:
        ours = {task.name: runs.task(task, "blend") for task in tasks}
        leads = {task.name: ours[task.name] - runs.task(task) for task in tasks}
    rows = [["`blend`", *ours.values()], ["Lead on `twcdm`", *leads.values()]]
    return (
        f"{table(['Task', *ours], rows)}\n\n{shortfalls('`blend`', '`twcdm`', leads, 'any task')}"
    )


def calibration(runs: Runs) -> str:
    figures = {}
    for name in streams.NAMES:
        ours = [runs.stream(name, model) for model in ("blend", "miplosc")]
        least = min(each.calibration_error for each in _field(runs, name, "raw").values())
        errors = [each.calibration_error for each in (*ours, best(runs, name, "raw")[1])]
        figures[name] = [*errors, least]
    head = ["`blend`", "`miplosc`", "Most accurate peer", "Best-calibrated peer"]
    leads = {name: row[-1] - row[0] for name, row in figures.items()}
    notes = shortfalls("`blend`", "the best-calibrated peer", leads)
    return f"{_with_means(head, figures)}\n\n{notes}"


def balance(runs: Runs) -> str:
    outcomes = {
        f"`{model}{' --balance' * balanced}`": runs.stream(RARE_FAILURES, model, balance=balanced)
        for model in ("blend", "miplosc", "twcdm")
        for balanced in (False, True)
    }
    for inputs in INPUTS:
        field = _field(runs, RARE_FAILURES, inputs)
        winner = max(field, key=lambda peer: field[peer].balanced_accuracy)
        outcomes[f"Best peer on {inputs} features ({winner})"] = field[winner]
    rows = [[name, each.balanced_accuracy, each.accuracy] for name, each in outcomes.items()]
    return table(["Model", "Balanced accuracy", "Accuracy"], rows)


def every_peer(runs: Runs) -> str:
    def cell(peer: peers.Peer, name: str) -> str:
        return " / ".join(
            f"{_outcome(runs, peer, name, each).accuracy:.1f}" for each in peer.inputs
        )

    rows = [[_marked(name), *(cell(peer, name) for peer in peers.PEERS)] for name in streams.NAMES]
    versions = f"River {peers.version('river')}, CapyMOA {peers.version('capymoa')}."
    return f"{table(['Stream', *(peer.name for peer in peers.PEERS)], rows)}\n\n{versions}"


def tree(runs: Runs) -> str:
    """One Hoeffding tree, which draws nothing at random, and then the bag of ten."""
    bagging = next(peer for peer in peers.PEERS if peer.name == "River bagging")
    figures = {
        name: [
            replace(runs, seeds=1).stream(name, "wait", trees=1).accuracy,
            _outcome(runs, peers.TREE, name, "raw").accuracy,
            runs.stream(name, "wait").accuracy,
            _outcome(runs, bagging, name, "raw").accuracy,
        ]
        for name in streams.NAMES
    }
    leads = {name: row[0] - row[1] for name, row in figures.items()}
    grid = _with_means(["Our tree", "River's tree", "`wait`", "River bagging"], figures)
    return f"{grid}\n\n" + shortfalls("Our tree", "River's", leads)
