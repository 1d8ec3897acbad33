"""JSON held in text."""

from contextlib import suppress
from decimal import Decimal
from pkgutil import resolve_name

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from avpath import types
from avpath.arrow import printing
from avpath.arrow.columns import only_where, text_bytes
from avpath.arrow.type_names import parse_type
from avpath.errors import BadValuesError
from avpath.functions.binding import BYTES, MOMENT, TEXT, call, constant, expect
from avpath.functions.buffers import present
from avpath.functions.declaration import Argument, ArgumentError, Call, Example, function
from avpath.functions.refusals import shown
from avpath.hooks import json_readers
from avpath.kernels import BreakEven
from avpath.values import from_python

_ARROW_READS = (pa.string(), pa.bool_(), pa.int32(), pa.int64(), pa.float64())
_break_even = BreakEven(100_000, least_at_once=2000)


@function(
    Example("to_json(.point)", r'"{\"x\":1,\"tags\":[\"a\"]}"', {"point": {"x": 1, "tags": ["a"]}}),
    elementwise=False,
)
def to_json(value: Argument) -> Call:
    """The value as compact JSON text. Null stays null."""

    def kernel(array: pa.Array) -> pa.Array:
        text = printing.json_text(array, value.field)
        return only_where(text, present(array)) if array.null_count else text

    return call(pa.string(), [value], kernel)


@function(
    Example(
        'parse_json(.body, "record<id: long, tags: array<string>>")',
        '{"id": 7, "tags": null}',
        {"body": '{"id": 7}'},
    ),
    names_type=True,
)
def parse_json(text: Argument, type: Argument) -> Call:
    """The value that a JSON text holds, as the `type` named in the words of a declared schema.

    Text that is not JSON, a value of another kind and a field that the type lacks are bad records.
    """
    field = _target(text, type)

    def kernel(array: pa.Array) -> pa.Array:
        result, reasons = _parse(array, field)
        if rows := sorted(reasons):
            texts = zip(rows, shown(array.take(rows), text.field), strict=True)
            raise BadValuesError(rows, [f"cannot parse {value}: {reasons[row]}" for row, value in texts])
        return result

    return call(field, [text], kernel, can_fail=True, adds_nulls=True)


@function(Example('try_parse_json("[1, 2.5]", "array<long>")', "null"), names_type=True)
def try_parse_json(text: Argument, type: Argument) -> Call:
    """Like `parse_json`, with null in place of a bad record."""
    field = _target(text, type)
    return call(field, [text], lambda array: _parse(array, field)[0], adds_nulls=True)


def _target(text: Argument, name: Argument) -> pa.Field:
    expect(text, TEXT)
    try:
        field = parse_type(constant(name, str, "the type"))
    except ValueError as error:
        raise ArgumentError(name, str(error)) from None
    for _, part in types.walk(field):
        if MOMENT.holds(part.type) or BYTES.holds(part.type):
            raise ArgumentError(
                name, f"JSON has no {types.describe(part)}", "read it as a string, then cast it"
            )
    return field


def _parse(text: pa.Array, field: pa.Field) -> tuple[pa.Array, dict[int, str]]:
    """The values, with null for the bad rows, and the reason for each of those."""
    parts = [part for _, part in types.walk(field)]
    if all(part.type in _ARROW_READS or types.is_record(part) or types.is_array(part) for part in parts):
        lines = pc.binary_join_element_wise('{"v":', text.fill_null("null"), "}\n", "")
        for name in json_readers if _break_even.is_reached(len(text)) else ():
            if (
                records := resolve_name(name)(lines, pa.field("", pa.struct([field.with_name("v")])))
            ) is not None:
                return records.field(0), {}
        with suppress(pa.ArrowInvalid):
            if (result := _parse_with_arrow(lines, field)) is not None:
                return result, {}
    has_decimals = any(pa.types.is_decimal(part.type) for part in parts)
    decoder = msgspec.json.Decoder(float_hook=Decimal if has_decimals else None)
    values, reasons = [], {}
    for row, document in enumerate(text.fill_null("null").to_pylist()):
        try:
            values.append(decoder.decode(document))
        except (ValueError, ArithmeticError, RecursionError) as error:
            values.append(None)
            reasons[row] = str(error)
    try:
        return from_python(values, field), reasons
    except BadValuesError as misfits:
        reasons |= zip(misfits.rows, misfits.reasons, strict=True)
        return from_python(
            (None if row in reasons else value for row, value in enumerate(values)), field
        ), reasons


def _parse_with_arrow(objects: pa.Array, field: pa.Field) -> pa.Array | None:
    """Many times faster, but it cannot name a bad row. None where it may have changed a value."""
    from pyarrow import json

    lines, _ = text_bytes(objects)
    if not lines.all():  # Arrow takes a zero byte for the end of its input
        return None
    table = json.read_json(
        pa.BufferReader(lines),
        json.ReadOptions(use_threads=False, block_size=len(lines) + 1),
        json.ParseOptions(pa.schema([field.with_name("v")]), unexpected_field_behavior="error"),
    )
    result = table.column(0).combine_chunks()
    result.validate(full=True)
    return result if len(result) == len(objects) and _doubles_are_sure(result) else None


def _doubles_are_sure(array: pa.Array) -> bool:
    """Arrow rounds a whole number past 2^53, and takes NaN and Infinity, which are not JSON."""
    if pa.types.is_struct(array.type):
        return all(map(_doubles_are_sure, array.flatten()))
    if pa.types.is_list(array.type):
        return _doubles_are_sure(array.values)
    return array.type != pa.float64() or not pc.less(pc.abs(array), 2.0**53).false_count
