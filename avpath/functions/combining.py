"""Functions of several values, which are first brought to one type where they need to be."""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from avpath import types
from avpath.arrow import columns
from avpath.arrow.columns import only_where
from avpath.arrow.numbers import as_stored
from avpath.functions.binding import (
    ARRAY,
    MAP,
    MOMENT,
    NUMBER,
    SINGLE,
    TEXT,
    array_of,
    call,
    constant,
    expect,
    is_null,
)
from avpath.functions.buffers import Numbers, from_numbers, present, text_lengths
from avpath.functions.declaration import Argument, ArgumentError, Call, Example, function
from avpath.functions.members import as_array, is_object, members_of, names_in
from avpath.functions.text import with_options
from avpath.unification import unify
from avpath.unification.merging import widen


class Common:
    """The one type of some fields. A field that does not fit is blamed on its argument."""

    def __init__(self, arguments: Sequence[Argument], fields: Sequence[pa.Field] = ()) -> None:
        self._fields = fields or [argument.field for argument in arguments]
        self.field = self._fields[0]
        for argument, field in zip(arguments, self._fields, strict=True):
            if (unified := widen([self.field, field])) is None:
                message = f"{types.describe(field)} does not go with {types.describe(self.field)}"
                raise ArgumentError(argument, message, "cast one of them")
            self.field = unified
        self.can_fail = any(unify.can_fail(field, self.field) for field in self._fields)

    def convert(self, *arrays: pa.Array) -> list[pa.Array]:
        return [self.convert_one(number, array) for number, array in enumerate(arrays)]

    def convert_one(self, number: int, array: pa.Array) -> pa.Array:
        return unify.convert(array, self._fields[number], self.field)


@function(
    Example("array(.home, .work)", '["555 0100", null]', {"home": "555 0100", "work": None}),
    elementwise=False,
)
def array(first: Argument, *others: Argument) -> Call:
    """An array of the values."""
    common, width = Common([first, *others]), len(others) + 1
    kind = array_of(types.unplaced(common.field))

    def kernel(*arrays: pa.Array) -> pa.Array:
        rows = len(arrays[0])
        by_row = np.arange(rows * width).reshape(width, rows).T.ravel()
        elements = columns.take(pa.concat_arrays(common.convert(*arrays)), by_row)
        return columns.list_of(kind, np.arange(rows + 1) * width, elements)

    return Call(pa.field("", kind, False), [first, *others], kernel, common.can_fail)


@function(Example('record("x", .a, "y", 2)', '{"x": 1, "y": 2}', {"a": 1}), elementwise=False)
def record(name: Argument, value: Argument, *more: Argument) -> Call:
    """A record of the names, each followed by its value."""
    given = named(name, value, *more)
    fields = (held.field.with_name(text) for text, held in given.items())
    kind = pa.struct([types.unplaced(field) for field in fields])
    return Call(
        pa.field("", kind, False),
        list(given.values()),
        lambda *arrays: columns.struct_of(kind, arrays, len(arrays[0])),
    )


def named(*arguments: Argument) -> dict[str, Argument]:
    """From names that are each followed by a value."""
    if len(arguments) % 2:
        raise ArgumentError(arguments[-1], "this name has no value after it")
    given: dict[str, Argument] = {}
    for label, held in zip(arguments[::2], arguments[1::2], strict=True):
        if (text := constant(label, str, "a field's name")) in given:
            raise ArgumentError(label, f'the field "{text}" is given twice')
        given[text] = held
    return given


def _extreme(pick: Callable[..., pa.Array], *values: Argument) -> Call:
    for value in values:
        expect(value, replace(NUMBER, hint=None), TEXT, MOMENT)
    common = Common(values)
    if pa.types.is_null(common.field.type):
        return call(pa.null(), values, pick)
    field = pa.field("", common.field.type, all(value.field.nullable for value in values))

    def kernel(*arrays: pa.Array) -> pa.Array:
        return pick(*map(as_stored, common.convert(*arrays))).view(field.type)  # Arrow's kernels lack zones

    return Call(field, values, kernel, common.can_fail)


@function(Example("least(3, null, 2)", "2"))
def least(first: Argument, *others: Argument) -> Call:
    """The smallest of the values that are not null."""
    return _extreme(pc.min_element_wise, first, *others)


@function(Example("greatest(.balance, 0)", "0", {"balance": -5}))
def greatest(first: Argument, *others: Argument) -> Call:
    """The largest of the values that are not null."""
    return _extreme(pc.max_element_wise, first, *others)


def _equal(ones: pa.Array, others: pa.Array) -> columns.Mask:
    return (
        np.zeros(len(ones), np.bool_)
        if pa.types.is_null(ones.type)
        else columns.to_mask(pc.equal(ones, others))
    )


@function(Example('null_if("N/A", "N/A")', "null"), Example("null_if(7, 0)", "7"))
def null_if(value: Argument, unwanted: Argument) -> Call:
    """The value, or null where it equals `unwanted`."""
    expect(value, SINGLE)
    common = Common([value, unwanted])

    def kernel(values: pa.Array, others: pa.Array) -> pa.Array:
        return only_where(values, ~_equal(*common.convert(values, others)))

    return Call(value.field.with_nullable(True), [value, unwanted], kernel, common.can_fail)


@function(
    Example('contains("refold", "fold")', "true"),
    Example('contains(.tags, "new")', "false", {"tags": ["newer", "old"]}),
    elementwise=False,
)
def contains(whole: Argument, part: Argument) -> Call:
    """Whether a text holds another, an array has an element equal to `part`, or an object has that key."""
    if not is_object(whole):
        expect(whole, TEXT, ARRAY, MAP)
    if is_null(whole) or TEXT.holds(whole.field.type):
        expect(part, SINGLE if is_null(whole) else TEXT)
        return with_options(pa.bool_(), whole, [part], pc.match_substring, str.__contains__)
    return _searching(
        whole, part, pa.bool_(), lambda at, valid: only_where(columns.from_mask(at >= 0), valid)
    )


@function(
    Example('index_of(.tags, "old")', "1", {"tags": ["new", "old", "old"]}),
    Example('index_of(.tags, "used")', "null", {"tags": ["new"]}),
    Example('index_of("naïve", "v")', "3"),
    elementwise=False,
)
def index_of(whole: Argument, part: Argument) -> Call:
    """The position, from 0, of the first element equal to `part`, or of a text in another; else null."""
    expect(whole, ARRAY, TEXT)
    if TEXT.holds(whole.field.type):
        expect(part, TEXT)
        found = with_options(
            pa.int64(),
            whole,
            [part],
            _text_positions,
            lambda text, own: text.find(own) if own in text else None,
        )
    else:
        found = _searching(whole, part, pa.int64(), lambda at, _: from_numbers(at, pa.int64(), at >= 0))
    return replace(found, field=found.field.with_nullable(True))


def _text_positions(texts: pa.Array, part: str) -> pa.Array:
    """In characters, where Arrow's own search counts bytes."""
    if not part:
        return from_numbers(np.zeros(len(texts)), pa.int64(), present(texts))
    pieces = members_of(pc.split_pattern(texts, part, max_splits=1))
    return text_lengths(columns.take(pieces.values, pieces.offsets[:-1], pieces.lengths > 1)).cast(pa.int64())


def _searching(
    whole: Argument, part: Argument, result: pa.DataType, give: Callable[[Numbers, columns.Mask], pa.Array]
) -> Call:
    """`give` gets the position of `part` among the elements or keys, or -1; and where neither is null."""
    expect(part, SINGLE)
    listed = names_in(whole) if is_object(whole) else as_array(whole)
    common = Common([whole, part], [types.member(listed.field), part.field])

    def kernel(collections: pa.Array, parts: pa.Array) -> pa.Array:
        members = members_of(listed.values(collections))
        owners, positions = members.owners, np.full(len(parts), -1)
        with columns.blaming(owners):
            hits = np.flatnonzero(_equal(*common.convert(members.values, columns.take(parts, owners))))
        hits = hits[np.diff(owners[hits], prepend=-1) != 0]
        positions[owners[hits]] = hits - members.offsets[owners[hits]]
        return give(positions, members.valid & present(parts))

    return call(result, [whole, part], kernel, can_fail=common.can_fail)
