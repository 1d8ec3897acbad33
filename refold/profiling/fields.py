"""Follows a schema down to its leaves, with statistics at every field."""

from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct

from avpath import types
from avpath.arrow.columns import spans
from avpath.arrow.wording import dotted
from refold.profiling.values import Bin, Shown, TopValue, ValueStatistics


class FieldProfile(Struct, frozen=True):
    """For an array or a map, the figures from `distinct` on are about its length."""

    path: str  # `.orders[*].price`; a branch of a union is `.id(string)`
    type: str
    count: int  # nulls included; a field below a null is not counted
    nulls: int
    not_finite: int = 0  # NaN and infinities, which the figures below leave out
    distinct: int | None = None
    min: Shown | None = None
    max: Shown | None = None
    top: Sequence[TopValue] = ()
    histogram: Sequence[Bin] = ()
    estimated: Sequence[str] = ()  # the figures that are not exact; the counts in `top` are then lower bounds


class RecordProfiler:
    def __init__(self, schema: pa.Schema) -> None:
        self.records = 0
        self._fields = [_FieldProfiler(field, dotted(field.name)) for field in schema]

    def add(self, batch: pa.RecordBatch) -> None:
        self.records += batch.num_rows
        for profiler, column in zip(self._fields, batch.columns, strict=True):
            profiler.add(column)

    def profiles(self) -> list[FieldProfile]:
        return [profile for profiler in self._fields for profile in profiler.profiles()]


def profile_table(table: pa.Table) -> list[FieldProfile]:
    """One for each field at any depth, parents first."""
    profiler = RecordProfiler(table.schema)
    for batch in table.to_batches():
        profiler.add(batch)
    return profiler.profiles()


class _FieldProfiler:
    def __init__(self, field: pa.Field, path: str) -> None:
        self._field = field
        self._path = path
        self._count = self._nulls = self._not_finite = 0
        self._values: ValueStatistics | None = None
        children = []
        if types.is_union(field):
            children = [(branch, f"({branch.name})") for branch in types.branches(field)]
        elif types.is_record(field):
            children = [(child, dotted(child.name)) for child in field.type]
        elif types.is_array(field) or types.is_map(field):
            children = [(types.member(field), "[*]")]
            self._values = ValueStatistics(pa.field("length", pa.int32()))
        else:
            self._values = ValueStatistics(field)
        self._children = [_FieldProfiler(child, path + step) for child, step in children]

    def add(self, array: pa.Array) -> None:
        self._count += len(array)
        self._nulls += array.null_count
        if array.null_count == len(array):
            return
        present = array.drop_null()
        for child, part in zip(self._children, self._parts(present), strict=True):
            child.add(part)
        if self._values:
            self._values.add(self._measured(present))

    def profiles(self) -> Iterator[FieldProfile]:
        results = self._values.results() if self._values else {}
        kind = types.describe(self._field)
        yield FieldProfile(self._path, kind, self._count, self._nulls, self._not_finite, **results)
        for child in self._children:
            yield from child.profiles()

    def _parts(self, present: pa.Array) -> list[pa.Array]:
        if types.is_union(self._field):
            return [branch.drop_null() for branch in present.flatten()[1:]]
        if types.is_record(self._field):
            return list(present.flatten())
        if not self._children:
            return []
        members = spans(present)[1]
        return [members.field(1) if types.is_map(self._field) else members]

    def _measured(self, present: pa.Array) -> pa.Array:
        if self._children:
            return pc.subtract(present.offsets[1:], present.offsets[:-1])
        if not pa.types.is_floating(present.type):
            return present
        finite = present.filter(pc.is_finite(present))
        self._not_finite += len(present) - len(finite)
        return finite
