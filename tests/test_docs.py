import re
import shlex
from pathlib import Path

import pytest
from typer.main import get_command

from streamproc import config
from streamproc.cli import app
from testbed import settings_page

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_settings_reference_is_that_of_the_code():
    assert settings_page.PAGE.read_text() == settings_page.current()


def test_settings_example_is_valid(tmp_path):
    example = re.search(r"```toml\n(.*?)```", settings_page.PAGE.read_text(), re.DOTALL)[1]
    (tmp_path / "example.toml").write_text(example)
    assert config.load(tmp_path / "example.toml").label_timeout.days == 7


def test_readme_leads_to_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


@every_page
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


@every_page
def test_commands_and_their_flags_exist(page):
    text = page.read_text()
    blocks = "\n".join(re.findall(r"```\w*\n(.*?)```", text, re.DOTALL))
    lines = re.findall(r"^(?:\$ )?streamproc (.*?)\\?$", blocks, re.MULTILINE)
    for line in [*lines, *re.findall(r"`streamproc ([a-z][^`]*)`", text)]:
        command, words = get_command(app), shlex.split(line, comments=True)
        while words and hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        flags = {flag for each in command.params for flag in (*each.opts, *each.secondary_opts)}
        used = {word.partition("=")[0] for word in words if word.startswith("--")}
        assert used <= flags | {"--help"}, line
