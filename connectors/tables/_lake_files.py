"""Shares records out among a table's new files, in flat memory."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa

from ._waiting import Shelf

Batches = Iterable[pa.RecordBatch]
Partition = tuple[Any, ...]
_HELD_BYTES = 32 << 20


def into_files(
    batches: Batches, partitioning: Sequence[Callable[[pa.Table], pa.ChunkedArray]], size: int
) -> Iterator[tuple[Partition, Batches]]:
    """For each file in turn, its partition and about `size` bytes of records, or the rest of them."""
    if not partitioning:
        yield from (((), run) for run in _runs(batches, size))
        return
    # Sorted on disk first, so that a partition has few files in whatever order its records come.
    with closing(Shelf()) as shelf:
        for records in map(pa.Table.from_batches, _runs(batches, _HELD_BYTES)):
            for partition, rows in _grouped(records, [values_of(records) for values_of in partitioning]):
                shelf.add([rows], partition)
        for partition in shelf.offsets:
            yield from ((partition, run) for run in _runs(shelf.batches(partition), size))


def _runs(batches: Batches, size: int) -> Iterator[Batches]:
    before = 0

    def number(batch: pa.RecordBatch) -> int:
        nonlocal before
        own, before = before // size, before + batch.nbytes
        return own

    return (run for _, run in groupby(filter(len, batches), number))


def _grouped(
    records: pa.Table, keys: Sequence[pa.ChunkedArray]
) -> Iterator[tuple[Partition, pa.RecordBatch]]:
    columns = {str(number): values for number, values in enumerate(keys)}
    numbered = pa.table(columns | {"row": np.arange(len(records))})
    groups = numbered.group_by(list(columns), use_threads=False).aggregate([("row", "list")])
    batch = pa.concat_batches(records.to_batches())
    for values, rows in zip(groups.select(list(columns)).to_pylist(), groups["row_list"], strict=True):
        yield tuple(values.values()), batch.take(rows.values)
