"""Rearranges the fields of records at any depth. No value is touched, so buffers are shared, not copied."""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import pyarrow as pa

from avpath import types
from avpath.needs import Route


class Column(NamedTuple):
    """A field of a new record, and how to get its values from the old records."""

    field: pa.Field
    values: Callable[[pa.Array], pa.Array]


class Reshape(NamedTuple):
    schema: pa.Schema
    apply: Callable[[pa.RecordBatch], pa.RecordBatch]


Arrange = Callable[[Route, list[Column]], list[Column]]


def reshape(schema: pa.Schema, records: Collection[Route], arrange: Arrange) -> Reshape:
    """Lets `arrange` choose the columns of the records at those routes, and of all that lead to them.

    The deepest go first, and `arrange` gets each record's route and its columns as they are by then.
    """
    routes = {route[:length] for route in records for length in range(len(route) + 1)}
    root = _reshaped(types.root_field(schema), (), routes, arrange)
    result = types.root_schema(root.field)
    return Reshape(result, lambda batch: to_batch(root.values(batch.to_struct_array()), result))


def to_batch(records: pa.Array, schema: pa.Schema) -> pa.RecordBatch:
    return pa.RecordBatch.from_struct_array(records).replace_schema_metadata(schema.metadata)


def field_at(schema: pa.Schema, route: Route) -> pa.Field:
    field = types.root_field(schema)
    for name in route:
        field = innermost(field).type.field(name)
    return field


def innermost(field: pa.Field) -> pa.Field:
    """What is left after opening every array and map."""
    return innermost(types.member(field)) if types.is_array(field) or types.is_map(field) else field


def make_records(field: pa.Field, children: Sequence[pa.Array], like: pa.Array) -> pa.Array:
    """Records of `field`'s type, as many as `like` has values, and null where those are."""
    validity = like.is_valid().buffers()[1] if like.null_count else None
    return pa.Array.from_buffers(field.type, len(like), [validity], children=list(children))


def _reshaped(field: pa.Field, route: Route, routes: Collection[Route], arrange: Arrange) -> Column:
    if route not in routes or not types.is_record(innermost(field)):
        return Column(field, lambda values: values)
    if not types.is_record(field):
        return _collection(field, _reshaped(types.member(field), route, routes, arrange))
    children = [_reshaped(child, (*route, child.name), routes, arrange) for child in field.type]
    columns = arrange(route, [_of_parent(index, child) for index, child in enumerate(children)])
    result = retyped(field, pa.struct([column.field for column in columns]))
    return Column(result, lambda old: make_records(result, [column.values(old) for column in columns], old))


def retyped(field: pa.Field, kind: pa.DataType) -> pa.Field:
    """`field` with a new type, and without a default that was written for the old one."""
    if kind.equals(field.type):
        return field.with_type(kind)
    kept = types.details(field, types.FIELD_DETAILS)
    if kept.get("default"):
        del kept["default"]
    return types.with_details(field.with_type(kind), kept, types.FIELD_DETAILS)


def _of_parent(index: int, child: Column) -> Column:
    return Column(child.field, lambda records: child.values(records.field(index)))


def _collection(field: pa.Field, member: Column) -> Column:
    result = retyped(field, types.with_member(field, member.field).type)

    def values(old: pa.Array) -> pa.Array:
        if types.is_map(field):
            entry = [result.type.key_field, result.type.item_field]
            inner = pa.StructArray.from_arrays(
                [old.values.field(0), member.values(old.values.field(1))], fields=entry
            )
        else:
            inner = member.values(old.values)
        return pa.Array.from_buffers(
            result.type, len(old), old.buffers()[:2], offset=old.offset, children=[inner]
        )

    return Column(result, values)
