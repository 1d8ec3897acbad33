"""A Delta or Iceberg table as a destination: what a run changes there, and in which types."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from functools import partial
from itertools import chain
from typing import Annotated, Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BeforeValidator, Field

from avpath import types
from avpath.errors import BadValuesError, did_you_mean
from refold.base.threads import in_order, usable_cores
from refold.errors import RunError, mistake
from refold.formats.parquet.storage import FILLED_RECORD
from refold.plugins.component import one_or_list
from refold.plugins.processor import Records
from refold.plugins.sink import Changes, Sink, Table, TableOutput, Verdict
from refold.plugins.source import SourceSplit
from refold.relational.batches import Numbers, chunks, glued
from refold.schemas.conforming import conformer
from refold.schemas.evolution import drifted
from refold.schemas.foreign import adopt_schema

from ._lake import Lake, Version, without_rows
from ._lake_files import Batches
from ._lake_types import KINDS, adopted, as_read, converter, evolved, retyped, spelled, storable, with_objects
from ._waiting import WaitingOutput

Commit = Callable[[str | None], None]

_CHUNK_BYTES = _SOUGHT_BYTES = 16 << 20
_ROW, _ROWS_IN_SPLIT, _NO_ROWS = "_refold_row", 1 << 40, np.zeros(0, np.int64)
_PARTITION_KINDS = (
    "string",
    "enum",
    "int",
    "long",
    "boolean",
    "date",
    "timestamp",
    "local_timestamp",
    "null",
)


class LakeSink(Sink):
    modes = ("overwrite", "overwrite_partitions", "append", "merge")
    types: ClassVar[Collection[str] | None] = KINDS

    partition_by: Annotated[list[str], BeforeValidator(one_or_list)] = Field(
        default=[], description="Top-level fields to partition by. By default, a table keeps its own."
    )


class LakeTable(Table):
    def __init__(self, sink: LakeSink, schema: pa.Schema, lake: Lake) -> None:
        super().__init__(sink, schema)
        self.lake = lake
        self.partition_by = [
            name if name in schema.names else name.removeprefix(".") for name in sink.partition_by
        ]
        self._to_storable = conformer(schema, adopt_schema(storable(schema)))
        for index, name in enumerate(self.partition_by if schema else ()):
            if name not in schema.names:
                hint = did_you_mean(name, schema.names)
                raise mistake(f"there is no top-level field {name!r}", "partition_by", index, hint=hint)
            if (kind := types.describe(schema.field(name))) not in _PARTITION_KINDS:
                hint = "`add` a field of text, whole numbers or dates, and partition by that"
                raise mistake(
                    f"{name} is {kind}, which cannot name a partition", "partition_by", index, hint=hint
                )

    @abstractmethod
    def changes_in_place(self, old: pa.DataType, new: pa.DataType) -> bool:
        """Whether files of the `old` type are read as the `new` one."""

    @abstractmethod
    def staged(self, load: "Load") -> Commit:
        """Does all that can be done before the commit."""

    def __str__(self) -> str:
        return str(self.lake)

    def prepare(self, batch: pa.RecordBatch, fast: bool) -> Sequence[pa.RecordBatch]:
        self._to_storable(batch)  # only to find bad values, while their records can be named
        return super().prepare(batch, fast)

    def stored_schema(self) -> pa.Schema | None:
        with self.lake.explaining("write"):
            version = self.lake.load()
        if self.schema:
            self.check(version)
        return None if version is None else with_objects(as_read(version.known_schema))

    def has_records(self) -> bool:
        with self.lake.explaining("write"):
            version = self.lake.load()
            return version is not None and any(
                len(batch)
                for split in version.splits()
                for batch in version.batches(split, version.schema.names[:1])
            )

    def stage(self) -> TableOutput:
        return _Output(self)

    @property
    def replaces_all(self) -> bool:
        return self.mode in (None, "overwrite")

    def partitioning(self, version: Version | None) -> list[str]:
        return self.partition_by or list(version.partition_by if version else ())

    def wanted(self, version: Version | None) -> pa.Schema:
        if version is None or (self.replaces_all and self.schema):
            return storable(self.schema)
        merged = drifted(with_objects(as_read(version.known_schema)), self.schema, self)
        for route, field in types.walk(types.root_field(merged)):
            if types.is_union(field):
                cause = f"{spelled(route)} would hold several kinds of value: {types.describe(field)}"
                raise self.refusal(cause, "cast the new values to the stored type in an `update` step")
        return storable(merged)

    def check(self, version: Version | None) -> None:
        """Refuses what the commit would, whatever the records are."""
        if version and not self.replaces_all and self.partitioning(version) != list(version.partition_by):
            raise self.refusal(
                f"it is partitioned by {', '.join(version.partition_by) or 'nothing'}",
                "leave out `partition_by`, or set `mode: overwrite` to replace the table",
            )
        if self.mode == "overwrite_partitions" and not self.partitioning(version):
            raise self.refusal("it has no partitions to overwrite", "set `partition_by`, or another `mode`")
        for route, field in types.walk(types.root_field(self.schema)):
            if route and field.type == FILLED_RECORD:
                cause = f"{spelled(route)} has only `$empty`, which stands for a record without fields"
                raise self.refusal(cause, "`rename` that field")
        self.wanted(version)  # refuses a drift that the table cannot take

    def refusal(self, cause: str, hint: str) -> RunError:
        return RunError(f"cannot write {self}: {cause}\n  {hint}")


class Load:
    """What one run does to one `version`. Its methods give batches of `schema`, the table's next."""

    def __init__(self, version: Version | None, records: "_Output") -> None:
        self.table = table = records.table
        self.version, self.changes = version, records.changes
        self.partition_by = table.partitioning(version)
        self._records, self.undo = records, records.undo
        self.schema = table.wanted(version)
        self.rewrites = False  # whether the stored records must be written again, in wider types
        if version:
            stored = version.known_schema
            narrow, self.schema = (evolved(stored, self.schema, widen) for widen in (False, True))
            if not table.replaces_all:
                if narrow != self.schema and self._fits(narrow):
                    self.schema = narrow
                self.rewrites = not all(
                    table.changes_in_place(old, new) for _, old, new in retyped(stored, self.schema)
                )

    def new(self) -> Batches:
        """The run's records, without the deletes."""
        return self.converted(self.table.schema, self._records)

    def carried(self, stored: Batches) -> Batches:
        """Stored records with all their columns."""
        assert self.version
        known = as_read(self.version.known_schema)
        return self.converted(known, (adopted(batch, known) for batch in stored))

    def files(self, write: Callable[[Batches], Iterable[Any]]) -> tuple[list[Any], list[Any]]:
        """The files to add, which `write` makes of records, and those to remove."""
        version = self.version
        if version is None or self.table.replaces_all:
            return list(write(self.new())), list(map(version.file, version.splits())) if version else []
        if self.changes is not None:
            settled, verdict = self.settled()
            touched = [(split, goes) for split, goes in settled if self.rewrites or len(goes)]
            records = chain(self.kept(touched), self.converted(self.table.schema, verdict.added()))
            return list(write(records)), [version.file(split) for split, _ in touched]
        added = list(write(self.new()))
        partitions = {file.partition for file in added if self.table.mode == "overwrite_partitions"}
        splits = version.splits() if partitions or self.rewrites else []
        if not self.rewrites:
            return added, [file for file in map(version.file, splits) if file.partition in partitions]
        others = [(split, _NO_ROWS) for split in splits if version.file(split).partition not in partitions]
        return [*write(self.kept(others)), *added], list(map(version.file, splits))

    def kept(self, splits: Iterable[tuple[SourceSplit, Numbers]]) -> Iterator[pa.RecordBatch]:
        """The records of each split, but for those rows."""
        assert self.version
        for split, goes in splits:
            start = 0
            for batch in self.carried(self.version.batches(split, self.version.schema.names)):
                yield without_rows(batch, start, goes)
                start += len(batch)

    def settled(self) -> tuple[list[tuple[SourceSplit, Numbers]], Verdict]:
        """For a merge: each split with the rows that go from it, and the verdict."""
        assert self.changes is not None and self.version
        changes, version, splits = self.changes, self.version, self.version.splits()
        columns = [name for name in changes.reads if name in version.schema.names] or version.schema.names[:1]
        shown = pa.schema(map(as_read(version.known_schema).field, columns))

        def stored() -> Iterator[Records]:
            for index, split in enumerate(splits):
                start = index * _ROWS_IN_SPLIT
                for batch in version.batches(split, columns):
                    yield Records(adopted(batch, shown), np.arange(start, start := start + len(batch)))

        candidates = partial(_candidates, _sought(changes, shown))
        tasks = (partial(candidates, chunk) for chunk in chunks(stored(), _CHUNK_BYTES))
        with closing(in_order(tasks, usable_cores(2))) as batches:
            verdict = changes.against(batches)
        rows = np.concatenate([_NO_ROWS, *(batch[_ROW].to_numpy() for batch in verdict.replaced())])
        ends = np.searchsorted(rows, np.arange(1, len(splits)) * _ROWS_IN_SPLIT)
        return list(zip(splits, np.split(rows % _ROWS_IN_SPLIT, ends), strict=False)), verdict

    def spooled(self, batches: Batches) -> Batches:
        """The same, read to their end now, and kept on disk."""
        for batch in batches:
            self._records.shelf.add([batch], "again")
        return self._records.shelf.batches("again")

    def converted(self, source: pa.Schema, batches: Batches, to: pa.Schema | None = None) -> Batches:
        try:
            convert = converter(source, to or self.schema)
            yield from map(convert, batches)
        except BadValuesError as error:
            hint = "give the field a value and a type that the table's column holds, in an `update` step"
            raise self.table.refusal(error.reasons[0], hint) from None

    def _fits(self, schema: pa.Schema) -> bool:
        with suppress(ValueError):
            convert = converter(self.table.schema, schema)
            for batch in self._records:
                convert(batch)
            return True
        return False


class _Output(WaitingOutput):
    table: LakeTable

    def __init__(self, table: LakeTable) -> None:
        super().__init__(table)
        self._commit: Commit = lambda key: None
        self.undo = ExitStack()  # removes staged files, unless a commit may have taken them

    def finish(self) -> None:
        super().finish()
        with self.table.lake.explaining("write"):
            version = self.table.lake.load()
            if version or self.table.schema:  # a table cannot be made with no columns
                self.table.check(version)
                self._commit = self.table.staged(Load(version, self))

    def commit(self, key: str | None) -> None:
        with self.table.lake.explaining("write"):
            self.undo.pop_all()
            self._commit(key)

    def close(self) -> None:
        with suppress(OSError), self.undo:
            super().close()


def _sought(changes: Changes, stored: pa.Schema) -> dict[str, pa.Array]:
    """The winners' values of the key's columns, if those are stored in their type, and fit in memory."""
    names = [
        name
        for name in changes.key_columns
        if name in stored.names and stored.field(name).type == changes.schema.field(name).type
    ]
    found, size = [], 0
    for batch in changes if names else ():
        found.append(pa.concat_batches([batch.select(names)]))  # a copy, which frees the other columns
        if (size := size + found[-1].nbytes) > _SOUGHT_BYTES:
            return {}
    return dict(zip(names, pa.concat_batches(found).columns, strict=True)) if found else {}


def _candidates(sought: dict[str, pa.Array], chunk: Sequence[Records]) -> pa.RecordBatch:
    """The rows that may have a winner's key, with their numbers."""
    stored, rows = glued(chunk)
    batch = stored.append_column(_ROW, pa.array(rows))
    for name, values in sought.items():
        batch = batch.filter(pc.is_in(batch[name], values))
    return batch
