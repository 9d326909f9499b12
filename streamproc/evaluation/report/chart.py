"""The geometry of the chart of accuracy over time."""

import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from streamproc.evaluation.scores import Scores

WIDTH, HEIGHT = 860, 240


class Tick(NamedTuple):
    at: float
    text: str


class Chart(NamedTuple):
    lines: dict[str, str]
    """SVG points, by name."""
    across: list[Tick]
    up: list[Tick]
    periods: list[tuple[float, float, str]]
    """The left edge and the width of each, and its figures in words."""


def scale(series: Iterable[Scores]) -> tuple[int, int]:
    """The lowest and the highest percentage to draw, in tens."""
    shares = np.concatenate([scores.over_time()[1] for scores in series])
    floor = min(math.floor(shares.min() * 10), 9) * 10
    return floor, max(math.ceil(shares.max() * 10) * 10, floor + 10)


def chart(series: Mapping[str, Scores], percents: tuple[int, int]) -> Chart:
    """The series must have scored the same rows, and at least one."""
    ends = next(iter(series.values())).over_time()[0]
    shares = {name: scores.over_time()[1] for name, scores in series.items()}
    floor, ceiling = percents
    edges = np.append(0, ends) / ends[-1] * WIDTH
    middles = np.concatenate([[0], (edges[:-1] + edges[1:]) / 2, [WIDTH]])

    def height(percent: float) -> float:
        return round((ceiling - percent) / (ceiling - floor) * HEIGHT, 1)

    lines = {
        name: " ".join(
            f"{x:.1f},{height(100 * share)}"
            for x, share in zip(middles, np.pad(each, 1, mode="edge"), strict=True)
        )
        for name, each in shares.items()
    }
    periods = [
        (
            round(edges[index], 1),
            round(edges[index + 1] - edges[index], 1),
            "\n".join([f"Up to {end:,}", *(f"{n}: {s[index]:.1%}" for n, s in shares.items())]),
        )
        for index, end in enumerate(ends)
    ]
    rows = range(0, ends[-1] + 1, _round_step(ends[-1]))
    levels = range(ceiling, floor - 1, -_round_step(ceiling - floor))
    across = [Tick(round(row / ends[-1] * WIDTH, 1), f"{row:,}") for row in rows]
    return Chart(lines, across, [Tick(height(each), f"{each}%") for each in levels], periods)


def _round_step(span: int) -> int:
    """The least of 1, 2, 5, 10, 20... that cuts `span` into at most eight parts."""
    steps = (digit * 10**power for power in range(20) for digit in (1, 2, 5))
    return int(next(step for step in steps if span <= 8 * step))
