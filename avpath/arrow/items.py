"""What a path has found while it runs.

Values stay where they are in the input and are only pointed at, so that a step costs nothing for the
fields that it does not read, and so that an edit knows which values to change.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct
from msgspec.structs import replace

from avpath.arrow import columns
from avpath.arrow.columns import Indexes, Mask

ALL = slice(None, None, 1)


class View(Struct, frozen=True):
    """Some values of an array."""

    array: pa.Array
    picks: Indexes | None = None  # None: all of them
    present: Mask | None = None  # false where a parent is null or the value is absent; None: all true

    @staticmethod
    def absent(kind: pa.DataType, length: int) -> "View":
        return View(pa.nulls(1, kind), np.zeros(length, np.int64), np.zeros(length, bool))

    def __len__(self) -> int:
        return len(self.array if self.picks is None else self.picks)

    def positions(self) -> Indexes:
        return np.arange(len(self.array)) if self.picks is None else self.picks

    def stored(self) -> Mask:
        """Which values are in the record, null or not."""
        return np.ones(len(self), bool) if self.present is None else self.present

    def valid(self) -> Mask | None:
        own = columns.validity(self.array)
        return columns.both(self.present, own if own is None or self.picks is None else own[self.picks])

    def not_null(self) -> Mask:
        valid = self.valid()
        return np.ones(len(self), bool) if valid is None else valid

    def child(self, key: int | str) -> "View":
        return View(self.array.field(key), self.picks, self.valid())

    def tags(self) -> Indexes:
        """The branch of each union value; -1 for null."""
        tags: Indexes = self.child(0).gather().fill_null(-1).to_numpy()
        return tags

    def extents(self) -> tuple[Indexes, Indexes, pa.Array]:
        """For lists or maps: where each starts, how many members it has (null: none), and the members."""
        offsets, members = columns.spans(self.array)
        if self.picks is None:
            starts, ends = offsets[:-1], offsets[1:]
        else:
            starts, ends = offsets[self.picks], offsets.take(self.picks + 1, mode="clip")
        valid = self.valid()
        return starts, ends - starts if valid is None else (ends - starts) * valid, members

    def looked_up(self, key: str) -> "View":
        """The value of `key` in each map."""
        starts, counts, entries = self.extents()
        hits = np.append(-1, np.flatnonzero(columns.to_mask(pc.equal(entries.field(0), key))))
        last_hit = hits[np.searchsorted(hits, starts + counts) - 1]
        found = last_hit >= starts
        return View(entries.field(1), last_hit * found, found)

    def take(self, indexes: Indexes) -> "View":
        picks = indexes if self.picks is None else self.picks[indexes]
        return View(self.array, picks, None if self.present is None else self.present[indexes])

    def take_or_null(self, indexes: Indexes) -> "View":
        """Null for -1."""
        if len(self) == 0:
            return View(self.array, np.zeros_like(indexes), indexes >= 0)
        taken = self.take(np.maximum(indexes, 0))
        return View(self.array, taken.picks, columns.both(taken.present, indexes >= 0))

    def gather(self) -> pa.Array:
        if self.picks is None:
            return columns.only_where(self.array, self.present)
        return columns.take(self.array, self.picks, self.present)


class Items(Struct, frozen=True):
    """Values of one type, in order, with the row that owns each."""

    view: View
    rows: Indexes | None = None  # ascending; None: one item for each row
    # Sort keys that merge these items with a row's other items. None stands for 0, 1, 2 and so on.
    order: tuple[Indexes | int | None, ...] = ()
    counts: Indexes | None = None  # of each row's items, where that is known without counting

    def __len__(self) -> int:
        return len(self.view)

    def owners(self) -> Indexes:
        return np.arange(len(self)) if self.rows is None else self.rows

    def offsets(self, row_count: int) -> Indexes:
        """Where each row's items start, and where the last ones end."""
        if self.rows is None:
            return np.arange(row_count + 1)
        counts = np.bincount(self.rows, minlength=row_count) if self.counts is None else self.counts
        return columns.offsets_of(counts)

    def showing(self, view: View) -> "Items":
        return replace(self, view=view)

    def take(self, indexes: Indexes, view: View | None = None) -> "Items":
        """The items at `indexes`, or the values of `view` in their places."""
        return Items(
            self.view.take(indexes) if view is None else view,
            indexes if self.rows is None else self.rows[indexes],
            tuple(
                key if isinstance(key, int) else indexes if key is None else key[indexes]
                for key in self.order
            ),
        )

    def where(self, mask: Mask | None) -> "Items":
        return self if mask is None or mask.all() else self.take(np.flatnonzero(mask))

    def then_by(self, key: Indexes | int | None) -> "Items":
        return replace(self, order=(*self.order, key))

    def opened(self, span: slice = ALL) -> "Items":
        """The elements, or the entries, in that slice of each list or map."""
        starts, counts, members = self.view.extents()
        if span.step != 1:
            first, taken = _stepped(counts, span)
            parents, steps = columns.ranges(np.zeros_like(taken), taken)
            view = View(members, (starts + first)[parents] + steps * span.step)
            return self.take(parents, view).then_by(steps)
        if span != ALL:
            first, last = slice_bounds(counts, span.start, span.stop)
            starts, counts = starts + first, np.maximum(last - first, 0)
        if self.view.picks is None and counts.sum() == len(members):
            parents, view = columns.owners(counts), View(members)
        else:
            parents, positions = columns.ranges(starts, counts)
            view = View(members, positions)
        opened = self.take(parents, view).then_by(view.picks)
        return replace(opened, counts=counts) if self.rows is None else opened

    def rows_with(self, mask: Mask, row_count: int) -> Mask:
        """The rows that own an item for which `mask` holds."""
        if self.rows is None:
            return mask
        found = np.zeros(row_count, bool)
        found[self.rows[np.flatnonzero(mask)]] = True
        return found


def slice_bounds(counts: Indexes, start: int | None, end: int | None) -> tuple[Indexes, Indexes]:
    """Python's slice rules, for sequences of these lengths."""

    def clipped(bound: int) -> Indexes:
        return np.maximum(counts + bound, 0) if bound < 0 else np.minimum(counts, bound)

    return clipped(start or 0), counts if end is None else clipped(end)


def _stepped(counts: Indexes, span: slice) -> tuple[Indexes, Indexes]:
    """Where the slice starts in sequences of these lengths, and how many it takes. A step of 0 takes none."""
    if span.step >= 0:
        first, last = slice_bounds(counts, span.start, span.stop)
    else:  # the same slice of the sequence turned round
        first, last = slice_bounds(counts, *(None if at is None else ~at for at in (span.start, span.stop)))
    taken = -(-np.maximum(last - first, 0) // abs(span.step)) if span.step else np.zeros_like(counts)
    return first if span.step >= 0 else counts - 1 - first, taken.astype(np.int64)


def _order_key(items: Items, level: int) -> Indexes:
    key = (*items.order[level:], 0)[0]
    return np.arange(len(items)) if key is None else np.broadcast_to(key, len(items))


def merge_order(parts: Sequence[Items]) -> tuple[Indexes, Indexes]:
    """The rows of all the items in their merged order, and where each is in the parts laid end to end."""
    rows = np.concatenate([part.owners() for part in parts])
    if len(parts) == 1:
        return rows, np.arange(len(rows))
    keys = [
        np.concatenate([_order_key(part, level) for part in parts])
        for level in range(max(len(part.order) for part in parts))
    ]
    sources = np.lexsort([*reversed(keys), rows])
    return rows[sources], sources
