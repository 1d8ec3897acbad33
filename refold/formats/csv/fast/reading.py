"""The fast lane for reading: a plain chunk's cells as Arrow arrays."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from avpath.kernels.machine import BLOCK, Bytes
from refold.formats.csv.cutting import Chunk
from refold.formats.csv.fast import aside_kernel, cut_kernel, read_kernel
from refold.formats.csv.fast.cut_kernel import FEED
from refold.formats.csv.fast.number_kernel import BAND, DECIMAL, DOUBLE, LONG, TEXT, UNUSUAL, WORDS_BYTES
from refold.formats.csv.fast.read_kernel import COLUMN
from refold.formats.csv.layout import LABEL_COLUMNS, Layout
from refold.formats.csv.numbers import Notation
from refold.formats.scanning.scratch import scratch

_VALUE_BYTES = np.array([4, 8, 8, 16])  # by kind
_NO_POINT = 0xFF  # which UTF-8 lacks
_LONG_DIGITS = 19
_UNFILLED = (0,) * 6  # the fields of a `COLUMN` from `validity` on


def read_columns(
    chunk: Chunk, wanted: Mapping[str, pa.DataType]
) -> tuple[dict[str, pa.Array], NDArray[np.int64], bool, bool] | None:
    """The columns, each row's line, and `is_clean` and `is_marked` as in `Cells`.

    A column has its `wanted` type if that is sure, and is else text.
    """
    layout, text, length = chunk.layout, chunk.piece.padded, chunk.piece.length
    size = length + int(text[length - 1] != FEED)
    width, quote = len(layout.names), cut_kernel.quote_code(layout.dialect.quote)
    marks = scratch.area("marks", 4 * (size + BLOCK))
    rows = cut_kernel.mark_cells(text, size, ord(layout.dialect.delimiter), quote, width, marks)
    if not rows:
        return None
    is_clean = not _has_suspect(layout, text, marks, rows, quote)
    point, sizes = _point(layout.notation), _column_sizes(marks.view(np.int32), rows, width)
    places = {name: place for place, name in enumerate(layout.names)}
    columns: dict[str, pa.Array] = {}
    is_marked = False
    while wanted:
        table = np.array([_entry(places[name], kind) for name, kind in wanted.items()], COLUMN)
        arena = _arena(table, rows, sizes)
        read_kernel.fill(
            text,
            marks,
            rows,
            width,
            quote,
            point,
            table,
            np.frombuffer(arena, np.uint8),
            scratch.area("words", WORDS_BYTES),
        )
        for (name, kind), entry in zip(wanted.items(), table.tolist(), strict=True):
            if entry[1] != UNUSUAL:
                columns[name] = _array(entry, rows, kind, arena)
        is_marked |= bool(table["is_marked"].any())
        wanted = {name: pa.string() for name in wanted if name not in columns}
    lines = np.arange(rows)
    if rows < chunk.piece.lines:
        lines = np.searchsorted(chunk.line_starts, marks.view(np.int32)[: rows * width : width] + 1)
    return columns, lines, is_clean, is_marked


def _has_suspect(layout: Layout, text: Bytes, marks: Bytes, rows: int, quote: int) -> bool:
    keys, width = np.array(layout.suspects, "S8").view(np.int64) | aside_kernel.LOWER_CASE, len(layout.names)
    sieve = np.zeros(aside_kernel.SIEVE_BYTES, np.uint8)
    return aside_kernel.has_opener(
        text, marks, rows, width, quote, layout.lead, keys.view(np.uint8), sieve
    ) or (
        bool(layout.figures) and aside_kernel.has_total(text, marks, rows, width, min(width, LABEL_COLUMNS))
    )


def _column_sizes(marks: NDArray[np.int32], rows: int, width: int) -> NDArray[np.int32]:
    """The bytes of each column's cells. The sums of the marks overflow, but their differences do not."""
    # numpy adds up long rows far quicker than short ones.
    whole = rows // BAND * BAND * width
    bands = marks[:whole].reshape(-1, BAND * width).sum(axis=0, dtype=np.int32)
    starts = np.append(bands, marks[whole : rows * width]).reshape(-1, width).sum(axis=0, dtype=np.int32)
    return np.asarray(np.diff(starts, append=starts[:1] + marks[rows * width] + 1) - rows)


def _point(notation: Notation) -> int:
    mark = notation.decimal or "."
    return _NO_POINT if mark in notation.doubted or mark == notation.thousands else ord(mark)


def _entry(place: int, kind: pa.DataType) -> tuple[int, ...]:
    if pa.types.is_decimal128(kind) and kind.scale:
        return place, DECIMAL, kind.scale, kind.precision - kind.scale, *_UNFILLED
    code = LONG if pa.types.is_int64(kind) else DOUBLE if pa.types.is_float64(kind) else TEXT
    return place, code, 0, _LONG_DIGITS, *_UNFILLED


def _arena(table: NDArray[np.void], rows: int, text_sizes: NDArray[np.int32]) -> pa.Buffer:
    """Gives the columns' buffers their places."""
    characters = np.where(table["kind"] == TEXT, text_sizes[table["place"]] + BLOCK, 0)
    sizes = np.broadcast_arrays(rows // 8 + 8, (rows + 1) * _VALUE_BYTES[table["kind"]], characters)
    edges = np.append(0, (np.stack(sizes, axis=1) + 63 & -64).cumsum())
    for part, name in enumerate(("validity", "values", "characters")):
        table[name] = edges[part:-1:3]
    return pa.allocate_buffer(int(edges[-1]))


def _array(entry: tuple[Any, ...], rows: int, kind: pa.DataType, arena: pa.Buffer) -> pa.Array:
    _, code, _, _, validity, values, characters, size, present, _ = entry
    buffers = [None if present == rows else arena[validity:values], arena[values:characters]]
    if code == TEXT:
        buffers.append(arena.slice(characters, size))
    return pa.Array.from_buffers(pa.string() if code == TEXT else kind, rows, buffers, rows - present)
