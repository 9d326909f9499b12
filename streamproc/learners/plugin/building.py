"""From a dotted name and its `params` to an object."""

import inspect
from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any

from streamproc.errors import StreamprocError
from streamproc.learners.plugin.adapter import brief


def build(name: str, params: Mapping[str, Any], seed: int) -> Any:
    """What the named class or function makes, seeded unless `params` says otherwise."""
    try:
        make = resolve_name(name)
    except Exception as error:
        raise StreamprocError(
            f"cannot import the plug-in {name}: {brief(error)}. Check the name, and that its "
            "module is installed or on PYTHONPATH"
        ) from None
    if not callable(make):
        raise StreamprocError(
            f"the plug-in {name} is not a class or a function; give the dotted name of one"
        )
    arguments = {key: _argument(value, seed) for key, value in params.items()}
    try:
        seeds = {"seed", "random_state"} & inspect.signature(make).parameters.keys()
        made = make(**dict.fromkeys(seeds, seed) | arguments)
        if hasattr(made, "_parameter_constraints") and hasattr(made, "_validate_params"):
            made._validate_params()  # scikit-learn would wait for the first fit, days away maybe.
    except Exception as error:
        raise StreamprocError(f"the plug-in {name} refuses its `params`: {brief(error)}") from None
    return made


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
    return build(str(value["plugin"]), value.get("params", {}), seed)
