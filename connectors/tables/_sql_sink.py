"""A SQL table as a destination."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import ClassVar

import pyarrow as pa
from pydantic import Field

from avpath.arrow.columns import blaming
from avpath.arrow.wording import dotted
from refold.errors import RunError, mistake
from refold.plugins.endpoint import Context
from refold.plugins.sink import Sink, Table, TableOutput

from ._sql import NOTES, Database, Name, Session, SqlEndpoint
from ._sql_load import Load, agreed_schema
from ._sql_merge import MergeLoad
from ._waiting import WaitingOutput

_RUN = "table_name = $1 AND kind = 'run' AND name = $2"


class SqlSink(SqlEndpoint, Sink):
    modes = ("overwrite", "append", "merge")
    merges_children: ClassVar[bool] = True

    table: str = Field(min_length=1, description="The table to write.")

    def bind(self, context: Context, schema: pa.Schema) -> "SqlTable":
        database = self.database(context)
        if self.table.rpartition(".")[2].lower() == NOTES:
            raise mistake(f"refold keeps its notes in the table {NOTES}", "table", hint="choose another name")
        database.check_names(self.table, schema.names)
        return SqlTable(self, schema, database)


class SqlTable(Table):
    def __init__(self, sink: SqlSink, schema: pa.Schema, database: Database) -> None:
        super().__init__(sink, schema)
        self.database, self.table = database, sink.table
        self._may_only_delete = sink.delete is not None

    def __str__(self) -> str:
        return f"{self.database}, table {self.table}"

    def prepare(self, batch: pa.RecordBatch, fast: bool) -> Sequence[pa.RecordBatch]:
        for field, values in zip(self.schema, batch.columns, strict=True):
            with blaming(None, f"{dotted(field.name)}: "):
                self.database.refuse(values, field)
        return super().prepare(batch, fast)

    def stored_schema(self) -> pa.Schema | None:
        with self._stored() as found:
            columns = found and self.database.stored_columns(*found)
        if columns is None:
            return None
        schema, names = agreed_schema(self.database, columns, self), self.schema.names
        for column in columns if names and not self._may_only_delete else ():
            if column.is_required and not column.has_default and column.name not in names:
                message = f"its column {column.name!r} cannot be null, and the records have no such field"
                raise RunError(f"cannot write {self}: {message}\n  `add` it, or `rename` another")
        return schema

    def has_records(self) -> bool:
        with self._stored() as found:
            return bool(found and found[0].has_rows(found[1]))

    def names_beside(self) -> Iterable[str]:
        if not self.database.exists():
            return ()
        with self.database.session(f"cannot write {self}") as session:
            return self.database.tables(session, self.table)

    def stage(self) -> TableOutput:
        return self.stage_with(())[0]

    def stage_with(self, children: Sequence[Table]) -> Sequence[TableOutput]:
        outputs: list[SqlOutput] = []
        for table in (self, *children):
            assert isinstance(table, SqlTable)
            outputs.append(SqlOutput(table, outputs))
        return outputs

    def has_committed(self, key: str) -> bool:
        with self._stored() as found:
            if not found or not self.database.has_notes(*found):
                return False
            session, name = found
            return bool(session.rows(f"SELECT 1 FROM {name.notes} WHERE {_RUN}", name.table, key))

    def forget(self, key: str) -> None:
        if self.has_committed(key):
            with self.database.session(f"cannot write {self}", writes=True) as session:
                name, _ = self.database.find(session, self.table)
                session.run(f"DELETE FROM {name.notes} WHERE {_RUN}", name.table, key)

    @contextmanager
    def _stored(self) -> Iterator[tuple[Session, Name] | None]:
        """None if there is no such table."""
        if not self.database.exists():
            yield None
            return
        with self.database.session(f"cannot write {self}") as session:
            name, exists = self.database.find(session, self.table)
            yield (session, name) if exists else None


class SqlOutput(WaitingOutput):
    """The last of a `family` commits them all, in one transaction. The first is the others' parent."""

    table: SqlTable

    def __init__(self, table: SqlTable, family: list["SqlOutput"]) -> None:
        super().__init__(table)
        self._family = family

    def commit(self, key: str | None) -> None:
        if self is not self._family[-1]:
            return
        root = self._family[0].table
        with root.database.session(f"cannot write {root}", writes=True) as session:
            loads = [
                (Load if output.changes is None else MergeLoad)(session, output.table.table, output)
                for output in self._family
            ]
            for load in loads:
                load.begin([other.name for other in loads], key)
            for load in reversed(loads):
                load.remove()
            for load in loads:
                load.add()
