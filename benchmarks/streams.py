"""The public data sets that benchmarks read from `--data DIR`, and the protocol they share.

This module needs NumPy alone, so that peers can run in an environment of their own.
"""

import argparse
import csv
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

WARMUP = 500
DELAY = 1000
CACHE = Path(__file__).parent.parent / ".cache"

_AFTER_MIPLOSC = "Synthetic, drawn after the description in the MIPLOSC paper"
CREDITS = {
    "electricity": "Harries 1999; the normalised MOA version",
    "weather": "NOAA; Elwell and Polikar 2011 (GitHub vlosing/driftDatasets)",
    "insects_gradual": "Souza et al. 2020, USP DS repository",
    "rialto": "Losing et al. 2016; the first 20,000 rows",
    "airlines_partial": "Ikonomovska, from Data Expo 2009; a part",
    "hyperplane": _AFTER_MIPLOSC,
    "rbf": _AFTER_MIPLOSC,
    "sea": _AFTER_MIPLOSC,
    "sine": _AFTER_MIPLOSC,
    "occupancy": "Candanedo and Feldheim 2016, UCI Occupancy Detection",
    "machine_failure": "Matzka 2020, UCI AI4I; synthetic",
    "gas_sensors": "Vergara et al. 2012, UCI Gas Sensor Array Drift, batches 1 to 6",
}
NAMES = tuple(CREDITS)
FILES = tuple(f"streams/{name}.csv" for name in NAMES)

Results = TypeVar("Results", bound=NamedTuple)


class Stream(NamedTuple):
    """A data set as numbers. Text and classes are numbered in order of first appearance."""

    name: str
    x: np.ndarray
    y: np.ndarray
    categorical: np.ndarray

    @property
    def classes(self) -> int:
        return int(self.y.max()) + 1


def parser(description: str | None, needs: Sequence[str] = ("streams",)) -> argparse.ArgumentParser:
    """A command line with `--data DIR`, a folder that holds all that the benchmark `needs`."""
    arguments = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    arguments.add_argument(
        "--data",
        type=lambda text: _folder(text, needs),
        required=True,
        metavar="DIR",
        help="holds streams/ and twcdm/",
    )
    return arguments


def path(data: Path, name: str) -> Path:
    return data / "streams" / f"{name}.csv"


def load(data: Path, name: str) -> Stream:
    """One of `NAMES`."""
    with path(data, name).open(newline="") as file:
        return _numbered(name, list(csv.reader(file))[1:])


def load_arff(*files: Path) -> Stream:
    """The rows of plain ARFF files, one file after another."""
    lines = [line for file in files for line in file.read_text().partition("@data")[2].split()]
    return _numbered(files[0].stem, list(csv.reader(lines)))


def schedule(rows: int, warmup: int = WARMUP, delay: int = DELAY) -> Iterator[tuple[int, bool]]:
    """Each row's turn to be predicted (`False`) or learned (`True`), as in `streamproc evaluate`.

    The labels that follow the last prediction are left out.
    """
    for row in range(rows):
        yield row, False
        if row < warmup:
            yield row, True
        elif row - delay >= warmup:
            yield row - delay, True


def save(file: Path, results: NamedTuple) -> None:
    """Keep arrays and numbers. An interrupted run leaves no half-written `file`."""
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_suffix(".part.npz")
    np.savez_compressed(draft, **results._asdict())
    draft.replace(file)


def restore(file: Path, kind: type[Results]) -> Results:
    with np.load(file) as saved:
        return kind(**{name: array[()] for name, array in saved.items()})


def _folder(text: str, needs: Sequence[str]) -> Path:
    for name in needs:
        if not Path(text, name).exists():
            raise argparse.ArgumentTypeError(f"{text} has no {name}; see docs/accuracy.md")
    return Path(text)


def _numbered(name: str, rows: list[list[str]]) -> Stream:
    *features, labels = zip(*rows, strict=True)
    columns, categorical = zip(*map(_column, features), strict=True)
    return Stream(name, np.column_stack(columns), _codes(labels), np.array(categorical))


def _column(cells: tuple[str, ...]) -> tuple[np.ndarray, bool]:
    try:
        return np.array(cells, float), False
    except ValueError:
        return _codes(cells).astype(float), True


def _codes(cells: tuple[str, ...]) -> np.ndarray:
    codes: dict[str, int] = {}
    return np.array([codes.setdefault(cell, len(codes)) for cell in cells])
