"""Writes Delta's data files. The library writes them on one thread, and holds one of each partition whole."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any
from urllib.parse import quote
from uuid import uuid4

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from avpath.arrow.needs import Route
from refold.base.threads import in_order
from refold.formats.parquet.writer import ParquetWriter
from refold.storage.location import Location

from ._lake_files import Batches, Partition, into_files
from .delta import DataFile, partition_text

NULL_FOLDER = "__HIVE_DEFAULT_PARTITION__"
_FILE_BYTES = 128 << 20  # before compression
_THREADS = 4
_INDEXED_FIELDS, _LONGEST_BOUND, _LONGEST_NAME = 32, 256, 255
_JSON = msgspec.json.Encoder(decimal_format="number")


def write(
    table: Location, schema: pa.Schema, partition_by: Sequence[str], undo: ExitStack, batches: Batches
) -> list[DataFile]:
    held = pa.schema(field for field in schema if field.name not in partition_by)
    writer, load, streams = ParquetWriter(held, "snappy"), uuid4(), ExitStack()

    def started(number: int, partition: Partition, records: Batches) -> Callable[[], DataFile]:
        """What is left to do waits for the disk or the network, so it goes on beside the next file."""
        path = f"{_folder(partition_by, partition)}part-{number:05}-{load}.snappy.parquet"
        place = table / path
        undo.callback(place.delete)
        file = writer.start(stream := streams.enter_context(place.connector.create(place.path)))
        for batch in records:
            file.write(writer.encode(batch.select(held.names), fast=True))
        file.finish()

        def finished() -> DataFile:
            stream.close()
            with place.connector.read(place.path) as stored:
                statistics = _statistics(pq.read_metadata(stored), held)
                return DataFile(quote(path), stored.seek(0, 2), partition, statistics)

        return finished

    files = into_files(batches, [partial(_texts, name) for name in partition_by], _FILE_BYTES)
    with streams:
        return list(in_order((started(number, *file) for number, file in enumerate(files)), _THREADS))


def partitions(batches: Batches, partition_by: Sequence[str]) -> set[Partition]:
    """Those that have records."""
    found = set[Partition]()
    for batch in batches if partition_by else ():
        distinct = pa.table(batch.select(partition_by)).group_by(partition_by).aggregate([])
        found.update(zip(*(partition_text(each).to_pylist() for each in distinct.columns), strict=True))
    return found


def _texts(name: str, records: pa.Table) -> pa.ChunkedArray:
    return partition_text(records[name])


def _folder(names: Sequence[str], partition: Partition) -> str:
    """Readers take the values from the log, so a name may be cut short."""
    pairs = zip(names, partition, strict=True)
    levels = (f"{quote(name, '')}={quote(text or NULL_FOLDER, '')}" for name, text in pairs)
    return "".join(f"{level[:_LONGEST_NAME]}/" for level in levels)


def _statistics(footer: pq.FileMetaData, schema: pa.Schema) -> str:
    """By which readers skip the file. What is left out, they take to be unknown."""
    found: dict[str, Any] = {"numRecords": footer.num_rows, "minValues": {}, "maxValues": {}, "nullCount": {}}

    def note(about: str, route: Route, value: object) -> None:
        place = found[about]
        for name in route[:-1]:
            place = place.setdefault(name, {})
        place[route[-1]] = value

    columns = [n for n in range(footer.num_columns) if not footer.schema.column(n).max_repetition_level]
    for column, (route, kind) in zip(columns[:_INDEXED_FIELDS], _leaves(schema, ()), strict=False):
        groups = [footer.row_group(n).column(column).statistics for n in range(footer.num_row_groups)]
        if not all(group and group.has_null_count for group in groups):
            continue
        note("nullCount", route, sum(group.null_count for group in groups))
        for about, bound in zip(("minValues", "maxValues"), _bounds(groups, kind), strict=False):
            note(about, route, bound)
    return _JSON.encode(found).decode()


def _leaves(fields: pa.Schema | pa.StructType, route: Route) -> Iterator[tuple[Route, pa.DataType]]:
    """Those outside arrays and maps."""
    for field in fields:
        if pa.types.is_struct(field.type):
            yield from _leaves(field.type, (*route, field.name))
        elif not pa.types.is_nested(field.type):
            yield (*route, field.name), field.type


def _bounds(groups: Sequence[pq.Statistics], kind: pa.DataType) -> list[Any]:
    """Both or neither. Parquet's pass over NaN, which Delta takes for the greatest number."""
    filled = [group for group in groups if group.num_values]
    if pa.types.is_floating(kind) or kind == pa.binary() or not all(each.has_min_max for each in filled):
        return []
    with suppress(OverflowError, ValueError):  # no value at all, or a year that Python lacks
        least, most = min(each.min for each in filled), max(each.max for each in filled)
        if pa.types.is_timestamp(kind):  # the log has milliseconds
            least = pc.floor_temporal(pa.scalar(least, kind), unit="millisecond").as_py()
            most = pc.ceil_temporal(pa.scalar(most, kind), unit="millisecond").as_py()
            return [each.isoformat(timespec="milliseconds").replace("+00:00", "Z") for each in (least, most)]
        if max(len(str(least)), len(str(most))) <= _LONGEST_BOUND:
            return [least, most]
    return []
