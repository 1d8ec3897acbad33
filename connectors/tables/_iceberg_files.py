"""Reads and writes Iceberg's data files with pyiceberg's parts.

Its scan and its append hold whole files in memory, and turn a null array or map of records into an empty one.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any
from uuid import uuid4

import numpy as np
import pyarrow as pa
from pyiceberg.io import FileIO
from pyiceberg.io import pyarrow as library
from pyiceberg.io.fileformat import FileFormatFactory
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
from pyiceberg.partitioning import PartitionField, PartitionFieldValue, PartitionKey
from pyiceberg.schema import Schema, sanitize_column_names, visit_with_partner
from pyiceberg.table import FileScanTask
from pyiceberg.table.locations import load_location_provider
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.typedef import Record

from avpath import types
from avpath.arrow.columns import only_where, validity
from refold.schemas.foreign import adopt_schema

from ._lake import BATCH_ROWS, parquet_file, without_rows
from ._lake_files import Batches, into_files
from ._lake_types import adopted, in_types

_FILE_BYTES = 32 << 20  # the library takes them at once


def arrow_schema(schema: Schema, with_ids: bool = False) -> pa.Schema:
    return types.root_schema(
        _small(types.root_field(library.schema_to_pyarrow(schema, include_field_ids=with_ids)))
    )


def read(
    io: FileIO, metadata: TableMetadata, task: FileScanTask, columns: Sequence[str]
) -> Iterator[pa.RecordBatch]:
    """Fields are found by their ids, so renamed, promoted and added ones are right."""
    file, schema = task.file, metadata.schema()
    wanted = Schema(*(field for field in schema.fields if field.name in columns))
    deletes = library._read_all_delete_files(io, [task]).get(file.file_path, [])
    deleted = np.sort(np.concatenate([np.zeros(0, np.int64), *(each.to_numpy() for each in deletes)]))
    with io.new_input(file.file_path).open() as stream:
        parquet = parquet_file(stream)
        held = library.pyarrow_to_schema(
            parquet.schema_arrow,
            metadata.name_mapping(),
            metadata.format_version < 3,
            metadata.format_version,
        )
        from_path = library._get_column_projection_values(
            file, wanted, schema, metadata.specs()[file.spec_id], held.field_ids
        )
        projection = _Projection(held, projected_missing_fields=from_path, allow_timestamp_tz_mismatch=True)
        names, start = [field.name for field in held.fields if field.field_id in wanted.field_ids], 0
        for batch in parquet.iter_batches(BATCH_ROWS, columns=names, use_threads=False):
            records = visit_with_partner(wanted, batch, projection, library.ArrowAccessor(held))
            yield without_rows(pa.RecordBatch.from_struct_array(records), start, deleted)
            start += len(batch)


def write(io: FileIO, metadata: TableMetadata, batches: Batches) -> Iterator[DataFile]:
    """The batches have the table's fields, in any order."""
    stored = arrow_schema(metadata.schema())
    own = adopt_schema(stored)
    batches = (each if each.schema == stored else in_types(adopted(each, own), stored) for each in batches)
    spec, schema = metadata.spec(), metadata.schema()
    partitioning = [partial(_partition_values, schema, field) for field in spec.fields]
    for values, records in into_files(batches, partitioning, _FILE_BYTES):
        key = PartitionKey(list(map(PartitionFieldValue, spec.fields, values)), spec, schema)
        yield _data_file(io, metadata, records, key if values else None)


def _partition_values(schema: Schema, field: PartitionField, records: pa.Table) -> pa.ChunkedArray:
    source = library._get_field_from_arrow_table(records, schema.find_column_name(field.source_id) or "")
    return field.transform.pyarrow_transform(schema.find_type(field.source_id))(source)


def _data_file(io: FileIO, metadata: TableMetadata, records: Batches, key: PartitionKey | None) -> DataFile:
    schema = sanitize_column_names(metadata.schema())
    numbered = arrow_schema(schema, with_ids=True)
    places = load_location_provider(metadata.location, metadata.properties)
    output = io.new_output(places.new_data_location(f"{uuid4()}.parquet", key))
    with FileFormatFactory.get(FileFormat.PARQUET).create_writer(
        output, schema, metadata.properties
    ) as writer:
        writer.write(pa.Table.from_batches(in_types(batch, numbered) for batch in records))
    return DataFile.from_args(
        content=DataFileContent.DATA,
        file_path=output.location,
        file_format=FileFormat.PARQUET,
        partition=key.partition if key else Record(),
        file_size_in_bytes=len(output),
        spec_id=metadata.default_spec_id,
        **writer.result().to_serialized_dict(),
    )


class _Projection(library.ArrowProjectionVisitor):
    def list(self, kind: Any, array: pa.Array | None, *members: Any) -> pa.Array | None:
        return _with_nulls_of(array, super().list(kind, array, *members))

    def map(self, kind: Any, array: pa.Array | None, *members: Any) -> pa.Array | None:
        return _with_nulls_of(array, super().map(kind, array, *members))


def _with_nulls_of(original: pa.Array, projected: pa.Array | None) -> pa.Array | None:
    return None if projected is None else only_where(projected, validity(original))


def _small(field: pa.Field) -> pa.Field:
    """pyiceberg asks for 64-bit offsets, which no batch needs."""
    kind = field.type
    if pa.types.is_struct(kind):
        kind = pa.struct(map(_small, kind))
    elif pa.types.is_map(kind):
        kind = pa.map_(_small(kind.key_field), _small(kind.item_field))
    elif pa.types.is_nested(kind):
        kind = pa.list_(_small(kind.value_field))
    elif kind in (pa.large_string(), pa.large_binary()):
        kind = pa.string() if kind == pa.large_string() else pa.binary()
    return field.with_type(kind)
