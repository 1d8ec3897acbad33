"""Numbering equal keys in the order in which they are first seen."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from avpath.arrow.columns import text_bytes
from avpath.arrow.keys import rows_as_bytes
from refold.relational.batches import Numbers, flags

_LONG_BYTES = 8


class Groups:
    """The distinct keys so far; a key's position among them is its group's number. Null is a key too."""

    def __init__(self, key_type: pa.DataType) -> None:
        self.keys = pa.nulls(0, key_type)

    def __len__(self) -> int:
        return len(self.keys)

    def add(self, keys: pa.ChunkedArray) -> Numbers:
        """The group of each key."""
        known = len(self.keys)
        together = pa.chunked_array([self.keys, *keys.chunks])
        numbers, self.keys = (
            _number_by_table(together) or _number_codes(together) or _number_by_hash(together)
        )
        return numbers[known:]

    def find(self, keys: pa.ChunkedArray) -> Numbers:
        """The group of each key, or `len(self)` for null and for a key that was never added."""
        found = pc.index_in(keys, self.keys, skip_nulls=True)
        return np.asarray(found.fill_null(len(self)).to_numpy(), np.int64)


def first_rows(numbers: Numbers, known: int = 0) -> Numbers:
    """The rows at which the groups from number `known` on appear."""
    until_newest = numbers[: numbers.argmax() + 1]
    highest = np.maximum.accumulate(np.concatenate([[known - 1], until_newest]))
    return np.flatnonzero(highest[1:] != highest[:-1])


def _number_by_hash(keys: pa.ChunkedArray) -> tuple[Numbers, pa.Array]:
    encoded = pc.dictionary_encode(keys, null_encoding="encode").chunks
    if not encoded:
        return np.empty(0, np.int64), pa.nulls(0, keys.type)
    numbers = np.concatenate([chunk.indices.to_numpy() for chunk in encoded], dtype=np.int64)
    return numbers, encoded[-1].dictionary


def _number_codes(keys: pa.ChunkedArray) -> tuple[Numbers, pa.Array] | None:
    """Short texts of one length, such as country codes, are numbered faster as longs."""
    if not pa.types.is_binary(keys.type) or keys.null_count or not len(keys):
        return None
    width = len(keys[0].as_py())
    if not 0 < width <= _LONG_BYTES:
        return None
    parts = []
    for chunk in filter(len, keys.chunks):
        data, offsets = text_bytes(chunk)
        if (np.diff(offsets) != width).any():
            return None
        padded = np.concatenate([data, np.zeros(_LONG_BYTES, np.uint8)])
        overlapping = np.ndarray(len(chunk), "<u8", padded, strides=width)
        parts.append((overlapping & np.uint64(256**width - 1)).view(np.int64))
    longs = pa.chunked_array(parts)
    numbers, distinct = _number_by_table(longs) or _number_by_hash(longs)
    codes = distinct.to_numpy().astype("<i8").view(np.uint8).reshape(-1, _LONG_BYTES)[:, :width]
    return numbers, rows_as_bytes(np.ascontiguousarray(codes))


def _number_by_table(keys: pa.ChunkedArray) -> tuple[Numbers, pa.Array] | None:
    """Longs that lie close together index a table, which is several times faster than hashing them."""
    if not pa.types.is_integer(keys.type) or keys.null_count == len(keys):
        return None
    lowest, highest = (bound.as_py() for bound in pc.min_max(keys).values())
    size, rows = highest - lowest + 2, len(keys)
    if size > 2 * rows:
        return None
    slots = (keys.fill_null(lowest) if keys.null_count else keys).to_numpy() - lowest
    if keys.null_count:
        slots[flags(keys.is_null())] = size - 1
    table = np.full(size, rows)
    np.minimum.at(table, slots, np.arange(rows))
    firsts = np.sort(table[table < rows])
    table[slots[firsts]] = np.arange(len(firsts))
    return table[slots], keys.take(firsts).combine_chunks()
