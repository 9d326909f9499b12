"""Options that several commands share. `None` leaves the choice to the settings."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Option

Config = Annotated[
    Path | None, Option(metavar="FILE", help="Settings file. Default: streamproc.toml, if present.")
]
Brokers = Annotated[str | None, Option(metavar="HOST:PORT", help="Default: 127.0.0.1:9092.")]
App = Annotated[str | None, Option(metavar="NAME", help="The app's name. Default: streamproc.")]
FeaturesTopic = Annotated[
    str | None, Option(metavar="T", help="One topic, or several with commas. Default: features.")
]
LabelsTopic = Annotated[str | None, Option(metavar="T", help="Default: labels.")]
PredictionsTopic = Annotated[str | None, Option(metavar="T", help="Default: predictions.")]
Model = Annotated[
    str | None, Option(metavar="NAME", help="blend (the default), miplosc, twcdm, wait, or yours.")
]
Balance = Annotated[
    bool | None, Option("--balance/--no-balance", help="Maximise balanced accuracy.")
]
Seed = Annotated[int | None, Option(metavar="N", help="Seeds the models. Default: 0.")]
MetricsPort = Annotated[
    int | None, Option(metavar="P", help="Serves metrics and health. Default: 9464.")
]
Shards = Annotated[int | None, Option(metavar="S", help="Models in a new app. Default: 1.")]

KAFKA = {
    "brokers": Brokers,
    "app": App,
    "features_topic": FeaturesTopic,
    "labels_topic": LabelsTopic,
    "predictions_topic": PredictionsTopic,
}

Command = Callable[..., None]


def with_settings(**flags: Any) -> Callable[[Command], Command]:
    """Give a command `--config` and these options, and pass it the settings they add up to."""
    added = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=option)
        for name, option in {"config": Config, **flags}.items()
    ]

    def decorate(command: Command) -> Command:
        @wraps(command)
        def with_options(config: Path | None, **arguments: Any) -> None:
            from streamproc.config import load

            command(load(config, **{name: arguments.pop(name) for name in flags}), **arguments)

        parameters = [*list(inspect.signature(command).parameters.values())[1:], *added]
        vars(with_options)["__signature__"] = inspect.Signature(parameters)
        with_options.__annotations__ = {each.name: each.annotation for each in parameters}
        return with_options

    return decorate
