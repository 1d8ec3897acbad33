"""A SQL table or query as a source."""

import copy
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any

import adbc_driver_manager as adbc
import pyarrow as pa
from msgspec.structs import replace
from pydantic import Field

from avpath import types
from avpath.arrow.numbers import is_exact
from avpath.errors import did_you_mean
from refold.errors import RunError, mistake
from refold.formats.batches import ArrowReader
from refold.plugins.binding import CodeText
from refold.plugins.endpoint import Context
from refold.plugins.format import Inferred
from refold.plugins.source import FAST_LANE_BYTES, NamedInput, Source, SourceSplit

from ._sql import Database, Relation, Session, SqlColumn, SqlEndpoint, by_name, holds_json
from ._sql_query import cut_query
from ._sql_reading import Reading, read, survey

_SAMPLE_ROWS = 10_000


class SqlSource(SqlEndpoint, Source):
    table: str | None = Field(default=None, description="The table or view to read.")
    query: CodeText | None = Field(
        default=None,
        description="One SELECT statement, in place of `table`. `$name` is a parameter, bound as data.",
        json_schema_extra={"format": "sql"},
    )

    @classmethod
    def tables(cls, path: str, context: Context) -> list[str]:
        database = cls(path=path).database(context)
        with database.session(f"cannot list {database}") as session:
            return database.tables(session, "")

    def open(self, context: Context, declared: pa.Schema | None) -> "SqlReader":
        if self.table and self.query:
            raise mistake("a source has `table` or `query`, and not both", "query", hint="remove one")
        query = cut_query(self.query, context.parameters) if self.query else None
        database = self.database(context)
        label = f"{database}, {f'table {self.table}' if self.table else 'query'}"
        with database.session(f"cannot read {label if self.table or query else database}") as session:
            rows = _queried(session, *query) if query else self._table(database, session)
        return SqlReader(database, rows, label, declared)

    def _table(self, database: Database, session: Session) -> Relation:
        if self.table is None:
            names = ", ".join(database.tables(session, "")[:10])
            hint = f"it has the tables {names}" if names else None
            raise mistake("say what to read, with `table` or `query`", "path", hint=hint)
        name, exists = database.find(session, self.table)
        if not exists:
            hint = did_you_mean(self.table, database.tables(session, self.table))
            raise mistake(f"{database} has no table {self.table!r}", "table", hint=hint)
        return Relation(str(name), (), database.stored_columns(session, name))


def _queried(session: Session, parts: list[str], values: list[Any]) -> Relation:
    try:
        return session.database.bound(session, parts, values)
    except adbc.Error as error:
        message, _, hint = session.database.cause(error).partition("\n  ")
        raise mistake(message, "query", hint=hint or None) from None


class SqlReader(ArrowReader):
    """Like JSON, columns whose type only their values tell start from a sample."""

    def __init__(self, database: Database, rows: Relation, label: str, declared: pa.Schema | None) -> None:
        self._database, self._label, self._declared = database, label, declared
        self._all = self._rows = rows
        self._survey(full=False)

    @property
    def work_size(self) -> int:
        return FAST_LANE_BYTES if self._is_large else 0

    def infer(self, full: bool) -> Inferred:
        if full and not self._is_final:
            self._survey(full=True)
        return replace(super().infer(full), final=self._is_final)

    def batches(self, split: SourceSplit, columns: list[str]) -> Iterator[pa.RecordBatch]:
        with self._session() as session:
            try:
                yield from read(session, self._rows, [self._readings[name] for name in columns])
            except ValueError as error:
                raise RunError(f"cannot read {self._label}: {error}") from error

    def since(self, route: tuple[str, ...], value: pa.Scalar) -> "SqlReader":
        reading, narrower = self._readings.get(route[0]), copy.copy(self)
        is_ordered = is_exact(value.type) or pa.types.is_timestamp(value.type) or pa.types.is_date(value.type)
        if reading and is_ordered and len(route) == 1 and not reading.parses:
            narrower._rows = self._database.since(self._all, reading.column, value)
        return narrower

    def _session(self) -> AbstractContextManager[Session]:
        return self._database.session(f"cannot read {self._label}")

    def _survey(self, full: bool) -> None:
        columns = list(map(self._as_declared, self._all.columns))
        if len(by_name(columns)) < len(columns):
            raise mistake("two of the query's columns have one name", "query", hint="rename one with AS")
        sample = self._all.where(f"LIMIT {_SAMPLE_ROWS}")
        rows = self._rows if full else sample
        if full and rows is not self._all:  # after a cursor, few rows may show too little
            both = f"(SELECT * FROM {sample.sql} AS _ UNION ALL SELECT * FROM {rows.sql} AS _)"
            rows = replace(rows, sql=both)
        with self._session() as session:
            readings = survey(session, rows, columns)
            self._is_large = self._count(session, sample) == _SAMPLE_ROWS
        self._is_final = full or not self._is_large or not any(column.is_loose for column in columns)
        self._readings = {each.column.name: each for each in readings}
        super().__init__(
            NamedInput(self._label), pa.schema([each.field for each in readings]), self._declared
        )

    def _count(self, session: Session, rows: Relation) -> int:
        column = self._database.column_for(pa.field("n", pa.int64()))
        counted = Relation(f"(SELECT count(*) AS n FROM {rows.sql} AS _)", rows.values)
        (batch,) = read(session, counted, [Reading(column, ("integer",), column.field)])
        return int(batch[0][0].as_py())

    def _as_declared(self, column: SqlColumn) -> SqlColumn:
        """A declared type says what a loose column's text stands for."""
        if not column.is_loose or self._declared is None or column.name not in self._declared.names:
            return column
        field = self._declared.field(column.name).with_nullable(True)
        is_json = column.is_json or (holds_json(field) and not types.is_union(field))
        return replace(column, field=field, is_json=is_json)
