"""What each aggregate function keeps for its groups while the rows pass by."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from avpath import types
from avpath.arrow.columns import list_of, offsets_of
from avpath.arrow.keys import equality_key
from refold.base.limits import MAX_RECORD_BYTES
from refold.errors import RunError
from refold.plugins.processor import Records, Workspace
from refold.relational.batches import Numbers, budget, chunks, column_of, flags, origins_of, row_bytes
from refold.relational.groups import Groups
from refold.relational.ordering import order_of
from refold.relational.partitions import parts
from refold.relational.preparing import KEY
from refold.relational.spool import RecordSpool
from refold.relational.sums import Adder, carry


class Accumulator(ABC):
    """Is given values of the type `field` in input order, each with the number of its group."""

    def __init__(self, field: pa.Field, label: str, workspace: Workspace) -> None:
        self.field = field
        self.label = label
        self.workspace = workspace
        self.start()

    @staticmethod
    @abstractmethod
    def result_field(field: pa.Field) -> pa.Field: ...

    @abstractmethod
    def start(self) -> None: ...

    @abstractmethod
    def add(self, values: pa.Array, groups: Numbers, count: int) -> None:
        """`count` is the number of groups so far."""

    @abstractmethod
    def result(self, count: int) -> pa.Array: ...

    @property
    def nbytes(self) -> int:
        """What is kept beyond a few numbers for each group."""
        return 0

    def discard(self) -> None:  # noqa: B027
        """Removes what was written to disk."""


def _widened(totals: NDArray[Any], count: int) -> NDArray[Any]:
    """`totals` with zeros for the groups that are new."""
    wider = np.zeros((*totals.shape[:-1], count), totals.dtype)
    wider[..., : totals.shape[-1]] = totals
    return wider


def _not_null(values: pa.Array, groups: Numbers) -> tuple[pa.Array, Numbers]:
    return (values.drop_null(), groups[flags(values.is_valid())]) if values.null_count else (values, groups)


class Count(Accumulator):
    @staticmethod
    def result_field(field: pa.Field) -> pa.Field:
        return pa.field("", pa.int64(), False)

    def start(self) -> None:
        self.counts = np.zeros(0, np.int64)

    def add(self, values: pa.Array, groups: Numbers, count: int) -> None:
        self.counts = _widened(self.counts, count)
        np.add.at(self.counts, groups[flags(values.is_valid())] if values.null_count else groups, 1)

    def result(self, count: int) -> pa.Array:
        return pa.array(_widened(self.counts, count))


class Sum(Count):
    @staticmethod
    def result_field(field: pa.Field) -> pa.Field:
        return pa.field("", Adder(field.type, "").total_type)

    def start(self) -> None:
        super().start()
        self.adder = Adder(self.field.type, self.label)
        self.totals = self.adder.zeros(0)

    def add(self, values: pa.Array, groups: Numbers, count: int) -> None:
        super().add(values, groups, count)
        self.totals = _widened(self.totals, count)
        # Doubles are added one by one in input order, so the sum does not depend on where batches end.
        with self.adder.adding():
            for totals, digits in zip(self.totals, self.adder.digits(values), strict=True):
                np.add.at(totals, groups, digits)
        carry(self.totals)

    def result(self, count: int) -> pa.Array:
        return self.adder.totals(_widened(self.totals, count), _widened(self.counts, count))


class Average(Sum):
    @staticmethod
    def result_field(field: pa.Field) -> pa.Field:
        return pa.field("", pa.float64())

    def result(self, count: int) -> pa.Array:
        return self.adder.averages(_widened(self.totals, count), _widened(self.counts, count))


class _Choice(Accumulator):
    """Keeps one value of each group, which competes again with the next values."""

    @staticmethod
    def result_field(field: pa.Field) -> pa.Field:
        return field.with_nullable(True)

    def start(self) -> None:
        self.kept = pa.nulls(0, self.field.type)
        self.owners = np.zeros(0, np.int64)

    def add(self, values: pa.Array, groups: Numbers, count: int) -> None:
        if len(self.owners):
            values, groups = pa.concat_arrays([self.kept, values]), np.concatenate([self.owners, groups])
        self.kept, self.owners = self.choose(values, groups, count)

    @abstractmethod
    def choose(self, values: pa.Array, groups: Numbers, count: int) -> tuple[pa.Array, Numbers]: ...

    def result(self, count: int) -> pa.Array:
        rows = np.full(count, -1)
        rows[self.owners] = np.arange(len(self.owners))
        return self.kept.take(pa.array(rows, mask=rows < 0))

    @property
    def nbytes(self) -> int:
        return int(self.kept.nbytes)


class First(_Choice):
    def choose(self, values: pa.Array, groups: Numbers, count: int) -> tuple[pa.Array, Numbers]:
        rows = np.full(count, len(groups))
        np.minimum.at(rows, groups, np.arange(len(groups)))
        owners = np.flatnonzero(rows < len(groups))
        return values.take(rows[owners]), owners


class Last(_Choice):
    def choose(self, values: pa.Array, groups: Numbers, count: int) -> tuple[pa.Array, Numbers]:
        rows = np.full(count, -1)
        np.maximum.at(rows, groups, np.arange(len(groups)))
        owners = np.flatnonzero(rows >= 0)
        return values.take(rows[owners]), owners


class Min(_Choice):
    """NaN counts as larger than any other number, as it does in a sort."""

    pick: np.ufunc = np.fmin
    arrow_name = "min"

    def choose(self, values: pa.Array, groups: Numbers, count: int) -> tuple[pa.Array, Numbers]:
        values, groups = _not_null(values, groups)
        if not (pa.types.is_integer(values.type) or pa.types.is_floating(values.type)):
            table = pa.table({"group": groups, "value": values})
            best = table.group_by("group", use_threads=False).aggregate([("value", self.arrow_name)])
            return best[f"value_{self.arrow_name}"].combine_chunks(), best["group"].to_numpy()
        numbers = values.to_numpy()
        extremes, seen = np.zeros(count, numbers.dtype), np.zeros(count, np.bool_)
        extremes[groups], seen[groups] = numbers, True
        with np.errstate(invalid="ignore"):
            self.pick.at(extremes, groups, numbers)
        return pa.array(extremes[seen]), np.flatnonzero(seen)


class Max(Min):
    pick = np.maximum
    arrow_name = "max"


class List(Accumulator):
    @staticmethod
    def result_field(field: pa.Field) -> pa.Field:
        return pa.field("", pa.list_(types.unplaced(field).with_name("item")), False)

    def start(self) -> None:
        self.values = [pa.nulls(0, self.field.type)]
        self.groups = [np.zeros(0, np.int64)]
        self._held = 0
        self._next_check = MAX_RECORD_BYTES

    def add(self, values: pa.Array, groups: Numbers, count: int) -> None:
        self.values.append(values)
        self.groups.append(groups)
        self._held += values.nbytes + groups.nbytes
        if self._held > self._next_check:
            self._check_sizes()
            self._next_check = 2 * self._held

    def _check_sizes(self) -> None:
        sizes = np.concatenate([row_bytes(values) for values in self.values])
        if np.bincount(np.concatenate(self.groups), sizes).max() > MAX_RECORD_BYTES:
            raise RunError(f"{self.label} is larger than a record may be ({MAX_RECORD_BYTES >> 20} MiB)")

    def result(self, count: int) -> pa.Array:
        groups = np.concatenate(self.groups)
        offsets = offsets_of(np.bincount(groups, minlength=count))
        elements = pa.concat_arrays(self.values).take(order_of(groups, count))
        return list_of(self.result_field(self.field).type, offsets, elements)

    @property
    def nbytes(self) -> int:
        return self._held


class CountDistinct(Count):
    """Spools the values with their groups for origins, since even one group's may not fit in memory."""

    def start(self) -> None:
        schema = pa.schema({KEY: equality_key(pa.nulls(0, self.field.type), self.field).type})
        self.seen = RecordSpool(schema, budget(self.workspace) // 2, self.workspace.folder)

    def add(self, values: pa.Array, groups: Numbers, count: int) -> None:
        keys, groups = _not_null(equality_key(values, self.field), groups)
        self.seen.append(Records(pa.record_batch([keys], self.seen.schema), groups))

    def result(self, count: int) -> pa.Array:
        self.seen.close()
        counts = np.zeros(count, np.int64)
        for (part,) in parts([self.seen], self.workspace):
            values = Groups(part.schema.field(KEY).type)
            pairs = np.zeros(0, np.int64)
            for chunk in chunks(part, budget(self.workspace)):
                pairs = np.concatenate([pairs, values.add(column_of(chunk, KEY)) * count + origins_of(chunk)])
                pairs.sort()
                pairs = pairs[np.diff(pairs, prepend=-1) > 0]
            np.add.at(counts, pairs % count, 1)
        return pa.array(counts)

    def discard(self) -> None:
        self.seen.discard()
