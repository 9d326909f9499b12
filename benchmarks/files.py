"""`replay` against a bare produce loop, each file format, the whole of `evaluate`, and start-up.

It takes about a minute once the kernels are compiled. Times are CPU time, all threads counted,
and the least of two runs. The broker comes from TEST_KAFKA_BROKERS, or is started here.
"""

import gc
import gzip
import json
import re
import resource
import subprocess
import sys
import tempfile
import time
from collections import deque
from itertools import cycle, islice
from pathlib import Path
from statistics import geometric_mean

import duckdb
import numpy as np
from typer.testing import CliRunner

from benchmarks import streams
from benchmarks.markdown import table
from streamproc import cli
from streamproc.config import Settings
from streamproc.files import messages
from streamproc.files.options import DataOptions
from streamproc.files.recording import Recording
from streamproc.files.release import Schedule
from streamproc.kafka.replay import Replay
from streamproc.kafka.sender import new_producer
from streamproc.records.decoded import SEQUENCE_HEADER
from testbed.app import App
from testbed.broker import any_broker

MODELS = "blend", "miplosc"
SIZES = (1000, 8), (50_000, 8), (200, 1000), (2000, 1000)
"""Rows, and features."""


def spent():
    """CPU seconds, in this process and in those that it waited for."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def cpu(work, *arguments):
    def once():
        before = spent()
        work(*arguments)
        return spent() - before

    return min(once(), once())


def recording(file):
    return Recording.of_files([file], Settings(), DataOptions())


def replay(file, settings):
    for _ in Replay(recording(file), settings).run():
        pass


def encoded(file, app):
    """What `replay` sends, as the arguments of `produce`."""
    return [
        (app.labels if is_label else app.features, value, key.encode(), [(SEQUENCE_HEADER, order)])
        for release in Schedule(DataOptions()).releases(recording(file))
        for is_label, value, key, _, order in messages.records(release, "0123456789ab-", 0)
    ]


def produce(records, settings):
    producer = new_producer(settings)
    for topic, value, key, headers in records:
        producer.produce(topic, value, key, headers=headers)
    producer.flush()


def produce_values(records, settings):
    producer = new_producer(settings)
    for topic, value, _, _ in records:
        producer.produce(topic, value)
    producer.flush()


def replay_table(data):
    rows = []
    with any_broker() as brokers:
        for name in streams.NAMES:
            app, file = App(brokers), streams.path(data, name)
            settings = app.settings(kafka={"queue.buffering.max.messages": 1_000_000})
            records = encoded(file, app)
            ours, same, values = (
                cpu(work, given, settings) / len(records) * 1e6
                for work, given in [(replay, file), (produce, records), (produce_values, records)]
            )
            rows.append([name, ours, same, ours / same, values, ours / values])
            for deletion in app.admin.delete_topics([app.features, app.labels]).values():
                deletion.result()
    rows.append(["Geometric mean", *map(geometric_mean, list(zip(*rows, strict=True))[1:])])
    head = ["Stream", "`replay`, µs a message", "Bare loop", "Ratio", "Values only", "Ratio"]
    return table(head, rows)


def generated(folder, rows, width):
    """A CSV file of noise with five decimals, whose class follows its first column."""
    numbers = np.random.default_rng(0).normal(size=(min(rows, 1000), width)).round(5).tolist()
    lines = [f"{','.join(map(str, row))},{'up' if row[0] > 0 else 'down'}\n" for row in numbers]
    file = folder / f"{rows}x{width}.csv"
    header = "".join(f"x{column}," for column in range(width)) + "label\n"
    file.write_text(header + "".join(islice(cycle(lines), rows)))
    return file


def in_every_format(file, folder):
    """The same rows, by the name of their format."""
    text = file.read_text()
    names, _, body = text.partition("\n")
    header = "".join(f"@attribute {name} numeric\n" for name in names.split(",")[:-1])
    header += "@attribute label {up,down}\n"
    contents = {
        "CSV": text.encode(),
        "CSV, semicolons and decimal commas": text.replace(",", ";").replace(".", ",").encode(),
        "CSV, an empty row after every tenth": re.sub(r"(.*\n){10}", "\\g<0>\n", text).encode(),
        "CSV, gzipped": gzip.compress(text.encode(), 1),
        "ARFF": f"@relation r\n{header}@data\n{body}".encode(),
    }
    files = {name: folder / str(index) for index, name in enumerate(contents)}
    for name, content in contents.items():
        files[name].write_bytes(content)
    for name, kind in [("JSON Lines", "json"), ("Parquet", "parquet")]:
        files[name] = folder / kind
        copy = f"COPY (FROM read_csv($source, sample_size = 100)) TO $target (FORMAT {kind})"
        duckdb.execute(copy, {"source": str(file), "target": str(files[name])})
    return files


def formats_table(folder):
    costs = {}
    for rows, width in SIZES:
        for kind, file in in_every_format(generated(folder, rows, width), folder).items():
            seconds = cpu(lambda file: deque(recording(file), maxlen=0), file)
            costs.setdefault(kind, []).append(seconds / rows * 1e6)
    head = ["Reading, µs a row", *(f"{rows:,} rows of {width:,}" for rows, width in SIZES)]
    return table(head, [[kind, *each] for kind, each in costs.items()])


def evaluate(file, model):
    command = ["evaluate", str(file), "--model", model, "--json"]
    return json.loads(CliRunner().invoke(cli.app, command, catch_exceptions=False).stdout)


def evaluate_table(data, folder):
    """What the command adds to its pipeline. It runs in this process, so loading is left out."""
    files = {
        "electricity": streams.path(data, "electricity"),
        "200,000 rows of 8": generated(folder, 200_000, 8),
        "2,000 rows of 1,000": generated(folder, 2000, 1000),
    }
    rows = []
    for model in MODELS:
        evaluate(generated(folder, 10, 8), model)
        for name, file in files.items():
            before = spent()
            figures = evaluate(file, model)
            whole = spent() - before
            pipeline = figures["cpu_us_per_event"] * figures["rows"] / 1e6
            rows.append([name, f"`{model}`", pipeline, whole, whole / pipeline])
    return table(["File", "Model", "Pipeline, s", "`evaluate` after start-up, s", "Ratio"], rows)


def start_up_table(data, folder):
    short = folder / "short.csv"
    with streams.path(data, "electricity").open() as file:
        short.write_text("".join(islice(file, 1001)))
    ours = ["-m", "streamproc"]
    commands = {
        '`python -c "import river.forest"`': ["-c", "import river.forest"],
        "`streamproc --help`": [*ours, "--help"],
        **{
            f"`evaluate --model {name}`, 1,000 rows": [*ours, "evaluate", short, "--model", name]
            for name in MODELS
        },
    }

    def python(arguments):
        subprocess.run([sys.executable, *arguments], check=True, capture_output=True)

    seconds = [cpu(python, arguments) for arguments in commands.values()]
    rows = [[name, each, each / seconds[0]] for name, each in zip(commands, seconds, strict=True)]
    return table(["Command", "CPU seconds", "Ratio"], rows)


def main():
    data = streams.parser(__doc__).parse_args().data
    gc.set_threshold(200_000)  # As the commands do.
    print(replay_table(data), end="\n\n", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        print(formats_table(Path(folder)), end="\n\n", flush=True)
        print(evaluate_table(data, Path(folder)), end="\n\n", flush=True)
        print(start_up_table(data, Path(folder)))


if __name__ == "__main__":
    main()
