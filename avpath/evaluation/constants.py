"""Literals and the values of `$name`."""

import datetime as dt
import math
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
from msgspec import Struct

from avpath import types
from avpath.arrow import columns, numbers
from avpath.arrow.items import Items, View
from avpath.arrow.wording import shown
from avpath.errors import BadValuesError, Suggestion, UnknownParameterError, did_you_mean
from avpath.evaluation.selection import Column, Scope, Selection, computed
from avpath.evaluation.strands import Frame, Strand
from avpath.syntax import tree
from avpath.values import from_python

_TYPES = {
    type(None): pa.null(),
    bool: pa.bool_(),
    str: pa.string(),
    bytes: pa.binary(),
    float: pa.float64(),
    Decimal: pa.float64(),
    dt.date: pa.date32(),
    dt.time: pa.time64("us"),
}


class Untyped(str):
    """A parameter's value that is text only because it was given no type."""


class PerRecord(Struct, frozen=True):
    """A parameter that has a value for each record of the batch that is being evaluated."""

    field: pa.Field
    values: Callable[[int], pa.Array]  # given the number of records
    on_use: Callable[[], None]  # called while compiling; it raises `ValueError` if there are no values

    def selection(self, label: str) -> Selection:
        def compute(frame: Frame) -> pa.Array:
            values, records = self.values(len(frame.record.array)), frame.record.picks
            return values if records is None else columns.take(values, records)

        self.on_use()
        return computed(Column(self.field, compute), label)


def constant(value: Any, label: str | None = None) -> Selection:
    field = field_of(value)
    scalar = pa.scalar(_storable(value), field.type)
    column = Column(field, lambda frame: pa.repeat(scalar, len(frame)))
    return Selection(computed(column, label or shown(value)).strands, is_computed=True, constants=(value,))


def field_of(value: Any) -> pa.Field:
    """A number with a fraction is a double, except where it meets a decimal."""
    if isinstance(value, dt.datetime):
        kind = pa.timestamp("us", "UTC" if value.tzinfo else None)
    elif type(value) is int:
        kind = pa.int64() if -(2**63) <= value < 2**63 else exact_type(value)
    else:
        kind = next(kind for python_type, kind in _TYPES.items() if isinstance(value, python_type))
    return pa.field("", kind, value is None)


def exact_type(value: int | Decimal) -> pa.DataType | None:
    """The smallest decimal that holds `value` as it is written."""
    number = Decimal(value)
    return numbers.decimal_with(max(number.adjusted() + 1, 0), max(-int(number.as_tuple().exponent), 0))


def _as_type(selection: Selection, field: pa.Field) -> Column | None:
    """The selection as a column of type `field`, if it is a constant which that type holds."""
    if selection.constants is None or not types.admits(field, selection.constants):
        return None
    value = list(selection.constants) if selection.many else selection.constants[0]
    field = field.with_nullable(value is None)
    try:
        single = from_python([value], field)
    except BadValuesError:
        return None
    return Column(field, lambda frame: columns.take(single, np.zeros(len(frame), np.int32)))


def as_decimal(selection: Selection) -> Column | None:
    """The selection as a column of exact decimals, if it is a constant number."""
    value = selection.constants[0] if selection.constants and not selection.many else None
    kind = exact_type(value) if type(value) is int or isinstance(value, Decimal) else None
    return None if kind is None else _as_type(selection, pa.field("", kind))


def adapted(selection: Selection, wanted: pa.Field) -> Column | None:
    """A constant takes the type of the values beside it if that holds it; 2.0 is no integer, though."""
    has_fraction = any(isinstance(value, Decimal) for value in selection.constants or ())
    if has_fraction and pa.types.is_integer(wanted.type):
        return None
    exact = as_decimal(selection) if pa.types.is_decimal(wanted.type) else None
    return _as_type(selection, wanted) or exact


def _storable(value: Any) -> Any:
    return float(value) if isinstance(value, Decimal) else value


def parameter(node: tree.Parameter, scope: Scope) -> Selection:
    label = f"${node.name}"
    if node.name not in scope.substitutions:
        hint = did_you_mean(node.name, [*scope.item_names(), *scope.substitutions], "${}")
        if scope.named and not isinstance(hint, Suggestion):
            hint = f"name an item with `as: {node.name}`, or with `{label} ->` before the argument"
        what = "item or parameter" if scope.named else "parameter"
        raise scope.error(node, f"there is no {what} {label}", hint, UnknownParameterError)
    given = scope.substitutions[node.name]
    try:
        if isinstance(given, PerRecord):
            return given.selection(label)
        if isinstance(given, list | tuple | set | frozenset):
            return _listed([_as_literal(value) for value in given], label)
        return constant(_as_literal(given), label)
    except ValueError as error:
        raise scope.error(node, f"{label} cannot be used: {error}") from None


def _as_literal(value: Any) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, int | float | Decimal):
        if not isinstance(value, tuple(_TYPES)):
            raise ValueError(f"it holds a {type(value).__name__}, not a single value or a list of them")
        return value
    number = Decimal(repr(value) if isinstance(value, float) else value)
    if not number.is_finite():
        return float(number)
    too_long = isinstance(value, int) and exact_type(value) is None
    if too_long or (number and abs(float(number)) in (0, math.inf)):
        raise ValueError("the number is out of range")
    return int(value) if isinstance(value, int) else number


def _listed(values: Sequence[Any], label: str) -> Selection:
    """A list acts as a many-valued path: it has a strand for each type in it."""
    positions: dict[pa.Field, list[int]] = {} if values else {field_of(None): []}
    for position, value in enumerate(values):
        positions.setdefault(field_of(value), []).append(position)

    def strand(field: pa.Field, own: list[int]) -> Strand:
        array = pa.array([_storable(values[position]) for position in own], field.type)

        def move(_: Items, frame: Frame) -> Items:
            rows, picks = np.divmod(np.arange(len(frame) * len(own)), max(len(own), 1))
            return Items(View(array, picks), rows, (np.array(own, np.int64)[picks],))

        return Strand(field, label, None, move)

    return Selection([strand(*entry) for entry in positions.items()], many=True, constants=tuple(values))


def text_parameter_hint(node: tree.Node, selection: Selection) -> str | None:
    """For a `$name` that is text where a number is needed."""
    if isinstance(node, tree.Parameter) and pa.types.is_string(selection.strands[0].field.type):
        return f"declare the parameter's type (type: long), or write long(${node.name})"
    return None
