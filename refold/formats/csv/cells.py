"""A chunk as columns. Kernels read plain ones, pyarrow regular ones, and `Dialect.rows` the rest."""

import re
from collections.abc import Mapping, Sequence
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray
from pyarrow import csv

from avpath.arrow.columns import from_mask, text_bytes
from refold.formats.csv.cutting import Chunk
from refold.formats.csv.dialect import Row, matches
from refold.formats.csv.layout import Layout
from refold.formats.csv.looks import text_of
from refold.formats.csv.numbers import without_empties
from refold.plugins.format import Unreadable

_STAND_IN = "\x1f"  # for a delimiter of several signs, which pyarrow does not take
_LONG = 32  # bytes in a cell
_STRETCH = 1 << 16  # bytes that stay in the processor's cache
_SPACES_ONLY_LINE = re.compile(rb"(?:\A|[\r\n])[ \t]+(?![^\r\n])")


class Cells(Struct, frozen=True):
    columns: dict[str, pa.Array]
    lines: NDArray[np.int64]  # where each row starts in the chunk
    unreadable: list[Unreadable]
    blank: int = 0  # rows
    is_clean: bool = False  # whether every row is surely a record
    is_marked: bool = True  # whether `formulas.unescape` may change some cell


def read_cells(chunk: Chunk, wanted: Mapping[str, pa.DataType], nulls: Sequence[str], fast: bool) -> Cells:
    """The `wanted` columns, without the blank rows. Each is text, unless a kernel is sure of its type."""
    cells = read_whole_rows(chunk, wanted, nulls, fast)
    return cells or _with_nulls(chunk, _row_by_row(chunk, list(wanted)), wanted, nulls)


def read_whole_rows(
    chunk: Chunk, wanted: Mapping[str, pa.DataType], nulls: Sequence[str], fast: bool
) -> Cells | None:
    """The same, but only if no row needs the slow reader."""
    cells = None
    if fast and chunk.piece.plain and len(chunk.layout.names) > 1:
        from refold.formats.csv.fast.reading import read_columns

        if read := read_columns(chunk, dict.fromkeys(wanted, pa.string()) if nulls else wanted):
            cells = Cells(*read[:2], [], is_clean=read[2], is_marked=read[3])
    if not cells:
        chunk.check_encoding()
        cells = _by_pyarrow(chunk, list(wanted))
    return cells and _with_nulls(chunk, cells, wanted, nulls)


def _with_nulls(chunk: Chunk, cells: Cells, wanted: Mapping[str, pa.DataType], nulls: Sequence[str]) -> Cells:
    columns = {name: cells.columns[name] for name in wanted}
    if chunk.layout.quotes_all:
        texts = (name for name in wanted if pa.types.is_string(columns[name].type))
        columns |= {name: without_empties(columns[name]) for name in texts}
    if nulls:
        spelled = pa.array(nulls, pa.string())
        columns = {
            name: pc.if_else(pc.is_in(column, spelled), None, column) for name, column in columns.items()
        }
    return replace(cells, columns=columns)


def _is_clean(chunk: Chunk, first: pa.StringArray) -> bool:
    """The kernels' quick look, for a chunk of whole rows whose `first` cells are all filled."""
    layout, text = chunk.layout, chunk.piece.padded[: chunk.piece.length]
    if layout.lead or len(layout.names) < 2:
        return False
    characters, offsets = text_bytes(first)
    lower, sizes = characters.take(offsets[:-1]) | 0x20, np.diff(offsets)
    is_suspect = np.zeros((256, _LONG + 1), bool)  # by first letter and length
    is_suspect[[sign | 0x20 for sign in b"#-=\xef"]] = True
    for cell in filter(None, layout.suspects):
        is_suspect[cell[0] | 0x20, min(len(cell), _LONG)] = True
    starts = "|".join(
        [r"# |---|===|\x{feff}", *(f"{re.escape(text_of(cell))} *$" for cell in layout.suspects)]
    )
    cells = first.filter(from_mask(is_suspect[lower, np.minimum(sizes, _LONG)]))
    if len(cells) and matches(cells, f"(?i)^ *(?:{starts})"):
        return False
    for start in range(0, len(text) if layout.figures else 0, _STRETCH):
        part = text[start : start + _STRETCH + 2] | 0x20  # the middle of "total", in any case
        if ((part[:-2] == ord("o")) & (part[1:-1] == ord("t")) & (part[2:] == ord("a"))).any():
            return False
    return True


def _by_pyarrow(chunk: Chunk, wanted: Sequence[str]) -> Cells | None:
    names = chunk.layout.names
    # pyarrow would drop a byte order mark here, and take spaces in a single column for a value.
    if not (chunk.piece.regular and chunk.piece.length and names) or chunk.text.startswith(b"\xef\xbb\xbf"):
        return None
    if len(names) == 1 and _SPACES_ONLY_LINE.search(chunk.text):
        return None
    if len(chunk.layout.dialect.delimiter) > 1 and _STAND_IN.encode() in chunk.text:
        return None
    try:
        columns = _parse(chunk, list(dict.fromkeys([names[0], *wanted])))
        first = columns[names[0]]
        if len(first) == chunk.piece.lines and not first.null_count and not pc.equal(first, "").true_count:
            return Cells(columns, np.arange(chunk.piece.lines), [], is_clean=_is_clean(chunk, first))
        return _without_blank_rows(chunk, columns if len(columns) == len(names) else _parse(chunk, names))
    except pa.ArrowInvalid:
        return None


def _parse(chunk: Chunk, wanted: Sequence[str]) -> dict[str, pa.StringArray]:
    dialect = chunk.layout.dialect
    # With no line end after it, pyarrow takes an empty last cell for a quoted one.
    text = chunk.text if chunk.text.endswith((b"\n", b"\r")) else chunk.text + b"\n"
    delimiter, has_quotes = dialect.delimiter, dialect.has_quotes(text)
    if len(delimiter) > 1:
        text, delimiter = text.replace(delimiter.encode(), _STAND_IN.encode()), _STAND_IN
    # One block: pyarrow loses the LF of a quoted CRLF that two blocks share.
    table = csv.read_csv(
        pa.py_buffer(text),
        csv.ReadOptions(column_names=chunk.layout.names, use_threads=False, block_size=len(text)),
        csv.ParseOptions(
            delimiter=delimiter,
            quote_char=dialect.quote if has_quotes else False,
            escape_char="\\" if has_quotes and dialect.backslash else False,
            newlines_in_values=True,
            ignore_empty_lines=False,
        ),
        csv.ConvertOptions(
            column_types=dict.fromkeys(wanted, pa.string()),
            include_columns=wanted,
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
            check_utf8=False,
        ),
    )
    columns = [
        column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table.columns
    ]
    if dialect.padded:
        trim = pc.ascii_trim if dialect.aligned else pc.ascii_ltrim
        columns = [without_empties(trim(column, " ")) for column in columns]
    return dict(zip(wanted, columns, strict=True))


def _without_blank_rows(chunk: Chunk, columns: dict[str, pa.StringArray]) -> Cells | None:
    name = chunk.layout.names[0]
    first, others = columns[name], [column for other, column in columns.items() if other != name]
    lines = np.arange(len(first))
    if len(first) != chunk.piece.lines:
        breaks = np.sum([_line_breaks(column) for column in columns.values()], axis=0)
        lines += np.cumsum(breaks) - breaks
    rest_empty = reduce(pc.and_, (column.is_null() for column in others), pa.repeat(True, len(first)))
    kept = pc.invert(pc.and_(rest_empty, first.is_null()))
    only_quotes = pc.and_(rest_empty, pc.equal(first, "")).fill_null(False)
    if only_quotes.true_count and b"\r" in chunk.text:
        return None
    columns[name] = pc.if_else(only_quotes, None, first)
    if not kept.false_count:
        return Cells(columns, lines, [])
    columns = {name: column.filter(kept) for name, column in columns.items()}
    return Cells(columns, lines[kept.to_numpy(zero_copy_only=False)], [], kept.false_count)


def _line_breaks(column: pa.StringArray) -> NDArray[np.int32]:
    feeds, returns, both = (
        pc.count_substring(column, end).fill_null(0).to_numpy() for end in ("\n", "\r", "\r\n")
    )
    return np.asarray(feeds + returns - both)


def _row_by_row(chunk: Chunk, wanted: Sequence[str]) -> Cells:
    layout = chunk.layout
    places = {name: index for index, name in enumerate(layout.names)}
    columns: dict[int, list[bytes | None]] = {places[name]: [] for name in wanted}
    lines, unreadable, blank = [], [], 0
    for row in layout.dialect.rows(chunk.text):
        if row.is_blank:
            blank += 1
            continue
        if reason := row.flaw or _wrong_width(row, layout):
            unreadable.append(Unreadable(row.line, reason, row.text.decode()))
            continue
        # One pair of quotes tells a record of nulls from a blank row. Before a CRLF it is empty text.
        only_quotes = row.cells[0] == b"" and row.cells.count(None) == len(row.cells) - 1
        cells = [] if only_quotes and not chunk.text.endswith(b"\r\n", 0, row.end) else row.cells
        lines.append(row.line)
        for index, column in columns.items():
            column.append(cells[index] if index < len(cells) else None)
    arrays = {layout.names[index]: pa.array(column, pa.string()) for index, column in columns.items()}
    return Cells(arrays, np.array(lines, np.int64), unreadable, blank)


def _wrong_width(row: Row, layout: Layout) -> str | None:
    """Empty cells beyond the last name may be there or not."""
    count, expected = len(row.cells), len(layout.names)
    if (layout.fills or count >= layout.named) and not any(row.cells[expected:]):
        return None
    reason = f"the row has {count} field{'s' * (count != 1)}, but the table has {expected}"
    if expected == 1:
        return f"{reason}; if {layout.dialect.delimiter!r} is plain text here, set `delimiter`"
    if count > expected:
        return f"{reason}; if it is a note, set `notes: skip`" if row.text.startswith(b"#") else reason
    as_note = ", or `notes: skip` if it is a note" if count == 1 or row.text.startswith(b"#") else ""
    return f"{reason}; set `short_rows: fill` if the rest is empty{as_note}"
