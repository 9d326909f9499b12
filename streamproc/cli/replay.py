"""`streamproc replay`"""

from typing import Annotated

from typer import Option, echo

from streamproc.cli import data, options
from streamproc.records.files.options import WARMUP, DataOptions


def replay(
    files: data.Files,
    config: options.Config = None,
    brokers: options.Brokers = None,
    app: options.App = None,
    features_topic: options.FeaturesTopic = None,
    labels_topic: options.LabelsTopic = None,
    predictions_topic: options.PredictionsTopic = None,
    rate: Annotated[
        float | None, Option(metavar="EVENTS_PER_S", help="Default: as fast as Kafka takes them.")
    ] = None,
    partitions: data.Partitions = 1,
    label: data.Label = None,
    stream: data.Stream = None,
    ignore: data.Ignore = None,
    warmup: data.Warmup = WARMUP,
    delay: data.Delay = None,
    time: data.Time = None,
    label_time: data.LabelTime = None,
    time_format: data.TimeFormat = None,
    separator: data.Separator = None,
    header: data.Header = None,
    decimal: data.Decimal = None,
    encoding: data.Encoding = None,
) -> None:
    """Send recorded streams to Kafka, with their labels delayed."""
    reading = DataOptions.among(locals())
    from streamproc.config import load
    from streamproc.kafka.replay import Replay
    from streamproc.records.files.recording import Recording

    settings = load(
        config,
        brokers=brokers,
        app=app,
        features_topic=features_topic,
        labels_topic=labels_topic,
        predictions_topic=predictions_topic,
    )
    recording = Recording.of_files(files, settings, reading)
    sender = Replay(recording, settings, rate)
    with data.progress(recording, lambda: sender.events) as advance:
        for _ in sender.run():
            advance()
    data.show_notes([*recording.notes(), *sender.notes])
    echo(
        f"Sent {sender.events:,} events to {settings.features_topic[0]!r} "
        f"and {sender.labels:,} labels to {settings.labels_topic!r}."
    )
