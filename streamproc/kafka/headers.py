"""The names of record headers that one command writes and another reads."""

SEQUENCE = "streamproc-seq"
"""`replay`'s order of release over both topics: a counter of 8 bytes, big-endian."""
