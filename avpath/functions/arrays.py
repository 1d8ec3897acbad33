"""Arrays and maps as a whole. A path that matches many values is an array too."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from avpath import types
from avpath.arrow.columns import blaming, take
from avpath.arrow.keys import equality_key
from avpath.arrow.printing import scalar_text
from avpath.functions import item_order, readings
from avpath.functions.binding import ARRAY, BYTES, MAP, SINGLE, TEXT, array_of, call, choice, expect
from avpath.functions.buffers import from_numbers, present, text_lengths
from avpath.functions.declaration import Argument, Call, Example, function
from avpath.functions.members import element_of, firsts, is_object, members_of, names_in

_TAGS = {"tags": ["b", None, "a", "b"]}


@function(Example('length("naïve")', "5"), Example("length(.tags)", "4", _TAGS), elementwise=False)
def length(value: Argument) -> Call:
    """The number of characters in a text, of elements in an array, of keys in an object, or of bytes."""
    names = names_in(value) if is_object(value) else None
    if not names:
        expect(value, TEXT, ARRAY, MAP, BYTES)

    def kernel(array: pa.Array) -> pa.Array:
        array = names.values(array) if names else array
        if pa.types.is_nested(array.type):
            return from_numbers(members_of(array).lengths, pa.int64(), present(array))
        return (pc.binary_length if BYTES.holds(array.type) else text_lengths)(array).cast(pa.int64())

    return call(pa.int64(), [value], kernel)


def _end(array: Argument, is_last: bool) -> Call:
    def kernel(lists: pa.Array) -> pa.Array:
        members = members_of(lists)
        return take(
            members.values, members.offsets[1:] - 1 if is_last else members.offsets[:-1], members.lengths > 0
        )

    return call(element_of(array), [array], kernel, adds_nulls=True)


@function(Example('first(split("a b c"))', '"a"'), elementwise=False)
def first(array: Argument) -> Call:
    """The first element, and null if there is none."""
    return _end(array, is_last=False)


@function(Example('last(split("a b c"))', '"c"'), elementwise=False)
def last(array: Argument) -> Call:
    """The last element, and null if there is none."""
    return _end(array, is_last=True)


@function(Example("distinct(.tags)", '["b", null, "a"]', _TAGS), elementwise=False)
def distinct(array: Argument) -> Call:
    """The first of each set of equal elements, in their order. Records are equal if all their fields are."""
    element = element_of(array)
    kind, reading = array_of(element), readings.for_equality(element)

    def kernel(lists: pa.Array) -> pa.Array:
        members = members_of(lists)
        with blaming(members.owners):
            values = reading.values(members.values) if reading else members.values
        comparable = equality_key(values, reading.field if reading else element)
        members = members.where(firsts(comparable, members.offsets))
        return members.holding(members.values, kind)

    return call(kind, [array], kernel, can_fail=bool(reading))


@function(
    Example("sort(.tags)", '["a", "b", "b", null]', _TAGS),
    Example('sort(.tags, "descending")', '["b", "b", "a", null]', _TAGS),
    elementwise=False,
)
def sort(array: Argument, order: Argument | None = None) -> Call:
    """The elements in `"ascending"` (the default) or `"descending"` order, with nulls last.

    Text is ordered by code point, and NaN is above every number.
    """
    reading = readings.for_order(element_of(array))
    kind = array_of(element_of(array) if reading else element_of(array, SINGLE))
    descends = order is not None and choice(order, ["ascending", "descending"], "an order") == "descending"

    def kernel(lists: pa.Array) -> pa.Array:
        members = members_of(lists)
        with blaming(members.owners):
            values = reading.values(members.values) if reading else members.values
        positions = item_order.order(members.offsets, [values], [descends])
        return members.holding(members.values.take(positions), kind)

    return call(kind, [array], kernel, can_fail=bool(reading))


@function(Example('reverse(split("a b c"))', '["c", "b", "a"]'), elementwise=False)
def reverse(array: Argument) -> Call:
    """The elements from last to first."""
    kind = array_of(element_of(array))

    def kernel(lists: pa.Array) -> pa.Array:
        members = members_of(lists)
        mirrors = np.repeat(members.offsets[:-1].astype(np.int64) + members.offsets[1:] - 1, members.lengths)
        return members.holding(members.values.take(mirrors - np.arange(len(mirrors))), kind)

    return call(kind, [array], kernel)


@function(Example("compact(.tags)", '["b", "a", "b"]', _TAGS), elementwise=False)
def compact(array: Argument) -> Call:
    """The elements that are not null."""
    element = element_of(array)
    kind = array_of(element.with_nullable(pa.types.is_null(element.type)))

    def kernel(lists: pa.Array) -> pa.Array:
        members = members_of(lists).without_nulls()
        return members.holding(members.values, kind)

    return call(kind, [array], kernel)


@function(Example("flatten(.rows)", "[1, 2, 3]", {"rows": [[1, 2], [], [3]]}), elementwise=False)
def flatten(array: Argument) -> Call:
    """The elements of an array's arrays, one after another."""
    inner = element_of(array, ARRAY)
    kind = array_of(types.member(inner) if types.is_array(inner) else inner)

    def kernel(lists: pa.Array) -> pa.Array:
        outer = members_of(lists.cast(pa.list_(kind)) if pa.types.is_null(inner.type) else lists)
        members = members_of(outer.values)
        return replace(outer, offsets=members.offsets[outer.offsets]).holding(members.values, kind)

    return call(kind, [array], kernel)


@function(Example('join(.tags, ", ")', '"b, a, b"', _TAGS), elementwise=False)
def join(array: Argument, separator: Argument) -> Call:
    """The elements that are not null as one text, with `separator` between them."""
    element = element_of(array)
    if not types.is_union(element):
        element_of(array, SINGLE)
    expect(separator, TEXT)

    def kernel(lists: pa.Array, separators: pa.Array) -> pa.Array:
        members = members_of(lists).without_nulls()
        texts = members.holding(scalar_text(members.values, element), pa.list_(pa.string()))
        return pc.binary_join(texts, separators)

    return call(pa.string(), [array, separator], kernel)
