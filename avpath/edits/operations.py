"""The operations that change records and keep their schema."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa
from msgspec import Struct
from msgspec.structs import replace

from avpath import types
from avpath.arrow import columns, shapes
from avpath.arrow.columns import Indexes
from avpath.arrow.items import Items, View
from avpath.arrow.needs import Needs
from avpath.edits import rewrite
from avpath.edits.rewrite import Change
from avpath.errors import BadValuesError, PathError
from avpath.evaluation import strands
from avpath.evaluation.selection import Scope, Selection, typed
from avpath.evaluation.strands import Frame, Place, Strand
from avpath.syntax import tree
from avpath.unification import unions
from avpath.values import from_python

# Finds its targets in the unchanged records, and says what to do at which place.
Planner = Callable[[Frame], Iterable[tuple[Place, Change]]]
Rebuild = Callable[[pa.Array], pa.Array]


class Edit(Struct, frozen=True, dict=True):
    """A change of records, compiled against their schema."""

    source: pa.Field
    result: pa.Field
    planners: Sequence[Planner]
    needs: Needs
    can_fail: bool
    first: "Edit | None" = None  # made before this one
    replaces_record: bool = False  # so that nothing but its `needs` is read

    @cached_property
    def schema(self) -> pa.Schema:
        return types.root_schema(self.result)

    def apply(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        frame = Frame.of(self.first.apply(batch) if self.first else batch)
        changes: dict[Place, list[Change]] = {}
        for plan in self.planners:
            for place, change in plan(frame):
                changes.setdefault(place, []).append(change)
        records = rewrite.rewritten(frame.record.array, self.source, self.result, changes)
        return columns.to_batch(records, self.schema)

    def after(self, earlier: "Edit") -> "Edit":
        first = self.first.after(earlier) if self.first else earlier
        return replace(self, first=first, needs=self.needs | earlier.needs, can_fail=True)

    def converting(self, place: Place, new: unions.Converted) -> "Edit":
        """This edit, and then a conversion of all the values at `place`."""
        result = rewrite.retyped(self.result, {place: new.field})
        return replace(
            self, source=self.result, result=result, planners=[always(place, new.values)], first=self
        )


class Targets:
    """The places in the record that a path selects."""

    def __init__(self, node: tree.Node, selection: Selection, scope: Scope) -> None:
        self.node = node
        self.scope = scope
        if not isinstance(node, tree.Path) or node.start:
            raise self.error("this is a computed value, not a place in the record")
        scope.need(*selection.strands)
        self.strands = [strand for strand in selection.strands if strand.place is not None]
        self.checks = [strand for strand in selection.strands if strand.is_check]
        self.has_gaps = len(self.strands) < len(selection.strands)  # some items never have the field
        self.by_place: dict[Place, list[Strand]] = {}
        for strand in self.strands:
            self.by_place.setdefault(strand.place or (), []).append(strand)

    def stored(self, place: Place) -> pa.Field:
        return rewrite.field_at(self.scope.record, place)

    def inside(self, place: Place) -> list[Strand]:
        """The targets that lie below `place`."""
        return [parts[0] for at, parts in self.by_place.items() if at[: len(place)] == place != at]

    def error(self, message: str, hint: str | None = None) -> PathError:
        return self.scope.error(self.node, message, hint)

    def refuse(self, strand: Strand, reason: str) -> None:
        """Makes a bad record of each one that has a value in `strand`."""
        self.checks.append(strands.refused(strand, reason))
        self.scope.usage.failures += 1

    def edit(self, planners: Iterable[Planner], result: pa.Field | None = None) -> Edit:
        record, usage = self.scope.record, self.scope.usage
        planners = [self.check, *planners]
        return Edit(record, record if result is None else result, planners, usage.needs(), usage.failures > 0)

    def check(self, frame: Frame) -> Iterable[tuple[Place, Change]]:
        for strand in self.checks:
            frame.items(strand)
        return ()

    def each_fitting(self, plan: Callable[[Place, list[Strand]], None]) -> None:
        """Calls `plan` for each place. Unsure strands that it refuses fail only where they occur."""
        pending, errors, planned = list(self.by_place.items()), [], False
        for place, parts in pending:
            try:
                plan(place, parts)
                planned = True
            except PathError as error:
                if not all(strand.unsure for strand in parts) and not self._is_among_kinds(place, parts):
                    raise
                errors.append(error)
                if types.is_union(self.stored(place)):
                    split = zip(*(strands.split_union(strands.not_null(part)) for part in parts), strict=True)
                    pending += [((*place, tag), list(own)) for tag, own in enumerate(split)]
                else:
                    for strand in parts:
                        self.refuse(strand, f"{typed(strand)}: {error.message}; give it an entry of its own")
        if errors and not planned:
            raise errors[0]

    def is_entry(self, place: Place) -> bool:
        """Whether `place` is that of the values of a JSON object which is held as a map."""
        return place[-1:] == (None,) and types.is_object(self.stored(place[:-1]))

    def _is_among_kinds(self, place: Place, parts: Sequence[Strand]) -> bool:
        """Some keys of an object have the type of all its values, most of which they may never hold."""
        at = place[:-1] if is_branch(place) else place
        return self.is_entry(at) and types.is_union(self.stored(at)) and all(part.partial for part in parts)

    def settled(self, edit: Edit, changed: Mapping[Place, bool]) -> Edit:
        """`edit`, with the unions mended whose branches it changes; true where that may give null."""
        nullable: dict[Place, bool] = {}
        for place, may_be_null in changed.items():
            if is_branch(place):
                nullable[place[:-1]] = nullable.get(place[:-1], False) or may_be_null
        for place in sorted(nullable, key=len, reverse=True):
            union = rewrite.field_at(edit.result, place)
            edit = edit.converting(place, unions.settled(union, self.stored(place), nullable[place]))
        return edit

    def fitted(self, values: Sequence[Any], field: pa.Field, strand: Strand) -> pa.Array:
        if types.loose_type(field) == "uuid" and not types.admits(field, values):
            raise self.error(f"wrong value for {strand}: it must be a UUID")
        try:
            return from_python(values, field)
        except BadValuesError as error:
            raise self.error(f"wrong value for {strand}: {error.reasons[0]}") from None

    def change_collections(self, operation: str, maker: Callable[[Strand], Rebuild]) -> Edit:
        """Replaces each array or map. In a union, a lone item becomes an array of one first."""
        planners = []

        def plan(place: Place, parts: list[Strand]) -> None:
            for strand in parts:
                if shapes.has_array(strand.field) and types.is_union(strand.field):
                    planners.append(self._in_union(place, strand, maker, operation != "clear"))
                elif types.is_array(strand.field) or types.is_map(strand.field):
                    planners.append(replacer(place, strand, partial(_rebuilt, maker(strand))))
                elif not pa.types.is_null(strand.field.type) or operation != "clear":
                    raise self.error(f"{operation} needs arrays or maps, not {typed(strand)}")

        self.each_fitting(plan)
        return self.edit(planners)

    def _in_union(
        self, place: Place, strand: Strand, maker: Callable[[Strand], Rebuild], keeps_items: bool
    ) -> Planner:
        union, options = strand.field, types.branches(strand.field)
        tag = shapes.object_beside_empty(union)
        if tag is not None and types.is_map(options[tag]) and (as_map := unions.as_object(union)):
            plain = as_map.values
        else:
            tag = next(tag for tag, option in enumerate(options) if types.is_array(option))
            plain = partial(unions.listed, union=union, target=options[tag])
        rebuild = maker(strands.branch(strand, tag))
        strays = [tag for tag, option in enumerate(options) if not shapes.is_listed(option, [union])]

        def rebuilt(values: pa.Array) -> pa.Array:
            if not keeps_items:  # a lone item that goes need not fit the elements' type
                values = unions.emptied(values, union, np.flatnonzero(View(values).not_null()))
            return unions.in_branch(rebuild(plain(values)), union, tag)

        listed = strand.then(lambda items, _: items.where(~np.isin(items.view.tags(), strays)))
        return replacer(place, listed, partial(_rebuilt, rebuilt))


def _rebuilt(rebuild: Rebuild, items: Items, frame: Frame) -> pa.Array:
    with frame.blaming(items):
        return rebuild(items.view.gather())


def is_branch(place: Place) -> bool:
    return bool(place) and isinstance(place[-1], int)


def is_member(place: Place, record: pa.Field) -> bool:
    """Whether `place` is that of elements, map values, or lone items that stand for an array of one."""
    if not is_branch(place):
        return place[-1:] == (None,)
    field = rewrite.field_at(record, place)
    return not types.is_array(field) and shapes.is_listed(field, [rewrite.field_at(record, place[:-1])])


def existing(strand: Strand, frame: Frame) -> Items:
    """The items that are stored in the record, null or not."""
    items = frame.items(strand)
    return items.where(items.view.present)


def replacer(place: Place, strand: Strand, make: Callable[[Items, Frame], pa.Array]) -> Planner:
    """Puts what `make` gives in the place of the strand's items."""

    def plan(frame: Frame) -> Iterator[tuple[Place, Change]]:
        items = existing(strand, frame)
        part = items.view.positions(), make(items, frame)
        yield place, lambda array: columns.scatter([part], len(array), array)

    return plan


def key_creator(
    place: Place, strand: Strand, make: Callable[[Items, Frame], pa.Array], skip_nulls: bool = False
) -> Planner:
    """Adds the key that the strand looks up, if it does, to the maps that lack it."""

    def plan(frame: Frame) -> Iterator[tuple[Place, Change]]:
        if strand.entry is None:
            return
        holder, key = strand.entry
        maps, found = frame.items(holder), frame.items(strand)
        lacking = np.flatnonzero(maps.view.not_null() & ~found.view.stored())
        rows, firsts = np.unique(maps.view.positions()[lacking], return_index=True)
        values = make(found.take(lacking[firsts]), frame)
        if skip_nulls:
            rows, values = rows[View(values).not_null()], values.drop_null()
        yield place[:-1], partial(rewrite.with_entries, key=key, rows=rows, values=values)

    return plan


def remover(place: Place, parts: Sequence[Strand], result: pa.Field) -> Planner:
    """Removes members from the collections in records of type `result`. A lone item leaves `[]`."""
    remove: Callable[..., pa.Array] = rewrite.without_members
    if is_branch(place):
        remove = partial(unions.emptied, union=rewrite.field_at(result, place[:-1]))

    def plan(frame: Frame) -> Iterator[tuple[Place, Change]]:
        positions = np.concatenate([existing(strand, frame).view.positions() for strand in parts])
        yield place[:-1], partial(remove, positions=positions)

    return plan


def _repeated(single: pa.Array, items: Sized, _: Frame | None = None) -> pa.Array:
    return columns.take(single, np.zeros(len(items), np.int32))


def update(targets: Targets, value: Any) -> Edit:
    creators: list[Planner] = []
    replacers: list[Planner] = []
    changed = {}

    def plan(place: Place, parts: list[Strand]) -> None:
        stored = targets.stored(place)
        if is_branch(place):
            stored = stored.with_nullable(targets.stored(place[:-1]).nullable)
        make = partial(_repeated, targets.fitted([value], stored, parts[0]))
        creators.extend(key_creator(place, strand, make) for strand in parts)
        replacers.extend(replacer(place, strand, make) for strand in parts)
        changed[place] = False

    targets.each_fitting(plan)
    return targets.settled(targets.edit(creators + replacers), changed)


def delete(targets: Targets) -> Edit:
    record = targets.scope.record
    for place, parts in targets.by_place.items():
        if not is_member(place, record):
            hint = "the schema stays the same, so a field can only be updated to null"
            raise targets.error(f"delete needs array elements or map entries, not {typed(parts[0])}", hint)
    return targets.edit(remover(place, parts, record) for place, parts in targets.by_place.items())


def clear(targets: Targets) -> Edit:
    def emptied(array: pa.Array) -> pa.Array:
        offsets = np.zeros(len(array) + 1, np.int32)
        return columns.list_of(array.type, offsets, array.values[:0], columns.validity(array))

    return targets.change_collections("clear", lambda _: emptied)


def insert_all(targets: Targets, values: Iterable[Any] | Mapping[str, Any]) -> Edit:
    if isinstance(values, str | bytes):
        raise targets.error("insert_all needs a list of values", "insert takes a single value")
    listed = [values] if isinstance(values, Mapping) else list(values)

    def inserter(strand: Strand) -> Rebuild:
        member = types.member(strand.field)
        if not types.is_map(strand.field):
            return partial(_with_elements, targets.fitted(listed, member, strand))
        entries = _entries(listed, targets)
        return partial(_with_entries, list(entries), targets.fitted(list(entries.values()), member, strand))

    return targets.change_collections("insert", inserter)


def _entries(values: Sequence[Any], targets: Targets) -> dict[str, Any]:
    entries: dict[str, Any] = {}
    for value in values:
        is_pair = isinstance(value, tuple | list) and len(value) == 2
        pairs = value.items() if isinstance(value, Mapping) else [value] if is_pair else None
        if pairs is None or not all(isinstance(key, str) for key, _ in pairs):
            raise targets.error(f"a map needs a key and a value, not {value!r}", 'write {"key": value}')
        entries.update(pairs)
    return entries


def _with_elements(added: pa.Array, arrays: pa.Array) -> pa.Array:
    rows, picks = np.divmod(np.arange(len(arrays) * len(added)), max(len(added), 1))
    return rewrite.with_members(arrays, rows, columns.take(added, picks))


def _with_entries(keys: Sequence[str], values: pa.Array, maps: pa.Array) -> pa.Array:
    rows: Indexes = np.arange(len(maps))
    for number, key in enumerate(keys):
        maps = rewrite.with_entries(maps, key, rows, _repeated(values[number:], maps))
    return maps


def always(place: Place, change: Change) -> Planner:
    return lambda _: [(place, change)]
