"""What every part of an expression compiles to, and how it is read as one value for each row."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from msgspec import Struct
from msgspec.structs import replace

from avpath import types
from avpath.arrow import columns
from avpath.arrow.columns import Mask
from avpath.arrow.items import Items, View, merge_order
from avpath.arrow.needs import Needs, Route
from avpath.errors import PathError, PathTypeError
from avpath.evaluation import strands
from avpath.evaluation.strands import Frame, Place, Strand
from avpath.syntax import tree
from avpath.unification import unify, unions

# Groups and wildcards multiply, so a short path could otherwise keep the compiler busy for ever.
MAX_STRANDS = 200_000

Test = Callable[[Frame], Mask]


class Selection(Struct, frozen=True):
    strands: Sequence[Strand]
    many: bool = False
    after: tree.Node | None = None  # the last step, on which the meaning of `[...]` and `{...}` depends
    is_computed: bool = False  # a literal, or the result of an operator or function
    is_of_record: bool = False  # whether it depends on `^` but not on `.`
    constants: tuple[Any, ...] | None = None  # the value of a literal or `$name`; for a list, its values


class Column(Struct, frozen=True):
    """One value for each row of a frame."""

    field: pa.Field
    compute: Callable[[Frame], pa.Array]

    def then(self, field: pa.Field, convert: Callable[[pa.Array], pa.Array], label: object = "") -> "Column":
        """Its values after `convert`, whose bad ones are reported under `label`."""

        def compute(frame: Frame) -> pa.Array:
            values = self.compute(frame)
            with frame.blaming(label=label):
                return convert(values)

        return Column(field, compute)


def route_of(place: Place) -> Route:
    """The record fields on the way to `place`, up to the first union."""
    end = next((at for at, step in enumerate(place) if isinstance(step, int)), None)
    return tuple(step for step in place[:end] if isinstance(step, str))


class Usage(Struct):
    """What compiling has found out about the run."""

    read: set[Route] = set()
    passed: set[Route] = set()  # fields that only have to exist
    failures: int = 0  # how many parts may meet a bad value
    strands: int = 0
    # Positions that count a whole selection, but would count inside this strand's items if they were arrays.
    counted_overall: list[tuple[tree.Node, Strand]] = []
    searched: list[
        tuple[tree.Node, str, Strand]
    ] = []  # outside braces, each name and the records asked for it
    missing: list[Strand] = []  # outside braces, where the optional fields that the schema lacks would be

    def needs(self) -> Needs:
        routes = self.read | self.passed
        parents = {route[:end] for route in routes for end in range(len(route))}
        wanted = self.read | (self.passed - parents - {()})
        return frozenset(
            route for route in wanted if not any(route[:end] in wanted for end in range(len(route)))
        )


class Scope(Struct, frozen=True):
    """What the names in an expression stand for."""

    text: str
    record: pa.Field
    subject: Strand  # `.`
    substitutions: Mapping[str, Any]
    usage: Usage
    in_braces: bool = False
    named: Mapping[str, Strand] = {}  # the items further out that have a name, and their positions

    @staticmethod
    def of(text: str, schema: pa.Schema, substitutions: Mapping[str, Any] | None) -> "Scope":
        record = types.root_field(schema)
        return Scope(text, record, Strand(record, "", ()), substitutions or {}, Usage())

    def at(self, strand: Strand) -> "Scope":
        """The scope in which `.` is an item of `strand`."""
        subject = Strand(strand.field, strand.label, strand.place, peers=strand.peers, carried=strand.carried)
        if pa.types.is_null(strand.field.type):  # its items may have taken the type of others beside them
            subject = strands.null_as(subject, strand.field)
        return replace(self, subject=subject)

    @property
    def is_jsonpath(self) -> bool:
        return tree.is_jsonpath(self.text)

    def item_names(self) -> list[str]:
        return list(filter(str.isidentifier, self.named))

    def need(self, *read: Strand) -> None:
        places = (strand.carried[1] if strand.carried else strand.place for strand in read)
        self.usage.read.update(route_of(place) for place in places if place is not None)

    def await_field(self, record: Strand, name: str) -> None:
        """A field that a sample lacked must be noticed when it comes."""
        if record.place is not None:
            self.usage.read.add(route_of((*record.place, name)))

    def search(self, step: tree.Node, name: str, record: Strand) -> None:
        if not self.in_braces:
            self.usage.searched.append((step, name, record))

    def reach(self, reached: Sequence[Strand], node: tree.Node) -> None:
        self.usage.passed.update(route_of(strand.place) for strand in reached if strand.place is not None)
        self.spend(len(reached), node)

    def spend(self, strand_count: int, node: tree.Node) -> None:
        self.usage.strands += strand_count
        if self.usage.strands > MAX_STRANDS:
            raise self.error(node, f"the path branches out more than {MAX_STRANDS:,} times")

    def error(
        self, node: tree.Node, message: str, hint: str | None = None, kind: type[PathError] = PathTypeError
    ) -> PathError:
        if not isinstance(node, tree.Embedded):
            return kind(message, self.text, node.position, hint)
        error = kind(message, node.text, node.body.position, hint)
        error.keys = node.keys
        return error


def computed(column: Column, label: str) -> Selection:
    strand = Strand(column.field, label, None, lambda _, frame: Items(View(column.compute(frame))))
    return Selection([strand], is_computed=True)


def boolean(test: Test) -> Selection:
    column = Column(pa.field("", pa.bool_(), False), lambda frame: columns.from_mask(test(frame)))
    return computed(column, "the condition")


def typed(strand: Strand) -> str:
    """Such as `.id (long)`."""
    return f"{strand} ({types.describe(strand.field)})" if strand.label else str(strand)


def _differ_by_shape(parts: Sequence[Strand]) -> bool:
    """Whether their types differ only as those of an array's elements and of the lone items beside it do."""
    present = [strand for strand in parts if not pa.types.is_null(strand.field.type)]
    known = {field.type for strand in present[:1] for field in (strand.field, *strand.peers)}
    return len(known) > 1 and all(strand.field.type in known for strand in present)


def _common_type(parts: Sequence[Strand]) -> pa.Field | None:
    fields = [strand.field for strand in parts]
    return unions.item_type(fields) if _differ_by_shape(parts) else unify.unify(fields)


def is_mixed(parts: Sequence[Strand]) -> bool:
    return _common_type(parts) is None


def _fitting(parts: Sequence[Strand], scope: Scope) -> Sequence[Strand]:
    """An unsure strand whose type does not fit the others is a mistake only in a record that has it."""
    kept = [strand for strand in parts if not strand.unsure]
    if len(parts) in (1, len(kept)):
        return parts
    # A key that may never occur must not turn the fields' whole numbers into doubles either.
    sure = _common_type(kept) if kept else None
    fixed = None if sure is None or pa.types.is_null(sure.type) else sure.type

    def fits(candidates: Sequence[Strand]) -> bool:
        common = _common_type(candidates)
        return common is not None and (fixed is None or pa.types.is_nested(fixed) or common.type == fixed)

    if fits(parts):
        return parts
    unsure = [
        option
        for strand in parts
        if strand.unsure
        for option in (strands.split_union(strand) if types.is_union(strand.field) else [strand])
    ]
    for strand in sorted(unsure, key=lambda strand: not pa.types.is_string(strand.field.type)):
        if not fits([*kept, strand]):
            scope.usage.failures += 1
            reason = f"{typed(strand)} and {typed(kept[0])} differ in type; give each its own path"
            kept.append(strands.refused(strand, reason))
        else:
            kept.append(strand)
    return kept


def item_type(parts: Sequence[Strand], scope: Scope, node: tree.Node) -> pa.Field:
    """The type that the strands unify to; a type error if they are mixed."""
    unified = _common_type(parts)
    if unified is not None:
        return unified
    first = next(strand for strand in parts if not pa.types.is_null(strand.field.type))
    other = next((strand for strand in parts if unify.unify([first.field, strand.field]) is None), parts[-1])
    hint = "cast one of them, or give each its own path"
    raise scope.error(node, f"{typed(first)} and {typed(other)} have no common type", hint)


def unmixed(selection: Selection, scope: Scope, node: tree.Node) -> Sequence[Strand]:
    """The strands, for a step that needs them to unify. One that is always null takes the others' type."""
    if len(selection.strands) == 1:
        return selection.strands
    scope.need(*selection.strands)
    parts = _fitting(selection.strands, scope)
    if _differ_by_shape(parts):
        return parts
    unified = item_type(parts, scope, node)
    return [
        strands.null_as(strand, unified) if pa.types.is_null(strand.field.type) else strand
        for strand in parts
    ]


def read(selection: Selection, scope: Scope, node: tree.Node) -> Column:
    """The selection as the Field selector gives it: its one item, or an array of its many."""
    scope.need(*selection.strands)
    parts = _fitting(selection.strands, scope)
    item = item_type(parts, scope, node)
    scope.usage.failures += any(unify.can_fail(strand.field, item) for strand in parts)
    if selection.many or len(parts) > 1:
        item = types.unplaced(item)
    lists = pa.field(item.name, pa.list_(item.with_name("item")), False)

    def converted(strand: Strand, frame: Frame) -> pa.Array:
        items = frame.items(strand)
        with frame.blaming(items, strand):
            return unify.convert(items.view.gather(), strand.field, item)

    def compute(frame: Frame) -> pa.Array:
        if len(parts) == 1:
            items = frame.items(parts[0])
        else:
            rows, sources = merge_order([frame.items(strand) for strand in parts])
            items = Items(
                View(pa.concat_arrays([converted(strand, frame) for strand in parts]), sources), rows
            )
        values = items.view.gather()
        return columns.list_of(lists.type, items.offsets(len(frame)), values) if selection.many else values

    return Column(
        lists if selection.many else item, by_record(compute) if selection.is_of_record else compute
    )


def by_record(compute: Callable[[Frame], pa.Array]) -> Callable[[Frame], pa.Array]:
    """Computes once for all of a record's rows: `sum(^.items.price)` is not redone for each item."""

    def shared(frame: Frame) -> pa.Array:
        records, rows = frame.by_record()
        values = compute(records)
        return values if rows is None else columns.take(values, rows)

    return shared


def some_item(tests: Sequence[tuple[Strand, Callable[[View], Mask]]]) -> Test:
    """The test for rows that have an item which passes its strand's test."""

    def test(frame: Frame) -> Mask:
        found = np.zeros(len(frame), bool)
        for strand, passes in tests:
            items = frame.items(strand)
            found |= items.rows_with(passes(items.view), len(frame))
        return found

    return test
