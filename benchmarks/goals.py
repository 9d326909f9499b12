"""The accuracy that the project aims for, and how far each aim is met."""

from collections.abc import Iterator, Sequence
from statistics import mean

from benchmarks import against_papers, against_peers, quoted, streams, twcdm
from benchmarks.markdown import table
from benchmarks.runs import Runs

Goal = tuple[str, float, float]
"""What is measured, the least that is aimed for, and the figure."""


def summary(runs: Runs) -> str:
    rows = [
        [name, f"{least:g}", figure, "Yes" if figure >= least else "**No**"]
        for name, least, figure in (*_blend(runs), *_papers(runs))
    ]
    return table(["Measure, in points", "Aim: at least", "Measured", "Met"], rows)


def _leads(runs: Runs, model: str, rivals: dict[str, float]) -> list[float]:
    return [runs.stream(name, model).accuracy - rival for name, rival in rivals.items()]


def _of_model(runs: Runs, model: str, names: Sequence[str]) -> dict[str, float]:
    return {name: runs.stream(name, model).accuracy for name in names}


def _blend(runs: Runs) -> Iterator[Goal]:
    raw, context = (
        {name: against_peers.best(runs, name, inputs)[1].accuracy for name in streams.NAMES}
        for inputs in against_peers.INPUTS
    )
    plain = {name: peer for name, peer in raw.items() if name not in against_peers.FLATTERED}
    miplosc = _of_model(runs, "miplosc", streams.NAMES)
    with twcdm.tasks(runs.data) as tasks:
        on_twcdm = min(runs.task(task, "blend") - runs.task(task) for task in tasks)
    balanced = runs.stream(against_peers.RARE_FAILURES, "blend", balance=True)

    yield "`blend`: mean lead on the best peer", 5, mean(_leads(runs, "blend", raw))
    yield "The same, without electricity and rialto", 1, mean(_leads(runs, "blend", plain))
    yield "`blend`: mean lead if peers get context", 3.5, mean(_leads(runs, "blend", context))
    yield "`blend`: least lead on the best peer", -0.5, min(_leads(runs, "blend", raw))
    yield "`blend`: least lead on `miplosc`", -1, min(_leads(runs, "blend", miplosc))
    yield "`blend`: least lead on `twcdm`, on two streams", -1, on_twcdm
    yield "`blend --balance`: balanced accuracy on rare failures", 80, balanced.balanced_accuracy


def _papers(runs: Runs) -> Iterator[Goal]:
    wait = _of_model(runs, "wait", [*quoted.MIPLOSC])
    paper = {name: quoted.MIPLOSC[name].miplosc for name in against_papers.SAME_DATA}
    with twcdm.tasks(runs.data) as tasks:
        printed = zip(tasks, quoted.TWCDM["λ 0.5"], strict=True)
        on_paper = min(runs.task(task) - quoted.number(cell) for task, cell in printed)

    yield "`miplosc`: mean lead on `wait`", 0.7, mean(_leads(runs, "miplosc", wait))
    yield "`miplosc`: least lead on its paper", 0, min(_leads(runs, "miplosc", paper))
    yield "`twcdm`: least lead on its paper", -1, on_paper
