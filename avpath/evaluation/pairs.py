"""How two single values compare: what each side is turned into, given the kinds of both."""

import datetime as dt
import math
import operator
import re
from collections.abc import Callable, Sequence
from decimal import Decimal
from fractions import Fraction
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct

from avpath import types
from avpath.arrow import columns, numbers
from avpath.arrow.columns import Mask

Prepare = Callable[[pa.Array], pa.Array]

_ORDER = {"<": "less", "<=": "less_equal", ">": "greater", ">=": "greater_equal"}
_PYTHON_ORDER = dict(zip(_ORDER.values(), (operator.lt, operator.le, operator.gt, operator.ge), strict=True))
_TEXT = {"^": "starts_with", "$": "ends_with", "*": "match_substring"}
_PYTHON_TEXT: dict[str, Callable[[str, str], bool]] = {
    "starts_with": str.startswith,
    "ends_with": str.endswith,
    "match_substring": operator.contains,
}
_NUMBER = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
_WHOLE_DOUBLES = 2.0**53  # from here on, doubles skip whole numbers
MOMENTS = ("date", "time", "timestamp", "local_timestamp")


class Operator(Struct, frozen=True):
    kernel: str  # Arrow's name for it
    negated: bool = False
    ignores_case: bool = False
    is_strict: bool = False  # different kinds are unequal

    @staticmethod
    def of(sign: str) -> "Operator":
        if sign in _ORDER:
            return Operator(_ORDER[sign])
        return Operator(_TEXT.get(sign[0], "equal"), sign[0] == "!", len(sign) == 2, len(sign) == 3)

    @property
    def is_ordering(self) -> bool:
        return self.kernel in _PYTHON_ORDER

    @property
    def needs_text(self) -> bool:
        return self.kernel in _PYTHON_TEXT


def kind_of(field: pa.Field) -> str | None:
    """None for a type that cannot be compared."""
    if numbers.is_number(field.type):
        return "number"
    kind = "string" if pa.types.is_string(field.type) else types.describe(field)
    return kind if kind in ("null", "boolean", "string", *MOMENTS) else None


def fits(how: Operator, left: str | None, right: str | None) -> bool:
    """Whether values of these kinds can be compared."""
    kinds = {left, right} - {"null"}
    if how.needs_text:
        return kinds <= {"string"}
    return None not in kinds and (len(kinds - {"number"}) <= 1 or not kinds & set(MOMENTS))


def never_match(how: Operator, left: str | None, right: str | None) -> bool:
    kinds = {left, right}
    return "null" in kinds or (how.is_strict and len(kinds) > 1 and not kinds & set(MOMENTS))


def _unchanged(array: pa.Array) -> pa.Array:
    return array


def _lower_case(array: pa.Array) -> pa.Array:
    return pc.ascii_lower(array) if columns.is_ascii(array) else pc.utf8_lower(array)


def _exact(array: pa.Array) -> pa.Array:
    """Booleans as 0 and 1, and dates and times as their stored integers."""
    return array.cast(pa.int32()) if pa.types.is_boolean(array.type) else numbers.as_stored(array)


def _double(array: pa.Array) -> pa.Array:
    """Text that is not a number becomes null."""
    if pa.types.is_string(array.type):
        array = columns.only_where(array, is_numeral(array))
    return numbers.to_double(_exact(array))


def is_numeral(text: pa.Array) -> Mask:
    return columns.to_mask(pc.match_substring_regex(text, rf"\A{_NUMBER}\z"))


def is_iso_date(text: str) -> bool:
    return bool(re.match(r"\d{4}-\d\d-\d\d(?:$|[T ]\d\d)", text))


def _may_round(array: pa.Array) -> Mask:
    """Which values the nearest double may not tell from others."""
    if pa.types.is_string(array.type):
        is_long = pc.greater(pc.binary_length(array), numbers.DOUBLE_DIGITS)
        return columns.to_mask(pc.or_(is_long, pc.match_substring(array, "e", ignore_case=True)))
    if pa.types.is_decimal(array.type):
        return _may_round(array.cast(pa.string()))
    return columns.to_mask(pc.greater_equal(pc.abs(_double(array)), _WHOLE_DOUBLES))


def _python_numbers(array: pa.Array) -> list[Any]:
    """Python compares these exactly. NaN, and text that is no number, are None."""
    if pa.types.is_string(array.type):
        return [
            text and _from_numeral(text) for text in columns.only_where(array, is_numeral(array)).to_pylist()
        ]
    return [value if value == value else None for value in _exact(array).to_pylist()]


def _from_numeral(text: str) -> Decimal | float:
    return Decimal(text) if 0 < abs(float(text)) < math.inf else float(text)


def _seconds(array: pa.Array) -> pa.Array:
    decimals = types.UNIT_DIGITS[array.type.unit]
    return _exact(array).cast(pa.decimal128(19)).view(pa.decimal128(19, decimals))


def _is_inexact(kind: pa.DataType) -> bool:
    return bool(pa.types.is_floating(kind) or pa.types.is_string(kind))


def _compare_exactly(*kinds: pa.DataType) -> bool:
    """A double meets only an integer exactly."""
    return not any(map(pa.types.is_floating, kinds)) or any(map(pa.types.is_integer, kinds))


def _as_longs(left: pa.Array, right: pa.Array) -> tuple[pa.Array, pa.Array] | None:
    """The quick way for long ids."""
    sides = [side for side in (left, right) if not pa.types.is_integer(side.type)]
    if not all(pa.types.is_string(side.type) and is_numeral(side.drop_null()).all() for side in sides):
        return None
    try:
        return left.cast(pa.int64()), right.cast(pa.int64())
    except pa.ArrowInvalid:
        return None


def comparable(how: Operator, left: pa.Array, right: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Two arrays, of kinds that fit, as arrays of one type."""
    if pa.types.is_string(left.type) and pa.types.is_string(right.type):
        prepare = _lower_case if how.ignores_case else _unchanged
    elif _is_inexact(left.type) or _is_inexact(right.type):
        if _compare_exactly(left.type, right.type) and (_may_round(left).any() or _may_round(right).any()):
            return _as_longs(left, right) or _ranks(left, right)
        prepare = _double
    elif left.type != right.type and pa.types.is_temporal(left.type) and pa.types.is_temporal(right.type):
        prepare = _seconds
    else:
        prepare = _exact
    left, right = prepare(left), prepare(right)
    if left.type == right.type:
        return left, right
    kinds = [left.type, right.type]
    common = pa.int64() if all(map(pa.types.is_integer, kinds)) else numbers.common_decimal(kinds)
    return _ranks(left, right) if common is None else (left.cast(common), right.cast(common))


def _ranks(left: pa.Array, right: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Stand-ins for numbers that no one type holds."""
    values = _python_numbers(left) + _python_numbers(right)
    rank_of = {value: rank for rank, value in enumerate(sorted(set(values) - {None}))}
    ranks = pa.array(map(rank_of.get, values), pa.int64())
    return ranks[: len(left)], ranks[len(left) :]


def matches(how: Operator, left: pa.Array, right: pa.Array) -> Mask:
    """Pair by pair, for arrays from `comparable`; false where either is null."""
    if not how.needs_text:
        return columns.to_mask(pc.call_function(how.kernel, [left, right]))
    # Arrow's text kernels take only a constant on the right.
    texts = (side.fill_null("").to_numpy(zero_copy_only=False) for side in (left, right))
    found = np.fromiter(map(_PYTHON_TEXT[how.kernel], *texts), np.bool_, len(left))
    return found & columns.to_mask(pc.and_(left.is_valid(), right.is_valid()))


def against(how: Operator, field: pa.Field, value: Any) -> tuple[Prepare, Any] | None:
    """What arrays of `field` are turned into to meet a constant that fits, and what the constant becomes.

    None if nothing can match. Raises `ValueError` for text that is not the date or time that `field` needs.
    """
    kind, is_integer = field.type, isinstance(value, int)
    if isinstance(value, str) and pa.types.is_string(kind):
        return (_lower_case, pc.utf8_lower(value).as_py()) if how.ignores_case else (_unchanged, value)
    if pa.types.is_temporal(kind) and isinstance(value, str | dt.date | dt.time):
        return _exact, _stored(value if isinstance(value, str) else value.isoformat(), field)
    if isinstance(value, str):
        if not re.fullmatch(_NUMBER, value):
            return None
        value = _from_numeral(value)
    if isinstance(value, dt.date | dt.time):
        raise ValueError("a date or time is compared only with another")
    if kind == pa.float32():
        with np.errstate(over="ignore"):
            return _double, float(np.float32(float(value)))
    if pa.types.is_string(kind) and not isinstance(value, float):
        return _nearly, value
    if kind == pa.float64() and is_integer and abs(value) >= _WHOLE_DOUBLES:
        return _nearly, value
    if _is_inexact(kind) or isinstance(value, float):
        return _double, float(value)
    return _exact, Fraction(value)


def _stored(text: str, field: pa.Field) -> Fraction:
    """ISO 8601 text in the units in which `field` is stored."""
    kind = field.type
    fraction = re.search(r"[.,]([0-9]+)", text)  # datetime would cut it at microseconds
    whole = text.replace(fraction.group(), "", 1) if fraction else text
    moment = dt.datetime.fromisoformat(f"1970-01-01T{whole}" if pa.types.is_time(kind) else whole)
    if moment.tzinfo and not getattr(kind, "tz", None):
        raise ValueError("the field has no time zone")
    since = moment - dt.datetime(1970, 1, 1, tzinfo=moment.tzinfo and dt.UTC)
    seconds = since // dt.timedelta(seconds=1) + Fraction(f"0.{fraction.group(1)}" if fraction else 0)
    return seconds / 86400 if pa.types.is_date(kind) else seconds * 10 ** types.UNIT_DIGITS[kind.unit]


def matches_any(how: Operator, prepare: Prepare, array: pa.Array, values: Sequence[Any]) -> Mask:
    """Which of `array` match one of the constants from `against`; false where it is null."""
    is_one_text = how.kernel == "equal" and len(values) == 1 and prepare in (_lower_case, _unchanged)
    if is_one_text and columns.is_bulk(len(array)):
        from avpath.arrow.bulk import equal_texts

        if (found := equal_texts(array, values[0], how.ignores_case)) is not None:
            return found
    if prepare is _nearly:
        return _matches_exactly(how, array, values)
    array = prepare(array)
    if how.kernel != "equal" or len(values) == 1:
        return reduce(operator.or_, (_matches_one(how, array, value) for value in values))
    if pa.types.is_floating(array.type):
        # Looking up goes by bits: adding zero removes the sign of -0.0.
        array, values = pc.add(array, 0.0), [value + 0.0 for value in values if not math.isnan(value)]
    elif numbers.is_exact(array.type):
        values = [floor for value in values if (floor := _floor(value, array.type)) == value]
    return columns.to_mask(pc.is_in(array, pa.array(values, array.type)))


def _nearly(array: pa.Array) -> pa.Array:
    """Doubles that decide a comparison, except where they are equal."""
    return _double(array)


def _matches_exactly(how: Operator, array: pa.Array, values: Sequence[Any]) -> Mask:
    doubles, nearest = _nearly(array), [float(value) for value in values]
    found = matches_any(how, _double, doubles, nearest)
    ties = matches_any(Operator("equal"), _double, doubles, nearest)
    if ties.any():
        tied = array.filter(ties).dictionary_encode()
        holds, known = _PYTHON_ORDER.get(how.kernel), set(values)
        exact = [
            any(holds(number, value) for value in values) if holds else number in known
            for number in _python_numbers(tied.dictionary)
        ]
        found = found.copy()
        found[ties] = np.array(exact)[tied.indices.to_numpy()]
    return found


def _matches_one(how: Operator, array: pa.Array, value: Any) -> Mask:
    kernel = how.kernel
    if how.needs_text:
        return columns.to_mask(getattr(pc, kernel)(array, value))
    if isinstance(value, Fraction) and (floor := _floor(value, array.type)) != value:
        # The type cannot hold the constant, so compare with the value next to it.
        is_less = kernel.startswith("less")
        if kernel == "equal" or (floor is None and is_less):
            return np.zeros(len(array), bool)
        if floor is None:
            return columns.to_mask(array.is_valid())
        kernel, value = "less_equal" if is_less else "greater", floor
    elif isinstance(value, Fraction):
        value = floor
    return columns.to_mask(pc.call_function(kernel, [array, pa.scalar(value, array.type)]))


def _floor(value: Fraction, kind: pa.DataType) -> int | Decimal | None:
    """The greatest value of an exact type that is not above `value`."""
    if pa.types.is_integer(kind):
        bound = 1 << (kind.bit_width - 1)
        return min(math.floor(value), bound - 1) if value >= -bound else None
    largest = 10**kind.precision - 1
    units = min(math.floor(value * 10**kind.scale), largest)
    return Decimal(f"{units}E-{kind.scale}") if units >= -largest else None
