"""Bringing stored state up to date, a part and a version at a time.

A migration is a pure function from arrays to arrays. It uses no class or constant of the running
code, which will change, and it is never edited once its version is released.
"""

from collections.abc import Callable, Mapping

from streamproc.arrays import Array, State, from_array, prefixed, section, to_array
from streamproc.state import version_1
from streamproc.versions import VERSIONS

MIGRATIONS: dict[tuple[str, int], Callable[[State], State]] = {
    ("pipeline", 1): version_1.pipeline,
    ("vocabulary", 1): version_1.vocabulary,
    ("join", 1): version_1.join,
    ("monitor", 1): version_1.monitor,
    ("blend", 1): version_1.blend,
    ("miplosc", 1): version_1.miplosc,
    ("twcdm", 1): version_1.twcdm,
    ("plugin", 1): version_1.plugin,
}
"""By part, and the version that each starts from. The pipeline's is given the whole state."""


class TooNew(ValueError):
    """A later release wrote this part."""


def migrated(state: Mapping[str, Array]) -> State:
    """A pipeline's state in the present versions. It may share arrays with the given one."""
    versions = from_array(state["about"]).get("versions", {})
    if versions == VERSIONS:
        return dict(state)
    state = upgraded("pipeline", versions.get("pipeline", 1), dict(state))
    about = from_array(state["about"])
    parts = {name: name for name in ("vocabulary", "join", "error_codes", "monitor")}
    parts |= {f"model{index}.learner": model[2] for index, model in enumerate(about["models"])}
    for prefix, part in parts.items():
        own = upgraded(part, versions.get(part, 1), section(prefix, state))
        rest = {name: array for name, array in state.items() if not name.startswith(f"{prefix}.")}
        state = rest | prefixed(prefix, own)
    return state | {"about": to_array(about | {"versions": VERSIONS})}


def upgraded(part: str, version: int, state: State) -> State:
    """One part's state, from that version."""
    if version > VERSIONS.get(part, 0):
        raise TooNew(f"its part {part!r} has version {version}")
    for step in range(version, VERSIONS[part]):
        state = MIGRATIONS[part, step](state)
    return state
