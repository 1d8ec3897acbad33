"""Windows of event time: which ones a record falls in, and the totals of each. Times are microseconds."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct
from msgspec.structs import replace

from avpath.errors import BadValuesError
from refold.plugins.processor import Records, Spool, WholeStep, Workspace
from refold.relational.aggregation import Measure, aggregation
from refold.relational.batches import BATCH_ROWS, Numbers, budget, flags, gathered, glued, sliced, taken
from refold.relational.groups import Groups
from refold.relational.held import group_key
from refold.relational.preparing import KEY, RECORD, Computed, PreparedColumn, derived, prepare, whole_record
from refold.relational.spool import RecordSpool

TIME, START, END = "time", "window_start", "window_end"
NEVER = -(2**62)
_FURTHEST = 2**60  # 36,000 years, which leaves room to add any duration


class Bounds(Struct, frozen=True):
    """The last window of each record."""

    starts: Numbers
    ends: Numbers


class Fixed(Struct, frozen=True):
    """Windows of one size, of which one starts `every` so often, counted from 1970."""

    size: int
    every: int

    def last_windows(self, times: Numbers, keys: pa.ChunkedArray) -> Bounds:
        starts = times - times % self.every
        return Bounds(starts, starts + self.size)

    def counts(self, times: Numbers) -> Numbers:
        return (self.size - 1 - times % self.every) // self.every + 1

    def earliest_ends(self, times: Numbers) -> Numbers:
        return times + self.every - (times - self.size) % self.every

    def deadlines(self, times: Numbers) -> Numbers:
        """The watermarks from which these records are late."""
        return self.earliest_ends(times)


class Sessions(Struct, frozen=True):
    """A window lasts until its key has had no record for `gap`."""

    gap: int
    every = 0

    def last_windows(self, times: Numbers, keys: pa.ChunkedArray) -> Bounds:
        groups = Groups(keys.type).add(keys)
        order = np.lexsort((times, groups))
        ordered = times[order]
        breaks = (np.diff(ordered) >= self.gap) | (np.diff(groups[order]) != 0)
        sessions = np.empty(len(times), np.int64)
        sessions[order] = np.cumsum(np.append(False, breaks))
        starts, lasts = ordered[np.append(True, breaks)], ordered[np.append(breaks, True)]
        return Bounds(starts[sessions], lasts[sessions] + self.gap)

    def counts(self, times: Numbers) -> Numbers:
        return np.ones(len(times), np.int64)

    def earliest_ends(self, times: Numbers) -> Numbers:
        return times + self.gap

    def deadlines(self, times: Numbers) -> Numbers:
        return times + 1  # before the watermark, it might belong to a session that has been given


class Timing(Struct, frozen=True):
    """What decides, on a stream, when windows close."""

    lateness: int
    ahead: int
    idle: float | None  # seconds


def _stored(name: str, field: pa.Field) -> Computed:
    """A column that has been computed already."""
    return PreparedColumn(field, lambda batch: batch.column(name))


class Windows(Struct, frozen=True):
    shape: Fixed | Sessions
    totals: WholeStep  # of prepared records that have been given `START` and `END`

    def run(self, spools: Sequence[Spool], workspace: Workspace) -> Iterator[Records]:
        if spools[0].rows:
            members = self.members(spools[0], self.bounds(spools[0]), NEVER, -NEVER)
            yield from by_end(self.summed(members, workspace))

    def bounds(self, parts: Iterable[Records]) -> Bounds:
        times, keys = zip(*((times_of(part).copy(), part.batch.column(KEY)) for part in parts), strict=True)
        return self.shape.last_windows(np.concatenate(times), pa.chunked_array(keys))

    def members(self, parts: Iterable[Records], bounds: Bounds, after: int, until: int) -> Iterator[Records]:
        """Each record, once for each of its windows that ends after `after` and by `until`."""
        done = 0
        for part in parts:
            rows = slice(done, done := done + len(part.origins))
            yield from self._members(part, Bounds(bounds.starts[rows], bounds.ends[rows]), after, until)

    def summed(self, members: Iterable[Records], workspace: Workspace) -> list[Records]:
        spool = RecordSpool(self.totals.prepare[0].schema, budget(workspace), workspace.folder)
        try:
            for part in members:
                spool.append(part)
            spool.close()
            return list(self.totals.run([spool], workspace)) if spool.rows else []
        finally:
            spool.discard()

    def _members(self, part: Records, last: Bounds, after: int, until: int) -> Iterator[Records]:
        counts = self.shape.counts(times_of(part))
        values = Records(part.batch.drop_columns([RECORD, KEY]), part.origins)
        step = max(1, BATCH_ROWS // int(counts.max()))
        for first in range(0, len(counts), step):
            some = counts[first : first + step]
            rows = np.repeat(np.arange(len(some)), some)
            back = (np.repeat(np.cumsum(some), some) - 1 - np.arange(len(rows))) * self.shape.every
            starts, ends = last.starts[rows + first] - back, last.ends[rows + first] - back
            # A record that is still held has not been counted in its last window, whatever was deployed then.
            due = (ends <= until) & ((ends > after) | (back == 0))
            batch, origins = taken(sliced(values, first, first + step), rows[due])
            kind = self.totals.schema.field(END).type
            batch = batch.append_column(START, pa.array(starts[due], kind))
            yield Records(
                self.totals.prepare[0].apply(batch.append_column(END, pa.array(ends[due], kind))), origins
            )


class WindowStep(WholeStep, frozen=True, kw_only=True):
    """A whole step that a stream can run a piece at a time."""

    windows: Windows
    timing: Timing


def window_step(
    schema: pa.Schema,
    time: Computed,
    shape: Fixed | Sessions,
    timing: Timing,
    by: Mapping[str, Computed],
    measures: Mapping[str, Measure],
) -> WindowStep:
    keys = {f"by{index}": column for index, column in enumerate(by.values())}
    values = {f"value{index}": measure.source for index, measure in enumerate(measures.values())}
    times = derived([time], _microseconds, rejects=True)
    key = group_key(list(by.values())) if by else derived([time], lambda array: pa.repeat(0, len(array)))
    bound = pa.field("", pa.timestamp("us", getattr(time.field.type, "tz", None)), False)
    groups = {
        name: _stored(stored, column.field) for name, (stored, column) in zip(by, keys.items(), strict=True)
    }
    totals = aggregation(
        {**groups, START: _stored(START, bound), END: _stored(END, bound)},
        [
            replace(measure, source=_stored(stored, measure.source.field))
            for stored, measure in zip(values, measures.values(), strict=True)
        ],
        list(measures),
    )
    windows = Windows(shape, totals)
    prepared = prepare({TIME: times, KEY: key, **keys, **values, RECORD: whole_record(schema)})
    return WindowStep(totals.schema, [prepared], windows.run, windows=windows, timing=timing)


def by_end(totals: Sequence[Records]) -> Iterator[Records]:
    if totals:
        whole = glued(totals)
        yield from gathered(whole, np.argsort(whole.batch.column(END).to_numpy(), kind="stable"), 1)


def times_of(prepared: Records) -> Numbers:
    return np.asarray(prepared.batch.column(TIME).to_numpy(), np.int64)


def _microseconds(times: pa.Array) -> pa.Array:
    is_date = pa.types.is_date32(times.type)
    ticks = pc.fill_null(times.view(pa.int32() if is_date else pa.int64()), 0).to_numpy().astype(np.int64)
    if not is_date and times.type.unit == "ns":
        ticks = ticks // 1000
    scale = 86_400 * 10**6 if is_date else {"s": 10**6, "ms": 1000}.get(times.type.unit, 1)
    missing = flags(times.is_null())
    if len(rows := np.flatnonzero(missing | (ticks > _FURTHEST // scale) | (ticks < -_FURTHEST // scale))):
        reasons = ["its time is null" if missing[row] else "its time is out of range" for row in rows]
        raise BadValuesError(rows.tolist(), reasons)
    return pa.array(ticks * scale)
