"""From the syntax tree to a typed selection that can be evaluated."""

import pyarrow as pa
from msgspec.structs import replace

from avpath import types
from avpath.arrow import columns, shapes
from avpath.arrow.items import ALL, Items, View
from avpath.arrow.wording import shown
from avpath.errors import BadValuesError, PathError, PathTypeError
from avpath.evaluation import (
    arithmetic,
    calls,
    choices,
    comparison,
    constants,
    elements,
    names,
    operands,
    positions,
    standard,
    strands,
)
from avpath.evaluation.selection import (
    Column,
    Scope,
    Selection,
    Test,
    boolean,
    by_record,
    computed,
    read,
    unmixed,
)
from avpath.evaluation.strands import Frame, Strand
from avpath.functions.declaration import Function
from avpath.syntax import tree
from avpath.unification import unions

_FARTHEST_POSITION = 2**30  # past any array, and safe to add to Arrow's 32-bit offsets


def select(node: tree.Node, scope: Scope) -> Selection:
    scope.spend(1, node)
    match node:
        case tree.Path(start=start):
            found = _follow(node, select(start, scope) if start else Selection([scope.subject]), scope)
            return replace(found, is_of_record=_is_of_record(node, scope))
        case tree.Literal(value=value):
            return constants.constant(value)
        case tree.Parameter(name=name) if name in scope.named:
            return Selection([scope.named[name]])
        case tree.Parameter():
            return constants.parameter(node, scope)
        case tree.Call():
            result = _call(node, scope)
            if not _is_of_record(node, scope):
                return result
            if node.name in elements.FUNCTIONS:  # reading it here would read every field of its items
                return replace(result, is_of_record=True)
            column = read(replace(result, is_of_record=True), scope, node)
            return replace(computed(column, str(result.strands[0])), is_of_record=True)
        case tree.Arithmetic(left=left, right=right):
            return arithmetic.calculate(node, select(left, scope), select(right, scope), scope)
        case tree.Unary(operator="-", operand=operand):
            return arithmetic.negate(node, select(operand, scope), scope)
        case tree.Embedded():
            return _embedded(node, scope)
        case tree.Record():
            return _record(node, scope)
        case tree.Naming():
            hint = f"an item is named after the first argument of {', '.join(elements.FUNCTIONS)}"
            raise scope.error(node, "there is no item here to name", hint)
    return boolean(condition(node, scope))


def _embedded(node: tree.Embedded, scope: Scope) -> Selection:
    try:
        return select(node.body, replace(scope, text=node.text))
    except PathError as error:
        error.keys = node.keys
        raise


def _record(node: tree.Record, scope: Scope) -> Selection:
    values, errors = [], []
    for value in node.values:
        try:
            values.append(read(select(value, scope), scope, value))
        except PathError as error:
            errors += [error, *error.others]
    if errors:
        errors[0].others = errors[1:]
        raise errors[0]
    kind = pa.struct([value.field.with_name(name) for name, value in zip(node.names, values, strict=True)])

    def compute(frame: Frame) -> pa.Array:
        return columns.struct_of(kind, [value.compute(frame) for value in values], len(frame))

    return computed(Column(pa.field("", kind, False), compute), "the new record")


def condition(node: tree.Node, scope: Scope) -> Test:
    test = _condition(node, scope)
    if not _is_of_record(node, scope):
        return test
    shared = by_record(lambda frame: columns.from_mask(test(frame)))
    return lambda frame: columns.to_mask(shared(frame))


def _condition(node: tree.Node, scope: Scope) -> Test:
    match node:
        case tree.Comparison(left=left, right=right):
            sides = select(left, scope), select(right, scope)
            if scope.is_jsonpath:
                standard.check_comparison(node, *sides, scope)
            return comparison.compare(node, *sides, scope)
        case tree.Unary(operator="!", operand=operand):
            test = condition(operand, scope)
            return lambda frame: ~test(frame)
        case tree.Logic(operands=(first, *others)):
            tests = [condition(first, scope)]
            failures = scope.usage.failures
            tests += [condition(other, scope) for other in others]
            return choices.logic(node.operator, tests, scope.usage.failures > failures)
    selection = select(node, scope)
    comparison.check_truth(node, selection, scope)
    return comparison.truth(selection, scope)


def _is_of_record(node: tree.Node, scope: Scope) -> bool:
    return not _subject_paths(node) and not elements.uses_outer_item(node, scope)


def _subject_paths(node: tree.Node) -> list[tree.Path]:
    """The paths in an expression that start from `.`."""
    if isinstance(node, tree.Call) and node.name in elements.FUNCTIONS:
        return [path for items in node.arguments[:1] for path in _subject_paths(items)]
    if not isinstance(node, tree.Path):
        return [path for child in tree.children(node) for path in _subject_paths(child)]
    if node.start:
        return _subject_paths(node.start)
    return [] if node.steps and isinstance(node.steps[0], tree.Root) else [node]


def _call(node: tree.Call, scope: Scope) -> Selection:
    function = calls.function_of(node, scope)
    if node.name in elements.FUNCTIONS:
        return elements.call(node, scope, select, condition)
    if node.name == "position":
        return elements.position(node, scope)
    test = condition(node.arguments[0], scope) if node.name == "if" else None
    failures = scope.usage.failures
    given = [select(argument, scope) for argument in node.arguments[1 if test else 0 :]]
    can_fail = scope.usage.failures > failures
    if test:
        return choices.if_else(node, test, given, can_fail, scope)
    if node.name == "coalesce":
        return choices.coalesce(node, given, can_fail, scope)
    if node.name == "length":
        _check_what_is_counted(node, given[0], scope)
    return _call_on_any_shape(node, function, given, scope)


def _check_what_is_counted(node: tree.Call, given: Selection, scope: Scope) -> None:
    """An object that other array functions take for one item has another length as an object."""
    first = given.strands[0]
    if not given.many and first.place and shapes.is_surely_lone(first.field):
        path = scope.text[slice(*node.spans[0])]
        hint = f"write length({path}[*]) to count items, or length(keys({path})) to count keys"
        raise scope.error(node, f"{path} is one object, which may stand for an array of one", hint)


def _call_on_any_shape(
    node: tree.Call, function: Function, given: list[Selection], scope: Scope
) -> Selection:
    """A function that wants an array or a map also takes a union whose branches differ only in shape."""
    try:
        return calls.call(node, function, given, scope)
    except PathTypeError:
        if function.elementwise or not given:
            raise
        column = read(given[0], scope, node)
        lone = unions.as_items(column.field) if given[0].strands[0].place else None
        if (plain := lone or unions.as_collections(column.field)) is None:
            raise
    first = computed(operands.applied(plain, column, "", scope), str(given[0].strands[0]))
    return calls.call(node, function, [first, *given[1:]], scope)


def _follow(path: tree.Path, selection: Selection, scope: Scope) -> Selection:
    for step in path.steps:
        if scope.is_jsonpath:
            standard.check_step(step, selection, scope)
        elif isinstance(step, tree.Slice) or (isinstance(step, tree.Index) and step is not path.steps[-1]):
            selection = positions.with_lone_items(selection)
        selection = replace(_step(step, selection, scope), after=step)
        scope.reach(selection.strands, step)
    return selection


def _step(step: tree.Node, selection: Selection, scope: Scope) -> Selection:
    match step:
        case tree.Root():
            return Selection([Strand(scope.record, "", (), lambda _, frame: Items(frame.record))])
        case tree.Name():
            return names.name(step, selection, scope)
        case tree.Keys():
            return names.keys(step, selection, scope)
        case tree.Descent():
            return names.descent(step, selection, scope)
        case tree.Group():
            return _group(step, selection, scope)
        case tree.Predicate():
            parts = unmixed(selection, scope, step)
            if not isinstance(selection.after, tree.Slice | tree.Predicate | tree.Children):
                parts = [member for strand in parts for member in _members(step, strand)]
            return Selection([_filtered(step, strand, scope) for strand in parts], many=True)
        case tree.Index():
            return positions.index(step, _position(step.index, scope), selection, scope)
        case tree.Slice():
            start, end = (_position(bound, scope) if bound else None for bound in (step.start, step.end))
            return positions.sliced(step, slice(start, end, step.step), selection, scope)
        case tree.Children() if all(
            strands.has_elements(strand) and not strands.is_object_or_empty(strand)
            for strand in selection.strands
        ):
            return positions.sliced(step, ALL, replace(selection, after=None), scope)
    return names.wildcard(step, selection, scope)


def _group(step: tree.Group, selection: Selection, scope: Scope) -> Selection:
    selection = replace(selection, strands=unmixed(selection, scope, step))

    def in_turn(strand: Strand, turn: int) -> Strand:
        return strand.alike(lambda items, _: replace(items, order=(turn, *items.order)))

    found = []
    for turn, path in enumerate(step.branches):
        found += [in_turn(strand, turn) for strand in _follow(path, selection, scope).strands]
        scope.spend(len(selection.strands), step)
    return Selection(found, many=True)


def _members(step: tree.Predicate, strand: Strand) -> list[Strand]:
    """What a predicate tests in `strand`."""
    looks_inside = any(path.steps for path in _subject_paths(step.condition))
    if looks_inside:
        strand = strands.null_as_array(strand)  # a test of the items' insides is not meant for a scalar
    if strands.is_object_or_empty(strand) and (maps := strands.options(strand, types.is_map)):
        strand = maps[0]
    elif strands.has_elements(strand):
        return strands.opened(strand)
    if not types.is_map(strand.field):
        return [strand]
    values = strands.map_values(strand)
    return [
        strand
        if types.is_object(strand.field) and looks_inside and shapes.is_scalar(values.field)
        else values
    ]


def _filtered(step: tree.Predicate, strand: Strand, scope: Scope) -> Strand:
    if all(pa.types.is_nested(option.type) for option in shapes.alternatives(strand.field)):
        strand = replace(strands.not_null(strand), field=strand.field)
    named = {name: item for name, item in scope.named.items() if name != elements.POSITION}
    test = condition(step.condition, replace(scope.at(strand), in_braces=True, named=named))
    return strand.then(lambda items, frame: items.where(test(frame.at(items))), partial=True)


def _position(node: tree.Node, scope: Scope) -> int:
    """The number in square brackets, which must be known before the run."""
    has_path = any(isinstance(part, tree.Path) and not part.start for part in tree.walk(node))
    if has_path or elements.uses_outer_item(node, scope):
        raise scope.error(node, "a position cannot depend on the record")
    failures = scope.usage.failures
    selection = select(node, scope)
    column = read(selection, scope, node)
    scope.usage.failures = failures  # it fails here or never
    if selection.constants and not selection.many:
        value = selection.constants[0]
    else:
        nothing = View(pa.nulls(1))
        try:
            value = column.compute(Frame(nothing, nothing))[0].as_py()
        except BadValuesError as error:
            raise scope.error(node, error.reasons[0]) from None
    if type(value) is not int:
        hint = constants.text_parameter_hint(node, selection)
        raise scope.error(node, f"a position is a whole number, not {shown(value)}", hint)
    return max(-_FARTHEST_POSITION, min(value, _FARTHEST_POSITION))
