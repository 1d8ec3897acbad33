"""Adds records to a CSV file, in its columns and its dialect."""

import shutil
from collections.abc import Mapping
from contextlib import suppress
from functools import reduce
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc

from avpath.arrow.columns import to_mask
from refold.errors import RunError
from refold.formats.csv.cells import Cells, read_cells
from refold.formats.csv.cutting import Chunk, piece_of
from refold.formats.csv.dialect import LINE_END, Dialect
from refold.formats.csv.layout import BLANK, TITLES, Layout, NotUtf8Error
from refold.formats.csv.lines import Piece, header_line, joined_lines, needs_quotes, quoted
from refold.formats.csv.options import CsvWriting
from refold.formats.csv.reader import CsvInput, CsvReader
from refold.formats.csv.totals import TOTALS, ends_oddly
from refold.formats.names import unique_names
from refold.formats.text import LinesFile
from refold.plugins.format import File, FileWriter, Split


def carry_over(
    options: CsvWriting, names: list[str], existing: File, stream: BinaryIO
) -> FileWriter[Piece] | None:
    """Copies the file, with room for any new columns. None if it holds no table."""
    try:
        return _carry_over(options, names, existing, stream)
    except NotUtf8Error:
        reason = (
            "it is not UTF-8, which is all that refold writes; first copy it, with `encoding` on the source"
        )
        raise _refusal(existing, reason) from None


def _carry_over(
    options: CsvWriting, names: list[str], existing: File, stream: BinaryIO
) -> FileWriter[Piece] | None:
    reader = _reader(options, existing)
    layout = reader.layout(existing)
    if not layout.names:
        return None
    if layout.notation.decimal == "," or layout.dialect.padded or layout.dialect.backslash:
        reason = "it has decimal commas, spaces after its delimiters or backslash escapes; first copy it"
        raise _refusal(existing, reason)
    with reader.options.open_text(existing) as text:
        top = text.read(layout.body or 1 << 20)
    ends = LINE_END.findall(top)
    appender = _Appender(options, names, existing, layout, ends[-1].decode() if ends else "\n", stream)
    if appender.added:
        header = top.rstrip(b"\r\n") + options.delimiter.encode() + header_line(options, appender.added)
        appender.put(header + appender.line_end.encode())
        _widen(reader, appender)
        return appender
    ending = top[-1:]
    for chunk in reader.chunks(Split(existing)):
        chunk.check_encoding()
        ending = chunk.tail[-1:] or ending
        if chunk.ends_inside_quotes:
            raise _refusal(existing, "a quote in it is never closed")
        if ends_oddly(chunk) and _has_totals(reader, chunk):
            raise _refusal(existing, "it ends in a row of totals, which would be wrong; first copy it")
    with existing.open() as old:
        shutil.copyfileobj(old, stream)
    if ending not in b"\r\n":
        appender.put(appender.line_end.encode())
    return LinesFile(stream) if appender.changes_nothing else appender


def _reader(options: CsvWriting, existing: File) -> CsvReader:
    settings = CsvInput(
        compression=options.compression,
        delimiter=options.delimiter,
        header=options.header,
        escape_formulas=options.escape_formulas,
        quote='"',
        units_row="keep",
    )
    reader = settings.open([existing], None)
    if len(reader.layout(existing).names) == 1:
        found = settings.model_copy(update={"delimiter": None}).open([existing], None).layout(existing)
        if len(found.names) > 1:
            raise _refusal(
                existing, f"its cells are separated by {found.dialect.delimiter!r}; set `delimiter` to that"
            )
    return reader


def _has_totals(reader: CsvReader, chunk: Chunk) -> bool:
    with suppress(RunError):  # a row in doubt is for the file's readers to settle
        return TOTALS in reader.sieve(chunk, {}, fast=False)[1]
    return False


def _widen(reader: CsvReader, appender: "_Appender") -> None:
    """Writes the old records again, with empty cells for the new columns."""
    file = appender.file
    for chunk in reader.chunks(Split(file)):
        cells, passed_over = reader.sieve(chunk, dict.fromkeys(chunk.layout.names, pa.string()), fast=False)
        others = [*(passed_over.keys() - {BLANK, TITLES}), *(["bad records"] * bool(cells.unreadable))]
        if others:
            reason = f"its {others[0]} have no place for the new column {appender.added[0]!r}; first copy it"
            raise _refusal(file, reason)
        appender.put_cells(cells, {name: name for name in chunk.layout.names})


class _Appender(LinesFile):
    """The records are encoded before the file is known, so it takes their lines apart again."""

    def __init__(
        self,
        options: CsvWriting,
        names: list[str],
        file: File,
        layout: Layout,
        line_end: str,
        stream: BinaryIO,
    ) -> None:
        self.options, self.file, self.line_end, self.stream = options, file, line_end, stream
        self.quotes_all = layout.quotes_all and layout.row_bytes > 1
        ours = unique_names(names if self.options.header else [""] * len(names))
        self.ours = Layout(Dialect(self.options.delimiter, '"'), ours, len(ours))
        spare = {name.casefold(): name for name in layout.names if name not in ours}
        self.sources = {
            name if name in layout.names else spare.pop(name.casefold(), name): name for name in ours
        }
        self.added = [name for name in self.sources if name not in layout.names]
        self.names = [*layout.names, *self.added]
        if not self.options.header and ours and len(ours) != len(layout.names):
            raise _refusal(
                file, f"it has {len(layout.names)} columns and no header, and the records have {len(ours)}"
            )
        if ours and len(self.added) == len(ours):
            reason = f"its columns are {list(layout.names)}, and the records have none of them"
            raise _refusal(file, f"{reason}; if it has no header, set `header: false`")

    @property
    def changes_nothing(self) -> bool:
        return self.names == list(self.sources) and self.line_end == "\n" and not self.quotes_all

    def write(self, piece: Piece) -> None:
        if not len(piece):
            return
        codec = {"none": None, "bzip2": "bz2"}.get(self.options.compression, self.options.compression)
        lines = piece_of(self.ours.dialect, pa.input_stream(pa.py_buffer(piece), compression=codec).read())
        chunk = Chunk(self.file, self.ours, lines, 0, None, 0, 0, False, {})
        self.put_cells(
            read_cells(chunk, dict.fromkeys(self.ours.names, pa.string()), (), False), self.sources
        )

    def put(self, text: Piece) -> None:
        self.stream.write(self.options.compress(text))

    def put_cells(self, cells: Cells, sources: Mapping[str, str]) -> None:
        """`sources` names the column of `cells` for each column of the file that has one."""
        if not len(cells.lines):
            return
        nothing = pa.nulls(len(cells.lines), pa.string())
        columns = [cells.columns[sources[name]] if name in sources else nothing for name in self.names]
        ends = pa.repeat(self.line_end, len(nothing))
        if self.quotes_all:
            columns = [quoted(column.fill_null(""), to_mask(nothing.is_null())) for column in columns]
        else:
            rest_null = reduce(pc.and_, (column.is_null() for column in columns[1:]), nothing.is_null())
            ends = pc.if_else(pc.and_(rest_null, columns[0].is_null()), "\n", ends)
            ends = pc.if_else(pc.and_(rest_null, pc.equal(columns[0], "")).fill_null(False), "\r\n", ends)
            columns = [quoted(column, needs_quotes(column, self.options.delimiter)) for column in columns]
        self.put(joined_lines(columns, self.options.delimiter, ends))


def _refusal(file: File, reason: str) -> RunError:
    return RunError(f"cannot append to {file}: {reason}")
