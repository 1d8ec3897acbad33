"""Parquet output. Row groups are encoded side by side; a large one, and the last, some columns at a time."""

import math
import pickle
import shutil
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate, chain, groupby, islice
from typing import BinaryIO, ClassVar, Literal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import Field

from avpath.arrow.needs import EVERYTHING
from avpath.errors import BadValuesError
from refold.base.threads import OrderedPool, usable_cores
from refold.errors import RunError
from refold.formats.parquet import field_ids, storage
from refold.formats.parquet.footers import MAGIC, Footer, LeafChunk, chunks_in
from refold.formats.parquet.leaves import leaf_arrays, leaves_of
from refold.plugins.format import File, FileWriter, Inferred, OutputFormat, Split, Writer
from refold.schemas.evolution import drifted, unfit

Codec = Literal["snappy", "zstd", "gzip", "brotli", "lz4", "none"]

_GROUP_ROWS = 120_000
_GROUP_BYTES = 32 << 20
# Each column of a row group has a dictionary of its own, which pays only over many records. So a group
# with more leaves than this may grow.
_GROUP_LEAVES = 85
_MOST_GROWTH = 3.5
_FEW_LEAVES = 8  # only long values fill a group of so few, and half as many of those pack as well
_MOST_BATCHES = 256  # tiny batches cost far more memory than their buffers show, so they are joined
_ASIDE_IN_MEMORY_BYTES = 4 << 20
_SAMPLE_VALUES = 4096
_MOST_ENTRIES = 24_000  # a larger dictionary doubles the time to write, and saves little over snappy
_SHARED_BYTES = 1 << 20  # a smaller group is not worth several threads
_FAST_FROM_BYTES, _LARGEST_PAGE_BYTES = 1 << 20, 256 << 20
_MOST_THREADS = usable_cores()


class ParquetOutput(OutputFormat):
    name_ending: ClassVar[str] = ".parquet"

    compression: Codec = Field(default="snappy", description="How the pages inside the file are compressed.")

    def bind(self, schema: pa.Schema) -> "ParquetWriter":
        return ParquetWriter(schema, self.compression)


class ParquetWriter(Writer[pa.RecordBatch]):
    def __init__(self, schema: pa.Schema, codec: Codec) -> None:
        self.schema = schema
        self.stored = storage.stored_schema(schema)
        self.codec = codec
        # The fields that no value so far keeps from a narrower type. The files of one output share this.
        self.narrow = storage.narrowable(schema)

    def encode(self, batch: pa.RecordBatch, fast: bool) -> pa.RecordBatch:
        self.note(piece := storage.stored_batch(batch, self.stored))
        return piece

    def note(self, piece: pa.RecordBatch) -> None:
        self.narrow -= {route for route in self.narrow.copy() if not storage.fits_narrower(piece, route)}

    def start(self, stream: BinaryIO, existing: File | None = None) -> FileWriter[pa.RecordBatch]:
        if existing is not None and existing.size:
            return _Appender(stream, self, existing)
        return _Undecided(stream, self) if self.narrow else _RowGroups(stream, self.stored, self.codec)

    def align(self, parts: Sequence[File], replace: Callable[[int], BinaryIO]) -> None:
        """A part that was finished early, or in another process, may be narrower than another needs."""
        if len(parts) < 2 or not storage.narrowable(self.schema):
            return
        from refold.formats.parquet.scanning import ParquetSource

        wide = [storage.narrowable(ParquetSource(part, "us").schema) for part in parts]
        self.narrow -= (needed := set().union(*wide))
        for index, part in enumerate(parts):
            if wide[index] != needed:
                with tempfile.TemporaryFile() as widened:
                    _Appender(widened, self, part).finish()
                    widened.seek(0)
                    with replace(index) as stream:
                        shutil.copyfileobj(widened, stream)


class _Appender(FileWriter[pa.RecordBatch]):
    """Writes the existing records again, and the new ones after them, in types that hold both."""

    def __init__(self, stream: BinaryIO, new: ParquetWriter, existing: File) -> None:
        from refold.formats.parquet.reader import ParquetInput

        reader = ParquetInput().open([existing], None)
        old = reader.infer(full=True)
        schema = drifted(old.schema, new.schema, existing)
        self.existing = existing
        self.both = ParquetWriter(schema, new.codec)
        self.both.narrow -= storage.narrowable(new.schema) - new.narrow
        self.file = self.both.start(stream)
        self.conform = storage.restorer(new.stored, schema)
        decode = reader.decoder(Inferred(schema, final=True), EVERYTHING, fast=False)
        for chunk in reader.chunks(Split(existing)):
            if (decoded := decode(chunk)).unreadable:
                raise unfit(existing, decoded.unreadable[0].reason)
            self.file.write(self.both.encode(decoded.batch, fast=False))

    def write(self, piece: pa.RecordBatch) -> None:
        try:
            self.file.write(self.both.encode(self.conform(piece), fast=False))
        except BadValuesError as error:
            raise unfit(self.existing, error.reasons[0]) from error

    def finish(self) -> None:
        self.file.finish()


class _Undecided(FileWriter[pa.RecordBatch]):
    """Sets the records aside for as long as the types that they need are open."""

    def __init__(self, stream: BinaryIO, writer: ParquetWriter) -> None:
        self.stream = stream
        self.writer = writer
        self.aside = tempfile.SpooledTemporaryFile(_ASIDE_IN_MEMORY_BYTES)  # noqa: SIM115
        self.pieces = 0
        self.file: _RowGroups | None = None

    def write(self, piece: pa.RecordBatch) -> None:
        self.writer.note(piece)  # it may have been encoded in another process
        if self.file is None and self.writer.narrow:
            # A copy, because a slice is pickled with all that it was cut from.
            pickle.dump(pa.concat_batches([piece]), self.aside, pickle.HIGHEST_PROTOCOL)
            self.pieces += 1
        else:
            self._decided().write(piece)

    def finish(self) -> None:
        self._decided().finish()

    def _decided(self) -> "_RowGroups":
        if self.file is None:
            stored = storage.narrowed_schema(self.writer.stored, self.writer.narrow.copy())
            self.file = _RowGroups(self.stream, stored, self.writer.codec)
            with self.aside:
                self.aside.seek(0)
                for _ in range(self.pieces):
                    self.file.write(storage.stored_batch(pickle.load(self.aside), stored))
        return self.file


class _RowGroups(FileWriter[pa.RecordBatch]):
    """Only the caller's thread touches `stream`, so a writer that is abandoned writes nothing more to it."""

    def __init__(self, stream: BinaryIO, stored: pa.Schema, codec: Codec) -> None:
        self.stream = stream
        self.stored = stored
        self.with_ids = field_ids.stated(stored)
        self.codec = codec
        self.batches: list[pa.RecordBatch] = []
        self.rows = self.size = 0
        self.column_leaves = [list(leaves_of(field, (field.name,))) for field in stored]
        self.leaves = list(chain.from_iterable(self.column_leaves))
        least = 0.5 if len(self.leaves) <= _FEW_LEAVES else 1
        self.growth = min(max(len(self.leaves) / _GROUP_LEAVES, least), _MOST_GROWTH)
        self.dictionaries: list[str] | None = None
        self.pool = OrderedPool[tuple[list[LeafChunk], int]](_MOST_THREADS)
        self.footer = Footer(self._as_file([], range(len(stored))), len(self.leaves))
        stream.write(MAGIC)

    def write(self, piece: pa.RecordBatch) -> None:
        while len(piece):
            part, piece = piece[: _GROUP_ROWS - self.rows], piece[_GROUP_ROWS - self.rows :]
            self.batches.append(part)
            self.rows += len(part)
            self.size += part.nbytes
            if self.rows == _GROUP_ROWS or self.size >= _GROUP_BYTES * self.growth:
                self._end_group(parts=math.ceil(self.growth))
            elif len(self.batches) >= _MOST_BATCHES:
                self.batches = [pa.concat_batches(self.batches)]

    def finish(self) -> None:
        if self.batches:
            self._end_group(parts=1 if self.size < _SHARED_BYTES else _MOST_THREADS)
        self._append_encoded(leaving=0)
        self.pool.close()
        self.stream.write(self.footer.ending())

    def _end_group(self, parts: int) -> None:
        sample = max(self.batches, key=len)[:_SAMPLE_VALUES]
        if self.dictionaries is None:
            pairs = zip(self.leaves, leaf_arrays(sample.to_struct_array()), strict=False)
            self.dictionaries = [leaf.name for leaf, some in pairs if _repeats(some, self.rows / len(sample))]
        fast = _FAST_FROM_BYTES <= self.size <= _LARGEST_PAGE_BYTES
        for columns in _shares(sample, parts):
            self._append_encoded(leaving=_MOST_THREADS - 1)
            self.pool.start(partial(self._encoded, self.batches, columns, fast))
        self.batches, self.rows, self.size = [], 0, 0

    def _append_encoded(self, leaving: int) -> None:
        for chunks, rows in self.pool.results(leaving):
            for chunk in chunks:
                self.stream.writelines(chunk.pages)
                self.footer.add(chunk, rows)

    def _encoded(
        self, batches: list[pa.RecordBatch], columns: list[int], fast: bool
    ) -> tuple[list[LeafChunk], int]:
        """The columns' chunks, and their number of rows."""
        done: dict[int, list[LeafChunk] | None] = dict.fromkeys(columns)
        if fast:
            from refold.formats.parquet.fast_writing import FastEncoder

            encoder = FastEncoder(batches, self.codec, set(self.dictionaries or ()))
            done = {n: encoder.chunks(n, self.stored.field(n), self.column_leaves[n]) for n in columns}
        left = [n for n in columns if done[n] is None]
        others = iter(chunks_in(self._as_file(batches, left)) if left else ())
        chunks = (done[n] or islice(others, len(self.column_leaves[n])) for n in columns)
        return list(chain.from_iterable(chunks)), sum(map(len, batches))

    def _as_file(self, batches: list[pa.RecordBatch], columns: Sequence[int]) -> pa.Buffer:
        sink = pa.BufferOutputStream()
        try:
            with pq.ParquetWriter(
                sink,
                pa.schema(map(self.with_ids.field, columns)),
                compression=self.codec,
                use_dictionary=self.dictionaries or False,
                # Query engines skip row groups only by values that stand outside arrays and maps.
                write_statistics=[leaf.name for leaf in self.leaves if not leaf.is_repeated],
                data_page_version="1.0",  # which every reader knows
                write_batch_size=8192,
                write_page_checksum=True,
                store_schema=False,
            ) as parquet:
                if batches:
                    parquet.write_table(pa.Table.from_batches(batches).select(columns))
                else:
                    parquet.add_key_value_metadata(storage.details_entry(self.stored))
        except pa.ArrowException as error:
            raise RunError(f"the records cannot be written as Parquet: {error}") from error
        return sink.getvalue()


def _shares(sample: pa.RecordBatch, parts: int) -> list[list[int]]:
    """The columns' numbers, in up to that many runs of about the same size."""
    if parts == 1:
        return [list(range(sample.num_columns))]
    edges = list(accumulate((column.nbytes + 1 for column in sample.columns), initial=0))
    runs = groupby(range(sample.num_columns), lambda n: (edges[n] + edges[n + 1]) * parts // (2 * edges[-1]))
    return [list(run) for _, run in runs]


def _repeats(leaf: pa.Array, scale: float) -> bool:
    """Whether a dictionary pays in a row group that is `scale` times as long as the sample.

    A run of equal values, as an explode or a sort leaves them, says nothing of the rest, so it counts once.
    """
    codes = leaf[:_SAMPLE_VALUES].drop_null().dictionary_encode().indices.to_numpy()
    counts = np.bincount(codes[np.diff(codes, prepend=-1) != 0])
    if len(counts) * 3 <= counts.sum() * 2:
        return True
    once, twice = int((counts == 1).sum()), int((counts == 2).sum())
    unseen = once**2 / (2 * twice + 1)  # Chao's estimate
    values = (len(leaf) - leaf.null_count) * scale
    distinct = min(len(counts) + unseen, values * counts.sum() / len(codes))
    return bool(distinct <= min(values * 0.4, _MOST_ENTRIES))
