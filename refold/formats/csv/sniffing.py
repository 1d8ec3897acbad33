"""Finds a file's dialect from its first rows."""

import re
from collections import Counter
from itertools import islice

from msgspec.structs import replace

from refold.formats.csv.dialect import Dialect, Row
from refold.formats.csv.looks import is_number, is_worded_as_note
from refold.formats.csv.titles import MOST_TITLES, AmbiguousError

DELIMITERS = ",;\t|"
RARE_DELIMITER = re.compile(rb"[|:~^;@*$#!]{2,4}|<>|<\|>|[~^\x01\x1f]")
TOP_ROWS = 40
_RARE_BYTES = 2000  # how soon such a delimiter shows


def padded(dialect: Dialect) -> Dialect:
    return replace(dialect, padded=dialect.delimiter != " ")


def top_rows(text: bytes, dialect: Dialect) -> list[Row]:
    """The first rows that are not blank, and the first blank row of each gap between them."""
    rows: list[Row] = []
    for row in dialect.rows(text):
        if not row.is_blank or (rows and not rows[-1].is_blank):
            rows.append(row)
        if len(rows) == TOP_ROWS:
            break
    return rows[:-1] if rows and rows[-1].is_blank else rows


def escapes_by_backslash(text: bytes, dialect: Dialect) -> bool:
    """Whether only that reading leaves the first rows without a flaw."""
    if not dialect.quote or b"\\" + dialect.quote.encode() not in text:
        return False
    doubling, escaping = (
        any(row.flaw for row in top_rows(text, padded(replace(dialect, backslash=backslash)))[: TOP_ROWS - 1])
        for backslash in (False, True)
    )
    return doubling and not escaping


def likeliest_delimiter(text: bytes, quote: str, usual: str) -> str:
    """The one that gives the most rows the same number of cells."""
    if rare := _rare_delimiter(text, quote):
        return rare
    present = [mark for mark in DELIMITERS if mark.encode() in text]
    if present in ([], [usual]):
        return usual
    escapes = (False, True) if b'\\"' in text else (False,)
    scores = {
        mark: max(_evenness(top_rows(text, Dialect(mark, quote, True, backslash))) for backslash in escapes)
        for mark in present
    }
    best = [mark for mark, score in scores.items() if score and score == max(scores.values())]
    if len(best) > 1 and not (usual == "\t" and usual in best):
        first = top_rows(text, Dialect(best[0], quote))[0]
        raise AmbiguousError(
            first, f"both {best[0]!r} and {best[1]!r} may separate the cells; set `delimiter`"
        )
    return best[0] if len(best) == 1 else usual


def _rare_delimiter(text: bytes, quote: str) -> str | None:
    """One such as `||` or `~`, if it divides the rows alike and no usual delimiter does."""
    if not RARE_DELIMITER.search(text, 0, _RARE_BYTES):
        return None
    lines = (re.sub(rb'"[^"]*"', b"x", line[0]) for line in re.finditer(rb"[^\r\n]+", text))
    for number, line in enumerate(islice(lines, MOST_TITLES)):
        mark = min(RARE_DELIMITER.findall(line), key=len, default=None)
        cells = line.split(mark) if mark else [line]
        if not mark or not cells[0]:
            continue
        rows = [row for row in top_rows(text, Dialect(mark.decode(), quote)) if not row.is_blank]
        above, table = rows[:number], [row for row in rows[number:] if len(row.cells) == len(cells)]
        is_even = len(table) > 1 and 2 * len(table) > len(rows) - number
        # Below another line, these may be the values of one column.
        heads = not above or any(is_number(cell) for row in table for cell in row.cells)
        rivals = [sign.encode() for sign in DELIMITERS if any(sign.encode() in cell for cell in cells)]
        is_ahead = not rivals or (
            not above
            and len(table) == len(rows)
            and len(cells) > 2
            and all(len({row.text.count(sign) for row in table}) > 1 for sign in rivals)
        )
        if is_even and heads and is_ahead:
            return str(mark.decode())
    return None


def _evenness(rows: list[Row]) -> tuple[float, ...]:
    table = (row for row in rows if not (row.is_blank or (len(row.cells) == 1 and is_worded_as_note(row))))
    widths = [0 if row.flaw else len(row.cells) for row in table]
    counts = Counter(width for width in widths if width > 1)
    width, count = counts.most_common(1)[0] if counts else (0, 0)
    if not count or (width != widths[0] and 2 * count <= len(widths) - widths.index(width)):
        return ()
    return count / len(widths), width == widths[0], width


def with_padding(dialect: Dialect, header: Row, is_underlined: bool) -> Dialect:
    """Spaces around the header's names show that those around cells mean nothing."""
    unquoted = re.sub(rb'"[^"]*"', b"x", header.text).rstrip(dialect.delimiter.encode() + b" ")
    cells = unquoted.split(dialect.delimiter.encode())
    is_padded = len(cells) > 1 and all(cell.startswith(b" ") for cell in cells[1:])
    ends = [cell.endswith(b" ") for cell in cells[:-1] if cell]
    if any(ends) and (is_underlined or (is_padded and all(ends))):
        return replace(padded(dialect), aligned=True)
    return padded(dialect) if is_padded else dialect
