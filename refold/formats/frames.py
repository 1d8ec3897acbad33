"""Frames of pandas, Polars and Arrow: as a source, and as a result."""

import hashlib
import sys
from functools import cached_property
from typing import Any

import pyarrow as pa

from avpath.types import root_field, walk
from refold.base.collector import without_collecting
from refold.errors import RunError, mistake
from refold.formats.memory import MemoryReader


class _Frame:
    """A frame as an input."""

    parameters: dict[str, Any] = {}  # noqa: RUF012

    def __init__(self, table: pa.Table, label: str) -> None:
        self.size, self._table, self._label = table.nbytes, table, label

    def __str__(self) -> str:
        return self._label

    @cached_property
    def stamp(self) -> object:
        digest = hashlib.sha256(self._table.schema.serialize())
        for batch in self._table.to_batches():
            digest.update(batch.serialize())
        return digest.hexdigest()


class FrameReader(MemoryReader):
    def __init__(self, frame: Any, label: str) -> None:
        try:
            self.table = MemoryReader.of_arrow(_without_row_labels(frame)).table
        except (pa.ArrowException, ValueError, OverflowError) as error:
            hint = "give each column one type, or pass the records as `inline=[...]`, where types may mix"
            raise mistake(
                f"the {label} cannot be read: {'; '.join(map(str, error.args))}", hint=hint
            ) from error
        self.inputs = [_Frame(self.table, label)]

    def __repr__(self) -> str:
        """The same in every process, as a retry is known by its settings."""
        return "FrameReader"


def _without_row_labels(frame: Any) -> Any:
    """A pandas index is data only where it has a name."""
    pandas = sys.modules.get("pandas")
    if pandas is None or not isinstance(frame, pandas.DataFrame):
        return frame
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    return pa.Table.from_pandas(frame.reset_index(named) if named else frame, preserve_index=False)


@without_collecting()
def as_pandas(table: pa.Table) -> Any:
    """Left to itself, pyarrow makes floats of the integers beside a null, at any depth."""
    import pandas as pd  # type: ignore[import-untyped]

    from avpath.values import to_python

    exact = {pa.int32(): pd.Int32Dtype(), pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}
    columns = {}
    for field, column in zip(table.schema, table.columns, strict=True):
        if pa.types.is_nested(field.type):
            values = [value for chunk in column.chunks for value in to_python(chunk, field)]
            columns[field.name] = pd.Series(values, dtype=object)
        else:
            columns[field.name] = column.to_pandas(types_mapper=exact.get)
    return pd.DataFrame(columns, index=pd.RangeIndex(len(table)))


def as_polars(table: pa.Table) -> Any:
    import polars as pl

    for route, field in walk(root_field(table.schema)):
        if pa.types.is_decimal256(field.type):
            raise RunError(
                f"Polars has no decimal of more than 38 digits, as .{'.'.join(route)} is\n"
                "  cast it with string(...) or decimal(...)"
            )
    return pl.DataFrame(table)
