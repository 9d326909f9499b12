"""The names of record headers that one command writes and another reads."""

from streamproc.records.decoded import SEQUENCE_HEADER

SEQUENCE = SEQUENCE_HEADER
"""`replay`'s order of release over both topics: a counter of 8 bytes, big-endian."""
