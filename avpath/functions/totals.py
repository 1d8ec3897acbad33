"""One value from each array. Null elements are skipped, and a null array gives null."""

from functools import partial

import numpy as np
import pyarrow as pa

from avpath import types
from avpath.arrow.columns import offsets_of, only_where, take
from avpath.arrow.keys import stored_words
from avpath.arrow.numbers import MAX_DECIMAL_DIGITS, decimal_type, to_double
from avpath.functions.binding import NUMBER, SINGLE, call
from avpath.functions.buffers import Numbers, from_numbers, numbers
from avpath.functions.declaration import Argument, ArgumentError, Call, Example, function
from avpath.functions.members import Members, element_of, members_of, ranks
from avpath.functions.number_casts import to_number
from avpath.functions.refusals import Conversion, Stage, strict

_LENGTH_DIGITS = 10  # an array has fewer than 10^10 elements
_SCORES = {"scores": [4, None, 1, 7]}


def _fold(combine: np.ufunc, values: Numbers, members: Members) -> Numbers:
    """Each array's values combined, and 0 for an empty one."""
    filled = members.lengths > 0
    results = np.zeros(len(filled), values.dtype)
    with np.errstate(all="ignore"):
        results[filled] = combine.reduceat(values, members.offsets[:-1][filled], dtype=values.dtype)
    return results


@function(Example("count(.scores)", "3", _SCORES), elementwise=False)
def count(array: Argument) -> Call:
    """How many elements are not null. `length` counts them all."""
    element_of(array)

    def kernel(lists: pa.Array) -> pa.Array:
        members = members_of(lists).without_nulls()
        return from_numbers(members.lengths, pa.int64(), members.valid)

    return call(pa.int64(), [array], kernel)


@function(Example("sum(.scores)", "12", _SCORES), name="sum", elementwise=False)
def total(array: Argument) -> Call:
    """The sum of the numbers, and 0 if there are none. Whole numbers and decimals are summed exactly."""
    kind = element_of(array, NUMBER).type
    result, add = (pa.float64(), _sum_floats) if pa.types.is_floating(kind) else (pa.int64(), _sum_integers)
    if pa.types.is_decimal(kind):
        _expect_room(array, kind)
        result = decimal_type(38 if kind.precision <= 38 else MAX_DECIMAL_DIGITS, kind.scale)
        add = partial(_sum_decimals, result=result)
    complaint = f"has a sum that does not fit {types.describe(pa.field('', result))}"
    return strict(array, Conversion(result, [Stage(lambda lists: add(members_of(lists)), complaint)]))


def _expect_room(array: Argument, kind: pa.DataType) -> None:
    if kind.precision + _LENGTH_DIGITS > MAX_DECIMAL_DIGITS:
        raise ArgumentError(
            array, f"only decimals of up to {MAX_DECIMAL_DIGITS - _LENGTH_DIGITS} digits can be summed"
        )


def _sum_integers(members: Members) -> pa.Array:
    values = numbers(members.values.cast(pa.int64()))
    sums, fits = np.diff(offsets_of(values).take(members.offsets)), members.valid
    if max(int(values.max(initial=0)), -int(values.min(initial=0))) * len(values) >= 2**63:
        # A sum that wrapped around is off by a multiple of 2^64, which even a rough sum shows.
        fits = fits & (np.abs(_fold(np.add, values.astype(np.float64), members) - sums) < 2.0**63)
    return from_numbers(sums, pa.int64(), fits)


def _sum_floats(members: Members) -> pa.Array:
    values = numbers(members.values.cast(pa.float64()))
    sums, fits = _fold(np.add, values, members), members.valid
    if not (finite := np.isfinite(sums)).all():
        fits = fits & (finite | _fold(np.logical_or, ~np.isfinite(values), members))
    return from_numbers(sums, pa.float64(), fits)


def _sum_decimals(members: Members, result: pa.DataType) -> pa.Array:
    """Sums each 32-bit word of the stored two's complement, and then carries."""
    wide = pa.decimal256(MAX_DECIMAL_DIGITS, result.scale)
    if members.values.type.precision + _LENGTH_DIGITS <= result.precision:
        wide = result
    words = stored_words(members.values.cast(wide).fill_null(0), np.uint32)
    sums, carry = (
        np.empty((len(members.valid), words.shape[1]), np.uint32),
        np.zeros(len(members.valid), np.int64),
    )
    for word in range(words.shape[1]):
        carry = (carry >> 32) + _fold(np.add, words[:, word].astype(np.int64), members)
        sums[:, word] = carry
    totals = pa.Array.from_buffers(wide, len(sums), [None, pa.py_buffer(sums)])
    return to_number(only_where(totals, members.valid), result)


@function(Example("average(.scores)", "4.0", _SCORES), elementwise=False)
def average(array: Argument) -> Call:
    """The mean of the numbers, as a double, and null if there are none. Also `avg` and `mean`."""
    element_of(array, NUMBER)

    def kernel(lists: pa.Array) -> pa.Array:
        members = members_of(lists).without_nulls()
        values, counts = numbers(to_double(members.values)), np.maximum(members.lengths, 1)
        means = _fold(np.add, values, members) / counts
        if not (finite := np.isfinite(means)).all():  # the sum may overflow where the mean does not
            means = np.where(finite, means, _fold(np.add, values / counts[members.owners], members))
        return from_numbers(means, pa.float64(), members.lengths > 0)

    return call(pa.float64(), [array], kernel, adds_nulls=True)


def _extreme(array: Argument, pick: np.ufunc) -> Call:
    kind = element_of(array, SINGLE).type

    def kernel(lists: pa.Array) -> pa.Array:
        members = members_of(lists).without_nulls()
        filled = members.lengths > 0
        if pa.types.is_primitive(kind) and kind not in (pa.bool_(), pa.null()):
            return from_numbers(_fold(pick, numbers(members.values), members), kind, filled)
        order, ascending = ranks(members.values)
        return take(ascending, _fold(pick, order, members), filled)

    return call(kind, [array], kernel, adds_nulls=True)


@function(Example("min(.scores)", "1", _SCORES), name="min", elementwise=False)
def smallest(array: Argument) -> Call:
    """The first element in the order of `sort`, and null if there are none."""
    return _extreme(array, np.fmin)


@function(Example("max(.scores)", "7", _SCORES), name="max", elementwise=False)
def largest(array: Argument) -> Call:
    """The last element in the order of `sort`, and null if there are none."""
    return _extreme(array, np.maximum)
