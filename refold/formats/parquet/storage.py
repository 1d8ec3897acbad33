"""How refold's types are stored in Parquet, and found again. docs/formats/parquet.md describes it."""

import json
from collections.abc import Callable

import pyarrow as pa

from avpath import types
from avpath.arrow.columns import list_of, struct_like, validity
from avpath.arrow.needs import Route
from avpath.arrow.numbers import decimal_type
from refold.base.limits import WIDELY_READ_DIGITS
from refold.formats.parquet import field_ids
from refold.schemas import nesting
from refold.schemas.conforming import conformer
from refold.schemas.foreign import adopt_schema

DETAILS_KEY = b"refold.details"
# Parquet has no record without fields, and no fixed size of 0.
FILLED_RECORD = pa.struct({"$empty": pa.bool_()})
_STANDS_FOR = b"refold.stands_for"
_WAS = b"refold.was"  # the unit or the precision of a type that was narrowed
_STOOD_FOR = {b"{}": pa.struct([]), b"fixed(0)": pa.binary(0)}


def stored_schema(schema: pa.Schema) -> pa.Schema:
    return nesting.rebuilt(schema, _stored_field)


def narrower(kind: pa.DataType) -> pa.DataType | None:
    """A type that may hold the same values. Spark reads neither nanoseconds nor wider decimals."""
    if pa.types.is_timestamp(kind) and kind.unit == "ns":
        return pa.timestamp("us", kind.tz)
    if pa.types.is_decimal(kind) and kind.scale <= WIDELY_READ_DIGITS < kind.precision:
        return pa.decimal128(WIDELY_READ_DIGITS, kind.scale)
    return None


def narrowable(schema: pa.Schema) -> set[Route]:
    return {route for route, field in types.walk(types.root_field(schema)) if narrower(field.type)}


def fits_narrower(batch: pa.RecordBatch, route: Route) -> bool:
    values = nesting.values_at(batch.to_struct_array(), route)
    try:
        values.cast(narrower(values.type))
    except pa.ArrowInvalid:
        return False
    return True


def narrowed_schema(stored: pa.Schema, routes: set[Route]) -> pa.Schema:
    """With the narrower types at `routes`, marked so that refold reads them as they were."""

    def narrowed(field: pa.Field, route: Route) -> pa.Field:
        if route not in routes:
            return field
        mark = str(field.type.precision) if pa.types.is_decimal(field.type) else field.type.unit
        return field.with_type(narrower(field.type)).with_metadata({**(field.metadata or {}), _WAS: mark})

    return nesting.rebuilt(stored, narrowed)


def details_entry(stored: pa.Schema) -> dict[bytes, bytes]:
    """The footer entry that keeps the metadata of every field."""
    entries = {
        _place(field, route): {key.decode(): value.decode() for key, value in field.metadata.items()}
        for route, field in types.walk(types.root_field(stored))
        if field.metadata
    }
    return {DETAILS_KEY: json.dumps(entries).encode()} if entries else {}


def detailed_schema(plain: pa.Schema, footer: dict[bytes, bytes]) -> pa.Schema:
    """The adopted schema of a file, or of some of its columns, with the metadata that its footer keeps."""
    entries = json.loads(footer.get(DETAILS_KEY, b"{}"))

    def detailed(field: pa.Field, route: Route) -> pa.Field:
        metadata = entries.get(_place(field, route))
        return field_ids.noted(field.with_metadata(metadata) if metadata else field, field)

    return adopt_schema(nesting.rebuilt(plain.remove_metadata(), detailed))


def original_schema(stored: pa.Schema) -> pa.Schema:
    """Undoes `stored_schema` and `narrowed_schema`."""
    return nesting.rebuilt(stored, _original_field)


def restorer(stored: pa.Schema, target: pa.Schema) -> Callable[[pa.RecordBatch], pa.RecordBatch]:
    """Conforms stored batches. A placeholder goes first, or a map would take it for an entry."""
    if not any(_STANDS_FOR in (field.metadata or {}) for _, field in types.walk(types.root_field(stored))):
        return conformer(stored, target)
    original = original_schema(stored)
    restore, conform = conformer(stored, original), conformer(original, target)
    return lambda batch: conform(restore(batch))


def stored_batch(batch: pa.RecordBatch, stored: pa.Schema) -> pa.RecordBatch:
    columns = _stored_children(batch.to_struct_array(), stored)
    return pa.RecordBatch.from_arrays(columns, schema=stored)


def _place(field: pa.Field, route: Route) -> str:
    """Holds the type too, because other tools copy a footer to files whose columns they changed."""
    kind = field.type
    tagged = pa.types.is_struct(kind) and kind.num_fields and kind.field(0).name == types.UNION_TAG
    return json.dumps([*route, "union" if tagged else str(kind).partition("<")[0]])


def _stored_field(field: pa.Field, _: Route) -> pa.Field:
    for name, kind in _STOOD_FOR.items():
        if field.type == kind:
            stand_in = FILLED_RECORD if pa.types.is_struct(kind) else pa.binary()
            return field.with_type(stand_in).with_metadata({**(field.metadata or {}), _STANDS_FOR: name})
    return field


def _original_field(field: pa.Field, _: Route) -> pa.Field:
    metadata = field.metadata or {}
    kind = _STOOD_FOR.get(metadata.pop(_STANDS_FOR, b""), field.type)
    if kind == pa.struct([]) and field.type != FILLED_RECORD:  # another tool added columns
        kind = field.type
    if was := metadata.pop(_WAS, b"").decode():
        kind = (
            pa.timestamp(was, kind.tz) if pa.types.is_timestamp(kind) else decimal_type(int(was), kind.scale)
        )
    return pa.field(field.name, kind, field.nullable, metadata or None)


def _stored_children(records: pa.Array, fields: pa.Schema | pa.StructType) -> list[pa.Array]:
    children = records.flatten() or [pa.nulls(len(records), FILLED_RECORD[0].type)]
    stored = []
    for child, field in zip(children, fields, strict=True):
        # Parquet refuses a null in a required field even where a null parent hides it.
        only_hidden_nulls = not field.nullable and 0 < child.null_count == records.null_count
        array = _stored_array(child, field)
        stored.append(_without_nulls(array) if only_hidden_nulls else array)
    return stored


def _stored_array(array: pa.Array, field: pa.Field) -> pa.Array:
    kind = field.type
    if pa.types.is_struct(kind):
        return struct_like(kind, _stored_children(array, kind), array)
    if not pa.types.is_nested(kind):
        return array if array.type == kind else array.cast(kind)
    offsets, inner = nesting.members(array)
    return list_of(kind, offsets, _stored_array(inner, kind.field(0)), validity(array))


def _without_nulls(array: pa.Array) -> pa.Array:
    kind = array.type
    children = None
    if pa.types.is_struct(kind):
        children = [array.field(index) for index in range(kind.num_fields)]
    elif pa.types.is_nested(kind):
        children = [array.values]
    buffers = [None, *array.buffers()[1 : kind.num_buffers]]
    return pa.Array.from_buffers(kind, len(array), buffers, offset=array.offset, children=children)
