"""Cells as lines of text, with quotes where a reader needs them."""

from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from avpath.arrow.columns import Mask, text_bytes
from avpath.functions.buffers import present
from refold.formats.csv import formulas
from refold.formats.csv.looks import is_amount, is_figure
from refold.formats.csv.options import CsvWriting
from refold.formats.csv.sniffing import DELIMITERS, RARE_DELIMITER

Piece: TypeAlias = bytes | pa.Buffer

_EMPTY_TEXT = '""'


def joined_lines(cells: list[pa.StringArray], delimiter: str, ends: str | pa.StringArray) -> Piece:
    """Of cells that have their quotes."""
    if all(column.null_count for column in cells):
        # Without the quotes, a record of nulls would be a blank row, which readers pass over.
        cells = [pc.if_else(pc.coalesce(*cells).is_null(), _EMPTY_TEXT, cells[0]), *cells[1:]]
    last = pc.binary_join_element_wise(cells[-1], ends, "", null_handling="replace")
    lines = pc.binary_join_element_wise(*cells[:-1], last, delimiter, null_handling="replace")
    return pa.py_buffer(text_bytes(lines)[0])


def needs_quotes(texts: pa.StringArray, delimiters: str) -> Mask:
    characters, offsets = text_bytes(texts)
    needed: Mask = offsets[1:] == offsets[:-1]
    for sign in set(f'{delimiters}"\r\n'.encode()):
        needed[np.searchsorted(offsets, np.flatnonzero(characters == sign), "right") - 1] = True
    return needed & present(texts)


def quoted(texts: pa.StringArray, needed: Mask) -> pa.StringArray:
    if not needed.any():
        return texts
    doubled = pc.replace_substring(texts.filter(needed), '"', '""')
    return pc.replace_with_mask(texts, needed, pc.binary_join_element_wise('"', doubled, '"', ""))


def header_line(options: CsvWriting, names: list[str]) -> bytes:
    cells = pa.array(names, pa.string())
    if options.escape_formulas:
        cells = formulas.escape(cells)
    misread = [
        name != name.strip()
        or name.startswith(("\ufeff", "sep="))
        or (is_amount(name.encode()) and (is_figure(name.encode()) or not name.isdigit()))
        or (len(names) == 1 and bool(RARE_DELIMITER.search(name.encode())))
        for name in names
    ]
    cells = quoted(cells, needs_quotes(cells, options.delimiter + DELIMITERS) | misread)
    return options.delimiter.join(cells.to_pylist()).encode()
