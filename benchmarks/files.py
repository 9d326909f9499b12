"""`replay` against a bare produce loop, the cost of each file format, and start-up.

It takes about a minute once the kernels are compiled. Times are CPU time, all threads counted,
and the least of three runs. The broker comes from TEST_KAFKA_BROKERS, or is started here.
"""

import csv
import gzip
import resource
import subprocess
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path
from statistics import geometric_mean

import duckdb

from benchmarks import streams
from benchmarks.markdown import table
from streamproc.config import Settings
from streamproc.kafka.replay import Replay
from streamproc.kafka.sender import new_producer
from streamproc.records.decoded import SEQUENCE_HEADER
from streamproc.records.files import messages
from streamproc.records.files.options import DataOptions
from streamproc.records.files.recording import Recording
from streamproc.records.release import Schedule
from testbed.app import App
from testbed.broker import any_broker


def cpu(work, *arguments):
    """Seconds, in this process and in those that it waited for."""

    def spent():
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.process_time() + children.ru_utime + children.ru_stime

    def once():
        before = spent()
        work(*arguments)
        return spent() - before

    return min(once() for _ in range(3))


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


def in_every_format(file, folder):
    """The same rows, by the name of their format."""
    text = file.read_text()
    names, body = next(csv.reader(text.splitlines())), text.partition("\n")[2]
    kinds = ["numeric"] * (len(names) - 1) + ["string"]
    header = "".join(f"@attribute {name} {kind}\n" for name, kind in zip(names, kinds, strict=True))
    contents = {
        "CSV": text.encode(),
        "CSV, semicolons and decimal commas": text.replace(",", ";").replace(".", ",").encode(),
        "CSV, gzipped": gzip.compress(text.encode()),
        "ARFF": f"@relation r\n{header}@data\n{body}".encode(),
    }
    files = {name: folder / str(index) for index, name in enumerate(contents)}
    for name, content in contents.items():
        files[name].write_bytes(content)
    for name, kind in [("JSON Lines", "json"), ("Parquet", "parquet")]:
        files[name] = folder / kind
        copy = f"COPY (FROM read_csv($source)) TO $target (FORMAT {kind})"
        duckdb.execute(copy, {"source": str(file), "target": str(files[name])})
    return files


def formats_table(data, folder):
    names, costs = ["electricity", "insects_gradual"], {}
    for name in names:
        for kind, file in in_every_format(streams.path(data, name), folder).items():
            rows = sum(each.size for each in recording(file))
            seconds = cpu(lambda file: list(recording(file)), file)
            costs.setdefault(kind, []).append(seconds / rows * 1e6)
    return table(["Format, µs a row", *names], [[kind, *each] for kind, each in costs.items()])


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
            for name in ("blend", "miplosc")
        },
    }

    def python(arguments):
        subprocess.run([sys.executable, *arguments], check=True, capture_output=True)

    seconds = [cpu(python, arguments) for arguments in commands.values()]
    rows = [[name, each, each / seconds[0]] for name, each in zip(commands, seconds, strict=True)]
    return table(["Command", "CPU seconds", "Ratio"], rows)


def main():
    data = streams.parser(__doc__).parse_args().data
    print(replay_table(data), end="\n\n", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        print(formats_table(data, Path(folder)), end="\n\n", flush=True)
        print(start_up_table(data, Path(folder)))


if __name__ == "__main__":
    main()
