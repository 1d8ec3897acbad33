"""Between Arrow arrays and numpy, mostly without a copy."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from avpath.arrow.columns import Mask, bitmap, is_ascii, to_mask
from avpath.arrow.numbers import as_stored

Numbers = NDArray[Any]


def present(*arrays: pa.Array) -> Mask:
    """Where none of the arrays is null."""
    mask = np.ones(len(arrays[0]), np.bool_)
    for array in arrays:
        if array.null_count:
            mask &= to_mask(array.is_valid())
    return mask


def numbers(array: pa.Array) -> Numbers:
    """The numbers that integers, floats, dates and times are stored as, with 0 for null."""
    array = as_stored(array)
    return np.asarray((array.fill_null(0) if array.null_count else array).to_numpy())


def from_numbers(values: Numbers, kind: pa.DataType, valid: Mask) -> pa.Array:
    """The inverse of `numbers`. The valid values must fit `kind`."""
    stored = np.ascontiguousarray(values, f"{'f' if pa.types.is_floating(kind) else 'i'}{kind.byte_width}")
    return pa.Array.from_buffers(kind, len(stored), [bitmap(valid), pa.py_buffer(stored)])


def text_lengths(text: pa.Array) -> pa.Array:
    """In characters."""
    return pc.binary_length(text) if is_ascii(text) else pc.utf8_length(text)


def redo(result: pa.Array, rows: Mask, source: pa.Array, compute: Callable[[Any], Any]) -> pa.Array:
    """`result`, with the rare `rows` that a kernel cannot do computed in Python, once per distinct value."""
    if not rows.any():
        return result
    distinct = source.filter(rows).dictionary_encode()
    computed = pa.array(map(compute, distinct.dictionary.to_pylist()), result.type)
    return pc.replace_with_mask(result, rows, computed.take(distinct.indices))
