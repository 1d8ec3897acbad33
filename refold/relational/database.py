"""A DuckDB query over spools. The database can reach nothing but those and its own spill folder."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
from msgspec import Struct

from avpath import types
from avpath.arrow.wording import dotted
from avpath.errors import did_you_mean
from avpath.evaluation.constants import PerRecord
from refold.errors import RunError, mistake
from refold.plugins.processor import Records, Spool, Workspace
from refold.relational.batches import BATCH_ROWS, NO_ORIGIN
from refold.relational.sql_text import QueryText
from refold.schemas.foreign import adopt, adopt_schema

_SEALED = """
    SET TimeZone = 'UTC';
    SET python_enable_replacements = false;
    SET enable_progress_bar = false;
    SET enable_external_access = false;
    SET lock_configuration = true;
"""
_NO_EXTENSIONS = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
# Arrow has nothing that holds these unchanged.
_UNFIT_TYPES = {"time with time zone", "bit", "bignum", "variant"}
_LEAST_MEMORY = 64 << 20


class _Table(Struct, frozen=True):
    """Gives a new stream for each scan, so that a query may read a table twice."""

    schema: pa.Schema
    spool: Spool | None = None

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        batches = (records.batch for records in self.spool or ())
        return pa.RecordBatchReader.from_batches(self.schema, batches).__arrow_c_stream__()


@contextmanager
def _database(tables: Mapping[str, _Table], **settings: Any) -> Iterator[duckdb.DuckDBPyConnection]:
    with duckdb.connect(config={**_NO_EXTENSIONS, **settings}) as connection:
        connection.execute(_SEALED)
        for name, table in tables.items():
            connection.register(name, table)
        yield connection


class Query:
    """A checked query and the schema of its result. Raises `PipelineError` for a wrong one."""

    def __init__(self, text: str, tables: Mapping[str, pa.Schema], parameters: Mapping[str, Any]) -> None:
        self._text = text
        self._names = list(tables)
        _check_names(self._names, "the flows")
        for name, schema in tables.items():
            _check_input(types.root_field(schema), name)
        try:
            empty = {name: _Table(schema) for name, schema in tables.items()}
            with _database(empty, threads=1, temp_directory="") as connection:
                self._parameters = _parameters_used(connection, text, parameters)
                relation = connection.sql(text, params=self._parameters or None)
                _check_output(relation)
                found = relation.limit(0).to_arrow_table().schema
                [(tree,)] = connection.execute("SELECT json_serialize_sql(?)", [text]).fetchall()
            result = adopt_schema(pa.schema(map(_with_unions, found)))
        except (duckdb.Error, ValueError) as error:
            raise mistake(str(error), "query") from error
        columns = QueryText(json.loads(tree), tables.values())
        columns.check_orders()
        self.schema = columns.traced(result)

    def run(self, spools: Sequence[Spool], workspace: Workspace) -> Iterator[Records]:
        tables = {name: _Table(spool.schema, spool) for name, spool in zip(self._names, spools, strict=True)}
        memory = f"{max(workspace.memory // 2, _LEAST_MEMORY)}B"
        workspace.folder.mkdir(parents=True, exist_ok=True)
        with (
            TemporaryDirectory(dir=workspace.folder) as folder,
            _database(
                tables, threads=workspace.threads, memory_limit=memory, temp_directory=folder
            ) as connection,
        ):
            try:
                for batch in connection.sql(self._text, params=self._parameters or None).to_arrow_reader(
                    BATCH_ROWS
                ):
                    batch.validate(full=True)  # a HUGEINT may have more digits than its decimal
                    yield Records(adopt(batch, self.schema), np.full(len(batch), NO_ORIGIN))
            except (duckdb.Error, OSError, ValueError) as error:
                raise RunError(str(error)) from error


def _parameters_used(
    connection: duckdb.DuckDBPyConnection, text: str, parameters: Mapping[str, Any]
) -> dict[str, Any]:
    statements = connection.extract_statements(text)
    if len(statements) != 1 or statements[0].type != duckdb.StatementType.SELECT:
        hint = "write one SELECT; a PIVOT must list its values with IN (...)"
        raise mistake("this is not a single query", "query", hint=hint)
    for name in (used := sorted(statements[0].named_parameters)):
        if name not in parameters:
            raise mistake(
                f"there is no parameter ${name}", "query", hint=did_you_mean(name, parameters, "${}")
            )
        if isinstance(parameters[name], PerRecord):
            raise mistake(f"a query cannot use ${name}", "query", hint="`add` it as a field before this step")
    return {name: parameters[name] for name in used}


def _check_names(names: list[str], owner: str) -> None:
    seen: dict[str, str] = {}
    for name in names:
        if name.lower() in seen:
            message = f"SQL cannot tell {seen[name.lower()]!r} from {name!r} in {owner}"
            raise mistake(message, "query", hint="rename one of them")
        seen[name.lower()] = name


def _check_input(field: pa.Field, path: str) -> None:
    if pa.types.is_struct(field.type):
        _check_names(field.type.names, path)
        for child in field.type:
            if not child.name:
                raise mistake(
                    f"SQL cannot hold the field with no name in {path}", "query", hint="rename it first"
                )
            _check_input(child, path + dotted(child.name))
    elif pa.types.is_nested(field.type):
        _check_input(types.member(field), f"{path}[*]")
    elif pa.types.is_decimal256(field.type):
        message = f"SQL cannot hold {path}, which is {types.describe(field)}"
        raise mistake(message, "query", hint="drop it or convert it first")


def _check_output(relation: duckdb.DuckDBPyRelation) -> None:
    _check_names(relation.columns, "the result")
    for name, kind in zip(relation.columns, relation.types, strict=True):
        if unfit := _UNFIT_TYPES.intersection(_type_names(kind)):
            raise mistake(
                f"the column {name!r} holds {unfit.pop().upper()}", "query", hint="cast it to VARCHAR"
            )


def _type_names(kind: Any) -> Iterator[str]:
    yield kind.id
    if kind.id in ("struct", "list", "array", "map", "union"):
        for _, child in kind.children:
            if not isinstance(child, int):  # the size of an array
                yield from _type_names(child)


def _with_unions(field: pa.Field) -> pa.Field:
    """A union passes through the database as a plain record. No other field is a 16-bit `$tag`."""
    if types.is_map(field) and not pa.types.is_string(field.type.key_type):
        return field
    field = types.with_children(field, _with_unions)
    children = list(field.type) if pa.types.is_struct(field.type) else []
    if len(children) > 2 and (children[0].name, children[0].type) == (types.UNION_TAG, pa.int16()):
        return types.union_field(field.name, children[1:])
    return field
