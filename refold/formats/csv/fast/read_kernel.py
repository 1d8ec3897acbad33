"""Fills Arrow buffers, which lie side by side in one arena, from the cells that `mark_cells` has listed."""

from typing import Any

import numpy as np

from avpath.kernels import kernel
from avpath.kernels.machine import (
    BLOCK,
    Bytes,
    copy_block,
    count_ones,
    equal_bits,
    load8,
    load32,
    load64,
    store32,
    store64,
    trailing_zeros,
)
from refold.formats.csv.fast.cut_kernel import RETURN
from refold.formats.csv.fast.number_kernel import (
    BAND,
    DECIMAL,
    HEADS,
    SIZES,
    TAILS,
    TEXT,
    UNUSUAL,
    VALUES,
    read_long,
    read_short,
)

_APOSTROPHE, _EQUALS = b"'="
# Some cells of a column: the text, its marks, the first one's index, their count, the table's width, the
# quote, and whether they end their lines.
_Band = tuple[Bytes, Bytes, int, int, int, int, bool]

COLUMN = np.dtype(
    [
        (name, np.int64)
        for name in (
            "place",  # in the row
            "kind",  # a column with a cell that is not a usual number of its kind becomes UNUSUAL
            "scale",  # of a decimal
            "whole_digits",  # the most that a decimal has room for
            # Where its buffers lie in the arena.
            "validity",
            "values",
            "characters",
            "size",  # of its characters
            "present",
            "is_marked",  # whether some cell may start as `formulas.unescape` looks for
        )
    ],
    align=True,
)


def cell_at(text: Bytes, marks: Bytes, index: int, quote: int, ends_line: bool) -> tuple[int, int, bool]:
    """Where it starts and ends, inside its quotes, and whether it has any."""
    start, end = load32(marks, 4 * index) + 1, load32(marks, 4 * index + 4)
    if ends_line:  # which the first cell does not, so there is a byte before
        end -= load8(text, end - 1) == RETURN
    is_quoted = load8(text, start) == quote
    return start + is_quoted, end - is_quoted, is_quoted


@kernel
def fill(
    text: Bytes,
    marks: Bytes,
    rows: int,
    width: int,
    quote: int,
    point: int,
    columns: Any,
    arena: Bytes,
    words: Bytes,
) -> None:
    """A band of rows at a time, whose text stays in the processor's cache from one column to the next."""
    for first in range(0, rows, BAND):
        for column in columns:
            start = first * width + column.place
            band = text, marks, start, min(BAND, rows - first), width, quote, column.place == width - 1
            if column.kind == TEXT:
                present = _fill_texts(band, column, arena, column.values + 4 * first)
            elif column.kind != UNUSUAL:
                present = _fill_numbers(band, point, column, arena, first, words)
            else:
                continue
            store64(arena, column.validity + (first >> 3), present)
            column.present += count_ones(present)


def _cell(band: _Band, row: int) -> tuple[int, int, bool]:
    text, marks, start, _, width, quote, ends_line = band
    return cell_at(text, marks, start + row * width, quote, ends_line)


def _fill_numbers(band: _Band, point: int, column: Any, arena: Bytes, first: int, words: Bytes) -> int:
    """Gives a bit for each row that has a value."""
    text, count, values = band[0], band[3], column.values
    wanted = column.kind, point, column.scale, column.whole_digits
    for row in range(count):
        start, end, _ = _cell(band, row)
        store64(words, SIZES + 8 * row, end - start)
        store64(words, HEADS + 8 * row, load64(text, start))
        store64(words, TAILS + 8 * row, load64(text, max(end - 8, start)))
    present, usual = read_short(words, count, wanted)
    others = present & ~usual
    while others:
        row = trailing_zeros(others)
        others &= others - 1
        start, end, _ = _cell(band, row)
        value, is_usual = read_long(text, start, end, wanted)
        store64(words, VALUES + 8 * row, value)
        if not is_usual:
            column.kind = UNUSUAL
    if wanted[0] == DECIMAL:
        for row in range(count):
            value = load64(words, VALUES + 8 * row)
            store64(arena, values + 16 * (first + row), value)
            store64(arena, values + 16 * (first + row) + 8, value >> 63)
    else:
        for at in range(0, 8 * count, BLOCK):
            copy_block(arena, values + 8 * first + at, words, VALUES + at)
    return present


def _fill_texts(band: _Band, column: Any, arena: Bytes, offsets: int) -> int:
    """Gives a bit for each row that has a value. The characters need a block of room after them."""
    text, count, quote = band[0], band[3], band[5]
    characters, size, present, is_marked = column.characters, column.size, 0, False
    store32(arena, offsets, size)
    for row in range(count):
        start, end, is_quoted = _cell(band, row)
        present |= int((start < end) | is_quoted) << row
        is_marked |= (load8(text, start) == _APOSTROPHE) | (load8(text, start) == _EQUALS)
        while True:
            copy_block(arena, characters + size, text, start)
            run = trailing_zeros(equal_bits(text, start, quote) * is_quoted | 1 << BLOCK)
            if start + run >= end:
                break
            is_doubled = run < BLOCK
            size += run + is_doubled
            start += run + 2 * is_doubled
        size += end - start
        store32(arena, offsets + 4 * row + 4, size)
    column.size = size
    column.is_marked |= is_marked
    return present
