"""Parquet keeps one column for each scalar of a nested type, in depth-first order: its leaves."""

from collections.abc import Iterator

import pyarrow as pa

from avpath import types
from refold.schemas import nesting


def leaf_arrays(array: pa.Array) -> Iterator[pa.Array]:
    if pa.types.is_struct(array.type):
        for child in array.flatten():
            yield from leaf_arrays(child)
    elif pa.types.is_nested(array.type):
        yield from leaf_arrays(nesting.members(array)[1])
    else:
        yield array


def needed_leaves(stored: pa.DataType, needed: pa.Field, first: int = 0) -> list[int]:
    """The numbers of the leaves that hold `needed`, which is a pruned form of the adopted `stored`.

    A record of which no field is needed still takes one leaf, which tells where the record is null.
    """
    if pa.types.is_struct(stored):
        wanted = {child.name: child for child in needed.type}
        found, start = [], first
        for child in stored:
            if child.name in wanted:
                found += needed_leaves(child.type, wanted[child.name], start)
            start += _count(child.type)
        return found or [first]
    if pa.types.is_map(stored):
        if types.is_map(needed):
            return [first, *needed_leaves(stored.item_type, types.member(needed), first + 1)]
    elif pa.types.is_nested(stored):
        return needed_leaves(stored.value_type, types.member(needed), first)
    return list(range(first, first + _count(stored)))


def _count(kind: pa.DataType) -> int:
    if isinstance(kind, pa.BaseExtensionType):
        return _count(kind.storage_type)
    return sum(_count(kind.field(index).type) for index in range(kind.num_fields)) or 1
