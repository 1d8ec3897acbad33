"""`map` and its kin, which evaluate an expression for each item of an array or of a many-valued path."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
import pyarrow as pa
from msgspec import Struct
from msgspec.structs import replace

from avpath import types
from avpath.arrow import columns, shapes
from avpath.arrow.columns import Indexes, Mask
from avpath.arrow.items import Items, View
from avpath.errors import did_you_mean
from avpath.evaluation import item_keys, operands, strands
from avpath.evaluation.calls import label_of
from avpath.evaluation.selection import Column, Scope, Selection, Test, boolean, computed, read, typed
from avpath.evaluation.strands import Frame, Strand
from avpath.functions import item_order
from avpath.syntax import tree
from avpath.unification import unions

Result = TypeVar("Result")
Select = Callable[[tree.Node, Scope], Selection]
Condition = Callable[[tree.Node, Scope], Test]

FUNCTIONS = ("map", "sort_by", "distinct_by", "group_by", "min_by", "max_by", "any", "all")
# Among a scope's names, that of the current item's position. A named item's is this and the name.
POSITION = "#"


class _Each(Struct, frozen=True):
    """The items that a call goes through."""

    item: Strand
    array: Strand | None  # what they are the elements of, if that may be null
    label: str
    scope: Scope

    def inside(
        self, argument: tree.Node, compile: Callable[[tree.Node, Scope], Result]
    ) -> tuple[Result, Callable[[Frame], Frame]]:
        """The argument compiled for one item, and how to get the frame that has a row for each."""
        name, body = (argument.name, argument.body) if isinstance(argument, tree.Naming) else ("", argument)
        scope = self.scope.at(self.item)
        named = {**scope.named, POSITION: _named(_POSITIONS, POSITION)}
        if name:
            named[name] = _named(replace(scope.subject, label=f"${name}"), name)
            named[POSITION + name] = _named(_POSITIONS, POSITION + name)
        is_counted = any(map(_is_position, tree.walk(body)))

        def frame_of(frame: Frame) -> Frame:
            items = frame.items(self.item)
            views = {name: items.view} if name else {}
            if is_counted:
                places = np.arange(len(items)) - self.offsets(frame)[items.owners()]
                views |= dict.fromkeys((POSITION, POSITION + name), View(pa.array(places)))
            return frame.at(items, views)

        return compile(body, replace(scope, named=named)), frame_of

    def column(self, argument: tree.Node, compile: Callable[[tree.Node, Scope], Column]) -> Column:
        """A value for each item."""
        column, frame_of = self.inside(argument, compile)
        return Column(column.field, lambda frame: column.compute(frame_of(frame)))

    def rows(self, frame: Frame) -> Indexes:
        return frame.items(self.item).owners()

    def offsets(self, frame: Frame) -> Indexes:
        return frame.items(self.item).offsets(len(frame))

    def arrays(self, member: Strand, compute: Callable[[Frame], tuple[Indexes, pa.Array]]) -> Selection:
        """The arrays of the offsets and elements that `compute` gives.

        They keep the place of `member`, so that only the fields which are used further on are read.
        """
        element = types.unplaced(member.field.with_name("item"))
        field = pa.field("", pa.list_(element), self.array is not None)

        def move(_: Items, frame: Frame) -> Items:
            present = frame.items(self.array).view.valid() if self.array else None
            return Items(View(columns.list_of(field.type, *compute(frame), present)))

        return Selection([Strand(field, self.label, member.place, move, carried=member.carried)])

    def arranged(self, pick: Callable[[Frame], Indexes]) -> Selection:
        """The items at the indexes that `pick` gives."""

        def compute(frame: Frame) -> tuple[Indexes, pa.Array]:
            picks, items = pick(frame), frame.items(self.item)
            kept = items if len(picks) == len(items) else items.take(picks)
            return kept.offsets(len(frame)), items.view.take(picks).gather()

        return self.arrays(self.item, compute)


_POSITIONS = Strand(pa.field("", pa.int64(), False), "position()", None)


def _named(like: Strand, name: str) -> Strand:
    start = replace(like, parent=None, move=lambda _, frame: Items(frame.named[name]))
    return strands.null_as(start, like.field) if pa.types.is_null(like.field.type) else start


def _offsets(rows: Indexes, row_count: int) -> Indexes:
    return columns.offsets_of(np.bincount(rows, minlength=row_count))


def _is_position(node: tree.Node) -> bool:
    return isinstance(node, tree.Call) and node.name == "position"


def uses_outer_item(node: tree.Node, scope: Scope) -> bool:
    """Whether it may depend on a named item or a position."""
    return bool(scope.named) and any(
        _is_position(part) or (isinstance(part, tree.Parameter) and part.name in scope.named)
        for part in tree.walk(node)
    )


def position(node: tree.Call, scope: Scope) -> Selection:
    name = POSITION
    for item in node.arguments:
        if not isinstance(item, tree.Parameter) or item.name not in scope.named:
            known = did_you_mean(getattr(item, "name", ""), scope.item_names(), "${}")
            hint = known or "name one, as in map(.lines, $line -> position($line))"
            raise scope.error(item, "expected the name of an item", hint)
        name += item.name
    if name not in scope.named:
        hint = "use it in map(...) or `each`; inside braces, name the item and write position($name)"
        raise scope.error(node, "there is no item here to have a position", hint)
    return Selection([scope.named[name]], is_computed=True)


def call(node: tree.Call, scope: Scope, select: Select, condition: Condition) -> Selection:
    first, *arguments = node.arguments
    each = _each(node, select(first, scope), scope)
    if node.name in ("any", "all"):
        itself = tree.Path(first.position, ())
        return _quantified(each, *each.inside(next(iter(arguments), itself), condition), node.name == "any")
    if node.name == "map":
        return _mapped(each, arguments[0], select)
    if node.name == "group_by":
        return _grouped(each, arguments[0], select)
    if node.name == "distinct_by":
        keys = [
            each.column(key, lambda body, inner: item_keys.equal(body, select(body, inner), inner))
            for key in arguments
        ]
        return each.arranged(lambda frame: item_keys.groups(each.rows(frame), _computed(keys, frame))[1])
    keys, descending = _order_keys(each, arguments, select)
    if node.name == "sort_by":
        return each.arranged(
            lambda frame: item_order.order(each.offsets(frame), _computed(keys, frame), descending)
        )
    return _extreme(each, keys[0], node.name == "max_by")


def _computed(keys: Sequence[Column], frame: Frame) -> list[pa.Array]:
    return [key.compute(frame) for key in keys]


def _each(node: tree.Call, given: Selection, scope: Scope) -> _Each:
    written, holder = node.arguments[0], given.strands[0]
    label = label_of(node, scope) or f"each of {holder}"
    if given.many and len(given.strands) == 1:
        return _Each(holder, None, label, scope)
    name = str(holder).removesuffix("[*]")
    is_lone = bool(holder.place) and shapes.is_surely_lone(holder.field)
    if len(given.strands) > 1 or types.is_union(holder.field) or is_lone:
        column = read(given, scope, written)
        if plain := unions.as_items(column.field):  # a lone item beside arrays is an array of one
            column = operands.applied(plain, column, name, scope)
        holder = computed(column, name).strands[0]
    holder = strands.null_as_array(holder)
    if not types.is_array(holder.field):
        raise scope.error(written, f"expected an array or many values, not {typed(holder)}", _instead(holder))
    item = strands.opened(holder)[0]
    return _Each(item, holder if holder.field.nullable else None, label, scope)


def _instead(holder: Strand) -> str:
    path = holder.label or "."
    if shapes.has_array(holder.field):
        return f"write {path}[*], which leaves out the values that are no items"
    if holder.place is None and pa.types.is_boolean(holder.field.type):
        return "give the items and the condition apart, as in any(.lines, .qty > 1)"
    lone = f"{path}{{true}} takes a lone item as an array of one"
    if types.is_map(holder.field):
        return f"write entries({path}) or values({path})"
    return f"write entries({path}) for its fields; {lone}" if types.is_record(holder.field) else lone


def _mapped(each: _Each, argument: tree.Node, select: Select) -> Selection:
    def compile(body: tree.Node, scope: Scope) -> tuple[Column, Strand]:
        selection = select(body, scope)
        first, *others = selection.strands
        if others:
            column = read(selection, scope, body)
            return column, Strand(column.field, "", None)
        unread = first.then(lambda items, _: items, place=None, carried=None)
        column = read(replace(selection, strands=[unread]), scope, body)
        return column, replace(first, field=column.field)

    (value, member), frame_of = each.inside(argument, compile)
    return each.arrays(member, lambda frame: (each.offsets(frame), value.compute(frame_of(frame))))


def _quantified(each: _Each, test: Test, frame_of: Callable[[Frame], Frame], is_any: bool) -> Selection:
    def holds(frame: Frame) -> Mask:
        decisive = test(frame_of(frame)) == is_any
        found: Mask = frame.items(each.item).rows_with(decisive, len(frame)) == is_any
        return found

    return boolean(holds)


def _order_keys(
    each: _Each, arguments: Sequence[tree.Node], select: Select
) -> tuple[list[Column], list[bool]]:
    keys: list[Column] = []
    descending: list[bool] = []
    follows_key = False
    for argument in arguments:
        is_constant = isinstance(argument, tree.Literal | tree.Parameter)
        if follows_key and is_constant and (word := select(argument, each.scope).constants):
            descending[-1] = item_keys.descends(word[0], argument, each.scope)
            follows_key = False
            continue
        keys.append(
            each.column(argument, lambda body, inner: item_keys.ordered(body, select(body, inner), inner))
        )
        descending.append(False)
        follows_key = True
    return keys, descending


def _extreme(each: _Each, key: Column, is_largest: bool) -> Selection:
    def move(items: Items, frame: Frame) -> Items:
        keys, rows = key.compute(frame), items.owners()
        order = item_order.order(items.offsets(len(frame)), [keys], [is_largest])
        firsts = order[np.diff(rows, prepend=-1) != 0]
        firsts = firsts[View(keys).not_null()[firsts]]
        sources = np.full(len(frame), -1)
        sources[rows[firsts]] = firsts
        return Items(items.view.take_or_null(sources))

    field = strands.or_null(each.item.field)
    return Selection([each.item.then(move, field=field, label=each.label, partial=True)])


def _grouped(each: _Each, argument: tree.Node, select: Select) -> Selection:
    def compile(body: tree.Node, scope: Scope) -> tuple[Column, Column]:
        selection = select(body, scope)
        return read(selection, scope, body), item_keys.equal(body, selection, scope)

    (shown, compared), frame_of = each.inside(argument, compile)
    key, element = (
        types.unplaced(field.with_name(name))
        for name, field in (("key", shown.field), ("item", each.item.field))
    )
    lists = pa.field("items", pa.list_(element), False)
    group = pa.field("", pa.struct([key, lists]), False)

    def compute(frame: Frame) -> tuple[Indexes, pa.Array]:
        inner, rows = frame_of(frame), each.rows(frame)
        numbers, firsts = item_keys.groups(rows, [compared.compute(inner)])
        members = inner.subject.take(np.argsort(numbers, kind="stable")).gather()
        children = [
            columns.take(shown.compute(inner), firsts),
            columns.list_of(lists.type, _offsets(numbers, len(firsts)), members),
        ]
        return _offsets(rows[firsts], len(frame)), columns.struct_of(group.type, children, len(firsts))

    if each.item.place is None:
        each.scope.need(each.item)
        return each.arrays(Strand(group, "", None), compute)
    return each.arrays(Strand(group, "", None, carried=(lists.name, each.item.place)), compute)
