"""Python values to Arrow and back. A union is its bare value, and a map is a dict."""

import datetime as dt
import math
import re
import struct
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from itertools import pairwise, repeat, starmap
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from avpath import types
from avpath.arrow import columns
from avpath.arrow.wording import does_not_fit, dotted
from avpath.errors import BadValuesError

Convert = Callable[[Any], Any]

_NANOSECOND_TIME = re.compile(r"\d\d:\d\d:\d\d\.\d{7,9}")


def to_records(data: pa.RecordBatch | pa.Table) -> list[dict[str, Any]]:
    root = types.root_field(data.schema)
    batches = data.to_batches() if isinstance(data, pa.Table) else [data]
    return [record for batch in batches for record in to_python(batch.to_struct_array(), root)]


def to_python(array: pa.Array, field: pa.Field) -> list[Any]:
    """A date or time that `datetime` cannot hold (nanoseconds, a year past 9999) comes as ISO 8601 text."""
    if not pa.types.is_nested(field.type):
        return _scalars(array, field)
    if types.is_array(field) or types.is_map(field):
        values = _collections(array, field)
    else:
        children = [
            to_python(column, child) for column, child in zip(array.flatten(), field.type, strict=True)
        ]
        rows = zip(*children, strict=True) if children else [()] * len(array)
        if types.is_union(field):
            values = [None if row[0] is None else row[row[0] + 1] for row in rows]
        else:
            values = list(map(dict, map(zip, repeat(field.type.names), rows)))
    for row in pc.indices_nonzero(array.is_null()).to_pylist():
        values[row] = None
    return values


def _collections(array: pa.Array, field: pa.Field) -> list[Any]:
    offsets, inner = columns.spans(array)
    spans = list(starmap(slice, pairwise(offsets.tolist())))
    if types.is_array(field):
        elements = to_python(inner, types.member(field))
        return [elements[span] for span in spans]
    keys, values = inner.field(0).to_pylist(), to_python(inner.field(1), types.member(field))
    return [dict(zip(keys[span], values[span], strict=True)) for span in spans]


def _scalars(array: pa.Array, field: pa.Field) -> list[Any]:
    return _moments(array, field) if pa.types.is_temporal(field.type) else list(array.to_pylist())


def _moments(array: pa.Array, field: pa.Field) -> list[Any]:
    kind = field.type
    try:
        if getattr(kind, "unit", None) == "ns":
            micros = pa.time64("us") if pa.types.is_time(kind) else pa.timestamp("us", kind.tz)
            return list(array.cast(micros).to_pylist())
        return list(array.to_pylist())
    except (OverflowError, ValueError):
        if len(array) > 1:
            return [_moments(array[row : row + 1], field)[0] for row in range(len(array))]
        from avpath.arrow.printing import scalar_text

        return list(scalar_text(array, field).to_pylist())


def from_records(records: Iterable[Mapping[str, Any]], schema: pa.Schema) -> pa.RecordBatch:
    rows = from_python(records, types.root_field(schema))
    # Not `to_batch`: pyarrow has dropped the metadata of map values from the type of `rows`.
    return columns.record_batch(schema, rows.flatten(), len(rows))


def from_python(values: Iterable[Any], field: pa.Field) -> pa.Array:
    """Raises `BadValuesError` for the values that `field` cannot hold unchanged."""
    convert = _converter(field)
    converted, rows, reasons = [], [], []
    for row, value in enumerate(values):
        try:
            converted.append(convert(value))
        except _MisfitError as misfit:
            rows.append(row)
            reasons.append(f"{misfit.path}: {misfit}" if misfit.path else str(misfit))
    if rows:
        raise BadValuesError(rows, reasons)
    return pa.array(converted, field.type)


class _MisfitError(Exception):
    path = ""


def _converter(field: pa.Field) -> Convert:
    """A function from a Python value to the form in which pyarrow takes it for `field`."""
    if types.is_union(field):
        convert = _union_converter(field)
    elif types.is_record(field):
        convert = _record_converter(field)
    elif pa.types.is_nested(field.type):
        convert = _collection_converter(field)
    else:
        convert = _scalar_converter(field)
    takes_null = field.nullable

    def checked(value: Any) -> Any:
        result = None if value is None else convert(value)
        if result is None and not (value is None and takes_null):
            raise _MisfitError(does_not_fit(value, field))
        return result

    return checked


def _inside(step: str, convert: Convert, value: Any) -> Any:
    try:
        return convert(value)
    except _MisfitError as misfit:
        misfit.path = step + misfit.path
        raise


def _union_converter(field: pa.Field) -> Convert:
    choices = [(tag, branch, _converter(branch)) for tag, branch in enumerate(types.branches(field))]

    def convert(value: Any) -> Any:
        # A branch of the value's own kind goes first, so that 1 stays an integer and 1.0 a float.
        wants_float = isinstance(value, float)
        for tag, branch, into in sorted(
            choices, key=lambda c: pa.types.is_floating(c[1].type) != wants_float
        ):
            try:
                return {types.UNION_TAG: tag, branch.name: into(value)}
            except _MisfitError:
                continue
        return None

    return convert


def _record_converter(field: pa.Field) -> Convert:
    children = {child.name: _converter(child) for child in field.type}
    steps = {name: dotted(name) for name in children}

    def convert(value: Any) -> Any:
        if not isinstance(value, Mapping):
            return None
        if not value.keys() <= children.keys():
            unknown = next(key for key in value if key not in children)
            raise _MisfitError(f"the field {unknown!r} is not in the schema")
        return {name: _inside(steps[name], into, value.get(name)) for name, into in children.items()}

    return convert


def _collection_converter(field: pa.Field) -> Convert:
    into = _converter(types.member(field))

    def array(value: Any) -> Any:
        if not isinstance(value, list | tuple):
            return None
        return [_inside(f"[{index}]", into, element) for index, element in enumerate(value)]

    def entries(value: Any) -> Any:
        if not isinstance(value, Mapping) or not all(isinstance(key, str) for key in value):
            return None
        return [(key, _inside(f"({key!r})", into, entry)) for key, entry in value.items()]

    return entries if types.is_map(field) else array


def _scalar_converter(field: pa.Field) -> Convert:
    """The function gives None for a value that does not fit."""
    kind = field.type
    if types.is_enum(field):
        symbols = set(types.details(field)["symbols"])
        return lambda value: value if isinstance(value, str) and value in symbols else None
    if pa.types.is_string(kind):
        return _text
    if pa.types.is_boolean(kind):
        return lambda value: value if isinstance(value, bool) else None
    if pa.types.is_binary(kind):
        return lambda value: value if isinstance(value, bytes) else None
    if pa.types.is_fixed_size_binary(kind):
        return lambda value: value if isinstance(value, bytes) and len(value) == kind.byte_width else None
    if pa.types.is_temporal(kind):
        return lambda value: _stored_moment(value, kind)
    if pa.types.is_null(kind):
        return lambda _: None
    exact = _integer if pa.types.is_integer(kind) else _float if pa.types.is_floating(kind) else _decimal

    def number(value: Any) -> Any:
        if isinstance(value, bool) or not isinstance(value, int | float | Decimal):
            return None
        try:
            return exact(value, kind)
        except (ArithmeticError, ValueError):
            return None

    return number


def _text(value: Any) -> str | None:
    try:
        return value if isinstance(value, str) and (value.isascii() or value.encode()) else None
    except UnicodeEncodeError:  # a lone surrogate
        return None


def _integer(value: int | float | Decimal, kind: pa.DataType) -> int | None:
    bound = 1 << (kind.bit_width - 1)
    return int(value) if -bound <= value < bound and int(value) == value else None


def _float(value: int | float | Decimal, kind: pa.DataType) -> float | None:
    double = float(value)
    if not isinstance(value, float) and double != value and Decimal(repr(double)) != value:
        return None
    if kind.bit_width == 64 or not math.isfinite(double):
        return double
    # 0.1 fits a float, because the nearest float is printed as 0.1 again.
    single = struct.unpack("f", struct.pack("f", double))[0]
    survives = single == double or float(pc.cast(pa.scalar(single, kind), pa.string()).as_py()) == double
    return double if survives else None


def _decimal(value: int | float | Decimal, kind: pa.DataType) -> Decimal | None:
    number = Decimal(repr(value)) if isinstance(value, float) else Decimal(value)
    if not number.is_finite() or (
        number and not -kind.scale <= number.adjusted() < kind.precision - kind.scale
    ):
        return None
    numerator, denominator = number.as_integer_ratio()
    unscaled, rest = divmod(numerator * 10**kind.scale, denominator)
    return None if rest else Decimal(f"{unscaled}E-{kind.scale}")


def _stored_moment(value: Any, kind: pa.DataType) -> int | None:
    """The stored integer. Text is taken only for the nanoseconds that `to_python` gives as text."""
    if kind == pa.time64("ns") and isinstance(value, str):
        is_clock = _NANOSECOND_TIME.fullmatch(value)
        return _stored_moment(f"1970-01-01T{value}", pa.timestamp("ns")) if is_clock else None
    if pa.types.is_date(kind):
        fits = isinstance(value, dt.date) and not isinstance(value, dt.datetime)
    elif pa.types.is_time(kind):
        fits = isinstance(value, dt.time) and value.tzinfo is None
    elif isinstance(value, str):
        fits = kind.unit == "ns"
    else:
        fits = isinstance(value, dt.datetime) and (value.tzinfo is None) == (kind.tz is None)
    try:
        return int(pa.scalar(value).cast(kind).value) if fits else None
    except pa.ArrowInvalid:
        return None
