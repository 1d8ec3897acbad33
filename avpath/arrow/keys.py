"""Keys of any type as `long` or `bytes`, which are equal, or in order, exactly when the values are."""

from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from avpath import types
from avpath.arrow import columns
from avpath.arrow.maps import without_null_values
from avpath.arrow.numbers import as_stored, is_number
from avpath.arrow.printing import scalar_text

_LONG_DIGITS = 18


def kind_of(field: pa.Field) -> str:
    """Values of different kinds are never equal."""
    kind = field.type
    if is_number(kind):
        return "number"
    if pa.types.is_string(kind):
        return "text"
    if pa.types.is_fixed_size_binary(kind):
        return "bytes"
    return types.describe(field).partition("<")[0]


def can_be_equal(left: pa.Field, right: pa.Field) -> bool:
    if pa.types.is_null(left.type) or pa.types.is_null(right.type):
        return True
    if types.is_union(left):
        return any(can_be_equal(branch, right) for branch in types.branches(left))
    if types.is_union(right):
        return can_be_equal(right, left)
    if kind_of(left) != kind_of(right):
        return False
    if types.is_record(left):
        same_names = sorted(left.type.names) == sorted(right.type.names)
        return same_names and all(can_be_equal(child, right.type.field(child.name)) for child in left.type)
    return not pa.types.is_nested(left.type) or can_be_equal(types.member(left), types.member(right))


def stored_alike(left: pa.Field, right: pa.Field) -> bool:
    """Whether keys of the two types can be compared as they are stored, rather than `by_value`."""
    return bool(
        left.type == right.type or (pa.types.is_integer(left.type) and pa.types.is_integer(right.type))
    )


def ordered_key(array: pa.Array) -> pa.Array:
    """For scalars. Text goes by code point, -0.0 is 0.0, and NaN follows every other number."""
    kind = array.type
    if pa.types.is_floating(kind):
        doubles = array.cast(pa.float64()).to_numpy(zero_copy_only=False) + 0.0
        doubles[np.isnan(doubles)] = np.nan
        bits = doubles.view(np.int64)
        if bits.min(initial=0) < 0:
            bits ^= (bits >> 63) & np.iinfo(np.int64).max
        return _null_like(pa.array(bits), array)
    if pa.types.is_decimal(kind):
        words = stored_words(array, np.int64)
        if kind.precision <= _LONG_DIGITS:
            return _null_like(pa.array(words[:, 0]), array)
        big_endian = words[:, ::-1].astype(">i8", order="C")
        big_endian[:, 0] ^= np.iinfo(np.int64).min
        return _null_like(rows_as_bytes(big_endian), array)
    is_bytes = pa.types.is_string(kind) or types.is_bytes(kind)
    return as_stored(array).cast(pa.binary() if is_bytes else pa.int64())


def equality_key(array: pa.Array, field: pa.Field, by_value: bool = False) -> pa.Array:
    """Null for null. With `by_value`, equal values of different types get the same key, as 2 and 2.0 do."""
    if types.is_union(field):
        pairs = zip(array.flatten()[1:], types.branches(field), strict=True)
        return pc.coalesce(*(equality_key(values, branch, True) for values, branch in pairs))
    if types.is_record(field):
        key = _record_key(array, field, by_value)
    elif pa.types.is_nested(field.type):
        key = _collection_key(array, field, by_value)
    else:
        key = _value_key(array, field) if by_value else ordered_key(array)
    return _joined(kind_of(field).encode() + b":", key) if by_value else key


def compound_key(parts: Sequence[pa.Array], null_if_any: bool = False) -> pa.Array:
    """One key from several. A null part is a value like any other, unless it makes the whole key null."""
    if len(parts) == 1:
        return parts[0]
    key = _delimited(parts)
    for part in parts if null_if_any else ():
        key = _null_like(key, part)
    return key


def stored_words(array: pa.Array, word: type[np.integer[Any]]) -> NDArray[Any]:
    """The storage of fixed-width values, with a row for each value, lowest word first."""
    width = array.type.byte_width // np.dtype(word).itemsize
    stored = np.frombuffer(array.buffers()[1] or b"", word, (array.offset + len(array)) * width)
    return stored.reshape(-1, width)[array.offset :]


def _record_key(array: pa.StructArray, field: pa.Field, by_value: bool) -> pa.Array:
    children = sorted(zip(field.type, array.flatten(), strict=True), key=lambda pair: pair[0].name)
    parts = [equality_key(values, child, by_value) for child, values in children]
    if by_value or not parts:
        parts.append(pa.repeat(repr(sorted(field.type.names)).encode(), len(array)))
    return _null_like(_delimited(parts), array)


def _collection_key(array: pa.Array, field: pa.Field, by_value: bool) -> pa.Array:
    offsets, inner = columns.members(without_null_values(array) if types.is_object(field) else array)
    if types.is_array(field):
        members = _delimited([equality_key(inner, types.member(field), by_value)])
    else:
        names, values = inner.flatten()
        members = _delimited([ordered_key(names), equality_key(values, types.member(field), by_value)])
        # Two maps are equal in whatever order they list their entries.
        entries = pa.table({"map": np.repeat(np.arange(len(array)), np.diff(offsets)), "entry": members})
        members = entries.sort_by([("map", "ascending"), ("entry", "ascending")])["entry"].combine_chunks()
    lists = pa.ListArray.from_arrays(pa.array(offsets), members)
    return _null_like(pc.binary_join(lists, b""), array)


def _value_key(array: pa.Array, field: pa.Field) -> pa.Array:
    if kind_of(field) == "number":
        return _digits(array, field).cast(pa.binary())
    key = ordered_key(array)
    if pa.types.is_timestamp(field.type) or pa.types.is_time(field.type):
        per_second = 10 ** types.UNIT_DIGITS[field.type.unit]
        seconds, fraction = np.divmod(key.fill_null(0).to_numpy(), per_second)
        return _null_like(rows_as_bytes(np.column_stack([seconds, fraction * (10**9 // per_second)])), array)
    return key if pa.types.is_binary(key.type) else _null_like(_delimited([key]), array)


def _digits(array: pa.Array, field: pa.Field) -> pa.Array:
    """Each number in one spelling: no exponent and no spare zeros. A fraction is a float as it is printed."""
    if pa.types.is_integer(field.type):
        return array.cast(pa.string())
    if pa.types.is_decimal(field.type):
        text = scalar_text(array, field)
        return pc.utf8_rtrim(pc.utf8_rtrim(text, "0"), ".") if field.type.scale > 0 else text
    doubles = array.cast(pa.float64())
    is_long = pc.and_(pc.equal(pc.floor(doubles), doubles), pc.less(pc.abs(doubles), 2.0**63))
    text = pc.if_else(
        is_long, doubles.cast(pa.int64(), safe=False).cast(pa.string()), array.cast(pa.string())
    )
    extreme = pc.match_substring(text, "e").fill_null(False)
    pairs = zip(doubles.filter(extreme).to_pylist(), text.filter(extreme).to_pylist(), strict=True)
    spelled = [f"{Decimal(number if number.is_integer() else printed):f}" for number, printed in pairs]
    return pc.replace_with_mask(text, extreme, pa.array(spelled, pa.string()))


def _delimited(parts: Sequence[pa.Array]) -> pa.Array:
    """The keys side by side, never null: first the longs and the lengths, then the bytes."""
    heads: list[NDArray[Any]] = []
    tails = []
    for part in parts:
        if pa.types.is_binary(part.type):
            heads.append(pc.binary_length(part).fill_null(-1).to_numpy())
            tails.append(part.fill_null(b""))
        else:
            heads += [columns.to_mask(part.is_valid()), part.fill_null(0).to_numpy()]
    head = rows_as_bytes(np.rec.fromarrays(heads))
    return _joined(head, *tails) if tails else head


def rows_as_bytes(rows: NDArray[Any]) -> pa.Array:
    width = rows.itemsize * (rows.shape[1] if rows.ndim > 1 else 1)
    stored = pa.py_buffer(rows.reshape(-1).view(np.uint8))
    return pa.Array.from_buffers(pa.binary(width), len(rows), [None, stored]).cast(pa.binary())


def _joined(*parts: bytes | pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(*parts, b"")


def _null_like(key: pa.Array, array: pa.Array) -> pa.Array:
    return columns.only_where(key, columns.validity(array))
