"""Records on their way through Spark, which sees only opaque values and numbers of partitions."""

import pickle
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np
import pyarrow as pa
from msgspec import Struct

from avpath.arrow.columns import record_batch
from avpath.arrow.keys import equality_key, ordered_key
from refold.plugins.processor import Records
from refold.relational.batches import Numbers
from refold.relational.ordering import inverse, order_of, stable_order

# A row's place is the number of the task that gave it, counted through all inputs of the whole step and
# shifted by this, plus the count of that task's rows before it. So places ascend in the local engine's order.
ROW_BITS = 38
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


class Parcel(Struct, frozen=True):
    side: int  # which input of the whole step
    rows: pa.StructArray
    origins: Numbers
    places: Numbers

    @classmethod
    def of(cls, side: int, records: Records, places: Numbers) -> "Parcel":
        rows = pa.concat_arrays([records.batch.to_struct_array()])  # a slice would be pickled with its parent
        return cls(side, rows, records.origins, places)

    def batch(self, schema: pa.Schema) -> pa.RecordBatch:
        return record_batch(schema, self.rows.flatten(), len(self.rows))

    def divided(self, buckets: Numbers, count: int) -> Iterator[tuple[int, "Parcel"]]:
        """The rows of each bucket, in their order."""
        ends = np.cumsum(np.bincount(buckets, minlength=count))
        for bucket, rows in enumerate(np.split(order_of(buckets, count), ends[:-1])):
            if len(rows):
                yield bucket, Parcel(self.side, self.rows.take(rows), self.origins[rows], self.places[rows])


def hash_buckets(rows: pa.StructArray, names: Sequence[str], count: int) -> Numbers:
    """Equal keys get the same bucket in every process, which Python's own `hash` does not promise."""
    mixed = np.zeros(len(rows), np.uint64)
    for name in names:
        key = equality_key(rows.field(name), rows.type.field(name))
        if pa.types.is_integer(key.type):
            numbers = key.fill_null(0).to_numpy().view(np.uint64)
        else:
            numbers = np.fromiter(map(zlib.crc32, key.fill_null(b"").to_numpy(False)), np.uint64, len(key))
        mixed = (mixed ^ numbers) * _GOLDEN
    return ((mixed >> 32) * count >> 32).view(np.int64)


def sort_keys(rows: pa.StructArray, names: Sequence[str]) -> pa.Table:
    return pa.table([ordered_key(rows.field(name)) for name in names], names)


def range_bounds(sample: pa.Table, descending: Sequence[bool], count: int) -> pa.Table:
    """The keys that cut the sample into `count` even ranges."""
    return sample.take(stable_order(sample.columns, descending)[np.arange(1, count) * len(sample) // count])


def range_buckets(keys: pa.Table, bounds: pa.Table, descending: Sequence[bool]) -> Numbers:
    """How many bounds each key has reached, in the very order that the step sorts by."""
    ranks = inverse(stable_order(pa.concat_tables([bounds, keys]).columns, descending))
    return np.searchsorted(ranks[: len(bounds)], ranks[len(bounds) :])


def in_order_of_places(parcels: Iterable[Parcel], folder: Path) -> Iterator[Parcel]:
    """By their first places. A shuffle delivers them in any order, so they wait on disk."""
    with TemporaryFile(dir=folder) as file:
        offsets = []
        for parcel in parcels:
            offsets.append((int(parcel.places[0]), file.tell()))
            pickle.dump(parcel, file, pickle.HIGHEST_PROTOCOL)
        for _, offset in sorted(offsets):
            file.seek(offset)
            yield pickle.load(file)
