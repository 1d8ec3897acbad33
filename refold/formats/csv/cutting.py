"""A file's text, cut into chunks of whole records."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from heapq import merge
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from avpath.kernels import Patience
from refold.errors import RunError
from refold.formats.csv.dialect import LINE_END, UNCLOSED, Dialect, count_line_ends
from refold.formats.csv.layout import TOP_ROWS, Layout
from refold.formats.text import TextStream
from refold.limits import MAX_RECORD_BYTES
from refold.storage.location import File

_TOP_BYTES = 1 << 14
_PADDING = 128  # lets the kernels load whole blocks
_FEED = ord("\n")
_patience = Patience(4 << 20, least_at_once=32 << 10)


class Piece(NamedTuple):
    """Whole records, the first `length` bytes of `padded`. An LF follows if they do not end in one."""

    padded: NDArray[np.uint8]
    length: int
    lines: int
    regular: bool  # see `Dialect.is_regular`
    plain: bool  # whether the kernels can read it
    unused: int  # how much was read past it


@dataclass(frozen=True)
class Chunk:
    file: File
    layout: Layout
    piece: Piece
    lines_above: int  # those of the header, which count as part of a file's first chunk
    first_line: int | None  # from 0; None in a split that starts inside the file
    size: int

    @cached_property
    def text(self) -> bytes:
        return self.piece.padded[: self.piece.length].tobytes()

    @property
    def ends_inside_quotes(self) -> bool:
        return not self.piece.regular and self.layout.dialect.ends_inside_quotes(self.text)


def read(stream: TextStream, size: int) -> memoryview:
    """Fewer bytes than `size` only at the end of the text."""
    buffer = np.empty(size, np.uint8).data
    return buffer[: stream.fill(buffer)]


def read_top(file: File, stream: TextStream, skipped_lines: int) -> tuple[bytes, bytes]:
    """Whole lines, enough to find the layout from, and whatever was read beyond them."""
    text = b""
    while more := read(stream, max(len(text), _TOP_BYTES)):
        text += more
        end = _last_line_end(text)
        filled = sum(bool(line.strip(b",;\t| ")) for line in text[:end].splitlines()[skipped_lines:])
        if filled > TOP_ROWS or (filled and len(text) > MAX_RECORD_BYTES // 16):
            return text[:end], text[end:]
        if len(text) > MAX_RECORD_BYTES:
            raise _too_long(file)
    return text, b""


def whole_records(
    file: File, dialect: Dialect, start: bytes, fill: Callable[[memoryview], int], size: int
) -> Iterator[Piece]:
    """`start` and what follows, in pieces of about `size` bytes."""
    rest = np.frombuffer(start, np.uint8)
    while True:
        wanted = max(size - len(rest), len(rest))  # doubles while a record goes on, to keep the time linear
        wanted = min(wanted, max(MAX_RECORD_BYTES - len(rest), 0) + 1)
        text = np.frombuffer(pa.allocate_buffer(len(rest) + wanted + _PADDING), np.uint8)
        text[: len(rest)] = rest
        end = len(rest) + fill(text.data[len(rest) : len(rest) + wanted])
        is_last = end < len(rest) + wanted
        text = text[: end + _PADDING]
        text[end], text[end + 1 :] = _FEED, 0
        piece = _cut_by_kernel(dialect, text, end, is_last) or _cut(dialect, text, end, is_last)
        if piece.length or is_last:
            yield piece
        elif end > MAX_RECORD_BYTES:
            raise _too_long(file)
        if is_last:
            return
        rest = text[piece.length : end]


def _cut_by_kernel(dialect: Dialect, text: NDArray[np.uint8], end: int, is_last: bool) -> Piece | None:
    if dialect.padded or not end or not _patience.runs_out(end):
        return None
    from refold.formats.csv.fast.reading import find_end

    size = end + int(is_last and text[end - 1] != _FEED)
    length, lines = find_end(dialect, text, size) or (0, 0)
    if not length or (is_last and length < size):
        return None
    return Piece(text, min(length, end), lines, True, True, max(end - length, 0))


def _cut(dialect: Dialect, text: NDArray[np.uint8], end: int, is_last: bool) -> Piece:
    records = text[:end].tobytes()
    records = records if is_last else records[: _last_line_end(records)]
    if not (regular := dialect.is_regular(records)) and not is_last:
        records = records[: dialect.whole_records(records)]
        regular = dialect.is_regular(records)
    return Piece(text, len(records), _count_lines(records), regular, False, end - len(records))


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


def _count_lines(text: bytes) -> int:
    return count_line_ends(text) + (text[-1:] not in b"\r\n")


def _last_line_end(text: bytes) -> int:
    """A CR at the very end does not count, because an LF may follow it."""
    after_feed = text.rfind(b"\n") + 1
    return max(after_feed, text.rfind(b"\r", after_feed, len(text) - 1) + 1)


def _too_long(file: File) -> RunError:
    return RunError(
        f"{file}: a record is larger than {MAX_RECORD_BYTES >> 20} MB, or a quote is never closed"
    )
