"""One Parquet file: its footer, and its rows a bounded number at a time."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from avpath.arrow.columns import is_text
from refold.errors import RunError
from refold.formats.parquet import int96
from refold.formats.parquet.footers import MAGIC, SCHEMA_DEPTH
from refold.formats.parquet.int96 import Int96Unit
from refold.formats.parquet.leaves import leaf_arrays
from refold.formats.parquet.storage import detailed_schema
from refold.plugins.format import File

_READ_BUFFER_BYTES = 16 << 20  # shared by the columns that are read
_PROBE_BUFFER_BYTES = 256 << 10
_LEAST_BUFFER_BYTES = 16 << 10


class ParquetSource:
    def __init__(self, file: File, int96_unit: Int96Unit) -> None:
        self.file = file
        self.int96_unit = int96_unit
        with self.blamed(), file.open() as stream:
            try:
                opened = _open(stream, int96_unit)
            except pa.ArrowInvalid:
                _check_magic(file, stream)
                raise
            self.metadata = opened.metadata
            self.plain_schema = opened.schema_arrow

    @cached_property
    def schema(self) -> pa.Schema:
        return self.adopted(self.plain_schema)

    @cached_property
    def group_rows(self) -> list[int]:
        rows = [self.metadata.row_group(n).num_rows for n in range(self.metadata.num_row_groups)]
        # Some early writers leave the total at 0. Each group's own count is checked as it is read.
        if self.metadata.num_rows not in (0, sum(rows)) or min(rows, default=0) < 0:
            raise RunError(f"{self.file}: the Parquet footer is damaged: its counts of rows disagree")
        return rows

    @cached_property
    def rows(self) -> int:
        return sum(self.group_rows)

    def adopted(self, plain: pa.Schema) -> pa.Schema:
        with self.blamed():
            return detailed_schema(plain, self.metadata.metadata or {})

    @contextmanager
    def blamed(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError, ValueError) as error:
            raise RunError(f"{self.file}: cannot be read as Parquet: {str(error).strip()}") from error

    def batches(self, groups: Sequence[int], leaves: Sequence[int], rows: int) -> Iterator[pa.RecordBatch]:
        """Batches of `rows` rows, and then one of the rest."""
        held: list[pa.RecordBatch] = []
        count = 0
        with self.blamed(), self.file.open() as stream:
            wrong = {leaf: self._wrong_int96(stream, groups, leaf, rows) for leaf in leaves}
            for batch in self.read(stream, groups, leaves, rows):
                batch.validate()
                if any(wrong.values()):
                    for array, right in zip(
                        leaf_arrays(batch.to_struct_array()), wrong.values(), strict=True
                    ):
                        if right:
                            int96.correct(array, right)
                for array in leaf_arrays(batch.to_struct_array()):
                    array.validate(full=not (array.type == pa.string() and is_text(array)))
                held.append(batch)
                count += len(batch)
                if count >= rows:
                    joined = _joined(held)
                    count -= rows
                    held = [joined[rows:]] if count else []
                    yield joined[:rows]
            if count:
                yield _joined(held)

    def read(
        self,
        stream: BinaryIO,
        groups: Sequence[int],
        leaves: Sequence[int],
        rows: int,
        unit: str | None = None,
        coded: bool = False,
    ) -> Iterator[pa.RecordBatch]:
        """As pyarrow gives them. With `coded`, texts come as a dictionary and indexes into it."""
        buffer_size = (_PROBE_BUFFER_BYTES if coded else _READ_BUFFER_BYTES) // len(leaves)
        buffer_size = max(buffer_size, _LEAST_BUFFER_BYTES)
        reader = _open(
            stream, unit or self.int96_unit, self.metadata, buffer_size, leaves if coded else None
        ).reader
        # One at a time, because pyarrow cannot join nested dictionary columns across row groups.
        for group in groups:
            missing = self.metadata.row_group(group).num_rows
            for batch in reader.iter_batches(rows, [group], column_indices=leaves, use_threads=False):
                missing -= len(batch)
                yield batch
            if missing:
                raise ValueError(f"row group {group + 1} does not have the rows that the footer states")

    def stated(self, stream: BinaryIO, group: int, leaves: Sequence[int]) -> list[pq.ColumnChunkMetaData]:
        """Asking for a damaged entry of the footer aborts the process, but reading no rows of it raises."""
        reader = _open(stream, self.int96_unit, self.metadata, _LEAST_BUFFER_BYTES).reader
        next(reader.iter_batches(0, [group], column_indices=leaves, use_threads=False), None)
        return list(map(self.metadata.row_group(group).column, leaves))

    def _wrong_int96(self, stream: BinaryIO, groups: Sequence[int], leaf: int, rows: int) -> dict[int, int]:
        column, found = self.metadata.schema.column(leaf), dict[int, int]()
        if column.physical_type != "INT96":
            return found
        for pair in zip(
            *(self.read(stream, groups, [leaf], rows, unit) for unit in ("s", "ns")), strict=True
        ):
            seconds, nanos = (next(leaf_arrays(batch.column(0))) for batch in pair)
            try:
                found |= int96.corrections(seconds, nanos, self.int96_unit)
            except ValueError as error:
                raise RunError(f"{self.file}: {column.path} {error}") from error
        return found


class Run:
    """Consecutive row groups, which can only be read from their start. Threads take turns to read on."""

    def __init__(
        self, source: ParquetSource, groups: Sequence[int], batch_rows: int, row_bytes: float
    ) -> None:
        self.row_bytes = row_bytes
        self.source = source
        self.groups = groups
        self.batch_rows = batch_rows
        self.rows = sum(source.group_rows[group] for group in groups)
        self._lock = threading.Lock()
        self._restart(())

    def batch(self, number: int, leaves: Sequence[int]) -> pa.RecordBatch:
        with self._lock:
            if leaves != self._leaves or (number < self._read and number not in self._waiting):
                self._restart(leaves)
            try:
                while self._read <= number:
                    self._waiting[self._read] = next(self._batches)
                    self._read += 1
                if self._read * self.batch_rows >= self.rows:
                    next(self._batches, None)  # ends the reading, which closes the file
            except BaseException:
                self._restart(leaves)  # so that every thread meets the same failure
                raise
            return self._waiting.pop(number)

    def _restart(self, leaves: Sequence[int]) -> None:
        self._leaves = leaves
        self._batches = self.source.batches(self.groups, leaves, self.batch_rows)
        self._read = 0
        self._waiting: dict[int, pa.RecordBatch] = {}


def _open(
    stream: BinaryIO,
    unit: str,
    metadata: pq.FileMetaData | None = None,
    buffer_size: int = 0,
    coded: Sequence[int] | None = None,
) -> pq.ParquetFile:
    return pq.ParquetFile(
        stream,
        metadata=metadata,
        buffer_size=buffer_size,
        pre_buffer=False,
        read_dictionary=coded,
        coerce_int96_timestamp_unit=unit,
        page_checksum_verification=True,
        schema_depth_limit=SCHEMA_DEPTH,
    )


def _check_magic(file: File, stream: BinaryIO) -> None:
    stream.seek(0)
    if not MAGIC.startswith(stream.read(len(MAGIC))):
        raise RunError(f"{file}: this is not a Parquet file; set `format` if its ending misleads")
    stream.seek(max(file.size - len(MAGIC), len(MAGIC)))
    if stream.read() != MAGIC:
        raise RunError(f"{file}: the file is truncated: its Parquet footer is missing")


def _joined(batches: list[pa.RecordBatch]) -> pa.RecordBatch:
    return batches[0] if len(batches) == 1 else pa.concat_batches(batches)
