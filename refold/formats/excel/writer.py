"""Excel output. Text is never a formula, and a value that a cell would change is a bad record."""

import tempfile
from typing import BinaryIO, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field, field_validator

from avpath.arrow.numbers import as_stored, is_number
from avpath.arrow.printing import scalar_text
from avpath.arrow.wording import dotted
from avpath.errors import BadValuesError
from refold.errors import RunError, mistake
from refold.formats.batches import ArrowOutput
from refold.formats.excel.reader import require
from refold.plugins.format import FileWriter
from refold.schemas.nesting import rows_where

MOST_RECORDS, _MOST_COLUMNS, _MOST_CHARACTERS, _MOST_DIGITS = 1_048_575, 16_384, 32_767, 15
_DAY = 86_400_000  # milliseconds
_DAYS_TO_1970 = 25_569
_FIRST_DAY, _DAY_PAST_LAST = 61, 2_958_466  # 1 March 1900, after a leap day that never was; the year 10000
_AS_TEXT = "cast it to string"


class ExcelOutput(ArrowOutput):
    name_ending: ClassVar[str] = ".xlsx"

    sheet: str = Field(default="Sheet1", coerce_numbers_to_str=True, description="The name of the sheet.")

    @field_validator("sheet")
    @classmethod
    def _allowed(cls, name: str) -> str:
        if (
            not (0 < len(name) < 32 and name.isprintable())
            or set(name) & set("[]:*?/\\")
            or name != name.strip("'")
        ):
            raise ValueError("a sheet's name has up to 31 characters, none of []:*?/\\, and no ' at an end")
        return name

    def check(self, schema: pa.Schema) -> None:
        require("xlsxwriter")
        if not 0 < len(schema) <= _MOST_COLUMNS:
            raise mistake(
                f"a sheet has 1 to {_MOST_COLUMNS:,} columns, and the records have {len(schema):,} fields"
            )

    def encode(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """As booleans, doubles and texts."""
        columns, reasons = [], dict[int, str]()
        for column, field in zip(batch.columns, batch.schema, strict=True):
            cells, flaws = _cells(column, field)
            for unfit, reason in flaws:
                reasons |= dict.fromkeys(rows_where(unfit).tolist(), f"{dotted(field.name)}: {reason}")
            columns.append(cells)
        is_empty = np.all([column.is_null().to_numpy(zero_copy_only=False) for column in columns], axis=0)
        reason = "a record of nulls would be an empty row, which is no record; `filter` it out"
        if reasons := reasons | dict.fromkeys(np.flatnonzero(is_empty).tolist(), reason):
            raise BadValuesError(sorted(reasons), [reasons[row] for row in sorted(reasons)])
        return pa.record_batch(columns, names=batch.schema.names)

    def writer(self, stream: BinaryIO, schema: pa.Schema) -> FileWriter[pa.RecordBatch]:
        return _Sheet(stream, schema, self.sheet)


def _cells(column: pa.Array, field: pa.Field) -> tuple[pa.Array, list[tuple[pa.Array, str]]]:
    """And for each thing that a cell cannot hold, the rows that have it."""
    kind = field.type
    if pa.types.is_boolean(kind):
        return column, []
    if pa.types.is_temporal(kind):
        return _days(column)
    texts = scalar_text(column, field)
    if not is_number(kind):
        # Excel counts in UTF-16, where a character past the first plane is two.
        length = pc.add(pc.utf8_length(texts), pc.count_substring_regex(texts, r"[\x{10000}-\x{10FFFF}]"))
        return texts, [
            (pc.greater(length, _MOST_CHARACTERS), f"a cell holds {_MOST_CHARACTERS:,} characters")
        ]
    numbers = texts.cast(pa.float64())
    if pa.types.is_floating(kind):
        return numbers, [(pc.invert(pc.is_finite(numbers)), f"Excel has no NaN or infinity; {_AS_TEXT}")]
    digits = pc.binary_length(pc.ascii_trim(pc.replace_substring_regex(texts, r"\D", ""), "0"))
    return numbers, [
        (pc.greater(digits, _MOST_DIGITS), f"Excel keeps only {_MOST_DIGITS} digits; {_AS_TEXT}")
    ]


def _days(column: pa.Array) -> tuple[pa.Array, list[tuple[pa.Array, str]]]:
    kind = column.type
    counts = as_stored(column).fill_null(0).to_numpy()
    per_milli = 1 if pa.types.is_date(kind) else {"ms": 1, "us": 1000, "ns": 1_000_000}[kind.unit]
    days = counts if pa.types.is_date(kind) else counts // per_milli / _DAY
    flaws = [(pa.array(counts % per_milli != 0), f"Excel keeps only milliseconds; {_AS_TEXT}")]
    if not pa.types.is_time(kind):
        days = days.astype(float) + _DAYS_TO_1970
        outside = pa.array((days < _FIRST_DAY) | (days >= _DAY_PAST_LAST))
        flaws.append((outside, f"Excel's dates go from March 1900 to 9999; {_AS_TEXT}"))
    return pa.array(days, mask=column.is_null().to_numpy(zero_copy_only=False)), flaws


def _number_format(kind: pa.DataType) -> str:
    if pa.types.is_timestamp(kind):
        return "yyyy-mm-dd hh:mm:ss" + ' "UTC"' * bool(kind.tz)
    if pa.types.is_temporal(kind):
        return "yyyy-mm-dd" if pa.types.is_date(kind) else "hh:mm:ss"
    if pa.types.is_decimal(kind) or pa.types.is_integer(kind):
        return f"0.{'0' * min(getattr(kind, 'scale', 0), 30)}".removesuffix(".")
    return "@" if pa.types.is_string(kind) else "General"


class _Exact(float):
    """xlsxwriter prints 16 digits, and a double may need 17."""

    def __format__(self, spec: str) -> str:
        return repr(self).removesuffix(".0")


class _Sheet(FileWriter[pa.RecordBatch]):
    def __init__(self, stream: BinaryIO, schema: pa.Schema, name: str) -> None:
        from xlsxwriter import Workbook

        self._scratch = tempfile.TemporaryDirectory()  # also removed if the run fails
        self._book = Workbook(
            stream, {"constant_memory": True, "tmpdir": self._scratch.name, "use_zip64": True}
        )
        self._sheet, self._row = self._book.add_worksheet(name), 0
        self._formats = [self._book.add_format({"num_format": _number_format(kind)}) for kind in schema.types]
        self._sheet.freeze_panes(1, 0)
        bold = self._book.add_format({"bold": True})
        for index, field in enumerate(schema):
            self._sheet.set_column(index, index, 24 if pa.types.is_timestamp(field.type) else 16)
            self._sheet.write_string(0, index, field.name, bold)

    def write(self, piece: pa.RecordBatch) -> None:
        if self._row + len(piece) > MOST_RECORDS:
            raise RunError(
                f"a sheet holds {MOST_RECORDS:,} records, and there are more\n"
                f"set `max_records_per_file: {MOST_RECORDS}`, or write another format"
            )
        sheet = self._sheet
        for cells in zip(*(column.to_pylist() for column in piece.columns), strict=True):
            self._row += 1
            for index, cell in enumerate(cells):
                if isinstance(cell, str):
                    sheet.write_string(self._row, index, cell, self._formats[index])
                elif isinstance(cell, bool):
                    sheet.write_boolean(self._row, index, cell)
                elif cell is not None:
                    sheet.write_number(self._row, index, _Exact(cell), self._formats[index])

    def finish(self) -> None:
        from xlsxwriter.exceptions import FileCreateError

        with self._scratch:
            try:
                self._book.close()
            except FileCreateError as error:
                raise error.args[0] from None  # the `OSError`, which the caller explains
