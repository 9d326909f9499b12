"""Settings under which the messages would be read better, each tried before it is proposed."""

import re
from typing import NamedTuple

import orjson

from streamproc.config import Settings
from streamproc.kafka.preflight.contents import Flaw
from streamproc.kafka.preflight.examination import Examination
from streamproc.kafka.preflight.finding import Level
from streamproc.kafka.preflight.guessing import Tables, guesses

_DECIMAL_COMMA = re.compile(r",(?!\d{3}(\D|$))\d")
"""A comma before three digits may separate thousands."""


class Proposal(NamedTuple):
    tables: Tables
    joined: int
    """How many labels joined in its trial."""

    def toml(self) -> str:
        # JSON's strings and lists are TOML's too.
        return "\n".join(
            f"[{table}]\n"
            + "".join(f"{name} = {orjson.dumps(each).decode()}\n" for name, each in values.items())
            for table, values in self.tables.items()
            if values
        )


def propose(present: Examination) -> Proposal:
    """As few changes as make the sample readable and its labels join, which may be none."""
    settings = present.settings
    is_lost = bool(_problems(present) - {"Features"}) or not _joins_most(present)
    chosen: tuple[Tables, Examination] | None = None
    seen: list[Tables] = []
    for changes in guesses(present.sample, settings, is_lost):
        if any("format" in each for each in changes.values()):
            # Nothing can be tried until the registry is known.
            registry = {} if settings.registry.url else {"url": "http://HOST:8081"}
            return Proposal(changes | {"registry": registry}, 0)
        is_new, is_layout = changes not in seen, not seen
        seen.append(changes)
        if not is_new or not any(changes.values()):
            continue
        tried = present.under(_changed(settings, changes))
        if _is_better(tried, present, is_layout):
            if _joins_most(tried):
                chosen = changes, tried
                break
            chosen = chosen or (changes, tried)
    changes, tried = chosen or ({"features": {}}, present)
    if _needs_decimal_comma(tried):
        changes["features"]["decimal"] = ","
    return Proposal(changes, tried.joined)


def _is_better(tried: Examination, present: Examination, is_layout: bool) -> bool:
    """A layout is recognised, and need only do no harm. Any other guess must show a gain."""
    has_no_features = tried.sample.events.ids and not tried.fields
    if has_no_features or _problems(tried) - {"Features"}:
        return False
    # The fields beside a string of JSON are lost when that string becomes the root.
    root = present.fields.get(tried.settings.features.root or "")
    if root and len(_numeric(tried)) < len(_numeric(present)):
        return False
    if _problems(present) & {"Events", "Labels", "IDs"} or tried.joined > 1.5 * present.joined:
        return True
    return is_layout and tried.joined >= 0.9 * present.joined


def _needs_decimal_comma(present: Examination) -> bool:
    spelled = (field for field in present.fields.values() if field.flaw == Flaw.SPELLED)
    if not any(_DECIMAL_COMMA.search(text) for field in spelled for text in field.texts):
        return False
    tried = present.under(_changed(present.settings, {"features": {"decimal": ","}}))
    return _numeric(tried) > _numeric(present)


def _numeric(examination: Examination) -> set[str]:
    fields = examination.fields.items()
    return {name for name, each in fields if each.is_usable and each.numbers > each.texts.total()}


def _problems(examination: Examination) -> set[str]:
    return {each.subject for each in examination.of_mapping() if each.level == Level.PROBLEM}


def _joins_most(examination: Examination) -> bool:
    return examination.joined >= examination.sample.sought / 2


def _changed(settings: Settings, changes: Tables) -> Settings:
    mappings = {}
    for table, changed in changes.items():
        mapping = getattr(settings, table)
        mappings[table] = mapping.model_validate(mapping.model_dump(exclude_unset=True) | changed)
    return settings.model_copy(update=mappings)
