"""Options that several commands share. `None` leaves the choice to the settings."""

from pathlib import Path
from typing import Annotated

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
