"""Delta Lake tables, in a local folder or on S3."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from urllib.parse import quote, unquote

import deltalake
import pyarrow as pa
import pyarrow.compute as pc
from deltalake.exceptions import CommitFailedError
from msgspec import Struct

from refold.base.redaction import is_secret_name
from refold.errors import mistake
from refold.files.source import located
from refold.plugins.endpoint import Context
from refold.plugins.source import Source, SourceSplit

from ..files.s3 import S3
from ._lake import BATCH_ROWS, Lake, Since, Version, parquet_file, s3_settings
from ._lake_reading import LakeReader

LOG = "_delta_log"
_READ_BY_FILE = {"timestampNtz", "v2Checkpoint", "vacuumProtocolCheck", "variantType", "variantType-preview"}
_READ_BY_SCAN = {"deletionVectors", "columnMapping"}
_WRITTEN_BY_FILE = {"appendOnly", "invariants", "timestampNtz", "v2Checkpoint", "vacuumProtocolCheck"}
IN_ORDER = {"datafusion.execution.target_partitions": 1}


class DataFile(Struct, frozen=True):
    path: str  # as in the log, where it is part of a URL
    size: int
    partition: tuple[str | None, ...]
    statistics: str = ""  # of a new one


class DeltaSource(Source):
    """The newest version of a Delta table."""

    def open(self, context: Context, declared: pa.Schema | None) -> LakeReader:
        return LakeReader(DeltaLake(self.path, context), declared)


class DeltaLake(Lake):
    conflicts = (CommitFailedError,)

    def __init__(self, path: str, context: Context) -> None:
        self.location = located(path, context, "path")
        if not (self.location.is_local or isinstance(self.location.connector, S3)) or path == "-":
            raise mistake("a Delta table is a local folder, or an s3:// URL", "path")

    def __str__(self) -> str:
        return str(self.location)

    def load(self) -> "DeltaVersion | None":
        log = self.location / LOG
        if not log.stat() or not deltalake.DeltaTable.is_deltatable(self.url, self.options()):
            return None
        return DeltaVersion(self, self.open())

    def open(self, number: int | None = None) -> deltalake.DeltaTable:
        return deltalake.DeltaTable(self.url, number, self.options())

    def missing(self) -> str:
        return f"there is no Delta table: it has no commit in {LOG}"

    @property
    def url(self) -> str:
        return (
            Path(self.location.path).as_uri() if self.location.is_local else quote(str(self.location), ":/")
        )

    def options(self) -> dict[str, str]:
        if not isinstance(s3 := self.location.connector, S3):
            return {}
        options = {f"aws_{name.replace('-', '_')}": value for name, value in s3_settings(s3).items()}
        is_plain = options.get("aws_endpoint", "").startswith("http://")
        return options | {"aws_allow_http": str(is_plain), "aws_skip_signature": str(s3.anonymous)}

    def secrets(self) -> Iterable[str]:
        return [value for name, value in self.options().items() if is_secret_name(name)]


class DeltaVersion(Version):
    def __init__(self, lake: DeltaLake, table: deltalake.DeltaTable) -> None:
        self.lake, self.table, self.number = lake, table, table.version()
        metadata = table.metadata()
        features = set(table.protocol().reader_features or ())
        for feature in features - _READ_BY_FILE - _READ_BY_SCAN:
            raise lake.lacks(f"the Delta feature {feature}")
        if metadata.configuration.get("delta.columnMapping.mode", "none") != "none":
            features.add("columnMapping")
        self.is_scanned = bool(features & _READ_BY_SCAN)
        if re.search(r'(?:[tT]ype)":"variant"', table.schema().to_json()):
            raise lake.lacks("a column of the type variant")
        self.schema = pa.schema(table.schema().to_arrow())
        self.partition_by, self.stamp = metadata.partition_columns, (metadata.id, self.number)
        if any(pa.types.is_binary(self.schema.field(name).type) for name in self.partition_by):
            raise lake.lacks("partitions by bytes")

    @cached_property
    def table(self) -> deltalake.DeltaTable:
        return self.lake.open(self.number)

    @property
    def takes_any_file(self) -> bool:
        """Whether it asks no more of a writer than Parquet of its schema: no constraint, feed or the like."""
        protocol, settings = self.table.protocol(), self.table.metadata().configuration
        return (
            protocol.min_writer_version in (1, 2, 7)
            and set(protocol.writer_features or ()) <= _WRITTEN_BY_FILE
            and "delta.invariants" not in self.table.schema().to_json()
            and not any(name.startswith("delta.dataSkipping") for name in settings)
        )

    def files(self, since: Since | None = None) -> list[DataFile]:
        files = pa.table(self.table.get_add_actions())
        if since:
            files = _reaching(files, *since)
        files = files.sort_by([("modification_time", "ascending"), ("path", "ascending")])
        texts = [partition_text(pc.struct_field(files["partition"], [name])) for name in self.partition_by]
        columns = (column.to_pylist() for column in (files["path"], files["size_bytes"], *texts))
        return [
            DataFile(path, size, tuple(text or None for text in partition))  # an empty value is null
            for path, size, *partition in zip(*columns, strict=True)
        ]

    def splits(self, since: Since | None = None) -> list[SourceSplit]:
        files = self.files(since)
        for name in (unquote(file.path) for file in files):
            if name.startswith("/") or ".." in name.split("/") or re.match(r"\w+:/", name):
                raise self.lake.lacks("files outside its folder, as a shallow clone does")
        if self.is_scanned:
            return [SourceSplit(0, sum(file.size for file in files))]
        return [SourceSplit(0, file.size, file) for file in files]

    def batches(self, split: SourceSplit, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        if split.detail is None:
            yield from self.scan(columns)
            return
        # File by file, since a scan has no splits and promises no order.
        file = self.lake.location / unquote(split.detail.path)
        partition = dict(zip(self.partition_by, split.detail.partition, strict=True))
        schema = pa.schema(map(self.schema.field, columns))
        with file.explaining("read"), file.connector.read(file.path) as stream:
            parquet = parquet_file(stream)
            held = [name for name in columns if name in parquet.schema_arrow.names and name not in partition]
            for batch in parquet.iter_batches(BATCH_ROWS, columns=held, use_threads=False):
                arrays = [
                    batch[field.name].cast(field.type)
                    if field.name in held
                    else _repeated(partition.get(field.name), field.type, len(batch))
                    for field in schema
                ]
                yield pa.RecordBatch.from_arrays(arrays, schema=schema)

    def scan(self, columns: Sequence[str], predicate: str | None = None) -> Iterable[pa.RecordBatch]:
        return pa.RecordBatchReader.from_stream(self.table.scan(list(columns), predicate, IN_ORDER))  # type: ignore[no-any-return]


def partition_text(values: pa.ChunkedArray) -> pa.ChunkedArray:
    """As the log spells them."""
    return (values.cast(pa.timestamp("us")) if pa.types.is_timestamp(values.type) else values).cast(
        pa.string()
    )


def _repeated(text: str | None, kind: pa.DataType, count: int) -> pa.Array:
    if text is None:
        return pa.nulls(count, kind)
    is_zoned = pa.types.is_timestamp(kind) and kind.tz
    return pa.repeat(pa.scalar(f"{text}Z" if is_zoned else text).cast(kind), count)


def _reaching(files: pa.Table, column: str, value: pa.Scalar) -> pa.Table:
    """Without the files whose statistics show that `column` is below `value` in every record."""
    if not all(
        name in files.column_names and column in files[name].type.names for name in ("max", "null_count")
    ):
        return files
    most, nulls = (pc.struct_field(files[name], [column]) for name in ("max", "null_count"))
    if pa.types.is_timestamp(value.type):  # these are cut to milliseconds
        value = pc.floor_temporal(value, unit="millisecond")
    return files.filter(pc.or_(pc.greater_equal(most, value), pc.greater(nulls, 0)).fill_null(True))
