"""The keys by which the items of each row are ordered, or told apart."""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa

from avpath import types
from avpath.arrow.columns import Indexes
from avpath.arrow.keys import equality_key
from avpath.arrow.wording import shown
from avpath.evaluation import arithmetic, operands
from avpath.evaluation.selection import Column, Scope, Selection, read, typed
from avpath.functions import readings
from avpath.syntax import tree
from avpath.unification.unions import Converted

_DIRECTIONS = {"ascending": False, "asc": False, "descending": True, "desc": True}


def _as_held(
    node: tree.Node, key: Selection, scope: Scope, reading_for: Callable[[pa.Field], Converted | None]
) -> Column:
    if key.constants is not None:
        hint = "write a path, such as .id, with no quotes of its own"
        raise scope.error(node, f"{key.strands[0]} is the same for every item", hint)
    column = read(key, scope, node)
    with operands.asking(key.strands[0], node, scope):
        return operands.applied(reading_for(column.field), column, key.strands[0], scope)


def ordered(node: tree.Node, key: Selection, scope: Scope) -> Column:
    first = key.strands[0]
    column = _as_held(node, arithmetic.as_one_kind(key), scope, readings.for_order)
    if types.is_union(column.field):
        with operands.asking(first, node, scope):
            readings.ask(readings.union_question(column.field, "an order needs one kind of value"))
    if pa.types.is_nested(column.field.type):
        found = f"{first} has many" if key.many else f"not {typed(first)}"
        hint = "pick one value; sort_by takes several keys, as in sort_by(.lines, .sku, .qty)"
        raise scope.error(node, f"an order needs one value for each item, {found}", hint)
    return column


def equal(node: tree.Node, key: Selection, scope: Scope) -> Column:
    column = _as_held(node, arithmetic.as_one_kind(key), scope, readings.for_equality)
    return column.then(column.field, lambda values: equality_key(values, column.field))


def descends(word: object, node: tree.Node, scope: Scope) -> bool:
    if (direction := _DIRECTIONS.get(str(word).lower())) is None:
        hint = 'write "ascending" or "descending", or another key, such as .id'
        raise scope.error(node, f"{shown(word)} is not known as an order", hint)
    return direction


def groups(rows: Indexes, keys: Sequence[pa.Array]) -> tuple[Indexes, Indexes]:
    """Each item's group, numbered as they first occur; and the first item of each. No group spans rows."""
    numbers = rows
    for key in keys:
        numbers = _codes(pa.array(numbers.astype(np.int64) << 32 | _codes(key)))
    return numbers, np.flatnonzero(np.diff(np.maximum.accumulate(numbers), prepend=-1))


def _codes(values: pa.Array) -> Indexes:
    codes: Indexes = values.dictionary_encode(null_encoding="encode").indices.to_numpy()
    return codes
