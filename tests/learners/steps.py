"""Made-up streams as steps, and a driver that feeds them to a learner as a pipeline would."""

from itertools import pairwise

import numpy as np

from streamproc.steps import PREDICT, Shape, Steps


def blobs(rows, width=4, classes=3, spread=1.0, seed=0):
    """Rows around one centre a class, and their labels."""
    random = np.random.default_rng(seed)
    centres = random.normal(scale=2, size=(classes, width))
    y = np.concatenate([np.arange(classes), random.integers(classes, size=rows)])[:rows]
    return centres[y] + random.normal(scale=spread, size=(rows, width)), y


def delayed(x, y, delay=50, warmup=100, streams=1):
    """Steps that predict each row and learn it `delay` rows later, or at once during warm-up."""
    rows = np.arange(len(y))
    released = np.where(rows < warmup, rows, rows + delay)
    order = np.argsort(np.concatenate([2 * rows, 2 * released + 1]), kind="stable")
    row = np.tile(rows, 2)[order]
    label = np.concatenate([np.full(len(y), PREDICT), y])[order]
    columns = (label, row % (delay + 1), row % streams)
    return Steps(*(column.astype(np.int32) for column in columns), np.asarray(x, float)[row])


def take(steps, rows):
    return Steps(*(np.ascontiguousarray(column[rows]) for column in steps))


def drive(learner, steps, *, start=0, stop=None, cuts=(), reserve=0, categorical=()):
    """Run `steps[start:stop]`, growing the shape just in time. Gives the probabilities.

    A class that was unknown at a step has probability 0 there. `categorical` lists columns.
    """
    stop = len(steps.label) if stop is None else stop
    width = steps.x.shape[1]
    flags = np.isin(np.arange(width), categorical)
    classes = np.maximum.accumulate(steps.label) + 1
    in_use = np.where(np.isnan(steps.x), 0, np.arange(1, width + 1)).max(axis=1, initial=0)
    widths = np.maximum.accumulate(in_use)
    streams, slots = (np.maximum.accumulate(each) + 1 for each in (steps.stream, steps.slot))
    changes = np.flatnonzero(np.diff(classes) | np.diff(widths)) + 1
    edges = sorted({start, stop, *(int(cut) for cut in (*changes, *cuts) if start < cut < stop)})

    answers = [np.zeros((0, classes[-1]), np.float32)]
    for first, end in pairwise(edges):
        room = int(streams[end - 1]) + reserve, int(slots[end - 1]) + reserve
        shape = Shape(flags[: widths[first]], int(classes[first]), *room)
        learner.grow(shape)
        batch = take(steps._replace(x=steps.x[:, : shape.width]), slice(first, end))
        answer = learner.run(batch)
        assert answer.dtype == np.float32
        assert answer.shape == (np.sum(batch.label == PREDICT), shape.classes)
        answers.append(np.pad(answer, [(0, 0), (0, classes[-1] - shape.classes)]))
    return np.concatenate(answers)


def accuracy(probabilities, y, since=0):
    return np.mean(probabilities[since:].argmax(axis=1) == y[since:])
