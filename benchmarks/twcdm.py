"""`twcdm` beside the same method in plain scikit-learn: accuracy and CPU time on the paper's tasks.

A full run takes under a minute.
"""

import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np
from dtaidistance import dtw
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.tree import DecisionTreeClassifier

from benchmarks import streams
from benchmarks.markdown import table
from streamproc.config import Settings
from streamproc.evaluation.frames import Result, evaluate

WARMUP = 200
FILES = tuple(
    f"twcdm/{name}.arff" for name in ("s1", "s2", "s3", "s4", "s5", "s6", "weather", "elecNorm")
)


class Task(NamedTuple):
    """Parallel streams of one length."""

    name: str
    files: tuple[Path, ...]
    chunk: int = 100


@contextmanager
def tasks(data: Path) -> Iterator[list[Task]]:
    """The paper's seven. Each real set is cut in halves, which are temporary files."""
    source = data / "twcdm"
    pairs = [Task(f"s1-s{n}", (source / "s1.arff", source / f"s{n}.arff")) for n in range(2, 7)]
    with tempfile.TemporaryDirectory() as folder:
        weather = Task("weather", _halves(source / "weather.arff", Path(folder)), chunk=365)
        yield [*pairs, weather, Task("elecNorm", _halves(source / "elecNorm.arff", Path(folder)))]


def six_streams(data: Path) -> Task:
    """All the synthetic streams at once, which the paper leaves to future work."""
    return Task("s1 to s6", tuple(data / file for file in FILES[:6]))


def _halves(file: Path, folder: Path) -> tuple[Path, Path]:
    header, mark, body = file.read_text().partition("@data")
    rows = body.split()
    half = len(rows) // 2
    first, second = folder / f"{file.stem}-1.arff", folder / f"{file.stem}-2.arff"
    first.write_text("\n".join([header + mark, *rows[:half], ""]))
    second.write_text("\n".join([header + mark, *rows[half : 2 * half], ""]))
    return first, second


def run(task: Task, model: str = "twcdm", seed: int = 0, delay: int = 0, **options) -> Result:
    """`streamproc evaluate FILE FILE --warmup 200 --delay DELAY`, with `twcdm`'s options."""
    settings = Settings(models={"twcdm": {"chunk": task.chunk, **options}})
    return evaluate(task.files, model, seed=seed, settings=settings, warmup=WARMUP, delay=delay)


def region(own: np.ndarray, other: np.ndarray) -> list[int]:
    """The points of `own` that the warping path matches to a shared point of `other`."""
    path = dtw.warping_path_fast(own, other)
    matches = Counter(match for _, match in path)
    return sorted({point for point, match in path if matches[match] > 1})


def reference(x: np.ndarray, y: np.ndarray, chunk: int = 100, weight: float = 0.5) -> np.ndarray:
    """The predictions for two streams whose labels come at once. Arrays are by stream and row."""
    classes = np.eye(y.max() + 1)
    served, base, trees = np.full(y.shape, -1), None, [None, None]
    augment = [False, False]
    for start in range(0, y.shape[1], chunk):
        rows, labels = x[:, start : start + chunk], y[:, start : start + chunk]
        answers = served[:, start : start + chunk]
        for stream, tree in enumerate(trees if base else ()):
            plain = base.predict_proba(rows[stream]) @ classes[base.classes_]
            helped = plain + weight * classes[tree.predict(rows[stream])]
            answers[stream] = (helped if augment[stream] else plain).argmax(axis=1)
            hits = [np.sum(scores.argmax(axis=1) == labels[stream]) for scores in (plain, helped)]
            augment[stream] = hits[1] > hits[0]
        curves = (answers == labels).cumsum(axis=1) / np.arange(1, labels.shape[1] + 1)
        base = GradientBoostingClassifier(random_state=0).fit(np.vstack(rows), labels.ravel())
        for stream in range(2):
            drifted = region(curves[stream], curves[1 - stream])
            drifted = drifted if len(drifted) >= chunk // 2 else slice(None)
            tree = DecisionTreeClassifier(random_state=0)
            trees[stream] = tree.fit(rows[stream, drifted], labels[stream, drifted])
    return served


def _measure(task: Task) -> list[float]:
    ours = run(task)
    pair = streams.load_arff(*task.files)
    x, y = pair.x.reshape(2, -1, pair.x.shape[1]), pair.y.reshape(2, -1)
    start = time.process_time()
    hits = reference(x, y, task.chunk) == y
    cost = (time.process_time() - start) / y.size * 1e6
    return [100 * ours.accuracy, 100 * hits[:, task.chunk :].mean(), ours.cpu_us_per_event, cost]


def main() -> None:
    with tasks(streams.parser(__doc__, FILES).parse_args().data) as paper_tasks:
        measured = {task.name: _measure(task) for task in paper_tasks}
    rows = [
        [name, ours, theirs, f"{fast:.1f}", f"{slow:.0f}", f"{slow / fast:.1f}"]
        for name, (ours, theirs, fast, slow) in measured.items()
    ]
    ratio = geometric_mean(slow / fast for *_, fast, slow in measured.values())
    head = ["Task", "`twcdm`, %", "scikit-learn, %", "`twcdm`, µs", "scikit-learn, µs"]
    last = ["**Geometric mean**", "", "", "", "", f"**{ratio:.1f}**"]
    print(table([*head, "Times as fast"], [*rows, last]))


if __name__ == "__main__":
    main()
