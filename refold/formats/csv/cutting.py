"""A file's text, cut into chunks of whole records."""

from collections.abc import Callable, Iterator
from heapq import merge
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from refold.errors import RunError
from refold.formats.csv.dialect import LINE_END, UNCLOSED, Dialect, count_line_ends
from refold.formats.csv.layout import TOP_ROWS, Layout
from refold.formats.text import TextStream
from refold.limits import MAX_RECORD_BYTES
from refold.storage.location import File

_TOP_BYTES = 1 << 14


class Chunk(NamedTuple):
    file: File
    layout: Layout
    text: bytes
    regular: bool  # see `Dialect.is_regular`
    lines: int
    lines_above: int  # those of the header, which count as part of a file's first chunk
    first_line: int | None  # from 0; None in a split that starts inside the file
    size: int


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
    file: File, dialect: Dialect, text: bytes, more: Callable[[int], memoryview], size: int
) -> Iterator[tuple[bytes, bool, int]]:
    """`text` and what follows in pieces, each with whether it is regular and how much was read past it."""
    while True:
        wanted = max(size - len(text), len(text))  # doubles while a record goes on, to keep the time linear
        wanted = min(wanted, max(MAX_RECORD_BYTES - len(text), 0) + 1)
        added = more(wanted)
        text += added
        if len(added) < wanted:
            yield text, dialect.is_regular(text), 0
            return
        piece = text[: _last_line_end(text)]
        if not (regular := dialect.is_regular(piece)):
            piece = piece[: dialect.whole_records(piece)]
            regular = dialect.is_regular(piece)
        text = text[len(piece) :]
        if piece:
            yield piece, regular, len(text)
        elif len(text) > MAX_RECORD_BYTES:
            raise _too_long(file)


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


def count_lines(text: bytes) -> int:
    return count_line_ends(text) + (text[-1:] not in b"\r\n")


def _last_line_end(text: bytes) -> int:
    """A CR at the very end does not count, because an LF may follow it."""
    after_feed = text.rfind(b"\n") + 1
    return max(after_feed, text.rfind(b"\r", after_feed, len(text) - 1) + 1)


def _too_long(file: File) -> RunError:
    return RunError(
        f"{file}: a record is larger than {MAX_RECORD_BYTES >> 20} MB, or a quote is never closed"
    )
