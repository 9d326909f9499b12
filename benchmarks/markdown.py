"""Markdown tables."""

import re
from collections.abc import Iterable, Mapping, Sequence

Cell = str | float | None


def table(head: Sequence[str], rows: Iterable[Sequence[Cell]]) -> str:
    """Numbers get two decimals, and `None` is a dash."""
    lines = [head, ["---"] * len(head), *([_text(cell) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def replaced(page: str, name: str, text: str) -> str:
    """`page` with `text` between the comments that mark the table `name`."""
    start, end = f"<!-- table: {name} -->", "<!-- end -->"
    marked = re.compile(f"{re.escape(start)}.*?{end}", re.DOTALL)
    page, count = marked.subn(lambda _: f"{start}\n\n{text}\n\n{end}", page)
    if count != 1:
        raise SystemExit(f"the page needs exactly one {start}, followed by {end}")
    return page


def _text(cell: Cell) -> str:
    return "-" if cell is None else cell if isinstance(cell, str) else f"{cell:.2f}"


def shortfalls(ours: str, rival: str, leads: Mapping[str, float], among: str = "any stream") -> str:
    """A list item that names every case where we are behind, so that no table hides one."""
    behind = [f"{name} by {-lead:.2f}" for name, lead in leads.items() if round(lead, 2) < 0]
    if not behind:
        return f"- {ours} is not behind {rival} on {among}."
    return f"- {ours} is behind {rival} on {'; '.join(behind)}."
