"""Writes Delta Lake tables. A run is one commit, and so one version."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain
from typing import Any
from urllib.parse import quote, unquote

import deltalake
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from deltalake.transaction import AddAction, RemoveAction, create_table_with_add_actions

from avpath import types
from avpath.arrow.columns import blaming, refuse, to_mask
from avpath.arrow.needs import Route
from avpath.arrow.wording import dotted
from avpath.errors import BadValuesError
from refold.plugins.endpoint import Context
from refold.plugins.sink import DELETED
from refold.schemas.nesting import rebuilt
from refold.storage.location import Location

from . import _delta_files
from ._lake_files import Batches, Partition
from ._lake_types import spelled
from ._lake_writing import Commit, LakeSink, LakeTable, Load
from .delta import IN_ORDER, LOG, DataFile, DeltaLake, DeltaVersion

_RUN = "_refold-run-"
_READ_AS_NULL = pa.array(["", _delta_files.NULL_FOLDER])
_BARE_IN_PATHS = "!$&'()+,/:;=@"
# The library holds a file of each partition in memory until it is complete, and reads many batches ahead.
_OPEN_BYTES, _FILE_BYTES, _BATCH_BYTES = 96 << 20, (2 << 20, 48 << 20), 1 << 19
_PARQUET = deltalake.WriterProperties(max_row_group_size=1 << 17, compression="SNAPPY")


class DeltaSink(LakeSink):
    """A Delta table, which is made if there is none."""

    def bind(self, context: Context, schema: pa.Schema) -> "_Table":
        return _Table(self, schema, DeltaLake(self.path, context))


class _Table(LakeTable):
    """A commit notes its run with a number, which a file beside the log repeats until the run has ended.

    To forget a run in the log itself would take a second commit.
    """

    lake: DeltaLake

    def prepare(self, batch: pa.RecordBatch, fast: bool) -> Sequence[pa.RecordBatch]:
        _refuse_lost_partitions(batch, self.partition_by)
        return super().prepare(batch, fast)

    def wanted(self, version: Any) -> pa.Schema:
        """No partition can be null-typed, so one whose type is not known yet is text."""
        typed = {field.name for field in (version.schema if version else ()) if field.type != pa.null()}
        untyped = {(name,) for name in self.partitioning(version) if name not in typed}

        def given(field: pa.Field, route: Route) -> pa.Field:
            return field.with_type(pa.string()) if route in untyped and field.type == pa.null() else field

        return rebuilt(super().wanted(version), given)

    def check(self, version: Any) -> None:
        super().check(version)
        if version is None:
            with self.lake.explaining("write"):
                entry, names = self.lake.location.stat(), self.lake.location.entries()
            is_ours = any(name.startswith((LOG, _RUN)) for name in names)
            if not is_ours and (
                (entry and not entry.is_folder) or any(name[0] not in "._" for name in names)
            ):
                raise self.refusal("it holds other data, and is no Delta table", "write to another path")
        columns = set(self.wanted(version).names)
        for name in set(self.partitioning(version)) - columns:
            raise self.refusal(f"it is partitioned by {name}, which the records lack", "set `partition_by`")
        if columns <= set(self.partitioning(version)):
            raise self.refusal("every field names a partition", "partition by fewer fields, or `add` one")
        seen: dict[str, str] = {}
        for path in (spelled(route) for route, _ in types.walk(types.root_field(self.schema))):
            if (twin := seen.setdefault(path.lower(), path)) != path:
                raise self.refusal(f"Delta takes {twin} and {path} for one field", "`rename` one of them")

    def changes_in_place(self, old: pa.DataType, new: pa.DataType) -> bool:
        return bool(pa.types.is_null(old))

    def staged(self, load: Load) -> Commit:
        version = load.version
        if inherited := [name for name in load.partition_by if name not in self.partition_by]:
            try:
                for batch in load.new():
                    _refuse_lost_partitions(batch, inherited)
            except BadValuesError as error:
                raise self.refusal(error.reasons[0], "set `partition_by` to make these bad records") from None
        if not isinstance(version, DeltaVersion):
            return self._creating(load)
        if version.takes_any_file and _needs_only_files(load, version):
            return self._swapping(load, version)
        if self.replaces_all:
            return self._replacing(load, version, load.new())
        if load.changes is not None:
            return self._merging(load, version)
        written = _delta_files.partitions(load.new(), load.partition_by) if self.mode != "append" else set()
        self._check_removal(file for file in version.files() if file.partition in written)
        replaced = _as_sql(load, written)
        if load.rewrites:
            others = version.scan(version.schema.names, replaced and f"({replaced}) IS NOT TRUE")
            return self._replacing(load, version, load.spooled(chain(load.carried(others), load.new())))
        return self._adding(load, version, load.new(), replaced)

    def has_committed(self, key: str) -> bool:
        with self.lake.explaining("write"):
            if not (note := self._note(key)).stat():
                return False
            return note.read_bytes().decode() == str(self.lake.open().transaction_version(note.name))

    def forget(self, key: str) -> None:
        with self.lake.explaining("write"):
            self._note(key).delete()

    def _note(self, key: str) -> Location:
        return self.lake.location / (_RUN + key)

    def _noting(self, key: str | None, passes: bool) -> deltalake.CommitProperties:
        """For a commit, which `passes` another writer's if the library finds no conflict."""
        noted = []
        if key:
            note, number = self._note(key), time.time_ns()
            note.delete()
            note.write_bytes(str(number).encode())
            noted.append(deltalake.Transaction(note.name, number, number // 1_000_000))
        return deltalake.CommitProperties(None, None if passes else 0, noted)

    def _check_removal(self, files: Iterable[DataFile]) -> None:
        """The library spells a path its own way to remove it, and then takes that for another file."""
        for file in files:
            if quote(unquote(file.path), _BARE_IN_PATHS) != file.path:
                raise self.refusal(
                    f"deltalake cannot remove its file {file.path}, which another tool has named",
                    "copy the records to a new table, or use `mode: append`",
                )

    # refold writes the files, and the library commits them

    def _files(self, load: Load) -> tuple[list[AddAction], list[DataFile]]:
        write = partial(_delta_files.write, self.lake.location, load.schema, load.partition_by, load.undo)
        added, removed = load.files(write)
        self._check_removal(removed)
        return [
            AddAction(unquote(file.path), file.size, _values(load, file), _now(), True, file.statistics)
            for file in added
        ], removed

    def _creating(self, load: Load) -> Commit:
        mark = self._note("new")  # tells a later run that the files of an unfinished table are refold's
        with suppress(FileExistsError):
            mark.write_bytes(b"")
        added, _ = self._files(load)

        def commit(key: str | None) -> None:
            create_table_with_add_actions(
                self.lake.url,
                deltalake.Schema.from_arrow(load.schema),
                added,
                partition_by=load.partition_by,
                storage_options=self.lake.options(),
                commit_properties=self._noting(key, passes=False),
            )
            mark.delete()

        return commit

    def _swapping(self, load: Load, version: DeltaVersion) -> Commit:
        added, removed = self._files(load)
        is_whole = self.replaces_all or load.rewrites  # the library then removes all, and sets the schema
        removals = [
            RemoveAction(unquote(file.path), True, _now(), file.size, _values(load, file)) for file in removed
        ]
        return lambda key: version.table.create_write_transaction(
            [*added, *([] if is_whole else removals)],
            "overwrite" if is_whole else "append",
            load.schema,
            load.partition_by,
            commit_properties=self._noting(key, passes=self.mode == "append" and not is_whole),
        )

    # The library writes the files too

    def _replacing(self, load: Load, version: DeltaVersion, batches: Batches) -> Commit:
        self._check_removal(version.files())
        is_same = (version.schema, version.partition_by) == (load.schema, load.partition_by)
        schema_mode = None if is_same else "overwrite"
        return self._writing(load, version, batches, mode="overwrite", schema_mode=schema_mode)

    def _writing(self, load: Load, version: DeltaVersion, batches: Batches, **how: Any) -> Commit:
        partitions = _delta_files.partitions(load.new(), load.partition_by)
        file_bytes = int(np.clip(_OPEN_BYTES // max(len(partitions), 1), *_FILE_BYTES))

        def commit(key: str | None) -> None:
            with _stream(load.schema, batches) as records:
                deltalake.write_deltalake(
                    version.table,
                    records,
                    partition_by=load.partition_by,
                    target_file_size=file_bytes,
                    writer_properties=_PARQUET,
                    # A merge has judged every stored key, so it may pass no other commit.
                    commit_properties=self._noting(key, passes=self.mode != "merge"),
                    session_config=IN_ORDER,
                    **how,
                )

        return commit

    def _merging(self, load: Load, version: DeltaVersion) -> Commit:
        """The library deletes the keys that go and adds the winners. It can only join on columns."""
        assert load.changes is not None
        keys, (splits, verdict) = list(load.changes.key_columns), load.settled()
        added = load.converted(self.schema, verdict.added())
        if load.rewrites or (not keys and verdict.is_replaced.any()):
            return self._replacing(load, version, load.spooled(chain(load.kept(splits), added)))
        if not verdict.is_replaced.any():
            return self._adding(load, version, added)
        self._check_removal(
            version.files() if version.is_scanned else (s.detail for s, goes in splits if len(goes))
        )
        source = pa.schema([*(field.with_nullable(True) for field in load.schema), (DELETED, pa.bool_())])
        is_match = [f"new.{_name(key)} = old.{_name(key)}" for key in keys]
        values = {_name(name): f"new.{_name(name)}" for name in load.schema.names}

        def batches() -> Batches:
            for gone in verdict.replaced():
                marked = gone.select(keys).append_column(DELETED, pa.repeat(True, len(gone)))
                yield from load.converted(marked.schema, [marked], source)
            for batch in added:
                yield pa.RecordBatch.from_arrays(
                    [*batch.columns, pa.repeat(False, len(batch))], schema=source
                )

        def commit(key: str | None) -> None:
            with _stream(source, batches()) as records:
                merger = version.table.merge(
                    records,
                    " AND ".join([*is_match, f"new.{DELETED}"]),
                    "new",
                    "old",
                    merge_schema=load.schema != version.schema,
                    writer_properties=_PARQUET,
                    commit_properties=self._noting(key, passes=False),
                    session_config=IN_ORDER,  # so that the join holds the changes, and not the table
                )
                merger.when_matched_delete().when_not_matched_insert(values, f"NOT new.{DELETED}").execute()

        return commit

    def _adding(
        self, load: Load, version: DeltaVersion, batches: Batches, replaced: str | None = None
    ) -> Commit:
        mode = "overwrite" if replaced else "append"
        return self._writing(load, version, batches, mode=mode, predicate=replaced, schema_mode="merge")


@contextmanager
def _stream(schema: pa.Schema, batches: Batches) -> Iterator[pa.RecordBatchReader]:
    """The library turns an error of the stream's into text. This raises the error itself."""
    raised: list[BaseException] = []

    def watched() -> Batches:
        try:
            for batch in batches:
                rows = max(len(batch) * _BATCH_BYTES // max(batch.nbytes, 1), 1)
                yield from (batch.slice(start, rows) for start in range(0, len(batch), rows))
        except (Exception, KeyboardInterrupt) as error:
            raised.append(error)
            raise

    try:
        yield pa.RecordBatchReader.from_batches(schema, watched())
    except Exception as error:
        raise (raised[0] if raised else error) from None


def _refuse_lost_partitions(batch: pa.RecordBatch, names: Sequence[str]) -> None:
    for name, values in zip(names, batch.select(names).columns, strict=True):
        with blaming(None, f"{dotted(name)}: "):
            if values.type == pa.string():
                refuse(to_mask(pc.is_in(values, _READ_AS_NULL)), "Delta reads a partition {} as null", values)
            elif pa.types.is_temporal(values.type):
                years = pc.year(values).fill_null(1).to_numpy()
                refuse(
                    (years < 1) | (years > 9999), "Delta reads no partition of the year {}", pa.array(years)
                )


def _needs_only_files(load: Load, version: DeltaVersion) -> bool:
    """A commit of files can set the schema only as it replaces them all, and can add no feature."""
    if load.partition_by != version.partition_by:
        return False
    gains_feature = _has_local_moments(load.schema) and not _has_local_moments(version.schema)
    return load.schema == version.schema or ((load.table.replaces_all or load.rewrites) and not gains_feature)


def _has_local_moments(schema: pa.Schema) -> bool:
    return any(field.type == pa.timestamp("us") for _, field in types.walk(types.root_field(schema)))


def _values(load: Load, file: DataFile) -> dict[str, str | None]:
    return dict(zip(load.partition_by, file.partition, strict=True))


def _now() -> int:
    return time.time_ns() // 1_000_000


def _as_sql(load: Load, found: set[Partition]) -> str | None:
    """What holds in just those partitions; None if there are none."""
    terms = [" AND ".join(map(_equals, map(load.schema.field, load.partition_by), texts)) for texts in found]
    while len(terms) > 1:  # in pairs, since a long chain overflows the library's stack
        terms = ["(" + " OR ".join(terms[at : at + 2]) + ")" for at in range(0, len(terms), 2)]
    return terms[0] if terms else None


def _equals(field: pa.Field, text: str | None) -> str:
    if text is None:
        return f"{_name(field.name)} IS NULL"
    is_bare = pa.types.is_integer(field.type) or pa.types.is_boolean(field.type)
    return f"{_name(field.name)} = " + (text if is_bare else "'" + text.replace("'", "''") + "'")


def _name(column: str) -> str:
    return '"' + column.replace('"', '""') + '"'
