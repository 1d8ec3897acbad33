"""Keys and values that are text, read as the numbers, booleans or dates that the text holds."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import pyarrow as pa

import avpath
from avpath import types
from avpath.arrow.columns import blaming
from avpath.arrow.holdings import Question, holding_of
from avpath.arrow.keys import kind_of, ordered_key
from avpath.arrow.shapes import alternatives
from avpath.evaluation.operands import go_by_value
from avpath.functions import readings
from avpath.functions.readings import DoubtError
from avpath.unification.unions import Converted, of_members
from refold.errors import mistake
from refold.relational.preparing import Computed, PreparedColumn, check_ordered, derived, key_column

_MIXED_INSIDE = Question(
    '{} has a part that is text in some records and not in others, and there 7 would not match "7"',
    "match each part as a key of its own, or `update` that part to one type first",
)


def _label(source: Computed) -> str:
    return getattr(source, "text", "a key")


def _through(reading: Converted | None, source: Computed) -> Computed:
    if reading is None:
        return source

    def evaluate(batch: pa.RecordBatch) -> pa.Array:
        values = source.evaluate(batch)
        with blaming(None, f"{_label(source)}: "):
            return reading.values(values)

    return PreparedColumn(reading.field, evaluate, source.needs, True, _label(source))


@contextmanager
def _asking(label: str, *at: str | int) -> Iterator[None]:
    try:
        yield
    except DoubtError as doubt:
        message, hint = doubt.about(label)
        raise mistake(message, *at, hint=hint) from None


def read_as(
    use: Callable[[pa.Field], Converted | None], source: avpath.Expression, problem: str, *at: str | int
) -> Computed:
    """`use` is one of `avpath.functions.readings`. `problem` says why a union that remains is a mistake."""
    with _asking(source.text, *at):
        column = _through(use(source.field), source)
        if types.is_union(field := types.element(column.field)):
            readings.ask(readings.union_question(field, problem))
        return column


def present(source: avpath.Expression) -> Computed:
    """With null for the markers of missing values."""
    return _through(readings.for_presence(source.field), source)


def order_column(source: avpath.Expression, *at: str | int) -> Computed:
    column = read_as(readings.for_order, source, "an order needs values of one kind", *at)
    check_ordered(column.field, *at)
    return derived([column], ordered_key)


def as_key(source: Computed, of_each: bool = False) -> Computed:
    """With `of_each`, for the elements of an array."""
    with _asking(_label(source)):
        reading = readings.for_equality(types.member(source.field) if of_each else source.field)
    return _through(of_members(source.field, reading) if of_each else reading, source)


def group_key(parts: Sequence[Computed], null_if_any: bool = False) -> Computed:
    return key_column(list(map(as_key, parts)), null_if_any)


def matched(
    left: avpath.Expression, right: avpath.Expression, at: Sequence[str]
) -> tuple[Computed, Computed]:
    """The keys of a join, with text read wherever it meets values of another kind or spelling."""
    for side in (left, right):
        with _asking(side.text, *at):
            readings.check_one_shape(side.field)
            is_nested = pa.types.is_nested(side.field.type) and not types.is_union(side.field)
            readings.ask(_MIXED_INSIDE if is_nested and readings.for_equality(side.field) else None)
    kinds = [_kinds(side.field) for side in (left, right)]
    if kinds[0] == kinds[1] == {"text"}:
        with _asking(f"{left.text} or {right.text}", *at):
            if not go_by_value(holding_of(left.field), holding_of(right.field)):
                return present(left), present(right)
    is_mixed = any(len(own) > 1 for own in kinds) and "number" in kinds[0] | kinds[1]

    def read(side: avpath.Expression, own: set[str]) -> Computed:
        holding = readings.text_holding(side.field)
        if "text" not in own or (holding.kind == "text" and not is_mixed):
            return side
        with _asking(side.text, *at):
            return _through(readings.for_keys(side.field, holding), side)

    return (left, right) if not all(kinds) else (read(left, kinds[0]), read(right, kinds[1]))


def _kinds(field: pa.Field) -> set[str]:
    return set(map(kind_of, alternatives(field))) - {"null"}
