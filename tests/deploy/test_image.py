import json
import os
import re
import shutil
import subprocess
import tomllib

import pytest

from streamproc.config import Settings
from tests.deploy.container import PORT, ROOT, instructions


@pytest.fixture
def entry_point(tmp_path):
    """Runs a shell command as the image would, with one kernel compiled and read-only."""
    image = shutil.copytree(ROOT / "deploy" / "docker", tmp_path / "image")
    (image / "kernels").mkdir()
    (image / "kernels" / "kernel.nbc").touch(0o444)
    *wrapper, program = json.loads(*instructions("ENTRYPOINT"))
    assert program == "streamproc"
    wrapper = [word.replace("/opt/streamproc", str(image)) for word in wrapper]

    def run(script, temporary):
        environment = os.environ | {"TMPDIR": str(temporary)}
        command = [*wrapper, "sh", "-c", script]
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    return run


def test_the_image_runs_a_worker_as_a_numbered_user_who_is_not_root():
    (user,) = instructions("USER")
    assert all(int(number) for number in user.split(":"))
    assert json.loads(*instructions("CMD")) == ["run"]
    assert Settings().metrics_port == PORT
    assert re.match(r"python:\d+\.\d+\.\d+-", instructions("FROM")[0])


def test_the_build_is_given_the_files_that_it_copies_and_no_others():
    ignored = (ROOT / ".dockerignore").read_text().splitlines()
    copies = [each.split()[:-1] for each in instructions("COPY") if "--from" not in each]
    sources = {source for copy in copies for source in copy}
    assert "*" in ignored
    assert {line[1:] for line in ignored if line.startswith("!")} == sources
    assert all((ROOT / source).exists() for source in sources)


def test_the_image_installs_every_extra_that_is_for_users():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"][
        "optional-dependencies"
    ]
    installed = re.search(r'pip install .*"\.\[(.+)\]"', " ".join(instructions("RUN")))[1]
    assert set(installed.split(",")) == extras.keys() - {"test", "lint"}


def test_the_entry_point_gives_numba_a_writable_copy_of_the_kernels(entry_point, tmp_path):
    for _ in ("start", "restart"):
        done = entry_point('stat -c %A "$NUMBA_CACHE_DIR/kernel.nbc"; exit 7', tmp_path)
        assert (done.stdout[:3], done.stderr, done.returncode) == ("-rw", "", 7)


def test_with_nowhere_to_write_the_entry_point_says_so_and_goes_on(entry_point, tmp_path):
    done = entry_point("echo started", tmp_path / "absent")
    assert done.stdout == "started\n"
    assert "mount a writable" in json.loads(done.stderr)["event"]
