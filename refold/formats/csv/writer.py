"""CSV and TSV output."""

from typing import BinaryIO, ClassVar

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from avpath.arrow.columns import text_bytes, to_mask
from avpath.arrow.numbers import is_number
from avpath.arrow.printing import scalar_text
from avpath.errors import BadValuesError
from refold.formats.csv import formulas
from refold.formats.csv.lines import Piece, header_line, joined_lines, needs_quotes, quoted
from refold.formats.csv.options import CsvWriting, Delimiter
from refold.formats.csv.sniffing import DELIMITERS
from refold.formats.text import LinesFile
from refold.plugins.format import File, FileWriter, Writer

_IN_NUMBERS = ".+-"


class CsvOutput(CsvWriting):
    name_ending: ClassVar[str] = ".csv"

    def bind(self, schema: pa.Schema) -> "CsvWriter":
        return CsvWriter(self, schema)


class TsvOutput(CsvOutput):
    name_ending: ClassVar[str] = ".tsv"

    delimiter: Delimiter = Field(default="\t", description="What separates the cells.")


class CsvWriter(Writer[Piece]):
    def __init__(self, options: CsvOutput, schema: pa.Schema) -> None:
        self.options = options
        self.schema = schema

    def encode(self, batch: pa.RecordBatch, fast: bool) -> Piece:
        if not len(batch):
            return b""
        if not self.schema.names:
            raise BadValuesError(
                range(len(batch)), ["a record with no fields cannot be written as CSV"] * len(batch)
            )
        delimiter, only_quotes = self.options.delimiter, self._only_empty_text(batch)
        is_usual = len(delimiter) == 1 and delimiter not in _IN_NUMBERS and only_quotes is None
        if fast and len(self.schema) > 1 and is_usual and not _like_notes(batch.column(0)).true_count:
            return self.options.compress(self._by_kernel(batch))
        cells = [self._cells(column, field) for column, field in zip(batch.columns, self.schema, strict=True)]
        cells[0] = quoted(cells[0], to_mask(_like_notes(cells[0])))
        ends = "\n" if only_quotes is None else pc.if_else(only_quotes, "\r\n", "\n")
        return self.options.compress(joined_lines(cells, delimiter, ends))

    def start(self, stream: BinaryIO, existing: File | None = None) -> FileWriter[Piece]:
        if existing is not None and existing.size:
            from refold.formats.csv.appending import carry_over

            if appender := carry_over(self.options, self.schema.names, existing, stream):
                return appender
        names = self.schema.names if self.options.header else []
        stream.write(self.options.compress(header_line(self.options, names) + b"\n" if names else b""))
        return LinesFile(stream)

    def _only_empty_text(self, batch: pa.RecordBatch) -> pa.BooleanArray | None:
        """The records of empty text and then nulls, if there are any. A CRLF tells them from all nulls."""
        first, *others = batch.columns
        if not all(column.null_count for column in others) or is_number(first.type):
            return None
        found = pc.equal(scalar_text(first, self.schema[0]), "").fill_null(False)
        for column in others:
            found = pc.and_(found, column.is_null())
        return found if found.true_count else None

    def _by_kernel(self, batch: pa.RecordBatch) -> Piece:
        from refold.formats.csv.fast.writing import write_lines

        def lines(spelled_there: list[pa.DataType]) -> Piece | None:
            pairs = zip(batch.columns, self.schema, strict=True)
            columns = [
                column if field.type in spelled_there else self._texts(column, field)
                for column, field in pairs
            ]
            return write_lines(columns, self.options.delimiter)

        return lines([pa.int64(), pa.float64()]) or lines([pa.int64()]) or b""

    def _texts(self, column: pa.Array, field: pa.Field) -> pa.StringArray:
        texts = scalar_text(column, field)
        return formulas.escape(texts) if self.options.escape_formulas and not is_number(field.type) else texts

    def _cells(self, column: pa.Array, field: pa.Field) -> pa.StringArray:
        texts, options = self._texts(column, field), self.options
        if is_number(field.type) and set(options.delimiter).isdisjoint(_IN_NUMBERS):
            return texts
        if len(self.schema) > 1:
            return quoted(texts, needs_quotes(texts, options.delimiter))
        # Alone on its line, a cell must not look like several cells or like a blank row.
        blank = pc.equal(pc.ascii_trim_whitespace(texts), "")
        return quoted(texts, needs_quotes(texts, options.delimiter + DELIMITERS) | to_mask(blank))


def _like_notes(column: pa.Array) -> pa.BooleanArray:
    if not pa.types.is_string(column.type) or ord("#") not in text_bytes(column)[0]:
        return pa.repeat(False, len(column))
    return pc.starts_with(column, "# ").fill_null(False)
