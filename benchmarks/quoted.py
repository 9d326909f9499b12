"""Figures in percent, as the two papers print them. None was measured here."""

from typing import NamedTuple


class Miplosc(NamedTuple):
    """A row of the MIPLOSC paper's Tables III and IV."""

    miplosc: float
    skipe_rnn: float
    sermon: float
    topline: float
    wait: float
    wait_ipl: float
    wait_osc: float
    adapting_miplosc: float
    adapting_wait: float
    stable_miplosc: float
    stable_wait: float


_MIPLOSC = """
electricity      75.89 75.21 74.38 81.99 75.56 76.11 75.07  74.89 73.67 78.58 80.70
weather          73.78 72.18 72.79 74.97 73.32 73.81 74.00  72.69 71.99 74.77 74.55
insects_gradual  63.17 63.86 63.86 67.07 61.38 62.56 61.88  58.13 52.18 67.71 69.66
rialto           29.67 15.73 15.82 44.24 25.14 26.71 31.74  29.98 24.28 28.73 27.69
hyperplane       74.29 73.68 74.10 79.20 73.74 74.30 74.00  72.48 71.75 79.11 79.05
rbf              88.64 83.35 85.51 89.41 85.99 88.59 86.29  89.69 85.64 85.55 87.00
sea              91.51 92.34 92.24 93.42 91.73 91.64 91.26  90.77 91.34 92.24 92.12
sine             91.14 88.70 88.77 91.63 90.30 90.47 90.87  86.31 85.13 95.01 94.43
"""
MIPLOSC = {
    name: Miplosc(*map(float, figures))
    for name, *figures in map(str.split, _MIPLOSC.strip().splitlines())
}

TWCDM = {
    "Baseline": (49.52, 59.59, 59.12, 59.79, 64.55, 68.51, 67.06),
    "Retrain": (84.18, 77.31, 87.61, 86.40, 91.92, 77.85, 76.00),
    "AL": (83.15, 74.79, 86.72, 85.58, 91.50, 77.56, 75.56),
    "λ 0.05": (84.87, 77.40, 87.66, 86.49, 91.97, 78.14, 76.42),
    "λ 0.1": (84.98, 77.51, 87.69, 86.54, 91.99, 78.31, 76.55),
    "λ 0.5": (85.38, 77.97, 87.95, 86.66, 92.03, "about 77.9", "about 77.7"),
    "λ 0.8": (85.39, 77.95, 87.92, 86.64, 92.03, "about 78.0", "about 77.8"),
}
"""The TW-CDM paper's Table 4, in the order of `twcdm.tasks`. Our copy blurs four cells."""


def number(cell: float | str) -> float:
    return float(str(cell).removeprefix("about "))
