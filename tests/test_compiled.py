"""Kernels run whatever has become of numba's cache."""

import importlib.util
import resource
import sys
from contextlib import contextmanager

import numba
import pytest

from streamproc import compiled

SOURCE = """
from streamproc.compiled import kernel

@kernel
def doubled(number):
    return 2 * number
"""


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Gives a function that imports the kernel anew, as another process would."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(compiled._OptionalCache, "has_warned", False)
    (tmp_path / "doubling.py").write_text(SOURCE)

    def imported():
        spec = importlib.util.spec_from_file_location("doubling", tmp_path / "doubling.py")
        monkeypatch.setitem(
            sys.modules, "doubling", module := importlib.util.module_from_spec(spec)
        )
        spec.loader.exec_module(module)
        return module.doubled

    return imported


@contextmanager
def room_for(size):
    """A write past so many bytes fails, as on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize(
    "damage",
    [lambda _: b"", lambda data: data[: len(data) // 2], lambda data: bytes(len(data))],
    ids=["empty", "cut", "zeros"],
)
def test_damaged_file_is_named_and_replaced(start, tmp_path, caplog, suffix, damage):
    start()(1)
    [file] = tmp_path.rglob(f"*.{suffix}")
    file.write_bytes(damage(file.read_bytes()))
    assert start()(21) == 42
    assert str(file.parent) in caplog.text
    assert (doubled := start())(21) == 42
    assert doubled.stats.cache_hits


@pytest.mark.parametrize("size", [0, 4000], ids=["full", "room for the index"])
def test_full_disk_is_named_once_and_leaves_nothing_behind(start, tmp_path, caplog, size):
    doubled = start()
    with room_for(size):
        results = doubled(21), doubled(0.25)
    assert results == (42, 0.5)
    assert caplog.text.count(str(tmp_path / "cache")) == 1
    assert not list(tmp_path.rglob("*.nb*"))
