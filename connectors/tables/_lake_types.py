"""How refold's types are stored in a Delta or Iceberg table, with no value changed."""

from collections.abc import Callable, Iterator
from uuid import UUID

import pyarrow as pa

from avpath import types
from avpath.arrow.needs import Route
from avpath.arrow.wording import dotted
from refold.base.limits import WIDELY_READ_DIGITS
from refold.formats.parquet.storage import FILLED_RECORD, stored_batch
from refold.schemas import nesting
from refold.schemas.conforming import conformer
from refold.schemas.foreign import adopt, adopt_schema

KINDS = (
    *("null", "boolean", "int", "long", "float", "double", "decimal", "string", "enum", "bytes", "fixed"),
    *("date", "timestamp", "local_timestamp", "record", "array", "map"),
)
Converter = Callable[[pa.RecordBatch], pa.RecordBatch]


def storable(schema: pa.Schema) -> pa.Schema:
    """The nearest types that a table has, all nullable. Converting to them refuses what they would change."""

    def nearest(field: pa.Field, route: Route) -> pa.Field:
        kind = field.type
        if pa.types.is_timestamp(kind):
            kind = pa.timestamp("us", kind.tz)
        elif pa.types.is_time(kind):
            kind = pa.time64("us")
        elif pa.types.is_decimal(kind):
            scale = min(kind.scale, WIDELY_READ_DIGITS - min(kind.precision - kind.scale, 1))
            kind = pa.decimal128(min(kind.precision, WIDELY_READ_DIGITS), scale)
        elif types.is_bytes(kind):
            kind = pa.binary()
        elif route and kind == pa.struct([]):
            kind = FILLED_RECORD
        return pa.field(field.name, kind)

    return nesting.rebuilt(schema, nearest)


def as_read(stored: pa.Schema) -> pa.Schema:
    """A table's schema in refold's types."""

    def emptied(field: pa.Field, _: Route) -> pa.Field:
        return field.with_type(pa.struct([])) if field.type == FILLED_RECORD else field

    return nesting.rebuilt(adopt_schema(stored), emptied)


def with_objects(schema: pa.Schema) -> pa.Schema:
    """A table does not note which maps are JSON objects, and those are records on other days."""
    return nesting.rebuilt(schema, lambda field, _: types.as_object(field) if types.is_map(field) else field)


def evolved(stored: pa.Schema, wanted: pa.Schema, widen: bool) -> pa.Schema:
    """`wanted`, with all that the table has declared of the same fields, such as comments and NOT NULL.

    Unless it may `widen` them, integers and decimals keep their stored types.
    """

    def visit(old: pa.Field | None, new: pa.Field) -> pa.Field:
        if old is None:
            return new
        if types.is_record(old) and types.is_record(new):
            children = {child.name: child for child in old.type}
            return old.with_type(pa.struct(visit(children.get(child.name), child) for child in new.type))
        if _has_members(old) and old.type.id == new.type.id:
            member = visit(types.member(old), types.member(new))
            is_map = types.is_map(old)
            return old.with_type(pa.map_(old.type.key_field, member) if is_map else pa.list_(member))
        if _is_exact_number(old) and _is_exact_number(new):
            return old.with_type(new.type) if widen else old
        is_same = new.type in (pa.null(), storable(adopt_schema(pa.schema([old])))[0].type)
        return old if is_same else old.with_type(new.type)

    return types.root_schema(visit(types.root_field(stored), types.root_field(wanted)))


def retyped(stored: pa.Schema, new: pa.Schema) -> Iterator[tuple[Route, pa.DataType, pa.DataType]]:
    """Each field that has another type in `new`, but for fields added to or dropped from a record."""
    fields = dict(types.walk(types.root_field(new)))
    for route, old in types.walk(types.root_field(stored)):
        kind = fields.get(route, old).type
        is_same_holder = kind.id == old.type.id and pa.types.is_nested(kind) and old.type != FILLED_RECORD
        if kind != old.type and not is_same_holder:
            yield route, old.type, kind


def converter(source: pa.Schema, stored: pa.Schema) -> Converter:
    """From refold's types to the stored ones. The function raises a `ValueError` for what does not fit."""
    conform = conformer(source, with_objects(adopt_schema(stored)))
    return lambda batch: in_types(conform(batch), stored)


def in_types(batch: pa.RecordBatch, stored: pa.Schema) -> pa.RecordBatch:
    """For a batch that differs from `stored` only in how it holds its values."""
    if str(pa.uuid()) in str(pa.struct(stored)):
        records = nesting.with_leaves(batch.to_struct_array(), pa.struct(stored), _stored_leaf)
        batch = pa.RecordBatch.from_struct_array(records)
    return stored_batch(batch, stored)


def adopted(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    """Stored records in refold's `schema`."""
    if batch.schema.equals(schema, check_metadata=True):
        return batch
    own = adopt(batch, adopt_schema(batch.schema))
    return conformer(own.schema, schema)(own)


def spelled(route: Route) -> str:
    return "".join("[*]" if name == "*" else dotted(name) for name in route)


def _stored_leaf(values: pa.Array, field: pa.Field) -> pa.Array:
    if field.type == pa.uuid() != values.type:
        return pa.array([text and UUID(text).bytes for text in values.to_pylist()], field.type)
    return values.cast(field.type)


def _has_members(field: pa.Field) -> bool:
    return types.is_array(field) or types.is_map(field)


def _is_exact_number(field: pa.Field) -> bool:
    return bool(pa.types.is_integer(field.type) or pa.types.is_decimal(field.type))
