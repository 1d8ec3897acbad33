"""`if`, `coalesce`, `&&` and `||`, which evaluate an operand only for the rows that need it."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from avpath import types
from avpath.arrow import columns, holdings
from avpath.arrow.columns import Indexes, Mask
from avpath.arrow.items import View
from avpath.evaluation import constants, operands
from avpath.evaluation.calls import label_of
from avpath.evaluation.pairs import kind_of
from avpath.evaluation.selection import Column, Scope, Selection, Test, computed, item_type, read
from avpath.evaluation.strands import Frame, Strand
from avpath.syntax import tree
from avpath.unification import unify
from avpath.unification.merging import widen


def logic(sign: str, tests: Sequence[Test], can_fail: bool) -> Test:
    """Where nothing can fail, it is faster to test every row than to pick out the undecided ones."""
    decisive = sign == "||"

    def test(frame: Frame) -> Mask:
        result = tests[0](frame).copy()
        for following in tests[1:]:
            if can_fail:
                undecided = np.flatnonzero(result != decisive)
                result[undecided] = following(frame.take(undecided))
            else:
                result = result | following(frame) if decisive else result & following(frame)
        return result

    return test


def if_else(
    node: tree.Call, test: Test, given: Sequence[Selection], can_fail: bool, scope: Scope
) -> Selection:
    if len(given) == 1:
        given = [*given, constants.constant(None)]
    failures = scope.usage.failures
    field, (then, otherwise) = _alternatives(node, given, scope)
    at_once = not can_fail and failures == scope.usage.failures and not pa.types.is_nested(field.type)

    def compute(frame: Frame) -> pa.Array:
        holds = test(frame)
        if at_once:
            return pc.if_else(columns.from_mask(holds), then.compute(frame), otherwise.compute(frame))
        sides = (np.flatnonzero(holds), then), (np.flatnonzero(~holds), otherwise)
        return columns.scatter([(rows, side.compute(frame.take(rows))) for rows, side in sides], len(frame))

    return computed(Column(field, compute), label_of(node, scope))


def coalesce(node: tree.Call, given: Sequence[Selection], can_fail: bool, scope: Scope) -> Selection:
    failures = scope.usage.failures
    for selection in given[:-1]:
        if selection.many and selection.constants is None:
            message = f"{selection.strands[0]} gives many values, as an array that is never null"
            raise scope.error(node, message, "pick one with [0], or write if(count(PATH) > 0, PATH, OTHER)")
    field, options = _alternatives(node, given, scope)
    at_once = not can_fail and failures == scope.usage.failures and not pa.types.is_nested(field.type)

    def compute(frame: Frame) -> pa.Array:
        if at_once and not pa.types.is_null(field.type):
            return pc.coalesce(*(option.compute(frame) for option in options))
        rows: Indexes = np.arange(len(frame))
        parts = []
        for option in options:
            values = option.compute(frame.take(rows))
            parts.append((rows, values))
            rows = rows[~View(values).not_null()]
        return columns.scatter(parts, len(frame))

    nullable = all(option.field.nullable for option in options)
    return computed(Column(field.with_nullable(nullable), compute), label_of(node, scope))


def _alternatives(node: tree.Call, given: Sequence[Selection], scope: Scope) -> tuple[pa.Field, list[Column]]:
    """The type that all the values take, and each as that type."""
    own = [read(selection, scope, node) for selection in given]
    if {kind_of(column.field) for column in own} - {"string", "null", None} and not widen(
        [c.field for c in own]
    ):
        # Beside a number or a date, text counts as what it holds.
        own = [
            operands.as_values(column, each.strands[0], node, scope) if each.constants is None else column
            for column, each in zip(own, given, strict=True)
        ]
    variables = [column.field for column, each in zip(own, given, strict=True) if each.constants is None]
    if variables and (wanted := widen(variables)) is not None:
        own = [constants.adapted(each, wanted) or column for column, each in zip(own, given, strict=True)]
    labelled = [
        Strand(column.field, str(each.strands[0]), None) for column, each in zip(own, given, strict=True)
    ]
    common = widen([column.field for column in own]) or item_type(labelled, scope, node)
    field = types.unplaced(common)
    field = holdings.with_constants(
        field, variables, [value for each in given for value in each.constants or ()]
    )
    return field, [converted(column, field, label_of(node, scope), scope) for column in own]


def converted(column: Column, target: pa.Field, label: str, scope: Scope) -> Column:
    scope.usage.failures += unify.can_fail(column.field, target)
    convert = partial(unify.convert, source=column.field, target=target)
    return column.then(target.with_nullable(column.field.nullable), convert, label)
