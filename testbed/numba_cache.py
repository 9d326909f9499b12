"""A cache of bounds-checked kernels, apart from the one that users and benchmarks run."""

import hashlib
import os
import shutil
from pathlib import Path

SOURCE = Path(__file__).parent.parent / "streamproc"


def use_checked_kernels(cache):
    """Set the environment for this process and its children. Call it before importing numba.

    numba does not notice a change in a kernel that is called from another file, so the cache is
    named for the kernels' source. A `NUMBA_CACHE_DIR` that is already set is kept.
    """
    os.environ["NUMBA_BOUNDSCHECK"] = "1"
    if "NUMBA_CACHE_DIR" in os.environ:
        return
    sources = (path.read_bytes() for path in sorted(SOURCE.rglob("*.py")))
    digest = hashlib.sha256(b"".join(text for text in sources if b"kernel" in text)).hexdigest()
    current = cache / digest[:16]
    for stale in set(cache.glob("*")) - {current}:
        shutil.rmtree(stale, ignore_errors=True)
    os.environ["NUMBA_CACHE_DIR"] = str(current)
