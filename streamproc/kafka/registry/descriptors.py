"""Protobuf descriptors from a registry's schemas, which come compiled or as `.proto` text."""

import re
import subprocess
import sys
from base64 import b64decode
from collections.abc import Iterable, Mapping
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from google.protobuf import descriptor_pool
from google.protobuf.descriptor import FileDescriptor
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet

from streamproc.errors import Unavailable
from streamproc.records.values import Unreadable

_SUBJECT = "streamproc-subject.proto"
_WELL_KNOWN = re.compile(r"(?:google/(?:protobuf|type|api|rpc)|confluent)(?:/\w+)+\.proto")
"""Files that a schema imports without a reference, since registries have them built in."""

Files = dict[str, FileDescriptorProto]
"""By name, each after those that it imports."""


def of(schemas: Mapping[str, str]) -> FileDescriptor:
    """The last of `schemas`, which imports the others by their names."""
    files: Files = {}
    for name, text in schemas.items():
        # Base64 has no semicolon. Only some registries compile a schema when they are asked to.
        if ";" in text:
            _add_well_known(_WELL_KNOWN.findall(text), files)
            file = _compiled(text, files)
        else:
            file = FileDescriptorProto.FromString(b64decode(text))
            _add_well_known(file.dependency, files)
        file.name = name or _SUBJECT
        files[file.name] = file
    return built(files.values())


def built(files: Iterable[FileDescriptorProto]) -> FileDescriptor:
    """The last of `files`, in a pool of their own, where no other version's names clash."""
    pool = descriptor_pool.DescriptorPool()
    added: list[FileDescriptor] = [pool.AddSerializedFile(f.SerializeToString()) for f in files]
    return added[-1]


def _add_well_known(names: Iterable[str], files: Files) -> None:
    """A name that is not found may stand in a comment. If it is needed, compiling says so."""
    for name in names:
        if name not in files and _WELL_KNOWN.fullmatch(name) and (file := _installed(name)):
            _add_well_known(file.dependency, files)
            files[name] = file


def _installed(name: str) -> FileDescriptorProto | None:
    """A well-known file, from the module that was generated for it."""
    module = name.removesuffix(".proto").replace("/", ".") + "_pb2"
    if name.startswith("confluent/"):
        module = "confluent_kafka.schema_registry." + module
    # Earlier versions of confluent-kafka have Java's confluent/type under confluent/types.
    for each in (module, module.replace(".confluent.type.", ".confluent.types.")):
        try:
            file = FileDescriptorProto.FromString(import_module(each).DESCRIPTOR.serialized_pb)
        except ImportError:
            continue
        file.name = name
        return file
    return None


def _compiled(text: str, imports: Files) -> FileDescriptorProto:
    """Its own process keeps protoc's complaints out of our logs."""
    command = [sys.executable, "-m", "grpc_tools.protoc", "-I.", "--descriptor_set_in=in", "-oout"]
    try:
        with TemporaryDirectory() as name:
            folder = Path(name)
            (folder / _SUBJECT).write_text(text, encoding="utf-8")
            (folder / "in").write_bytes(
                FileDescriptorSet(file=imports.values()).SerializeToString()
            )
            run = subprocess.run([*command, _SUBJECT], cwd=folder, capture_output=True, text=True)
            if not run.returncode:
                return FileDescriptorSet.FromString((folder / "out").read_bytes()).file[0]
    except OSError as error:
        raise Unavailable(f"cannot compile a Protobuf schema ({error}); check TMPDIR") from None
    if _SUBJECT not in run.stderr:
        raise Unavailable(f"protoc did not run ({run.stderr[-200:]}); check streamproc[protobuf]")
    raise Unreadable(f"its schema does not compile: {run.stderr.splitlines()[0][:200]}")
