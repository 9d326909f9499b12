"""The table in docs/settings.md. `python -m testbed.settings_page` writes it from the code."""

import json
from datetime import timedelta
from pathlib import Path

from benchmarks.markdown import replaced, table
from streamproc.config import Settings
from streamproc.validation import setting_names

PAGE = Path(__file__).parent.parent / "docs" / "settings.md"


def current():
    """The page, as it should be."""
    rows = [_row(name) for name in setting_names(Settings)]
    return replaced(PAGE.read_text(), "settings", table(["Setting", "Default", "Meaning"], rows))


def _row(name):
    schema = Settings
    for part in name.split("."):
        field = schema.model_fields[part]
        schema = field.annotation
    return f"`{name}`", _written(field.default), field.description


def _written(value):
    if value in (None, (), {}):
        return ""
    return f"`{json.dumps(f'{value.days}d' if isinstance(value, timedelta) else value)}`"


if __name__ == "__main__":
    PAGE.write_text(current())
