"""Columns of integers as bits, for entries so small that a byte for each number would show.

Each column is its length and then its values. A number is zigzagged (0, -1, 1, -2 become 0, 1, 2,
3), and one more than that is written in Elias's delta code, so 0 takes one bit and 1,000 takes 17.
The values of the first `raw` columns take 64 bits each. Zeros fill the last byte.
"""

from collections.abc import Sequence

import numpy as np

from streamproc.arrays import Array, Bytes, Int64s
from streamproc.compiled import kernel

LARGEST = 2**61
"""Numbers outside the raw columns must be smaller than this, whatever their sign."""
_MOST_BYTES_A_NUMBER = 10


def pack(columns: Sequence[Array], raw: int) -> bytes:
    lengths = np.array([len(column) for column in columns], np.int64)
    values = np.concatenate(columns, dtype=np.int64)
    out = np.zeros(_MOST_BYTES_A_NUMBER * (len(values) + len(lengths)), np.uint8)
    return out[: _pack(lengths, values, raw, out)].tobytes()


def unpack(data: bytes, columns: int, raw: int) -> list[Int64s]:
    """`data` is any number of `pack`'s results, joined. Each column runs through them all."""
    source = np.frombuffer(data, np.uint8)
    lengths = np.zeros(columns, np.int64)
    if not _unpack(source, raw, lengths, np.zeros(0, np.int64)):
        raise ValueError("the columns are cut short")
    ends = lengths.cumsum()
    values = np.empty(ends[-1], np.int64)
    _unpack(source, raw, ends - lengths, values)
    return np.split(values, ends[:-1])


@kernel
def _pack(lengths: Int64s, values: Int64s, raw: int, out: Bytes) -> int:
    bit = index = np.int64(0)
    for column in range(len(lengths)):
        bit = _put_number(out, bit, lengths[column])
        for value in values[index : index + lengths[column]]:
            bit = (
                _put(out, bit, value, np.int64(64))
                if column < raw
                else _put_number(out, bit, value)
            )
        index += lengths[column]
    return int(bit + 7) // 8


@kernel
def _unpack(source: Bytes, raw: int, places: Int64s, values: Int64s) -> bool:
    """Move each column's place on by its length, and fill `values` unless it is empty."""
    bit, end = np.int64(0), 8 * len(source)
    while bit < end:
        for column in range(len(places)):
            length, bit = _get_number(source, bit)
            if not 0 <= length <= end - bit:
                return False
            for place in range(places[column], places[column] + length):
                value, bit = (
                    _get(source, bit, np.int64(64)) if column < raw else _get_number(source, bit)
                )
                if len(values):
                    values[place] = value
            places[column] += length
        bit = (bit + 7) // 8 * 8
    return bool(bit == end)


@kernel
def _put_number(out: Bytes, bit: np.int64, value: np.int64) -> np.int64:
    code = ((value << 1) ^ (value >> 63)) + 1
    width = _width(code)
    # The width, after as many zeros as it has further bits; then the code without its first bit.
    return _put(out, _put(out, bit, width, 2 * _width(width) - 1), code, width - 1)


@kernel
def _get_number(source: Bytes, bit: np.int64) -> tuple[np.int64, np.int64]:
    zeros = np.int64(0)
    while zeros < 5 and not _get(source, bit + zeros, np.int64(1))[0]:
        zeros += 1
    width, bit = _get(source, bit + zeros, zeros + 1)
    width = max(width, np.int64(1))
    rest, bit = _get(source, bit, width - 1)
    code = ((1 << (width - 1)) | rest) - 1
    return (code >> 1) ^ -(code & 1), bit


@kernel
def _width(number: np.int64) -> np.int64:
    width = np.int64(1)
    while number >> width and width < 63:
        width += 1
    return width


@kernel
def _put(out: Bytes, bit: np.int64, value: np.int64, count: np.int64) -> np.int64:
    """Write the last `count` bits of `value`."""
    while count:
        free = 8 - (bit & 7)
        part = min(count, free)
        count -= part
        out[bit >> 3] |= ((value >> count) & ((1 << part) - 1)) << (free - part)
        bit += part
    return bit


@kernel
def _get(source: Bytes, bit: np.int64, count: np.int64) -> tuple[np.int64, np.int64]:
    """Read `count` bits. Past the end they are zeros."""
    value = np.int64(0)
    while count:
        left = 8 - (bit & 7)
        part = min(count, left)
        byte = np.int64(source[bit >> 3] if bit >> 3 < len(source) else 0)
        value = (value << part) | ((byte >> (left - part)) & ((1 << part) - 1))
        count -= part
        bit += part
    return value, bit
