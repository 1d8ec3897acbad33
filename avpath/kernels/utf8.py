"""Checks UTF-8, 64 bytes at a time."""

import numpy as np
from numpy.typing import NDArray

from avpath.kernels import kernel
from avpath.kernels.machine import BLOCK, Bytes, copy, load8, wide_equal_bits, wide_least_bits

_STRIDE = 2 * BLOCK


def are_texts(characters: Bytes, offsets: NDArray[np.int32]) -> bool:
    """Whether the bytes are UTF-8, and no text starts within a character."""
    return not _count_flaws(characters, offsets, np.zeros(3 * _STRIDE, np.uint8))


@kernel
def _count_flaws(text: Bytes, offsets: NDArray[np.int32], zeros: Bytes) -> int:
    flaws = at = 0
    while at + 2 * _STRIDE <= len(text):
        flaws += not_utf8(text, at) != 0
        at += _STRIDE
    copy(zeros, 0, text, at, len(text) - at)  # the last bytes have no room after them
    flaws += not_utf8(zeros, 0) | not_utf8(zeros, _STRIDE) != 0
    for start in offsets:
        if 0 <= start < len(text):
            flaws += load8(text, start) >> 6 == 2
    return flaws


def continuing(text: Bytes, at: int) -> int:
    return int(wide_least_bits(text, at, 0x80) & ~wide_least_bits(text, at, 0xC0))


def not_utf8(text: Bytes, at: int) -> int:
    """Bits for the bytes that start a wrong character, or end one and come before a continuing byte."""
    first, second = continuing(text, at + 1), continuing(text, at + 2)
    of_two, of_three = wide_least_bits(text, at, 0xC0), wide_least_bits(text, at, 0xE0)
    flaws = first & ~wide_least_bits(text, at, 0x80) | of_two & ~(first & wide_least_bits(text, at, 0xC2))
    flaws |= of_two & (second ^ of_three)
    if of_three:
        of_four = wide_least_bits(text, at, 0xF0)
        flaws |= of_three & (continuing(text, at + 3) ^ of_four) | of_four & continuing(text, at + 4)
        # Longer than need be, a surrogate, or past the last character.
        from_90, from_a0 = wide_least_bits(text, at + 1, 0x90), wide_least_bits(text, at + 1, 0xA0)
        flaws |= wide_equal_bits(text, at, 0xE0) & ~from_a0 | wide_equal_bits(text, at, 0xF0) & ~from_90
        flaws |= wide_equal_bits(text, at, 0xED) & from_a0 | wide_equal_bits(text, at, 0xF4) & from_90
        flaws |= wide_least_bits(text, at, 0xF5)
    return int(flaws)
