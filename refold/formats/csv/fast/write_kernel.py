"""The writing kernel: it reads Arrow's buffers where they lie, and writes a line for each row."""

from typing import Any

import numpy as np

from avpath.kernels import kernel
from avpath.kernels.machine import (
    BLOCK,
    Bytes,
    bytes_at,
    copy_block,
    double_of,
    equal_bits,
    load32,
    load64,
    load_bit,
    store8,
    store16,
    trailing_zeros,
)
from refold.formats.scanning.number_writing import put_double, put_integer

TEXT, LONG, DOUBLE = range(3)
DAMAGED = -2
NUMBER_BYTES = 26
_QUOTE, _FEED, _RETURN = b'"\n\r'
_TWO_QUOTES = _QUOTE << 8 | _QUOTE

# The array's offset, and the address and size of each buffer. A block of padding follows the characters.
COLUMN = np.dtype(
    [
        (name, np.int64)
        for name in (
            *("kind", "offset"),
            *("validity", "validity_size", "values", "values_size", "characters", "characters_size"),
        )
    ],
    align=True,
)


@kernel
def write(columns: Any, rows: int, delimiter: int, out: Bytes) -> int:
    """The length of the text, or `UNSURE` or `DAMAGED`. `out` has room for the longest that it could be."""
    at = 0
    for row in range(rows):
        line = at
        for column in columns:
            index = column.offset + row
            values = bytes_at(column.values, column.values_size)
            validity = bytes_at(column.validity, column.validity_size)
            is_null = column.validity != 0 and not load_bit(validity, index)
            if column.kind == TEXT:
                start, end = load32(values, 4 * index), load32(values, 4 * index + 4)
                if (start < 0) | (start > end) | (end + BLOCK > column.characters_size):
                    return DAMAGED
                if not is_null:
                    characters = bytes_at(column.characters, column.characters_size)
                    at = _put_text(out, at, characters, start, end, delimiter)
            elif not is_null:
                value = load64(values, 8 * index)
                at = (
                    put_integer(out, at, value)
                    if column.kind == LONG
                    else put_double(out, at, double_of(value))
                )
                if at < 0:
                    return at
            store8(out, at, delimiter)
            at += 1
        if at - line == len(columns):  # without quotes, a record of nulls would be a blank row
            store16(out, at, delimiter << 8 | delimiter)
            store16(out, line, _TWO_QUOTES)
            at += 2
        store8(out, at - 1, _FEED)
    return at


def _put_text(out: Bytes, at: int, characters: Bytes, start: int, end: int, delimiter: int) -> int:
    is_quoted, block = start == end, start
    while block < end:
        signs = equal_bits(characters, block, delimiter) | equal_bits(characters, block, _QUOTE)
        signs |= equal_bits(characters, block, _FEED) | equal_bits(characters, block, _RETURN)
        is_quoted |= trailing_zeros(signs) < min(end - block, BLOCK)
        block += BLOCK
    store8(out, at, _QUOTE)
    at += is_quoted
    while True:
        copy_block(out, at, characters, start)
        run = trailing_zeros(equal_bits(characters, start, _QUOTE) | 1 << BLOCK)
        if start + run >= end:
            break
        store16(out, at + run, _TWO_QUOTES)
        at += run + 2 * (run < BLOCK)
        start += run + (run < BLOCK)
    at += end - start
    store8(out, at, _QUOTE)
    return at + is_quoted
