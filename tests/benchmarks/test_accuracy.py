import re

import numpy as np
import pytest

from benchmarks import accuracy, peers, runs, streams
from benchmarks.markdown import replaced, shortfalls
from streamproc.evaluation.frames import evaluate


@pytest.fixture
def data(tmp_path, monkeypatch):
    """A folder with one stream, `slow`, whose class changes now and then."""
    monkeypatch.setattr(runs, "CACHE", tmp_path / "cache")
    random = np.random.default_rng(0)
    y = np.cumsum(random.random(2500) < 0.2) % 3
    rows = "".join(f"{random.normal(label):.3f},c{label}\n" for label in y)
    (tmp_path / "streams").mkdir()
    streams.path(tmp_path, "slow").write_text(f"x,label\n{rows}")
    return tmp_path


class LastLabel:
    def __init__(self, stream):
        self.labels, self.last = stream.y, peers.NO_ANSWER

    def predict(self, row):
        return self.last, 1.0

    def learn(self, row):
        self.last = self.labels[row]


def test_peers_get_each_label_when_our_models_do(data):
    stream = streams.load(data, "slow")
    answers = peers.run(peers.Peer("last label", "numpy", LastLabel), stream, "raw")
    ours = evaluate(streams.path(data, "slow"), "wait")
    assert np.mean((answers.label == stream.y)[streams.WARMUP :]) == ours.last_label_accuracy


@pytest.mark.parametrize("inputs", [peers.standardised, peers.with_context])
def test_peers_inputs_do_not_depend_on_later_rows(inputs):
    x = np.random.default_rng(0).normal(size=(200, 3))
    np.testing.assert_array_equal(inputs(x)[:120], inputs(x[:120]))


def test_peer_that_gives_no_answer_keeps_its_last_one():
    answers = peers.Answers(np.array([-1, 2, -1, -1, 0]), np.array([0, 0.6, 0, 0, 0.9]), 1.0)
    label, confidence, _ = answers.without_gaps()
    assert (label.tolist(), confidence.tolist()) == ([-1, 2, 2, 2, 0], [0, 0.6, 0.6, 0.6, 0.9])


def test_earlier_result_is_reused_only_on_request_and_for_the_same_learner(data, monkeypatch):
    seeds = []

    def counted(*arguments, seed, **options):
        seeds.append(seed)
        return evaluate(*arguments, seed=seed, **options)

    def measured(reuse):
        seeds.clear()
        command = runs.Runs(data, 2, reuse)
        assert command.stream("slow", "wait").accuracy == command.stream("slow", "wait").accuracy
        return seeds.copy()

    monkeypatch.setattr(runs, "evaluate", counted)
    assert [measured(False), measured(True), measured(False)] == [[0, 1], [], [0, 1]]
    monkeypatch.setattr(runs, "fingerprint", lambda model: "edited")
    assert measured(True) == [0, 1]


def test_page_has_every_table_filled_in():
    tables = re.findall(r"<!-- table: (\S+) -->\s+\|", accuracy.PAGE.read_text("utf-8"))
    assert sorted(tables) == sorted(accuracy.TABLES)


def test_rewriting_a_table_leaves_the_rest_of_the_page():
    def page(first):
        return f"A\n<!-- table: a -->{first}<!-- end -->\nB\n<!-- table: b -->old<!-- end -->"

    assert replaced(page("old"), "a", r"new \1") == page("\n\nnew \\1\n\n")
    with pytest.raises(SystemExit, match="table: c"):
        replaced(page("old"), "c", "new")


def test_every_shortfall_is_named():
    note = shortfalls("Ours", "theirs", {"sea": -0.01, "rbf": 3.0, "sine": -2.5})
    assert note == "- Ours is behind theirs on sea by 0.01; sine by 2.50."
