"""Refuses a JSONPath where avpath's step would select other values than RFC 9535 does."""

from itertools import filterfalse

import pyarrow as pa

from avpath import types
from avpath.arrow import shapes
from avpath.evaluation import strands
from avpath.evaluation.selection import Scope, Selection, typed
from avpath.syntax import tree


def check_step(step: tree.Node, selection: Selection, scope: Scope) -> None:
    for strand in selection.strands:
        if isinstance(step, tree.Descent) and step.name is None and _has_containers_below(strand.field):
            message = "in JSONPath, ..* selects objects and arrays too, which have no common type"
            raise scope.error(step, message, "leave out the $: avpath's ..* gives every single value")
        is_by_place = isinstance(step, tree.Children | tree.Index | tree.Slice)
        if is_by_place and _has_objects_beside_arrays(strand.field):
            message = f"{typed(strand)} holds arrays, and objects that are not like their elements"
            raise scope.error(step, message, "write it in avpath: [*] takes the elements, and .* the fields")
    if isinstance(step, tree.Index | tree.Slice):
        _check_position(step, selection, scope)


def _check_position(step: tree.Node, selection: Selection, scope: Scope) -> None:
    first = selection.strands[0]
    has_arrays = any(map(strands.has_elements, selection.strands))
    is_unknown = all(pa.types.is_null(strand.field.type) for strand in selection.strands)
    if isinstance(selection.after, tree.Predicate):
        if has_arrays or (isinstance(step, tree.Slice) and step.step != 1):
            hint = "in avpath, {...}[0] is the first match, and map(PATH, .[0]) the first element of each"
            raise scope.error(step, "this may count the matches, or inside each of them", hint)
    elif selection.many and not has_arrays and not is_unknown:
        hint = "to count across all the values, write the path in avpath"
        raise scope.error(step, f"{typed(first)} is not an array", hint)


def _has_containers_below(field: pa.Field) -> bool:
    holders = filterfalse(shapes.is_scalar, shapes.alternatives(field))
    return not all(shapes.is_scalar(value) for holder in holders for value in shapes.values_of(holder))


def _has_objects_beside_arrays(field: pa.Field) -> bool:
    return (
        types.is_union(field)
        and shapes.has_array(field)
        and any(map(shapes.has_fields, shapes.strays(field)))
    )


def check_comparison(node: tree.Comparison, left: Selection, right: Selection, scope: Scope) -> None:
    """JSONPath compares arrays and objects whole, where avpath looks for some pair of values in them."""
    if right.constants == (None,):
        return
    containers = [
        next((strand for strand in side.strands if not shapes.is_scalar(strand.field)), None)
        for side in (left, right)
    ]
    if (all if node.operator != "!==" else any)(containers):
        message = f"{typed(next(filter(None, containers)))} cannot be compared as a whole"
        raise scope.error(node, message, "compare a value inside it, or use to_json(...) in avpath")
