"""Calls of declared functions, which reach into arrays and unions where they are elementwise."""

import inspect
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
from msgspec import Struct

from avpath import functions, types
from avpath.arrow import columns
from avpath.arrow.columns import Indexes
from avpath.arrow.holdings import holding_of
from avpath.arrow.items import View
from avpath.errors import PathTypeError, UnknownFunctionError
from avpath.evaluation import operands
from avpath.evaluation.selection import Column, Scope, Selection, computed, read
from avpath.evaluation.strands import Frame
from avpath.functions import derivations, held_arguments, readings
from avpath.functions.declaration import Argument, ArgumentError, Function
from avpath.functions.synonyms import ADVICE, suggestion
from avpath.syntax import tree
from avpath.unification import unify

Inputs = dict[int, pa.Array]  # by argument number


class _Bound(Struct, frozen=True):
    field: pa.Field
    inputs: frozenset[int]
    kernel: Callable[[Inputs], pa.Array]
    can_fail: bool


def function_of(node: tree.Call, scope: Scope) -> Function:
    """The function that is called, if it takes that many arguments."""
    function = functions.find(node.name)
    if function is None:
        hint = ADVICE.get(node.name.lower()) or suggestion(node.name, functions.names())
        if types.is_record(scope.subject.field) and node.name in scope.subject.field.type.names:
            hint = f'to look into the field, write .{node.name}("key")'
        hint = hint or "the function reference lists them all"
        raise scope.error(node, f"there is no function {node.name}", hint, UnknownFunctionError)
    signature = inspect.signature(function.bind)
    try:
        signature.bind(*node.arguments)
    except TypeError:
        count = len(node.arguments)
        usage = ", ".join(map(_shown_parameter, signature.parameters.values()))
        message = f"{node.name} does not take {count} argument{'' if count == 1 else 's'}"
        raise scope.error(node, message, f"write {node.name}({usage})") from None
    return function


def _shown_parameter(parameter: inspect.Parameter) -> str:
    if parameter.kind is parameter.VAR_POSITIONAL:
        return f"{parameter.name}..."
    return parameter.name if parameter.default is parameter.empty else f"[{parameter.name}]"


def label_of(node: tree.Call, scope: Scope) -> str:
    return scope.text[node.position : node.end]


def call(node: tree.Call, function: Function, given: Sequence[Selection], scope: Scope) -> Selection:
    values = [
        read(selection, scope, written) for selection, written in zip(given, node.arguments, strict=True)
    ]
    bound = _bind_reading_text(node, function, given, values, scope)
    scope.usage.failures += bound.can_fail
    label = label_of(node, scope)

    def compute(frame: Frame) -> pa.Array:
        inputs = {number: values[number].compute(frame) for number in sorted(bound.inputs)}
        with frame.blaming(label=label):
            result = bound.kernel(inputs)
        # A function without inputs cannot know the length, and gives its one value.
        return result if inputs else columns.take(result, np.zeros(len(frame), np.int32))

    field = types.unplaced(bound.field)
    field = derivations.traced(function.name, list(map(_argument, given, values)), field)
    return computed(Column(field, compute), label)


def _bind_reading_text(
    node: tree.Call, function: Function, given: Sequence[Selection], values: list[Column], scope: Scope
) -> _Bound:
    """Replaces those of `values` that are text by what it holds, where the function needs that."""
    arguments = list(map(_argument, given, values))
    labels = [scope.text[start:end] for start, end in node.spans]
    with operands.asking(labels[0] if labels else "", node, scope, f", so {function.name} rejects them all"):
        patterns = held_arguments.patterns_for(function.name, arguments)
    for number, label in enumerate(labels):
        with operands.asking(label, node, scope):
            reading = held_arguments.reading_for(function.name, number, arguments)
        values[number] = operands.applied(reading, values[number], label, scope)
    errors: dict[int, PathTypeError] = {}
    while True:
        try:
            with operands.asking(labels[0] if labels else "", node, scope):
                return _bind(node, function, [*map(_argument, given, values), *patterns], scope)
        except PathTypeError as error:
            number = next((at for at, span in enumerate(node.spans) if span[0] == error.position), -1)
            if number < 0 or number in errors:
                raise errors.get(number, error) from None
            errors[number], before = error, values[number]
        values[number] = operands.as_values(before, labels[number], node, scope)
        if values[number] is before and holding_of(before.field).seen:
            with operands.asking(labels[number], node, scope):
                readings.ask(readings.union_question(before.field, errors[number].message))


def _argument(selection: Selection, column: Column) -> Argument:
    if selection.constants is None:
        return Argument(column.field)
    return Argument(
        column.field, True, list(selection.constants) if selection.many else selection.constants[0]
    )


def _bind(node: tree.Call, function: Function, arguments: Sequence[Argument], scope: Scope) -> _Bound:
    def bind_to(first: pa.Field) -> _Bound:
        return _bind(node, function, [Argument(first), *arguments[1:]], scope)

    if function.elementwise and arguments:
        first = arguments[0].field
        if types.is_array(first):
            return _over_elements(first, bind_to(types.member(first)))
        if types.is_union(first):
            return _over_branches(
                first, [bind_to(each.with_nullable(False)) for each in types.branches(first)]
            )
    number_of = {id(argument): number for number, argument in enumerate(arguments)}
    try:
        bound = function.bind(*arguments)
    except ArgumentError as error:
        number = number_of.get(id(error.argument))
        place = node if number is None else tree.Node(node.spans[number][0])
        raise scope.error(place, error.message, error.hint) from None
    if bound.is_always_null and _may_give_arrays(function, arguments[0]):
        return _Bound(pa.field("", pa.null()), frozenset(), lambda _: pa.nulls(1), False)
    used = [number_of[id(argument)] for argument in bound.inputs]
    return _Bound(
        bound.field, frozenset(used), lambda inputs: bound.kernel(*map(inputs.get, used)), bound.can_fail
    )


def _may_give_arrays(function: Function, first: Argument) -> bool:
    """A field that is always null may hold arrays on another day. A cast says what it holds."""
    is_unknown = pa.types.is_null(first.field.type) and not first.is_constant
    return is_unknown and function.elementwise and not function.names_type


def _with_first(first: pa.Array, inputs: Inputs, rows: Indexes, inner: _Bound) -> pa.Array:
    """`inner` on new first arguments, with the other inputs of their `rows`."""
    others = {number: columns.take(inputs[number], rows) for number in inner.inputs - {0}}
    result = inner.kernel({0: first, **others})
    return result if inner.inputs else columns.take(result, np.zeros(len(first), np.int32))


def _over_elements(array: pa.Field, inner: _Bound) -> _Bound:
    field = pa.field("", pa.list_(inner.field.with_name("item")), array.nullable)

    def kernel(inputs: Inputs) -> pa.Array:
        return columns.map_members(
            inputs[0], field.type, lambda members, rows: _with_first(members, inputs, rows, inner)
        )

    return _Bound(field, inner.inputs | {0}, kernel, inner.can_fail)


def _over_branches(union: pa.Field, inners: Sequence[_Bound]) -> _Bound:
    """The results are unified if they can be, and else stay a union."""
    results = [inner.field for inner in inners]
    unified = unify.unify(results)
    names = [branch.name for branch in types.branches(union)]
    field = (
        types.union_field("", list(map(pa.Field.with_name, results, names))) if unified is None else unified
    )
    targets = results if unified is None else [unified] * len(results)

    def kernel(inputs: Inputs) -> pa.Array:
        tags = View(inputs[0]).tags()
        parts = []
        for tag, (inner, target) in enumerate(zip(inners, targets, strict=True)):
            rows = np.flatnonzero(tags == tag)
            with columns.blaming(rows):
                result = _with_first(columns.take(inputs[0].field(tag + 1), rows), inputs, rows, inner)
                parts.append((rows, unify.convert(result, inner.field, target)))
        if unified is not None:
            return columns.scatter(parts, len(tags))
        branches = [columns.scatter([part], len(tags)) for part in parts]
        present = np.any([View(branch).not_null() for branch in branches], axis=0)
        return columns.union_of(field.type, tags, branches, present)

    can_fail = any(inner.can_fail for inner in inners) or any(map(unify.can_fail, results, targets))
    used = frozenset({0}).union(*(inner.inputs for inner in inners))
    nullable = union.nullable or any(result.nullable for result in results)
    return _Bound(field.with_nullable(nullable), used, kernel, can_fail)
