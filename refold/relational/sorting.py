"""Sorting more than fits in memory: sorted runs on disk, merged a few blocks at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing

import numpy as np

from refold.plugins.processor import Records, Spool, Workspace
from refold.relational.batches import Numbers, budget, chunks, column_of, gathered, glued, sliced, weight
from refold.relational.ordering import inverse, stable_order
from refold.relational.spool import RecordSpool

# The rows of a chunk, in stable order.
Order = Callable[[Sequence[Records]], Numbers]
Trim = Callable[[Records], Records]

_RUNS_PER_MERGE = 64
_SMALLEST_BLOCK = 1 << 10


def by_columns(names: Sequence[str], descending: Sequence[bool]) -> Order:
    return lambda chunk: stable_order([column_of(chunk, name) for name in names], descending)


def _whole(records: Records) -> Records:
    return records


def sort(spool: Spool, order: Order, workspace: Workspace, trim: Trim = _whole) -> Iterator[Records]:
    """`trim` removes the columns that only `order` needs, as early as that can be done."""
    if weight(spool) <= budget(workspace):
        return _sorted(list(spool), order, trim, workspace.threads) if spool.rows else iter(())
    runs = (_sorted(chunk, order, _whole, workspace.threads) for chunk in chunks(spool, budget(workspace)))
    return map(trim, merge(runs, order, workspace))


def _sorted(chunk: list[Records], order: Order, trim: Trim, threads: int) -> Iterator[Records]:
    rows = order(chunk)
    records = glued([trim(records) for records in chunk])
    chunk.clear()
    return gathered(records, rows, threads)


def merge(runs: Iterable[Iterable[Records]], order: Order, workspace: Workspace) -> Iterator[Records]:
    """Sorted runs as one. Each run is used up before the next is asked for, and wins ties against it."""
    with closing(_RunStore(workspace)) as store:
        stored = [spool for run in runs if (spool := store.write(run))]
        while len(stored) > _RUNS_PER_MERGE:
            sets = [
                stored[start : start + _RUNS_PER_MERGE] for start in range(0, len(stored), _RUNS_PER_MERGE)
            ]
            stored = [spool for some in sets if (spool := store.write(_merged(some, order)))]
        yield from _merged(stored, order)


class _RunStore:
    """Runs on disk, in blocks so small that two of each of the runs in a merge fit in memory."""

    def __init__(self, workspace: Workspace) -> None:
        self._folder = workspace.folder
        self._block = max(budget(workspace) // (2 * _RUNS_PER_MERGE), _SMALLEST_BLOCK)
        self._spools: list[RecordSpool] = []

    def write(self, run: Iterable[Records]) -> RecordSpool | None:
        spool = None
        for block in map(glued, chunks(run, self._block)):
            if spool is None:
                spool = RecordSpool(block.batch.schema, 0, self._folder)
                self._spools.append(spool)
            spool.append(block)
        if spool:
            spool.close()
        return spool

    def close(self) -> None:
        for spool in self._spools:
            spool.discard()


class _Cursor:
    """The rows of a run that are read and not yet passed on."""

    def __init__(self, run: RecordSpool) -> None:
        self._blocks = iter(run)
        self.unread = run.rows
        self.held: list[Records] = []

    def __len__(self) -> int:
        return sum(len(records.origins) for records in self.held)

    def refill(self) -> None:
        if self.unread and len(self.held) < 2:
            self.held.append(next(self._blocks))
            self.unread -= len(self.held[-1].origins)

    def pop(self, rows: int) -> Iterator[Records]:
        while rows:
            head = self.held.pop(0)
            if rows < len(head.origins):
                self.held.insert(0, sliced(head, rows))
                head = sliced(head, 0, rows)
            rows -= len(head.origins)
            yield head


def _merged(runs: Sequence[RecordSpool], order: Order) -> Iterator[Records]:
    cursors = [_Cursor(run) for run in runs]
    while cursors := [cursor for cursor in cursors if cursor.held or cursor.unread]:
        for cursor in cursors:
            cursor.refill()
        rows = order([records for cursor in cursors for records in cursor.held])
        places = inverse(rows)
        ends = np.cumsum([len(cursor) for cursor in cursors])
        # Unread rows follow the last held row of their run, so all up to the first such row is final.
        last_held = [places[end - 1] for cursor, end in zip(cursors, ends, strict=True) if cursor.unread]
        count = min(last_held, default=len(rows) - 1) + 1
        final = np.cumsum(places < count)
        shares = np.diff(final[ends - 1], prepend=0)
        ready = [
            records for cursor, share in zip(cursors, shares, strict=True) for records in cursor.pop(share)
        ]
        yield from gathered(glued(ready), final[rows[:count]] - 1, threads=1)
    for run in runs:
        run.discard()
