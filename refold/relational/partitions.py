"""Dividing more than fits in memory by key, and putting the results back in the order of the input."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import groupby
from tempfile import TemporaryFile
from typing import IO

import numpy as np
import pyarrow as pa

from refold.plugins.processor import Records, Spool, Workspace
from refold.relational.batches import (
    Numbers,
    budget,
    chunks,
    column_of,
    glued,
    origins_of,
    taken,
    weight,
)
from refold.relational.ordering import order_of
from refold.relational.preparing import KEY
from refold.relational.sorting import merge
from refold.relational.spool import RecordSpool

_MOST_PARTS = 128
_NULL_HASH = hash(b"null")


def parts(spools: Sequence[Spool], workspace: Workspace) -> Iterator[Sequence[Spool]]:
    """The inputs, divided alike by key, until the last of them fits in memory or has a single key."""
    if weight(spools[-1]) <= budget(workspace):
        yield spools
        return
    for part, is_one_key in split(spools, workspace):
        yield from [part] if is_one_key else parts(part, workspace)


def split(spools: Sequence[Spool], workspace: Workspace) -> Iterator[tuple[Sequence[Spool], bool]]:
    """The inputs, divided alike by key, each part with whether it has a single key. Rows keep their order."""
    count = min(3 * weight(spools[-1]) // (2 * budget(workspace) + 1) + 2, _MOST_PARTS)
    divider = _Divider(count, _hashes(next(iter(spools[-1])).batch.column(KEY)))
    with ExitStack() as cleanup:
        divided = []
        for spool in spools:
            targets = [RecordSpool(spool.schema, 0, workspace.folder) for _ in range(count + 1)]
            for target in targets:
                cleanup.callback(target.discard)
            divider.divide(chunks(spool, budget(workspace) // 2), targets)
            divided.append(targets)
        for number, part in enumerate(zip(*divided, strict=True)):
            if any(spool.rows for spool in part):
                yield part, divider.has_one_key(number)
            for spool in part:
                spool.discard()


class _Divider:
    """The sample's commonest key gets a part to itself, so that it is not written again and again."""

    def __init__(self, count: int, sample: Numbers) -> None:
        hashes, times = np.unique(sample, return_counts=True)
        self._commonest = hashes[times.argmax()]
        self._count = count
        # Drawn anew for each division, which therefore parts the keys that the one before kept together.
        self._multiplier = np.random.default_rng().integers(1 << 62) * 2 + 1
        self._lowest = np.full(count + 1, np.iinfo(np.int64).max)
        self._highest = np.full(count + 1, np.iinfo(np.int64).min)

    def divide(self, source: Iterable[list[Records]], targets: Sequence[RecordSpool]) -> None:
        for chunk in source:
            hashes = np.concatenate([_hashes(keys) for keys in column_of(chunk, KEY).chunks])
            numbers = (hashes * self._multiplier >> 32 & 0xFFFFFFFF) * self._count >> 32
            numbers[hashes == self._commonest] = self._count
            np.minimum.at(self._lowest, numbers, hashes)
            np.maximum.at(self._highest, numbers, hashes)
            records = glued(chunk)
            ends = np.cumsum(np.bincount(numbers, minlength=len(targets)))
            for target, rows in zip(targets, np.split(order_of(numbers, len(targets)), ends), strict=False):
                if len(rows):
                    target.append(taken(records, rows))
        for target in targets:
            target.close()

    def has_one_key(self, number: int) -> bool:
        return bool(self._lowest[number] == self._highest[number])


def _hashes(keys: pa.Array) -> Numbers:
    if pa.types.is_integer(keys.type):
        return np.asarray(keys.fill_null(_NULL_HASH).to_numpy())
    return np.fromiter(map(hash, keys.to_numpy(zero_copy_only=False)), np.int64, len(keys))


def in_input_order(
    spools: Sequence[Spool], work: Callable[[Sequence[Spool]], Iterator[Records]], workspace: Workspace
) -> Iterator[Records]:
    """What `work` gives, in the order of the input rows that it came from.

    `work` sees row numbers, counted through all the inputs, as origins. They must ascend within each batch.
    """
    workspace.folder.mkdir(parents=True, exist_ok=True)
    with TemporaryFile(dir=workspace.folder) as origins:
        starts = np.cumsum([0, *(spool.rows for spool in spools)])
        numbered = [
            _Numbered(spool, int(start), origins) for spool, start in zip(spools, starts, strict=False)
        ]
        for batch, numbers in merge(_ascending_runs(work(numbered)), _by_origin, workspace):
            origins.flush()
            # Mapped anew for each batch, so that the pages read do not stay in memory.
            yield Records(batch, np.asarray(np.memmap(origins, np.int64, "r")[numbers]))


class _Numbered:
    """A spool with row numbers for origins. The true origins are written to a file, at those positions."""

    def __init__(self, spool: Spool, start: int, origins: IO[bytes]) -> None:
        self.schema, self.rows, self.nbytes = spool.schema, spool.rows, spool.nbytes
        self._spool, self._start, self._origins = spool, start, origins

    def __iter__(self) -> Iterator[Records]:
        start = self._start
        for batch, origins in self._spool:
            self._origins.seek(start * origins.itemsize)
            self._origins.write(origins.tobytes())
            yield Records(batch, np.arange(start, start + len(origins)))
            start += len(origins)


def _ascending_runs(stream: Iterator[Records]) -> Iterator[Iterator[Records]]:
    run, last = 0, 0

    def run_of(records: Records) -> int:
        nonlocal run, last
        run += int(records.origins[0] < last)
        last = records.origins[-1]
        return run

    return (records for _, records in groupby((each for each in stream if len(each.origins)), run_of))


def _by_origin(chunk: Sequence[Records]) -> Numbers:
    numbers = origins_of(chunk)
    return order_of(numbers, int(numbers.max()) + 1)


def by_key(
    spools: Sequence[Spool], work: Callable[..., Iterator[Records]], workspace: Workspace
) -> Iterator[Records]:
    """What `work` gives for each of the `parts`, in input order."""
    if weight(spools[-1]) <= budget(workspace):
        return work(*spools)
    return in_input_order(
        spools,
        lambda whole: (records for part in parts(whole, workspace) for records in work(*part)),
        workspace,
    )
