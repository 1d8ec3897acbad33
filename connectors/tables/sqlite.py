"""SQLite. A column may hold any kind of value, and its affinity converts some on their way in."""

import datetime as dt
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from adbc_driver_sqlite import dbapi
from msgspec.structs import replace

from avpath import types
from avpath.arrow import numbers
from avpath.arrow.columns import refuse, to_mask
from avpath.arrow.printing import scalar_text
from avpath.errors import BadValuesError
from avpath.evaluation.constants import Untyped
from avpath.unification.conversion import converter
from refold.errors import mistake
from refold.files.source import located
from refold.plugins.endpoint import Context
from refold.plugins.format import SchemaMisfitError
from refold.storage.urls import scheme_of

from ._sql import (
    NOTES,
    Database,
    Name,
    Relation,
    Session,
    SqlColumn,
    SqlEndpoint,
    Storage,
    as_json,
    holds_json,
    listed,
    quoted,
)
from ._sql_reading import KINDS
from ._sql_sink import SqlSink
from ._sql_source import SqlSource

# Declared types. Those that end in TEXT keep SQLite from turning their values into numbers.
_TYPES = {
    "BOOLEAN": pa.bool_(),
    "DATE": pa.date32(),
    "TIME": pa.time64("us"),
    "TIMESTAMP": pa.timestamp("us"),
    "TIMESTAMPTZ": pa.timestamp("us", "UTC"),
    "BOOL": pa.bool_(),
    "DATETIME": pa.timestamp("us"),
}
_AFFINITIES = {"INT": "INTEGER", "CHAR|CLOB|TEXT": "TEXT", "BLOB|^(ANY)?$": "BLOB", "REAL|FLOA|DOUB": "REAL"}
_HELD = {"INTEGER": "integer", "TEXT": "text", "REAL": "real", "BLOB": "blob"}
_EXAMPLES = {"integer": "0", "real": "0.5", "text": "''", "blob": "x'00'"}
_DECIMAL = re.compile(r"(?:DECIMAL|NUMERIC)(?:_TEXT)? *\( *(\d+) *(?:, *(\d+) *)?\)")
_NUMBER = r"^\s*[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?\s*$"
_DRIVERS_WORDS = re.compile(
    r"^[A-Z_]+: (\[SQLite\] )?([Ff]ailed to [^:]*: ?)?|\n[Qq]uery( was)?: .*", re.DOTALL
)
_BATCH_ROWS = 16_384


class Sqlite(Database):
    namespace_key = "catalog_name"
    temporary = "temp"
    key_constraint = "UNIQUE"  # an INTEGER PRIMARY KEY cannot widen, and turns null into a number
    reshapes = False

    def __init__(self, file: Path, lock_timeout: float) -> None:
        super().__init__(lock_timeout)
        self.file = file

    def __str__(self) -> str:
        return str(self.file)

    def exists(self) -> bool:
        return self.file.exists()

    def connect(self, writes: bool) -> Session:
        if writes:
            self.file.parent.mkdir(parents=True, exist_ok=True)
        else:
            self.file.stat()
        # Even a reader must be able to roll back what a killed writer has left.
        address = f"{self.file.as_uri()}?mode={'rwc' if writes else 'rw'}"
        return Session(self, dbapi.connect(address, autocommit=True))

    def begin(self, session: Session, writes: bool) -> None:
        session.rows(f"PRAGMA busy_timeout = {round(self.lock_timeout * 1000)}")
        if writes:
            session.run("PRAGMA foreign_keys = ON")
            session.run("PRAGMA cache_size = -65536")
        try:
            session.run("BEGIN IMMEDIATE" if writes else "BEGIN")
        except dbapi.OperationalError as error:
            hint = "if another writer holds it, wait, or raise `lock_timeout`"
            raise OSError(f"{self.cause(error)}\n  {hint}") from None
        session.run("PRAGMA defer_foreign_keys = ON")

    def cause(self, error: Exception) -> str:
        if isinstance(error, OSError) and error.strerror:
            return error.strerror
        return _DRIVERS_WORDS.sub("", str(error)).strip()

    def find(self, session: Session, table: str) -> tuple[Name, bool]:
        select = "SELECT name FROM sqlite_schema WHERE type IN ('table', 'view') AND name = $1 COLLATE NOCASE"
        found = session.rows(select, table)
        return Name("main", found[0][0] if found else table), bool(found)

    def tables(self, session: Session, beside: str) -> list[str]:
        select = "SELECT name FROM sqlite_schema WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*'"
        return [name for (name,) in session.rows(select + " ORDER BY 1") if name != NOTES]

    def columns(self, session: Session, name: Name) -> list[SqlColumn]:
        select = """SELECT name, type, "notnull", dflt_value IS NOT NULL, pk, hidden
            FROM pragma_table_xinfo($1, $2) WHERE hidden != 1"""
        rows = session.rows(select, name.table, name.namespace)
        has_row_id = [sql_type.upper() for _, sql_type, _, _, key, _ in rows if key] == ["INTEGER"]
        return [
            replace(
                _column(column, sql_type),
                is_required=bool(is_required),
                has_default=bool(has_default or hidden or (key and has_row_id)),
                is_generated=bool(hidden),
            )
            for column, sql_type, is_required, has_default, key, hidden in rows
        ]

    def noted(self, column: SqlColumn, field: pa.Field) -> SqlColumn:
        return replace(column, field=field, is_own=True, is_json=holds_json(field))

    def has_notes(self, session: Session, name: Name) -> bool:
        return self.find(session, NOTES)[1]

    def bound(self, session: Session, parts: Sequence[str], values: Sequence[Any]) -> Relation:
        session.run(f"CREATE TEMP VIEW _refold_query AS SELECT * FROM ({' NULL '.join(parts)}\n)")
        columns = self.columns(session, Name("temp", "_refold_query"))
        text = parts[0] + "".join(f" ?{number} {part}" for number, part in enumerate(parts[1:], 1))
        return Relation(f"({text}\n)", tuple(map(_parameter, values, parts)), columns)

    def storages(self, session: Session, rows: Relation, columns: Sequence[SqlColumn]) -> list[Storage]:
        kinds = ", ".join(
            f"coalesce(group_concat(DISTINCT typeof({quoted(each.name)})), '')" for each in columns
        )
        (found,) = session.rows(f"SELECT {kinds} FROM {rows.sql}", *rows.values)
        return [tuple(kind for kind in KINDS if kind in each) for each in found]

    def fetch(
        self, session: Session, rows: Relation, columns: Sequence[tuple[SqlColumn, Storage]]
    ) -> Iterator[list[list[pa.Array]]]:
        """The driver types a result by its first rows, and bends later ones. So a made-up row comes first."""
        storages = [storage or (_kind(column.field),) for column, storage in columns]
        examples, picks, strays = [], [], []
        for (column, _), storage in zip(columns, storages, strict=True):
            name = quoted(column.name)
            examples += [_EXAMPLES[kind] for kind in storage]
            picks += [f"CASE typeof({name}) WHEN '{kind}' THEN {name} END" for kind in storage]
            strays.append(f"WHEN typeof({name}) NOT IN {(*storage, 'null')} THEN 1")
        picked = f"SELECT {', '.join(picks)}, CASE {' '.join(strays)} END FROM {rows.sql}"
        with session.connection.cursor() as cursor:
            cursor.adbc_statement.set_options(**{"adbc.sqlite.query.batch_rows": str(_BATCH_ROWS)})
            cursor.execute(f"SELECT {', '.join(examples)}, 0 UNION ALL {picked}", rows.values or None)
            for number, batch in enumerate(cursor.fetch_record_batch()):
                batch = batch if number else batch.slice(1)
                if batch.columns[-1].null_count < len(batch):
                    raise SchemaMisfitError
                batch.validate(full=True)  # SQLite does not keep text to UTF-8
                arrays = iter(batch.columns)
                if len(batch):
                    yield [[next(arrays) for _ in storage] for storage in storages]

    def since(self, rows: Relation, column: SqlColumn, value: pa.Scalar) -> Relation:
        name, mark = quoted(column.name), f"?{len(rows.values) + 1}"
        if pa.types.is_integer(value.type) and column.base != "TEXT":
            return rows.where(f"WHERE {name} >= {mark} OR {name} IS NULL", value.as_py())
        if pa.types.is_temporal(value.type):  # whatever follows the date, it is no more than a day off
            day = value.cast(pa.date32(), safe=False).as_py()
            start = dt.date.fromordinal(max(day.toordinal() - 2, 1)).isoformat()
            return rows.where(f"WHERE {name} >= {mark} OR {name} < '' OR {name} IS NULL", start)
        return rows

    def check_names(self, table: str, columns: Sequence[str]) -> None:
        seen: dict[bytes, str] = {}
        for name in columns:
            if (other := seen.setdefault(name.encode().lower(), name)) != name:
                raise mistake(
                    f"to SQLite, {other!r} and {name!r} are one column", hint="`rename` one of them"
                )

    def refuse(self, values: pa.Array, field: pa.Field) -> None:
        if pa.types.is_floating(field.type):
            refuse(
                to_mask(pc.is_nan(values)), "SQLite cannot hold {}; replace it, or cast it to string", values
            )

    def column_for(self, field: pa.Field) -> SqlColumn:
        kind = field.type
        if pa.types.is_decimal(kind):
            sql_type = f"DECIMAL_TEXT({kind.precision}, {kind.scale})"
        elif pa.types.is_temporal(kind):
            words = types.describe(field)
            sql_type = next(
                name for name, each in _TYPES.items() if types.describe(pa.field("", each)) == words
            )
        else:
            special = {pa.null(): "", pa.bool_(): "BOOLEAN"}.get(kind)
            sql_type = next(name for name, held in _HELD.items() if held == _kind(field))
            sql_type = "JSON_TEXT" if holds_json(field) else sql_type if special is None else special
        return self.noted(_column(field.name, sql_type), field.with_nullable(True))

    def takes(self, column: SqlColumn, field: pa.Field) -> bool:
        own, kind = column.field.type, _kind(field)
        if pa.types.is_null(own) or column.is_json or column.base == "BLOB":
            return True
        if pa.types.is_temporal(own):
            return kind in ("text", "integer") and not holds_json(field)
        if column.base == "TEXT":
            return kind == "text"
        return numbers.is_number(field.type) or kind == "integer"

    def encode(self, values: pa.Array, field: pa.Field, column: SqlColumn) -> pa.Array:
        kind, converts = field.type, column.base not in ("TEXT", "BLOB")
        if column.is_json or holds_json(field):
            return as_json(values, field)
        if pa.types.is_null(kind):
            return pa.nulls(len(values), pa.int64())
        if pa.types.is_temporal(kind):
            return _moment_text(values, field)
        if numbers.is_number(kind) and column.base == "TEXT":
            return scalar_text(values, field)
        if pa.types.is_decimal(kind) and not converts:
            return scalar_text(values, field)
        if pa.types.is_decimal(kind) and column.base != "REAL":
            with suppress(BadValuesError):
                return converter(field, pa.field("", pa.int64()))(values)
        if pa.types.is_decimal(kind) or (numbers.is_exact(kind) and column.base == "REAL"):
            return converter(field, pa.field("", pa.float64()))(values)
        if kind == pa.string() and converts:
            refuse(to_mask(pc.match_substring_regex(values, _NUMBER)), "{} would become a number", values)
        return values.cast(KINDS[_kind(field)])

    def ready(self, session: Session, name: Name, keys: Sequence[str]) -> None:
        if keys:
            index = Name(name.namespace, f"{name.table}_keys")
            session.run(f"CREATE INDEX {index} ON {quoted(name.table)} ({listed(keys)})")

    def followers(self, session: Session, name: Name) -> list[Name]:
        select = """SELECT DISTINCT t.name FROM sqlite_schema t, pragma_foreign_key_list(t.name) k
            WHERE k."table" = $1 COLLATE NOCASE AND k.on_delete NOT IN ('NO ACTION', 'RESTRICT')"""
        return [Name("main", table) for (table,) in session.rows(select, name.table)]

    def compares(self, column: SqlColumn) -> bool:
        """A decimal or a moment has many spellings."""
        field, kind = column.field, column.field.type
        is_plain = not (pa.types.is_decimal(kind) or pa.types.is_timestamp(kind) or pa.types.is_time(kind))
        return (
            is_plain
            and not column.is_json
            and not holds_json(field)
            and (column.base != "TEXT" or _kind(field) == "text")
        )

    def unique_keys(self, session: Session, name: Name) -> list[set[str]]:
        select = """SELECT '', name FROM pragma_table_info($1) WHERE pk UNION ALL
            SELECT i.name, c.name FROM pragma_index_list($1) i, pragma_index_info(i.name) c
            WHERE i."unique" AND NOT i.partial"""
        rows = session.rows(select, name.table)
        return [{column for index, column in rows if index == each} for each in dict(rows)]

    def row_ids(self, session: Session, name: Name) -> list[SqlColumn]:
        if session.rows("SELECT 1 FROM pragma_table_list($1) WHERE schema = 'main' AND wr", name.table):
            rows = session.rows("SELECT name FROM pragma_table_info($1) WHERE pk", name.table)
            return [_column(column, "") for (column,) in rows]
        return [_column("_rowid_", "INTEGER")]


def _column(name: str, sql_type: str) -> SqlColumn:
    words = sql_type.upper()
    affinity = next((each for pattern, each in _AFFINITIES.items() if re.search(pattern, words)), "NUMERIC")
    kind = (
        KINDS[_HELD[affinity]]
        if affinity in _HELD and words not in ("", "ANY")
        else _TYPES.get(words, pa.null())
    )
    if decimal := _DECIMAL.fullmatch(words):
        precision, scale = int(decimal[1]), int(decimal[2] or 0)
        kind = (precision >= max(scale, 1) and numbers.decimal_with(precision - scale, scale)) or pa.null()
    is_json = words.startswith("JSON")
    return SqlColumn(
        pa.field(name, pa.null() if is_json else kind), sql_type, affinity, is_json, is_loose=True
    )


def _kind(field: pa.Field) -> str:
    """The kind of value that stands for the type."""
    if pa.types.is_integer(field.type) or field.type == pa.bool_():
        return "integer"
    return "real" if pa.types.is_floating(field.type) else "blob" if types.is_bytes(field.type) else "text"


def _moment_text(values: pa.Array, field: pa.Field) -> pa.Array:
    """ISO 8601 of one width, so that the order of the text is that of time."""
    kind = field.type
    if pa.types.is_timestamp(kind):
        values = values.view(pa.timestamp(kind.unit)).cast(pa.timestamp("ns" if kind.unit == "ns" else "us"))
    text = values.cast(pa.string())
    refuse(to_mask(pc.invert(pc.match_substring_regex(text, r"^(\d{4}-|\d\d:)"))), "{} is out of range", text)
    if not pa.types.is_timestamp(kind):
        return text
    return pc.binary_join_element_wise(pc.replace_substring(text, " ", "T"), "Z" if kind.tz else "", "")


def _parameter(value: Any, before: str) -> Any:
    """A column converts text that it is compared with, but elsewhere a number never equals text."""
    if isinstance(value, Untyped) and re.fullmatch(_NUMBER, value) and re.search(r"\)\s*[=<>!]+\s*$", before):
        hint = "give the parameter a `type`, such as long or string"
        raise mistake("SQLite cannot tell whether this parameter is a number or text", "query", hint=hint)
    if isinstance(value, Decimal):
        return float(value)
    return str(value) if isinstance(value, str | dt.date) else value


class _InSqlite(SqlEndpoint):
    def database(self, context: Context) -> Sqlite:
        if scheme_of(self.path) != "file":
            raise mistake(
                "a SQLite database is a local file", "path", hint="write its path, such as shop.sqlite"
            )
        return Sqlite(Path(located(self.path, context, "path").path).resolve(), self.lock_timeout)


class SqliteSource(_InSqlite, SqlSource):
    """A table of a SQLite file, or a query over it."""


class SqliteSink(_InSqlite, SqlSink):
    """A table of a SQLite file. Both are made if they are missing."""
