"""The examples and tables in the docs, so that tests can run what a user would copy."""

import re
import textwrap
from pathlib import Path

DOCS = Path(__file__).parent.parent / "docs"


def sections(page):
    """The text under each heading of a page."""
    parts = re.split(r"^##+ (.+)\n", (DOCS / page).read_text(), flags=re.MULTILINE)
    return dict(zip(parts[1::2], parts[2::2], strict=True))


def blocks(text, language):
    found = re.findall(rf"^ *```{language}\n(.*?)^ *```", text, re.MULTILINE | re.DOTALL)
    return list(map(textwrap.dedent, found))


def tables(text):
    """Each table's rows, without its head and without backticks."""
    found = re.findall(r"(?:^\|.*\n)+", text.replace("`", ""), re.MULTILINE)
    return [
        [[cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines()[2:]]
        for table in found
    ]
