"""The papers' tables beside ours."""

import numpy as np
from scipy.signal import lfilter

from benchmarks import quoted, twcdm
from benchmarks.markdown import shortfalls, table
from benchmarks.runs import Runs

SAME_DATA = ("electricity", "weather", "insects_gradual", "rialto")
"""The other streams are drawn anew, so the paper's figures for them are only a guide."""
_SAME = "any unmarked stream"
MOSTLY_ADAPTING = ("hyperplane", "rbf", "electricity", "rialto")
DELAYS = (50, 500, 1000)
FADING = 0.999
VARIANTS = {
    "Baseline": {"variant": "baseline"},
    "Retrain": {"variant": "retrain"},
    "AL": {"variant": "augmented"},
    "λ 0.05": {"tree_weight": 0.05},
    "λ 0.1": {"tree_weight": 0.1},
    "λ 0.5": {},
    "λ 0.8": {"tree_weight": 0.8},
}

Figures = dict[str, list[float]]


def _beside(ours: float, paper: float | str) -> str:
    return f"{ours:.2f} ({paper if isinstance(paper, str) else format(paper, '.2f')})"


def _name(stream: str) -> str:
    return stream if stream in SAME_DATA else f"{stream} †"


def miplosc(runs: Runs) -> str:
    """Table III: the method, its baseline, its ablations and the topline."""
    models = ("miplosc", "wait", "wait-ipl", "wait-osc")
    ours, papers, rows = {}, {}, []
    for name, paper in quoted.MIPLOSC.items():
        ours[name] = [runs.stream(name, model).accuracy for model in models]
        ours[name].append(runs.stream(name, "wait", delay=0).accuracy)
        papers[name] = [paper.miplosc, paper.wait, paper.wait_ipl, paper.wait_osc, paper.topline]
        rivals = [f"({figure:.2f})" for figure in (paper.skipe_rnn, paper.sermon)]
        rows.append([_name(name), *map(_beside, ours[name], papers[name]), *rivals])
    means = [np.mean(list(each.values()), axis=0) for each in (ours, papers)]
    rows.append(["**Mean gain on `wait`**", *map(_beside, *(m - m[1] for m in means)), "", ""])
    head = ["Stream", *(f"`{model}`" for model in models), "No delay", "SkipE-RNN", "SERMON"]
    rival = {name: max(row.skipe_rnn, row.sermon) for name, row in quoted.MIPLOSC.items()}
    to_rivals = {name: ours[name][0] - rival[name] for name in SAME_DATA}
    to_wait = {name: figures[0] - figures[1] for name, figures in ours.items()}
    notes = [
        *(
            shortfalls(f"`{model}`", "the paper's figure", _gaps(ours, papers, column), _SAME)
            for column, model in enumerate(models)
        ),
        shortfalls("`miplosc`", "the better of SkipE-RNN and SERMON", to_rivals, _SAME),
        shortfalls("`miplosc`", "`wait`", to_wait),
    ]
    return "\n".join([table(head, rows), "", *notes])


def _gaps(ours: Figures, papers: Figures, column: int) -> dict[str, float]:
    return {name: ours[name][column] - papers[name][column] for name in SAME_DATA}


def delays(runs: Runs) -> str:
    """Figure 5, which the paper gives no numbers for."""
    cases = [(model, delay) for delay in DELAYS for model in ("miplosc", "wait")]
    rows = [
        [name, *(runs.stream(name, model, delay).accuracy for model, delay in cases)]
        for name in quoted.MIPLOSC
    ]
    rows.append(["**Mean**", *np.mean([row[1:] for row in rows], axis=0)])
    return table(["Stream", *(f"`{model}`, {delay:,}" for model, delay in cases)], rows)


def _prequential(hits: np.ndarray) -> np.ndarray:
    faded, weight = lfilter([1], [1, -FADING], [hits, np.ones_like(hits)])
    return faded / weight


def periods(runs: Runs) -> str:
    """Table IV. A row is in an adaptation period if the delay costs `wait` much at that time."""
    rows = []
    for name, paper in quoted.MIPLOSC.items():
        hits = [runs.stream(name, model).hits for model in ("miplosc", "wait")]
        cost = _prequential(runs.stream(name, "wait", delay=0).hits) - _prequential(hits[1])
        adapting = cost > np.quantile(cost, 0.25 if name in MOSTLY_ADAPTING else 0.5)
        ours = [each[period].mean() for period in (adapting, ~adapting) for each in hits]
        rows.append([_name(name), *map(_beside, ours, paper[-4:])])
    head = ["Adapting: `miplosc`", "Adapting: `wait`", "Stable: `miplosc`", "Stable: `wait`"]
    return table(["Stream", *head], rows)


def two_streams(runs: Runs) -> str:
    """The TW-CDM paper's Table 4, and what the warping adds to a tree on the whole chunk."""
    with twcdm.tasks(runs.data) as tasks:
        ours = {
            variant: np.array([runs.task(task, **options) for task in tasks])
            for variant, options in VARIANTS.items()
        }
        unwarped = np.array([runs.task(task, warping=False) for task in tasks])
    rows = [[name, *map(_beside, row, quoted.TWCDM[name])] for name, row in ours.items()]
    rows.append(["λ 0.5, whole chunk", *unwarped])
    rows.append(["**Warping adds**", *(f"{gain:+.2f}" for gain in ours["λ 0.5"] - unwarped)])
    gaps = {
        f"{task.name} ({variant})": figure - paper
        for variant, papers in quoted.TWCDM.items()
        for task, figure, paper in zip(tasks, ours[variant], papers, strict=True)
        if not isinstance(paper, str)
    }
    head = ["Variant", *(task.name for task in tasks)]
    return f"{table(head, rows)}\n\n{shortfalls('`twcdm`', 'the paper', gaps, 'any task')}"


def two_streams_delayed(runs: Runs) -> str:
    """The paper has no label delay. This is what the trees add to retraining when there is one."""
    variants = {"`twcdm`": {}, "Retrain": VARIANTS["Retrain"]}
    with twcdm.tasks(runs.data) as pairs:
        tasks = [*pairs, twcdm.six_streams(runs.data)]
        rows = [
            [f"{name}, delay {delay:,}", *(runs.task(t, delay=delay, **options) for t in tasks)]
            for delay in (200, 1000)
            for name, options in variants.items()
        ]
    return table(["Variant", *(task.name for task in tasks)], rows)
