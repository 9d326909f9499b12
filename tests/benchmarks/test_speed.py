"""The speed benchmark is too slow to run here. These keep it in step with what it measures."""

import re
from contextlib import nullcontext
from pkgutil import resolve_name
from types import SimpleNamespace

import numpy as np

from benchmarks import speed
from benchmarks.worker import parts, worker_job
from benchmarks.worker.bench import Bench
from benchmarks.worker.jobs import Cost
from benchmarks.worker.traffic import Size, generated


def test_the_page_has_one_place_for_each_part():
    assert sorted(re.findall(r"<!-- table: (.+) -->", speed.PAGE.read_text())) == sorted(
        speed.PARTS
    )


def test_every_timed_stage_names_functions_that_exist():
    for paths in worker_job.STAGES.values():
        assert all(callable(resolve_name(f"streamproc.{path}")) for path in paths)


def test_each_label_comes_its_delay_after_its_event_with_its_strangers():
    messages = generated(Size(events=3, delay=2, strangers=1)).messages()
    order = " ".join(f"{'label' if is_label else 'event'}:{key}" for is_label, key, _ in messages)
    assert order == "event:0 event:1 event:2 label:0 label:0-0 label:1 label:0-1 label:2 label:0-2"


def test_the_sizing_recovers_the_unit_costs_behind_its_measurements():
    class Linear(Bench):
        def costs(self, size, models):
            offers = 0 if size.copartitioned else size.shards - 1
            waiting = size.delay if size.delay == size.events else 0
            megabytes = 200 + 512 * waiting / 2**20
            return [Cost(13 + 2 * size.strangers + 0.25 * offers, {}, megabytes)]

    _, *rows = parts.sizing(Linear("", models=["miplosc"]))
    measured, projected = [13, 2, 0.25, 13, 200, 512], [19, 3.7, 28.6, 350_000]
    assert [round(value, 2 if value < 1 else 1) for _, value in rows] == measured + projected


def test_the_headline_is_the_geometric_mean_over_the_data_sets(monkeypatch, tmp_path):
    ours = iter([9.0, 10.0, 30.0, 20.0, 21.0, 5.0, 40.0, 40.0, 40.0])  # Three runs of each.
    theirs = iter([90.0, 120.0, 160.0])
    stream = SimpleNamespace(name="recorded", x=np.zeros((5, 2)), y=np.zeros(5))
    monkeypatch.setattr(parts.streams, "load", lambda *_: stream)
    monkeypatch.setattr(parts, "backlog", lambda *_: nullcontext())
    monkeypatch.setattr(parts.jobs, "worker", lambda *_: Cost(next(ours), {}, 0))
    monkeypatch.setattr(parts.jobs, "quix", lambda *_: Cost(next(theirs), {}, 0))
    table = Bench("", tmp_path, ["miplosc"], scale=0.001).table(parts.quix)
    assert table.endswith("| **Geometric mean** |  | `miplosc` | 20.0 | bagging | 120.0 | 6.0 |")
