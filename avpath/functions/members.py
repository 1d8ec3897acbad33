"""The elements of a batch of arrays, or the entries of a batch of objects, as one flat array."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct

from avpath import types
from avpath.arrow import columns, shapes
from avpath.arrow.columns import Mask
from avpath.arrow.maps import without_null_values
from avpath.functions.binding import ARRAY, Kind, array_of, expect, is_null
from avpath.functions.buffers import Numbers, numbers, present
from avpath.functions.declaration import Argument, ArgumentError
from avpath.kernels.loops import Loop
from avpath.unification import unify, unions
from avpath.unification.unions import Converted


class Members(Struct, frozen=True):
    """Row `i` holds `values[offsets[i]:offsets[i + 1]]`. A null row holds nothing."""

    values: pa.Array
    offsets: Numbers
    valid: Mask

    @property
    def lengths(self) -> Numbers:
        return np.diff(self.offsets)

    @property
    def owners(self) -> Numbers:
        return columns.owners(self.lengths)

    def where(self, keep: Mask) -> "Members":
        offsets = columns.offsets_of(keep)[self.offsets].astype(np.int32)
        return Members(self.values.filter(keep), offsets, self.valid)

    def without_nulls(self) -> "Members":
        return self.where(present(self.values)) if self.values.null_count else self

    def holding(self, values: pa.Array, kind: pa.DataType) -> pa.Array:
        """Arrays of the same lengths, with other elements."""
        return columns.list_of(kind, self.offsets, values, self.valid)


def members_of(array: pa.Array) -> Members:
    """A map's members are structs of a key and a value."""
    offsets, values = columns.members(array)
    return Members(values, offsets, present(array))


def element_of(array: Argument, *kinds: Kind) -> pa.Field:
    """The type of the elements, which must be of one of the `kinds` if any are given."""
    expect(array, ARRAY)
    if is_null(array):
        return array.field
    element = types.member(array.field)
    if kinds and not pa.types.is_null(element.type) and not any(kind.holds(element.type) for kind in kinds):
        message = f"each element must be {kinds[0].name}, found {types.describe(array.field)}"
        hint = "pick a field of each, as in .items[*].price" if types.is_record(element) else kinds[0].hint
        raise ArgumentError(array, message, hint)
    return element


def ranks(values: pa.Array) -> tuple[Numbers, pa.Array]:
    """Each value's place among the distinct ones in ascending order, with null last; and those."""
    if pa.types.is_null(values.type):
        return np.zeros(len(values), np.int64), pa.nulls(1)
    encoded = values.dictionary_encode(null_encoding="encode")
    ascending = numbers(pc.array_sort_indices(encoded.dictionary))
    places = np.empty(len(ascending), np.int64)
    places[ascending] = np.arange(len(ascending))
    return places.take(numbers(encoded.indices)), encoded.dictionary.take(ascending)


def firsts(values: pa.Array, offsets: Numbers) -> Mask:
    """Which values do not come earlier in their row."""
    encoded = values.dictionary_encode(null_encoding="encode")
    keep, last_seen = np.empty(len(encoded), np.bool_), np.full(len(encoded.dictionary), -1)
    _mark_firsts(numbers(encoded.indices), offsets, last_seen, keep)
    return keep


@Loop
def _mark_firsts(codes: Numbers, offsets: Numbers, last_seen: Numbers, keep: Mask) -> None:
    for row in range(len(offsets) - 1):
        for at in range(offsets[row], offsets[row + 1]):
            keep[at] = last_seen[codes[at]] != row
            last_seen[codes[at]] = row


def as_array(argument: Argument) -> Converted:
    """Its values as arrays, in whatever shapes they are held."""
    if is_null(argument):
        kind = array_of(argument.field)
        return Converted(pa.field("", kind), lambda nulls: pa.nulls(len(nulls), kind))
    plain = unions.unchanged(argument.field).then(unions.as_collection)
    if not types.is_array(plain.field):
        message = f"expected an array, found {types.describe(argument.field)}"
        raise ArgumentError(argument, message, "array(...) makes an array of single values")
    return plain


def is_object(argument: Argument) -> bool:
    return shapes.has_fields((unions.as_object(argument.field) or argument).field)


def as_object(argument: Argument) -> Converted:
    """Its values as records or as maps, in whatever shapes they are held."""
    if is_null(argument):
        return unions.unchanged(pa.field("", pa.struct([])))
    if not is_object(argument):
        message = f"expected a record or a map, found {types.describe(argument.field)}"
        hint = "map(ARRAY, ...) applies it to each element" if shapes.has_array(argument.field) else None
        raise ArgumentError(argument, message, hint)
    plain = unions.unchanged(argument.field).then(unions.as_object)
    return plain.then(lambda field: Converted(field, without_null_values) if types.is_object(field) else None)


def value_type(fields: Sequence[pa.Field]) -> tuple[pa.Field, bool]:
    """The type for the values of all these fields, and whether it may not hold some."""
    common = unions.item_type(fields) if fields else pa.field("", pa.null())
    common = types.unplaced(common).with_nullable(True)
    return common, any(unify.can_fail(field, common) for field in fields)


def as_map(argument: Argument) -> tuple[Converted, bool]:
    """Its values as maps, and whether that may meet bad ones."""
    plain = as_object(argument)
    if types.is_map(plain.field):
        return plain, False
    value, can_fail = value_type(list(plain.field.type))
    target = types.as_object(pa.field("", pa.map_(pa.string(), value.with_name("value"))))
    mapping = Converted(target, partial(unify.convert, source=plain.field, target=target))
    return plain.then(lambda _: mapping), can_fail


def names_in(argument: Argument) -> Converted:
    """Its objects as arrays of their keys. Unlike `as_map`, this touches no value."""
    plain, kind = as_object(argument), array_of(pa.field("", pa.string(), False))

    def names(objects: pa.Array) -> pa.Array:
        if types.is_map(plain.field):
            members = members_of(objects)
            return members.holding(members.values.field(0), kind)
        children = objects.flatten()
        is_there = (
            np.array([present(child) for child in children], bool).reshape(len(children), len(objects)).T
        )
        found = columns.take(pa.array(objects.type.names, pa.string()), np.nonzero(is_there)[1])
        return columns.list_of(kind, columns.offsets_of(is_there.sum(axis=1)), found, present(objects))

    return plain.then(lambda field: Converted(pa.field("", kind, field.nullable), names))
