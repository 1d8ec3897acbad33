"""Text that a spreadsheet would run as a formula gets an apostrophe in front, which reading removes.

Text that already has apostrophes in front of a formula gets one more, so reading undoes writing exactly.
Reading also takes the text out of `="00123"`, with which exports keep Excel from making a number of it.
"""

import pyarrow as pa
import pyarrow.compute as pc

from avpath.arrow.columns import text_bytes

_FORMULA = r"^'*(?:[\t\r]|[ \n]*[=@+\-])"
_CONSTANT = r'^="(?:[^"]|"")*"$'
_HARMLESS = r"^'* *[+\-][[:digit:][:punct:] ]*$"


def escape(cells: pa.StringArray) -> pa.StringArray:
    if not _any_starts_with(cells, b"'\t\r \n=@+-"):
        return cells
    return pc.if_else(_is_formula(cells), pc.binary_replace_slice(cells, 0, 0, "'"), cells)


def unescape(cells: pa.StringArray) -> pa.StringArray:
    if not _any_starts_with(cells, b"'="):
        return cells
    escaped = pc.and_(pc.starts_with(cells, "'"), _is_formula(cells))
    inside = pc.replace_substring(pc.utf8_slice_codeunits(cells, 2, -1), '""', '"')
    texts = pc.if_else(pc.match_substring_regex(cells, _CONSTANT), inside, cells)
    return pc.if_else(escaped, pc.binary_replace_slice(cells, 0, 1, ""), texts)


def _is_formula(cells: pa.StringArray) -> pa.BooleanArray:
    return pc.and_not(pc.match_substring_regex(cells, _FORMULA), pc.match_substring_regex(cells, _HARMLESS))


def _any_starts_with(cells: pa.StringArray, signs: bytes) -> bool:
    """May say yes wrongly: an empty cell shows the first byte of the next."""
    characters, offsets = text_bytes(cells)
    firsts = characters.take(offsets[:-1], mode="clip").tobytes() if len(characters) else b""
    return any(sign in firsts for sign in signs)
