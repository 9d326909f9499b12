"""Formats that go through Schema Registry. Each is a module here, with `parser` and `writer`."""

from collections.abc import Callable
from importlib import import_module
from typing import Any, Protocol, cast

from streamproc.errors import StreamprocError
from streamproc.records.documents import Parser
from streamproc.records.settings import Format, Registry

Writer = Callable[[dict[str, Any]], bytes]
"""Serializes a prediction, or raises `Unavailable`."""


class Module(Protocol):
    def parser(self, settings: Registry, subject: str | None) -> Parser: ...
    def writer(self, settings: Registry, topic: str) -> Writer: ...


def load(name: Format) -> Module:
    """A format's module. Its libraries are those of the extra with the same name."""
    try:
        return cast(Module, import_module(f"{__name__}.{name.replace('-', '_')}"))
    except ImportError as error:
        raise StreamprocError(
            f"format {name!r} needs an extra ({error}); run: pip install 'streamproc[{name}]'"
        ) from None
