"""A hash of some bytes, for the kernels' tables."""

from avpath.kernels.machine import Bytes, load64, signed, unsigned

_MIXER = unsigned(0x9E3779B97F4A7C15)


def hash_bytes(seed: int, text: Bytes, at: int, length: int) -> int:
    """32 bits."""
    state = (seed << 8) + length
    while True:
        word = load64(text, at)
        if length < 8:
            word &= (1 << 8 * length) - 1
        state = signed((unsigned(state) * _MIXER ^ unsigned(word)) * _MIXER)
        if length <= 8:
            return (state >> 32) & 0xFFFFFFFF
        state ^= state >> 32
        at += 8
        length -= 8
