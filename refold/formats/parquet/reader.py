"""Parquet input. Only the needed leaves are read, and a row group of any size a few megabytes at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, groupby

import pyarrow as pa
from msgspec import Struct
from pydantic import Field

from avpath import types
from avpath.arrow.columns import record_batch, without_bad_rows
from avpath.arrow.needs import Needs, prune
from avpath.arrow.printing import json_text
from refold.errors import RunError
from refold.formats.fitting import common_schema
from refold.formats.parquet import weighing
from refold.formats.parquet.int96 import Int96Unit
from refold.formats.parquet.leaves import needed_leaves
from refold.formats.parquet.scanning import ParquetSource, Run
from refold.formats.parquet.storage import original_schema, restorer
from refold.plugins.format import Decoded, File, Inferred, InputFormat, Reader, Screen, Split, Unreadable
from refold.schemas.conforming import needed_part
from refold.schemas.foreign import adopt

_CHUNK_BYTES = 4 << 20
_CHUNK_CELLS = 1 << 21
_CHUNK_ROWS = 1 << 15
_PREVIEW_ROWS = 128
_SCREENED_ROWS = 1024  # in fewer, a second look at a row group costs more than it can save
_SCREEN_GAIN = 3  # how many columns must be needed for each that the filter reads


class ParquetInput(InputFormat):
    int96_unit: Int96Unit = Field(
        default="us", description="For the INT96 timestamps of Spark, Hive and Impala: `us`, or `ns`."
    )

    def open(self, files: Sequence[File], declared: pa.Schema | None) -> "ParquetReader":
        return ParquetReader(files, declared, self.int96_unit)


class Chunk(Struct, frozen=True):
    run: Run
    number: int
    size: int
    decoded_size: int


class Skipped(Struct, frozen=True):
    rows: int
    size: int
    decoded_size: int = 0


class ParquetReader(Reader[Chunk | Skipped]):
    def __init__(self, files: Sequence[File], declared: pa.Schema | None, int96_unit: Int96Unit) -> None:
        super().__init__(files)
        self.declared = declared
        self.int96_unit = int96_unit
        self.target: pa.Schema | None = None  # once it is known, columns that are not read are not weighed

    def infer(self, full: bool) -> Inferred:
        distinct: dict[bytes, tuple[File, pa.Schema]] = {}
        for file in self.files:
            schema = original_schema(ParquetSource(file, self.int96_unit).schema)
            distinct.setdefault(schema.serialize().to_pybytes(), (file, schema))
        files, schemas = [file for file, _ in distinct.values()], [schema for _, schema in distinct.values()]
        return Inferred(common_schema(self.declared, files, schemas), final=True)

    def splits(self, file: File, size: int) -> list[Split]:
        starts = [0]
        for start in _group_starts(ParquetSource(file, self.int96_unit)):
            if start - starts[-1] >= size:
                starts.append(start)
        return [Split(file, start, end) for start, end in zip(starts, [*starts[1:], None], strict=True)]

    def chunks(self, split: Split, small: bool = False) -> Iterator[Chunk]:
        source = ParquetSource(split.file, self.int96_unit)
        return _chunks(source, _groups(source, split), self.target, _PREVIEW_ROWS if small else _CHUNK_ROWS)

    def screened_chunks(self, split: Split, screen: Screen) -> Iterator[Chunk | Skipped]:
        """The filter's own columns are read, not their statistics, so any filter gives its exact answer."""
        source = ParquetSource(split.file, self.int96_unit)
        probe = _Projection(source, prune(screen.inferred.schema, screen.needs))
        whole = _Projection(source, prune(screen.inferred.schema, screen.all_needs))
        is_cheap = not probe.target.names or len(probe.leaves) * _SCREEN_GAIN <= len(whole.leaves)
        # A conversion may find bad records, which must be reported.
        is_as_stored = self.declared is None and needed_part(source.schema, whole.target) == whole.target
        can_skip = is_cheap and is_as_stored

        def is_skipped(group: int) -> bool:
            if not probe.target.names:
                return not screen.keeps_any(record_batch(probe.target, [], 1))
            if source.group_rows[group] < _SCREENED_ROWS:
                return False
            batches = (probe.decode(chunk).batch for chunk in _chunks(source, [group], probe.target))
            return not any(
                screen.keeps_any(batch[:_SCREENED_ROWS]) or screen.keeps_any(batch) for batch in batches
            )

        for skipped, groups in groupby(_groups(source, split), lambda group: can_skip and is_skipped(group)):
            if skipped:
                rows = sum(source.group_rows[group] for group in groups)
                yield Skipped(rows, source.file.size * rows // source.rows)
            else:
                yield from _chunks(source, groups, whole.target)

    def decoded_size(self, chunk: Chunk | Skipped) -> int:
        return chunk.decoded_size

    def decoder(self, inferred: Inferred, needs: Needs, fast: bool) -> Callable[[Chunk | Skipped], Decoded]:
        target = self.target = prune(inferred.schema, needs)

        @lru_cache(maxsize=8)
        def projection(source: ParquetSource) -> _Projection:
            return _Projection(source, target)

        def decode(chunk: Chunk | Skipped) -> Decoded:
            if isinstance(chunk, Chunk):
                return projection(chunk.run.source).decode(chunk)
            nothing = record_batch(target, [pa.nulls(0, field.type) for field in target], 0)
            return Decoded(nothing, chunk.rows, size=chunk.size, screened=chunk.rows)

        return decode


class _Projection:
    """Reads one file's share of the target schema."""

    def __init__(self, source: ParquetSource, target: pa.Schema) -> None:
        self.source = source
        self.target = target
        needed = types.root_field(needed_part(source.schema, target))
        self.leaves = needed_leaves(pa.struct(source.plain_schema), needed)
        self.conversion: tuple[pa.Schema, Callable[[pa.RecordBatch], pa.RecordBatch]] | None = None

    def decode(self, chunk: Chunk) -> Decoded:
        plain = chunk.run.batch(chunk.number, self.leaves)
        schema, conform = self.conversion = self.conversion or self._conversion(plain.schema)
        with self.source.blamed():
            batch = adopt(plain, schema)
        reasons: dict[int, str] = {}
        good, rows = without_bad_rows(conform, batch, reasons)
        if not (bad := sorted(reasons)):
            return Decoded(good, len(plain), size=chunk.size)
        texts = json_text(batch.take(bad).to_struct_array(), types.root_field(schema)).to_pylist()
        unreadable = [Unreadable(row, reasons[row], text) for row, text in zip(bad, texts, strict=True)]
        return Decoded(good, len(plain), rows, unreadable, size=chunk.size)

    def _conversion(self, plain: pa.Schema) -> tuple[pa.Schema, Callable[[pa.RecordBatch], pa.RecordBatch]]:
        schema = self.source.adopted(plain)
        try:
            return schema, restorer(schema, self.target)
        except ValueError as error:
            raise RunError(f"{self.source.file}: {error}") from error


def _groups(source: ParquetSource, split: Split) -> Iterator[int]:
    for number, (start, count) in enumerate(zip(_group_starts(source), source.group_rows, strict=True)):
        if count and start >= split.start and (split.end is None or start < split.end):
            yield number


def _chunks(
    source: ParquetSource, groups: Iterable[int], target: pa.Schema | None, most_rows: int = _CHUNK_ROWS
) -> Iterator[Chunk]:
    for run in _runs(source, groups, target, most_rows):
        for number, first in enumerate(range(0, run.rows, run.batch_rows)):
            rows = min(run.batch_rows, run.rows - first)
            yield Chunk(run, number, source.file.size * rows // source.rows, int(rows * run.row_bytes))


def _runs(
    source: ParquetSource, groups: Iterable[int], target: pa.Schema | None, most_rows: int
) -> Iterator[Run]:
    """The row groups, with small ones joined until they fill a chunk."""
    most_rows = min(most_rows, _CHUNK_CELLS // max(source.metadata.num_columns, 1) + 1)
    joined: list[int] = []
    rows, heaviest = 0, 1.0
    for number in groups:
        joined.append(number)
        rows += source.group_rows[number]
        heaviest = max(heaviest, _row_bytes(source, number, target, most_rows))
        batch_rows = max(min(most_rows, int(_CHUNK_BYTES / heaviest)), 1)
        if rows >= batch_rows:
            yield Run(source, joined, batch_rows, heaviest)
            joined, rows, heaviest = [], 0, 1.0
    if joined:
        yield Run(source, joined, batch_rows, heaviest)


def _row_bytes(source: ParquetSource, number: int, target: pa.Schema | None, most_rows: int) -> float:
    group = source.metadata.row_group(number)
    encoded: float = max(group.total_byte_size / group.num_rows, 1)
    if min(group.num_rows, most_rows) * group.total_byte_size <= _CHUNK_BYTES:
        return encoded  # no text is longer than the whole group
    leaves = _Projection(source, source.schema if target is None else target).leaves
    rows = max(min(most_rows, int(_CHUNK_BYTES / encoded)), 1)
    return max(encoded, weighing.row_bytes(source, number, leaves, rows))


def _group_starts(source: ParquetSource) -> list[int]:
    """Judged by the rows before each. Asking pyarrow for a damaged column's offset aborts the process."""
    befores = list(accumulate(source.group_rows, initial=0))[:-1]
    return [source.file.size * before // max(source.rows, 1) for before in befores]
