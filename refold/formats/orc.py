"""ORC. It lacks some of refold's types, so a file has stand-ins for them, and a note of its schema."""

from base64 import b64decode, b64encode
from typing import BinaryIO, ClassVar, Literal

import pyarrow as pa
from pyarrow import orc
from pydantic import Field

from avpath import types
from avpath.arrow.columns import to_batch
from avpath.arrow.needs import Route
from avpath.arrow.wording import dotted
from avpath.errors import BadValuesError
from refold.errors import mistake
from refold.formats.batches import ArrowInput, ArrowOutput
from refold.plugins.format import FileWriter
from refold.schemas import nesting

_SCHEMA_NOTE = b"orc.refold_schema"  # on the first column
_STRIPE_BYTES = 4 << 20  # a stripe is read whole, and may be fifteen times as large then


class OrcInput(ArrowInput):
    """ORC, read a stripe at a time."""

    def read(self, stream: BinaryIO) -> pa.RecordBatchReader:
        file = orc.ORCFile(stream)
        stripes = map(file.read_stripe, range(file.nstripes))
        if (schema := _noted_schema(file.schema)) is None:
            return pa.RecordBatchReader.from_batches(file.schema, stripes)
        return pa.RecordBatchReader.from_batches(schema, (_as(schema, stripe) for stripe in stripes))


class OrcOutput(ArrowOutput):
    name_ending: ClassVar[str] = ".orc"

    compression: Literal["zstd", "snappy", "zlib", "lz4", "none"] = Field(
        default="zstd", description="How the stripes inside the file are compressed."
    )

    def check(self, schema: pa.Schema) -> None:
        if not schema.names:
            raise mistake("records with no fields cannot be written as ORC")

    def encode(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        try:
            return _as(_stored_schema(batch.schema), batch)
        except pa.ArrowInvalid:
            reasons = {row: reason for row in range(len(batch)) if (reason := _unfit(batch.slice(row, 1)))}
            raise BadValuesError(list(reasons), list(reasons.values())) from None

    def writer(self, stream: BinaryIO, schema: pa.Schema) -> FileWriter[pa.RecordBatch]:
        codec = "uncompressed" if self.compression == "none" else self.compression
        return _Stripes(orc.ORCWriter(stream, compression=codec, stripe_size=_STRIPE_BYTES), schema)


class _Stripes(FileWriter[pa.RecordBatch]):
    def __init__(self, writer: orc.ORCWriter, schema: pa.Schema) -> None:
        self._writer, stored = writer, _stored_schema(schema)
        note = {_SCHEMA_NOTE: b64encode(schema.serialize())}
        self._schema = stored.set(0, stored[0].with_metadata(note))
        writer.write(pa.Table.from_batches([], self._schema))

    def write(self, piece: pa.RecordBatch) -> None:
        self._writer.write(pa.Table.from_arrays(piece.columns, schema=self._schema))

    def finish(self) -> None:
        self._writer.close()


def _stored_schema(schema: pa.Schema) -> pa.Schema:
    def stored(field: pa.Field, _: Route) -> pa.Field:
        return pa.field(field.name, _stand_in(field.type))

    return nesting.rebuilt(schema, stored).remove_metadata()


def _stand_in(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_timestamp(kind):
        return pa.timestamp("ns", kind.tz)  # the only unit in which pyarrow reads them
    if pa.types.is_time(kind):
        return pa.int32() if kind.bit_width == 32 else pa.int64()
    if pa.types.is_null(kind) or pa.types.is_decimal256(kind):
        return pa.string()
    return pa.binary() if pa.types.is_fixed_size_binary(kind) else kind


def _noted_schema(stored: pa.Schema) -> pa.Schema | None:
    """Unless another tool has changed the columns and kept the note."""
    if not (note := stored.names and (stored[0].metadata or {}).get(_SCHEMA_NOTE)):
        return None
    schema = pa.ipc.read_schema(pa.py_buffer(b64decode(note)))
    return schema if _stored_schema(schema) == stored else None


def _as(schema: pa.Schema, batch: pa.RecordBatch) -> pa.RecordBatch:
    return to_batch(nesting.with_leaves(batch.to_struct_array(), pa.struct(schema), _cast), schema)


def _cast(values: pa.Array, field: pa.Field) -> pa.Array:
    is_null = pa.types.is_null(field.type) and values.null_count == len(values)
    return pa.nulls(len(values)) if is_null else values.cast(field.type)


def _unfit(record: pa.RecordBatch) -> str | None:
    for route, field in types.walk(types.root_field(record.schema)):
        try:
            if pa.types.is_timestamp(field.type):
                nesting.values_at(record.to_struct_array(), route).cast(_stand_in(field.type))
        except pa.ArrowInvalid:
            return (
                f"{dotted(route[0])}: ORC is read only for the years 1678 to 2261; cast it to date or string"
            )
    return None
