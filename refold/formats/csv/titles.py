"""Tells a header from the titles and notes above it, and from data."""

import re
from collections.abc import Sequence
from itertools import pairwise

from refold.formats.csv import looks
from refold.formats.csv.dialect import Row
from refold.formats.csv.looks import is_figure, is_names, is_number, used

MOST_TITLES = 12
_MAYBE_UNITS = "may hold units or more of the header; set `units_row` to skip or keep"
_DIGITS = re.compile(rb"\d+")
_WORDS = re.compile(rb"[A-Za-z\x80-\xff]+(?: [A-Za-z\x80-\xff]+)*")
_NUMBERED_NAME = re.compile(rb"\D+(?:\d\d?|(?:19|20)\d\d)\D*|\d\d?[^\d ]+(?: \D+)?|\w+?\d\d?[_.]\d\d?")
_LETTERS_THEN_DIGITS = re.compile(rb"\D+\d+")
_VALUE = re.compile(
    rb"(?i)true|false|[^@ ]+@[^@ ]+\.\w+|(?:https?://|www\.)\S+|(?=.*\d)[\da-f][\da-f:-]{11,}"
)


class AmbiguousError(Exception):
    """The top of the file cannot be read without an option, or at all."""

    def __init__(self, row: Row, message: str) -> None:
        super().__init__(message)
        self.line = row.line


def looks_like_data(first: Row, below: Sequence[Row]) -> bool:
    """Whether some cell of `first` is like those below it, and none names a column of numbers."""
    if _heads_numbers(first, below) or _counts_up(first):
        return False
    # Quotes that the next row does without mark a name.
    usual = {place for row in below[:1] for place, quoted in enumerate(row.quoted) if quoted}
    marked = [quoted and usual.isdisjoint((0, place)) for place, quoted in enumerate(first.quoted)]
    if is_figure(first.cells[0]) and not first.quoted[0]:
        return True
    columns = looks.columns_of(below, len(first.cells))
    cells = [
        (cell, column) for cell, column, mark in zip(first.cells, columns, marked, strict=True) if not mark
    ]
    if all(is_number(cell) and not is_figure(cell) for cell, _ in cells if cell):
        return False
    recurring = [column for cell, column in cells if cell and _recurs(cell, column)]
    has_kinds = any(len(set(some)) + 1 < len(some) for some in recurring)
    if len(recurring) > 1 or (has_kinds and (len(cells) > 1 or recurring[0].count(first.text) > 1)):
        return True
    return any(cell and (_is_like(cell, column) if column else is_figure(cell)) for cell, column in cells)


def _recurs(cell: bytes, column: Sequence[bytes]) -> bool:
    """One letter is a likely name, and needs more to show that it is a code such as `F`."""
    return cell in column if len(cell) > 1 else cell.isupper() and column.count(cell) > 2


def _is_like(cell: bytes, column: Sequence[bytes]) -> bool:
    if looks.is_amount(cell):
        is_year = is_number(cell) and not is_figure(cell)
        return all(looks.is_amount(value) and not (is_year and is_figure(value)) for value in column)
    if _VALUE.fullmatch(cell):
        return 2 * sum(bool(_VALUE.fullmatch(value)) for value in column) > len(column)
    if not _DIGITS.search(cell):
        return False
    if all(_DIGITS.sub(b"0", value) == _DIGITS.sub(b"0", cell) for value in column):
        return True
    if _NUMBERED_NAME.fullmatch(cell):
        return False
    # A name such as `sha256` is not as long as the values below it.
    lengths = {len(value) for value in column if _shape(value) == _shape(cell)}
    is_akin = len(cell) in lengths if _LETTERS_THEN_DIGITS.fullmatch(cell) else bool(lengths)
    return is_akin and 2 * sum(bool(_DIGITS.search(value)) for value in column) > len(column)


def _shape(cell: bytes) -> bytes:
    """`Jan 5, 2024` gives `a 0, 0`."""
    return _WORDS.sub(b"a", _DIGITS.sub(b"0", cell))


def _counts_up(row: Row) -> bool:
    """As the header `,0,1` or `shop,1,2,3` does."""
    later = [cell or b"" for cell in row.cells[1:]]
    if is_number(row.cells[0]) or len(later) < (3 if row.cells[0] else 1):
        return False
    return all(cell.isdigit() and len(cell) < 5 for cell in later) and all(
        int(after) == int(before) + 1 for before, after in pairwise(later)
    )


def underlines(row: Row, header: Row) -> bool:
    """Whether `row` is a rule, or has dashes as long as each name."""
    pairs = zip(row.cells, header.cells, strict=False)
    is_dashes = all(
        set(cell or b"") == set(b"-") and len(cell or b"") >= len(name or b"") for cell, name in pairs
    )
    return looks.is_rule(row) or (is_dashes and len(row.cells) == len(header.cells) > 1 and b"--" in row.text)


def units_rows(below: Sequence[Row], settled: bool) -> Sequence[Row]:
    """Those of the rows below the header that belong to it. Doubt stops the run, unless it is `settled`."""
    if not below or (not settled and any(map(looks.is_amount, below[0].cells))):
        return []
    count = next((count for count in (3, 2, 1) if _head_digits(below[:count], below[count:])), 0)
    if settled or (count < 2 and _is_units(below[0], below[1:])):
        return below[: count or 1]
    if count:
        raise AmbiguousError(below[0], f"{looks.shown(below[0])} {_MAYBE_UNITS}")
    return []


def _head_digits(rows: Sequence[Row], below: Sequence[Row]) -> bool:
    """Whether each row has different words above the columns, two or more, whose values start with digits."""
    columns = enumerate(looks.columns_of(below, len(rows[0].cells)))
    places = {place for place, cells in columns if len(cells) > 1 and all(map(_DIGITS.match, cells))}
    heads = ({cell for place, cell in enumerate(row.cells) if place in places} for row in rows)
    return len(places) > 1 and all(
        sum(looks.is_word(cell) and not _DIGITS.match(cell or b"") for cell in cells) == len(places)
        for cells in heads
    )


def _is_units(row: Row, below: Sequence[Row]) -> bool:
    """Whether `row`, which follows the header, has units where the columns below it have numbers."""
    figures = looks.figure_columns(below, len(row.cells))
    if (
        not row.cells[0]
        and any(row.cells[index] for index in figures)
        and all(cell == b"-" or looks.is_unit(cell) for cell in row.cells if cell)
    ):
        return True
    heads = [row.cells[index] for index in figures if not looks.is_missing(row.cells[index])]
    if not heads:
        return False
    units = [cell for cell in heads if looks.is_unit(cell)]
    others = [cell for index, cell in enumerate(row.cells) if index not in figures and looks.is_word(cell)]
    is_marked = any(looks.text_of(cell)[0] in "[(" for cell in units)
    is_labelled = looks.text_of(row.cells[0]).lower().strip("#:[]() ") in ("unit", "units")
    if is_labelled or (units == heads and all(map(looks.is_unit, others)) and (is_marked or len(units) > 1)):
        return True
    is_alone = len(row.cells) > 1 and not others and len(heads) < len(row.cells)
    if (units and len(row.cells) > 1) or len(set(heads)) > 1 or is_alone:
        raise AmbiguousError(row, f"{looks.shown(row)} {_MAYBE_UNITS}")
    return False


def header_row(rows: Sequence[Row], expected_delimiter: bool, seeks_title: bool) -> Row:
    """Among `rows`, of which the first and last are not blank."""
    if not seeks_title:
        return rows[0]
    for index, row in enumerate(rows[1:MOST_TITLES], 1):
        if rows[index - 1].is_blank and _starts_table(rows[:index], row, rows[index + 1 :]):
            if _is_table(rows[:index], row):
                raise AmbiguousError(
                    row,
                    f"{looks.shown(row)} seems to start a second table; to read it, set `skip_rows` to the "
                    "number of lines above it, and to read the first, set `last_line` to its last line",
                )
            return row
    index = next((index for index, row in enumerate(rows) if not _is_note(row, rows[index + 1 :])), 0)
    if 0 < index < MOST_TITLES:
        return _below_notes(rows[:index], rows[index], rows[index + 1 :], expected_delimiter)
    if len(rows) > 2 and None in rows[0].cells and is_names(rows[1]) and _heads_numbers(rows[1], rows[2:]):
        raise _doubt(rows[0], rows[1])
    return rows[0]


def _starts_table(above: Sequence[Row], row: Row, below: Sequence[Row]) -> bool:
    """Whether `row`, which follows a blank one, is wider than all above it and heads rows like itself."""
    if not (is_names(row) and _heads_rows(row, below) and max(map(used, above)) < used(row)):
        return False
    same_table = len(above[0].cells) == len(row.cells) and used(above[0]) > 1
    return not same_table or _heads_numbers(row, below)


def _is_table(above: Sequence[Row], header: Row) -> bool:
    """Whether the rows above a header look like data, and not like titles or `Label:,value` pairs."""
    rows = [row for row in above if not (row.is_blank or _is_comment(row) or row.cells[0] is None)]
    for first, second in pairwise(row for row in rows if not looks.text_of(row.cells[0]).endswith(":")):
        if used(first) == 1 == used(second):
            if is_figure(second.cells[0]) or first.cells[0] in header.cells:
                return True
        elif used(first) > 1 and used(second) > 1 and len(first.cells) == len(second.cells):
            return True
    return False


def _is_note(row: Row, below: Sequence[Row]) -> bool:
    if used(row) <= 1:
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
    return AmbiguousError(
        first,
        f"{looks.shown(first)} may be a title or the header; set `skip_rows` to the number of lines "
        f"above the header, which is 0 or {other.line} if the file starts here",
    )


def _is_comment(row: Row) -> bool:
    return row.text.startswith(b"#") or looks.is_rule(row)


def _heads_rows(row: Row, below: Sequence[Row]) -> bool:
    widths = [len(later.cells) for later in below if not (later.is_blank or looks.is_worded_as_note(later))]
    return 2 * widths.count(len(row.cells)) > len(widths)


def _heads_numbers(row: Row, below: Sequence[Row]) -> bool:
    """Whether some column has only numbers below a cell of `row` that is text."""
    figures = looks.figure_columns(
        [later for later in below[:MOST_TITLES] if later.cells != row.cells], len(row.cells)
    )
    return any(looks.is_word(row.cells[index]) for index in figures)
