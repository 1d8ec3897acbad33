"""A file's text, cut into chunks of whole records."""

import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from heapq import merge
from itertools import pairwise

import numpy as np
import pyarrow as pa
from msgspec import Struct
from numpy.typing import NDArray

from avpath.arrow.columns import all_ascii, is_utf8
from avpath.kernels import BreakEven
from refold.base.limits import MAX_RECORD_BYTES
from refold.errors import RunError
from refold.formats.csv.dialect import LINE_END, UNCLOSED, Dialect, count_line_ends, count_lines, matches
from refold.formats.csv.layout import Layout, NotUtf8Error
from refold.formats.csv.sniffing import TOP_ROWS
from refold.formats.text import TextStream
from refold.formats.window import NEWLINE, NOT_UTF8, Bytes, Window
from refold.plugins.format import File

TAIL_BYTES = 1 << 10  # a file's last chunk has at least these, so that it has the whole footer
_SHORT_BYTES = 1 << 11  # RE2 takes longer to compile a pattern than `re` to search these
_TOP_BYTES = 1 << 14
_break_even = BreakEven(4 << 20, least_at_once=32 << 10)


class Piece(Struct, frozen=True):
    """Whole records, the first `length` bytes of `padded`. An LF follows if they do not end in one."""

    padded: Bytes
    length: int
    lines: int
    regular: bool  # see `Dialect.is_regular`
    plain: bool  # whether the kernels can read it
    is_last: bool


class Chunk(Struct, frozen=True, dict=True):
    file: File
    layout: Layout
    piece: Piece
    lines_above: int  # those of the header, which count as part of a file's first chunk
    first_line: int | None  # from 0; None in a split that starts inside the file
    size: int
    offset: int  # in the file's text
    ends_file: bool
    passed_over: Mapping[str, int]  # the lines around it that are no part of the table
    follows_gap: bool = False  # whether the line before it is blank

    @cached_property
    def text(self) -> bytes:
        return self.piece.padded[: self.piece.length].tobytes()

    @cached_property
    def tail(self) -> bytes:
        return self.piece.padded[max(self.piece.length - TAIL_BYTES, 0) : self.piece.length].tobytes()

    @cached_property
    def line_starts(self) -> NDArray[np.int64]:
        codes = self.piece.padded[: self.piece.length + 1]
        ends = codes == NEWLINE
        if not self.piece.plain:
            ends[:-1] |= (codes[:-1] == ord("\r")) & ~ends[1:]
        return np.append(0, np.flatnonzero(ends) + 1)

    @cached_property
    def searchable(self) -> bytes:
        """The text with an LF after each line, for patterns."""
        return self.text if b"\n" in self.text else self.text.replace(b"\r", b"\n")

    def has_line(self, start: str) -> bool:
        """Whether a line starts with the pattern, in any letter case."""
        pattern = f"(?im)^(?:{start})"
        if self.piece.length < _SHORT_BYTES:
            return bool(re.search(pattern.encode(), self.searchable))
        offsets = pa.py_buffer(np.array([0, len(self.searchable)], np.int64))
        whole = pa.Array.from_buffers(pa.large_binary(), 1, [None, offsets, pa.py_buffer(self.searchable)])
        return matches(whole, pattern)

    def check_encoding(self) -> None:
        data = self.piece.padded[: self.piece.length]
        if not (all_ascii(data) or is_utf8(data)):
            valid = re.split("[\udc80-\udcff]", self.text.decode(errors="surrogateescape"), maxsplit=1)[0]
            raise NotUtf8Error(str(self.refusal(len(valid.encode()), NOT_UTF8)))

    def refusal(self, start: int, message: str) -> RunError:
        """About the row at `start`."""
        if self.first_line is None:
            return RunError(f"{self.file}, byte {self.offset + start}: {message}")
        return RunError(
            f"{self.file}, line {self.first_line + count_line_ends(self.text[:start]) + 1}: {message}"
        )

    @property
    def ends_inside_quotes(self) -> bool:
        dialect = self.layout.dialect
        rest = () if self.piece.regular else dialect.rows(self.text, dialect.whole_records(self.text))
        return any(row.flaw == UNCLOSED for row in rest)


def open_window(file: File, stream: TextStream, size: int = 0) -> Window:
    window = Window(file, stream, size or _TOP_BYTES, "perhaps a quote is never closed")
    window.at = 0  # a BOM is for the layout to pass over
    return window


def read_top(window: Window, skipped_lines: int) -> bytes:
    """Whole lines, enough to find the layout from."""
    while not window.exhausted:
        text = window.head(window.end)
        text = text[: _last_line_end(text)]
        filled = sum(bool(line.strip(b",;\t| ")) for line in text.splitlines()[skipped_lines:])
        if filled > TOP_ROWS or (filled and window.end > MAX_RECORD_BYTES // 16):
            return text
        window.refill()
    return window.head(window.end)


def whole_records(window: Window, dialect: Dialect, size: int, limit: int | None) -> Iterator[Piece]:
    """The window's text in pieces of about `size` bytes, up to `limit` bytes into its stream."""
    window.capacity = wanted = size
    while True:
        if window.end - window.at < wanted and not window.exhausted:
            window.refill()
        text, end = window.text[window.at :], min(window.end - window.at, wanted)
        is_last = window.exhausted and window.at + end == window.end
        if is_last:
            text[end] = NEWLINE
        if limit is not None and (left := limit - window.start - window.at) <= end:
            end, is_last = left, True
        stop = end if is_last else max(end - TAIL_BYTES, 0)
        piece = _cut_by_kernel(dialect, text, stop, is_last) or _cut(dialect, text, stop, is_last)
        window.at += piece.length
        if piece.length or is_last:
            yield piece
        if is_last:
            return
        wanted = size if piece.length else 2 * wanted  # doubles while a record goes on, to stay linear


def piece_of(dialect: Dialect, records: bytes) -> Piece:
    return _cut(dialect, np.frombuffer(records + b"\n", np.uint8), len(records), is_last=True)


def _cut_by_kernel(dialect: Dialect, text: Bytes, end: int, is_last: bool) -> Piece | None:
    is_usual = len(dialect.delimiter) == 1 and not (dialect.padded or dialect.backslash)
    if not (is_usual and end and _break_even.is_reached(end)):
        return None
    from refold.formats.csv.fast.cut_kernel import find_end, quote_code

    size, lines = end + int(is_last and text[end - 1] != NEWLINE), np.zeros(1, np.int64)
    length = find_end(text, size, ord(dialect.delimiter), quote_code(dialect.quote), lines.view(np.uint8))
    if length <= 0 or (is_last and length < size):
        return None
    return Piece(text, min(length, end), int(lines[0]), True, True, is_last)


def _cut(dialect: Dialect, text: Bytes, end: int, is_last: bool) -> Piece:
    records = text[:end].tobytes()
    records = records if is_last else records[: _last_line_end(records)]
    if not (regular := dialect.is_regular(records)) and not is_last:
        records = records[: dialect.whole_records(records)]
        regular = dialect.is_regular(records)
    return Piece(text, len(records), count_lines(records), regular, False, is_last)


def record_start(dialect: Dialect, text: bytes) -> int | None:
    """Where a record starts in `text`, which is taken from the middle of a file.

    Its first line end may be inside quotes or not. The two readings soon meet at the end of a record. If no
    quote closes the second one, the first is taken, and the split before this one finds out if that is wrong.
    """
    stop, quote = _last_line_end(text), dialect.quote.encode()
    if not (first := LINE_END.search(text, 0, stop)):
        return None
    start = first.end()
    if not dialect.has_quotes(text[start:].replace(quote * 2, b"")):
        return start
    outside = (row.end for row in dialect.rows(text[start:stop]) if row.flaw != UNCLOSED)
    inside = (row.end - 1 for row in dialect.rows(quote + text[start:stop]) if row.flaw != UNCLOSED)
    return next((start + end for end, other in pairwise(merge(outside, inside)) if end == other), None)


def _last_line_end(text: bytes) -> int:
    """A CR at the very end does not count, because an LF may follow it."""
    after_feed = text.rfind(b"\n") + 1
    return max(after_feed, text.rfind(b"\r", after_feed, len(text) - 1) + 1)
