"""`streamproc run` itself, with a stopwatch around its rounds and, if asked, their stages."""

import os
import pkgutil
import threading
import time
from collections import Counter
from functools import wraps

from benchmarks.worker import task
from streamproc import cli
from streamproc.kafka.worker.rounds import Rounds
from streamproc.learners import BUILT_IN

STAGES = {
    "Client: consume": ["kafka.reading.reader:Reader.poll"],
    "Client: produce and commit": ["kafka.transactions:Committer.commit"],
    "Buffer and merge": [
        "kafka.reading.reader:buffered",
        "kafka.reading.reader:Reader._add",
        "kafka.worker.rounds:Rounds.run",
    ],
    "Decode": [
        "kafka.codecs:Codecs.events",
        "kafka.codecs:Codecs.labels",
        "vocabulary:Vocabulary.encode",
    ],
    "Join": ["join:Join.run"],
    "Scores, drift and metrics": [
        "pipeline:Pipeline.process",
        "kafka.worker:Worker._committed",
        "kafka.worker:Worker._report",
    ],
    "Journal and snapshots": [
        "kafka.state.journal:Journal.entry",
        "kafka.state.journal:Record.encode",
        "kafka.worker.shard:Shard.snapshot",
    ],
    "Encode": ["kafka.codecs:Codecs.predictions"],
}
"""A function's time is its stage's, less that of any other listed function that it calls."""


class Stopwatch:
    def __init__(self) -> None:
        self.started = None
        self.seconds = 0.0
        self.stages = {}
        self.counts = Counter()
        self._spent, self._stack = Counter(), [None]

    def time_rounds(self) -> None:
        run = Rounds.run

        def timed(rounds, *arguments):
            self.started = self.started or time.process_time()
            run(rounds, *arguments)
            if not rounds.idle_seconds:
                self.seconds = time.process_time() - self.started
                self.stages = dict(self._spent)
            elif not self.counts:
                for shard in rounds.holdings.running.values():
                    self.counts.update(shard.pipeline.join.counts())

        Rounds.run = timed

    def time_stage(self, stage: str, path: str) -> None:
        owner_path, name = path.rsplit("." if "." in path.split(":")[1] else ":", 1)
        owner = pkgutil.resolve_name(owner_path)
        function = getattr(owner, name)

        @wraps(function)
        def timed(*arguments, **options):
            if not self.started or threading.current_thread() is not threading.main_thread():
                return function(*arguments, **options)
            self._stack.append(stage)
            started = time.thread_time()
            try:
                return function(*arguments, **options)
            finally:
                spent = time.thread_time() - started
                self._spent[self._stack.pop()] += spent
                self._spent[self._stack[-1]] -= spent

        setattr(owner, name, timed)


def main(names: dict, events: int, model: str, stages: bool, copartitioned: bool) -> None:
    os.environ["STREAMPROC_COPARTITIONED"] = str(copartitioned)
    watch, split = Stopwatch(), {}
    if stages:
        split = {stage: [f"streamproc.{path}" for path in STAGES[stage]] for stage in STAGES}
        split["Learner"] = [f"{BUILT_IN[model].path}.run"]
    for stage, paths in split.items():
        for path in paths:
            watch.time_stage(stage, path)
    watch.time_rounds()
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in names.items()]
    flags += [f"--model={model}", "--metrics-port=0", "--exit-when-idle=0"]
    cli.app(["run", *flags], standalone_mode=False)

    spent = {stage: watch.stages[stage] for stage in split}
    if stages:
        spent["The client's own threads, and the rest"] = watch.seconds - sum(spent.values())
    counts = watch.counts
    task.report(watch.seconds, counts["events_predicted"], counts["labels_joined"], spent)


if __name__ == "__main__":
    main(**task.read())
