"""PostgreSQL's types as refold's, and values in the binary form that COPY takes."""

import re
from decimal import Decimal
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from avpath import types
from avpath.arrow import numbers
from avpath.arrow.columns import Mask, blaming, map_members, owners, refuse, struct_like, to_mask
from avpath.arrow.printing import scalar_text
from refold.schemas.nesting import members

from ._sql import SqlColumn, as_json, holds_json, quoted
from ._sql_reading import NUMERIC

# The types that travel as they are. All others travel as text or JSON, which the server converts.
_BINARY = {
    "boolean": pa.bool_(),
    "integer": pa.int32(),
    "bigint": pa.int64(),
    "real": pa.float32(),
    "double precision": pa.float64(),
    "text": pa.string(),
    "bytea": pa.binary(),
    "date": pa.date32(),
    "time without time zone": pa.time64("us"),
    "timestamp without time zone": pa.timestamp("us"),
    "timestamp with time zone": pa.timestamp("us", "UTC"),
    "smallint": pa.int16(),
    "character varying": pa.string(),
}
_DRIVERS_NAMES = ["bool", "int4", "int8", "float4", "float8", "text", "bytea", "date", "time", "timestamp"]
_BASES = dict(zip([*_DRIVERS_NAMES, "timestamptz", "int2", "varchar"], _BINARY, strict=True))
_JSON = ("json", "jsonb")
_JSON_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|[\d.]+(?:[eE][-+]?\d+)?')
_JSONB_VERSION = "\x01"


def described(result: pa.Field) -> SqlColumn:
    """From the driver's description of a result's column."""
    name, field = _name(result), _field(result, _modifier(result))
    is_json = name in _JSON or holds_json(result)
    is_loose = is_json or pa.types.is_null(field.type)
    is_padded = is_json and any(_name(part) == "bpchar" for _, part in types.walk(result))
    tidy = partial(_unpadded, result) if is_padded else None
    return SqlColumn(field, name, _BASES.get(name, name), is_json, is_loose, tidy=tidy)


def _unpadded(result: pa.Field, values: pa.Array) -> pa.Array:
    """The spaces that fill a CHAR(n) do not count. A cast to text drops them, but JSON has them."""
    kind = values.type
    if pa.types.is_list(kind):  # of any number of dimensions
        return map_members(values, kind, lambda inner, _: _unpadded(result, inner))
    result = types.member(result) if types.is_array(result) else result
    if pa.types.is_struct(kind) and types.is_record(result):
        parts = {part.name: part for part in result.type}
        pairs = zip(kind, values.flatten(), strict=True)
        return struct_like(kind, [_unpadded(parts.get(own.name, own), each) for own, each in pairs], values)
    return pc.utf8_rtrim(values, " ") if _name(result) == "bpchar" and kind == pa.string() else values


def _name(result: pa.Field) -> str:
    return str((result.metadata or {}).get(b"POSTGRESQL:type", b"").decode())


def _modifier(result: pa.Field) -> int:
    return int((result.metadata or {}).get(b"POSTGRESQL:typmod", -1))


def _field(result: pa.Field, modifier: int, is_inner: bool = False) -> pa.Field:
    name, kind = _name(result), pa.string()
    if pa.types.is_list(result.type):
        kind = pa.list_(_field(result.type.value_field, modifier, True).with_name("item"))
    elif pa.types.is_struct(result.type):
        kind = pa.struct([_field(child, _modifier(child), True) for child in result.type])
    elif name == "numeric":
        precision, scale = divmod(modifier - 4, 1 << 16)
        kind = (0 <= scale <= precision and numbers.decimal_with(precision - scale, scale)) or pa.null()
    elif name in _JSON:
        kind = pa.null()
    elif name == "uuid":
        return types.with_details(pa.field(result.name, kind), {"logicalType": "uuid"})
    elif name in _BASES and not (is_inner and name == "bytea"):  # JSON has those in PostgreSQL's spelling
        kind = pa.int32() if name == "int2" else _BINARY[_BASES[name]]
    return pa.field(result.name, kind)


def column_for(field: pa.Field) -> SqlColumn:
    kind = field.type
    if pa.types.is_decimal(kind):
        return SqlColumn(field, f"numeric({kind.precision},{kind.scale})", "numeric")
    if pa.types.is_timestamp(kind):
        kind = pa.timestamp("us", kind.tz)
    kind = pa.time64("us") if pa.types.is_time(kind) else pa.binary() if types.is_bytes(kind) else kind
    name = next((name for name, each in _BINARY.items() if each == kind), "text")
    if holds_json(field) or (name == "text" and types.loose_type(field) == "uuid"):
        name = "jsonb" if holds_json(field) else "uuid"
    return SqlColumn(field, name, name, holds_json(field))


def travels_as_text(column: SqlColumn) -> bool:
    return column.base != NUMERIC and _BINARY.get(column.base, pa.string()) == pa.string()


def selected(column: SqlColumn) -> str:
    """The driver would flatten an array of arrays, and give the inner form of types that it does not know."""
    name = quoted(column.name)
    if column.is_json and column.base not in _JSON:
        return f"to_json({name})::text"
    if column.base == "inet":  # a cast would add a mask
        return f"abbrev({name})"
    return name if column.base in _BINARY else f"{name}::text"


def received(values: pa.Array, column: SqlColumn) -> pa.Array:
    """jsonb spells 1e300 out, with more digits than a number may have."""
    if column.is_json and (is_long := pc.match_substring(values, "0" * 60).fill_null(False)).true_count:
        texts = [_JSON_TOKEN.sub(_shortened, text) for text in values.filter(is_long).to_pylist()]
        return pc.replace_with_mask(values, is_long, pa.array(texts))
    return values.cast(pa.int32()) if values.type == pa.int16() else values


def _shortened(token: re.Match[str]) -> str:
    is_long_number = not token[0].startswith('"') and len(token[0]) > numbers.MAX_DECIMAL_DIGITS
    return re.sub(r"\.?0*e", "e", f"{Decimal(token[0]):e}") if is_long_number else token[0]


def staging(column: SqlColumn) -> tuple[str, str | None]:
    """A cast names no length, for it would cut what an assignment refuses."""
    name = quoted(column.name)
    if column.base in _BINARY or column.base in _JSON or _is_bounded_decimal(column):
        return column.base, None
    if column.is_json:
        return (
            "jsonb",
            f"(SELECT v FROM jsonb_to_record(jsonb_build_object('v', {name})) AS _(v {column.base}))",
        )
    return "text", f"CAST({name} AS {column.base})"


def encode(values: pa.Array, field: pa.Field, column: SqlColumn) -> pa.Array:
    if column.is_json:
        text = as_json(values, field)
        return text if column.base == "json" else pc.binary_join_element_wise(_JSONB_VERSION, text, "")
    if _is_bounded_decimal(column):
        return values
    if column.base not in _BINARY:
        return scalar_text(values, field)
    if column.base == "smallint":
        refuse(
            to_mask(pc.or_(pc.less(values, -(2**15)), pc.greater(values, 2**15 - 1))),
            "{} is no smallint",
            values,
        )
    values = values.cast(_BINARY[column.base])
    if length := re.fullmatch(r"character varying\((\d+)\)", column.sql_type):  # it would cut off spaces
        refuse(to_mask(pc.greater(pc.utf8_length(values), int(length[1]))), "{} is too long", values)
    if pa.types.is_temporal(values.type) and "(" in column.sql_type:
        step = 10 ** (6 - int(column.sql_type.partition("(")[2][0]))
        refuse(_is_finer(values, step), "{} would be rounded", values)
    return values


def _is_finer(moments: pa.Array, step: int) -> Mask:
    return np.asarray(moments.view(pa.int64()).fill_null(0).to_numpy() % step != 0)


def _is_bounded_decimal(column: SqlColumn) -> bool:
    return column.base == NUMERIC and "(" in column.sql_type and pa.types.is_decimal(column.field.type)


def refuse_unfit(values: pa.Array, field: pa.Field) -> None:
    if getattr(field.type, "unit", None) == "ns":
        reason = "PostgreSQL holds no nanoseconds, as in {}; cast it to string"
        refuse(_is_finer(values, 1000), reason, scalar_text(values, field))
    else:
        _refuse_nul(values)


def _refuse_nul(values: pa.Array) -> None:
    if values.type == pa.string():
        if (data := values.buffers()[2]) and not np.frombuffer(data, np.uint8).all():
            reason = "PostgreSQL cannot hold the NUL character in {}; `replace` it"
            refuse(to_mask(pc.match_substring(values, "\0")), reason, values)
    elif pa.types.is_struct(values.type):
        for child in values.flatten():
            _refuse_nul(child)
    elif pa.types.is_nested(values.type):
        offsets, inner = members(values)
        with blaming(owners(np.diff(offsets))):
            _refuse_nul(inner)
