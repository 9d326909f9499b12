import csv
import json
import os
import pty
import random
import subprocess
import sys
from contextlib import suppress
from html.parser import HTMLParser

import pytest
from sklearn import metrics
from typer.testing import CliRunner

import streamproc
from streamproc import snapshot
from streamproc.cli import app
from streamproc.errors import StreamprocError
from streamproc.pipeline import Pipeline
from tests.files.tables import as_csv, machines, saved

ROWS = machines(700)
SHORT = ["--warmup", 100, "--delay", 50]


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    saved(tmp_path / "wear.csv", as_csv(ROWS))


def evaluate(*arguments, file="wear.csv"):
    line = ["evaluate", file, "--model", "wait", *map(str, arguments)]
    return CliRunner().invoke(app, line, catch_exceptions=False)


def written(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def renamed(tmp_path, *names):
    classes = dict(zip(["ok", "dull", "worn"], names, strict=True))
    saved(tmp_path / "wear.csv", as_csv([row | {"label": classes[row["label"]]} for row in ROWS]))


def test_json_is_a_line_for_each_model_and_notes_stay_out_of_it():
    result = evaluate("--model", "miplosc", "--json")
    wait, miplosc = map(json.loads, result.stdout.splitlines())
    assert (wait["model"], miplosc["model"], wait["events"]) == ("wait", "miplosc", 200)
    assert all(0 < wait[name] <= 1 for name in ("accuracy", "balanced_accuracy", "macro_f1"))
    assert wait["cpu_us_per_event"] > 0
    assert wait["classes"]["worn"].keys() == {"events", "recall", "precision"}
    assert "lower --delay" in result.stderr


def test_predictions_have_a_row_for_each_row_and_give_the_printed_scores(tmp_path):
    figures = json.loads(evaluate(*SHORT, "--json", "--predictions", "out.csv").stdout)
    rows = written(tmp_path / "out.csv")
    assert [row["label"] for row in rows] == [row["label"] for row in ROWS]
    assert [row["scored"] for row in rows] == ["0"] * 100 + ["1"] * 600
    assert rows[0]["prediction"] == ""
    pairs = [[row[name] for row in rows[100:]] for name in ("label", "prediction")]
    assert figures["accuracy"] == pytest.approx(metrics.accuracy_score(*pairs))
    assert figures["macro_f1"] == pytest.approx(metrics.f1_score(*pairs, average="macro"))


def test_formula_stays_text_in_predictions_and_a_negative_class_stays_itself(tmp_path):
    renamed(tmp_path, "=HYPERLINK(1)", "-1", "a;=1")
    result = evaluate("--predictions", "out.csv")
    classes = {row["prediction"] for row in written(tmp_path / "out.csv")}
    assert classes == {"", "'=HYPERLINK(1)", "-1", "a;=1"}
    assert "apostrophe" in result.stderr


def test_table_shows_recall_and_precision_and_no_control_code(tmp_path):
    renamed(tmp_path, "\x1b[2Jok", "[bold]dull", "worn")
    worn = json.loads(evaluate("--json").stdout)["classes"]["worn"]
    shown = evaluate().stdout
    line = f"worn {worn['events']} {worn['recall']:.1%} {worn['precision']:.1%}"
    assert line.split() in map(str.split, shown.splitlines())
    assert "[bold]dull" in shown
    assert "\\x1b[2Jok" in shown


def test_saved_model_has_learned_every_label(tmp_path):
    evaluate(*SHORT, "--shards", 2, "--save", "model")
    shards = list(map(Pipeline.restored, snapshot.load(tmp_path / "model")[0]))
    assert len(shards) == 2
    assert all(shard.models["wait"].learned > len(ROWS) / 3 for shard in shards)
    assert sum(shard.models["wait"].learned for shard in shards) == len(ROWS)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--model", "miplosc", "--predictions", "out.csv"], "--predictions takes one --model"),
        (["--predictions", "wear.csv"], "named twice"),
        (["--report", "nowhere/out.html"], "a folder that exists"),
        (["--delay", 5, "--time", "rpm", "--label-time", "rpm"], "not both"),
        (["--predictions", "out.csv", "--label", "load"], "is continuous"),
    ],
)
def test_refusal_leaves_every_file_as_it_was(tmp_path, arguments, cause):
    saved(tmp_path / "out.csv", "earlier")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(StreamprocError, match=cause):
        evaluate(*arguments)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.words = [], set(), []
        self.feed(path.read_text(encoding="utf-8"))
        self.text = " ".join(self.words)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.attributes |= dict(attrs).keys()

    def handle_data(self, data):
        self.words += data.split()


def test_report_gives_what_separate_runs_would(tmp_path):
    evaluate(*SHORT, "--model", "miplosc", "--report", "out.html")
    page = Page(tmp_path / "out.html")

    def run(**options):
        return streamproc.evaluate("wear.csv", "wait", **{"warmup": 100, "delay": 50, **options})

    late, prompt, four, twelve = run(), run(delay=0), run(shards=4), run(shards=12)
    assert f"wait {prompt.accuracy:.1%} {late.accuracy:.1%}" in page.text
    assert f"wait {late.accuracy:.1%} {four.accuracy:.1%} {twelve.accuracy:.1%}" in page.text
    pairs = late.labels[100:], late.predictions[100:]
    for name, counts in zip(["dull", "ok", "worn"], metrics.confusion_matrix(*pairs), strict=True):
        assert " ".join([name, *map(str, counts)]) in page.text
    assert "beats both baselines" in page.text
    assert page.tags.count("svg") == 2
    assert "miplosc, with no delay" in page.text


def test_report_loads_nothing_and_names_stay_text(tmp_path):
    names = "<script>alert(1)</script>", '"><img src=x onerror=alert(1)>', "{{ 7*7 }}"
    renamed(tmp_path, *names)
    (tmp_path / "wear.csv").rename("<iframe>.csv")
    evaluate(*SHORT, "--report", "out.html", file="<iframe>.csv")
    page = Page(tmp_path / "out.html")
    assert not {"script", "img", "iframe", "link"} & {*page.tags}
    assert not {"src", "href", "onerror"} & page.attributes
    assert all(name in page.text for name in names)


def test_report_says_when_rare_failures_are_never_caught(tmp_path):
    rows = [{"x": 1, "label": "fine" if row % 30 else "failure"} for row in range(700)]
    saved(tmp_path / "wear.csv", as_csv(rows))
    evaluate(*SHORT, "--report", "out.html")
    text = Page(tmp_path / "out.html").text
    assert "No model does better than predicting the majority class" in text
    assert "failure (0.0% of 20)" in text
    assert "a rare class counts" in text


@pytest.mark.parametrize("flags", [[], ["--balance"]])
def test_report_claims_no_win_and_no_rare_class_on_coin_flips(tmp_path, flags):
    texts = []
    for coin in map(random.Random, range(4, 10)):
        rows = [{"x": coin.random(), "label": coin.choice("ab")} for _ in range(500)]
        saved(tmp_path / "wear.csv", as_csv(rows))
        evaluate(*SHORT, *flags, "--report", "out.html")
        texts.append(Page(tmp_path / "out.html").text)
    assert any("no more than chance" in text for text in texts)
    assert not any("beats both" in text or "a rare class counts" in text for text in texts)


@pytest.mark.parametrize(("size", "expected"), [(5, "No row was scored"), (600, "(10 others)")])
def test_report_copes_with_few_rows_and_many_classes(tmp_path, size, expected):
    saved(tmp_path / "wear.csv", as_csv([{"x": i % 30, "label": i % 30} for i in range(size)]))
    evaluate("--report", "out.html")
    assert expected in Page(tmp_path / "out.html").text


def test_terminal_gets_a_progress_bar_while_standard_output_stays_json():
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "streamproc", "evaluate", "wear.csv", "--model=wait", "--json"]
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=theirs, env=environment) as child:
        os.close(theirs)
        shown = b""
        with suppress(OSError):  # This is how a terminal ends on Linux.
            while more := os.read(ours, 4096):
                shown += more
        os.close(ours)
        assert json.load(child.stdout)["rows"] == 700
    assert b"700 rows" in shown
    assert b"100%" in shown


def test_help_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "streamproc", "evaluate", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"numpy", "numba", "sklearn", "river", "duckdb", "confluent_kafka"}
