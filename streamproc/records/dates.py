"""A date or a time written as text is not a feature, in a file or in a message.

Each value would be a category that is never seen again.
"""

import re
from itertools import compress

import numpy as np

from streamproc.records.batch import ABSENT, Coded
from streamproc.records.table import Table, compacted

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"(?:0?[1-9]|[12]\d|3[01])"
_DATE = re.compile(
    rf"""(?:[a-z]{{3,9}},?\ )?
    (?: (?: \d{{4}}[-/.]{_DAY}[-/.]{_DAY} | \d{{8}}(?=T\d)
          | {_DAY}[-/.]{_DAY}[-/.]\d\d(?:\d\d)?
          | {_DAY}\.?[-/\ ]?{_MONTH}[-/,\ ]*\d{{2,4}}
          | {_MONTH}\ +{_DAY}(?:st|nd|rd|th)?,?\ \d{{2,4}}
        ) (?:[T_,:\ ].{{0,40}}|Z|[-+]\d\d:\d\d)?
      | [012]\d\.[0-5]\d\.[0-5]\d
        # Not a range such as 06:00-14:00, which names a shift.
      | \d\d?:[0-5]\d (?: :[0-6]\d(?:[-+.,Z\ ].{{0,40}})? | \ ?[ap]m | Z | \.\d+ )?
    )""",
    re.IGNORECASE | re.VERBOSE | re.ASCII,
)


def is_date(text: str) -> bool:
    """Whether `text` is a date, a time of day or both."""
    return bool(_DATE.fullmatch(text))


def without_dates(table: Table, overwrite: bool = False) -> tuple[Table, list[str]]:
    """`table` with each date taken as missing, and the fields that held any.

    A field that holds nothing else is left out. Each cell is judged alone, so the result does not
    depend on how rows are cut into tables. With `overwrite`, `table` is spoilt.
    """
    texts, dated = dict(table.texts), []
    for field, column in table.texts.items():
        others = Coded.of([None if is_date(text) else text for text in column.values])
        if len(others.values) < len(column.values):
            dated.append(field)
            codes = np.append(others.codes, np.int32(ABSENT))[column.codes]
            texts[field] = Coded(codes, others.values)
            if not others.values:
                del texts[field]
    if not dated:
        return table, dated
    textless = set(dated) - texts.keys()
    kept = [
        field not in textless or not np.isnan(column).all()
        for field, column in zip(table.fields, table.numbers.T, strict=True)
    ]
    numbers = table.numbers if overwrite else table.numbers.copy()
    numbers = compacted(numbers, np.arange(len(numbers)), np.array(kept))
    return Table(list(compress(table.fields, kept)), numbers, texts, table.rejected), dated
