"""The value that an Avro field takes in a file that lacks it."""

from contextlib import suppress
from decimal import Decimal
from typing import Any

import pyarrow as pa

from avpath import types
from avpath.values import from_python, to_python

_UNFIT = (ValueError, TypeError, AttributeError, LookupError, OverflowError)


def default_value(field: pa.Field) -> pa.Array | None:
    """An array of the one default value, or None if the field has none that fits its type."""
    with suppress(*_UNFIT):
        return from_python(
            [_from_avro_json(types.details(field, types.FIELD_DETAILS)["default"], field)], field
        )
    return None


def without_defaults(field: pa.Field) -> pa.Field:
    """`field` with no default at any depth, neither a field's nor an enum's."""
    field = types.with_children(field, without_defaults)
    if types.is_enum(field):
        field = types.with_details(field, {k: v for k, v in types.details(field).items() if k != "default"})
    return types.without_default(field)


def _from_avro_json(value: Any, field: pa.Field) -> Any:
    kind = field.type
    if value is None:
        return None
    if types.is_union(field):
        return _first_fit(value, types.branches(field))
    if types.is_record(field):
        return {child.name: _from_avro_json(_part(value, child), child) for child in kind}
    if types.is_map(field):
        return {key: _from_avro_json(entry, types.member(field)) for key, entry in value.items()}
    if types.is_array(field) and isinstance(value, list):
        return [_from_avro_json(element, types.member(field)) for element in value]
    if pa.types.is_decimal(kind) and isinstance(value, str):
        if types.details(field).get("logicalType") == "big-decimal":
            raise ValueError("its bytes hold a scale too")
        return Decimal(f"{int.from_bytes(value.encode('latin-1'), signed=True)}E-{kind.scale}")
    if types.is_bytes(kind):
        return value.encode("latin-1")
    if pa.types.is_temporal(kind):
        return to_python(pa.array([value], kind), field)[0]
    return float(value) if pa.types.is_floating(kind) else value


def _part(record: dict[str, Any], child: pa.Field) -> Any:
    return record.get(child.name, types.details(child, types.FIELD_DETAILS).get("default"))


def _first_fit(value: Any, branches: list[pa.Field]) -> Any:
    for branch in branches:
        with suppress(*_UNFIT):
            return to_python(from_python([_from_avro_json(value, branch)], branch), branch)[0]
    raise ValueError("the default fits no branch")
