import ast
import re
import subprocess
import sys
import zipfile
from importlib.metadata import distributions, packages_distributions

import pytest
from hatchling.builders.wheel import WheelBuilder
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.deploy.container import ROOT


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The folder that holds a newly built wheel's contents."""
    folder = tmp_path_factory.mktemp("wheel")
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(folder), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder / "site")
    return folder / "site"


def files(root):
    paths = (path for path in (root / "streamproc").rglob("*") if path.is_file())
    return {path.relative_to(root) for path in paths if "__pycache__" not in path.parts}


def imported(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.partition(".")[0]


def test_the_wheel_holds_every_file_of_the_package_and_no_other_package(installed):
    assert files(installed) == files(ROOT)
    assert [path.name for path in installed.iterdir() if not path.suffix] == ["streamproc"]


def test_the_wheel_asks_for_every_library_that_it_imports(installed):
    (wheel,) = distributions(path=[str(installed)])
    for_users = (each for each in wheel.requires if not re.search("extra == .(test|lint)", each))
    asked = {canonicalize_name(Requirement(each).name) for each in for_users}
    modules = {name for path in installed.rglob("*.py") for name in imported(path)}
    providers = packages_distributions()
    missing = {
        module
        for module in modules - sys.stdlib_module_names - {"streamproc", "pydantic_core"}
        if asked.isdisjoint(map(canonicalize_name, providers.get(module, [])))
    }
    assert not missing


def test_the_wheels_command_runs_outside_the_checkout(installed):
    (wheel,) = distributions(path=[str(installed)])
    module, function = wheel.entry_points["streamproc"].value.split(":")
    script = f"import {module} as cli; print(cli.__file__); cli.{function}()"
    command = [sys.executable, "-c", script, "demo", "--help"]
    output = subprocess.check_output(command, cwd=installed, text=True)
    assert output.startswith(str(installed))
    assert "--seconds" in output
