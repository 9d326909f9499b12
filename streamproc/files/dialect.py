"""The separator and the quote of delimited text."""

import csv
import re
from collections.abc import Sequence
from typing import NamedTuple

_SEPARATORS = "\t;|, "
"""Where several fit, the first wins: a comma may be a decimal mark, and a space part of a date."""
_CHARACTERS = 2**18


class Dialect(NamedTuple):
    separator: str
    quote: str


def sniff(head: Sequence[str], given: str | None) -> Dialect:
    """The dialect of a file's first lines, judged from the later ones, which are past any title."""
    declared = re.match(r'"?sep=(.)', head[0]) if head else None
    given = given or (declared[1] if declared else None)
    # Quoted text is cut short, as the sniffer is misled by separators inside it.
    text = re.sub(r'"[^"]*"', "x", "".join(head))
    lines = [line.strip(" ") for line in text.split("\n") if re.search(r"\w", line)]
    sample = re.sub("  +", " ", "\n".join(lines[len(lines) // 2 :][-20:])[:_CHARACTERS])
    # A sign that each row has in its text is told from the separator by the header, which lacks it.
    even = [sign for sign in _SEPARATORS[:-1] if _in_all_alike(sign, lines)]
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_SEPARATORS)
    try:
        found = sniffer.sniff(sample, given or "".join(even) or _SEPARATORS)
    except csv.Error:
        return Dialect(given or max(_SEPARATORS[:-1], key=sample.count), '"')
    paired = not any(line.count("'") % 2 or '"' in line for line in head)
    return Dialect(given or found.delimiter, "'" if paired and found.quotechar == "'" else '"')


def _in_all_alike(sign: str, lines: Sequence[str]) -> bool:
    counts = {line.count(sign) for line in lines}
    return len(counts) == 1 and 0 not in counts
