"""Finds where records and cells end, 64 bytes at a time, in text that is plain.

Text is plain if its quotes only enclose whole cells, or stand doubled in those, and an LF follows each CR.
A byte is then inside a cell's quotes exactly if an odd number of quotes come before it.
"""

from avpath.kernels import kernel
from avpath.kernels.machine import (
    BLOCK,
    Bytes,
    count_ones,
    leading_zeros,
    load8,
    load32,
    shift_right,
    store32,
    store64,
    wide_equal_bits,
)
from avpath.kernels.utf8 import continuing, not_utf8
from refold.formats.scanning.marks import put_marks

FEED, RETURN = b"\n\r"
NO_QUOTE = -1
STRIDE = 2 * BLOCK


def quote_code(quote: str) -> int:
    return ord(quote) if quote else NO_QUOTE


def _quotes(text: Bytes, at: int, quote: int) -> int:
    return int(wide_equal_bits(text, at, quote) & -int(quote != NO_QUOTE))


def _within(at: int, size: int) -> int:
    return shift_right(-1, max(at + STRIDE - size, 0))


def _inside(quotes: int, before: int) -> int:
    """The bits from each opening quote to just before its closing one. `before` is the last stride's."""
    for distance in (1, 2, 4, 8, 16, 32):
        quotes ^= quotes << distance
    return quotes ^ before >> 63


def _following(bits: int, before: int) -> int:
    """The bits that come after one of `bits`. `before` is the last stride's."""
    return bits << 1 | shift_right(before, 63)


@kernel
def find_end(text: Bytes, size: int, delimiter: int, quote: int, lines: Bytes) -> int:
    """Where the last whole record ends, or -1 unless the text is plain. Stores how many lines lead there."""
    inside = closers = returns = flaws = end = count = 0
    edges = -1
    for at in range(0, size, STRIDE):
        within, last_edges, last_closers, last_returns = _within(at, size), edges, closers, returns
        quotes, feeds = _quotes(text, at, quote), wide_equal_bits(text, at, FEED) & within
        returns = wide_equal_bits(text, at, RETURN)
        edges = quotes | feeds | returns | wide_equal_bits(text, at, delimiter)
        inside = _inside(quotes, inside)
        closers = quotes & ~inside
        flaws |= quotes & inside & ~_following(edges, last_edges) & within
        flaws |= _following(closers, last_closers) & ~edges & within
        flaws |= _following(returns, last_returns) & ~feeds & within
        end = max(end, (at + STRIDE - leading_zeros(feeds & ~inside)) * (feeds & ~inside != 0))
        count += count_ones(feeds)
    for at in range(end, size, STRIDE):
        count -= count_ones(wide_equal_bits(text, at, FEED) & _within(at, size))
    store64(lines, 0, count)
    return -1 if flaws else end


@kernel
def mark_cells(text: Bytes, size: int, delimiter: int, quote: int, width: int, marks: Bytes) -> int:
    """Lists -1 and then the place after each cell, as 32-bit integers, and gives the number of rows.

    That is 0 unless the text is UTF-8, and every row has `width` cells and holds a value.
    """
    store32(marks, 0, -1)
    used, inside, rows, flaws = 4, 0, 0, 0
    for at in range(0, size, STRIDE):
        inside = _inside(_quotes(text, at, quote), inside)
        outside = ~inside & _within(at, size)
        feeds = wide_equal_bits(text, at, FEED) & outside
        ends = feeds | wide_equal_bits(text, at, delimiter) & outside
        rows += count_ones(feeds)
        used = put_marks(marks, put_marks(marks, used, ends, at), ends >> BLOCK, at + BLOCK)
        flaws |= not_utf8(text, at) & _within(at, size)
    if flaws or continuing(text, 0) & 1 or used != 4 * (rows * width + 1):
        return 0
    for row in range(rows):
        start, end = load32(marks, 4 * row * width) + 1, load32(marks, 4 * (row + 1) * width)
        filled = end - start - (width - 1) - (load8(text, max(end - 1, 0)) == RETURN)
        if (load8(text, end) != FEED) | (filled <= 2 * (load8(text, start) == quote)):
            return 0
    return rows
