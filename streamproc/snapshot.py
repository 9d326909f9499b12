"""State as bytes: versioned, checksummed, and signed where it could run code.

    version (1 byte) | "SPST" | header length (4) | header | arrays | XXH3-64 (8) | HMAC (32)

The header is JSON: whether the state is signed, and each array's name, type and shape. The
checksum covers all that precedes it, and so does the HMAC-SHA256, which only signed state has.
"""

import hashlib
import hmac
import io
import os
import struct
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
import orjson
from numpy.lib.format import descr_to_dtype, dtype_to_descr
from pydantic import SecretStr
from xxhash import xxh3_64

from streamproc.arrays import Array, State, from_array, prefixed, section, to_array
from streamproc.axes import Misshapen
from streamproc.errors import StreamprocError
from streamproc.pipeline import Pipeline
from streamproc.rules import Rules
from streamproc.state import version_1
from streamproc.state.migrations import TooNew, migrated
from streamproc.versions import VERSIONS

VERSION = 2
_MAGIC = b"SPST"
_PREFIX = struct.Struct(">B4sI")


class Unusable(StreamprocError):
    """Stored state that cannot be loaded."""


class Damaged(Unusable):
    """Nothing can load it."""


class WrongKey(Unusable):
    """It may be whole, but `signing_key` does not verify it."""


class Newer(Unusable):
    """It is whole, but a later release wrote it."""


def pieces(state: Mapping[str, Array], key: SecretStr | None = None) -> Iterator[memoryview]:
    """The bytes of `state`, without copying its arrays. It is signed if it holds a plug-in."""
    signed = _runs_code(state)
    checks = _checks(key, signed)
    layout = [[name, dtype_to_descr(array.dtype), array.shape] for name, array in state.items()]
    header = orjson.dumps({"signed": signed, "arrays": layout})
    start = memoryview(_PREFIX.pack(VERSION, _MAGIC, len(header)) + header)
    for piece in (start, *(_bytes(np.asarray(array, order="C")) for array in state.values())):
        for check in checks:
            check.update(piece)
        yield piece
    yield memoryview(b"".join(check.digest() for check in checks))


def dumps(state: Mapping[str, Array], key: SecretStr | None = None) -> bytes:
    return b"".join(pieces(state, key))


def loads(data: bytes, key: SecretStr | None = None) -> State:
    return read(io.BytesIO(data), key)


def read(source: IO[bytes] | io.BufferedReader, key: SecretStr | None = None) -> State:
    """The inverse of `pieces`. Nothing is returned before it has been verified."""
    prefix = source.read(_PREFIX.size)
    if prefix[1:5] != _MAGIC or len(prefix) < _PREFIX.size:
        raise Damaged("it is damaged, or is not streamproc's state")
    version, _, length = _PREFIX.unpack(prefix)
    check_version(version)
    header = source.read(length)
    try:
        described = orjson.loads(header)
        signed = bool(described["signed"])
        state = {name: _empty(kind, shape) for name, kind, shape in described["arrays"]}
    except (ValueError, TypeError, KeyError, MemoryError):
        raise Damaged("it is damaged: its header cannot be read") from None

    checksum, *signatures = checks = _checks(key, signed)
    for check in checks:
        check.update(prefix + header)
    for array in state.values():
        source.readinto(_bytes(array))  # type: ignore[union-attr]  # IO[bytes] omits the method.
        for check in checks:
            check.update(_bytes(array))
    if source.read(checksum.digest_size) != checksum.digest():
        raise Damaged("it is damaged or cut short: its checksum does not match")
    is_verified = any(hmac.compare_digest(source.read(32), each.digest()) for each in signatures)
    if (signed or _runs_code(state)) and not is_verified:
        raise WrongKey("it holds a plug-in model, and was not signed with this `signing_key`")
    return state


def restored(state: Mapping[str, Array]) -> Pipeline:
    """The pipeline that a verified state holds."""
    try:
        return Pipeline.restored(migrated(state))
    except TooNew as error:
        raise Newer(f"{error}, from a newer release. Upgrade streamproc") from None
    except (LookupError, ValueError, TypeError) as error:
        detail = str(error) if isinstance(error, Misshapen) else type(error).__name__
        raise Unusable(
            f"its arrays are not laid out as this release expects ({detail}). "
            "Run the release that wrote it"
        ) from None


def rules_in(content: Mapping[str, Array]) -> Rules:
    """Those of a journal's entry for new settings."""
    about = from_array(content["about"])
    return Rules.model_validate(
        about["rules"] if "version" in about else version_1.rules(about["rules"])
    )


def rules_content(rules: Rules) -> State:
    """The inverse of `rules_in`."""
    return {"about": to_array({"version": VERSIONS["pipeline"], "rules": rules.model_dump()})}


def check_version(version: int) -> None:
    if version > VERSION:
        raise Newer(
            f"it has format version {version}, from a newer release; this one reads up to "
            f"version {VERSION}. Upgrade streamproc"
        )


def save(
    path: Path,
    pipelines: Sequence[Pipeline],
    key: SecretStr | None = None,
    origin: Mapping[str, Any] | None = None,
) -> None:
    """Write a model file. An export's `origin` says where in which topics each shard stood."""
    state: State = {"file": to_array({"shards": len(pipelines), "origin": origin})}
    for index, pipeline in enumerate(pipelines):
        state |= prefixed(f"shard{index}", pipeline.state())
    # A failure must not cost the backup that is already there.
    partial = path.with_name(f"{path.name}.partial")
    try:
        if path.is_file() and path.stat().st_size:
            with path.open("rb") as existing:
                if existing.read(5)[1:] != _MAGIC:
                    raise StreamprocError(f"{path} exists and is no model file; name another")
        with partial.open("wb") as file:
            file.writelines(pieces(state, key))
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise StreamprocError(f"cannot write {path}: {error.strerror}") from None
    finally:
        partial.unlink(missing_ok=True)


def load(path: Path, key: SecretStr | None = None) -> tuple[list[State], dict[str, Any] | None]:
    """Each shard's state in a model file, and its origin."""
    try:
        with path.open("rb") as file:
            state = read(file, key)
    except Unusable as error:
        raise StreamprocError(f"cannot load {path}: {error}") from None
    about = from_array(state["file"])
    return [section(f"shard{index}", state) for index in range(about["shards"])], about["origin"]


def _runs_code(state: Mapping[str, Array]) -> bool:
    """Whether loading `state` would unpickle something, or import a class that it names."""
    for name, array in state.items():
        last = name.rpartition(".")[2]
        if last == "pickle" or (last == "about" and _names_plugin(from_array(array))):
            return True
    return False


def _names_plugin(about: Mapping[str, Any]) -> bool:
    models = [*about["rules"]["options"].items(), *about.get("models", ())]
    return any("plugin" in options for _, options, *_ in models)


def _checks(key: SecretStr | None, signed: bool) -> list[Any]:
    if not signed:
        return [xxh3_64()]
    if key is None:
        raise WrongKey(
            "a plug-in model is stored as a pickle, which is only loaded with a signature; "
            "set `signing_key` (STREAMPROC_SIGNING_KEY) to a secret that all workers share"
        )
    return [xxh3_64(), hmac.new(key.get_secret_value().encode(), digestmod=hashlib.sha256)]


def _empty(kind: Any, shape: Sequence[int]) -> Array:
    description: Any = kind if isinstance(kind, str) else [tuple(field) for field in kind]
    dtype = descr_to_dtype(description)
    if dtype.hasobject:
        raise ValueError("an array of objects")
    return np.empty(shape, dtype)


def _bytes(array: Array) -> memoryview:
    return array.reshape(-1).view(np.uint8).data
