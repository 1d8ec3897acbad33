"""Walks through nested types, and through their arrays whatever slicing and nulls hide."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from avpath import types
from avpath.arrow.columns import list_of, struct_like, validity
from avpath.arrow.needs import Route


def members(array: pa.Array) -> tuple[NDArray[np.int32], pa.Array]:
    """Offsets from 0, and the elements or map entries of the rows that are not null."""
    if pa.types.is_map(array.type):
        entries, buffers = array.values, array.buffers()[:2]
        array = pa.Array.from_buffers(
            pa.list_(entries.type), len(array), buffers, offset=array.offset, children=[entries]
        )
    if pa.types.is_list(array.type) and len(array) and not array.null_count:
        starts = array.offsets.to_numpy()
        return starts - starts[0], array.flatten()
    offsets = np.zeros(len(array) + 1, np.int32)
    np.cumsum(array.value_lengths().fill_null(0).to_numpy(), out=offsets[1:])
    return offsets, array.flatten()


def values_at(array: pa.Array, route: Route) -> pa.Array:
    """All that lies at one of the routes of `types.walk`."""
    for name in route:
        if pa.types.is_struct(array.type):
            array = pc.struct_field(array, [array.type.get_field_index(name)])
        else:
            inner = members(array)[1]
            array = inner.field(1) if pa.types.is_map(array.type) else inner
    return array


def rebuilt(schema: pa.Schema, change: Callable[[pa.Field, Route], pa.Field]) -> pa.Schema:
    """`schema` with every field changed, the innermost first. A map keeps its key, which may have an id."""

    def visit(field: pa.Field, route: Route) -> pa.Field:
        if pa.types.is_struct(field.type):
            field = field.with_type(pa.struct(visit(child, (*route, child.name)) for child in field.type))
        elif types.is_array(field):
            field = types.with_member(field, visit(types.member(field), (*route, "*")))
        elif types.is_map(field) and field.type.key_type == pa.string():
            field = field.with_type(pa.map_(field.type.key_field, visit(types.member(field), (*route, "*"))))
        return change(field, route)

    return types.root_schema(visit(types.root_field(schema), ()))


def with_leaves(
    array: pa.Array, kind: pa.DataType, change: Callable[[pa.Array, pa.Field], pa.Array]
) -> pa.Array:
    """`array` as `kind`, which nests alike. `change` gives each leaf's values in their new type."""

    def visit(values: pa.Array, field: pa.Field) -> pa.Array:
        if pa.types.is_struct(field.type):
            return struct_like(field.type, list(map(visit, values.flatten(), field.type)), values)
        if not pa.types.is_nested(field.type):
            return change(values, field)
        offsets, inner = members(values)
        return list_of(field.type, offsets, visit(inner, field.type.field(0)), validity(values))

    return visit(array, pa.field("", kind))


def rows_where(mask: pa.Array) -> NDArray[np.intp]:
    return np.flatnonzero(mask.fill_null(False).to_numpy(zero_copy_only=False))
