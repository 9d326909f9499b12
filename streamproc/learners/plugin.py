"""Bring your own model: a River classifier, or a scikit-learn one that has `partial_fit`."""

import inspect
import pickle
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any, Self

import numpy as np
from pydantic import Field, model_validator

from streamproc.arrays import Array, Float32s, State, grown
from streamproc.errors import StreamprocError
from streamproc.learners.miplosc.learner import Staged
from streamproc.learners.miplosc.lessons import NO_CODE, Lessons, Preparer
from streamproc.learners.miplosc.stage import StageOptions
from streamproc.steps import PREDICT, Shape, Steps

MINI_BATCH = 32
"""Rows to a `partial_fit`, whose cost is nearly all in the call."""
WINDOW = 2000
"""Rows kept to rebuild a scikit-learn model, which cannot take a new class or column."""
ONE_HOT_LEVELS = 64
"""Columns that a category has for scikit-learn. Codes beyond them wrap around."""


class PluginOptions(StageOptions):
    plugin: str = Field(description="The classifier's class, by its dotted name.")
    params: dict[str, Any] = Field(
        {}, description="Its arguments. A table with its own `plugin` is a nested object."
    )
    standardise: bool = Field(True, description="Off, numbers arrive raw, and a gap is 0.")
    pseudo_labels: bool = False
    corrections: bool = False

    @model_validator(mode="after")
    def _stage_has_a_scale(self) -> Self:
        if not self.standardise and (self.pseudo_labels or self.corrections):
            raise ValueError("`pseudo_labels` and `corrections` need `standardise` on")
        return self


class Plugin(Staged):
    """A model named in the settings, alone or behind the MIPLOSC stage."""

    options: PluginOptions

    def __init__(self, options: PluginOptions, seed: int) -> None:
        model = _build(options.plugin, options.params, seed)
        super().__init__(options, seed, _adapt(options.plugin, model))
        if not options.standardise:
            self.preparer = _RawPreparer()


class _RawPreparer(Preparer):
    """For models that read counts or flags, such as multinomial naive Bayes."""

    def run(self, steps: Steps) -> Lessons:
        raw = np.nan_to_num(steps.x).clip(-1e30, 1e30).astype(np.float32)
        return super().run(steps)._replace(point=raw)


class _Adapter(ABC):
    """A Python model as a `Classifier`. Until it can answer, the classes' shares do."""

    def __init__(self, name: str, model: Any) -> None:
        self.name = name
        self.model = model
        self.seen = np.zeros(0)
        self.categorical = np.zeros(0, np.bool_)

    @abstractmethod
    def _teach(self, lessons: Lessons) -> Array:
        """Take the lessons in order. Gives a row of votes a prediction, which may be all 0."""

    def grow(self, shape: Shape) -> None:
        self.seen = grown(self.seen, shape.classes)
        self.categorical = shape.categorical.copy()

    def run(self, lessons: Lessons, probabilities: Float32s) -> int:
        try:
            votes = self._teach(lessons.without_categories(np.flatnonzero(~self.categorical)))
        except Exception as error:
            raise StreamprocError(
                f"the plug-in {self.name} failed with {type(error).__name__}: {error}. "
                "Check its `params`, and whether it needs `standardise = false`"
            ) from error
        learned = lessons.label[:, None] == np.arange(len(self.seen))
        seen = self.seen + learned.cumsum(axis=0)[lessons.label == PREDICT]
        self.seen += learned.sum(axis=0)
        usable = np.isfinite(votes).all(axis=1) & (votes.sum(axis=1) > 0)
        votes = np.where(usable[:, None], votes, seen + 1)
        probabilities[: len(votes)] = votes / votes.sum(axis=1, keepdims=True)
        return len(votes)

    def state(self) -> State:
        return {"pickle": np.frombuffer(pickle.dumps(vars(self)), np.uint8)}

    def restore(self, state: Mapping[str, Array]) -> None:
        # A snapshot hands over an array of this name only once its signature is verified.
        vars(self).update(pickle.loads(state["pickle"].tobytes()))


class _River(_Adapter):
    def __init__(self, name: str, model: Any) -> None:
        super().__init__(name, model)
        # Trees and their ensembles take text as it is. The others can only multiply numbers.
        self.takes_text = "nominal_attributes" in repr(model)

    def grow(self, shape: Shape) -> None:
        if shape.classes > 2 and not self.model._multiclass:
            raise StreamprocError(
                f"the plug-in {self.name} tells only two classes apart, and a third has come; "
                "nest it in river.multiclass.OneVsRestClassifier"
            )
        super().grow(shape)

    def _teach(self, lessons: Lessons) -> Array:
        rows = []
        for label, numbers, codes in zip(*(column.tolist() for column in lessons), strict=True):
            x = self._features(numbers, codes)
            if label == PREDICT:
                votes = self._votes(x)
                rows.append([votes.get(each, 0.0) for each in range(len(self.seen))])
            else:
                self.model.learn_one(x, label if self.model._multiclass else bool(label))
        return np.array(rows, float).reshape(len(rows), len(self.seen))

    def _features(self, numbers: list[float], codes: list[int]) -> dict[str, float | str]:
        x: dict[str, float | str] = {f"x{column}": value for column, value in enumerate(numbers)}
        for column, code in enumerate(codes):
            if code != NO_CODE:
                x |= {f"c{column}": str(code)} if self.takes_text else {f"c{column}={code}": 1.0}
        return x

    def _votes(self, x: dict[str, float | str]) -> Mapping[Any, float]:
        try:
            return dict(self.model.predict_proba_one(x))
        except NotImplementedError:
            return {self.model.predict_one(x): 1.0}


class _ScikitLearn(_Adapter):
    def __init__(self, name: str, model: Any) -> None:
        super().__init__(name, model)
        self.window: deque[tuple[int, Array, Array]] = deque(maxlen=WINDOW)
        self.unfitted = 0
        """How many of the window's newest rows the model has not seen."""
        self.fitted_for = (0, 0)
        """The classes and the columns that the model has."""

    def _teach(self, lessons: Lessons) -> Array:
        votes, asked = [], []
        for row, label in enumerate(lessons.label.tolist()):
            if label == PREDICT:
                asked.append(row)
                continue
            self.window.append((label, lessons.point[row].copy(), lessons.codes[row].copy()))
            self.unfitted += 1
            if self.unfitted == MINI_BATCH:
                votes.append(self._votes(lessons.point[asked], lessons.codes[asked]))
                asked = []
                self._fit()
        return np.concatenate([*votes, self._votes(lessons.point[asked], lessons.codes[asked])])

    def _fit(self) -> None:
        from sklearn.base import clone

        size = classes, width = len(self.seen), len(self.categorical)
        rows, self.unfitted = list(self.window), 0
        if classes < 2 or width == 0:
            return
        if size == self.fitted_for:
            rows = rows[-MINI_BATCH:]
        else:
            self.model, self.fitted_for = clone(self.model), size
        x = np.vstack([self._matrix(numbers[None], codes[None]) for _, numbers, codes in rows])
        self.model.partial_fit(x, [label for label, _, _ in rows], classes=np.arange(classes))

    def _votes(self, numbers: Array, codes: Array) -> Array:
        votes = np.zeros((len(numbers), len(self.seen)))
        classes = self.fitted_for[0]
        if classes and len(votes):
            x = self._matrix(numbers, codes)
            if hasattr(self.model, "predict_proba"):
                with np.errstate(all="ignore"):  # Rows that are not finite are replaced.
                    votes[:, :classes] = self.model.predict_proba(x)
            else:
                votes[np.arange(len(x)), self.model.predict(x)] = 1
        return votes

    def _matrix(self, numbers: Array, codes: Array) -> Array:
        """Rows of any age, in the model's columns."""
        width = self.fitted_for[1]
        categories = int(np.count_nonzero(self.categorical[:width]))
        numbers = grown(numbers, 0, width - categories)[:, : width - categories]
        codes = grown(codes, 0, categories, fill=NO_CODE)[:, :categories, None]
        one_hot = (codes % ONE_HOT_LEVELS == np.arange(ONE_HOT_LEVELS)) & (codes != NO_CODE)
        return np.hstack([numbers, one_hot.reshape(len(codes), -1)], dtype=float)


def _adapt(name: str, model: Any) -> _Adapter:
    if hasattr(model, "learn_one"):
        from river.base import Classifier

        if isinstance(model, Classifier):
            return _River(name, model)
    elif hasattr(model, "partial_fit"):
        from sklearn.base import is_classifier

        if is_classifier(model):
            return _ScikitLearn(name, model)
    raise StreamprocError(
        f"the plug-in {name} is neither a River classifier nor a scikit-learn classifier with "
        "`partial_fit`; name one that is, such as river.tree.HoeffdingTreeClassifier"
    )


def _build(name: str, params: Mapping[str, Any], seed: int) -> Any:
    """An instance of the named class, seeded unless `params` says otherwise."""
    try:
        kind = resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise StreamprocError(
            f"cannot import the plug-in {name}: {error}. Check the name, and that it is installed"
        ) from None
    if not isinstance(kind, type):
        raise StreamprocError(f"the plug-in {name} is not a class; give a class's dotted name")
    arguments = {key: _argument(value, seed) for key, value in params.items()}
    try:
        seeds = {"seed", "random_state"} & inspect.signature(kind).parameters.keys()
        return kind(**dict.fromkeys(seeds, seed) | arguments)
    except (TypeError, ValueError) as error:
        raise StreamprocError(f"the plug-in {name} refuses its `params`: {error}") from None


def _argument(value: Any, seed: int) -> Any:
    if isinstance(value, list):
        return [_argument(item, seed) for item in value]
    if not isinstance(value, dict) or "plugin" not in value:
        return value
    if strays := sorted(value.keys() - {"plugin", "params"}):
        raise StreamprocError(
            f"the nested plug-in {value['plugin']} has the key {strays[0]!r}; "
            "its arguments belong under its own `params`"
        )
    return _build(str(value["plugin"]), value.get("params", {}), seed)
