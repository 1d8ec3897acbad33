"""`+ - * / %`: exact on integers and decimals, otherwise on doubles."""

import decimal
from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from avpath import types
from avpath.arrow import columns, numbers
from avpath.evaluation import constants, operands, strands
from avpath.evaluation.selection import Column, Scope, Selection, computed, read, typed
from avpath.evaluation.strands import Frame
from avpath.functions import readings
from avpath.syntax import tree
from avpath.values import from_python

Kernel = Callable[[pa.Array, pa.Array], pa.Array]

_KERNELS = {"+": "add", "-": "subtract", "*": "multiply", "/": "divide"}


def negate(node: tree.Unary, operand: Selection, scope: Scope) -> Selection:
    value = operand.constants[0] if operand.constants and not operand.many else None
    if type(value) is int or isinstance(value, decimal.Decimal):
        return constants.constant(value.copy_negate() if isinstance(value, decimal.Decimal) else -value)
    column = _operand(node, node.operand, operand, scope)
    if pa.types.is_integer(column.field.type):
        difference = tree.Arithmetic(node.position, "-", tree.Literal(node.position, 0), node.operand)
        return calculate(difference, constants.constant(0), operand, scope)
    field = pa.field("", column.field.type, column.field.nullable)
    return computed(column.then(field, pc.negate), f"-{operand.strands[0]}")


def calculate(node: tree.Arithmetic, left: Selection, right: Selection, scope: Scope) -> Selection:
    sign = node.operator
    one, other = _operand(node, node.left, left, scope), _operand(node, node.right, right, scope)
    if sign in "+-*" and any(pa.types.is_decimal(side.field.type) for side in (one, other)):
        one, other = constants.as_decimal(left) or one, constants.as_decimal(right) or other
    kind, kernel, can_fail = _plan(sign, one.field.type, other.field.type)
    scope.usage.failures += can_fail
    may_divide_by_zero = sign in "/%" and not (right.constants and right.constants[0])
    field = pa.field("", kind, one.field.nullable or other.field.nullable or may_divide_by_zero)

    def compute(frame: Frame) -> pa.Array:
        operands = one.compute(frame), other.compute(frame)
        with frame.blaming(label=scope.text):
            return kernel(*operands)

    return computed(Column(field, compute), f"the result of {sign}")


def _operand(node: tree.Unary | tree.Binary, written: tree.Node, operand: Selection, scope: Scope) -> Column:
    first = operand.strands[0]
    if operand.many or types.is_array(first.field):
        hint = "pick one with [0], add them up with sum(...), or go through them with map(...)"
        raise scope.error(written, f"{node.operator} needs one number, but {first} has many values", hint)
    operand = as_one_kind(operand)
    column = read(operand, scope, written)
    if operand.constants is None:
        column = operands.as_values(column, first, written, scope)
    if pa.types.is_null(column.field.type):
        return Column(pa.field("", pa.int64()), lambda frame: pa.nulls(len(frame), pa.int64()))
    if numbers.is_number(column.field.type):
        return column
    if types.is_union(first.field):
        with operands.asking(first, written, scope):
            readings.ask(readings.union_question(first.field, f"{node.operator} needs numbers"))
    advice = constants.text_parameter_hint(written, operand) or _cast_hint(node.operator, first.field)
    raise scope.error(written, f"{node.operator} needs numbers, not {typed(first)}", advice)


def as_one_kind(operand: Selection) -> Selection:
    """A union of numbers by its branches, which are read as their common type."""
    if operand.many or not _is_union_of_numbers(operand.strands[0].field):
        return operand
    return Selection([part for union in operand.strands for part in strands.branches(union, lambda _: True)])


def _is_union_of_numbers(field: pa.Field) -> bool:
    return types.is_union(field) and all(numbers.is_number(branch.type) for branch in types.branches(field))


def _cast_hint(sign: str, field: pa.Field) -> str | None:
    if not pa.types.is_string(field.type):
        return None
    return "cast it with long(...) or double(...)" + ("; concat(...) joins text" if sign == "+" else "")


def _plan(sign: str, left: pa.DataType, right: pa.DataType) -> tuple[pa.DataType, Kernel, bool]:
    """The result's type, the kernel, and whether that can fail."""
    if pa.types.is_integer(left) and pa.types.is_integer(right) and sign != "/":
        if sign == "%":
            return pa.int64(), _remainder, False
        return pa.int64(), partial(_on_integers, sign), 64 in (left.bit_width, right.bit_width)
    if not (numbers.is_exact(left) and numbers.is_exact(right)) or sign in "/%":
        return pa.float64(), partial(_on_doubles, sign), False
    (left_whole, left_scale), (right_whole, right_scale) = numbers.digits(left), numbers.digits(right)
    if sign == "*":
        whole, scale = left_whole + right_whole + 1, left_scale + right_scale
    else:
        whole, scale = max(left_whole, right_whole) + 1, max(left_scale, right_scale)
    if (kind := numbers.decimal_with(whole, scale)) is not None:
        return kind, partial(_on_decimals, sign, kind), False
    kind = pa.decimal256(numbers.MAX_DECIMAL_DIGITS, min(scale, numbers.MAX_DECIMAL_DIGITS))
    return kind, partial(_on_long_decimals, sign, kind), True


def _on_integers(sign: str, left: pa.Array, right: pa.Array) -> pa.Array:
    left, right = left.cast(pa.int64()), right.cast(pa.int64())
    try:
        return pc.call_function(f"{_KERNELS[sign]}_checked", [left, right])
    except pa.ArrowInvalid:
        wide = pa.decimal256(39)
        wrapped = pc.call_function(_KERNELS[sign], [left, right]).cast(wide)
        overflows = columns.to_mask(pc.not_equal(_on_decimals(sign, wide, left, right), wrapped))
        columns.refuse(overflows, f"{{}} {sign} {{}} does not fit in 64 bits", left, right)
        raise


def _on_decimals(sign: str, kind: pa.DataType, left: pa.Array, right: pa.Array) -> pa.Array:
    def widened(array: pa.Array) -> pa.Array:
        whole, scale = numbers.digits(array.type)
        return array.cast((pa.decimal128 if kind.bit_width == 128 else pa.decimal256)(whole + scale, scale))

    return pc.call_function(_KERNELS[sign], [widened(left), widened(right)]).cast(kind)


def _on_long_decimals(sign: str, kind: pa.DataType, left: pa.Array, right: pa.Array) -> pa.Array:
    """For types whose result could pass the longest decimal, which Arrow refuses whatever the values."""
    operation = getattr(decimal.Context(prec=2 * numbers.MAX_DECIMAL_DIGITS + 1), _KERNELS[sign])
    operands = zip(left.to_pylist(), right.to_pylist(), strict=True)
    return from_python((None if None in pair else operation(*pair) for pair in operands), pa.field("", kind))


def _on_doubles(sign: str, left: pa.Array, right: pa.Array) -> pa.Array:
    left, right = numbers.to_double(left), numbers.to_double(right)
    if sign == "%":
        return _remainder(left, right)
    if sign == "/":
        right = columns.only_where(right, columns.to_mask(pc.not_equal(right, 0.0)))
    return pc.call_function(_KERNELS[sign], [left, right])


def _remainder(left: pa.Array, right: pa.Array) -> pa.Array:
    if pa.types.is_integer(left.type):
        left, right = left.cast(pa.int64()), right.cast(pa.int64())
    dividends, divisors = left.fill_null(0).to_numpy(), right.fill_null(0).to_numpy()
    defined = divisors != 0
    # Dividing the lowest long by -1 would overflow, and 1 leaves the same remainders.
    with np.errstate(invalid="ignore"):
        remainders = np.fmod(dividends, np.where(defined & (divisors != -1), divisors, 1))
    return columns.only_where(pa.array(remainders), columns.both(defined, columns.validity(left)))
