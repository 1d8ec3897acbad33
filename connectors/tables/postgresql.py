"""PostgreSQL, at `postgresql://CONNECTION/database`."""

import datetime as dt
import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from difflib import get_close_matches
from typing import Any, Literal
from urllib.parse import quote, unquote, urlencode, urlsplit

import pyarrow as pa
from adbc_driver_postgresql import dbapi
from msgspec.structs import replace
from pydantic import Field

from avpath import types
from avpath.arrow.numbers import is_number
from avpath.arrow.printing import scalar_text
from avpath.errors import Suggestion
from refold.errors import Mistake, PipelineError, mistake
from refold.plugins.component import Component, Secret, reveal
from refold.plugins.endpoint import Context
from refold.plugins.validation import validate
from refold.storage.urls import scheme_of

from . import _postgresql_types as own_types
from . import _sql_idle as idle
from ._sql import NOTES, Database, Name, Relation, Session, SqlColumn, SqlEndpoint, Storage, quoted
from ._sql_reading import NUMERIC
from ._sql_sink import SqlSink
from ._sql_source import SqlSource

_LONGEST_NAME = 63  # bytes; the server would cut a longer one
_BATCH_BYTES = 4 << 20
_PARAMETER_TYPES = {bool: "boolean", int: "bigint", float: "float8", Decimal: "numeric", dt.date: "date"}
_LOCK_NOT_AVAILABLE = "55P03"
_DATABASES = "SELECT datname || '/' FROM pg_database WHERE datallowconn AND NOT datistemplate ORDER BY 1"
_TABLES = """SELECT CASE WHEN nspname = current_schema() AND strpos(relname, '.') = 0
        THEN relname::text ELSE nspname || '.' || relname END
    FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace
    WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND NOT relispartition AND relname <> $1
        AND nspname !~ '^(pg_|information_schema$)' ORDER BY 1"""


class Connection(Component):
    """A profile's connection. What it leaves out, libpq takes from the `PG...` variables and `~/.pgpass`."""

    host: str | None = Field(default=None, description="The server, or the folder of its socket.")
    port: int | None = Field(default=None, gt=0, lt=65536, description="By default, 5432.")
    user: str | None = Field(default=None, description="The role to sign in as.")
    password: Secret | None = Field(default=None, description="As `${env:NAME}`.")
    sslmode: Literal["disable", "allow", "prefer", "require", "verify-ca", "verify-full"] | None = Field(
        default=None, description="By default `prefer`, or `verify-full` with a `ca_file`."
    )
    ca_file: str | None = Field(default=None, description="A PEM file of the authorities to trust for TLS.")
    timeout: int = Field(default=30, gt=0, le=86400, description="Seconds to wait for a silent server.")


class Postgresql(Database):
    namespace_key = "db_schema_name"
    temporary = "pg_temp"
    inserting = "OVERRIDING SYSTEM VALUE"
    reshapes = True
    refuse = staticmethod(own_types.refuse_unfit)
    encode = staticmethod(own_types.encode)
    staging = staticmethod(own_types.staging)

    def __init__(self, url: str, name: str, settings: Connection, lock_timeout: float) -> None:
        super().__init__(lock_timeout)
        self.url, self.name, self.settings = url, name, settings
        idle.drop_all()  # the driver knows only the types that were there when it connected

    def __str__(self) -> str:
        return self.url

    def connect(self, writes: bool) -> Session:
        if connection := idle.take(address := self._address()):
            try:
                (session := Session(self, connection)).run("DISCARD TEMP")
                return session
            except dbapi.Error:
                idle.close(connection)
        return Session(self, dbapi.connect(address, autocommit=True))

    def release(self, session: Session, has_written: bool) -> None:
        if not has_written:
            session.run("ROLLBACK")
        idle.keep(self._address(), session.connection)

    def _address(self) -> str:
        own = self.settings
        given = own.model_dump(include={"host", "port", "user", "password"}) | {
            "sslmode": own.sslmode or (own.ca_file and "verify-full"),
            "sslrootcert": own.ca_file,
            "connect_timeout": own.timeout,
            "keepalives_idle": own.timeout,
            "tcp_user_timeout": 2000 * own.timeout,
            "client_encoding": "UTF8",
            "application_name": "refold",
        }
        options = {key: reveal(str(value)) for key, value in given.items() if value} | {"dbname": self.name}
        return "postgresql://?" + urlencode(options, quote_via=quote)

    def begin(self, session: Session, writes: bool) -> None:
        session.run("BEGIN ISOLATION LEVEL " + ("READ COMMITTED" if writes else "REPEATABLE READ READ ONLY"))
        settings = {
            "lock_timeout": f"{max(round(self.lock_timeout * 1000), 1)}ms",
            "intervalstyle": "iso_8601",
            "extra_float_digits": "3",
        }
        session.rows(
            "SELECT " + ", ".join(f"set_config('{key}', '{value}', true)" for key, value in settings.items())
        )

    def cause(self, error: Exception) -> str:
        if getattr(error, "sqlstate", None) == _LOCK_NOT_AVAILABLE:
            return f"another writer has held it for {self.lock_timeout:g} s\n  wait, or raise `lock_timeout`"
        details = {key: value.decode() for key, value in getattr(error, "details", None) or ()}
        keys = [b"PG_DIAG_MESSAGE_PRIMARY", b"PG_DIAG_MESSAGE_DETAIL", b"PG_DIAG_MESSAGE_HINT"]
        text = re.sub(r"^(\w+: )?\[libpq\] [^:]*: ", "", str(error)).partition("Query was:")[0]
        lines = [details[key] for key in keys if key in details] or text.splitlines()
        return "\n  ".join(dict.fromkeys(filter(None, map(str.strip, lines))))

    def find(self, session: Session, table: str) -> tuple[Name, bool]:
        namespace, _, name = table.partition(".") if "." in table else ("", "", table)
        select = """SELECT n.nspname::text, current_schema()::text FROM (SELECT) _
            LEFT JOIN pg_class c ON c.oid = to_regclass($1)
            LEFT JOIN pg_namespace n ON n.oid = c.relnamespace"""
        ((found, current),) = session.rows(select, str(Name(namespace, name)) if namespace else quoted(name))
        return Name(found or namespace or current or "public", name), found is not None

    def tables(self, session: Session, beside: str) -> list[str]:
        select = """SELECT relname::text FROM pg_class WHERE relkind IN ('r', 'p', 'v', 'm', 'f')
            AND NOT relispartition AND relnamespace = to_regnamespace($1) ORDER BY 1"""
        namespace = self.find(session, beside or NOTES)[0].namespace
        prefix = f"{namespace}." if "." in beside else ""
        return [prefix + name for (name,) in session.rows(select, quoted(namespace)) if name != NOTES]

    def columns(self, session: Session, name: Name) -> list[SqlColumn]:
        select = """SELECT format_type(atttypid, atttypmod),
                format_type(coalesce(nullif(typbasetype, 0), atttypid), -1),
                attnotnull, atthasdef OR attidentity <> '' OR typdefault IS NOT NULL, attgenerated <> ''
            FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
            WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped ORDER BY attnum"""
        keys = ("sql_type", "base", "is_required", "has_default", "is_generated")
        pairs = zip(_described(session, str(name)), session.rows(select, str(name)), strict=True)
        return [replace(column, **dict(zip(keys, row, strict=True))) for column, row in pairs]

    def noted(self, column: SqlColumn, field: pa.Field) -> SqlColumn:
        is_loose = column.is_loose or field.type != column.field.type or types.is_enum(field)
        return replace(column, field=field, is_own=True, is_loose=is_loose)

    def has_notes(self, session: Session, name: Name) -> bool:
        select = "SELECT has_table_privilege(to_regclass($1), 'SELECT')"
        return bool(session.rows(select, str(name.notes))[0][0])

    def bound(self, session: Session, parts: Sequence[str], values: Sequence[Any]) -> Relation:
        """The server says what text stands for. See `fetch` for how the values reach it."""

        def joined(marks: Sequence[str]) -> str:
            return f"({parts[0]}{''.join(map(' {} {}'.format, marks, parts[1:]))}\n)"

        kinds = [_PARAMETER_TYPES.get(type(value), "unknown") for value in values]
        if "unknown" in kinds:
            query = joined([f"${number}" for number in range(1, len(kinds) + 1)])
            with session.connection.cursor() as cursor:  # as it stands: it has no parameters of its own
                cursor.executescript(f"PREPARE _refold ({', '.join(kinds)}) AS SELECT FROM {query} AS _")
            select = """SELECT format_type(unnest(parameter_types), -1) FROM pg_prepared_statements
                WHERE name = '_refold'"""
            kinds = [kind for (kind,) in session.rows(select)]
            session.run("DEALLOCATE _refold")
        query = joined([_setting(number, kind) for number, kind in enumerate(kinds)])
        return Relation(query, tuple(map(str, values)), _described(session, query))

    def storages(self, session: Session, rows: Relation, columns: Sequence[SqlColumn]) -> list[Storage]:
        return [("text",) if own_types.travels_as_text(each) else (each.base,) for each in columns]

    def fetch(
        self, session: Session, rows: Relation, columns: Sequence[tuple[SqlColumn, Storage]]
    ) -> Iterator[list[list[pa.Array]]]:
        """COPY streams but takes no parameters, so values are bound to settings of the transaction."""
        for number, value in enumerate(rows.values):
            session.rows(f"SELECT set_config('refold.value{number}', $1, true)", value)
        picks = ", ".join(own_types.selected(column) for column, _ in columns)
        with session.connection.cursor() as cursor:
            cursor.adbc_statement.set_options(**{"adbc.postgresql.batch_size_hint_bytes": str(_BATCH_BYTES)})
            for batch in cursor.execute(f"SELECT {picks} FROM {rows.sql} AS _").fetch_record_batch():
                if len(batch):
                    yield [
                        [own_types.received(values, column)]
                        for values, (column, _) in zip(batch.columns, columns, strict=True)
                    ]

    def since(self, rows: Relation, column: SqlColumn, value: pa.Scalar) -> Relation:
        (text,) = scalar_text(pa.array([value]), pa.field("", value.type)).to_pylist()
        name, least = quoted(column.name), _setting(len(rows.values), column.base)
        return (
            rows if column.base == "text" else rows.where(f"WHERE {name} >= {least} OR {name} IS NULL", text)
        )

    def check_names(self, table: str, columns: Sequence[str]) -> None:
        for name in (*table.split(".", 1), *columns):
            if not 0 < len(name.encode()) <= _LONGEST_NAME:
                message = f"a name in PostgreSQL has 1 to {_LONGEST_NAME} bytes, which {name!r} does not"
                raise mistake(message, "table", hint="choose another `table`, or `rename` the field")

    def column_for(self, field: pa.Field) -> SqlColumn:
        return replace(own_types.column_for(field.with_nullable(True)), is_own=True)

    def takes(self, column: SqlColumn, field: pa.Field) -> bool:
        if column.base == NUMERIC:
            return pa.types.is_null(column.field.type) and is_number(field.type)
        parts = [part for _, part in types.walk(column.field)]
        return pa.types.is_null(parts[-1].type) and not any(map(types.is_record, parts))

    def copies_into(self, session: Session, name: Name, columns: Sequence[SqlColumn]) -> bool:
        select = """SELECT 1 FROM pg_class WHERE oid = to_regclass($1)
            AND relkind IN ('r', 'p') AND NOT relrowsecurity AND NOT relhasrules"""
        return super().copies_into(session, name, columns) and bool(session.rows(select, str(name)))

    def ready(self, session: Session, name: Name, keys: Sequence[str]) -> None:
        session.run(f"ANALYZE {name}")

    def lock(self, session: Session, table: str, replaces: bool) -> None:
        name, exists = self.find(session, table)
        turn = "SELECT 1 FROM pg_advisory_xact_lock(hashtextextended($1, 0))"
        session.rows(turn, str(name))
        if not self.has_notes(session, name):  # two runs may be about to make that table
            session.rows(turn, str(name.notes))
        if exists and replaces:
            session.run(f"LOCK TABLE {name} IN SHARE ROW EXCLUSIVE MODE")

    def may_note(self, session: Session, name: Name) -> bool:
        select = """SELECT coalesce(
            has_table_privilege(t, 'SELECT') AND has_table_privilege(t, 'INSERT')
                AND has_table_privilege(t, 'DELETE'),
            has_schema_privilege(to_regnamespace($2), 'CREATE'), true) FROM to_regclass($1) t"""
        return bool(session.rows(select, str(name.notes), quoted(name.namespace))[0][0])

    def followers(self, session: Session, name: Name) -> list[Name]:
        select = """SELECT nspname::text, relname::text FROM pg_constraint
            JOIN pg_class c ON c.oid = conrelid JOIN pg_namespace n ON n.oid = relnamespace
            WHERE confrelid = to_regclass($1) AND confdeltype IN ('c', 'n', 'd')"""
        return [Name(*row) for row in session.rows(select, str(name))]

    def compares(self, column: SqlColumn) -> bool:
        return not column.is_json

    def unique_keys(self, session: Session, name: Name) -> list[set[str]]:
        select = """SELECT array_agg(attname::text) FROM pg_index
            JOIN pg_attribute ON attrelid = indrelid AND attnum = ANY (indkey[0 : indnkeyatts - 1])
            WHERE indrelid = to_regclass($1) AND indisunique AND indimmediate AND indisvalid
                AND indpred IS NULL AND indexprs IS NULL
            GROUP BY indexrelid"""
        return [set(names) for (names,) in session.rows(select, str(name))]

    def row_ids(self, session: Session, name: Name) -> list[SqlColumn]:
        kinds = {"tableoid": "oid", "ctid": "tid"}  # a partitioned table needs both
        return [SqlColumn(pa.field(column, pa.string()), kind, kind) for column, kind in kinds.items()]


def _described(session: Session, rows: str) -> list[SqlColumn]:
    with session.connection.cursor() as cursor:
        return list(map(own_types.described, cursor.adbc_execute_schema(f"SELECT * FROM {rows} AS _")))


def _setting(number: int, kind: str) -> str:
    return f"(SELECT CAST(current_setting('refold.value{number}') AS {kind}))"


class _InPostgresql(SqlEndpoint):
    def database(self, context: Context) -> Postgresql:
        url, shape = urlsplit(self.path), "write postgresql://CONNECTION/database"
        if url.password is not None or url.query or url.fragment:
            hint = "put them in a profile's connection, a password as ${env:NAME}"
            raise mistake("this URL cannot hold a password or settings", "path", hint=hint)
        if scheme_of(self.path) not in ("postgresql", "postgres") or not url.path.strip("/"):
            raise mistake("this names no PostgreSQL database", "path", hint=shape)
        given = dict(context.connection(self.path))
        if url.netloc not in context.connections:
            if close := get_close_matches(url.netloc, context.connections, 1, 0.8):
                raise mistake(
                    f"the profile has no connection {url.netloc!r}", "path", hint=Suggestion.of(close[0])
                )
            port = url.netloc.rpartition("]")[2].rpartition("@")[2].partition(":")[2]
            given |= {
                key: unquote(value)
                for key, value in [("host", url.hostname), ("port", port), ("user", url.username)]
                if value and key not in given
            }
        try:
            settings = validate(Connection, given)
        except PipelineError as error:
            raise PipelineError(
                Mistake(f"connection {url.netloc!r}, {found.at[0]}: {found.message}", ("path",), found.hint)
                for found in error.mistakes
            ) from None
        return Postgresql(self.path.rstrip("/"), unquote(url.path.strip("/")), settings, self.lock_timeout)


class PostgresqlSource(_InPostgresql, SqlSource):
    """A table of a PostgreSQL database, or a query over it."""

    connection_model = Connection

    @classmethod
    def tables(cls, path: str, context: Context) -> list[str]:
        """Those of every schema, or for a URL without a database, the databases."""
        is_server = not urlsplit(path).path.strip("/")
        database = cls(path=f"{path.rstrip('/')}/postgres" if is_server else path).database(context)
        with database.session(f"cannot list {path}") as session:
            found = session.rows(_DATABASES) if is_server else session.rows(_TABLES, NOTES)
        return [name for (name,) in found]


class PostgresqlSink(_InPostgresql, SqlSink):
    """A table of a PostgreSQL database. It is made if it is missing."""
