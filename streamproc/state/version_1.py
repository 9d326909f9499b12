"""From the parts' first versions, which release 0.1.0 wrote, to their second."""

import re
from collections.abc import Container, Mapping
from typing import Any

import numpy as np

from streamproc.arrays import Array, State, from_array, prefixed, section, to_array

_USAGE = np.dtype(
    [
        ("count", "i8"),
        ("first", "i8"),
        ("last", "i8"),
        ("tag", "u8"),
        ("in_burst", "?"),
        ("in_crowd", "?"),
    ]
)
_BY_SLOT = r"waiting\..*|.*\.(ballots|guesses|pseudo_label)|adapter\.predicted|preparer\.filled"
_OTHER = "(other)"


def rules(stored: dict[str, Any]) -> dict[str, Any]:
    """An event that named no stream belonged to its partition's."""
    return stored | {"features": {"stream": ["@partition"], **stored["features"]}}


def class_names(names: list[str]) -> list[str]:
    """`True` and `TRUE` are now read as `true`. One keeps its spelling if another has that name."""
    renamed: list[str] = []
    for name in names:
        renamed.append(name if _lowered(name) in (*names, *renamed) else _lowered(name))
    return renamed


def entry(content: Mapping[str, Array], labels: Container[str]) -> State:
    """A batch in the journal of a shard that knows `labels`. It ages no held label."""
    names = from_array(content["names"])
    names["classes"] = [name if name in labels else _lowered(name) for name in names["classes"]]
    predicted = np.arange(len(content["events.times"])) < len(content["served"])
    return {
        **content,
        "names": to_array(names),
        "predicted": predicted,
        "caught_up": np.array([False]),
    }


def pipeline(state: State) -> State:
    about, names = from_array(state["about"]), from_array(state["vocabulary.names"])
    slots, width = state["join.rows"].shape
    renamed = dict(zip(names["labels"], class_names(names["labels"]), strict=True))
    names["labels"] = [*renamed.values()]
    state = state | {"vocabulary.names": to_array(names)}
    for index, model in enumerate(about["models"]):
        own = section(f"model{index}.learner", state)
        model.append(_part_of(own))
        own, shape = fitted(own, len(state[f"model{index}.balancer.labels"]), slots)
        state = {
            name: each
            for name, each in state.items()
            if not name.startswith(f"model{index}.learner.")
        }
        state |= prefixed(f"model{index}.learner", used(own, model[1]))
        state[f"model{index}.shape"] = np.array(shape)

    # A reset or an import could leave these behind the rest.
    labels = max(
        len(state[f"monitor.{name}"]) for name in ("drift.by_class", "scores.baselines.labels")
    )
    labels = max(labels, state["monitor.scores.tallies"].shape[1])
    for name, axis, size, fill in (
        ("drift.by_class", 0, labels, 0),
        ("scores.baselines.labels", 0, labels, 0),
        ("scores.tallies", 1, labels, 0),
        ("scores.baselines.last_by_stream", 0, about["streams"], -1),
        ("scores.events", 0, slots, 0),
        ("scores.guesses", 0, slots, -2),
    ):
        state[f"monitor.{name}"] = _of_size(state[f"monitor.{name}"], axis, size, fill)

    none = {"room": 0, "on_sight": 0, "squeezed": 0, "turns": 0, "passed_over": 0, "taken": 0}
    size = sum(array.nbytes for array in state.values())
    upkeep = {"records": 0, "columns": none, "classes": none, "measured_at": []}
    upkeep |= {"passed_over": {}, "retired": {}}
    upkeep |= {"least_budget": size * 3 // 2 + 2**28, "costs": [[0, 1], [0, 1], [0, 1], 1]}
    about |= {
        "rules": rules(about["rules"]),
        "classes": [renamed[name] for name in about["classes"]],
        "is_warm": False,
        "bounds": [about["rules"]["label_timeout_ms"], about["rules"]["max_pending"], 100_000],
        "upkeep": upkeep,
    }
    return state | prefixed("error_codes", error_codes(width)) | {"about": to_array(about)}


def error_codes(width: int) -> State:
    """The first version of a part that was not there."""
    column = [("count", "i8"), ("hashes", "u8"), ("distinct", "i8"), ("low", "f8"), ("high", "f8")]
    return {
        "columns": np.zeros(width, column),
        "extremes": np.full((width, 2, 3), np.inf),
        "repeats": np.zeros((width, 2, 3), np.int64),
        "codes": np.full((width, 4), np.nan),
        "counts": np.zeros((width, 4), np.int64),
        "masked": np.zeros(width, np.int64),
    }


def fitted(learner: State, classes: int, slots: int) -> tuple[State, list[int]]:
    """A learner with no more than so many slots, and its columns, classes, streams and slots."""
    by_slot = {name: each for name, each in learner.items() if re.fullmatch(_BY_SLOT, name)}
    slots = min(slots, max(map(len, by_slot.values())))
    learner = learner | {name: each[:slots] for name, each in by_slot.items()}
    if "pool.x" in learner:
        streams, width = len(learner["adapter.roster.seat"]), learner["pool.x"].shape[1]
    else:
        streams, width = next(
            each for name, each in learner.items() if name.endswith("scaler.last")
        ).shape
    return learner, [width, classes, streams, slots]


def used(learner: State, options: dict[str, Any]) -> State:
    """Without the members of `blend` that are switched off."""
    return _without(
        learner, "|".join(rf"members\.{name}\..*" for name in options.get("without", ()))
    )


def vocabulary(state: State) -> State:
    """Every name counts as having been in use for long. A stream's tag is its number, as it was."""
    names = from_array(state["names"])
    now = 100_000 if names["columns"] else 0

    def usage(count: int) -> Array:
        table = np.zeros(count, _USAGE)
        table["count"], table["last"], table["tag"] = 10, now, np.arange(count)
        return table

    del names["late_cells"]
    names["labels"] = [*dict.fromkeys([*names["labels"], _OTHER])]
    levels = sum(map(len, names["categories"].values()))
    names["categories"] = {field: [own, now, 1023] for field, own in names["categories"].items()}
    return {
        "names": to_array(names | {"now": [now] * 3, "retired": [{}] * 3}),
        "levels": usage(levels),
        "sightings": np.zeros(2**14, np.int32),
        **{kind: usage(len(names[kind])) for kind in ("columns", "streams", "labels")},
    }


def join(state: State) -> State:
    counts = _extended(state["counts"], [*state["counts"].dtype.descr, ("labels_discarded", "i8")])
    held = _extended(state["held"], [("arrival", "i8"), *state["held"].dtype.descr])
    buckets, total = state["held_by_id.buckets"], int(counts["labels_held"][0])
    held["arrival"] = counts["events_predicted"]
    held["label"][~np.isin(np.arange(len(held)), buckets)] = -1
    events = state["events"].copy()
    events["label"][state["queues.links"]["queue"] != 2] = -1
    new: State = {
        "events": events,
        "counts": counts,
        "held.labels": held,
        "held.by_id.keys": state["held_by_id.keys"],
        "held.by_id.buckets": buckets,
        "held.oldest": np.array([max(total - len(held), 0)]),
        "held.settled": np.zeros(1, np.int64),
        "held.settled_at": state["clock.now"].copy(),
        "history.by_id.keys": np.zeros((0, 1), np.uint64),
        "history.by_content.keys": np.zeros((0, 1), np.uint64),
        "history.label": np.zeros(0, np.int16),
        "history.total": np.zeros(1, np.int64),
        "thinning.ages": np.zeros(640),
        "thinning.usual_wait": np.full(1, np.inf),
        "thinning.cutoff": np.full(2, 1280),
    }
    return _without(state, r"admitted|held|held_by_id\..*") | new


def monitor(state: State) -> State:
    return _without(state, r"drift\.changed")


def blend(state: State) -> State:
    scratch = [
        r"layout\..*|encoder\.(filled|z)|combiner\.(variance|terms|share|chances|slope|gain)",
        r"members\.\w+\.(sources|inputs|error|places|distances|nearest|voters|matches|odds)",
        r".*booster\.(work\..*|refit\.table\.categorical)",
    ]
    return _without(state, "|".join(scratch))


def miplosc(state: State) -> State:
    return _without(state, r"stage\.\w+\.distance")


def twcdm(state: State) -> State:
    """Where wide rows had cost it seats, some arrays kept their room."""
    scratch = r"booster\.(work\..*|refit\.table\.categorical)"
    state = _without(state, rf"{scratch}|adapter\.(scratch\..*|categorical|trees\.(spans|counts))")
    seats, heard = len(state["adapter.roster.holder"]), state["adapter.round.seats"].copy()
    by_seat = r"adapter\.((chunks|seats|trees)\..*|round\.(attended|share|share_during))"
    state |= {name: each[:seats] for name, each in state.items() if re.fullmatch(by_seat, name)}
    kept = heard[: state["adapter.round.size"][0]]
    heard[: len(kept := kept[kept < seats])] = kept
    return state | {"adapter.round.seats": heard, "adapter.round.size": np.array([len(kept)])}


def plugin(state: State) -> State:
    """The pickle stays. A River model's numbers for columns and classes are those it would get."""
    return miplosc(state)


def _lowered(name: str) -> str:
    return name.lower() if name.lower() in ("true", "false") else name


def _part_of(learner: State) -> str:
    marks = {"window.rows": "blend", "pool.x": "twcdm", "classifier.pickle": "plugin"}
    return next((part for name, part in marks.items() if name in learner), "miplosc")


def _without(state: State, pattern: str) -> State:
    return {name: array for name, array in state.items() if not re.fullmatch(pattern, name)}


def _of_size(array: Array, axis: int, size: int, fill: int) -> Array:
    sized = np.full((*array.shape[:axis], size, *array.shape[axis + 1 :]), fill, array.dtype)
    shared = (*[slice(None)] * axis, slice(min(size, array.shape[axis])))
    sized[shared] = array[shared]
    return sized


def _extended(records: Array, fields: list[Any]) -> Array:
    extended = np.zeros(len(records), fields)
    for name in records.dtype.names or ():
        extended[name] = records[name]
    return extended
