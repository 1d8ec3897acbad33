"""Parquet keeps one column for each scalar of a nested type, in depth-first order: its leaves."""

from collections.abc import Iterator

import pyarrow as pa
from msgspec import Struct

from avpath import types
from refold.schemas import nesting


class Leaf(Struct, frozen=True):
    path: tuple[str, ...]
    type: pa.DataType
    is_repeated: bool  # inside an array or a map

    @property
    def name(self) -> str:
        """By which pyarrow takes its settings."""
        return ".".join(self.path)


def leaves_of(field: pa.Field, path: tuple[str, ...], is_repeated: bool = False) -> Iterator[Leaf]:
    if pa.types.is_struct(field.type):
        for child in field.type:
            yield from leaves_of(child, (*path, child.name), is_repeated)
    elif types.is_map(field):
        yield Leaf((*path, "key_value", "key"), field.type.key_type, True)
        yield from leaves_of(types.member(field), (*path, "key_value", "value"), True)
    elif types.is_array(field):
        yield from leaves_of(types.member(field), (*path, "list", "element"), True)
    else:
        yield Leaf(path, field.type, is_repeated)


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
