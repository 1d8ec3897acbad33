"""Tells rows of totals from records that are called Total, by adding up the whole file."""

import re
from collections.abc import Iterable, Iterator
from itertools import filterfalse, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct
from msgspec.structs import astuple
from numpy.typing import NDArray

from avpath.arrow.columns import Mask, to_mask
from avpath.functions.spellings import to_numerals
from refold.errors import RunError
from refold.formats.csv import looks
from refold.formats.csv.cells import Cells
from refold.formats.csv.cutting import TAIL_BYTES, Chunk
from refold.formats.csv.dialect import Row, spelled
from refold.formats.csv.layout import LABEL_COLUMNS, SUM_WORDS, Layout
from refold.plugins.format import File

TOTALS = "totals rows"
_TOTAL = r"(?:sub|grand)?tota(?:ls?|al|le|ux)"
_ONLY = r"(?i)^\W*(?:{})\W*$"
_SUMS = "|".join(SUM_WORDS)
_AVERAGE = "average|mean"
_MOST_COLUMNS = 12
_MOST_LAST_ROWS = 12


class _Suspects(Struct, frozen=True):
    """The rows that have a label such as Total, or no label. The last three have a column for each figure."""

    offset: NDArray[np.int64]
    line: NDArray[np.int64]
    label: NDArray[np.object_]
    records_above: NDArray[np.int64]
    is_bare: Mask  # no text but the label
    has_gap: Mask
    values: NDArray[np.float64]
    sums: NDArray[np.float64]  # of the records above
    largest: NDArray[np.float64]


def may_have_totals(chunk: Chunk) -> bool:
    return ends_oddly(chunk) or (bool(chunk.layout.figures) and chunk.has_line(labelled_line(chunk.layout)))


def labelled_line(layout: Layout) -> str:
    signs = spelled(layout.dialect.delimiter)
    cell = rf'(?:"[^"]*"|[^\r\n{signs}]*)'
    label = rf'(?:[^\w\r\n]*{_TOTAL}\b|(?:"[^"]*|[^\r\n{signs}]*)\b{_TOTAL}[^\w\r\n]*(?:[\r\n{signs}]|$))'
    sums = rf"[\"'{signs}]*(?:{_SUMS})[\"']?{signs}"
    return rf"(?:{cell}{signs}){{0,{LABEL_COLUMNS - 1}}}{label}|{sums}"


def ends_oddly(chunk: Chunk) -> bool:
    """Whether the file's last row may sum up the others, by its label or by its figures."""
    layout, rows = chunk.layout, _last_rows(chunk)
    if (last := next(rows, None)) is None:
        return False
    words = [looks.text_of(cell) for cell in last.cells if looks.is_word(cell)]
    if words and re.match(_ONLY.format(f"{_TOTAL}|{_SUMS}|{_AVERAGE}"), words[0]):
        return True
    if not layout.figures or len(words) > 1 or (words and not re.fullmatch(r"\D{3,}", words[0])):
        return False
    if not words:
        return 0 not in layout.figures and looks.is_missing(last.cells[0])
    if _counts(layout, last):
        return True
    # Only a row that outweighs those just above is worth adding up the file. Two may add up by chance.
    table = np.array([[_rough(row.cells[place]) for place in layout.figures] for row in (last, *rows)])
    own, above = table[0], table[1:]
    is_large = (abs(own) >= abs(above).sum(axis=0)) | np.isclose(own, above.sum(axis=0))
    is_telling = (own != 0) & (np.count_nonzero(above, axis=0) > 2)
    return bool(0 < np.count_nonzero(own) <= 2 * np.count_nonzero(is_large & is_telling))


def _last_rows(chunk: Chunk) -> Iterator[Row]:
    """The whole rows at the end of the file, from the last one up."""
    layout = chunk.layout
    lines = chunk.tail.splitlines()[chunk.piece.length > TAIL_BYTES :] if chunk.ends_file else []
    rows = (row for line in reversed(lines) for row in layout.dialect.rows(line))
    whole = (row for row in rows if len(row.cells) == len(layout.names) > 1 and not row.is_blank)
    return islice(filterfalse(looks.is_worded_as_note, whole), _MOST_LAST_ROWS)


def _counts(layout: Layout, row: Row) -> list[int]:
    """The numbers that stand where other rows have text, in a row with gaps, as a trailer's count does."""
    cells = (cell for place, cell in enumerate(row.cells) if cell and place not in layout.figures)
    return [] if all(row.cells) else [int(cell) for cell in cells if cell.isdigit() and len(cell) < 19]


def _rough(cell: bytes | None) -> float:
    """Enough to compare sizes, and far quicker than `_amounts` on a few cells."""
    parts = re.fullmatch(rb"(.*?)(?:[.,](\d\d?|\d{4,}))?\D*", cell or b"", re.DOTALL)
    assert parts
    sign = -1 if re.search(rb"[-(]", parts[0]) else 1
    return sign * float(re.sub(rb"\D", b"", parts[1])[:30] + b"." + (parts[2] or b"0"))


def needed_columns(layout: Layout) -> list[str]:
    places = {*range(min(len(layout.names), _MOST_COLUMNS)), *layout.figures[:_MOST_COLUMNS]}
    return [layout.names[place] for place in sorted(places)]


def find_totals(file: File, parts: Iterable[tuple[Chunk, Cells]], settled: bool) -> NDArray[np.int64]:
    """The offsets of the rows of totals. A row in doubt stops the run, or is one if that is `settled`."""
    found: list[_Suspects] = []
    counts: list[int] = []
    records, sums, largest = 0, np.zeros(1), np.zeros(1)
    for chunk, cells in parts:
        if not len(cells.lines):
            continue
        values, labels, texts = _read(chunk.layout, cells)
        is_suspect = to_mask(labels.is_valid())
        if ends_oddly(chunk):
            is_suspect[-1], counts = True, _counts(chunk.layout, next(_last_rows(chunk)))
        rows = np.flatnonzero(is_suspect)
        counted = np.where(is_suspect[:, None], 0, np.nan_to_num(values))
        running, peaks = sums + counted.cumsum(axis=0), np.maximum(largest, np.maximum.accumulate(counted))
        above = records + np.cumsum(~is_suspect)
        lines = cells.lines[rows]
        gaps = [to_mask(column.take(rows).is_null()) for column in cells.columns.values()]
        found.append(
            _Suspects(
                chunk.offset + chunk.line_starts[lines],
                (chunk.first_line or 0) + lines + 1,
                labels.take(rows).fill_null("").to_numpy(zero_copy_only=False),
                above[rows],
                texts[rows] <= 1,
                np.any(gaps, axis=0),
                values[rows],
                running[rows],
                peaks[rows],
            )
        )
        records, sums, largest = int(above[-1]), running[-1], peaks[-1]
    if not any(len(part.line) for part in found):
        return np.zeros(0, np.int64)
    suspects = _Suspects(*map(np.concatenate, zip(*map(astuple, found), strict=True)))
    certain, doubtful, named = _judge(suspects, records, sums)
    doubtful[-1] |= not certain[-1] and any(0 <= count - records <= 2 for count in counts)
    if not settled and doubtful.any():
        first = doubtful.argmax()
        label = f"the row {suspects.label[first]!r}" if suspects.label[first] else "the last row"
        raise RunError(
            f"{file}, line {suspects.line[first]}: {label} may be a total of other rows, or a record; "
            "set `totals_rows` to skip or keep"
        )
    return suspects.offset[certain | doubtful | (named & settled)]


def _read(layout: Layout, cells: Cells) -> tuple[NDArray[np.float64], pa.StringArray, NDArray[np.int64]]:
    """Each row's figures, its label if that suggests a total, and how many of its cells are text."""
    figures = layout.figures[:_MOST_COLUMNS]
    values = {place: _amounts(cells.columns[layout.names[place]], layout) for place in figures}
    labels, texts = pa.nulls(len(cells.lines), pa.string()), np.zeros(len(cells.lines), np.int64)
    for place, name in enumerate(layout.names[:_MOST_COLUMNS]):
        column = cells.columns[name]
        is_text = to_mask(pc.not_equal(column, ""))
        is_count = to_mask(pc.ascii_is_decimal(column))
        texts += is_text & (np.isnan(values[place]) if place in values else ~is_count)
        if place < LABEL_COLUMNS:
            others = f"|^(?:{_SUMS}|{_AVERAGE})$" if place == layout.lead else ""
            is_label = pc.match_substring_regex(column, rf"(?i)^\W*{_TOTAL}\b|\b{_TOTAL}\W*${others}")
            labels = pc.coalesce(labels, pc.if_else(is_label, column, None))
    # Figures to the left of a label, such as an id or a year, say what the row is about.
    for place in figures:
        for name in layout.names[place + 1 : LABEL_COLUMNS]:
            is_key = to_mask(pc.equal(cells.columns[name], labels)) & ~np.isnan(values[place])
            values[place] = np.where(is_key, np.nan, values[place])
            texts += is_key
    return np.column_stack(list(values.values()) or [np.full(len(texts), np.nan)]), labels, texts


def _amounts(cells: pa.StringArray, layout: Layout) -> NDArray[np.float64]:
    """NaN for what is no number."""
    numerals = to_numerals(cells, layout.notation.decimal or ".")
    return np.asarray(numerals.cast(pa.float64()).to_numpy(zero_copy_only=False))


def _judge(rows: _Suspects, records: int, sums: NDArray[np.float64]) -> tuple[Mask, Mask, Mask]:
    """Which are totals for certain, which may be, and which have no text but a plain label."""

    def labelled(pattern: str) -> Mask:
        return to_mask(pc.match_substring_regex(pa.array(rows.label, pa.string()), pattern))

    is_explicit = labelled(r"(?i)^\W*(?:sub|grand|sous)[- ]?total|\bsub-?totals?\W*$")
    is_plain = labelled(_ONLY.format(f"{_TOTAL}|{_SUMS}"))
    is_average = labelled(_ONLY.format(_AVERAGE))
    is_last = rows.records_above == records
    above, below = _adds_up(rows, sums)
    is_sum = (above | below) & ~is_average
    # Where most such rows add up to nothing, one that does is a coincidence.
    is_custom = 2 * is_sum.sum() >= len(is_sum)
    is_series = is_sum.all() and len(is_sum) > 1 and bool(is_last[-1]) and rows.is_bare[-1]
    is_closing = is_last & rows.is_bare & (rows.records_above > 1) & (rows.label != "")
    certain = above & ~is_average & (is_explicit | is_closing | (is_series & (rows.is_bare | rows.has_gap)))
    # A figure that is near those of the records, and well short of their sum, is a record's.
    bound = np.maximum(rows.largest, np.minimum(0.9 * rows.sums, 1.5 * rows.largest))
    is_large = (rows.values > bound).any(axis=1) | np.isnan(rows.values).all(axis=1)
    is_mean = np.isclose(rows.values, sums / max(records, 1), rtol=0.01, atol=0.05).any(axis=1)
    is_named = (is_plain | labelled(rf"(?i)^\W*{_TOTAL} ?(?:[:(]|for |of )")) & rows.is_bare
    doubtful = (
        is_explicit
        | (is_sum & (is_custom | is_last) & (rows.is_bare | is_plain))
        | (is_named & is_large & (is_last | rows.has_gap) & (rows.records_above > 0))
        | (is_average & is_last & (is_mean | is_sum.any()))
    )
    return certain, doubtful & ~certain, is_named


def _adds_up(rows: _Suspects, sums: NDArray[np.float64]) -> tuple[Mask, Mask]:
    """Whether half of a row's figures are the sums of the rows just above it, or of those below."""
    edges = np.vstack([np.zeros_like(sums), rows.sums, sums])
    # A total straight below another closes a group of groups.
    closes = np.diff(rows.records_above, prepend=-1) == 0
    outer = np.append(0, np.maximum.accumulate(np.where(closes, np.arange(len(closes)) + 1, 0))[:-1])
    own = np.nan_to_num(rows.values)
    telling = own != 0

    def equals(*stretches: NDArray[np.float64]) -> Mask:
        same = [np.isclose(rows.values, stretch, rtol=1e-9, atol=1e-6) & telling for stretch in stretches]
        most = np.max([columns.sum(axis=1) for columns in same], axis=0)
        return np.asarray((most > 0) & (2 * most >= telling.sum(axis=1)))

    with_namesakes = rows.sums + own.cumsum(axis=0) - own
    return (
        equals(rows.sums, rows.sums - edges[:-2], rows.sums - edges[outer], with_namesakes),
        equals(edges[2:] - rows.sums, sums - rows.sums),
    )
