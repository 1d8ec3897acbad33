"""Excel input. A cell's kind gives its column a type, and where kinds are mixed, CSV's rules do."""

import copy
import datetime as dt
import json
from collections.abc import Callable, Iterator, Sequence
from importlib.util import find_spec
from typing import Any

import numpy as np
import pyarrow as pa
from msgspec import Struct
from pydantic import Field

from avpath import types
from avpath.arrow.columns import record_batch
from avpath.arrow.needs import Needs, prune
from avpath.arrow.wording import dotted, shown
from refold.errors import RunError, mistake
from refold.formats.csv.declared import read_declared
from refold.formats.csv.numbers import Notation, Profile, profile
from refold.formats.csv.options import Choice
from refold.formats.csv.reader import CsvInput
from refold.formats.excel.sheets import Error, Table, read_table, text_of
from refold.formats.fitting import common_schema
from refold.formats.names import NameCase, respelling
from refold.plugins.format import Decoded, File, Inferred, InputFormat, Reader, Split, Unreadable
from refold.schemas.conforming import conformer
from refold.schemas.nesting import rows_where
from refold.schemas.partial import Typed

_CHUNK_ROWS, _PREVIEW_ROWS = 16_384, 1024
_BY_KINDS = {
    frozenset({str}): pa.string(),
    frozenset({bool}): pa.bool_(),
    frozenset({dt.date}): pa.date32(),
    frozenset({dt.time}): pa.time64("us"),
    frozenset({dt.datetime}): pa.timestamp("us"),
    frozenset({dt.datetime, dt.date}): pa.timestamp("us"),
}


def require(library: str) -> None:
    if not find_spec(library):
        hint = "install refold with its `excel` extra: pip install 'refold[excel]'"
        raise mistake(f"Excel needs {library}, which is not installed", "path", hint=hint)


class ExcelInput(InputFormat):
    """One sheet of an Excel workbook."""

    sheet: str | None = Field(
        default=None, coerce_numbers_to_str=True, description="Its name. By default the only one with cells."
    )
    header: bool | None = CsvInput.model_fields["header"]  # type: ignore[assignment]
    skip_rows: int | None = CsvInput.model_fields["skip_rows"]  # type: ignore[assignment]
    last_line: int | None = CsvInput.model_fields["last_line"]  # type: ignore[assignment]
    units_row: Choice | None = CsvInput.model_fields["units_row"]  # type: ignore[assignment]
    totals_rows: Choice | None = CsvInput.model_fields["totals_rows"]  # type: ignore[assignment]
    notes: Choice | None = CsvInput.model_fields["notes"]  # type: ignore[assignment]
    repeated_headers: Choice = CsvInput.model_fields["repeated_headers"]  # type: ignore[assignment]
    name_case: NameCase | None = CsvInput.model_fields["name_case"]  # type: ignore[assignment]
    nulls: tuple[str, ...] = CsvInput.model_fields["nulls"]  # type: ignore[assignment]

    def open(self, files: Sequence[File], declared: pa.Schema | None) -> "ExcelReader":
        require("python_calamine")
        return ExcelReader(files, self, declared)


class _Rows(Struct, frozen=True):
    columns: dict[str, Sequence[Any]]
    positions: list[int]
    size: int
    passed_over: dict[str, int]


class ExcelReader(Reader[_Rows]):
    def __init__(self, files: Sequence[File], options: ExcelInput, declared: pa.Schema | None) -> None:
        super().__init__(files)
        self._options, self._declared = options, declared
        self._typed: dict[str, pa.Field] = {}
        self._latest: tuple[File, Table] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_latest": None}

    def with_types(self, declared: Sequence[Typed]) -> "ExcelReader":
        reader = copy.copy(self)
        reader._typed = {
            each.route[0]: each.field for each in declared if len(each.steps) == len(each.route) == 1
        }
        return reader

    def _table(self, file: File) -> Table:
        if not (latest := self._latest) or latest[0] is not file:
            options = self._options
            own = options.model_dump(exclude={"sheet", "nulls"})
            layout = CsvInput(**own, delimiter=",", quote='"', escape="double", escape_formulas=False)
            self._latest = latest = file, read_table(file, options.sheet, options.nulls, layout)
        return latest[1]

    def infer(self, full: bool) -> Inferred:
        found: dict[str, tuple[set[type], Profile]] = {}
        for file in self.files:
            columns = self._table(file).columns
            if self._declared is not None:
                common_schema(self._declared, [file], [pa.schema(dict.fromkeys(columns, pa.null()))])
            elif not self._options.name_case and (question := respelling(columns, found)):
                raise RunError(f"{file}: {question}")
            for name, cells in columns.items():
                values = [cell for cell in cells if cell is not None and not isinstance(cell, Error)]
                kinds, seen = found.get(name, (set(), Profile()))
                kinds |= {type(cell) for cell in values if cell != ""}
                found[name] = kinds, seen.joined(profile(_texts(values)))
        if self._declared is not None:
            return Inferred(self._declared, final=True)
        fields = [
            self._typed.get(name, pa.field(name, _BY_KINDS.get(frozenset(kinds), seen.type))).with_name(name)
            for name, (kinds, seen) in found.items()
        ]
        return Inferred(pa.schema(fields), final=True)

    def chunks(self, split: Split, small: bool = False) -> Iterator[_Rows]:
        table, step = self._table(split.file), _PREVIEW_ROWS if small else _CHUNK_ROWS
        for start in range(0, len(table.rows), step):
            above, rows = table.rows[start - 1] + 1 if start else 0, table.rows[start : start + step]
            columns = {name: cells[start : start + step] for name, cells in table.columns.items()}
            size = split.file.size * len(rows) // len(table.rows)
            yield _Rows(columns, [row - above for row in rows], size, {} if start else table.passed_over)

    def decoder(self, inferred: Inferred, needs: Needs, fast: bool) -> Callable[[_Rows], Decoded]:
        schema = prune(inferred.schema, needs)
        checked = [
            field for field in inferred.schema if self._declared is not None or field.name in schema.names
        ]
        read = pa.schema(checked, inferred.schema.metadata)
        return lambda rows: _decoded(rows, read, schema)


def _decoded(rows: _Rows, read: pa.Schema, schema: pa.Schema) -> Decoded:
    count, reasons, columns = len(rows.positions), dict[int, str](), []
    by_any_case = {name.lower(): cells for name, cells in rows.columns.items() if name not in read.names}
    for field in read:
        cells = rows.columns.get(field.name) or by_any_case.get(field.name.lower()) or [None] * count
        for row in (row for row, cell in enumerate(cells) if isinstance(cell, Error)):
            hint = f"to read it as null, set `nulls: ['{cells[row]}']`"
            reasons.setdefault(row, f"{dotted(field.name)}: the cell has the error {cells[row]}; {hint}")
        if pa.types.is_null(field.type):
            columns.append(pa.nulls(count))
            continue
        if pa.types.is_timestamp(field.type):  # calamine gives midnight as a date
            cells = [
                dt.datetime.combine(cell, dt.time()) if type(cell) is dt.date else cell for cell in cells
            ]
        values, unfit = read_declared(_texts(cells), field, Notation(), unescape=False)
        for row in rows_where(unfit).tolist():
            cell = "an empty cell" if cells[row] is None else shown(text_of(cells[row]))
            reasons.setdefault(row, f"{dotted(field.name)}: {cell} does not fit {types.describe(field)}")
        columns.append(values)
    kept = np.delete(np.arange(count), list(reasons))
    batch = record_batch(read, [column.take(kept) for column in columns], len(kept))
    bad = [
        Unreadable(
            rows.positions[row], reason, json.dumps({n: text_of(c[row]) for n, c in rows.columns.items()})
        )
        for row, reason in sorted(reasons.items())
    ]
    positions, span = np.array(rows.positions)[kept], rows.positions[-1] + 1
    return Decoded(conformer(read, schema)(batch), span, positions, bad, "row", rows.size, rows.passed_over)


def _texts(cells: Sequence[Any]) -> pa.StringArray:
    return pa.array(map(text_of, cells), pa.string(), size=len(cells))
