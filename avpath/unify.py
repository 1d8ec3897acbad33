"""One type for the values of several, and the conversion to it, which changes no value."""

from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from avpath import columns, numbers, types
from avpath.values import from_python


def unify(fields: Sequence[pa.Field]) -> pa.Field | None:
    """The type that holds the values of all `fields`, named as the first; None if they do not unify."""
    typed = [field for field in fields if not pa.types.is_null(field.type)] or fields[:1]
    first = typed[0]
    if all(field.equals(first, check_metadata=True) for field in typed[1:]):
        unified = first
    elif (kind := _common_type(typed)) is None:
        return None
    else:
        shared = {
            key: value
            for key, value in (first.metadata or {}).items()
            if all((field.metadata or {}).get(key) == value for field in typed)
        }
        if not pa.types.is_nested(kind) and any(field.type != kind for field in typed):
            shared = {}
        unified = pa.field("", kind, metadata=shared or None)
    return unified.with_name(fields[0].name).with_nullable(any(field.nullable for field in fields))


def _common_type(fields: Sequence[pa.Field]) -> pa.DataType | None:
    first, kinds = fields[0], [field.type for field in fields]
    if all(map(types.is_array, fields)) or all(map(types.is_map, fields)):
        member = unify([types.member(field) for field in fields])
        return None if member is None else types.with_member(first, member).type
    if all(map(types.is_record, fields)) or all(map(types.is_union, fields)):
        if any(kind.names != first.type.names for kind in kinds):
            return None
        children = [unify(same_name) for same_name in zip(*kinds, strict=True)]
        return None if any(child is None for child in children) else pa.struct(children)
    if all(kind == first.type for kind in kinds):
        return None if pa.types.is_nested(first.type) else first.type
    if all(map(pa.types.is_integer, kinds)):
        return pa.int64()
    if all(map(numbers.is_exact, kinds)):
        return numbers.common_decimal(kinds)
    return pa.float64() if all(map(numbers.is_number, kinds)) else None


def branch_for(field: pa.Field, union: pa.Field) -> int | None:
    """The number of the union's branch that has the type of `field`, if there is one."""
    same = [tag for tag, branch in enumerate(types.branches(union)) if branch.type == field.type]
    return min(same, key=lambda tag: can_fail(field, types.branches(union)[tag]), default=None)


def can_fail(source: pa.Field, target: pa.Field) -> bool:
    """Whether `convert` may meet a value that `target` does not hold."""
    if pa.types.is_null(source.type):
        return False
    if types.is_union(target) and (tag := branch_for(source, target)) is not None:
        return can_fail(source, types.branches(target)[tag])
    if types.is_enum(target):
        return types.details(source).get("symbols") != types.details(target).get("symbols")
    if pa.types.is_struct(target.type):
        return any(map(can_fail, source.type, target.type))
    if pa.types.is_nested(target.type):
        return can_fail(types.member(source), types.member(target))
    if source.type == target.type:
        return False
    if target.type == pa.float32() or not numbers.is_exact(source.type):
        return bool(target.type == pa.float32())
    whole, scale = numbers.digits(source.type)
    if pa.types.is_floating(target.type):
        return whole + scale > numbers.DOUBLE_DIGITS
    target_whole, target_scale = numbers.digits(target.type)
    return whole > target_whole or scale > target_scale


def convert(array: pa.Array, source: pa.Field, target: pa.Field) -> pa.Array:
    """`array` as the type `target`. Raises `BadValuesError` for the values that this would change.

    `target` is a type that `source` was unified into, or one that differs from it only by narrower numbers,
    by enums for strings, or by unions for one of their branches.
    """
    kind = target.type
    if pa.types.is_null(source.type):
        return pa.nulls(len(array), kind)
    if array.type == kind and not can_fail(source, target):
        return array
    if types.is_union(target) and (tag := branch_for(source, target)) is not None:
        options = [pa.nulls(len(array), option.type) for option in types.branches(target)]
        options[tag] = convert(array, source, types.branches(target)[tag])
        return columns.union_of(kind, np.full(len(array), tag), options, columns.validity(array))
    if pa.types.is_struct(kind):
        children = list(map(convert, array.flatten(), source.type, kind))
        return columns.struct_like(kind, children, array)
    if pa.types.is_nested(kind):
        old, new = types.member(source), types.member(target)
        return columns.map_members(array, kind, lambda members, _: convert(members, old, new))
    if types.is_enum(target):
        known = pc.is_in(array, pa.array([*types.details(target)["symbols"], None], pa.string()))
        columns.refuse(~columns.to_mask(known), "{} is not a symbol of the enum", array)
        return array
    if kind == pa.float64():
        return _to_double(array) if can_fail(source, target) else numbers.to_double(array)
    return _to_number(array, target)


def _to_double(array: pa.Array) -> pa.Array:
    doubles = numbers.to_double(array)
    surely_kept = 10.0 ** (numbers.DOUBLE_DIGITS - numbers.digits(array.type)[1])
    changed = columns.to_mask(pc.greater_equal(pc.abs(doubles), surely_kept))
    doubtful = np.flatnonzero(changed)
    changed[doubtful] = [not _is_double(value) for value in columns.take(array, doubtful).to_pylist()]
    columns.refuse(changed, "{} would change as a double", array)
    return doubles


def _is_double(value: int | Decimal) -> bool:
    """A fraction such as 0.1 is a double if that is printed as the same number again."""
    return float(value) == value or (value != int(value) and Decimal(repr(float(value))) == value)


def _to_number(array: pa.Array, target: pa.Field) -> pa.Array:
    if numbers.is_exact(target.type):
        with suppress(pa.ArrowInvalid):
            return array.cast(target.type)
    return from_python(array.to_pylist(), target.with_nullable(True))
