"""Unions that hold one kind of thing in several shapes: one item or an array, an object or `[]`."""

from collections.abc import Iterable

import pyarrow as pa

from avpath import types
from avpath.arrow import numbers


def alternatives(field: pa.Field) -> list[pa.Field]:
    return types.branches(field) if types.is_union(field) else [field]


def has_fields(field: pa.Field) -> bool:
    return types.is_record(field) or types.is_map(field)


def has_array(field: pa.Field) -> bool:
    return any(map(types.is_array, alternatives(field)))


def is_scalar(field: pa.Field) -> bool:
    """Whether every value is a single one."""
    return not any(pa.types.is_nested(option.type) for option in alternatives(field))


def leaves(field: pa.Field) -> list[pa.Field]:
    """What is left after opening every array and union."""
    if types.is_array(field):
        return leaves(types.member(field))
    if types.is_union(field):
        return [leaf for branch in types.branches(field) for leaf in leaves(branch)]
    return [field]


def _kind(field: pa.Field) -> str:
    if has_fields(field):
        return "object"
    return "number" if numbers.is_number(field.type) else types.describe(field.remove_metadata())


def is_listed(field: pa.Field, beside: Iterable[pa.Field]) -> bool:
    """Whether it is an array, or stands for an array of one because an array `beside` it has its kind."""
    arrays = (option for other in beside for option in alternatives(other) if types.is_array(option))
    kinds = {_kind(leaf) for array in arrays for leaf in leaves(array)}
    return types.is_array(field) or not kinds.isdisjoint({_kind(field), "null"})


def may_be_lone(field: pa.Field) -> bool:
    """Whether it is an object that other files may have an array of. An Avro schema rules that out."""
    return types.is_record(field) and not types.details(field)


def is_surely_lone(field: pa.Field) -> bool:
    """Whether nothing else can be meant as its items: neither an array in it, nor its entries.

    Values of several kinds are not entries.
    """
    if not may_be_lone(field) or any(map(has_array, field.type)):
        return False
    return len({_kind(child) for child in field.type} - {"null"}) > 1


def strays(union: pa.Field) -> list[pa.Field]:
    """The branches that are neither an array nor a lone item of one."""
    return [branch for branch in types.branches(union) if not is_listed(branch, [union])]


def differs_in_shape_only(field: pa.Field) -> bool:
    return types.is_union(field) and not strays(field)


def object_beside_empty(*fields: pa.Field) -> int | None:
    """The branch of the record or map, if the arrays beside it are always empty, as PHP writes `{}`."""
    options = [option for field in fields for option in alternatives(field)]
    members = [types.member(option) for option in options if types.is_array(option)]
    if not members or not all(pa.types.is_null(member.type) for member in members):
        return None
    return next((tag for tag, option in enumerate(options) if has_fields(option)), None)


def keyed_beside_array(field: pa.Field) -> int | None:
    """The branch of the object whose values are like the elements beside it, as in PHP's array with gaps."""
    options = alternatives(field)
    elements = [leaf for option in options if types.is_array(option) for leaf in leaves(option)]
    names = {name for element in elements if types.is_record(element) for name in element.type.names}

    def is_element(value: pa.Field) -> bool:
        if types.is_record(value):
            return not names.isdisjoint(value.type.names)
        return not has_fields(value) and _kind(value) in map(_kind, elements)

    for tag, option in enumerate(options):
        if types.is_object(option) or (types.is_record(option) and names.isdisjoint(option.type.names)):
            values = [leaf for value in values_of(option) for leaf in leaves(value) if leaf.type != pa.null()]
            if not types.details(option) and any(map(is_element, values)):  # an Avro record is no such thing
                return tag
    return None


def values_of(holder: pa.Field) -> list[pa.Field]:
    return list(holder.type) if types.is_record(holder) else [types.member(holder)]
