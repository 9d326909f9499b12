from collections import Counter, defaultdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamproc import snapshot
from streamproc.config import Settings
from streamproc.monitoring.report import LAST_LABEL, MAJORITY, PUBLISHED, combined
from streamproc.pipeline import Pipeline
from streamproc.rules import Rules
from streamproc.state.reset import reset_all
from tests.batches import answers, batch_of, learnable


@st.composite
def histories(draw):
    """Events, and labels for earlier ones: first labels, repeats and corrections."""
    records, events = [], 0
    for is_event, choice, name in draw(
        st.lists(st.tuples(st.booleans(), st.integers(0, 30), st.sampled_from("uvw")), max_size=80)
    ):
        if is_event or not events:
            records.append({"id": events, "stream": name, "x": choice})
            events += 1
        else:
            records.append((choice % events, name))
    return records


def pipeline(**settings):
    return Pipeline(Settings(**{"model": "wait", **settings}))


def rules(**settings):
    return Rules.of(Settings(**{"model": "wait", **settings}))


def recount(records, published, fading):
    """Each predictor's (labels, predictions, correct) by class, the plain way."""
    guesses, streams, truths, last, majority = {}, {}, {}, {}, None
    for record in records:
        if isinstance(record, dict):
            id, stream = record["id"], record["stream"]
            streams[id] = stream
            guesses[id] = {
                PUBLISHED: published[id],
                "model:wait": published[id],
                MAJORITY: majority,
                LAST_LABEL: last.get(stream, last.get(None)),
            }
            continue
        id, label = record
        if id not in truths:
            last[streams[id]] = last[None] = label
        truths[id] = label
        counts = Counter(truths.values())
        if counts[majority] < max(counts.values()):
            # A tie goes to the class that was seen first.
            seen = (each[1] for each in records if isinstance(each, tuple))
            majority = max(seen, key=counts.__getitem__)
    tallies = defaultdict(lambda: np.zeros(3))
    for age, (id, truth) in enumerate(reversed(truths.items())):
        for predictor, guess in guesses[id].items():
            tallies[predictor, truth] += np.array([1, 0, guess == truth]) * fading**age
            if guess:
                tallies[predictor, guess][1] += fading**age
    return {key: pytest.approx(tuple(tally), abs=1e-9) for key, tally in tallies.items()}


def tallies(scores):
    return {
        (predictor, name): tuple(tally)
        for predictor, score in scores.items()
        for name, tally in score.classes.items()
    }


@given(histories(), st.integers(1, 80))
def test_scores_and_baselines_agree_with_a_plain_recount(records, size):
    model = pipeline()
    published = [row[0] for row in answers(model, records, size)]
    report = model.report()
    assert tallies(report.overall) == recount(records, published, 1)
    assert tallies(report.recent) == recount(records, published, 0.999)


@given(histories(), st.integers(0, 80))
def test_report_is_the_same_after_a_snapshot(records, cut):
    whole, stopped = pipeline(), pipeline()
    answers(whole, records)
    answers(stopped, records[:cut])
    restored = Pipeline.restored(snapshot.loads(snapshot.dumps(stopped.state())))
    answers(restored, records[cut:])
    assert restored.report() == whole.report()


@given(histories(), histories())
def test_shards_add_up_by_the_names_of_their_classes(first, second):
    shards = pipeline(), pipeline()
    answers(shards[0], first)
    answers(shards[1], second)
    reports, sums = [shard.report() for shard in shards], defaultdict(lambda: np.zeros(3))
    for key, tally in (item for report in reports for item in tallies(report.overall).items()):
        sums[key] += tally
    assert tallies(combined(reports).overall) == {key: tuple(each) for key, each in sums.items()}


def test_recent_scores_stay_exact_when_their_weights_are_rescaled():
    model, size = pipeline(pause_learning=True), 2**16 + 500
    records = [each for id in range(size) for each in ({"id": id}, (id, "uv"[id % 3 == 0]))]
    model.process(batch_of([*records, (size - 600, "w")]))
    weights = 0.999 ** np.arange(size)
    recent = model.report().recent[PUBLISHED]
    assert recent.scored == pytest.approx(weights.sum())
    assert recent.classes["w"].actual == pytest.approx(weights[599])


def test_ratios_are_absent_without_labels_and_defined_with_one_class():
    model = pipeline()
    answers(model, [{"id": 1}])
    score = model.report().recent[PUBLISHED]
    assert (score.accuracy, score.balanced_accuracy, model.report().coverage) == (None, None, 0)
    answers(model, [(1, "ok"), {"id": 2}, (2, "ok"), {"id": 3}, {"id": 4}])
    score = model.report().overall[PUBLISHED]
    assert (score.accuracy, score.balanced_accuracy, model.report().coverage) == (0.5, 0.5, 0.5)


def test_new_shadow_is_scored_only_on_events_that_came_while_it_ran():
    model = pipeline()
    answers(model, learnable(0, 100))
    model.configure(rules(shadow_models="wait-osc"))
    answers(model, learnable(100, 200))
    scored = {name: score.scored for name, score in model.report().overall.items()}
    assert (scored[PUBLISHED], scored["model:wait"], scored["model:wait-osc"]) == (180, 180, 80)


def test_reset_of_the_models_forgets_their_scores_but_not_those_of_what_was_published():
    model = pipeline()
    answers(model, learnable(0, 100))
    model = reset_all(model, rules(model="wait-osc"))
    answers(model, learnable(100, 200))
    scored = {name: score.scored for name, score in model.report().overall.items()}
    assert (scored[PUBLISHED], scored["model:wait-osc"]) == (180, 80)


def test_warning_of_labels_that_come_at_once_ends_when_they_come_late():
    model = pipeline()
    answers(model, learnable(0, 1100, delay=0))
    assert model.labels_come_at_once
    answers(model, learnable(1100, 1500, delay=100))
    assert not model.labels_come_at_once
