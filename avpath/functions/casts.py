"""Casts. Each is declared once, as a conversion, and comes in a strict form and a `try_` form."""

import inspect
from collections.abc import Callable
from decimal import Decimal
from functools import partial

import pyarrow as pa
from msgspec.structs import replace

from avpath import types
from avpath.arrow.numbers import MAX_DECIMAL_DIGITS, decimal_type
from avpath.arrow.printing import scalar_text
from avpath.functions import date_casts, readings, spellings
from avpath.functions.binding import NUMBER, SINGLE, TEXT, Kind, call, constant, expect, integer_between
from avpath.functions.declaration import Argument, ArgumentError, Call, Example, Function, function
from avpath.functions.number_casts import to_number
from avpath.functions.refusals import Conversion, Stage, lenient, strict

_CASTABLE = (replace(NUMBER, hint=None), TEXT, Kind("a boolean", pa.types.is_boolean))


def _cast(
    name: str, plan: Callable[..., Conversion], *examples: Example, failing: Example
) -> tuple[Function, Function]:
    def form(run: Callable[[Argument, Conversion], Call], doc: str | None) -> Callable[..., Call]:
        def bind(value: Argument, *options: Argument) -> Call:
            return run(value, plan(value, *options))

        bind.__doc__ = doc
        vars(bind)["__signature__"] = inspect.signature(plan).replace(return_annotation=Call)
        return bind

    try_form = form(lenient, f"Like `{name}`, with null in place of a bad record.")
    return (
        Function(name, form(strict, plan.__doc__), examples, names_type=True),
        Function(f"try_{name}", try_form, [failing], names_type=True),
    )


def _number(value: Argument, target: pa.DataType) -> Conversion:
    expect(value, *_CASTABLE)
    source = value.field.type
    is_safe = source == target or (source in (pa.int32(), pa.bool_()) and not pa.types.is_decimal(target))
    complaint = f"is not a number that {types.describe(pa.field('', target))} holds exactly"
    convert = partial(to_number, target=target)
    if isinstance(
        value.value, Decimal
    ):  # as it was written, which may be with more digits than its double has
        return Conversion(
            target, [Stage(lambda array: convert(pa.repeat(str(value.value), len(array))), complaint)]
        )
    return Conversion(target, [Stage(convert, "" if is_safe else complaint)])


def _int(value: Argument) -> Conversion:
    """A 32-bit whole number. A fraction or an overflow is a bad record: `round` first to drop digits."""
    return _number(value, pa.int32())


def _long(value: Argument) -> Conversion:
    """A 64-bit whole number. A fraction or an overflow is a bad record: `round` first to drop digits."""
    return _number(value, pa.int64())


def _double(value: Argument) -> Conversion:
    """A 64-bit floating-point number. A value with more digits than that keeps is a bad record."""
    return _number(value, pa.float64())


def _decimal(value: Argument, precision: Argument, scale: Argument | None = None) -> Conversion:
    """An exact number of `precision` digits, `scale` of them (0 by default) after the point.

    A value with more digits is a bad record: `round` first to drop them.
    """
    digits = integer_between(precision, 1, MAX_DECIMAL_DIGITS, "the precision")
    places = 0 if scale is None else integer_between(scale, 0, digits, "the scale")
    return _number(value, decimal_type(digits, places))


def _boolean(value: Argument) -> Conversion:
    """True for `true`, `t`, `yes`, `y` and 1; false for `false`, `f`, `no`, `n` and 0; in any letter case."""
    expect(value, *_CASTABLE)
    if pa.types.is_boolean(value.field.type):
        return Conversion(pa.bool_(), [])
    return Conversion(pa.bool_(), [Stage(_to_boolean, "is not true, false, t, f, yes, no, y, n, 1 or 0")])


def _to_boolean(array: pa.Array) -> pa.Array:
    is_text = pa.types.is_string(array.type)
    return spellings.to_truths(array if is_text else to_number(array, pa.int32()).cast(pa.string()))


def _string(value: Argument) -> Conversion:
    """The value as JSON output spells it, without quotes: dates in ISO 8601, bytes in base64."""
    expect(value, SINGLE)
    return Conversion(pa.string(), [Stage(partial(scalar_text, field=value.field))])


@function(
    Example('number("(1.234,50 €)", ",")', "-1234.5"), Example('number("12.5%")', "12.5"), names_type=True
)
def number(text: Argument, decimal_mark: Argument | None = None) -> Call:
    """A double from a number as people write it, where `decimal_mark` is `"."` (the default) or `","`.

    Thousands marks, a currency and a unit are left out, and a marker such as `NA` gives null.
    """
    expect(text, replace(TEXT, hint=None))
    mark = constant(decimal_mark, str, "the decimal mark") if decimal_mark else "."
    if decimal_mark and mark not in (".", ","):
        raise ArgumentError(decimal_mark, 'the decimal mark must be "." or ","')
    stages = [
        Stage(partial(spellings.to_numerals, decimal_mark=mark), f'is not a number with the mark "{mark}"')
    ]
    stages.append(Stage(partial(to_number, target=pa.float64()), "has more digits than a double holds"))
    read = strict(text, Conversion(pa.float64(), stages)).kernel
    return call(
        pa.float64(),
        [text],
        lambda array: read(readings.without_missing(array)),
        can_fail=True,
        adds_nulls=True,
    )


INT, TRY_INT = _cast(
    "int", _int, Example('int(" 042")', "42"), failing=Example("try_int(3000000000)", "null")
)
LONG, TRY_LONG = _cast(
    "long",
    _long,
    Example('long("12.0")', "12"),
    Example("long(round(2.5))", "3"),
    failing=Example('try_long("2.5")', "null"),
)
DOUBLE, TRY_DOUBLE = _cast(
    "double",
    _double,
    Example('double("2.5e3")', "2500.0"),
    failing=Example("try_double(9007199254740993)", "null"),
)
DECIMAL, TRY_DECIMAL = _cast(
    "decimal",
    _decimal,
    Example('decimal("19.9", 6, 2)', "19.90"),
    failing=Example('try_decimal("19.999", 6, 2)', "null"),
)
BOOLEAN, TRY_BOOLEAN = _cast(
    "boolean", _boolean, Example('boolean("Yes")', "true"), failing=Example('try_boolean("maybe")', "null")
)
STRING, TRY_STRING = _cast(
    "string", _string, Example("string(42)", '"42"'), failing=Example("try_string(true)", '"true"')
)
DATE, TRY_DATE = _cast(
    "date",
    date_casts.to_date,
    Example('date("2024-02-29")', '"2024-02-29"'),
    Example('date("10/28/52", "MM/dd/yy", 1930)', '"1952-10-28"'),
    Example('date("5 March 2024", "dd.MM.yyyy", "d MMMM yyyy")', '"2024-03-05"'),
    Example('date(timestamp("2024-03-05T23:30:00Z"), "Asia/Tokyo")', '"2024-03-06"'),
    failing=Example('try_date("2023-02-30")', "null"),
)
TIME, TRY_TIME = _cast(
    "time",
    date_casts.to_time,
    Example('time("9:05 pm", "h:mm a")', '"21:05:00"'),
    failing=Example('try_time("25:00")', "null"),
)
TIMESTAMP, TRY_TIMESTAMP = _cast(
    "timestamp",
    date_casts.to_timestamp,
    Example('timestamp("2024-03-05T10:00:00+02:00")', '"2024-03-05T08:00:00Z"'),
    Example('timestamp("01.07.2024 12:00", "dd.MM.yyyy HH:mm", "Europe/Paris")', '"2024-07-01T10:00:00Z"'),
    failing=Example('try_timestamp("2024-03-31 02:30", "Europe/Paris")', "null"),
)
LOCAL_TIMESTAMP, TRY_LOCAL_TIMESTAMP = _cast(
    "local_timestamp",
    date_casts.to_local_timestamp,
    Example('local_timestamp("2024-07-01 12:00")', '"2024-07-01T12:00:00"'),
    Example('local_timestamp(timestamp("2024-07-01T10:00Z"), "Europe/Paris")', '"2024-07-01T12:00:00"'),
    failing=Example('try_local_timestamp("noon")', "null"),
)
