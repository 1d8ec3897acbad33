"""What SQLite and PostgreSQL share: a connection through ADBC, columns, and refold's notes on a table."""

from abc import ABC, abstractmethod
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, ClassVar

import adbc_driver_manager as adbc
import pyarrow as pa
from msgspec import Struct
from pydantic import Field

from avpath.arrow.columns import only_where, validity
from avpath.arrow.printing import json_text
from refold.errors import RunError
from refold.plugins.endpoint import Context, Endpoint

from . import _sql_idle as idle

NOTES = "_refold"  # a table beside the user's, with the exact types of refold's columns and the keys of runs
Storage = tuple[str, ...]


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def listed(names: Iterable[str], table: str = "") -> str:
    return ", ".join(f"{table}.{quoted(name)}" if table else quoted(name) for name in names)


class Name(Struct, frozen=True):
    """A table's name. Its `str` is SQL."""

    namespace: str
    table: str

    def __str__(self) -> str:
        return f"{quoted(self.namespace)}.{quoted(self.table)}"

    @property
    def notes(self) -> "Name":
        return Name(self.namespace, NOTES)


class SqlColumn(Struct, frozen=True):
    field: pa.Field  # what its definition or a note says that it holds; the null type if neither does
    sql_type: str
    base: str  # what decides how it takes values: PostgreSQL's bare type, or SQLite's affinity
    is_json: bool = False  # its values travel as JSON
    is_loose: bool = False  # only its values can tell whether `field` is true
    is_own: bool = False  # refold made it
    is_required: bool = False
    has_default: bool = False
    is_generated: bool = False
    tidy: Callable[[pa.Array], pa.Array] | None = None  # for the values that its JSON gives

    @property
    def name(self) -> str:
        return str(self.field.name)


class Session:
    """One connection. What it has not committed is rolled back when it closes."""

    def __init__(self, database: "Database", connection: Any) -> None:
        self.database, self.connection = database, connection

    def run(self, statement: str, *values: object) -> None:
        with self.connection.cursor() as cursor:
            cursor.execute(statement, values or None)

    def rows(self, select: str, *values: object) -> list[tuple[Any, ...]]:
        with self.connection.cursor() as cursor:
            return list(cursor.execute(select, values or None).fetchall())

    def has_rows(self, name: Name) -> bool:
        return bool(self.rows(f"SELECT 1 FROM {name} LIMIT 1"))

    def copy(self, name: Name, batch: pa.RecordBatch) -> None:
        with self.connection.cursor() as cursor:
            cursor.adbc_ingest(name.table, batch, "append", **{self.database.namespace_key: name.namespace})


class Database(ABC):
    """One database, and its dialect. It holds no connection and no secret, so it can be pickled."""

    namespace_key: ClassVar[str]  # what the driver calls a namespace
    temporary: ClassVar[str]  # the namespace of temporary tables
    inserting: ClassVar[str] = ""  # what lets an INSERT set any column
    key_constraint: ClassVar[str] = "PRIMARY KEY"
    reshapes: ClassVar[bool]  # whether a column's type is changed to widen it

    def __init__(self, lock_timeout: float) -> None:
        self.lock_timeout = lock_timeout

    @abstractmethod
    def __str__(self) -> str: ...

    @contextmanager
    def session(self, doing: str, writes: bool = False) -> Iterator[Session]:
        """A transaction. One that `writes` commits as the block ends. `doing` starts a failure's message."""
        try:
            session = self.connect(writes)
            try:
                self.begin(session, writes)
                yield session
                if writes:
                    session.run("COMMIT")
            except BaseException:
                idle.close(session.connection)
                raise
            self.release(session, writes)
        except (adbc.Error, OSError, pa.ArrowException) as error:
            raise RunError(f"{doing}: {self.cause(error)}") from None

    def exists(self) -> bool:
        return True

    @abstractmethod
    def connect(self, writes: bool) -> Session: ...

    @abstractmethod
    def begin(self, session: Session, writes: bool) -> None: ...

    def release(self, session: Session, has_written: bool) -> None:
        idle.close(session.connection)

    @abstractmethod
    def cause(self, error: Exception) -> str:
        """The database's own words, without the statement."""

    # The catalog

    @abstractmethod
    def find(self, session: Session, table: str) -> tuple[Name, bool]:
        """Where the table is or would be made, and whether it exists."""

    @abstractmethod
    def tables(self, session: Session, beside: str) -> list[str]:
        """Those in the namespace of the table `beside`, spelled as that is."""

    @abstractmethod
    def columns(self, session: Session, name: Name) -> list[SqlColumn]: ...

    @abstractmethod
    def noted(self, column: SqlColumn, field: pa.Field) -> SqlColumn:
        """`column`, which refold made for `field`."""

    @abstractmethod
    def has_notes(self, session: Session, name: Name) -> bool:
        """Whether the table of notes exists and may be used."""

    def stored_columns(self, session: Session, name: Name) -> list[SqlColumn]:
        select = f"SELECT name, sql_type, field FROM {name.notes} WHERE table_name = $1 AND kind = 'column'"
        rows = session.rows(select, name.table) if self.has_notes(session, name) else []
        notes = {(column, sql_type): field for column, sql_type, field in rows}
        return [
            self.noted(column, pa.ipc.read_schema(pa.py_buffer(b64decode(note))).field(0))
            if (note := notes.get((column.name, column.sql_type)))
            else column
            for column in self.columns(session, name)
        ]

    def note(self, session: Session, name: Name, column: SqlColumn) -> None:
        where = "table_name = $1 AND kind = 'column' AND name = $2"
        session.run(f"DELETE FROM {name.notes} WHERE {where}", name.table, column.name)
        with suppress(pa.ArrowInvalid, OSError):  # Arrow cannot store every depth; the values then tell
            pa.ipc.read_schema(field := pa.schema([column.field]).serialize())
            insert = f"INSERT INTO {name.notes} VALUES ($1, 'column', $2, $3, $4)"
            session.run(insert, name.table, column.name, column.sql_type, b64encode(field).decode())

    # Reading

    @abstractmethod
    def bound(self, session: Session, parts: Sequence[str], values: Sequence[Any]) -> "Relation":
        """The query that has a value between each two of its `parts`."""

    @abstractmethod
    def storages(self, session: Session, rows: "Relation", columns: Sequence[SqlColumn]) -> list[Storage]:
        """For each column, the kinds of value that `fetch` must tell apart."""

    @abstractmethod
    def fetch(
        self, session: Session, rows: "Relation", columns: Sequence[tuple[SqlColumn, Storage]]
    ) -> Iterator[list[list[pa.Array]]]:
        """For each batch and column, an array of each kind. `SchemaMisfitError` if another kind occurs."""

    @abstractmethod
    def since(self, rows: "Relation", column: SqlColumn, value: pa.Scalar) -> "Relation":
        """At least the rows in which the column is null or not less than `value`."""

    # Writing

    @abstractmethod
    def check_names(self, table: str, columns: Sequence[str]) -> None: ...

    @abstractmethod
    def refuse(self, values: pa.Array, field: pa.Field) -> None:
        """Raises `BadValuesError` for what no column of this database holds."""

    @abstractmethod
    def column_for(self, field: pa.Field) -> SqlColumn: ...

    @abstractmethod
    def takes(self, column: SqlColumn, field: pa.Field) -> bool:
        """Whether a column that refold did not make takes such values as they are."""

    @abstractmethod
    def encode(self, values: pa.Array, field: pa.Field, column: SqlColumn) -> pa.Array:
        """For `Session.copy`. Raises `BadValuesError` for a value that the column would change."""

    def staging(self, column: SqlColumn) -> tuple[str, str | None]:
        """The type of a column for what `encode` gives, and the SQL that converts that, if it takes any."""
        return column.base, None

    def copies_into(self, session: Session, name: Name, columns: Sequence[SqlColumn]) -> bool:
        """Whether what `encode` gives can go straight into the table."""
        return not any(self.staging(column)[1] for column in columns)

    @abstractmethod
    def ready(self, session: Session, name: Name, keys: Sequence[str]) -> None:
        """Readies a temporary table for joins, which may look its rows up by `keys`."""

    def lock(self, session: Session, table: str, replaces: bool) -> None:  # noqa: B027
        """Waits for refold's other writers of the table and, if the load `replaces` rows, for all others."""

    def may_note(self, session: Session, name: Name) -> bool:
        return True

    @abstractmethod
    def followers(self, session: Session, name: Name) -> list[Name]:
        """The tables whose rows a foreign key changes or deletes when this table's rows are deleted."""

    # Merging

    @abstractmethod
    def compares(self, column: SqlColumn) -> bool:
        """Whether SQL compares what the column holds by value."""

    @abstractmethod
    def unique_keys(self, session: Session, name: Name) -> list[set[str]]: ...

    @abstractmethod
    def row_ids(self, session: Session, name: Name) -> list[SqlColumn]:
        """What tells rows apart within the transaction."""


class Relation(Struct, frozen=True):
    """Rows to select from."""

    sql: str
    values: tuple[Any, ...] = ()
    columns: Sequence[SqlColumn] = ()

    def where(self, rest: str, *values: Any) -> "Relation":
        return Relation(f"(SELECT * FROM {self.sql} AS _ {rest})", (*self.values, *values), self.columns)


class SqlEndpoint(Endpoint):
    lock_timeout: float = Field(
        default=30, gt=0, le=86400, description="Seconds to wait while another writer holds the table."
    )

    @abstractmethod
    def database(self, context: Context) -> Database: ...


def by_name(columns: Iterable[SqlColumn]) -> Mapping[str, SqlColumn]:
    return {column.name: column for column in columns}


def holds_json(field: pa.Field) -> bool:
    return bool(pa.types.is_nested(field.type))


def as_json(values: pa.Array, field: pa.Field) -> pa.Array:
    """Null stays SQL's null."""
    return only_where(json_text(values, field), validity(values))
