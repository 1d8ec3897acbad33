"""Stable sorting in memory. Keys become small ranks, so that numpy's vectorised sort can do the work."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from refold.relational.batches import Numbers, flags
from refold.relational.groups import Groups

_LONGS = 1 << 63
_RANKS = 1 << 31


def stable_order(keys: Sequence[pa.ChunkedArray], descending: Sequence[bool]) -> Numbers:
    """The rows in the order of keys from `ordered_key`. Nulls come last, in either direction."""
    combined, size = _ranks(keys[0], descending[0])
    for key, backwards in zip(keys[1:], descending[1:], strict=True):
        ranks, count = _ranks(key, backwards)
        if size * count > _LONGS:
            combined, size = _dense(combined)
        combined, size = combined * count + ranks, size * count
    return order_of(combined, size)


def order_of(ranks: Numbers, size: int) -> Numbers:
    """The rows in the order of their `ranks`, which lie in `range(size)`; equal ones keep their order."""
    row_bits = len(ranks).bit_length()
    if size << row_bits > _LONGS:
        ranks, _ = _dense(ranks)
    packed = ranks << row_bits
    packed |= np.arange(len(ranks))
    packed.sort()
    packed &= (1 << row_bits) - 1
    return packed


def _ranks(key: pa.ChunkedArray, descending: bool) -> tuple[Numbers, int]:
    if key.null_count == len(key):
        return np.zeros(len(key), np.int64), 1
    ranks, size = _long_ranks(key) if pa.types.is_integer(key.type) else _bytes_ranks(key)
    if descending:
        ranks = size - 1 - ranks
    if key.null_count:
        ranks[flags(key.is_null())] = size
    return ranks, size + 1


def _long_ranks(key: pa.ChunkedArray) -> tuple[Numbers, int]:
    lowest, highest = (bound.as_py() for bound in pc.min_max(key).values())
    values = key.fill_null(lowest).to_numpy()
    return (values - lowest, highest - lowest + 1) if highest - lowest < _RANKS else _dense(values)


def _bytes_ranks(key: pa.ChunkedArray) -> tuple[Numbers, int]:
    groups = Groups(key.type)
    numbers = groups.add(key)
    return inverse(pc.sort_indices(groups.keys).to_numpy().view(np.int64))[numbers], len(groups)


def _dense(values: Numbers) -> tuple[Numbers, int]:
    distinct, ranks = np.unique(values, return_inverse=True)
    return ranks, len(distinct)


def inverse(order: Numbers) -> Numbers:
    """Where each row stands in `order`."""
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    return places
