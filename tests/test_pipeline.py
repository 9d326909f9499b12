import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamproc import limits, snapshot
from streamproc.config import Settings
from streamproc.errors import StreamprocError
from streamproc.pipeline import Pipeline
from streamproc.rules import Rules
from streamproc.state import reset
from streamproc.state.transfer import absorb
from tests.batches import answers, batch_of, learnable

IDS = st.integers(0, 25)
VALUES = st.one_of(st.none(), st.integers(-3, 3), st.sampled_from(["on", "off", "ERR", 1e308]))
EVENTS = st.fixed_dictionaries(
    {"id": IDS}, optional={"stream": st.sampled_from("pq"), **dict.fromkeys("abcd", VALUES)}
)
RECORDS = st.lists(st.one_of(EVENTS, st.tuples(IDS, st.sampled_from("uvwx"))), max_size=60)


def pipeline(**settings):
    return Pipeline(Settings(**{"model": "wait", **settings}))


def rules(**settings):
    return Rules.of(Settings(**{"model": "wait", **settings}))


def accuracy(rows, records):
    truth = ["high" if record["x"] > 0 else "low" for record in records if isinstance(record, dict)]
    return np.mean([row[0] == label for row, label in zip(rows, truth, strict=True)])


@given(RECORDS, st.integers(1, 20))
def test_batching_changes_nothing_as_features_and_classes_appear(records, size):
    whole, cut = pipeline(), pipeline()
    assert answers(cut, records, size) == answers(whole, records)
    assert cut.vocabulary.columns == whole.vocabulary.columns
    assert cut.vocabulary.unreadable == whole.vocabulary.unreadable


@given(RECORDS, st.integers(0, 60))
def test_pipeline_goes_on_from_its_snapshot_as_if_it_never_stopped(records, cut):
    stopped = pipeline()
    before = answers(stopped, records[:cut])
    restored = Pipeline.restored(snapshot.loads(snapshot.dumps(stopped.state())))
    assert before + answers(restored, records[cut:]) == answers(pipeline(), records)


@given(RECORDS, RECORDS)
def test_later_records_change_no_earlier_prediction(records, later):
    earlier = answers(pipeline(), records)
    assert answers(pipeline(), records + later)[: len(earlier)] == earlier


def test_prediction_lists_only_the_classes_learned_before_it():
    records = [{"id": 1}, (9, "unmatched"), {"id": 2}, (1, "ok"), {"id": 3}, (2, "worn"), {"id": 4}]
    rows = answers(pipeline(), records)
    assert [list(row[1]) for row in rows] == [[], [], ["ok"], ["ok", "worn"]]
    assert [(row[0], row[2]) for row in rows[:3]] == [(None, 0), (None, 0), ("ok", 1)]


def test_redelivery_with_its_fields_in_another_order_is_not_predicted_again():
    model = pipeline()
    assert len(answers(model, [{"id": 1, "a": 1, "b": 2, "c": "on"}])) == 1
    assert answers(model, [{"c": "on", "b": 2.0, "a": 1, "d": None, "id": 1}]) == []
    assert len(answers(model, [{"id": 1, "a": 2, "b": 1, "c": "on"}])) == 1
    assert len(answers(model, [{"id": 1, "a": 2, "b": 1, "c": "off"}])) == 1


def test_features_take_columns_in_order_of_arrival_and_then_of_name():
    model = pipeline()
    answers(model, [{"id": 1, "z": 1, "m": "on", "a": None}, {"id": 2, "b": 1, "a": 1}])
    assert [column.field for column in model.vocabulary.columns] == ["m", "z", "a", "b"]


def test_text_in_a_numeric_field_is_missing_and_counted():
    model = pipeline()
    answers(model, [{"id": 1, "t": 21.5}, {"id": 2, "t": "ERR"}, {"id": 3, "t": "ERR"}])
    assert (model.shape.width, model.vocabulary.unreadable) == (1, {"t": 2})


def test_sensor_whose_first_reading_is_an_error_is_still_learned():
    model, records = pipeline(), list(learnable(0, 1000))
    answers(model, [{"id": "first", "x": "ERR"}])
    assert accuracy(answers(model, records), records) > 0.85


def test_categories_past_the_bound_are_still_predicted():
    events = [{"id": id, "serial": f"s{id}"} for id in range(limits.CATEGORIES + 50)]
    model = pipeline()
    assert len(answers(model, events)) == len(events)
    assert np.nanmax(model.join.arrays.rows) == limits.CATEGORIES - 1


def test_changed_hyperparameter_is_refused_by_name():
    model = pipeline(model="miplosc")
    with pytest.raises(StreamprocError, match=r"models\.miplosc\.corrections.*reset --model-only"):
        model.configure(rules(model="miplosc", models={"miplosc": {"corrections": False}}))


@pytest.mark.parametrize("change", [{"features": {"exclude": "y"}}, {"labels": {"label": "ok"}}])
def test_mapping_may_be_mended_only_until_something_is_learned_under_it(change):
    pipeline().configure(rules(**change))
    model = pipeline()
    answers(model, learnable(0, 50))
    with pytest.raises(StreamprocError, match=rf"`{next(iter(change))}\..*reset --model-only"):
        model.configure(rules(**change))


def test_model_that_is_set_aside_comes_back_with_what_it_learned():
    model, later = pipeline(), list(learnable(600, 620))
    answers(model, learnable(0, 500))
    model.configure(rules(model="wait-osc"))
    answers(model, learnable(500, 600))
    model = Pipeline.restored(snapshot.loads(snapshot.dumps(model.state())))
    model.configure(rules())
    rows = answers(model, later)
    assert (rows[0][2], rows[-1][2]) == (480, 499)
    assert accuracy(rows, later) > 0.85


def test_reset_forgets_the_model_and_keeps_the_waiting_events():
    model = pipeline()
    answers(model, learnable(0, 100))
    model = reset.reset_all(model, rules(features={"exclude": "y"}))
    rows = answers(model, [{"id": "a"}, (99, "new"), {"id": "b"}])
    assert rows == [(None, {}, 0), ("new", {"new": 1.0}, 1)]


def test_reset_for_one_models_hyperparameters_spares_the_others():
    model = pipeline(shadow_models=["miplosc"])
    answers(model, learnable(0, 100))
    changed = rules(shadow_models=["miplosc"], models={"miplosc": {"trees": 3}})
    assert reset.retuned(model, changed) == {"miplosc"}
    reset.reset_only(model, {"miplosc"}, changed)
    answers(model, learnable(100, 110))
    scored = {name: score.scored for name, score in model.report().overall.items()}
    assert (scored["model:wait"], scored.get("model:miplosc", 0)) == (90, 0)
    assert [each.learned for each in model.models.values()] == [90, 10]


def test_reset_under_a_mended_mapping_frees_full_tables_and_keeps_the_counts(monkeypatch):
    monkeypatch.setattr(limits, "FEATURES", 4)
    monkeypatch.setattr(limits, "CLASSES", 3)
    model = pipeline()
    junk = {f"junk.{index}": 1.0 for index in range(3)}
    answers(model, [{"id": "old", "x": 1.0, **junk}, *((n, f"class {n}") for n in range(3))])
    model = reset.reset_all(model, rules(features={"exclude": "junk"}))
    rows = answers(model, [("old", "ok"), {"id": "new", "x": 2.0, "y": 3.0}])
    assert rows == [("ok", {"ok": 1.0}, 1)]
    assert [column.field for column in model.vocabulary.columns] == ["x", "y"]
    assert (model.join.arrivals, model.join.waiting) == (2, 1)


@given(RECORDS)
def test_adopted_events_wait_with_the_same_values(records):
    old, new = pipeline(), pipeline()
    answers(old, records)
    absorb(new, old)

    def waiting(model):
        events = model.vocabulary.decode(*model.join.events_in(model.join.teachable_slots()))
        cells = {
            (row, name, value)
            for name, column in events.texts.items()
            for row, value in enumerate(column.texts())
            if value
        }
        for row, column in np.argwhere(~np.isnan(events.numbers)).tolist():
            cells.add((row, events.fields[column], events.numbers[row, column]))
        return events.keys.tolist(), events.streams.texts(), cells

    assert waiting(new) == waiting(old)


def test_stored_rules_that_lack_a_later_hyperparameter_still_fit():
    model = pipeline(model="miplosc")
    stored = model.rules.model_dump()
    del stored["options"]["miplosc"]["neighbours"], stored["max_state"]
    model.configure(Rules.model_validate(stored))
    assert model.rules == rules(model="miplosc")


@pytest.mark.parametrize("method", ["run", "grow", "state"])
def test_shadow_that_raises_is_set_aside_and_changes_no_prediction(method):
    model, records = pipeline(shadow_models=["wait-osc"]), list(learnable(0, 300))
    rows = answers(model, records[:10])
    setattr(model.models["wait-osc"].learner, method, lambda *_: 1 / 0)
    model.state()
    outcome = model.process(batch_of(records[10:100]))
    assert [each.model for each in outcome.predictions] == ["wait"]
    assert any("'wait-osc' is set aside" in notice for notice in outcome.notices)
    model = snapshot.restored(snapshot.loads(snapshot.dumps(model.state())))
    expected = answers(pipeline(), records)
    later = answers(model, records[100:])
    assert (rows, later) == (expected[: len(rows)], expected[-len(later) :])


def test_dropped_events_and_discarded_labels_are_told_with_count_and_cause():
    model = pipeline(max_pending=16)
    [notice] = model.process(batch_of([{"id": id} for id in range(17)])).notices
    assert "2 events have been dropped" in notice
    assert "`max_pending` lets only 16 wait" in notice
    strays = batch_of([(f"stray {id}", "ok") for id in range(100_003)])._replace(caught_up=True)
    [notice] = model.process(strays).notices
    assert notice.startswith("3 labels have been discarded, since no event")
