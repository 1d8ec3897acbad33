"""Assigns the value of an expression at any depth, which may change the type there."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import pyarrow as pa
from msgspec.structs import replace

from avpath import types
from avpath.arrow import columns, holdings, numbers
from avpath.arrow.items import Items, View
from avpath.edits import operations, rewrite
from avpath.edits.misses import check_namesakes, sure_targets
from avpath.edits.operations import Edit, Planner, Targets
from avpath.edits.rewrite import Change
from avpath.evaluation import choices, compiler, constants
from avpath.evaluation.expression import Schema, Substitutions
from avpath.evaluation.selection import Column, Scope, read
from avpath.evaluation.strands import Frame, Place, Strand, or_null
from avpath.syntax import parser, tree
from avpath.unification import unify, unions
from avpath.unification.conversion import symbols_fit
from avpath.unification.merging import merge


def compile_update(
    path: str,
    expression: str | tree.Node,
    schema: Schema,
    substitutions: Substitutions = None,
    beside: Sequence[str] = (),
    narrow: Callable[[Targets], Targets] = lambda targets: targets,
) -> Edit:
    """Gives each value at `path` that of `expression`, in which `.` is the old value and `^` the record.

    The type becomes the expression's, unless the path picks only some of the values.
    `beside` has the paths that are updated with this one. `narrow` picks other targets from the path's.
    """
    targets = narrow(sure_targets(path, schema, substitutions))
    if first := _levelling(targets):
        return compile_update(path, expression, first.schema, substitutions, beside, narrow).after(first)
    node, text = parser.parsed(expression)
    scope = replace(targets.scope, text=text)
    if _hides(node):
        check_namesakes(targets, [path, *beside], is_drop=False)
    if not targets.strands:  # the path leads through a field that is always null
        compiler.select(node, scope.at(Strand(pa.field("", pa.null()), path, None)))
    fields: dict[Place, pa.Field | None] = {}
    planners: list[Planner] = []
    gives_null: dict[Place, bool] = {}

    def plan(place: Place, parts: list[Strand]) -> None:
        _check_nothing_inside(place, parts, targets)
        stored = targets.stored(place)
        if operations.is_branch(place):
            stored = stored.with_nullable(False)
        inner = scope.at(Strand(stored, parts[0].label, place, peers=parts[0].peers))
        value = _value(node, inner)
        whole = [strand for strand in parts if not strand.partial]
        if whole and not (operations.is_branch(place) and _is_no_branch(value.field)):
            field, some = _taking_the_place_of(stored, value.field), [_overwriter(place, whole[0], value)]
        else:
            field, some = _partial_update(parts, value, node, inner, targets.is_entry(place))
        fields[place] = field.with_nullable(True) if operations.is_branch(place) else field
        gives_null[place] = value.field.nullable
        planners.extend(some)

    targets.by_place = _outermost(targets)
    is_whole = any(not part.partial for part in targets.by_place.get((), ()))
    if is_whole:
        scope.usage.read.discard(())  # of the old record, only what the expression names is read
    targets.each_fitting(plan)
    edit = targets.settled(targets.edit(planners, rewrite.retyped(scope.record, fields)), gives_null)
    return replace(edit, replaces_record=is_whole)


def _hides(value: tree.Node) -> bool:
    """Whether it is a mask, a hash or a constant."""
    calls = {node.name for node in tree.walk(value) if isinstance(node, tree.Call)}
    return isinstance(value, tree.Literal) or bool(calls & {"mask", "sha256", "hmac_sha256"})


def _levelling(targets: Targets) -> Edit | None:
    """Gives lone objects and the elements beside them the same fields, if the target differs between them."""
    for place, parts in targets.by_place.items():
        if targets.has_gaps or any(strand.peers for strand in parts):
            for end, step in enumerate(place):
                if isinstance(step, int) and (level := unions.levelled(targets.stored(place[:end]))):
                    return targets.edit([]).converting(place[:end], level)
    return None


def _is_no_branch(field: pa.Field) -> bool:
    """A union holds no union, and no second array."""
    return types.is_union(field) or types.is_array(field)


def _outermost(targets: Targets) -> dict[Place, list[Strand]]:
    """The targets that are not inside others which overwrite them all."""
    whole = {place for place, parts in targets.by_place.items() if not all(part.partial for part in parts)}
    return {
        place: parts
        for place, parts in targets.by_place.items()
        if not any(place[:end] in whole for end in range(len(place)))
    }


def _check_nothing_inside(place: Place, parts: Sequence[Strand], targets: Targets) -> None:
    if any(strand.partial for strand in parts) and (inside := targets.inside(place)):
        message = f"{inside[0]} lies inside {parts[0]}, which is updated too"
        raise targets.error(message, "update them one after the other")


def _value(node: tree.Node, scope: Scope) -> Column:
    selection = compiler.select(node, scope)
    if not scope.subject.place:
        return _whole_record(read(selection, scope, node), node, scope)
    if constant := constants.adapted(selection, scope.subject.field):
        return replace(constant, field=holdings.marked(constant.field, frozenset()))
    return read(selection, scope, node)


def _whole_record(value: Column, node: tree.Node, scope: Scope) -> Column:
    if not types.is_record(value.field):
        hint = "a record's fields are known before the run: give the map a name, or use `explode` and `pivot`"
        message = f"the record cannot become {types.describe(value.field)}"
        raise scope.error(node, message, hint if types.is_map(value.field) else None)
    scope.usage.failures += value.field.nullable

    def checked(records: pa.Array) -> pa.Array:
        columns.refuse(~View(records).not_null(), "the record cannot become null")
        return records

    return value.then(value.field.with_nullable(False), checked, scope.text)


def _taking_the_place_of(stored: pa.Field, new: pa.Field) -> pa.Field:
    """The type `new`, with the name, doc and aliases of the `stored` field, and its default if that holds."""
    is_same = new.with_name(stored.name).equals(stored) and types.details(new) == types.details(stored)
    attributes = types.details(stored if is_same else types.without_default(stored), types.FIELD_DETAILS)
    return types.with_details(new.with_name(stored.name), attributes, types.FIELD_DETAILS)


def _overwriter(place: Place, strand: Strand, value: Column) -> Planner:
    def plan(frame: Frame) -> Iterator[tuple[Place, Change]]:
        items = operations.existing(strand, frame)
        values, picks = value.compute(frame.at(items)), items.view.picks
        yield place, lambda old: values if picks is None else columns.scatter([(picks, values)], len(old))

    return plan


def _partial_update(
    parts: Sequence[Strand], value: Column, node: tree.Node, scope: Scope, is_entry: bool
) -> tuple[pa.Field, list[Planner]]:
    stored, place = scope.subject.field, scope.subject.place or ()
    field = _holding(stored, value.field)
    if field is None and is_entry and not any(strand.unsure for strand in parts):
        field = merge([stored, value.field])  # each key of an object has a type of its own
    if field is None:
        message = (
            f"only some values of {parts[0]} are updated, so they must stay {types.describe(stored)}, "
            f"not become {types.describe(value.field)}"
        )
        raise scope.error(
            node, message, "cast the new value, or update all values with if(condition, new, .)"
        )
    field = _taking_the_place_of(stored, field)

    def converted(column: Column) -> Callable[[Items, Frame], pa.Array]:
        fitted = choices.converted(column, field, scope.text, scope)
        return lambda items, frame: fitted.compute(frame.at(items))

    planners = [operations.always(place, partial(unify.convert, source=stored, target=field))]
    planners += [operations.replacer(place, strand, converted(value)) for strand in parts]
    for strand in parts:
        if strand.entry:
            created = converted(_value(node, scope.at(strand)))
            planners.append(operations.key_creator(place, strand, created, skip_nulls=True))
    return field, planners


def _claiming_no_more(stored: pa.Field, value: pa.Field) -> pa.Field:
    """Without the symbols or the logical type, such as `uuid`, that new values need not keep to."""
    if types.is_enum(stored):
        holds = symbols_fit(value, stored)
    else:
        holds = types.loose_type(stored) in (None, types.loose_type(value))
    return stored if holds else types.with_details(stored, {})


def _holding(stored: pa.Field, value: pa.Field) -> pa.Field | None:
    """The stored type, with room for nulls where `value` has them; None if that is of another kind."""
    old, new = stored.type, value.type
    if pa.types.is_null(old):
        return value.with_name(stored.name).with_nullable(True)
    if pa.types.is_null(new) or (types.is_union(stored) and unify.branch_for(value, stored) is not None):
        held = stored
    elif (types.is_array(stored) and types.is_array(value)) or (types.is_map(stored) and types.is_map(value)):
        member = _holding(types.member(stored), types.member(value))
        held = None if member is None else types.with_member(stored, member)
    elif pa.types.is_struct(old) and pa.types.is_struct(new) and old.names == new.names:
        children = list(map(_holding, old, new))
        held = None if any(child is None for child in children) else stored.with_type(pa.struct(children))
    else:
        is_number_for_it = numbers.is_number(old) and (numbers.is_exact(new) or pa.types.is_floating(old))
        held = stored if old == new or (numbers.is_number(new) and is_number_for_it) else None
        held = held and holdings.merged(_claiming_no_more(held, value), [stored, value])
    return held if held is None or not value.nullable else or_null(held)
