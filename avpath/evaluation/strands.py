"""A strand is the part of a selection that comes from one place in the schema.

It knows its type before the run, and how to find its items from those of the strand that it grew from.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, TypeVar, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct
from msgspec.structs import replace

from avpath import types
from avpath.arrow import columns, holdings, shapes
from avpath.arrow.columns import Indexes, Mask
from avpath.arrow.items import ALL, Items, View
from avpath.arrow.wording import dotted

Result = TypeVar("Result")

# The way down from the record: a field's name, a union branch's number, or None for a collection's members.
Place = tuple[str | int | None, ...]


class Frame:
    """The rows that an expression is evaluated on: for each, the item that `.` is, and its record."""

    def __init__(self, subject: View, record: View, named: Mapping[str, View] | None = None) -> None:
        self.subject = subject
        self.record = record
        self.named = named or {}  # for each row, the items further out that have a name
        self._known: dict[object, Any] = {}

    @staticmethod
    def of(batch: pa.RecordBatch) -> "Frame":
        records = View(batch.to_struct_array())
        return Frame(records, records)

    def __len__(self) -> int:
        return len(self.subject)

    def take(self, rows: Indexes) -> "Frame":
        return self.at(Items(self.subject.take(rows), rows))

    def at(self, items: Items, named: Mapping[str, View] | None = None) -> "Frame":
        """The frame that has a row for each of `items`, and those further names."""

        def spread(view: View) -> View:
            return view if items.rows is None else view.take(items.rows)

        outer = {name: spread(view) for name, view in self.named.items()}
        return Frame(items.view, spread(self.record), {**outer, **(named or {})})

    def by_record(self) -> tuple["Frame", Indexes | None]:
        """The frame that has each of these rows' records once, and where in it each row's record is."""
        # A frame that remembered itself would hold its arrays until the garbage collector came by.
        return (self, None) if self.record.picks is None else self.once(Frame._of_records)

    def _of_records(self) -> tuple["Frame", Indexes]:
        assert self.record.picks is not None
        is_first = np.diff(self.record.picks, prepend=-1) != 0
        records = View(self.record.array, self.record.picks[is_first])
        return Frame(records, records), np.cumsum(is_first) - 1

    def blaming(self, items: Items | None = None, label: object = "") -> AbstractContextManager[None]:
        """Reports the bad values among `items`, or among those with one for each row, by their records."""
        records = self.record if items is None or items.rows is None else self.record.take(items.rows)
        return columns.blaming(records.picks, f"{label}: " if label else "")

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
    peers: tuple[pa.Field, ...] = ()  # the other types that these items have, as elements or as lone items
    unsure: bool = False  # found by a key that an object may never have, so its type rules nothing out
    carried: tuple[str, Place] | None = None  # of a computed record: the field that holds that place's values

    @property
    def is_check(self) -> bool:
        """Whether it is only there to refuse the records in which it finds something."""
        return self.unsure and self.place is None

    def then(self, move: Move, **changes: Any) -> "Strand":
        return replace(self, **{"move": move, "parent": self, "entry": None, **changes})

    def alike(self, move: Move) -> "Strand":
        """After a move that keeps every item."""
        return self.then(move, entry=self.entry)

    def down(
        self, step: str | int | None, field: pa.Field, label: str, move: Move, **changes: Any
    ) -> "Strand":
        place = None if self.place is None else (*self.place, step)
        if self.carried and isinstance(step, str):
            place, changes["carried"] = self.carried[1] if step == self.carried[0] else None, None
        changes = {"peers": self.peers if isinstance(step, int) else (), **changes}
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
        field.name,
        field,
        dotted(field.name),
        lambda items, _: items.showing(items.view.child(field.name)),
        peers=_others(field, peer_fields(record, field.name)),
    )


def peer_fields(strand: Strand, name: str) -> list[pa.Field]:
    """The fields of that name that the items have in their other shapes."""
    records = (leaf for peer in strand.peers for leaf in shapes.leaves(peer) if types.is_record(leaf))
    return [record.type.field(name) for record in records if name in record.type.names]


def _others(own: pa.Field, fields: Sequence[pa.Field]) -> tuple[pa.Field, ...]:
    return tuple(field for field in fields if field.type not in (own.type, pa.null()))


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


def refused(strand: Strand, reason: str) -> Strand:
    """For items that are only in the way if they occur: each that is not null makes a bad record."""

    def move(items: Items, frame: Frame) -> Items:
        with frame.blaming(items):
            columns.refuse(items.view.not_null(), reason)
        return items

    return absent(strand.then(move, peers=(), unsure=True), pa.field("", pa.null()))


def null_as(strand: Strand, field: pa.Field) -> Strand:
    """An always null strand as one of type `field`. It keeps its place unless steps can enter it."""

    def move(items: Items, _: Frame) -> Items:
        return items.showing(replace(items.view, array=pa.nulls(len(items.view.array), field.type)))

    if pa.types.is_nested(field.type):
        return absent(strand, field)
    return replace(strand.alike(move), field=or_null(field))


def elements(array: Strand, span: slice = ALL) -> Strand:
    partial = array.partial or span != ALL
    member = types.member(array.field)
    return array.down(None, member, "[*]", lambda items, _: items.opened(span), partial=partial)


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


def keyed(mapping: Strand, key: str) -> Strand:
    """The value of `key` in those objects that turn out to have it."""
    found = map_values(ranked(mapping, -1), lambda keys: columns.to_mask(pc.equal(keys, key)))
    field = holdings.at_key(found.field, key)
    return replace(found, field=field, label=mapping.label + dotted(key), unsure=True)


def lookup(mapping: Strand, key: str) -> Strand:
    def move(items: Items, _: Frame) -> Items:
        return items.showing(items.view.looked_up(key))

    field = or_null(holdings.at_key(types.member(mapping.field), key))
    return mapping.down(None, field, dotted(key), move, partial=True, entry=(mapping, key))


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


def options(strand: Strand, wanted: Callable[[pa.Field], bool]) -> list[Strand]:
    """The `wanted` branches of a union; anything else is its own only branch."""
    if types.is_union(strand.field):
        return branches(strand, wanted)
    return [strand] if wanted(strand.field) else []


def split_union(union: Strand) -> list[Strand]:
    """Each value in the strand of its own branch, and the nulls in a last one."""
    parts = [not_null(branch(union, tag)) for tag in range(len(types.branches(union.field)))]
    if not union.field.nullable:
        return parts
    nulls = union.then(lambda items, _: items.where(~items.view.not_null()))
    return [*parts, absent(nulls, pa.field("", pa.null()))]


def has_elements(strand: Strand) -> bool:
    """Whether steps see an array in `strand`."""
    return any(shapes.is_listed(option, strand.peers) for option in shapes.alternatives(strand.field))


def is_object_or_empty(strand: Strand) -> bool:
    """Whether its arrays may just be empty objects."""
    return shapes.object_beside_empty(strand.field, *strand.peers) is not None


def opened(strand: Strand, span: slice = ALL) -> list[Strand]:
    """That slice of each array, where a lone item is an array of one."""

    def lone(item: Strand) -> Strand:
        partial = item.partial or span != ALL
        is_inside = bool(span.step and [0][span])
        return not_null(item).then(
            lambda items, _: items.where(np.full(len(items), is_inside)).then_by(0),
            label=item.label + "[*]",
            partial=partial,
        )

    return _from_each_shape(strand, lambda array: elements(array, span), lone)


def picked(strand: Strand, index: int) -> list[Strand]:
    """One element of each array, where a lone item is an array of one."""

    def lone(item: Strand) -> Strand:
        item = item.then(lambda items, _: items, label=f"{item.label}[{index}]", partial=True)
        return replace(item, field=or_null(item.field)) if index in (0, -1) else absent(item, item.field)

    return _from_each_shape(strand, lambda array: element(array, index), lone)


def _from_each_shape(
    strand: Strand, of_array: Callable[[Strand], Strand], of_lone: Callable[[Strand], Strand]
) -> list[Strand]:
    beside = (strand.field, *strand.peers)

    def is_listed(field: pa.Field) -> bool:
        return shapes.is_listed(field, beside)

    if not has_elements(strand):
        return [of_array(null_as_array(absent(strand, pa.field("", pa.null()))))]
    holders = options(strand, is_listed)
    listed = [option for field in beside for option in shapes.alternatives(field) if is_listed(option)]
    members = [types.member(option) if types.is_array(option) else option for option in listed]
    found = [(of_array if types.is_array(holder.field) else of_lone)(holder) for holder in holders]
    return [replace(part, peers=_others(part.field, members)) for part in found]


def null_as_array(strand: Strand) -> Strand:
    """A field that was null in every record may be an array."""
    if not pa.types.is_null(strand.field.type):
        return strand
    return absent(strand, strand.field.with_type(pa.list_(pa.null())))


def single_values(strand: Strand) -> list[Strand]:
    """With arrays opened fully and unions split by branch, as comparisons and truth tests see it."""
    if types.is_array(strand.field):
        return single_values(elements(strand))
    if shapes.differs_in_shape_only(strand.field):
        strand = not_null(strand)  # a null array has no values
    if types.is_union(strand.field):
        return [value for part in split_union(strand) for value in single_values(part)]
    return [strand]
