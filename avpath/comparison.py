"""Comparisons, which hold if some pair of values satisfies them, and truth tests."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from avpath import columns, constants, numbers, pairs, strands, tree, types
from avpath.columns import Mask
from avpath.errors import PathError
from avpath.items import Items, View
from avpath.pairs import Operator, kind_of
from avpath.partners import has_partner
from avpath.selection import Scope, Selection, Test, some_item, typed
from avpath.strands import Frame, Strand

_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
_GIVE_A_TYPE = "declare the parameter's `type`, or cast it with long(...) or boolean(...)"


def truth(selection: Selection, scope: Scope) -> Test:
    is_true = _computed_is_true if selection.is_computed else _stored_is_true
    return some_item([(strand, is_true) for strand in _values(selection, scope)])


def _stored_is_true(view: View) -> Mask:
    return columns.to_mask(view.gather()) if pa.types.is_boolean(view.array.type) else view.not_null()


def _computed_is_true(view: View) -> Mask:
    if numbers.is_number(view.array.type):
        return columns.to_mask(pc.greater(pc.abs(numbers.to_double(view.gather())), 0))
    if pa.types.is_string(view.array.type):
        return columns.to_mask(pc.not_equal(view.gather(), ""))
    return _stored_is_true(view)


def _values(selection: Selection, scope: Scope) -> list[Strand]:
    scope.need(*selection.strands)
    return [value for strand in selection.strands for value in strands.single_values(strand)]


def compare(node: tree.Comparison, left: Selection, right: Selection, scope: Scope) -> Test:
    how = Operator.of(node.operator)
    if not how.needs_text and _steadiness(left) > _steadiness(right):
        how, left, right = Operator.of(_MIRRORED.get(node.operator, node.operator)), right, left
    if how.kernel == "equal" and _is_null(right):
        scope.need(*left.strands)
        return some_item([(strand, partial(_null_test, how)) for strand in left.strands])
    lefts, rights = _values(left, scope), _values(right, scope)
    kinds = {kind_of(strand.field) for strand in _typed(lefts)}
    if kinds <= ({"boolean", "number"} if how.is_strict else {"boolean"}) and _untyped(right):
        message = f"{rights[0]} is text, which cannot be compared with {typed(_typed(lefts)[0])} like this"
        raise scope.error(node, message, _GIVE_A_TYPE)
    scope.spend(len(lefts) * len(rights), node)
    is_constant = right.constants is not None
    fitting = [pair for pair in product(lefts, rights) if _fits(how, *pair, is_constant)]
    if not any(one in _typed(lefts) and other in _typed(rights) for one, other in fitting):
        raise _misfit(node, how, _typed(lefts)[0], _typed(rights)[0], scope)
    if right.constants is None:
        return partial(_some_pair, how, fitting, right.is_of_record)
    return _against_constants(node, how, fitting, right.constants, scope)


def _untyped(selection: Selection) -> list[str]:
    return [value for value in selection.constants or () if isinstance(value, constants.Untyped)]


def check_truth(node: tree.Node, selection: Selection, scope: Scope) -> None:
    if any(value.lower() in ("true", "false") for value in _untyped(selection)):
        raise scope.error(node, f'{selection.strands[0]} is text, and even "false" is true', _GIVE_A_TYPE)


def _steadiness(selection: Selection) -> tuple[bool, bool, bool]:
    """The side that varies less goes on the right."""
    return _is_null(selection), selection.constants is not None, selection.is_of_record


def _is_null(selection: Selection) -> bool:
    return selection.constants == (None,) and not selection.many


def _null_test(how: Operator, view: View) -> Mask:
    return view.not_null() if how.negated else ~view.not_null()


def _typed(values: list[Strand]) -> list[Strand]:
    """Null fits everything, so it does not count where there are other types."""
    return [strand for strand in values if not pa.types.is_null(strand.field.type)] or values


def _fits(how: Operator, left: Strand, right: Strand, is_constant: bool) -> bool:
    if is_constant and _reads_as_moment(left.field, right.field):
        return not how.needs_text
    return pairs.fits(how, kind_of(left.field), kind_of(right.field))


def _reads_as_moment(field: pa.Field, constant: pa.Field) -> bool:
    """A constant text, date or time is read as the date or time that it meets."""
    return bool(pa.types.is_temporal(field.type)) and (
        pa.types.is_string(constant.type) or pa.types.is_temporal(constant.type)
    )


def _misfit(node: tree.Comparison, how: Operator, left: Strand, right: Strand, scope: Scope) -> PathError:
    if how.needs_text:
        culprit = right if kind_of(left.field) in ("string", "null") else left
        return scope.error(node, f"{node.operator} needs text, not {typed(culprit)}")
    if culprits := [strand for strand in (left, right) if kind_of(strand.field) is None]:
        is_nested = pa.types.is_nested(culprits[0].field.type)
        hint = "compare a value inside it, or ask whether it == null" if is_nested else None
        return scope.error(node, f"{typed(culprits[0])} cannot be compared", hint)
    return scope.error(node, f"{typed(left)} cannot be compared with {typed(right)}", "cast one of them")


def _against_constants(
    node: tree.Node,
    how: Operator,
    fitting: Sequence[tuple[Strand, Strand]],
    values: Sequence[Any],
    scope: Scope,
) -> Test:
    by_type: dict[pa.Field, list[Any]] = {}
    for value in values:
        by_type.setdefault(constants.field_of(value), []).append(value)
    tests, errors = [], []
    for strand, constant in fitting:
        try:
            own = by_type.get(constant.field, [])
            tests.append((strand, _constant_test(how, strand.field, constant.field, own)))
        except ValueError:
            message = f"{constant} is not a value that {typed(strand)} can be compared with"
            errors.append(scope.error(node, message, f"write it like {_iso_example(strand.field)}"))
    if errors and all(pa.types.is_null(strand.field.type) for strand, _ in tests):
        raise errors[0]
    return some_item(tests)


def _iso_example(field: pa.Field) -> str:
    examples = {"date": "2024-01-31", "time": "09:30:00", "local_timestamp": "2024-01-31T09:30:00"}
    return f'"{examples.get(types.describe(field), "2024-01-31T09:30:00Z")}"'


def _constant_test(
    how: Operator, field: pa.Field, constant: pa.Field, values: Sequence[Any]
) -> Callable[[View], Mask]:
    """The test for items against constants that are all of one type."""
    targets: dict[pairs.Prepare, list[Any]] = {}
    if not pairs.never_match(how, kind_of(field), kind_of(constant)):
        for prepare, target in filter(None, (pairs.against(how, field, value) for value in values)):
            targets.setdefault(prepare, []).append(target)
    all_can_match = sum(map(len, targets.values())) == len(values)
    all_the_same = all_can_match and len({target for own in targets.values() for target in own}) == 1

    def test(view: View) -> Mask:
        if not values:
            return np.zeros(len(view), bool)
        if how.kernel == "equal" and values[0] is None:
            return _null_test(how, view)
        found = np.zeros(len(view), bool)
        if how.negated and not all_the_same:
            return ~found  # every item differs from one of them
        for prepare, own in targets.items():
            found |= pairs.matches_any(how, prepare, view.gather(), own)
        return ~found if how.negated else found

    return test


def _some_pair(
    how: Operator, fitting: Sequence[tuple[Strand, Strand]], by_record: bool, frame: Frame
) -> Mask:
    """With `by_record`, the right side is the same for all the rows of a record, and is found only once."""
    right_frame, right_rows = frame.once(Frame.by_record) if by_record else (frame, None)
    found = np.zeros(len(frame), bool)
    for left, right in fitting:
        lefts, rights = frame.items(left), right_frame.items(right)
        can_match = not pairs.never_match(how, kind_of(left.field), kind_of(right.field))
        rows = lefts.rows if right_rows is None else right_rows[lefts.owners()]
        holds = has_partner(how, Items(lefts.view, rows), rights, can_match)
        found |= lefts.rows_with(holds, len(frame))
    return found
