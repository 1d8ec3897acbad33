"""A strand is the part of a selection that comes from one place in the schema.

It knows its type before the run, and how to find its items from those of the strand that it grew from.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

import numpy as np
import pyarrow as pa
from msgspec import Struct
from msgspec.structs import replace

from avpath import types
from avpath.columns import Indexes, Mask
from avpath.items import Items, View
from avpath.wording import dotted

Result = TypeVar("Result")

# The way down from the record: a field's name, a union branch's number, or None for a collection's members.
Place = tuple[str | int | None, ...]


class Frame:
    """The rows that an expression is evaluated on: for each, the item that `.` is, and its record."""

    def __init__(self, subject: View, record: View) -> None:
        self.subject = subject
        self.record = record
        self._known: dict[object, Any] = {}

    @staticmethod
    def of(batch: pa.RecordBatch) -> "Frame":
        records = View(batch.to_struct_array())
        return Frame(records, records)

    def __len__(self) -> int:
        return len(self.subject)

    def take(self, rows: Indexes) -> "Frame":
        return Frame(self.subject.take(rows), self.record.take(rows))

    def at(self, items: Items) -> "Frame":
        """The frame that has a row for each of `items`."""
        return Frame(items.view, self.record if items.rows is None else self.record.take(items.rows))

    def by_record(self) -> tuple["Frame", Indexes | None]:
        """The frame that has each of these rows' records once, and where in it each row's record is."""
        if self.record.picks is None:
            return self, None
        is_first = np.diff(self.record.picks, prepend=-1) != 0
        records = View(self.record.array, self.record.picks[is_first])
        return Frame(records, records), np.cumsum(is_first) - 1

    def records_of(self, rows: Indexes | None = None) -> Indexes | None:
        """The record numbers of these rows, or of all; None if they are the row numbers."""
        return self.record.picks if rows is None else self.record.take(rows).picks

    def once(self, compute: Callable[["Frame"], Result]) -> Result:
        if compute not in self._known:
            self._known[compute] = compute(self)
        return cast(Result, self._known[compute])

    def items(self, strand: "Strand") -> Items:
        pending = []
        known: Strand | None = strand
        while known is not None and known not in self._known:
            pending.append(known)
            known = known.parent
        items: Items = Items(self.subject) if known is None else self._known[known]
        for step in reversed(pending):
            items = self._known[step] = step.move(items, self)
        return items


Move = Callable[[Items, Frame], Items]


class Strand(Struct, frozen=True, eq=False):
    field: pa.Field  # nullable also if an item can be absent
    label: str  # how messages name it
    place: Place | None  # None for values that are not in the record
    move: Move = lambda items, _: items
    parent: "Strand | None" = None
    partial: bool = False  # whether only some of the values at `place` are picked
    entry: "tuple[Strand, str] | None" = None  # the maps and the key, if the items were just looked up

    def then(self, move: Move, **changes: Any) -> "Strand":
        return replace(self, **{"move": move, "parent": self, "entry": None, **changes})

    def alike(self, move: Move) -> "Strand":
        """After a move that keeps every item."""
        return self.then(move, entry=self.entry)

    def down(
        self, step: str | int | None, field: pa.Field, label: str, move: Move, **changes: Any
    ) -> "Strand":
        place = None if self.place is None else (*self.place, step)
        return self.then(move, field=field, label=self.label + label, place=place, **changes)

    def __str__(self) -> str:
        return self.label or "the record"


def or_null(field: pa.Field) -> pa.Field:
    """`field` where it may be absent. Its default was declared for a type without null."""
    return field if field.nullable else types.without_default(field).with_nullable(True)


def child(record: Strand, index: int) -> Strand:
    field = record.field.type.field(index)
    if record.field.nullable:
        field = or_null(field)
    return record.down(
        field.name, field, dotted(field.name), lambda items, _: items.showing(items.view.child(field.name))
    )


def ranked(strand: Strand, rank: int) -> Strand:
    """`strand` as one of several that grow from each item."""
    return strand.alike(lambda items, _: items.then_by(rank))


def not_null(strand: Strand) -> Strand:
    field = strand.field if pa.types.is_null(strand.field.type) else strand.field.with_nullable(False)
    return strand.then(lambda items, _: items.where(items.view.valid()), field=field)


def absent(strand: Strand, field: pa.Field) -> Strand:
    """A null of type `field` for each item."""
    return strand.then(
        lambda items, _: items.showing(View.absent(field.type, len(items))), field=or_null(field), place=None
    )


def null_as(strand: Strand, field: pa.Field) -> Strand:
    """An always null strand as one of type `field`. It keeps its place unless steps can enter it."""

    def move(items: Items, _: Frame) -> Items:
        return items.showing(replace(items.view, array=pa.nulls(len(items.view.array), field.type)))

    if pa.types.is_nested(field.type):
        return absent(strand, field)
    return replace(strand.alike(move), field=or_null(field))


def elements(array: Strand, start: int | None = None, end: int | None = None) -> Strand:
    partial = array.partial or start is not None or end is not None
    member = types.member(array.field)
    return array.down(None, member, "[*]", lambda items, _: items.opened(start, end), partial=partial)


def element(array: Strand, index: int) -> Strand:
    def move(items: Items, _: Frame) -> Items:
        starts, counts, members = items.view.extents()
        inside = counts > index if index >= 0 else counts >= -index
        picks = (starts + index if index >= 0 else starts + counts + index) * inside
        return items.showing(View(members, picks, inside))

    return array.down(None, or_null(types.member(array.field)), f"[{index}]", move, partial=True)


def map_values(mapping: Strand, wanted: Callable[[pa.Array], Mask] | None = None) -> Strand:
    """All values, or those whose keys are `wanted`."""

    def move(items: Items, _: Frame) -> Items:
        entries = items.opened()
        if wanted:
            entries = entries.where(wanted(entries.view.child(0).gather()))
        return entries.showing(entries.view.child(1))

    partial = mapping.partial or wanted is not None
    return mapping.down(None, types.member(mapping.field), ".*", move, partial=partial)


def lookup(mapping: Strand, key: str) -> Strand:
    def move(items: Items, _: Frame) -> Items:
        return items.showing(items.view.looked_up(key))

    return mapping.down(
        None, or_null(types.member(mapping.field)), dotted(key), move, partial=True, entry=(mapping, key)
    )


def branch(union: Strand, tag: int, left_out: Sequence[int] = ()) -> Strand:
    """The values of one branch. Those of the branches `left_out` are dropped, and the others act as null."""

    def move(items: Items, _: Frame) -> Items:
        tags = items.view.tags()
        values = View(items.view.array.field(tag + 1), items.view.picks, tags == tag)
        return items.showing(values).where(~np.isin(tags, left_out) if left_out else None)

    return union.down(tag, types.branches(union.field)[tag], "", move)


def branches(union: Strand, wanted: Callable[[pa.Field], bool]) -> list[Strand]:
    """The `wanted` branches, which share the items: a value of any other branch is a null in the first."""
    fields = types.branches(union.field)
    tags = [tag for tag, field in enumerate(fields) if wanted(field)]
    return [
        branch(union, tag, [other for other in (range(-1, len(fields)) if rank else tags) if other != tag])
        for rank, tag in enumerate(tags)
    ]


def split_union(union: Strand) -> list[Strand]:
    """Each value in the strand of its own branch, and the nulls in a last one."""
    parts = [not_null(branch(union, tag)) for tag in range(len(types.branches(union.field)))]
    if not union.field.nullable:
        return parts
    nulls = union.then(lambda items, _: items.where(~items.view.not_null()))
    return [*parts, absent(nulls, pa.field("", pa.null()))]


def as_array(strand: Strand) -> Strand | None:
    """The array that steps see in `strand`, if any."""
    if types.is_union(strand.field):
        return next(iter(branches(strand, types.is_array)), None)
    return strand if types.is_array(strand.field) else None


def null_as_array(strand: Strand) -> Strand:
    """A field that was null in every record may be an array."""
    if not pa.types.is_null(strand.field.type):
        return strand
    return absent(strand, strand.field.with_type(pa.list_(pa.null())))


def single_values(strand: Strand) -> list[Strand]:
    """With arrays opened fully and unions split by branch, as comparisons and truth tests see it."""
    if types.is_array(strand.field):
        return single_values(elements(strand))
    if types.is_union(strand.field):
        return [value for part in split_union(strand) for value in single_values(part)]
    return [strand]
