"""The numeric types, and the conversions between them that comparing, computing and unifying share."""

from collections.abc import Iterable

import pyarrow as pa

MAX_DECIMAL_DIGITS = 76
DOUBLE_DIGITS = 15  # a double tells apart all numbers of this many digits


def is_exact(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_decimal(kind))


def is_number(kind: pa.DataType) -> bool:
    return is_exact(kind) or bool(pa.types.is_floating(kind))


def digits(kind: pa.DataType) -> tuple[int, int]:
    """How many digits an exact type has before and after the point."""
    if pa.types.is_decimal(kind):
        return kind.precision - kind.scale, kind.scale
    return (10 if kind.bit_width <= 32 else 19), 0


def decimal_type(precision: int, scale: int) -> pa.DataType:
    return (pa.decimal128 if precision <= 38 else pa.decimal256)(precision, scale)


def decimal_with(whole: int, scale: int) -> pa.DataType | None:
    """The decimal with that many digits before and after the point, if there is one."""
    precision = max(whole + scale, 1)
    return decimal_type(precision, scale) if precision <= MAX_DECIMAL_DIGITS else None


def common_decimal(kinds: Iterable[pa.DataType]) -> pa.DataType | None:
    """The decimal that holds every value of these exact types, if there is one."""
    wholes, scales = zip(*map(digits, kinds), strict=True)
    return decimal_with(max(wholes), max(scales))


def to_double(array: pa.Array) -> pa.Array:
    """The nearest doubles."""
    if pa.types.is_decimal(array.type):
        array = array.cast(pa.string())  # the direct cast can miss the nearest double
    return array.cast(pa.float64(), safe=False)


def stored_type(kind: pa.DataType) -> pa.DataType:
    """Dates and times are stored as integers, and other types as themselves."""
    return (pa.int32() if kind.bit_width == 32 else pa.int64()) if pa.types.is_temporal(kind) else kind


def as_stored(array: pa.Array) -> pa.Array:
    return array.view(stored_type(array.type)) if pa.types.is_temporal(array.type) else array
