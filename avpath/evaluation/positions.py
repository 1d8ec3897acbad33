"""The steps that go by position: `[i]`, `[a:b]` and `[*]`."""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from avpath import types
from avpath.arrow import columns, shapes
from avpath.arrow.columns import Mask
from avpath.arrow.items import ALL, Items, merge_order, slice_bounds
from avpath.evaluation import strands
from avpath.evaluation.selection import Scope, Selection, typed, unmixed
from avpath.evaluation.strands import Frame, Strand
from avpath.syntax import tree


def index(step: tree.Node, at: int, selection: Selection, scope: Scope) -> Selection:
    parts = unmixed(selection, scope, step)
    if _counts_inside(step, parts, selection, scope):
        return Selection([found for part in parts for found in strands.picked(part, at)], selection.many)
    _note_overall(step, selection, scope)
    chosen = _chooser(parts, at, at + 1 or None)

    def first_or_null(items: Items, frame: Frame) -> Items:
        """The first strand also stands for the rows in which nothing was chosen."""
        masks = frame.once(chosen)
        sources = np.full(len(frame), -1)
        sources[items.owners()[masks[0]]] = np.flatnonzero(masks[0])
        is_ours = np.ones(len(frame), bool)
        for other, mask in zip(parts[1:], masks[1:], strict=True):
            is_ours[frame.items(other).owners()[mask]] = False
        return Items(items.view.take_or_null(sources)).where(is_ours)

    first = parts[0].then(first_or_null, field=strands.or_null(parts[0].field), partial=True)
    return Selection([first, *_chosen_items(parts, chosen)[1:]])


def sliced(step: tree.Node, span: slice, selection: Selection, scope: Scope) -> Selection:
    parts = unmixed(selection, scope, step)
    if _counts_inside(step, parts, selection, scope):
        parts = [found for part in parts for found in strands.opened(part, span)]
    elif span != ALL:
        _note_overall(step, selection, scope)
        parts = _chosen_items(parts, _chooser(parts, span.start, span.stop))
    return Selection(parts, many=True)


def with_lone_items(selection: Selection) -> Selection:
    """An object counts as an array of one, as it would on a day when some record has an array there."""
    first, *others = selection.strands
    if selection.many or others or first.peers or not first.place or not shapes.may_be_lone(first.field):
        return selection
    return replace(selection, strands=[replace(first, peers=(pa.field("", pa.list_(first.field)),))])


def _counts_inside(step: tree.Node, parts: Sequence[Strand], selection: Selection, scope: Scope) -> bool:
    """Whether positions are counted inside each array, and not in the whole selection."""
    if isinstance(selection.after, tree.Predicate):
        return False
    if any(map(strands.has_elements, parts)) or all(pa.types.is_null(part.field.type) for part in parts):
        return True
    if not selection.many:
        raise scope.error(step, f"{typed(parts[0])} is not an array", _instead_of_position(parts[0].field))
    return False


def _instead_of_position(field: pa.Field) -> str:
    if types.is_map(field):
        return 'write .* for all its values, or ("key") for one'
    return "if it is one in other files, write {true} for [*], or before [i]: that takes a lone item too"


def _note_overall(step: tree.Node, selection: Selection, scope: Scope) -> None:
    if isinstance(selection.after, tree.Name | tree.Descent | tree.Wildcard | tree.Keys):
        known = next(part for part in selection.strands if not pa.types.is_null(part.field.type))
        scope.usage.counted_overall.append((step, known))


def _chooser(parts: Sequence[Strand], start: int | None, end: int | None) -> Callable[[Frame], list[Mask]]:
    """For each strand, which of its items are in that slice of their row's whole selection."""

    def choose(frame: Frame) -> list[Mask]:
        found = [frame.items(strand) for strand in parts]
        rows, sources = merge_order(found)
        counts = np.bincount(rows, minlength=len(frame))
        first, last = slice_bounds(counts, start, end)
        ranks = np.arange(len(rows)) - columns.offsets_of(counts)[rows]
        chosen = np.empty(len(rows), bool)
        chosen[sources] = (ranks >= first[rows]) & (ranks < last[rows])
        return np.split(chosen, np.cumsum([len(items) for items in found[:-1]], dtype=np.int64))

    return choose


def _chosen_items(parts: Sequence[Strand], chosen: Callable[[Frame], list[Mask]]) -> list[Strand]:
    def keep(number: int) -> Strand:
        return parts[number].then(lambda items, frame: items.where(frame.once(chosen)[number]), partial=True)

    return [keep(number) for number in range(len(parts))]
