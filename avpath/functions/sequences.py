"""Arrays that are cut from others, joined from several, or counted out."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from avpath import types
from avpath.arrow import columns, room
from avpath.arrow.columns import take
from avpath.functions.binding import INTEGER, TEXT, array_of, call, expect, integer_between
from avpath.functions.buffers import Numbers, numbers, present
from avpath.functions.combining import Common, named
from avpath.functions.declaration import Argument, ArgumentError, Call, Example, function
from avpath.functions.members import Members, as_array, element_of, members_of
from avpath.functions.refusals import refuse

MAX_RANGE = 10_000
_LONGEST_ARRAY = 2**31 - 1
_LETTERS = {"letters": ["a", "b", "c"], "n": 2}


@function(
    Example("slice(.letters, 0, .n)", '["a", "b"]', _LETTERS),
    Example("slice(.letters, -1)", '["c"]', _LETTERS),
    name="slice",
    elementwise=False,
)
def slice_(array: Argument, start: Argument, end: Argument | None = None) -> Call:
    """The elements from `start` to before `end`, as `[start:end]` gives them, for computed bounds."""
    if TEXT.holds(array.field.type):
        raise ArgumentError(array, "expected an array, found string", "substring(...) cuts text")
    kind, bounds = array_of(element_of(array)), [start] if end is None else [start, end]
    for bound in bounds:
        expect(bound, INTEGER)

    def kernel(lists: pa.Array, *limits: pa.Array) -> pa.Array:
        members, valid = members_of(lists), present(lists, *limits)
        lengths = members.lengths
        given = (numbers(limit).astype(np.int64) for limit in limits)
        first, last, *_ = *(np.clip(np.where(at < 0, at + lengths, at), 0, lengths) for at in given), lengths
        counts = np.maximum(last - first, 0) * valid
        _, picks = columns.ranges(members.offsets[:-1] + first, counts)
        return columns.list_of(kind, columns.offsets_of(counts), take(members.values, picks), valid)

    return call(kind, [array, *bounds], kernel)


@function(Example("chunk(.letters, 2)", '[["a", "b"], ["c"]]', _LETTERS), elementwise=False)
def chunk(array: Argument, size: Argument) -> Call:
    """The elements in arrays of `size`, of which the last may be shorter."""
    inner, width = array_of(element_of(array)), integer_between(size, 1, _LONGEST_ARRAY, "the size")
    kind = array_of(pa.field("", inner, False))

    def kernel(lists: pa.Array) -> pa.Array:
        members = members_of(lists)
        counts = -(-members.lengths // width)
        rows, turns = columns.ranges(np.zeros_like(counts), counts)
        starts = np.append(members.offsets[rows] + turns * width, len(members.values))
        chunks = columns.list_of(inner, starts, members.values)
        return columns.list_of(kind, columns.offsets_of(counts), chunks, members.valid)

    return call(kind, [array], kernel)


@function(
    Example("range(3)", "[0, 1, 2]"), Example("range(10, 0, -5)", "[10, 5]"), name="range", elementwise=False
)
def range_(start: Argument, end: Argument | None = None, step: Argument | None = None) -> Call:
    """The whole numbers from `start` to before `end`; with one argument, from 0 to before that.

    More than 10,000 numbers make a bad record.
    """
    bounds = [start] if end is None else [start, end]
    for bound in bounds:
        expect(bound, INTEGER)
    stride = integer_between(step, -_LONGEST_ARRAY, _LONGEST_ARRAY, "the step") if step else 1
    if step and not stride:
        raise ArgumentError(step, "the step cannot be 0")
    too_many = f"a range has at most {MAX_RANGE:,} numbers"
    known = [bound.value for bound in bounds if type(bound.value) is int]
    if len(known) == len(bounds) and range([0, *known][-2], known[-1], stride)[MAX_RANGE:]:
        raise ArgumentError(bounds[-1], too_many)
    kind = array_of(pa.field("", pa.int64(), False))

    def kernel(*limits: pa.Array) -> pa.Array:
        valid = present(*limits)
        *_, first, last = np.zeros(len(valid), np.int64), *(numbers(at).astype(np.int64) for at in limits)
        low, high = (first, last) if stride > 0 else (last, first)
        spans = (high - low).view(np.uint64) * (valid & (high > low))  # unsigned, as it may pass 2^63
        refuse(
            spans > MAX_RANGE * abs(stride), too_many + ", so it cannot reach {}", (limits[-1], bounds[-1])
        )
        counts = -(-spans.astype(np.int64) // abs(stride))
        room.require(int(counts.sum()), "range")
        rows, turns = columns.ranges(np.zeros_like(counts), counts)
        return columns.list_of(
            kind, columns.offsets_of(counts), pa.array(first[rows] + turns * stride), valid
        )

    return call(kind, bounds, kernel, can_fail=len(known) < len(bounds))


class _Several:
    """Arrays of which a null one counts as empty, unless all are null."""

    def __init__(self, arguments: Sequence[Argument]) -> None:
        self._plain = [as_array(argument) for argument in arguments]
        self.elements = [types.unplaced(types.member(each.field)) for each in self._plain]
        self.nullable = all(each.field.nullable for each in self._plain)
        self.can_fail = any(types.is_union(argument.field) for argument in arguments)

    def opened(self, arrays: Sequence[pa.Array]) -> tuple[list[Members], Numbers, columns.Mask]:
        """The members of each, a row of lengths for each, and where some array is not null."""
        parts = [members_of(each.values(array)) for each, array in zip(self._plain, arrays, strict=True)]
        valid = np.logical_or.reduce([part.valid for part in parts])
        return parts, np.array([part.lengths for part in parts]), valid


@function(Example('concat_arrays(.letters, array("z"))', '["a", "b", "c", "z"]', _LETTERS), elementwise=False)
def concat_arrays(first: Argument, *others: Argument) -> Call:
    """The elements of the arrays, one after another. A null array counts as empty, unless all are null."""
    arrays = _Several([first, *others])
    common = Common([first, *others], arrays.elements)
    kind = array_of(common.field)

    def kernel(*lists: pa.Array) -> pa.Array:
        parts, lengths, valid = arrays.opened(lists)
        elements = []
        for number, part in enumerate(parts):
            with columns.blaming(part.owners):
                elements.append(common.convert_one(number, part.values))
        starts = columns.offsets_of(lengths.ravel())[:-1].reshape(lengths.shape)
        _, picks = columns.ranges(starts.T.ravel(), lengths.T.ravel())
        offsets = columns.offsets_of(lengths.sum(axis=0))
        return columns.list_of(kind, offsets, take(pa.concat_arrays(elements), picks), valid)

    return Call(
        pa.field("", kind, arrays.nullable), [first, *others], kernel, common.can_fail or arrays.can_fail
    )


_ORDER = {"skus": ["a", "b"], "counts": [2]}


@function(
    Example("zip(.skus, .counts)", '[{"key": "a", "value": 2}, {"key": "b", "value": null}]', _ORDER),
    Example('zip("sku", .skus, "n", .counts)', '[{"sku": "a", "n": 2}, {"sku": "b", "n": null}]', _ORDER),
    name="zip",
    elementwise=False,
)
def zip_(first: Argument, second: Argument, *more: Argument) -> Call:
    """A record for each position of the arrays. Where one is shorter, or null, its field is null.

    Two arrays give a `key` and a `value`, as `from_entries` takes them. For other names, or more arrays,
    put a name before each.
    """
    if more and not isinstance(first.value, str):
        raise ArgumentError(first, "more than two arrays need names", 'write zip("a", .a, "b", .b, "c", .c)')
    given = named(first, second, *more) if isinstance(first.value, str) else {"key": first, "value": second}
    arrays = _Several(list(given.values()))
    fields = (field.with_name(name) for name, field in zip(given, arrays.elements, strict=True))
    record = pa.struct([field.with_nullable(True) for field in fields])
    kind = array_of(pa.field("", record, False))

    def kernel(*lists: pa.Array) -> pa.Array:
        parts, lengths, valid = arrays.opened(lists)
        counts = lengths.max(axis=0)
        rows, positions = columns.ranges(np.zeros_like(counts), counts)
        children = [
            part.values
            if len(part.values) == len(rows)
            else take(part.values, part.offsets[rows] + positions, positions < part.lengths[rows])
            for part in parts
        ]
        records = columns.struct_of(record, children, len(rows))
        return columns.list_of(kind, columns.offsets_of(counts), records, valid)

    return Call(pa.field("", kind, arrays.nullable), list(given.values()), kernel, arrays.can_fail)
