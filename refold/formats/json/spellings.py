"""Values that JSON spells as strings, read back under a declared schema."""

from base64 import b64decode

import pyarrow as pa
import pyarrow.compute as pc

from avpath import types

NOT_FINITE = ("NaN", "Infinity", "-Infinity")
# Zeros at the end of a fraction say nothing, but Arrow refuses more digits than the unit has.
_TRAILING_ZEROS = r"(\.\d+?)0+(\D|$)"


def is_spelled(field: pa.Field) -> bool:
    """Whether a string stands for a value of this type without being that value."""
    kind = field.type
    return bool(pa.types.is_temporal(kind) or types.is_bytes(kind))


def read_spelled(texts: pa.StringArray, field: pa.Field) -> pa.Array:
    """Raises `ValueError` unless every text is a value of the type."""
    kind = field.type
    if types.is_enum(field):
        symbols = pa.array(types.details(field)["symbols"], pa.string())
        if pc.is_in(texts.drop_null(), symbols).false_count:
            raise ValueError("not a symbol of the enum")
        return texts
    if pa.types.is_time(kind):
        moments = _moments(pc.binary_replace_slice(texts, 0, 0, "1970-01-01T"), pa.timestamp(kind.unit))
        return moments.cast(kind)
    if pa.types.is_temporal(kind):
        return _moments(texts, kind)
    return pa.array(
        [None if text is None else b64decode(text, validate=True) for text in texts.to_pylist()], kind
    )


def _moments(texts: pa.StringArray, kind: pa.DataType) -> pa.Array:
    try:
        moments = texts.cast(kind)
    except pa.ArrowInvalid:
        moments = pc.replace_substring_regex(texts, _TRAILING_ZEROS, r"\1\2").cast(kind)
    years = pc.min_max(pc.year(moments if pa.types.is_date(kind) else moments.view(pa.timestamp(kind.unit))))
    if years["min"].is_valid and not 1 <= years["min"].as_py() <= years["max"].as_py() <= 9999:
        raise ValueError("the year is out of range")
    return moments
