"""Operands that are text, read as what they hold: alone, or as the two sides of a comparison or a join."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from avpath.arrow.holdings import Holding, Question, holding_of
from avpath.arrow.items import Items, View
from avpath.evaluation.pairs import MOMENTS, Operator, is_iso_date, kind_of
from avpath.evaluation.selection import Column, Scope
from avpath.evaluation.strands import Frame, Strand
from avpath.functions import readings
from avpath.functions.readings import DoubtError, ask, for_values
from avpath.syntax import tree
from avpath.unification.unions import Converted

_NO_DATES = Question(
    "{} is ordered against a date, but does not hold dates",
    'write try_date({}) or try_date({}, "PATTERN"), which give null for the rest, or string({}) for text',
)


@contextmanager
def asking(label: object, node: tree.Node, scope: Scope, consequence: str = "") -> Iterator[None]:
    try:
        yield
    except DoubtError as doubt:
        cause, hint = doubt.about(str(label))
        raise scope.error(node, cause + consequence, hint) from None


def applied(found: Converted | None, column: Column, label: object, scope: Scope) -> Column:
    if found is None:
        return column
    scope.usage.failures += 1
    return column.then(found.field, found.values, label)


def as_values(column: Column, label: object, node: tree.Node, scope: Scope) -> Column:
    with asking(label, node, scope):
        return applied(for_values(column.field), column, label, scope)


def through(reading: Converted | None, strand: Strand, scope: Scope) -> Strand:
    if reading is None:
        return strand
    scope.usage.failures += 1

    def move(items: Items, frame: Frame) -> Items:
        with frame.blaming(items, strand):
            return items.showing(View(reading.values(items.view.gather())))

    return strand.then(move, field=reading.field)


def is_branch(strand: Strand) -> bool:
    return any(isinstance(step, int) for step in (strand.place or ())[-1:])


def check_words(lefts: Sequence[Strand], rights: Sequence[Strand], node: tree.Node, scope: Scope) -> None:
    """A field of words such as `on` and `off` would equal neither true nor false."""
    if len(lefts) == len(rights) == 1:
        for text, other in ((lefts[0], rights[0]), (rights[0], lefts[0])):
            if kind_of(other.field) == "boolean" and holding_of(text.field).are_words:
                hint = f"compare it with text, or write try_boolean({text}), which gives null for such words"
                raise scope.error(node, f"{text} holds words that are not true or false", hint)


def aligned(
    how: Operator, left: Strand, right: Strand, node: tree.Node, scope: Scope
) -> tuple[Strand, Strand]:
    """Both as they are compared."""
    kinds = kind_of(left.field), kind_of(right.field)
    if how.needs_text or "string" not in kinds or "null" in kinds or None in kinds:
        return left, right
    if kinds[0] != kinds[1]:
        return _meeting(how, left, kinds[1], node, scope), _meeting(how, right, kinds[0], node, scope)
    one = holding_of(left.field)
    for strand in (left, right) if how.is_ordering else ():
        with asking(strand, node, scope):
            ask(readings.mixture(holding_of(strand.field)))
    if one.kind == "text":
        return left, right
    other, is_ordering = holding_of(right.field), how.is_ordering
    with asking(f"{left} or {right}", node, scope):
        if not go_by_value(one, other, is_ordering):
            return left, right
    sides = []
    for strand, own, opposite in ((left, one, other), (right, other, one)):
        if own.kind == "date" and opposite.kind != "date":  # a day starts at midnight, as a literal's does
            own = replace(own, kind=opposite.kind, type=pa.timestamp("us", opposite.type.tz))
        with asking(strand, node, scope):
            ask(None if own.unit == opposite.unit else readings.percent_doubt(own))
            sides.append(through(readings.reading(own, strict=is_ordering), strand, scope))
    return sides[0], sides[1]


def _family(holding: Holding) -> str:
    return "date" if holding.kind.endswith("timestamp") else holding.kind


def go_by_value(one: Holding, other: Holding, is_ordering: bool = False) -> bool:
    """Whether two texts are compared as what they hold. Two that are in the same doubt are equal as text."""
    if _family(one) != _family(other) or one.kind in ("text", "missing"):
        return False
    if one.unit and other.unit and one.unit != other.unit:
        cause = f"{{}} must be converted: one is in {one.unit} and the other in {other.unit}"
        ask(Question(cause, "write double(...) around each, with the rate between them"))
    if is_ordering:
        return not (one.kind == "time" and one.is_in_order and other.is_in_order)
    in_doubt = (one.doubt or one.zone_doubt) and (other.doubt or other.zone_doubt)
    return not (in_doubt or (one.may_be_codes and other.may_be_codes))


def _meeting(how: Operator, strand: Strand, kind: str | None, node: tree.Node, scope: Scope) -> Strand:
    """`strand` against values of a `kind` other than text."""
    holding = holding_of(strand.field)
    if holding.kind == "text" or (how.is_strict and is_branch(strand)):
        return strand  # in a union, `===` tells "5" from 5
    if holding.kind in MOMENTS and kind == "number":
        hint = "compare it with a date in quotes, or convert the number with from_epoch(...)"
        raise scope.error(node, f"{strand} holds dates or times, which are not numbers", hint)
    with asking(strand, node, scope):
        ask(readings.percent_doubt(holding))
        is_strict = how.is_ordering or holding.kind == "boolean"
        return through(readings.reading(holding, is_strict), strand, scope)


def against_text(
    how: Operator, strand: Strand, texts: Sequence[str], node: tree.Node, scope: Scope
) -> tuple[Strand, Sequence[Any]]:
    """Text against constant texts: both as values, if the constants are of the kind that the text holds."""
    is_ordering = how.is_ordering
    if how.needs_text or not texts or not all(any(map(str.isdigit, text)) for text in texts):
        return strand, texts
    holding = holding_of(strand.field)
    if is_ordering and holding.are_words and not is_branch(strand):
        with asking(strand, node, scope):
            ask(holding.order_doubt, _NO_DATES if all(map(is_iso_date, texts)) else None)
    if holding.kind in ("text", "missing", "boolean") or (holding.may_be_codes and not is_ordering):
        return strand, texts
    is_iso = holding.kind in MOMENTS and all(map(is_iso_date, texts))
    if (holding.doubt or holding.zone_doubt) and not is_ordering and not is_iso:
        return strand, texts
    with asking(strand, node, scope):
        ask(holding.order_doubt)
        reading = readings.reading(holding, strict=is_ordering)
        values = texts if is_iso else _constants(holding, texts)
        if None not in values:
            return through(reading, strand, scope), values
        if is_ordering and not (holding.is_standard and holding.kind in MOMENTS):  # "2024-03" is a prefix
            cause = f"{{}} holds {holding.kind} values, and what it is compared with is not one"
            ask(Question(cause, 'write a plain number or a date like "2024-01-31", or string({}) for text'))
    return strand, texts


def _constants(holding: Holding, texts: Sequence[str]) -> list[Any]:
    """None for a text that is not of the holding's kind. Dates and times come as ISO 8601."""
    from avpath.arrow.printing import scalar_text
    from avpath.functions import spellings

    array = pa.array(texts, pa.string())
    if holding.kind != "number":
        return list(scalar_text(readings.read(holding, array), pa.field("", holding.type)).to_pylist())
    numerals = pc.coalesce(*(spellings.to_numerals(array, mark) for mark in (holding.decimal_mark, ".")))
    units = spellings.units_of(array).to_pylist()
    return [
        Decimal(numeral) if numeral and unit in ("", holding.unit) else None
        for numeral, unit in zip(numerals.to_pylist(), units, strict=True)
    ]
