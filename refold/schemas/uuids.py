"""UUIDs, which files store as 16 bytes and refold holds as text."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

DIGIT_PLACES = np.delete(np.arange(36), [8, 13, 18, 23])
_HEX_DIGITS = np.frombuffer(b"0123456789abcdef", np.uint8)


def text_buffers(stored: NDArray[np.uint8]) -> list[pa.Buffer]:
    """The offsets and bytes of the texts, from a row of 16 bytes for each."""
    texts = np.full((len(stored), 36), ord("-"), np.uint8)
    texts[:, DIGIT_PLACES[::2]] = _HEX_DIGITS[stored >> 4]
    texts[:, DIGIT_PLACES[1::2]] = _HEX_DIGITS[stored & 0xF]
    return [pa.py_buffer(np.arange(len(stored) + 1, dtype=np.int32) * 36), pa.py_buffer(texts.ravel())]
