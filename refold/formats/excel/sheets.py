"""The table on a sheet. The CSV reader tells its records from titles, notes and totals."""

import csv
import datetime as dt
import io
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import pyarrow as pa
from msgspec import Struct

from avpath.arrow.needs import NOTHING
from avpath.errors import did_you_mean
from refold.errors import RunError, mistake
from refold.formats.csv.reader import CsvInput
from refold.plugins.format import File, Inferred, Split
from refold.plugins.held import HeldFile

_EXACT_WHOLE = 1 << 53
# Each row must stay one line, so these take the place of line breaks meanwhile.
_BREAKS, _STAND_INS = "\n\r", "\ufdd0\ufdd1"
_ON_ONE_LINE, _AS_WRITTEN = str.maketrans(_BREAKS, _STAND_INS), str.maketrans(_STAND_INS, _BREAKS)


class Error(str):
    """A cell such as `#DIV/0!`."""


class Table(Struct, frozen=True):
    columns: dict[str, Sequence[Any]]
    rows: list[int]  # of the records on the sheet, from 0
    passed_over: dict[str, int]


def read_table(file: File, name: str | None, nulls: Sequence[str], layout: CsvInput) -> Table:
    cells = _cells(file, name, nulls)
    text = HeldFile(_as_csv(cells), "sheet.csv", str(file))
    reader, start, rows, passed_over = layout.open([text], None), 0, list[int](), Counter[str]()
    decode = reader.decoder(Inferred(pa.schema([]), final=True), NOTHING, fast=False)
    for decoded in map(decode, reader.chunks(Split(text))):
        for bad in decoded.unreadable:
            raise RunError(f"{file}, row {start + bad.position + 1}: {bad.reason}")
        assert decoded.positions is not None
        rows += (decoded.positions + start).tolist()
        start += decoded.span
        passed_over.update(decoded.passed_over)
    header, columns = reader.layout(text), dict[str, Sequence[Any]]()
    for index, title in enumerate(header.names):
        column = [cells[row][index] for row in rows]
        if header.lead <= index < header.named or any(cell is not None for cell in column):
            columns[title.translate(_AS_WRITTEN)] = column
    return Table(columns, rows, passed_over)


def _cells(file: File, name: str | None, nulls: Sequence[str]) -> list[list[Any]]:
    from python_calamine import CalamineError, CalamineWorkbook, CellError

    def own(cell: Any) -> Any:
        cell = Error(cell.value) if isinstance(cell, CellError) else cell
        return None if nulls and text_of(cell) in nulls else cell

    try:
        with file.open() as stream, CalamineWorkbook.from_filelike(stream) as book:
            sheet = _chosen(file, book, name)
            found = sheet.to_python(skip_empty_area=False, preserve_errors=True, empty_as_none=True)
    except (CalamineError, OSError) as error:
        raise RunError(f"{file} cannot be read as a workbook: {error}") from error
    return [list(map(own, row)) for row in found]


def _chosen(file: File, book: Any, name: str | None) -> Any:
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    if name is not None:
        if name not in book.sheet_names:
            raise mistake(f"{file} has no sheet {name!r}", "sheet", hint=did_you_mean(name, book.sheet_names))
        return book.get_sheet_by_name(name, load_merged_cells=False)
    shown = (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
    names = [each.name for each in book.sheets_metadata if (each.typ, each.visible) == shown]
    sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in names)
    filled = [sheet for sheet in sheets if sheet.height]
    if len(filled) > 1:
        hint = f"set `sheet` to one of {', '.join(repr(sheet.name) for sheet in filled)}"
        raise mistake(f"{file} has several sheets", "path", hint=hint)
    return filled[0] if filled else book.get_sheet_by_index(0, load_merged_cells=False)


def text_of(cell: Any) -> str | None:
    """As a CSV file would spell it, with nothing rounded."""
    if cell is None or isinstance(cell, str):
        return cell
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, float) and cell.is_integer() and abs(cell) <= _EXACT_WHOLE:
        return str(int(cell))
    if isinstance(cell, dt.timedelta):
        return f"PT{text_of(cell.total_seconds())}S"
    return cell.isoformat() if isinstance(cell, dt.date | dt.time) else repr(cell)


def _as_csv(rows: Iterable[Sequence[Any]]) -> bytes:
    text = io.StringIO()
    lines = csv.writer(text, lineterminator="\n")
    for row in rows:
        cells = [cell.translate(_ON_ONE_LINE) if isinstance(cell, str) else text_of(cell) for cell in row]
        if not any(cell and cell.strip() for cell in cells):  # empty text still makes a record
            cells = ["x" if cell == "" else cell for cell in cells] if "" in cells else []
        lines.writerow(cells)
    return text.getvalue().encode()
