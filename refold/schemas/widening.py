"""Which scalar type holds every value of two others."""

import pyarrow as pa

from avpath.type_names import MAX_DECIMAL_DIGITS, decimal_type

_INTEGER_DIGITS = {pa.int32(): 10, pa.int64(): 19}
_FIT_A_DOUBLE = {pa.int32(), pa.float32(), pa.float64()}
_UNITS = ["ms", "us", "ns"]


def is_bytes(kind: pa.DataType) -> bool:
    return bool(pa.types.is_binary(kind) or pa.types.is_fixed_size_binary(kind))


def common_type(first: pa.DataType, second: pa.DataType) -> pa.DataType | None:
    pair = {first, second}
    if len(pair) == 1:
        return first
    if pair <= _INTEGER_DIGITS.keys():
        return pa.int64()
    if pair <= _FIT_A_DOUBLE:
        return pa.float64()
    if all(kind in _INTEGER_DIGITS or pa.types.is_decimal(kind) for kind in pair):
        scale = max(getattr(kind, "scale", 0) for kind in pair)
        digits = scale + max(_INTEGER_DIGITS.get(kind) or kind.precision - kind.scale for kind in pair)
        return decimal_type(digits, scale) if digits <= MAX_DECIMAL_DIGITS else None
    if all(map(is_bytes, pair)):
        return pa.binary()
    if all(map(pa.types.is_time, pair)):
        return max(pair, key=lambda kind: _UNITS.index(kind.unit))
    # Nanoseconds reach only from the year 1677 to 2262, so no other unit widens to them.
    if all(pa.types.is_timestamp(kind) and kind.unit != "ns" for kind in pair) and first.tz == second.tz:
        return pa.timestamp("us", first.tz)
    return None
