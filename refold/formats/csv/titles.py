"""Tells a header from the titles and notes above it, and from data."""

import re
from collections.abc import Sequence

from refold.formats.csv.dialect import Row

_NUMBER = re.compile(rb"[+-]?\d[\d.,]*")
_YEAR = re.compile(rb"(?:19|20)\d\d")
_MOST_TITLES = 12


class AmbiguousError(Exception):
    """The top of the file cannot be read without an option, or at all."""

    def __init__(self, row: Row, message: str) -> None:
        super().__init__(message)
        self.line = row.line


def is_number(cell: bytes | None) -> bool:
    return bool(cell and _NUMBER.fullmatch(cell))


def is_figure(cell: bytes | None) -> bool:
    """A number that is unlikely to name a column, as a year may."""
    return is_number(cell) and not _YEAR.fullmatch(cell or b"")


def looks_like_data(first: Row, below: Sequence[Row]) -> bool:
    return is_figure(first.cells[0]) and not first.quoted[0] and not _heads_numbers(first, below)


def header_row(rows: Sequence[Row], expected_delimiter: bool, seeks_title: bool) -> Row:
    """Among `rows`, of which the first and last are not blank."""
    if not seeks_title:
        return rows[0]
    for index, row in enumerate(rows[1:_MOST_TITLES], 1):
        if rows[index - 1].is_blank and _starts_table(rows[:index], row, rows[index + 1 :]):
            return row
    index = next((index for index, row in enumerate(rows) if not _is_note(row, rows[index + 1 :])), 0)
    if 0 < index < _MOST_TITLES:
        return _below_notes(rows[:index], rows[index], rows[index + 1 :], expected_delimiter)
    if len(rows) > 2 and None in rows[0].cells and _is_names(rows[1]) and _heads_numbers(rows[1], rows[2:]):
        raise _doubt(rows[0], rows[1])
    return rows[0]


def _starts_table(above: Sequence[Row], row: Row, below: Sequence[Row]) -> bool:
    """Whether `row`, which follows a blank one, is wider than all above it and heads rows like itself."""
    if not (_is_names(row) and _heads_rows(row, below) and max(map(_used, above)) < _used(row)):
        return False
    same_table = len(above[0].cells) == len(row.cells) and _used(above[0]) > 1
    return not same_table or _heads_numbers(row, below)


def _is_note(row: Row, below: Sequence[Row]) -> bool:
    if _used(row) <= 1:
        return True
    table = next((later for later in below if not later.is_blank and not _is_comment(later)), row)
    return _is_comment(row) and len(row.cells) != len(table.cells)


def _below_notes(notes: Sequence[Row], row: Row, below: Sequence[Row], expected_delimiter: bool) -> Row:
    """Rows of one cell are titles above `row`, or else the top of a table whose header has one name."""
    first = notes[0]
    if all(note.is_blank or _is_comment(note) for note in notes) and not is_figure(row.cells[0]):
        return row
    if not _heads_rows(row, below) or any(map(is_figure, row.cells)):
        return first
    is_phrase = b" " in (first.cells[0] or b"") and b", " not in row.text
    if _heads_numbers(row, below) or (is_phrase and (expected_delimiter or len(first.cells) > 1)):
        return row
    raise _doubt(first, row)


def _doubt(first: Row, other: Row) -> AmbiguousError:
    shown = first.text[:60].decode(errors="replace")
    return AmbiguousError(
        first,
        f"{shown!r} may be a title or the header; set `skip_rows` to the number of lines above the header, "
        f"which is 0 or {other.line} if the file starts here",
    )


def _used(row: Row) -> int:
    """The number of cells up to the last that is filled."""
    return 0 if row.is_blank else max((index + 1 for index, cell in enumerate(row.cells) if cell), default=0)


def _is_comment(row: Row) -> bool:
    return row.text.startswith(b"#")


def _is_names(row: Row) -> bool:
    """Only the first cell, above row labels, may be empty."""
    return (
        not row.flaw
        and _used(row) > 1
        and all(row.cells[1 : _used(row)])
        and not any(map(is_figure, row.cells))
    )


def _heads_rows(row: Row, below: Sequence[Row]) -> bool:
    widths = [len(later.cells) for later in below if not later.is_blank]
    return 2 * widths.count(len(row.cells)) > len(widths)


def _heads_numbers(row: Row, below: Sequence[Row]) -> bool:
    """Whether some column has only numbers below a cell of `row` that is text."""
    table = [later.cells for later in below if len(later.cells) == len(row.cells)]
    return any(
        name and not is_number(name) and any(column) and all(is_number(cell) for cell in column if cell)
        for name, *column in zip(row.cells, *table, strict=True)
    )
