"""Reads the cells that are usual numbers: those that are sure to keep their column's type.

One of up to 16 signs is read from two words, with no branch and no look-up, so that the compiler takes
several rows at once.
"""

from avpath.kernels.machine import Bytes, bits_of, count_ones, load8, load64, shift_right, store64
from refold.formats.scanning.number_reading import MINUS, ZERO, ZEROS, read_digits, to_double

TEXT, LONG, DOUBLE, DECIMAL, UNUSUAL = range(5)
BAND = 64  # rows, which share a word of the validity bitmap
# Where a band's words lie, one for each row: the cell's size, its first eight bytes and its last eight.
SIZES, HEADS, TAILS, VALUES, WORDS_BYTES = range(0, 40 * BAND, 8 * BAND)
Wanted = tuple[int, int, int, int]  # the kind, the decimal mark, the scale, and the most digits before it

_SAFE_IN_DOUBLE = 10**15
_ONES = 0x0101010101010101
_LOW_BITS, _ABOVE_NINE = 0x7F * _ONES, 0x76 * _ONES


def read_short(words: Bytes, count: int, wanted: Wanted) -> tuple[int, int]:
    """Fills `VALUES`. Gives bits for the rows that are not empty, and for those that are read."""
    kind, point = wanted[:2]
    present = usual = 0
    for row in range(count):
        size, head = load64(words, SIZES + 8 * row), load64(words, HEADS + 8 * row)
        is_negative = head & 0xFF == MINUS
        lead = shift_right(head, 8 * is_negative) & 0xFF
        head ^= (MINUS ^ ZERO) * is_negative
        tail = load64(words, TAILS + 8 * row) ^ (MINUS ^ ZERO) * (is_negative & (size <= 8))
        last = shift_right(tail, 8 * (min(size, 8) - 1 & 7)) & 0xFF
        high, high_rest, high_flaws = _read_word(head, min(max(size - 8, 0), 8), point)
        low, low_rest, low_flaws = _read_word(tail, min(size, 8), point)
        digits = high * (10**7 if low_rest else 10**8) + low
        rest = high_rest + 8 if high_rest else low_rest
        scale = max(rest - 1, 0)
        is_usual = (high_flaws | low_flaws | min(high_rest, low_rest) == 0) & (rest != 1) & (size <= 16)
        is_usual &= _is_usual(wanted, is_negative, digits, size - is_negative - rest, scale, lead, last)
        value = bits_of(digits / _power_of_ten(scale)) if kind == DOUBLE else digits  # both are exact
        store64(words, VALUES + 8 * row, _signed(value, kind, is_negative))
        present |= int(size > 0) << row
        usual |= int(is_usual) << row
    return present, usual


def read_long(text: Bytes, start: int, end: int, wanted: Wanted) -> tuple[int, bool]:
    """The value of a cell of any size, and whether it is usual."""
    kind, point = wanted[:2]
    is_negative = load8(text, start) == MINUS
    first = start + is_negative
    at, digits = read_digits(text, first, 0)
    whole_digits, scale = at - first, 0
    if load8(text, at) == point and at + 1 < end:
        at, digits = read_digits(text, at + 1, digits)
        scale = at - first - whole_digits - 1
    lead, last = load8(text, first), load8(text, end - 1)
    value = bits_of(to_double(digits, -scale)) if kind == DOUBLE else digits
    is_usual = _is_usual(wanted, is_negative, digits, whole_digits, scale, lead, last)
    return _signed(value, kind, is_negative), is_usual & (at == end) & (digits >= 0) & (value >= 0)


def _is_usual(
    wanted: Wanted, is_negative: bool, digits: int, whole_digits: int, scale: int, lead: int, last: int
) -> bool:
    """`lead` and `last` are the number's first and last digits."""
    kind, _, wanted_scale, most_digits = wanted
    is_plain = (whole_digits == 1) | ((whole_digits > 1) & (lead != ZERO))
    is_plain &= (digits > 0) | (scale > 0) | (not is_negative)
    as_double = ((scale > 0) | (digits < _SAFE_IN_DOUBLE)) & ((scale < 2) | (last != ZERO))
    return is_plain & (
        as_double if kind == DOUBLE else (scale == wanted_scale) & (whole_digits <= most_digits)
    )


def _signed(value: int, kind: int, is_negative: bool) -> int:
    return value | int(is_negative) << 63 if kind == DOUBLE else (value ^ -int(is_negative)) + is_negative


def _read_word(word: int, size: int, point: int) -> tuple[int, int, int]:
    """Of its first `size` bytes: the digits, the bytes from the point on, and bits for other signs."""
    word = (word ^ ZEROS) << 32 - 4 * size << 32 - 4 * size
    others = word ^ (point ^ ZERO) * _ONES
    points = ~((others & _LOW_BITS) + _LOW_BITS | others | _LOW_BITS)
    moved = points ^ points - 1 if points else 0  # the first point, and the bytes before it
    word = word << 8 & moved | word & ~moved
    flaws = ((word & _LOW_BITS) + _ABOVE_NINE | word) & ~_LOW_BITS
    # Join neighbours: eight digits, four pairs, two fours, one number.
    word = (word * 10 + shift_right(word, 8)) & 0x00FF00FF00FF00FF
    word = (word * 100 + shift_right(word, 16)) & 0x0000FFFF0000FFFF
    rest = 9 - (count_ones(moved) >> 3) if points else 0
    return (word & 0xFFFF) * 10000 + shift_right(word, 32), rest, flaws


def _power_of_ten(scale: int) -> float:
    """Up to the 15th."""
    low = (1e1 if scale & 1 else 1.0) * (1e2 if scale & 2 else 1.0)
    return low * (1e4 if scale & 4 else 1.0) * (1e8 if scale & 8 else 1.0)
