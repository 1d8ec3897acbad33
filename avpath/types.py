"""How Avro's and JSON's types are held in Arrow.

A type is a `pa.Field`: an Arrow type, whether it may be null, and metadata. These Arrow types occur, and no
others: null, bool, int32, int64, float32, float64, decimal128, decimal256, string, binary, fixed_size_binary,
date32, time32, time64, timestamp (in UTC, or local with no zone), struct, list, and map with string keys.

Arrays may be slices. Whatever lies below a null parent means nothing: it may be null in a field that cannot
be null, and a null list may span elements.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa

# Details of the value's own type, which follow the value wherever a path takes it: the attributes of its
# Avro type (name, namespace, doc, symbols, logicalType, ...). A schema holds its root record's.
TYPE_DETAILS = b"avro.type"
# Details of the place that holds the value, kept while the field stays what it was: the attributes of its
# Avro field (doc, default, aliases, order, ...).
FIELD_DETAILS = b"avro.field"
UNION = b"avpath.union"
UNION_TAG = "$tag"
# Marks a map that stands for a JSON object. Its keys are names, as a record's are, so `..name` finds them.
OBJECT = b"avpath.object"
# Marks a named record whose fields are no longer those that it was read with.
ALTERED = b"avpath.altered"
# For each unit of time, the decimal places of a second.
UNIT_DIGITS = {"s": 0, "ms": 3, "us": 6, "ns": 9}
UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)


def details(field: pa.Field | pa.Schema, kind: bytes = TYPE_DETAILS) -> dict[str, Any]:
    stored = (field.metadata or {}).get(kind)
    return json.loads(stored) if stored else {}


def with_details(field: pa.Field, values: Mapping[str, Any], kind: bytes = TYPE_DETAILS) -> pa.Field:
    """`field` with its details of that kind replaced; empty `values` remove them."""
    return with_mark(field, kind, json.dumps(values) if values else "")


def with_mark(field: pa.Field, mark: bytes, text: str) -> pa.Field:
    """`field` with that entry of its metadata replaced; empty `text` removes it."""
    metadata = {key: value for key, value in (field.metadata or {}).items() if key != mark}
    if text:
        metadata[mark] = text.encode()
    return field.with_metadata(metadata) if metadata else field.remove_metadata()


def unplaced(field: pa.Field) -> pa.Field:
    """For values that leave their field, whose doc, default and aliases do not go with them."""
    return with_details(field, {}, FIELD_DETAILS)


def without_default(field: pa.Field) -> pa.Field:
    """For a field whose type has changed, so that its Avro default may no longer fit."""
    kept = {key: value for key, value in details(field, FIELD_DETAILS).items() if key != "default"}
    return with_details(field, kept, FIELD_DETAILS)


def retyped(field: pa.Field, kind: pa.DataType) -> pa.Field:
    """The record, union, array or map `field` after a change to what it holds."""
    changed = field.with_type(kind) if kind == field.type else without_default(field.with_type(kind))
    if kind != field.type and pa.types.is_struct(kind) and loose_type(field):  # a duration no longer is one
        return with_details(changed, {})
    is_named_part = field.name and "name" in details(field)  # a whole record always keeps its name
    if is_named_part and not kind.equals(field.type, check_metadata=True):
        return with_mark(changed, ALTERED, "1")
    return changed


def union_field(name: str, branches: Sequence[pa.Field], nullable: bool = True) -> pa.Field:
    """A union of two or more uniquely named branches, none of which is null or a union.

    It is a struct of a tag (the branch's index) and one child per branch, null unless the tag picks it.
    A null value is a null struct.
    """
    children = [pa.field(UNION_TAG, pa.int16(), False), *(branch.with_nullable(True) for branch in branches)]
    return pa.field(name, pa.struct(children), nullable, {UNION: b"1"})


def is_union(field: pa.Field) -> bool:
    return UNION in (field.metadata or {})


def branches(field: pa.Field) -> list[pa.Field]:
    return list(field.type)[1:]


def is_record(field: pa.Field) -> bool:
    return pa.types.is_struct(field.type) and not is_union(field)


def is_array(field: pa.Field) -> bool:
    return bool(pa.types.is_list(field.type))


def is_map(field: pa.Field) -> bool:
    return bool(pa.types.is_map(field.type))


def as_object(field: pa.Field) -> pa.Field:
    """The map `field`, marked as a JSON object."""
    return with_mark(field, OBJECT, "1")


def is_object(field: pa.Field) -> bool:
    return is_map(field) and OBJECT in (field.metadata or {})


def is_enum(field: pa.Field) -> bool:
    """An enum is a string whose details list its `symbols`."""
    return pa.types.is_string(field.type) and "symbols" in details(field)


def loose_type(field: pa.Field) -> str | None:
    """The Avro logical type, such as `uuid`, unless the Arrow type itself keeps values to its rules."""
    is_kept = pa.types.is_temporal(field.type) or pa.types.is_decimal(field.type)
    return None if is_kept else details(field).get("logicalType")


def admits(field: pa.Field, values: Iterable[object]) -> bool:
    """Whether these scalars, which fit the Arrow type of `field` or its members, keep to its loose type."""
    given = [value for value in values if value is not None]
    loose = {loose_type(part) for _, part in walk(field)} - {None}
    are_uuids = loose == {"uuid"} and all(UUID.fullmatch(str(value)) for value in given)
    return not loose or not given or are_uuids


def is_bytes(kind: pa.DataType) -> bool:
    return bool(pa.types.is_binary(kind) or pa.types.is_fixed_size_binary(kind))


def member(field: pa.Field) -> pa.Field:
    """The type of an array's elements or of a map's values."""
    return field.type.item_field if is_map(field) else field.type.value_field


def with_member(field: pa.Field, new: pa.Field) -> pa.Field:
    """The array or map `field`, holding `new` in place of its elements or values."""
    if is_map(field):
        return field.with_type(pa.map_(pa.string(), new.with_name("value")))
    return field.with_type(pa.list_(new.with_name("item")))


def element(field: pa.Field) -> pa.Field:
    """What is left after opening every array."""
    return element(member(field)) if is_array(field) else field


def with_children(field: pa.Field, change: Callable[[pa.Field], pa.Field]) -> pa.Field:
    """`field` with the `change` of each field, branch or member directly below it."""
    if pa.types.is_struct(field.type):
        return field.with_type(pa.struct(map(change, field.type)))
    return with_member(field, change(member(field))) if is_array(field) or is_map(field) else field


def walk(field: pa.Field, route: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], pa.Field]]:
    """`field` and all below it. The members of an array or map are named `*`."""
    yield route, field
    if pa.types.is_struct(field.type):
        for child in field.type:
            yield from walk(child, (*route, child.name))
    elif pa.types.is_nested(field.type):
        yield from walk(member(field), (*route, "*"))


def root_field(schema: pa.Schema) -> pa.Field:
    """The type of a whole record."""
    return pa.field("", pa.struct(list(schema)), False, schema.metadata)


def root_schema(field: pa.Field) -> pa.Schema:
    return pa.schema(list(field.type), field.metadata)


def describe(field: pa.Field) -> str:
    """The type in the words that messages and declared schemas use, such as `array<string>`."""
    kind = field.type
    if is_union(field):
        return " | ".join(describe(branch) for branch in branches(field))
    if is_record(field):
        return "record"
    if is_array(field) or is_map(field):
        return f"{'map' if is_map(field) else 'array'}<{describe(member(field))}>"
    if is_enum(field):
        return "enum"
    if pa.types.is_decimal(kind):
        return f"decimal({kind.precision}, {kind.scale})"
    if pa.types.is_fixed_size_binary(kind):
        return f"fixed({kind.byte_width})"
    if pa.types.is_timestamp(kind):
        return "timestamp" if kind.tz else "local_timestamp"
    if pa.types.is_time(kind):
        return "time"
    return _NAMES.get(kind, str(kind))


PRIMITIVES = {
    "null": pa.null(),
    "boolean": pa.bool_(),
    "int": pa.int32(),
    "long": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
    "bytes": pa.binary(),
    "string": pa.string(),
}
_NAMES = {kind: name for name, kind in PRIMITIVES.items()} | {pa.date32(): "date"}
