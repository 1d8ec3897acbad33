"""Parquet output. A row group is encoded on a thread of its own while the next one fills."""

import io
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import BinaryIO, ClassVar, Literal

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import Field

from avpath import types
from avpath.needs import EVERYTHING
from refold.errors import RunError
from refold.formats.contract import FileWriter, OutputFormat, Split, Writer
from refold.formats.parquet import storage
from refold.formats.parquet.leaves import leaf_arrays
from refold.formats.parquet.reader import ParquetInput
from refold.schemas.conforming import conformer
from refold.schemas.evolution import merge_schemas
from refold.storage.location import File

Codec = Literal["snappy", "zstd", "gzip", "brotli", "lz4", "none"]

_GROUP_ROWS = 120_000
_GROUP_BYTES = 32 << 20
_MOST_BATCHES = 256  # tiny batches cost far more memory than their buffers show, so they are joined
_SAMPLE_VALUES = 4096
_PIPE_BYTES = 1 << 20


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

    def encode(self, batch: pa.RecordBatch, fast: bool) -> pa.RecordBatch:
        return storage.stored_batch(batch, self.stored)

    def start(self, stream: BinaryIO, existing: File | None = None) -> FileWriter[pa.RecordBatch]:
        if existing is None or not existing.size:
            return _RowGroups(stream, self.stored, self.codec)
        return _Appender(stream, self, existing)


class _RowGroups(FileWriter[pa.RecordBatch]):
    """Only the caller's thread touches `stream`, so a writer that is abandoned writes nothing more to it."""

    def __init__(self, stream: BinaryIO, stored: pa.Schema, codec: Codec) -> None:
        self.stream = stream
        self.stored = stored
        self.codec = codec
        self.batches: list[pa.RecordBatch] = []
        self.rows = self.size = 0
        self.encoded = _Pieces()
        # Buffered, because each write into Python waits for the interpreter's lock.
        self.pipe = pa.output_stream(self.encoded, buffer_size=_PIPE_BYTES)
        self.parquet: pq.ParquetWriter | None = None
        self.thread = ThreadPoolExecutor(1, "refold-parquet")
        self.encoding: Future[None] | None = None

    def write(self, piece: pa.RecordBatch) -> None:
        if not len(piece):
            return
        self.batches.append(piece)
        self.rows += len(piece)
        self.size += piece.nbytes
        if self.rows >= _GROUP_ROWS or self.size >= _GROUP_BYTES:
            self._drain()
            self.encoding = self.thread.submit(self._encode, self.batches)
            self.batches, self.rows, self.size = [], 0, 0
        elif len(self.batches) >= _MOST_BATCHES:
            self.batches = [pa.concat_batches(self.batches)]

    def finish(self) -> None:
        self._drain()
        self.thread.shutdown()
        self._encode(self.batches, last=True)
        self._drain()

    def _drain(self) -> None:
        if self.encoding:
            self.encoding.result()
        for piece in self.encoded.take():
            self.stream.write(piece)

    def _encode(self, batches: list[pa.RecordBatch], last: bool = False) -> None:
        try:
            self.parquet = self.parquet or self._open(batches)
            if batches:
                self.parquet.write_table(pa.Table.from_batches(batches, self.stored))
        except pa.ArrowException as error:
            raise RunError(f"the records cannot be written as Parquet: {error}") from error
        if last:
            self.parquet.add_key_value_metadata(storage.details_entry(self.stored))
            self.parquet.close()
            self.pipe.close()

    def _open(self, sample: list[pa.RecordBatch]) -> pq.ParquetWriter:
        paths = list(_leaf_paths(types.root_field(self.stored), ()))
        leaves = leaf_arrays(max(sample, key=len)[:_SAMPLE_VALUES].to_struct_array()) if sample else ()
        return pq.ParquetWriter(
            self.pipe,
            self.stored,
            compression=self.codec,
            use_dictionary=[path for (path, _), leaf in zip(paths, leaves, strict=False) if _repeats(leaf)],
            # Query engines skip row groups only by values that stand outside arrays and maps.
            write_statistics=[path for path, repeated in paths if not repeated],
            data_page_version="1.0",  # which every reader knows
            write_batch_size=8192,
            store_schema=False,
        )


class _Pieces(io.RawIOBase):
    def __init__(self) -> None:
        self.pieces: list[bytes] = []

    def writable(self) -> bool:
        return True

    def write(self, data: "bytes | pa.Buffer") -> int:
        self.pieces.append(bytes(data))
        return len(data)

    def take(self) -> list[bytes]:
        taken, self.pieces = self.pieces, []
        return taken


class _Appender(FileWriter[pa.RecordBatch]):
    """Writes the existing records again, and the new ones after them, in types that hold both."""

    def __init__(self, stream: BinaryIO, new: ParquetWriter, existing: File) -> None:
        reader = ParquetInput().open([existing], None)
        old = reader.infer(full=True)
        schema = merge_schemas([old.schema, new.schema])
        if clash := _clash(types.root_field(old.schema), types.root_field(schema), ""):
            raise RunError(f"cannot append to {existing}: {clash}")
        self.both = ParquetWriter(schema, new.codec)
        self.file = self.both.start(stream)
        self.conform = conformer(new.stored, schema)
        decode, conform_old = reader.decoder(old, EVERYTHING, fast=False), conformer(old.schema, schema)
        for chunk in reader.chunks(Split(existing)):
            self.file.write(self.both.encode(conform_old(decode(chunk).batch), fast=False))

    def write(self, piece: pa.RecordBatch) -> None:
        self.file.write(self.both.encode(self.conform(piece), fast=False))

    def finish(self) -> None:
        self.file.finish()


def _clash(old: pa.Field, merged: pa.Field, path: str) -> str | None:
    """What would make the file another table than it was: a new field, or a field of another kind."""
    if types.is_union(merged) and not (types.is_union(old) or pa.types.is_null(old.type)):
        return f"its field {path} is {types.describe(old)}, and would become {types.describe(merged)}"
    if types.is_array(old) or types.is_map(old):
        return _clash(types.member(old), types.member(merged), f"{path}[*]")
    for child in merged.type if types.is_record(old) else ():
        if (index := old.type.get_field_index(child.name)) < 0:
            return f"it has no field {path}.{child.name}"
        if clash := _clash(old.type.field(index), child, f"{path}.{child.name}"):
            return clash
    return None


def _leaf_paths(
    field: pa.Field, names: tuple[str, ...], repeated: bool = False
) -> Iterator[tuple[str, bool]]:
    """The name by which pyarrow takes each leaf's settings, and whether it is inside an array or map."""
    if pa.types.is_struct(field.type):
        for child in field.type:
            yield from _leaf_paths(child, (*names, child.name), repeated)
    elif types.is_map(field):
        yield ".".join((*names, "key_value", "key")), True
        yield from _leaf_paths(types.member(field), (*names, "key_value", "value"), True)
    elif types.is_array(field):
        yield from _leaf_paths(types.member(field), (*names, "list", "element"), True)
    else:
        yield ".".join(names), repeated


def _repeats(leaf: pa.Array) -> bool:
    """Whether a dictionary pays. With a third of a sample repeated, a row group repeats nearly all."""
    values = leaf[:_SAMPLE_VALUES].drop_null()
    return bool(len(values.unique()) * 3 <= len(values) * 2)
