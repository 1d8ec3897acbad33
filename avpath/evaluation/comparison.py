"""Comparisons, which hold if some pair of values satisfies them, and truth tests."""

from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from avpath import types
from avpath.arrow import columns, numbers
from avpath.arrow.columns import Mask
from avpath.arrow.holdings import holding_of, is_answered
from avpath.arrow.items import Items, View
from avpath.arrow.wording import shown
from avpath.errors import PathError
from avpath.evaluation import constants, operands, pairs, strands
from avpath.evaluation.any_pair import some_pair_holds
from avpath.evaluation.pairs import Operator, kind_of
from avpath.evaluation.selection import Scope, Selection, Test, some_item, typed
from avpath.evaluation.strands import Frame, Strand
from avpath.functions import readings
from avpath.syntax import tree
from avpath.unification.unions import Converted

_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
_INSTEAD_OF_BARE = {
    "number": ("0", "{} != 0, or {} != null to ask whether it is there"),
    "string": ('"" or "false"', "length({}) > 0, or {} != null to ask whether it is there"),
}
_FROM_EPOCH = 'convert the number, as in from_epoch({}, "seconds")'
_GIVE_A_TYPE = "declare the parameter's `type`, or cast it with long(...) or boolean(...)"


def truth(selection: Selection, scope: Scope, reads_text: bool = True) -> Test:
    """With `reads_text`, text that holds booleans counts as those."""
    is_true = _computed_is_true if selection.is_computed else _stored_is_true
    values = _values(selection, scope)
    is_stored = not (selection.is_computed or isinstance(selection.after, tree.Predicate))
    if is_stored and reads_text and scope.in_braces and is_answered():
        values = [operands.through(_without_zeros(strand), strand, scope) for strand in values]
    return some_item([(_as_flags(strand, scope) if reads_text else strand, is_true) for strand in values])


def check_truth(node: tree.Node, selection: Selection, scope: Scope) -> None:
    if any(value.lower() in ("true", "false") for value in _untyped(selection)):
        raise scope.error(node, f'{selection.strands[0]} is text, and even "false" is true', _GIVE_A_TYPE)
    if not scope.in_braces and _is_bare(node, selection):
        for strand in (_as_flags(value, scope) for value in _values(selection, scope)):
            if (kind := kind_of(strand.field)) in _INSTEAD_OF_BARE:
                message = f"{typed(strand)} is no condition: even {_INSTEAD_OF_BARE[kind][0]} would be true"
                example = _INSTEAD_OF_BARE["number" if holding_of(strand.field).kind == "number" else kind][1]
                raise scope.error(node, message, f"compare it, as in {example.replace('{}', str(strand))}")


def _without_zeros(strand: Strand) -> Converted | None:
    """The language takes a stored 0 as true, and whoever stored it as a flag meant false."""
    is_number = kind_of(strand.field) == "number"
    if not is_number and holding_of(strand.field).kind != "number":
        return None

    def checked(values: pa.Array) -> pa.Array:
        is_zero = pc.equal(numbers.to_double(values), 0) if is_number else pc.equal(values, "0")
        reason = (
            "{} would count as true; compare it with `!= 0`, or with `!= null` to ask whether it is there"
        )
        columns.refuse(columns.to_mask(is_zero), reason, values)
        return values

    return Converted(strand.field, checked)


def _as_flags(strand: Strand, scope: Scope) -> Strand:
    holding = holding_of(strand.field)
    if holding.kind == "boolean" or (holding.kind == "missing" and operands.is_branch(strand)):
        return operands.through(readings.reading(holding), strand, scope)
    return strand


def _is_bare(node: tree.Node, selection: Selection) -> bool:
    """A path that ends in a predicate, or at an array of text, asks whether there is anything."""
    if not isinstance(node, tree.Path) or isinstance(selection.after, tree.Predicate):
        return False
    fields = [strand.field for strand in selection.strands]
    return not all(types.is_array(field) and pa.types.is_string(types.member(field).type) for field in fields)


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
        present = (operands.through(_presence(strand), strand, scope) for strand in left.strands)
        return some_item([(strand, partial(_null_test, how)) for strand in present])
    lefts, rights = _values(left, scope), _values(right, scope)
    kinds = {kind_of(strand.field) for strand in _typed(lefts)}
    if kinds <= ({"boolean", "number"} if how.is_strict else {"boolean"}) and _untyped(right):
        message = f"{rights[0]} is text, which cannot be compared with {typed(_typed(lefts)[0])} like this"
        raise scope.error(node, message, _GIVE_A_TYPE)
    scope.spend(len(lefts) * len(rights), node)
    is_constant = right.constants is not None
    operands.check_words(lefts, rights, node, scope)
    fitting, misfits = [], []
    typed_lefts, typed_rights = _typed(lefts), _typed(rights)
    has_typed_pair = False
    for one, other in product(lefts, rights):
        is_text_constant = is_constant and kind_of(other.field) == "string"
        pair = (one, other) if is_text_constant else operands.aligned(how, one, other, node, scope)
        is_typed = one in typed_lefts and other in typed_rights
        if _fits(how, *pair, is_constant):
            fitting.append(pair)
            has_typed_pair |= is_typed
        elif is_typed:
            misfits.append(pair)
    if not has_typed_pair:
        raise _misfit(node, how, *misfits[0], scope)
    if right.constants is None:
        test: Test = partial(_some_pair, how, fitting, right.is_of_record)
    else:
        test = _against_constants(node, how, fitting, right.constants, scope)
    # A constant text has been judged already.
    turned = (pair[::-1] for pair in fitting if not is_constant or kind_of(pair[1].field) != "string")
    is_plain = len(kinds) == len({kind_of(strand.field) for strand in typed_rights}) == 1
    for one, other in (*fitting, *turned):
        test = _asking_first(how, one, other, is_plain, test, scope)
    return test


def _presence(strand: Strand) -> Converted | None:
    return None if types.is_array(strand.field) else readings.for_presence(strand.field)


def _asking_first(
    how: Operator, one: Strand, other: Strand, is_plain: bool, test: Test, scope: Scope
) -> Test:
    """`test`, which first refuses the values of `one` for which the comparison with `other` has no answer.

    `is_plain` tells that each side has values of one kind. Among several kinds, `== true` picks out one.
    """
    fits: Callable[[pa.Array], Mask]
    meets: Callable[[View], Mask]
    kinds = kind_of(one.field), kind_of(other.field)
    if how.is_ordering and kinds in (("string", "number"), ("string", "boolean")):
        fits, meets = pairs.is_numeral, View.not_null
        reason = "{} is not a number, so it has no order among numbers; try_double(...) makes it null"
    elif kinds == ("number", "boolean") and how.kernel == "equal" and not how.is_strict and is_plain:
        fits, meets = _is_zero_or_one, _stored_is_true  # in some databases true is -1, and in C any but 0
        reason = "{} is neither 0 nor 1, so it may or may not be true; compare it with `!= 0` or `== 1`"
    else:
        return test
    scope.usage.failures += 1

    def checking(frame: Frame) -> Mask:
        own, others = frame.items(one), frame.items(other)
        is_met = others.rows_with(meets(others.view), len(frame))[own.owners()]
        values = own.view.gather()
        with frame.blaming(own, one):
            columns.refuse(is_met & own.view.not_null() & ~fits(values), reason, values)
        return test(frame)

    return checking


def _is_zero_or_one(values: pa.Array) -> Mask:
    return np.isin(numbers.to_double(values).to_numpy(zero_copy_only=False), [0, 1])


def _untyped(selection: Selection) -> list[str]:
    return [value for value in selection.constants or () if isinstance(value, constants.Untyped)]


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
        own: Sequence[Any] = by_type.get(constant.field, [])
        field = constant.field
        if kind_of(strand.field) == kind_of(field) == "string":
            strand, own = operands.against_text(how, strand, own, node, scope)
            field = strand.field if kind_of(strand.field) == "number" else field
        if error := _never_meant(node, how, strand, own, scope):
            errors.append(error)
            continue
        try:
            tests.append((strand, _constant_test(how, strand.field, field, own)))
        except ValueError:
            message = f"{constant} is not a value that {typed(strand)} can be compared with"
            errors.append(scope.error(node, message, f"write it like {_iso_example(strand.field)}"))
    if errors and all(pa.types.is_null(strand.field.type) for strand, _ in tests):
        raise errors[0]
    return some_item(tests)


def _never_meant(
    node: tree.Node, how: Operator, strand: Strand, values: Sequence[Any], scope: Scope
) -> PathError | None:
    """The error for a constant that would quietly match all values or none."""
    kind = kind_of(strand.field)
    for value in values:
        if kind == "number" and isinstance(value, str) and pairs.is_iso_date(value):
            hint = f'{_FROM_EPOCH.format(strand)}, or with date({strand}, "yyyyMMdd")'
            return scope.error(node, f"{typed(strand)} is a number, and {shown(value)} is a date", hint)
        if kind == "number" and str(value).lower() in ("true", "false") and isinstance(value, str):
            return scope.error(node, f"{typed(strand)} never equals {shown(value)}", "compare it with 1 or 0")
        if kind in ("number", "boolean") and isinstance(value, str) and how.is_ordering:
            if not pairs.is_numeral(pa.array([value]))[0]:
                return scope.error(node, f"{typed(strand)} has no order with the text {shown(value)}")
        elif type(value) in (int, Decimal) and _is_in_another_unit(value, strand.field.type):
            message = f"{typed(strand)} is not counted in the unit that {value} seems to be in"
            hint = f"{_FROM_EPOCH.format(value)}, or write it like {_iso_example(strand.field)}"
            return scope.error(node, message, hint)
    return None


def _is_in_another_unit(number: int | Decimal, kind: pa.DataType) -> bool:
    """Whether, as the stored integer, a large number falls just after 1970 or thousands of years on."""
    if pa.types.is_date(kind):
        return number >= 10**7
    if not pa.types.is_timestamp(kind) or number < 10**7:
        return False
    return bool(not 10**8 <= number / 10 ** types.UNIT_DIGITS[kind.unit] < 10**12)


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
    right_frame, right_rows = frame.by_record() if by_record else (frame, None)
    found = np.zeros(len(frame), bool)
    for left, right in fitting:
        lefts, rights = frame.items(left), right_frame.items(right)
        can_match = not pairs.never_match(how, kind_of(left.field), kind_of(right.field))
        rows = lefts.rows if right_rows is None else right_rows[lefts.owners()]
        holds = some_pair_holds(how, Items(lefts.view, rows), rights, can_match)
        found |= lefts.rows_with(holds, len(frame))
    return found
