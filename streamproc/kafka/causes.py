"""Which dead letters have the same cause."""

import re

_PLACE_IN_MESSAGE = r" at line \d+ column \d+$"
_NAME_PAST_A_LIMIT = r" ['\"].*(?= is past the limit)"
_INCIDENTAL = re.compile(f"{_PLACE_IN_MESSAGE}|{_NAME_PAST_A_LIMIT}")


def kind_of(cause: str) -> str:
    """A cause without what differs between messages that need the same fix."""
    return _INCIDENTAL.sub("", cause)
