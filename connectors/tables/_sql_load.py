"""One table's part of a transaction: it fits the table to the records, and copies them in."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from uuid import uuid4

import pyarrow as pa
from msgspec.structs import replace

from avpath import types
from avpath.arrow.wording import dotted
from avpath.errors import BadValuesError
from avpath.unification.conversion import converter
from avpath.unification.promotion import holds_all
from refold.errors import RunError
from refold.plugins.sink import Table
from refold.schemas.conforming import lost_field
from refold.schemas.evolution import drifted

from ._sql import Database, Name, Relation, Session, SqlColumn, by_name, holds_json, listed, quoted
from ._sql_reading import read, survey
from ._waiting import WaitingOutput


def agreed_schema(database: Database, columns: Sequence[SqlColumn], table: Table) -> pa.Schema:
    """The columns' types as the table's new records meet them. `RunError` if no such record can be stored."""
    new, fields = {field.name: field for field in table.schema}, []
    empties = table.mode in (None, "overwrite")
    for column in columns:
        field = new.get(column.name)
        if field is not None and column.is_generated:
            raise RunError(
                f"cannot write {table}: it computes {dotted(column.name)} itself\n  `drop` that field"
            )
        is_replaced = field is not None and empties and column.is_own and column.is_json and holds_json(field)
        is_taken = field is not None and not column.is_own and database.takes(column, field)
        fields.append(new[column.name].with_nullable(True) if is_replaced or is_taken else column.field)
    stored = pa.schema(fields)
    if new:
        drifted(stored, table.schema, table)  # also in an overwrite, which keeps the definition
    return stored


class Load:
    """An append or an overwrite. `begin` for all of a family's tables, then `remove`, then `add`."""

    def __init__(self, session: Session, name: str, output: WaitingOutput) -> None:
        self.session, self.database, self.table = session, (database := session.database), output.table
        self.records: Iterable[pa.RecordBatch] = output
        database.lock(session, name, replaces=self.table.mode != "append")
        self.name, self.existed = database.find(session, name)
        self.stored = by_name(database.stored_columns(session, self.name) if self.existed else ())
        self.columns = list[SqlColumn]()  # for the records' fields, each with the type to convert them to
        self._may_note = database.may_note(session, self.name)

    def begin(self, family: Sequence[Name], key: str | None) -> None:
        if self._may_note and not self.database.has_notes(self.session, self.name):
            columns = "table_name text, kind text, name text, sql_type text, field text"
            self.session.run(
                f"CREATE TABLE {self.name.notes} ({columns}, PRIMARY KEY (table_name, kind, name))"
            )
        if self.existed:
            if self.table.mode is None and self.session.has_rows(self.name):
                raise RunError(f"cannot write {self.table}: another writer has added rows\n  set a `mode`")
            if self.table.mode == "overwrite":
                self.spare_followers(family, "use `mode: merge`, or empty that table first")
            self._evolve()
        elif self.table.schema.names:
            self._create()
        else:
            return
        if key and self._may_note:
            insert = f"INSERT INTO {self.name.notes} VALUES ($1, 'run', $2, '', '') ON CONFLICT DO NOTHING"
            self.session.run(insert, self.name.table, key)
        elif key and self.table.mode == "append":
            raise RunError(
                f"cannot write {self.table}: an append notes its run in {self.name.notes}, so that a retry "
                "adds nothing twice\n"
                "  let this user create that table, or grant SELECT, INSERT and DELETE on it"
            )

    def remove(self) -> None:
        if self.existed and self.table.mode == "overwrite":
            self.session.run(f"DELETE FROM {self.name}")

    def add(self) -> None:
        if not self.columns:
            return
        if self.database.copies_into(self.session, self.name, self.columns):
            self._copy(self.name, self.columns, self.records)
        else:
            self.insert(self.staged(self.columns, self.records))

    def insert(self, staged: Name, rest: str = "") -> None:
        """The staged rows go by `staged`, and the stored ones by `stored`."""
        names = [column.name for column in self.columns]
        self.session.run(
            f"INSERT INTO {self.name} AS stored ({listed(names)}) {self.database.inserting} "
            f"SELECT {listed(names, 'staged')} FROM {staged} AS staged {rest}"
        )

    def staged(
        self, columns: Sequence[SqlColumn], batches: Iterable[pa.RecordBatch], keys: Sequence[str] = ()
    ) -> Name:
        """A temporary view of those columns of the batches, in the columns' SQL types."""
        table, view = (Name(self.database.temporary, f"_refold_{uuid4().hex}") for _ in range(2))
        ways = [(quoted(column.name), *self.database.staging(column)) for column in columns]
        self.session.run(f"CREATE TABLE {table} ({', '.join(f'{name} {kind}' for name, kind, _ in ways)})")
        self._copy(table, columns, batches)
        self.database.ready(self.session, table, keys)
        picks = ", ".join(f"{cast or name} AS {name}" for name, _, cast in ways)
        self.session.run(f"CREATE VIEW {view} AS SELECT {picks} FROM {table}")
        return view

    def primary_key(self) -> Sequence[str]:
        return ()

    def _copy(self, name: Name, columns: Sequence[SqlColumn], batches: Iterable[pa.RecordBatch]) -> None:
        for batch in batches:
            arrays = {}
            for column in columns:
                with self._naming(column):
                    values = converter(batch.field(column.name), column.field)(batch[column.name])
                    arrays[column.name] = self.database.encode(values, column.field, column)
            self.session.copy(name, pa.record_batch(arrays))

    def spare_followers(self, family: Sequence[Name], hint: str) -> None:
        """Before rows are deleted only to be written again."""
        for other in self.database.followers(self.session, self.name):
            if other not in family and self.session.has_rows(other):
                cause = f"a foreign key would change or delete rows of {other.table}"
                raise RunError(f"cannot write {self.table}: {cause}\n  {hint}")

    def _create(self) -> None:
        self.columns = list(map(self.database.column_for, self.table.schema))
        parts = [f"{quoted(column.name)} {column.sql_type}" for column in self.columns]
        key = [f"{self.database.key_constraint} ({listed(names)})"] if (names := self.primary_key()) else []
        self.session.run(f"CREATE TABLE {self.name} ({', '.join(parts + key)})")
        if self._may_note:
            self.session.run(f"DELETE FROM {self.name.notes} WHERE table_name = $1", self.name.table)
        self.columns = list(map(self._noted, self.columns))

    def _evolve(self) -> None:
        agreed = agreed_schema(self.database, list(self.stored.values()), self.table)
        merged = drifted(agreed, self.table.schema, self.table)
        for field in self.table.schema:
            if (column := self.stored.get(field.name)) is None:
                column = self.database.column_for(field)
                self.session.run(f"ALTER TABLE {self.name} ADD COLUMN {quoted(field.name)} {column.sql_type}")
                self.columns.append(self._noted(column))
                continue
            own, wide = agreed.field(field.name), merged.field(field.name).with_nullable(True)
            if column.is_own:
                keeps = wide.equals(column.field, check_metadata=True)
            else:  # its maker chose its type, which changes only for a value that needs it
                keeps = wide.type == own.type or self._all_fit(field, own)
            self.columns.append(replace(column, field=own) if keeps else self._widened(column, wide))

    def _all_fit(self, field: pa.Field, own: pa.Field) -> bool:
        try:
            for batch in self.records:
                converter(field, own)(batch[field.name])
        except ValueError:
            return False
        return not lost_field(pa.schema([field]), pa.schema([own]))

    def _widened(self, column: SqlColumn, field: pa.Field) -> SqlColumn:
        wider, name = self.database.column_for(field), quoted(column.name)
        loses_exactness = pa.types.is_decimal(column.field.type) and not pa.types.is_decimal(field.type)
        if not column.is_own and (column.is_json or loses_exactness or not self.database.reshapes):
            raise RunError(
                f"cannot write {self.table}: its column {column.name!r} is {column.sql_type}, which "
                "does not hold all of the new values\n"
                f"  cast {dotted(column.name)} to {types.describe(column.field)}, or alter the column"
            )
        stays = self.table.mode not in (None, "overwrite")
        if stays and not column.is_json and not holds_all(column.field.type, field.type):
            rows = Relation(str(self.name))
            for batch in read(self.session, rows, survey(self.session, rows, [column])):
                with self._naming(wider):
                    converter(batch.field(0), field)(batch[0])
        if not self.database.reshapes:
            wider = self.database.noted(column, field)
        elif wider.sql_type != column.sql_type:
            values = f"CAST({name} AS {wider.sql_type})"
            self.session.run(f"ALTER TABLE {self.name} ALTER {name} TYPE {wider.sql_type} USING {values}")
        return self._noted(wider) if column.is_own else wider

    def _noted(self, column: SqlColumn) -> SqlColumn:
        if self._may_note:
            self.database.note(self.session, self.name, column)
        return column

    @contextmanager
    def _naming(self, column: SqlColumn) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            reason = error.reasons[0] if isinstance(error, BadValuesError) else error
            place = f"{self.table}, column {column.name!r} ({column.sql_type})"
            raise RunError(
                f"cannot write {place}: {reason}\n  cast the field, or alter the column"
            ) from error
