"""Which scalar type holds every value of two others."""

import pyarrow as pa

from avpath import numbers, types

_FIT_A_DOUBLE = {pa.int32(), pa.float32(), pa.float64()}


def common_type(first: pa.DataType, second: pa.DataType) -> pa.DataType | None:
    pair = {first, second}
    if len(pair) == 1:
        return first
    if all(map(pa.types.is_integer, pair)):
        return pa.int64()
    if pair <= _FIT_A_DOUBLE:
        return pa.float64()
    if all(map(numbers.is_exact, pair)):
        return numbers.common_decimal(pair)
    if all(map(types.is_bytes, pair)):
        return pa.binary()
    if all(map(pa.types.is_time, pair)):
        return max(pair, key=lambda kind: types.UNIT_DIGITS[kind.unit])
    # Nanoseconds reach only from the year 1677 to 2262, so no other unit widens to them.
    if all(pa.types.is_timestamp(kind) and kind.unit != "ns" for kind in pair) and first.tz == second.tz:
        return pa.timestamp("us", first.tz)
    return None
