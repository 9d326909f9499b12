"""The layout of each part of the stored state, written down once for each of its versions.

`python -m testbed.state_manifest` writes the file for a new version, and replaces none.
"""

from pathlib import Path

from numpy.lib.format import dtype_to_descr

from streamproc.arrays import from_array, section
from streamproc.config import Settings
from streamproc.pipeline import Pipeline
from streamproc.versions import VERSIONS
from testbed import state_samples
from tests.batches import batch_of

FOLDER = Path(__file__).parent.parent / "tests" / "state" / "manifest"
_JSON = ("about", "names", "drift.incidents")
_NOT_LAYOUT = ("versions", "options", "features", "categories")
"""Their keys are data, or hyperparameters, of which a later release may have more."""


def path_of(part):
    return FOLDER / f"{part}-{VERSIONS[part]}.txt"


def layouts():
    """By part: a line for each array of one small shard. Its shapes hold the code's constants."""
    pipeline = Pipeline(Settings(**state_samples.SETTINGS))
    pipeline.process(batch_of(list(state_samples.records(0, 0, 400))))
    state = pipeline.state()
    prefixes = {part: part for part in ("vocabulary", "join", "error_codes", "monitor")}
    for index, model in reversed(list(enumerate(pipeline.models.values()))):
        prefixes[model.learner.part] = f"model{index}.learner"
    parts = {part: section(prefix, state) for part, prefix in prefixes.items()}
    own = {name: state[name] for name in state if name.startswith("model0.")}
    parts["pipeline"] = {"about": state["about"]}
    parts["pipeline"] |= {name: array for name, array in own.items() if ".learner." not in name}
    return {
        part: "".join(_line(*each) for each in arrays.items()) for part, arrays in parts.items()
    }


def _line(name, array):
    if name in _JSON:
        return f"{name} JSON {' '.join(_keys(from_array(array)))}".rstrip() + "\n"
    if name.endswith("pickle"):
        return f"{name} pickle\n"
    return f"{name} {dtype_to_descr(array.dtype)} {array.shape}\n"


def _keys(value, prefix=""):
    for key, inner in value.items() if isinstance(value, dict) else ():
        yield prefix + key
        if key not in _NOT_LAYOUT:
            yield from _keys(inner, f"{prefix}{key}.")


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for part, text in layouts().items():
        if not path_of(part).exists():
            path_of(part).write_text(text)
