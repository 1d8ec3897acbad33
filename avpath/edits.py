"""The operations that change records and keep their schema."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa

from avpath import columns, rewrite, tree, types
from avpath.columns import Indexes
from avpath.errors import BadValuesError, PathError
from avpath.items import Items, View
from avpath.needs import Needs
from avpath.rewrite import Change
from avpath.selection import Scope, Selection, typed
from avpath.strands import Frame, Place, Strand, as_array
from avpath.values import from_python

# Finds its targets in the unchanged records, and says what to do at which place.
Planner = Callable[[Frame], Iterable[tuple[Place, Change]]]


@dataclass(frozen=True)
class Edit:
    """A change of records, compiled against their schema."""

    source: pa.Field
    result: pa.Field
    planners: Sequence[Planner]
    needs: Needs
    can_fail: bool

    @cached_property
    def schema(self) -> pa.Schema:
        return types.root_schema(self.result)

    def apply(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        frame = Frame.of(batch)
        changes: dict[Place, list[Change]] = {}
        for plan in self.planners:
            for place, change in plan(frame):
                changes.setdefault(place, []).append(change)
        records = rewrite.rewritten(frame.record.array, self.source, self.result, changes)
        return columns.to_batch(records, self.schema)


class Targets:
    """The places in the record that a path selects."""

    def __init__(self, node: tree.Node, selection: Selection, scope: Scope) -> None:
        self.node = node
        self.scope = scope
        if not isinstance(node, tree.Path) or node.start:
            raise self.error("this is a computed value, not a place in the record")
        scope.need(*selection.strands)
        self.strands = [strand for strand in selection.strands if strand.place is not None]
        self.by_place: dict[Place, list[Strand]] = {}
        for strand in self.strands:
            self.by_place.setdefault(strand.place or (), []).append(strand)

    def stored(self, place: Place) -> pa.Field:
        return rewrite.field_at(self.scope.record, place)

    def error(self, message: str, hint: str | None = None) -> PathError:
        return self.scope.error(self.node, message, hint)

    def edit(self, planners: Iterable[Planner], result: pa.Field | None = None) -> Edit:
        record, usage = self.scope.record, self.scope.usage
        return Edit(
            record, record if result is None else result, list(planners), usage.needs(), usage.failures > 0
        )

    def fitted(self, values: Sequence[Any], field: pa.Field, place: Place) -> pa.Array:
        try:
            return from_python(values, field)
        except BadValuesError as error:
            raise self.error(f"wrong value for {self.by_place[place][0]}: {error.reasons[0]}") from None

    def collections(self, operation: str) -> Iterator[tuple[Place, Strand]]:
        """Each array or map. Of a union, that is the values of its array branch."""
        for strand in self.strands:
            target = strand
            if types.is_union(strand.field) and (array := as_array(strand)):
                target = array
            if pa.types.is_null(target.field.type) and operation == "clear":
                continue
            if not types.is_array(target.field) and not types.is_map(target.field):
                raise self.error(f"{operation} needs arrays or maps, not {typed(strand)}")
            self.by_place.setdefault(target.place or (), [target])
            yield target.place or (), target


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


def remover(place: Place, parts: Sequence[Strand]) -> Planner:
    def plan(frame: Frame) -> Iterator[tuple[Place, Change]]:
        positions = np.concatenate([existing(strand, frame).view.positions() for strand in parts])
        yield place[:-1], partial(rewrite.without_members, positions=positions)

    return plan


def _repeated(single: pa.Array, items: Items, _: Frame) -> pa.Array:
    return columns.take(single, np.zeros(len(items), np.int32))


def update(targets: Targets, value: Any) -> Edit:
    creators, replacers = [], []
    for place, parts in targets.by_place.items():
        make = partial(_repeated, targets.fitted([value], targets.stored(place), place))
        creators += [key_creator(place, strand, make) for strand in parts]
        replacers += [replacer(place, strand, make) for strand in parts]
    return targets.edit(creators + replacers)


def delete(targets: Targets) -> Edit:
    for place, parts in targets.by_place.items():
        if place[-1:] != (None,):
            hint = "the schema stays the same, so a field can only be updated to null"
            raise targets.error(f"delete needs array elements or map entries, not {typed(parts[0])}", hint)
    return targets.edit(remover(place, parts) for place, parts in targets.by_place.items())


def clear(targets: Targets) -> Edit:
    def emptied(items: Items, _: Frame) -> pa.Array:
        array = items.view.array
        offsets = np.zeros(len(items) + 1, np.int32)
        return columns.list_of(array.type, offsets, array.values[:0], items.view.valid())

    return targets.edit(replacer(place, strand, emptied) for place, strand in targets.collections("clear"))


def insert_all(targets: Targets, values: Iterable[Any] | Mapping[str, Any]) -> Edit:
    if isinstance(values, str | bytes):
        raise targets.error("insert_all needs a list of values", "insert takes a single value")
    listed = [values] if isinstance(values, Mapping) else list(values)
    planners = []
    for place, strand in targets.collections("insert"):
        member = types.member(strand.field)
        if types.is_map(strand.field):
            entries = _entries(listed, targets)
            make = partial(
                _with_entries, list(entries), targets.fitted(list(entries.values()), member, place)
            )
        else:
            make = partial(_with_elements, targets.fitted(listed, member, place))
        planners.append(replacer(place, strand, make))
    return targets.edit(planners)


def _entries(values: Sequence[Any], targets: Targets) -> dict[str, Any]:
    entries: dict[str, Any] = {}
    for value in values:
        is_pair = isinstance(value, tuple | list) and len(value) == 2
        pairs = value.items() if isinstance(value, Mapping) else [value] if is_pair else None
        if pairs is None or not all(isinstance(key, str) for key, _ in pairs):
            raise targets.error(f"a map needs a key and a value, not {value!r}", 'write {"key": value}')
        entries.update(pairs)
    return entries


def _with_elements(added: pa.Array, items: Items, _: Frame) -> pa.Array:
    rows, picks = np.divmod(np.arange(len(items) * len(added)), max(len(added), 1))
    return rewrite.with_members(items.view.gather(), rows, columns.take(added, picks))


def _with_entries(keys: Sequence[str], values: pa.Array, items: Items, frame: Frame) -> pa.Array:
    maps = items.view.gather()
    rows: Indexes = np.arange(len(maps))
    for number, key in enumerate(keys):
        maps = rewrite.with_entries(maps, key, rows, _repeated(values[number:], items, frame))
    return maps


def is_whole(strand: Strand, place: Place) -> bool:
    """One branch of a union is only some of the union's values."""
    return not strand.partial and not (place and isinstance(place[-1], int))


def always(place: Place, change: Change) -> Planner:
    return lambda _: [(place, change)]
