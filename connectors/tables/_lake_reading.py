"""A version of a Delta or Iceberg table as a source. Later commits do not change what it gives."""

from collections.abc import Iterable, Iterator
from copy import copy
from typing import Self

import pyarrow as pa

from avpath.arrow.needs import Needs, Route
from refold.errors import RunError
from refold.formats.batches import ArrowReader
from refold.plugins.source import NamedInput, SourceSplit

from ._lake import Lake
from ._lake_types import as_read

_EXPANSION = 8  # of compressed Parquet
# Bounds of other types may be cut short or rounded.
_HAVE_EXACT_BOUNDS = (pa.types.is_integer, pa.types.is_date, pa.types.is_timestamp)


class LakeReader(ArrowReader):
    def __init__(self, lake: Lake, declared: pa.Schema | None) -> None:
        with lake.explaining("read"):
            if (version := lake.load()) is None:
                raise RunError(f"cannot read {lake}: {lake.missing()}")
            self._splits, schema = version.splits(), as_read(version.schema)
        self._lake, self._version = lake, version
        size = sum(split.size for split in self._splits) * _EXPANSION
        super().__init__(NamedInput(str(lake), size, version.stamp), schema, declared)

    def splits(self, needs: Needs, size: int | None = None) -> Iterable[SourceSplit]:
        return self._splits

    def batches(self, split: SourceSplit, columns: list[str]) -> Iterator[pa.RecordBatch]:
        with self._lake.explaining("read"):
            yield from self._version.batches(split, columns)

    def since(self, route: Route, value: pa.Scalar) -> Self:
        later, schema = copy(self), self._version.schema
        is_stored_so = (
            len(route) == 1 and route[0] in schema.names and schema.field(route[0]).type == value.type
        )
        if is_stored_so and any(test(value.type) for test in _HAVE_EXACT_BOUNDS):
            with self._lake.explaining("read"):
                later._splits = self._version.splits((route[0], value))
        return later
