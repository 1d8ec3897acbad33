"""Renames and keeps the entries of objects that are held as maps, as `reshape` does the fields of records."""

from collections.abc import Callable, Collection, Iterator, Sequence

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from avpath import types
from avpath.arrow import columns, shapes
from avpath.arrow.columns import Indexes
from avpath.arrow.items import Items
from avpath.arrow.needs import NOTHING, Route
from avpath.edits import operations, rewrite
from avpath.edits.operations import Edit, Planner, Targets
from avpath.edits.path import field_route, names_to
from avpath.edits.reshape import fields_at
from avpath.edits.rewrite import Change
from avpath.errors import PathTypeError
from avpath.evaluation.strands import Frame, Place, Strand
from avpath.functions.derivations import under_other_keys
from avpath.functions.members import Members, firsts

Rule = Callable[[pa.Array], pa.Array]  # new keys from old ones
NewKey = str | Rule | None
# The entries that a path has found, and their new key if they get one.
Found = tuple[Targets, NewKey]


def take_routes(targets: Targets) -> list[Route]:
    """Takes the record fields out of `targets`, which leaves the entries of objects."""
    routes = []
    entries: dict[Place, list[Strand]] = {}
    for place, parts in targets.by_place.items():
        for strand in parts:
            try:
                if targets.is_entry(place) and strand.partial:
                    names_to(strand, targets)
                    entries.setdefault(place, []).append(strand)
                else:
                    routes.append(field_route(strand, targets))
            except PathTypeError as error:
                if not strand.unsure:
                    raise
                targets.refuse(strand, error.message)
    targets.by_place = entries
    return list(dict.fromkeys(routes))


def compile_rename(found: Sequence[Found]) -> Edit | None:
    """None if there is nothing to do. For an entry that is found twice, the later key wins."""
    by_place = _by_place(found)
    edit = _edit(found, [_planner(place, parts, False) for place, parts in by_place.items()])
    for place, parts in by_place.items():
        if edit and any(callable(key) for _, key in parts):
            values = under_other_keys(rewrite.field_at(edit.result, place))
            edit = replace(edit, result=rewrite.retyped(edit.result, {place: values}))
    return edit


def compile_keep(found: Sequence[Found], fields: Collection[Route]) -> tuple[Edit | None, list[Route]]:
    """Leaves in each object only the entries found, unless it is among `fields`. Also gives their routes."""
    by_place, planners, routes = _by_place(found), [], []
    for place, parts in by_place.items():
        route = tuple(step for step in place if isinstance(step, str))
        is_kept_whole = any(route[:end] in fields for end in range(len(route) + 1))
        has_more_inside = any(other[: len(route)] == route for other in fields) or any(
            other[: len(place)] == place != other for other in by_place
        )
        held = fields_at(found[0][0].scope.record, route)
        is_also_a_record = any(types.is_record(leaf) for field in held for leaf in shapes.leaves(field))
        if is_kept_whole or not (has_more_inside or is_also_a_record):
            planners.append(_planner(place, parts, not is_kept_whole))
            routes.append(route)
            continue
        for strand, _ in parts:
            message = f"{strand} cannot be kept apart from the records in or beside its object"
            if not strand.unsure:
                raise found[0][0].error(message, "keep the whole object")
            found[0][0].refuse(strand, message)
    return _edit(found, planners), routes


def _by_place(found: Sequence[Found]) -> dict[Place, list[tuple[Strand, NewKey]]]:
    grouped: dict[Place, list[tuple[Strand, NewKey]]] = {}
    for targets, key in found:
        for place, parts in targets.by_place.items():
            grouped.setdefault(place, []).extend((strand, key) for strand in parts)
    return grouped


def _edit(found: Sequence[Found], planners: Sequence[Planner]) -> Edit | None:
    active = [targets for targets, _ in found if targets.by_place or targets.checks]
    if not active and not planners:
        return None
    record = found[0][0].scope.record
    needs = NOTHING.union(*(targets.scope.usage.needs() for targets in active))
    return Edit(record, record, [*(targets.check for targets in active), *planners], needs, True)


def _planner(place: Place, parts: Sequence[tuple[Strand, NewKey]], drops_others: bool) -> Planner:
    def plan(frame: Frame) -> Iterator[tuple[Place, Change]]:
        offsets, members = columns.spans(rewrite.values_at(frame.record.array, place[:-1]))
        found = [(operations.existing(strand, frame), key) for strand, key in parts]
        renamed = [(items, key) for items, key in found if key is not None]
        new_keys = [
            (items.view.positions(), _new_keys(items, key, members.field(0), frame)) for items, key in renamed
        ]
        keys = columns.scatter(new_keys, len(members), members.field(0))
        kept = np.full(len(members), not drops_others)
        for items, _ in found:
            kept[items.view.positions()] = True
        if renamed:
            after = Members(keys, offsets, np.ones(len(offsets) - 1, bool))
            _refuse_clashes([items for items, _ in renamed], after.owners, after.where(kept), frame)

        def change(maps: pa.Array) -> pa.Array:
            entries = columns.entries_of(maps.type, keys, columns.spans(maps)[1].field(1))
            maps = columns.list_of(maps.type, offsets, entries, columns.validity(maps))
            return columns.keeping(maps, kept) if drops_others else maps

        yield place[:-1], change

    return plan


def _new_keys(items: Items, key: str | Rule, old: pa.Array, frame: Frame) -> pa.Array:
    if isinstance(key, str):
        return pa.repeat(key, len(items))
    with frame.blaming(items):
        return key(columns.take(old, items.view.positions()))


def _refuse_clashes(renamed: Sequence[Items], owners: Indexes, keys: Members, frame: Frame) -> None:
    """`owners` has the map that each old entry is in."""
    repeats = np.flatnonzero(~firsts(keys.values, keys.offsets))
    if not len(repeats):
        return
    clashes = np.full(len(keys.lengths), -1)
    clashes[keys.owners[repeats]] = repeats
    for items in renamed:
        at = clashes[owners[items.view.positions()]]
        with frame.blaming(items):
            columns.refuse(at >= 0, "two fields would be named {}", columns.take(keys.values, at, at >= 0))
