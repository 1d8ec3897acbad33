"""Writes Apache Iceberg tables. The data files come first, and one commit to the catalog shows them."""

import json
from collections.abc import Iterator
from itertools import chain

import pyarrow as pa
from pyiceberg.manifest import DataFile
from pyiceberg.table import Transaction

from avpath import types
from refold.plugins.endpoint import Context
from refold.schemas.nesting import rebuilt

from . import _iceberg_files
from ._lake_files import Batches
from ._lake_types import KINDS, retyped
from ._lake_writing import Commit, LakeSink, LakeTable, Load
from .iceberg import UNTYPED, IcebergKeys, IcebergLake, IcebergVersion

_RUN = "refold.run."


class IcebergSink(IcebergKeys, LakeSink):
    """An Iceberg table, which is made, with its namespace, if there is none."""

    types = (*KINDS, "time")

    def bind(self, context: Context, schema: pa.Schema) -> "_Table":
        return _Table(self, schema, IcebergLake(self, context))


class _Table(LakeTable):
    lake: IcebergLake

    def __init__(self, sink: IcebergSink, schema: pa.Schema, lake: IcebergLake) -> None:
        super().__init__(sink, schema, lake)
        self._namespace = "".join(sink.table.rpartition(".")[:2])

    def names_beside(self) -> list[str]:
        with self.lake.explaining("write"):
            return [self._namespace + name for name in self.lake.names_beside()]

    def changes_in_place(self, old: pa.DataType, new: pa.DataType) -> bool:
        if pa.types.is_decimal(old) and pa.types.is_decimal(new):
            return bool(old.scale == new.scale and old.precision < new.precision)
        return (old, new) in [
            (pa.null(), pa.string()),
            (pa.int32(), pa.int64()),
            (pa.float32(), pa.float64()),
        ]

    def staged(self, load: Load) -> Commit:
        version, schema = load.version, _with_stand_ins(load.schema)
        if isinstance(version, IcebergVersion):
            transaction = version.table.transaction()
            self._evolve(transaction, version, load)
        else:
            self.lake.catalog.create_namespace_if_not_exists(self.lake.identifier[:-1])
            transaction = self.lake.catalog.create_table_transaction(self.lake.identifier, schema)
        if load.partition_by != (version.partition_by if version else []):
            with transaction.update_spec() as spec:
                for field in transaction.table_metadata.spec().fields:
                    spec.remove_field(field.name)
            with transaction.update_spec() as spec:
                for name in load.partition_by:
                    spec.add_identity(name)
        self._add_snapshot(transaction, *self._files(transaction, load), load.schema)

        def commit(key: str | None) -> None:
            if key:
                transaction.set_properties({_RUN + key: "committed"})
            transaction.commit_transaction()

        return commit

    def has_committed(self, key: str) -> bool:
        with self.lake.explaining("write"):
            return (table := self.lake.open()) is not None and _RUN + key in table.properties

    def forget(self, key: str) -> None:
        with self.lake.explaining("write"):
            if (table := self.lake.open()) is not None and _RUN + key in table.properties:
                table.transaction().remove_properties(_RUN + key).commit_transaction()

    def _evolve(self, transaction: Transaction, version: IcebergVersion, load: Load) -> None:
        """A column that Iceberg cannot promote is dropped and added, as its records are all written again."""
        old, new = version.known_schema, load.schema
        if old == new:
            return
        routes = {route for route, _ in types.walk(types.root_field(new))}
        dropped = {route[0] for route, *kinds in retyped(old, new) if not self.changes_in_place(*kinds)}
        dropped |= {route[0] for route, _ in types.walk(types.root_field(old)) if route not in routes}
        stored = version.table.schema()
        for field in chain.from_iterable(spec.fields for spec in version.table.specs().values()):
            if (name := (stored.find_column_name(field.source_id) or "").partition(".")[0]) in dropped:
                hint = "keep that field in its stored type, or write to another table"
                raise self.refusal(f"{name} names partitions, so it cannot go or change its type", hint)
        with transaction.update_schema() as update:
            for name in dropped:
                update.delete_column((name,))
        with transaction.update_schema() as update:
            update.union_by_name(_with_stand_ins(new))
        if transaction.table_metadata.schema().column_names != new.names:
            with transaction.update_schema() as update:
                for name in reversed(new.names):
                    update.move_first((name,))

    def _files(self, transaction: Transaction, load: Load) -> tuple[list[DataFile], list[DataFile]]:
        """Writes the files to add, and finds those to remove."""
        io, metadata = transaction._table.io, transaction.table_metadata
        if self.mode == "overwrite_partitions" and load.version:
            specs = {load.version.file(split).spec_id for split in load.version.splits()}
            if specs - {metadata.default_spec_id}:
                hint = "use `merge` or `overwrite`"
                raise self.refusal("some of its files have an earlier partitioning", hint)

        def write(batches: Batches) -> Iterator[DataFile]:
            for file in _iceberg_files.write(io, metadata, batches):
                load.undo.callback(io.delete, file.file_path)
                yield file

        return load.files(write)

    def _add_snapshot(
        self, transaction: Transaction, added: list[DataFile], removed: list[DataFile], schema: pa.Schema
    ) -> None:
        untyped = [route for route, field in types.walk(types.root_field(schema)) if field.type == pa.null()]
        note = json.dumps([transaction.table_metadata.current_snapshot_id, untyped])
        update = transaction.update_snapshot({UNTYPED: note} if untyped else {})
        # Only a plain append may pass another writer's commit.
        with (
            update.fast_append() if self.mode == "append" and not removed else update.overwrite() as snapshot
        ):
            for file in removed:
                snapshot.delete_data_file(file)
            for file in added:
                snapshot.append_data_file(file)


def _with_stand_ins(schema: pa.Schema) -> pa.Schema:
    """Before its third version, which pyiceberg does not write, Iceberg has no type for null."""
    return rebuilt(
        schema, lambda field, _: field.with_type(pa.string()) if field.type == pa.null() else field
    )
