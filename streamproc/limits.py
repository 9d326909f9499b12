"""The bounds on input. docs/limits.md says what happens past each."""

MESSAGE_BYTES = 8 * 2**20
NESTING = 32
CONTAINERS = 300_000
"""Objects and lists in one message."""
ID_LENGTH = 1024
NAME_LENGTH = 1024
"""Of a field's name, a stream, a class or a category."""

FEATURES = 4096
CLASSES = 256
STREAMS = 250_000
CATEGORIES = 1024
"""Levels of one text feature. Later levels are not refused: they share the last code."""

ENTRIES = 2**16
"""In one object or list that features are taken from."""
READINGS = 10_000
"""In one message that holds a batch of them."""
SPARSE_CELLS = 2**24
"""Rows times fields, in a batch whose messages have hardly any fields in common."""
STATE_BYTES = 600 * 2**20
"""In a shard, for each million of `max_pending`, unless `max_state` is set."""
