"""Looks for signs that some row may not be a record. The kernels may say yes wrongly."""

from avpath.kernels import kernel
from avpath.kernels.machine import (
    Bytes,
    load8,
    load32,
    load64,
    shift_right,
    store8,
    trailing_zeros,
    wide_equal_bits,
)
from refold.formats.csv.fast.cut_kernel import STRIDE
from refold.formats.csv.fast.read_kernel import cell_at

LOWER_CASE = 0x2020202020202020
_SPACE = ord(" ")
_NOTE, _MARK, _DASHES, _BARS = (
    int.from_bytes(start, "little") for start in (b"# ", b"\xef\xbb\xbf", b"---", b"===")
)
_T, _O, _A, _Z = b"toaz"
_DOUBLE_L, _L_SPACE = (int.from_bytes(pair, "little") for pair in (b"ll", b"l "))
SIEVE_BYTES = 1 << 12


def _letter(text: Bytes, at: int, lower: int) -> int:
    return int(wide_equal_bits(text, at, lower) | wide_equal_bits(text, at, lower - _SPACE))


def _is_letter(text: Bytes, at: int) -> bool:
    return bool(_A <= load8(text, at) | _SPACE <= _Z)


def _is_prose(text: Bytes, at: int) -> bool:
    """Whether the "tota" at `at` is "totally", or "total" between other words."""
    after = load32(text, at + 4) & 0xFFFF
    follows_word = at > 1 and load8(text, at - 1) == _SPACE and _is_letter(text, at - 2)
    return bool(after == _DOUBLE_L or (follows_word and after == _L_SPACE and _is_letter(text, at + 6)))


@kernel
def has_total(text: Bytes, marks: Bytes, rows: int, width: int, labels: int) -> bool:
    """Looks in the first `labels` columns."""
    size, row = load32(marks, 4 * rows * width), 0
    for block in range(0, size, STRIDE):
        found = _letter(text, block + 1, _O) & _letter(text, block + 2, _T) & _letter(text, block + 3, _A)
        while found:
            at = block + trailing_zeros(found)
            found &= found - 1
            if at < size and load8(text, at) | _SPACE == _T and not _is_prose(text, at):
                while load32(marks, 4 * (row + 1) * width) < at:
                    row += 1
                if at < load32(marks, 4 * (row * width + labels)):
                    return True
    return False


@kernel
def has_opener(
    text: Bytes, marks: Bytes, rows: int, width: int, quote: int, lead: int, keys: Bytes, sieve: Bytes
) -> bool:
    """Whether a row starts as a note does, or has one of `keys` in the column `lead`.

    Those are the first eight bytes of cells, with `LOWER_CASE` set. `sieve` is room, filled with zeros.
    """
    for at in range(0, len(keys), 8):
        store8(sieve, _slot(load64(keys, at)), 1)
    for row in range(rows):
        first = load64(text, load32(marks, 4 * row * width) + 1) & 0xFFFFFF
        if (first & 0xFFFF == _NOTE) | (first == _MARK) | (first == _DASHES) | (first == _BARS):
            return True
        start, end, _ = cell_at(text, marks, row * width + lead, quote, lead == width - 1)
        half = 4 * min(end - start, 8)
        key = load64(text, start) & ~(-1 << half << half) | LOWER_CASE
        if load8(sieve, _slot(key)):
            for at in range(0, len(keys), 8):
                if load64(keys, at) == key:
                    return True
    return False


def _slot(key: int) -> int:
    return shift_right(key * 0x2545F4914F6CDD1D, 52)
