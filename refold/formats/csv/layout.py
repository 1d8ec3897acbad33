"""What the first lines of a file say about it: its dialect, its header, and how it writes numbers."""

import codecs
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice

import pyarrow as pa

from refold.errors import RunError
from refold.formats.csv import formulas
from refold.formats.csv.dialect import LINE_END, Dialect, Row, count_line_ends
from refold.formats.csv.numbers import Notation
from refold.formats.csv.options import CsvOptions
from refold.formats.csv.titles import AmbiguousError, header_row, is_number, looks_like_data
from refold.limits import MAX_FIELDS
from refold.storage.location import File

DELIMITERS = ",;\t|"
TOP_ROWS = 40
NOT_UTF8 = "the text is not UTF-8; set `encoding`, such as cp1252 or utf-16"

_SEP_LINE = re.compile(rb'"?sep=([\t -/:-@|~^])"?[,;\t]*(?:\r\n|\r|\n|$)', re.IGNORECASE)
# Numbers whose mark cannot be one that groups thousands.
_SURE_FRACTION = re.compile(rb"-?(?:(?:0|\d{4,})([.,])\d+|\d+([.,])(?:\d\d?|\d{4,}))")


@dataclass(frozen=True)
class Layout:
    dialect: Dialect
    names: tuple[str, ...] = ()
    named: int = 0  # columns from this one on have no name, and count only if they have values
    body: int = 0  # the offset at which the records start
    lines_above: int = 0
    notation: Notation = Notation()  # noqa: RUF009
    quotes_all: bool = False  # so that a pair of quotes is just an empty cell


def find_layout(file: File, top: bytes, options: CsvOptions, usual: str, declared: Sequence[str]) -> Layout:
    """`top` is the file's first lines, `usual` its format's delimiter, and `declared` names for no header."""
    if b"\0" in top[:2] or top.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise RunError(f"{file}: {NOT_UTF8}")
    start = len(codecs.BOM_UTF8) if top.startswith(codecs.BOM_UTF8) else 0
    delimiter = options.delimiter
    if stated := _SEP_LINE.match(top, start):
        delimiter = delimiter or stated[1].decode()
    if options.skip_rows:
        last = next(islice(LINE_END.finditer(top), options.skip_rows - 1, None), None)
        start = last.end() if last else len(top)
    elif stated:
        start = stated.end()
    lines_above = count_line_ends(top[:start])
    try:
        layout = _table_layout(top[start:], options, delimiter, usual, declared)
    except AmbiguousError as error:
        raise RunError(f"{file}, line {lines_above + error.line + 1}: {error}") from None
    return replace(layout, body=start + layout.body, lines_above=lines_above + layout.lines_above)


def _table_layout(
    text: bytes, options: CsvOptions, delimiter: str | None, usual: str, declared: Sequence[str]
) -> Layout:
    quote = "" if options.quote == "none" else options.quote
    dialect = Dialect(delimiter or _likeliest_delimiter(text, quote, usual), quote)
    rows = _top_rows(text, _padded(dialect))
    if not rows or rows[-1].is_blank:
        return Layout(dialect, body=len(text))
    seeks_title = options.skip_rows is None and options.header is not False
    header = header_row(rows, dialect.delimiter == (delimiter or usual), seeks_title)
    below = [row for row in rows if row.line > header.line and not row.is_blank]
    if len(header.cells) == 1:
        dialect = Dialect(delimiter or usual, quote)
    if _is_padded(header, dialect):
        dialect = _padded(dialect)
    if len(header.cells) > MAX_FIELDS:
        raise AmbiguousError(header, f"the row has more than {MAX_FIELDS:,} fields")
    notation = _notation(options, dialect, [header, *below])
    if options.header is False:
        names = unique_names(list(declared) or [""] * len(header.cells))
        return Layout(dialect, names, len(names), notation=notation)
    if options.header is None and looks_like_data(header, below):
        raise AmbiguousError(header, "this row looks like data, not names; set `header` to false or true")
    written = _written_names(header, options)
    named = max((index + 1 for index, name in enumerate(written) if name), default=0)
    lines = header.line + count_line_ends(header.text) + 1
    return Layout(
        dialect, unique_names(written), named, header.end, lines, notation, _quotes_all(header, below)
    )


def _padded(dialect: Dialect) -> Dialect:
    return replace(dialect, padded=dialect.delimiter != " ")


def _top_rows(text: bytes, dialect: Dialect) -> list[Row]:
    """The first rows that are not blank, and the first blank row of each gap between them."""
    rows: list[Row] = []
    for row in dialect.rows(text):
        if not row.is_blank or (rows and not rows[-1].is_blank):
            rows.append(row)
        if len(rows) == TOP_ROWS:
            break
    return rows[:-1] if rows and rows[-1].is_blank else rows


def _likeliest_delimiter(text: bytes, quote: str, usual: str) -> str:
    """The one that gives the most rows the same number of cells."""
    present = [mark for mark in DELIMITERS if mark.encode() in text]
    if present in ([], [usual]):
        return usual
    scores = {mark: _evenness(_top_rows(text, Dialect(mark, quote, padded=True))) for mark in present}
    best = [mark for mark, score in scores.items() if score and score == max(scores.values())]
    if len(best) > 1 and not (usual == "\t" and usual in best):
        first = _top_rows(text, Dialect(best[0], quote))[0]
        raise AmbiguousError(
            first, f"both {best[0]!r} and {best[1]!r} may separate the cells; set `delimiter`"
        )
    return best[0] if len(best) == 1 else usual


def _evenness(rows: list[Row]) -> tuple[float, ...]:
    widths = [0 if row.flaw else len(row.cells) for row in rows if not row.is_blank]
    if not widths:
        return ()
    counts = Counter(width for width in widths if width > 1)
    width, count = counts.most_common(1)[0] if counts else (0, 0)
    if not count or (width != widths[0] and 2 * count <= len(widths) - widths.index(width)):
        return ()
    return count / len(widths), width == widths[0], width


def _is_padded(header: Row, dialect: Dialect) -> bool:
    unquoted = re.sub(rb'"[^"]*"', b"x", header.text).rstrip(dialect.delimiter.encode() + b" ")
    later = unquoted.split(dialect.delimiter.encode())[1:]
    return bool(later) and all(cell.startswith(b" ") for cell in later)


def _notation(options: CsvOptions, dialect: Dialect, rows: list[Row]) -> Notation:
    thousands = options.thousands
    if options.decimal or thousands in (".", ",") or dialect.delimiter == ",":
        return Notation(options.decimal or ("," if thousands == "." else "."), thousands)
    if thousands:  # beside a space or an apostrophe, neither a point nor a comma groups digits
        return Notation(None, thousands)
    table = [row.cells for row in rows[1:] if len(row.cells) == len(rows[0].cells)]
    columns = ([cell for cell in column if cell] for column in zip(*table, strict=True))
    cells = (cell for column in columns if all(map(is_number, column)) for cell in column)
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
    except UnicodeDecodeError:
        raise AmbiguousError(header, NOT_UTF8) from None
    names = [text if quoted else text.strip() for text, quoted in zip(texts, header.quoted, strict=True)]
    return formulas.unescape(pa.array(names, pa.string())).to_pylist() if options.escape_formulas else names


def unique_names(written: list[str]) -> tuple[str, ...]:
    """An empty name becomes `column3`, and a repeated one `name_2`, unless another column has that name."""
    taken, names = set(written), {}
    repeats: Counter[str] = Counter()
    for number, name in enumerate(written, 1):
        stem = unique = name or f"column{number}"
        while unique in names or (unique != name and unique in taken):
            repeats[stem] += 1
            unique = f"{stem}_{repeats[stem] + 1}"
        names[unique] = number
    return tuple(names)


def _quotes_all(header: Row, below: list[Row]) -> bool:
    needless = any(re.fullmatch(rb"[A-Za-z]\w*", cell or b"") for cell in header.cells)
    return needless and all(all(row.quoted) for row in (header, *below))
