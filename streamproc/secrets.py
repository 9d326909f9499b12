"""Settings whose values come from files or the environment."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from pydantic import SecretStr

from streamproc.errors import StreamprocError

_REFERENCE = re.compile(r"\$\{(file|env):([^}]+)\}")
_SECRET = re.compile(r"password|passphrase|secret|key\.pem|user\.info|\.token$|\.config$")
"""Matches the names of the properties that hold one."""


def resolved(
    section: str, properties: Mapping[str, SecretStr | bool | int]
) -> dict[str, str | bool | int]:
    """Properties by their dotted names, with `${file:PATH}` and `${env:NAME}` filled in."""
    result: dict[str, str | bool | int] = {}
    # A variable's name cannot hold a dot. Those spelled with underscores come last, and win.
    for name in sorted(properties, key=lambda name: "_" in name):
        value = properties[name]
        dotted = name if name == "log_level" else name.replace("_", ".")
        if isinstance(value, SecretStr):
            result[dotted] = revealed(f"{section}.{dotted}", value)
        else:
            result[dotted] = value
    return result


def hidden(text: str, properties: Mapping[str, object]) -> str:
    """A library's message, without any word of a secret among `properties`."""
    secrets = " ".join(str(value) for name, value in properties.items() if _SECRET.search(name))
    for word in sorted(secrets.split(), key=len, reverse=True):
        text = re.sub(rf"(?<!\w){re.escape(word)}(?!\w)", "***", text)
    return text


def revealed(setting: str, secret: SecretStr) -> str:
    """The text of a setting, with its references filled in."""

    def fill(reference: re.Match[str]) -> str:
        kind, name = reference.groups()
        try:
            if kind == "env":
                return os.environ[name]
            return Path(name).read_text(encoding="utf-8").rstrip("\r\n")
        except KeyError:
            problem = f"variable {name} is not set"
        except OSError as error:
            problem = f"cannot read {name}: {error.strerror}"
        except UnicodeDecodeError:
            problem = f"{name} is not UTF-8 text"
        raise StreamprocError(f"setting {setting!r}: {problem}")

    return _REFERENCE.sub(fill, secret.get_secret_value())
