"""CSV and TSV output."""

import shutil
from typing import BinaryIO, ClassVar, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from avpath.columns import Mask, text_bytes, to_mask
from avpath.errors import BadValuesError
from avpath.functions.buffers import present
from avpath.numbers import is_number
from avpath.printing import scalar_text
from refold.errors import RunError
from refold.formats.contract import FileWriter, Split, Writer
from refold.formats.csv import formulas
from refold.formats.csv.layout import DELIMITERS, unique_names
from refold.formats.csv.options import Delimiter
from refold.formats.csv.reader import CsvInput
from refold.formats.csv.titles import is_figure
from refold.formats.text import TextOutput
from refold.storage.location import File

Piece: TypeAlias = bytes | pa.Buffer

_EMPTY_TEXT = '""'
_IN_NUMBERS = ".+-"


class CsvOutput(TextOutput):
    name_ending: ClassVar[str] = ".csv"

    delimiter: Delimiter = Field(default=",", description="What separates the cells.")
    header: bool = Field(default=True, description="Whether the first row names the columns.")
    escape_formulas: bool = Field(
        default=True, description="Put an apostrophe before text that a spreadsheet would run as a formula."
    )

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
        if fast and len(self.schema) > 1 and self.options.delimiter not in _IN_NUMBERS:
            return self.options.compress(self._by_kernel(batch))
        cells = [self._cells(column, field) for column, field in zip(batch.columns, self.schema, strict=True)]
        if all(column.null_count for column in cells):
            # Without the quotes, a record of nulls would be a blank row, which readers pass over.
            cells[0] = pc.if_else(pc.coalesce(*cells).is_null(), _EMPTY_TEXT, cells[0])
        return self.options.compress(self._lines(cells))

    def start(self, stream: BinaryIO, existing: File | None = None) -> FileWriter[Piece]:
        has_table = existing is not None and self._carry_over(existing, stream)
        needs_header = self.options.header and self.schema.names and not has_table
        stream.write(self.options.compress(self._header() if needs_header else b""))
        return _Lines(stream)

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
        if is_number(field.type) and options.delimiter not in _IN_NUMBERS:
            return texts
        if len(self.schema) > 1:
            return _quoted(texts, _needs_quotes(texts, options.delimiter))
        # Alone on its line, a cell must not look like several cells or like a blank row.
        blank = pc.equal(pc.ascii_trim_whitespace(texts), "")
        return _quoted(texts, _needs_quotes(texts, options.delimiter + DELIMITERS) | to_mask(blank))

    def _header(self) -> Piece:
        names = pa.array(self.schema.names, pa.string())
        if self.options.escape_formulas:
            names = formulas.escape(names)
        misread = [name != name.strip() or name.startswith(("\ufeff", "sep=")) for name in self.schema.names]
        misread[0] |= is_figure(self.schema.names[0].encode())
        names = _quoted(names, _needs_quotes(names, self.options.delimiter + DELIMITERS) | misread)
        return (self.options.delimiter.join(names.to_pylist()) + "\n").encode()

    def _lines(self, cells: list[pa.StringArray]) -> Piece:
        last = pc.binary_join_element_wise(cells[-1], "\n", "", null_handling="replace")
        lines = pc.binary_join_element_wise(
            *cells[:-1], last, self.options.delimiter, null_handling="replace"
        )
        return pa.py_buffer(text_bytes(lines)[0])

    def _carry_over(self, existing: File, stream: BinaryIO) -> bool:
        """Copies the file as it is, and tells whether it holds a table."""
        if not existing.size:
            return False
        options = self.options
        settings = CsvInput(
            compression=options.compression,
            delimiter=options.delimiter,
            header=options.header,
            escape_formulas=options.escape_formulas,
        )
        reader = settings.open([existing], None)
        layout = reader.layout(existing)
        names = list(layout.names[: layout.named])
        ours = list(unique_names(self.schema.names if options.header else [""] * len(self.schema)))
        if names and ours and ours not in (names, list(layout.names)):
            raise RunError(f"cannot append to {existing}: its columns are {names}, not {self.schema.names}")
        if layout.notation.decimal == "," or layout.dialect.padded:
            raise RunError(
                f"cannot append to {existing}: it has decimal commas or spaces after its delimiters"
            )
        ending = b""
        for chunk in reader.chunks(Split(existing)):
            ending = chunk.text[-1:] or ending
            if chunk.ends_inside_quotes:
                raise RunError(f"cannot append to {existing}: a quote in it is never closed")
        if not ending:
            with settings.open_text(existing) as text:
                ending = text.read()[-1:]
        with existing.open() as old:
            shutil.copyfileobj(old, stream)
        if ending not in b"\r\n":
            stream.write(options.compress(b"\n"))
        return bool(names)


class _Lines(FileWriter[Piece]):
    def __init__(self, stream: BinaryIO) -> None:
        self.stream = stream

    def write(self, piece: Piece) -> None:
        self.stream.write(piece)

    def finish(self) -> None:
        """Nothing marks the end of a CSV file."""


def _needs_quotes(texts: pa.StringArray, delimiters: str) -> Mask:
    characters, offsets = text_bytes(texts)
    needed: Mask = offsets[1:] == offsets[:-1]
    for sign in set(f'{delimiters}"\r\n'.encode()):
        needed[np.searchsorted(offsets, np.flatnonzero(characters == sign), "right") - 1] = True
    return needed & present(texts)


def _quoted(texts: pa.StringArray, needed: Mask) -> pa.StringArray:
    if not needed.any():
        return texts
    doubled = pc.replace_substring(texts.filter(needed), '"', '""')
    return pc.replace_with_mask(texts, needed, pc.binary_join_element_wise('"', doubled, '"', ""))
