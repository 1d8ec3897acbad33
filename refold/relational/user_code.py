"""Loading and calling the function of a `python` step."""

import sys
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from hashlib import sha256
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import pyarrow as pa

from avpath import types
from avpath.arrow.columns import record_batch
from avpath.errors import BadValuesError, did_you_mean
from avpath.values import from_python, to_records
from refold.base.pins import pinned
from refold.errors import RunError, mistake
from refold.plugins.processor import Rows
from refold.plugins.shortcuts import expect_users_code
from refold.schemas.conforming import conformer, lost_field
from refold.schemas.foreign import adopt, adopt_schema

Function = Callable[[Any], Any]


def load_function(reference: str, folder: Path) -> Function:
    """The function named as `file.py:name` or `module:name`."""
    expect_users_code()
    place, _, name = reference.rpartition(":")
    if not place or not name:
        raise mistake("name the function as file.py:function or module:function", "function")
    try:
        if place.endswith(".py"):
            path = (folder / place).resolve()
            module = _run_file(path, pinned(str(folder / place), path.read_bytes))
        else:
            module = import_module(place)
    except (Exception, SystemExit) as error:
        raise mistake(f"{place} cannot be loaded: {_described(error)}", "function") from error
    function: Function | None = getattr(module, name, None)
    if not callable(function):
        known = [key for key, value in vars(module).items() if callable(value)]
        raise mistake(f"{place} has no function {name!r}", "function", hint=did_you_mean(name, known))
    return function


@cache
def _run_file(path: Path, source: bytes) -> ModuleType:
    """A step is bound several times; its file runs once, and again when it has been edited."""
    module = ModuleType(f"refold_step_{sha256(bytes(path)).hexdigest()[:12]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    exec(compile(source, path, "exec"), vars(module))
    return module


def _described(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"


def call_on_records(function: Function, schema: pa.Schema, batch: pa.RecordBatch) -> Rows:
    results: list[Any] = []
    taken: list[int] = []
    bad: dict[int, str] = {}
    for row, record in enumerate(to_records(batch)):
        try:
            given = function(record)
            records = [given] if isinstance(given, Mapping) else _listed(given)
        except Exception as error:
            bad[row] = _described(error)
        else:
            results += records
            taken += [row] * len(records)
    try:
        columns = from_python(results, types.root_field(schema)).flatten()
    except BadValuesError as error:
        for index, reason in zip(error.rows, error.reasons, strict=True):
            bad.setdefault(taken[index], f"the result does not fit the step's schema: {reason}")
    _raise_for(bad)
    return Rows(record_batch(schema, columns, len(taken)), np.array(taken, np.int64))


def _listed(given: Any) -> list[Any]:
    if not isinstance(given, list | tuple | Iterator):
        raise TypeError(
            f"the function gave {given!r:.60}, not a record or a list of them; [] drops the record"
        )
    return list(given)


def _raise_for(bad: Mapping[int, str]) -> None:
    if bad:
        raise BadValuesError(sorted(bad), [bad[row] for row in sorted(bad)])


def call_on_batch(function: Function, schema: pa.Schema, batch: pa.RecordBatch) -> pa.RecordBatch:
    """A batch on which the function raises is halved until the records at fault are found."""
    results = []
    bad: dict[int, str] = {}
    pending = [(0, len(batch))] if len(batch) else []
    while pending:
        start, rows = pending.pop()
        try:
            given = function(batch.slice(start, rows))
        except Exception as error:
            if rows == 1:
                bad[start] = _described(error)
            else:
                pending += [(start + rows // 2, rows - rows // 2), (start, rows // 2)]
            continue
        try:
            results.append(_fitted(given, rows, schema))
        except BadValuesError as error:
            bad.update(zip((start + row for row in error.rows), error.reasons, strict=True))
    _raise_for(bad)
    if len(results) == 1:
        return results[0]
    return pa.concat_batches(results) if results else pa.RecordBatch.from_pylist([], schema)


def _fitted(given: Any, rows: int, schema: pa.Schema) -> pa.RecordBatch:
    if not hasattr(given, "__arrow_c_stream__") and not hasattr(given, "__arrow_c_array__"):
        raise RunError(f"the function gave {type(given).__name__}, not an Arrow batch or table")
    table = pa.table(given)
    if len(table) != rows:
        raise RunError(
            f"the function gave {len(table)} rows for {rows}; with `batches` it must give one for each"
        )
    try:
        own = adopt_schema(table.schema)
        if lost := lost_field(own, schema):
            raise ValueError(f"the field {lost} is not in it")
        batch, conform = (
            adopt(table.combine_chunks().to_batches()[0], own),
            conformer(types.root_schema(_unchecked(types.root_field(own))), schema),
        )
    except ValueError as error:
        raise RunError(f"the result does not fit the step's schema: {error}") from error
    return conform(batch)


def _unchecked(field: pa.Field) -> pa.Field:
    """`field` without the promises that Arrow does not enforce, so that conforming checks the values."""
    if not types.is_union(field):
        field = types.with_children(field, _unchecked)
    return (field.remove_metadata() if types.is_enum(field) else field).with_nullable(True)
