"""What the image would run, as a local process."""

import json
import os
import re
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import yaml

from testbed.prometheus import get

ROOT = Path(__file__).parents[2]


def instructions(name):
    """The arguments of each such instruction in the Dockerfile."""
    text = (ROOT / "Dockerfile").read_text().replace("\\\n", "")
    return re.findall(rf"^{name} (.+)", text, re.MULTILINE)


def documents(path):
    return list(yaml.safe_load_all((ROOT / path).read_text()))


(PORT,) = map(int, instructions("EXPOSE"))


class Container:
    def __init__(self, folder, process):
        self.folder, self.process = folder, process

    def logs(self):
        return [json.loads(line) for line in (self.folder / "stderr").read_text().splitlines()]

    def output(self):
        return (self.folder / "stdout").read_text()

    def status(self, url):
        """Of a probe, or `None` while nothing listens."""
        assert self.process.poll() is None, (self.folder / "stderr").read_text()
        with suppress(OSError):
            return get(url)[0]

    def stop(self):
        self.process.terminate()
        return self.process.wait(60)


@contextmanager
def started(folder, arguments, environment, port=0):
    """The entry point is left out, so that the tests' own compiled kernels are used."""
    folder.mkdir()
    image = dict(each.split("=", 1) for each in instructions("ENV") if "STREAMPROC_" in each)
    loopback = {"STREAMPROC_METRICS_HOST": "127.0.0.1", "STREAMPROC_METRICS_PORT": str(port)}
    with (
        (folder / "stdout").open("w") as stdout,
        (folder / "stderr").open("w") as stderr,
        subprocess.Popen(
            [sys.executable, "-m", "streamproc", *arguments],
            env=os.environ | image | environment | loopback,
            cwd=folder,
            stdout=stdout,
            stderr=stderr,
        ) as process,
    ):
        try:
            yield Container(folder, process)
        finally:
            process.kill()
