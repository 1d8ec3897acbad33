"""New records from old ones, with changes at some places. What is not on the way there is not copied."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeVar

import numpy as np
import pyarrow as pa

from avpath import types
from avpath.arrow import columns
from avpath.arrow.columns import Indexes
from avpath.arrow.items import View
from avpath.evaluation.strands import Place

Value = TypeVar("Value")

# Takes all the values at one place, with the changes below it made, and gives as many new ones.
Change = Callable[[pa.Array], pa.Array]


def field_at(field: pa.Field, place: Place) -> pa.Field:
    for step in place:
        if step is None:
            field = types.member(field)
        else:
            field = field.type.field(step + 1 if isinstance(step, int) else step)
    return field


def values_at(array: pa.Array, place: Place) -> pa.Array:
    for step in place:
        if step is None:
            members = columns.spans(array)[1]
            array = members.field(1) if pa.types.is_map(array.type) else members
        else:
            array = array.field(step + 1 if isinstance(step, int) else step)
    return array


def _below(by_place: Mapping[Place, Value]) -> dict[str | int | None, dict[Place, Value]]:
    grouped: dict[str | int | None, dict[Place, Value]] = {}
    for place, value in by_place.items():
        if place:
            grouped.setdefault(place[0], {})[place[1:]] = value
    return grouped


def _steps(field: pa.Field) -> Iterable[tuple[str | int, pa.Field]]:
    """The children of a record or union, each with the step that leads to it."""
    is_union = types.is_union(field)
    return ((index - 1 if is_union else child.name, child) for index, child in enumerate(field.type))


def retyped(field: pa.Field, changes: Mapping[Place, pa.Field | None]) -> pa.Field | None:
    """`field` with other types at some places; None removes a record field."""
    if not changes or () in changes:
        return changes.get((), field)
    below = _below(changes)
    if pa.types.is_struct(field.type):
        children = (retyped(child, below.get(step, {})) for step, child in _steps(field))
        return types.retyped(field, pa.struct([child for child in children if child is not None]))
    return types.retyped(field, types.with_member(field, retyped(types.member(field), below[None])).type)


def rewritten(
    array: pa.Array, old: pa.Field, new: pa.Field, changes: Mapping[Place, Sequence[Change]]
) -> pa.Array:
    """`array` of type `old` as type `new`. Inner changes are made first, so that outer ones win."""
    if below := _below(changes):
        if pa.types.is_struct(old.type):
            children = [
                rewritten(array.field(index), child, new.type.field(child.name), below.get(step, {}))
                for index, (step, child) in enumerate(_steps(old))
                if new.type.get_field_index(child.name) >= 0
            ]
            array = columns.struct_like(new.type, children, array)
        else:
            values = rewritten(values_at(array, (None,)), types.member(old), types.member(new), below[None])
            array = holding(array, new.type, values)
    for change in changes.get((), ()):
        array = change(array)
    return array


def holding(array: pa.Array, kind: pa.DataType, values: pa.Array) -> pa.Array:
    """Lists or maps of type `kind`, with `values` in place of the elements or map values of `array`."""
    offsets, members = columns.spans(array)
    members = columns.entries_of(kind, members.field(0), values) if pa.types.is_map(kind) else values
    return columns.list_of(kind, offsets, members, columns.validity(array))


def without_members(array: pa.Array, positions: Indexes) -> pa.Array:
    """Lists or maps without the members at these positions."""
    kept = np.ones(len(columns.spans(array)[1]), bool)
    kept[positions] = False
    return columns.keeping(array, kept)


def with_members(array: pa.Array, rows: Indexes, added: pa.Array) -> pa.Array:
    """Lists or maps with each of `added` at the end of its row, where null counts as empty."""
    starts, counts, members = View(array).extents()
    old_rows, old_positions = columns.ranges(starts, counts)
    all_rows = np.concatenate([old_rows, rows])
    sources = np.concatenate([old_positions, len(members) + np.arange(len(added))])
    merged = columns.take(pa.concat_arrays([members, added]), sources[np.argsort(all_rows, kind="stable")])
    present = View(array).not_null().copy()
    present[rows] = True
    offsets = columns.offsets_of(np.bincount(all_rows, minlength=len(array)))
    return columns.list_of(array.type, offsets, merged, present)


def with_entries(maps: pa.Array, key: str, rows: Indexes, values: pa.Array) -> pa.Array:
    """Maps in which `key` has these values in these distinct rows: in its old place, or else at the end."""
    old = View(maps, rows).looked_up(key)
    found = old.stored()
    entries = columns.entries_of(maps.type, pa.repeat(key, len(rows)), values)
    offsets, members = columns.spans(maps)
    overwritten = (old.positions()[found], entries.filter(columns.from_mask(found)))
    members = columns.scatter([overwritten], len(members), members)
    maps = columns.list_of(maps.type, offsets, members, columns.validity(maps))
    return with_members(maps, rows[~found], entries.filter(columns.from_mask(~found)))
