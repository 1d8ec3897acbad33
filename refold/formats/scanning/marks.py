"""From bits to a list of places, with no branch for the processor to guess."""

import numpy as np

from avpath.kernels.machine import BLOCK, Bytes, count_ones, widen

# For each value of a byte, eight places: first those of its bits that are set.
_BITS = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little")
_BIT_PLACES = np.argsort(1 - _BITS, kind="stable").astype(np.uint8).ravel()


def put_marks(marks: Bytes, size: int, bits: int, at: int) -> int:
    """Appends the places of a block's bits as 32-bit integers, and up to a block of rubbish after them."""
    for offset in range(0, BLOCK, 8):
        eight = bits >> offset & 0xFF
        widen(marks, size, _BIT_PLACES, 8 * eight, at + offset)
        size += 4 * count_ones(eight)
    return size
