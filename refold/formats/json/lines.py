"""Cutting a file with one record on each line, and telling such a file from others."""

import re
from collections.abc import Iterator, Sequence

import msgspec
import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from refold.formats.json.chunks import Chunk, Offsets
from refold.formats.json.parsing import without_constants
from refold.formats.window import NEWLINE, PADDING, Window
from refold.plugins.format import Joined

_HEAD_BYTES = 64 << 10
_LONGEST_FIRST_LINE = 4 << 20
_LINES_TRIED = 8
_NEWLINE = re.compile(rb"\n")
_ARRAY = re.compile(rb"\[(?![A-Z])")  # `[INFO]` starts a stray line of a log
_ROW = re.compile(rb'\[\s*(?:null\s*,\s*)*["\dtf-]')
_syntax = msgspec.json.Decoder(msgspec.Raw)


class Lines(Chunk, frozen=True):
    start: int
    end: int

    unit = "line"

    def spans(self) -> tuple[Offsets, Offsets]:
        return self.between(np.flatnonzero(self.text[self.start : self.end] == NEWLINE) + self.start)

    def between(self, newlines: Offsets) -> tuple[Offsets, Offsets]:
        ends = newlines if self.text[self.end - 1] == NEWLINE else np.append(newlines, self.end)
        return np.append(self.start, ends[:-1] + 1), ends

    def part(self, starts: Offsets, ends: Offsets) -> "Lines":
        return replace(self, start=int(starts[0]), end=min(int(ends[-1]) + 1, self.end))


def cut_lines(window: Window, limit: int | None = None) -> Iterator[Lines]:
    """The lines that start within the first `limit` bytes of the stream."""
    while limit is None or window.start + window.at < limit:
        # Aim for the end of the line that holds the last byte wanted.
        wanted = window.capacity if limit is None else min(window.capacity, limit - window.start - window.at)
        end = _after_newline(window, window.at + wanted - 1)
        if end is None:
            end = window.end if window.exhausted else _after_last_newline(window)
        if end > window.at:
            start, window.at = window.at, end
            yield Lines(window.text, window.stream.progress(window.end - end), start, end)
        elif window.exhausted:
            return
        else:
            window.refill()


def join_lines(chunks: Sequence[Lines]) -> Joined:
    texts = [
        chunk.text[chunk.start : chunk.end - int(chunk.text[chunk.end - 1] == NEWLINE)] for chunk in chunks
    ]
    end = sum(map(len, texts)) + len(texts)
    whole = np.frombuffer(pa.allocate_buffer(end + PADDING), np.uint8)
    newline, padding = np.full(1, NEWLINE, np.uint8), np.zeros(PADDING, np.uint8)
    np.concatenate([*(part for text in texts for part in (text, newline)), padding], out=whole)
    spans = [int(np.count_nonzero(text == NEWLINE)) + 1 for text in texts]
    return Joined(
        replace(chunks[0], text=whole, size=0, start=0, end=end), spans, [chunk.size for chunk in chunks]
    )


def skip_line(window: Window) -> None:
    while not (end := _after_newline(window, window.at)) and not window.exhausted:
        window.at = window.end
        window.refill()
    window.at = end or window.end


def holds_lines(window: Window, is_table: bool = False) -> bool:
    """Whether the text has a record on each line, and not an array or records laid out freely."""
    head, is_whole = _head(window)
    head = without_constants(head.lstrip())
    if _ROW.match(head):
        row, _, rest = head.partition(b"\n")
        if _is_value(row) and (is_table or rest.strip()):
            return True
    if not head.startswith(b"{"):
        return not _ARRAY.match(head)
    *lines, rest = head.split(b"\n", _LINES_TRIED)
    if is_whole and not lines:
        return not _is_sequence(rest, is_whole)
    lines = [line for line in lines if line.strip()]
    if lines and all(map(_is_value, lines)):
        return True
    if _is_sequence(head, is_whole):
        return False
    # Text that is damaged either way holds lines if some line is a record.
    is_one_line = len(lines) == 1 and not rest.strip()
    return is_one_line or any(line.startswith(b"{") and _is_value(line) for line in lines)


def _head(window: Window) -> tuple[bytes, bool]:
    """The start of the text, the same for any size of window, and whether that is all of it."""
    for size in (_HEAD_BYTES, _LONGEST_FIRST_LINE):
        while window.end - window.at <= size and not window.exhausted:
            window.refill()
        head = window.head(size)
        if b"\n" in head.lstrip():
            break
    return head, window.end - window.at <= size


def _is_value(text: bytes) -> bool:
    try:
        _syntax.decode(text)
    except (msgspec.DecodeError, RecursionError):
        return False
    return True


def _is_sequence(head: bytes, is_whole: bool) -> bool:
    # The last token may be cut anywhere, which would look like another mistake.
    text = head if is_whole else head[: head.rfind(b",") + 1]
    try:
        values = _syntax.decode_lines(text)
    except (msgspec.DecodeError, RecursionError) as error:
        return not is_whole and _lacks_only_its_end(text, error)
    return len(values) > 1 or b"\n" in head.strip()


def _lacks_only_its_end(text: bytes, error: Exception) -> bool:
    """A mistake within the text is met first whatever follows, so only an early end gives way to another."""
    try:
        _syntax.decode_lines(text + b"\0")
    except (msgspec.DecodeError, RecursionError) as other:
        return other.args != error.args
    return False


def _after_newline(window: Window, start: int) -> int | None:
    found = _NEWLINE.search(window.text.data, start, window.end)
    return found.end() if found else None


def _after_last_newline(window: Window) -> int:
    step = 4 << 10
    for stop in range(window.end, window.at, -step):
        first = max(stop - step, window.at)
        if (found := window.text[first:stop].tobytes().rfind(b"\n")) >= 0:
            return first + found + 1
    return window.at
