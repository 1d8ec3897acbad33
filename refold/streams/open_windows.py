"""The windows of one step that a stream has opened and not yet closed."""

import time
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from refold.plugins.processor import Records, Workspace
from refold.relational.batches import BATCH_ROWS, Flags, glued, kept, per_batch
from refold.relational.preparing import unwrapped
from refold.streams.durations import SECOND
from refold.streams.windows import NEVER, WindowStep, times_of


class OpenWindows:
    """Holds prepared records, in numbered batches, until the watermark passes their last window.

    The watermark is the latest time seen, less the lateness. It is worked out record by record, so that the
    results do not depend on where micro-batches end.
    """

    def __init__(self, step: WindowStep, schema: pa.Schema, watermark: int | None) -> None:
        self.step = step
        self.schema = schema
        self.watermark = self._closed = NEVER if watermark is None else watermark
        self._shape = step.windows.shape
        self._held: dict[int, Records] = {}
        self._changed: set[int] = set()
        self._next_end = NEVER  # no window ends before this
        self._heard = time.monotonic()

    @property
    def rows(self) -> int:
        return sum(len(records.origins) for records in self._held.values())

    def restore(self, number: int, prepared: Records, is_stored: bool) -> None:
        self._held[number] = prepared
        if not is_stored:
            self._changed.add(number)

    def add(self, prepared: Records) -> Iterator[tuple[Records, str]]:
        """Gives the records that it cannot take, as the step received them, with the reason."""
        times, timing = times_of(prepared), self.step.timing
        # One wrong clock must not close every window for years to come.
        ahead = times > time.time() * SECOND + timing.ahead
        marks = np.maximum.accumulate(
            np.append(self.watermark, np.where(ahead, NEVER, times - timing.lateness))
        )
        late = ~ahead & (self._shape.deadlines(times) <= marks[:-1])
        self.watermark, self._heard = int(marks[-1]), time.monotonic()
        if (taken := ~(ahead | late)).any():
            self._next_end = min(self._next_end, int(self._shape.earliest_ends(times[taken]).min()))
            self._hold(kept(prepared, taken))
        for refused, reason in ((late, "late: its window has closed"), (ahead, "its time is in the future")):
            if refused.any():
                yield unwrapped(kept(prepared, refused), self.schema), reason

    def seconds_to_idle(self) -> float | None:
        idle = self.step.timing.idle
        return self._heard + idle - time.monotonic() if idle and self._held else None

    def close(self, workspace: Workspace) -> list[Records]:
        """The totals of the windows that are due."""
        is_idle = (left := self.seconds_to_idle()) is not None and left <= 0
        if not self._held or (self.watermark < self._next_end and not is_idle):
            return []
        parts = list(self._held.values())
        bounds = self.step.windows.bounds(parts)
        if is_idle:
            self.watermark = max(self.watermark, int(bounds.ends.max()))
        totals = list(self.step.windows.summed(parts, bounds, self._closed, self.watermark, workspace))
        self._closed = self.watermark
        stays = bounds.ends > self.watermark
        to_come = bounds.ends[stays] - self.watermark
        if self._shape.every:
            to_come = (to_come - 1) % self._shape.every + 1
        self._next_end = self.watermark + int(to_come.min()) if len(to_come) else -NEVER
        self._keep(stays)
        return totals

    def changes(self) -> dict[int, pa.RecordBatch | None]:
        """The batches to store, or to delete, since the last call."""
        changed, self._changed = self._changed, set()
        return {n: unwrapped(self._held[n], self.schema).batch if n in self._held else None for n in changed}

    def _hold(self, records: Records) -> None:
        """Small batches are merged in pairs, so that they stay few and no record is stored again often."""
        number = max(self._held, default=0) + 1
        for earlier in reversed(list(self._held)):
            if len(self._held[earlier].origins) > min(len(records.origins), BATCH_ROWS // 8):
                break
            records, number = glued([self._held.pop(earlier), records]), earlier
            self._changed.add(earlier)
        self._held[number] = records
        self._changed.add(number)

    def _keep(self, stays: Flags) -> None:
        numbers, parts = list(self._held), per_batch(list(self._held.values()), stays)
        for number, (records, its_own) in zip(numbers, parts, strict=True):
            if not its_own.all():
                self._changed.add(number)
                self._held[number] = kept(records, its_own)
            if not its_own.any():
                del self._held[number]
