"""What the first lines of a file say about it: its dialect, its header, and how it writes numbers."""

import codecs
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Literal

import pyarrow as pa
from msgspec import Struct
from msgspec.structs import replace

from refold.base.limits import MAX_FIELDS
from refold.errors import RunError
from refold.formats.csv import formulas, looks, sniffing, titles
from refold.formats.csv.dialect import Dialect, Row, count_line_ends, count_lines, first_lines
from refold.formats.csv.numbers import Notation
from refold.formats.csv.options import CsvOptions
from refold.formats.csv.titles import AmbiguousError
from refold.formats.names import respelled, unique_names
from refold.formats.window import NOT_UTF8
from refold.plugins.format import File

BLANK, TITLES, UNITS, NOTES = "blank lines", "lines above the table", "units rows", "notes"
LABEL_COLUMNS = 6  # how far into a row the label of a total may stand
SUM_WORDS = ("all", "overall", "sum", "summe", "gesamt", "gesamtsumme", "gesamtergebnis", "suma", "somme")

_MOST_OPENERS = 64
_SEP_LINE = re.compile(rb'"?sep=([\t -/:-@|~^])"?[,;\t]*(?:\r\n|\r|\n|$)', re.IGNORECASE)
# Numbers whose mark cannot be one that groups thousands.
_SURE_FRACTION = re.compile(rb"-?(?:(?:0|\d{4,})([.,])\d+|\d+([.,])(?:\d\d?|\d{4,}))")


class NotUtf8Error(RunError):
    pass


class Layout(Struct, frozen=True):
    dialect: Dialect
    names: tuple[str, ...] = ()
    named: int = 0  # columns from this one on have no name, and count only if they have values
    body: int = 0  # the offset at which the records start
    lines_above: int = 0
    notation: Notation = Notation()
    quotes_all: bool = False  # so that a pair of quotes is just an empty cell
    fills: bool = False  # whether a row may lack cells at its end
    # What tells later rows from records:
    header: tuple[str, ...] = ()  # its cells, in lower case
    above: Mapping[bytes, str] = {}  # the titles and units as written, each with its kind
    lead: int = 0  # the header's first filled column
    openers: tuple[bytes, ...] = ()  # the cells that a header, a title or the units may start with
    figures: tuple[int, ...] = ()  # the columns of numbers
    first_cells: Literal["words", "phrases", "hashes"] = "words"
    passed_over: Mapping[str, int] = {}  # of `lines_above`
    row_bytes: int = 1  # of the first rows, on average

    @property
    def suspects(self) -> list[bytes]:
        """The cells that, in the column `lead`, suggest that a row is no record."""
        has_empty = any(line.startswith(self.dialect.delimiter.encode()) for line in self.above)
        return [*self.openers, *map(str.encode, SUM_WORDS), *[b""] * has_empty]


def find_layout(file: File, top: bytes, options: CsvOptions, usual: str, declared: Sequence[str]) -> Layout:
    """`top` is the file's first lines, `usual` its format's delimiter, and `declared` names for no header."""
    if b"\0" in top[:2] or top.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise NotUtf8Error(f"{file}: {NOT_UTF8}")
    start = len(codecs.BOM_UTF8) if top.startswith(codecs.BOM_UTF8) else 0
    delimiter = options.delimiter
    if stated := _SEP_LINE.match(top, start):
        delimiter = delimiter or stated[1].decode()
    if options.skip_rows:
        start = len(first_lines(top, options.skip_rows))
    elif stated:
        start = stated.end()
    lines_above = count_line_ends(top[:start])
    if options.last_line:
        top = first_lines(top, options.last_line)
    try:
        layout = _table_layout(top[start:], options, delimiter, usual, declared)
    except AmbiguousError as error:
        kind = NotUtf8Error if isinstance(error.__cause__, UnicodeError) else RunError
        raise kind(f"{file}, line {lines_above + error.line + 1}: {error}") from None
    return replace(
        layout,
        body=start + layout.body,
        lines_above=lines_above + layout.lines_above,
        passed_over=Counter(layout.passed_over) + Counter({TITLES: lines_above}),
        fills=options.short_rows == "fill",
    )


def _table_layout(
    text: bytes, options: CsvOptions, delimiter: str | None, usual: str, declared: Sequence[str]
) -> Layout:
    quote = "" if options.quote == "none" else options.quote or '"'
    dialect = Dialect(delimiter or sniffing.likeliest_delimiter(text, quote, usual), quote)
    if options.escape == "backslash" or (not options.escape and sniffing.escapes_by_backslash(text, dialect)):
        dialect = replace(dialect, backslash=True)
    rows = sniffing.top_rows(text, sniffing.padded(dialect))
    if not rows or rows[-1].is_blank:
        return Layout(dialect, body=len(text), passed_over={BLANK: count_lines(text)})
    seeks_title = options.skip_rows is None and options.header is not False
    header = titles.header_row(rows, dialect.delimiter == (delimiter or usual), seeks_title)
    if options.header is False:
        header = next((row for row in rows if not looks.is_worded_as_note(row)), header)
    below = [row for row in rows if row.line > header.line and not _is_aside(row, header)]
    if len(header.cells) == 1:
        dialect = replace(dialect, delimiter=delimiter or usual)
    rules = [row for row in rows if row.line == header.line + 1 and titles.underlines(row, header)]
    dialect = sniffing.with_padding(dialect, header, bool(rules))
    if len(header.cells) > MAX_FIELDS:
        raise AmbiguousError(header, f"the row has more than {MAX_FIELDS:,} fields")
    if options.header is False:
        names = unique_names(list(declared) or [""] * len(header.cells))
        return _with_records(Layout(dialect, names, len(names)), [header, *below], options)
    written = _written_names(header, options)
    # Alone in its row, the first cell may come again as a value.
    values = below if len(written) > 1 else [row for row in rows if row.line > header.line]
    if options.header is None and not set(written) & set(declared) and titles.looks_like_data(header, values):
        raise AmbiguousError(
            header, "this row looks like data; set `header` to say which: `header: false` or `header: true`"
        )
    rules = [] if options.notes == "keep" else rules
    below = [row for row in below if row not in rules]
    units = [] if options.units_row == "keep" else titles.units_rows(below, bool(options.units_row))
    top = [row for row in rows if row.line < header.line and not row.is_blank]
    last = [header, *rules, *units][-1]
    lines = last.line + count_line_ends(last.text) + 1
    lead = next((index for index, name in enumerate(written) if name), 0)
    openers = [
        *header.cells[:_MOST_OPENERS],
        *(next(filter(None, row.cells), None) for row in (*top, *rules, *units)),
    ]
    asides = {TITLES: top, NOTES: rules, UNITS: units}
    below_header = lines - header.line - count_line_ends(header.text) - 1
    layout = Layout(
        dialect,
        unique_names(written),
        named=max((index + 1 for index, name in enumerate(written) if name), default=0),
        body=last.end,
        lines_above=lines,
        quotes_all=_quotes_all(header, below),
        header=tuple(looks.text_of(cell).casefold() for cell in header.cells[: looks.used(header)]),
        above={row.text: kind for kind, some in asides.items() for row in some},
        lead=lead,
        openers=tuple(
            sorted({form[:200] for cell in openers if cell for form in (cell, cell.strip())} - {b""})
        ),
        passed_over={TITLES: header.line, NOTES: len(rules), UNITS: below_header - len(rules)},
    )
    return _with_records(layout, below[len(units) :], options)


def _is_aside(row: Row, header: Row) -> bool:
    is_repeat = row.text.removeprefix(codecs.BOM_UTF8) == header.text
    return (
        row.is_blank or is_repeat or (looks.is_worded_as_note(row) and looks.used(row) < looks.used(header))
    )


def _with_records(layout: Layout, rows: list[Row], options: CsvOptions) -> Layout:
    """Adds what the first records show."""
    firsts = [(row.cells[0] or b"", row) for row in rows if looks.used(row) > 1]
    hashes = sum(cell.startswith(b"#") for cell, _ in firsts)
    phrases = any(b" " in cell.strip() and not looks.is_worded_as_note(row) for cell, row in firsts)
    return replace(
        layout,
        notation=_notation(options, layout.dialect, rows, len(layout.names)),
        figures=looks.figure_columns(rows, len(layout.names)),
        first_cells="hashes" if 2 * hashes > len(firsts) else "phrases" if phrases else "words",
        row_bytes=sum(len(row.text) for row in rows) // max(len(rows), 1) + 1,
    )


def _notation(options: CsvOptions, dialect: Dialect, rows: list[Row], width: int) -> Notation:
    thousands = options.thousands
    if options.decimal or thousands in (".", ",") or dialect.delimiter == ",":
        return Notation(options.decimal or ("," if thousands == "." else "."), thousands)
    if thousands:  # beside a space or an apostrophe, neither a point nor a comma groups digits
        return Notation(None, thousands)
    columns = looks.columns_of(rows, width)
    cells = (cell for column in columns if all(map(looks.is_number, column)) for cell in column)
    marks = {(sure[1] or sure[2]).decode() for sure in map(_SURE_FRACTION.fullmatch, cells) if sure}
    if len(marks) == 1:
        return Notation(marks.pop())
    # Semicolons are the custom of the countries that group thousands with a point.
    return Notation(None, doubted=",." if dialect.delimiter == ";" else ",")


def _written_names(header: Row, options: CsvOptions) -> list[str]:
    if header.flaw:
        raise AmbiguousError(header, header.flaw)
    try:
        texts = [(cell or b"").decode() for cell in header.cells]
    except UnicodeDecodeError as error:
        raise AmbiguousError(header, NOT_UTF8) from error
    names = [text if quoted else text.strip() for text, quoted in zip(texts, header.quoted, strict=True)]
    names = [respelled(name, options.name_case) for name in names]
    return formulas.unescape(pa.array(names, pa.string())).to_pylist() if options.escape_formulas else names


def _quotes_all(header: Row, below: list[Row]) -> bool:
    needless = any(re.fullmatch(rb"[A-Za-z]\w*", cell or b"") for cell in header.cells)
    return needless and all(all(row.quoted) for row in (header, *below))
