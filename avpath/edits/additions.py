"""Adds a computed field to records at any depth."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from avpath import types
from avpath.arrow import columns
from avpath.arrow.items import View
from avpath.edits import operations, rewrite
from avpath.edits.operations import Edit, Planner, Targets
from avpath.edits.path import parse_path
from avpath.edits.rewrite import Change
from avpath.evaluation import compiler, strands
from avpath.evaluation.expression import Schema, Substitutions, scope_of
from avpath.evaluation.selection import Column, Scope, read, typed
from avpath.evaluation.strands import Frame, Place, Strand, or_null
from avpath.syntax import parser, tree
from avpath.unification import unify, unions
from avpath.unification.merging import merge


def compile_add(
    path: str,
    expression: str | tree.Node,
    schema: Schema,
    substitutions: Substitutions = None,
    *,
    from_root: bool = False,
) -> Edit:
    """`path` ends in the new name. In `expression`, `.` is the record that gains it, unless `from_root`.

    Records that a predicate or an index leaves out get null.
    """
    node, scope = parse_path(path), scope_of(path, schema, substitutions)
    if not (isinstance(node, tree.Path) and node.steps and isinstance(name := node.steps[-1], tree.Name)):
        raise scope.error(node, "the path must end in the name of the new field")
    targets = _holders(replace(node, steps=node.steps[:-1]), scope)
    for place in targets.by_place:
        if plain := unions.as_object(targets.stored(place)):  # `[]` must become a record to gain a field
            first = targets.edit([]).converting(place, plain)
            edit = compile_add(path, expression, first.schema, substitutions, from_root=from_root)
            return edit.after(first)
    value_node, text = parser.parsed(expression)
    value_scope = replace(scope, text=text)
    records: dict[Place, pa.Field | None] = {}
    planners: list[Planner] = []

    def plan(place: Place, parts: list[Strand]) -> None:
        stored = targets.stored(place)
        holder = Strand(stored, parts[0].label, place, peers=parts[0].peers)
        inner = value_scope if from_root else value_scope.at(holder)
        if pa.types.is_null(stored.type):  # there is no record to gain it
            compiler.select(value_node, inner)
            return
        if not types.is_record(stored) and not types.is_object(stored):
            raise scope.error(name, f"only a record can gain a field, not {typed(parts[0])}", "use `update`")
        if types.is_record(stored) and stored.type.get_field_index(name.name) >= 0:
            raise scope.error(name, f"the field {name.name!r} is already there", "`update` changes it")
        value = read(compiler.select(value_node, inner), inner, value_node)
        added = value.field if not all(strand.partial for strand in parts) else or_null(value.field)
        added = types.unplaced(added.with_name(name.name))
        if types.is_record(stored):
            scope.await_field(holder, name.name)
            result = types.retyped(stored, pa.struct([*stored.type, added]))
            extend = partial(_with_field, result.type)
        else:
            scope.need(holder)
            for strand in parts:
                reason = f"the key {name.name!r} is already in {strand}; `update` changes it"
                targets.refuse(strands.keyed(strand, name.name), reason)
            result = types.with_member(stored, merge([types.member(stored), added]))
            extend = partial(_with_key, stored, result, added)
        records[place] = result
        planners.append(_appender(place, parts, value, extend, from_root))

    targets.each_fitting(plan)
    return targets.edit(planners, rewrite.retyped(scope.record, records))


def _holders(node: tree.Path, scope: Scope) -> Targets:
    """What `node` selects, with arrays opened. The holders themselves are not read."""
    selection = compiler.select(node, scope)
    if any(strands.has_elements(part) and not unions.as_object(part.field) for part in selection.strands):
        return _holders(replace(node, steps=(*node.steps, tree.Slice(node.position))), scope)
    already_read = set(scope.usage.read)
    targets = Targets(node, selection, scope)
    scope.usage.read.intersection_update(already_read)
    return targets


def _appender(
    place: Place,
    parts: Sequence[Strand],
    value: Column,
    extend: Callable[[pa.Array, pa.Array], pa.Array],
    from_root: bool,
) -> Planner:
    def plan(frame: Frame) -> Iterator[tuple[Place, Change]]:
        computed = []
        for strand in parts:
            items = operations.existing(strand, frame)
            items = items.where(items.view.not_null())
            at = frame.at(items)
            computed.append((items.view, value.compute(Frame(at.record, at.record) if from_root else at)))

        def extended(old: pa.Array) -> pa.Array:
            view, new = computed[0]
            if len(computed) > 1 or view.picks is not None:
                new = columns.scatter([(view.positions(), values) for view, values in computed], len(old))
            return extend(old, new)

        yield place, extended

    return plan


def _with_field(kind: pa.DataType, records: pa.Array, values: pa.Array) -> pa.Array:
    children = [records.field(index) for index in range(records.type.num_fields)]
    return columns.struct_like(kind, [*children, values], records)


def _with_key(old: pa.Field, new: pa.Field, added: pa.Field, maps: pa.Array, values: pa.Array) -> pa.Array:
    """A missing key is null, so a null adds no entry."""
    rows = np.flatnonzero(View(values).not_null() & View(maps).not_null())
    entries = unify.convert(columns.take(values, rows), added, types.member(new))
    return rewrite.with_entries(unify.convert(maps, old, new), added.name, rows, entries)
