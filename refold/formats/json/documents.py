"""Cutting JSON that is laid out freely: arrays of records, pretty-printed objects, records below a path.

The text around the records is checked here, and each record's own text by the decoder.
"""

import re
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from msgspec.structs import replace

from avpath.errors import did_you_mean
from refold.base import limits
from refold.errors import RunError
from refold.formats.json.brackets import member_ends, object_ends
from refold.formats.json.chunks import Chunk, Offsets
from refold.formats.json.parsing import MalformedError, parse_value
from refold.formats.window import NEWLINE, Bytes, Window

_SPACE = re.compile(rb"[ \t\r\n]*")
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"', re.DOTALL)
_PAGES = re.compile(rb"\[\s*(?:\[\s*\]\s*,\s*)*\[\s*\{")
_CLOSING = {b"[": b"]", b"{": b"}"}
_FIRST_LOOK = 4 << 10
_LONGEST_LOOK = 256 << 10  # keeps the arrays that it takes in the processor's cache


class Records(Chunk, frozen=True):
    starts: Offsets
    ends: Offsets
    first_line: int

    def spans(self) -> tuple[Offsets, Offsets]:
        return self.starts, self.ends

    @property
    def start(self) -> int:
        return int(self.starts[0])

    def part(self, starts: Offsets, ends: Offsets) -> "Records":
        return replace(self, starts=starts, ends=ends)

    def place(self, offset: int) -> str:
        return f" (line {self.first_line + _count_lines(self.text[:offset])})"


class Documents:
    """Walks the top-level values of a file, and gathers the records that lie at `path` in each.

    With `entries`, those are the entries of the objects there.
    """

    def __init__(
        self, window: Window, path: Sequence[str], entries: bool, is_table: bool, may_lack: bool
    ) -> None:
        self.may_lack = may_lack  # whether a value without the path just has no records
        self.is_table = is_table  # else an array of arrays of objects is pages of records
        self.entries = entries
        self.window = window
        self.path = path
        self.longest_look = min(_LONGEST_LOOK, window.capacity)
        self.first_line = 1
        self.starts: list[Offsets] = []
        self.ends: list[Offsets] = []
        self.ready: list[Records] = []

    def chunks(self) -> Iterator[Records]:
        while opening := self._peek():
            is_record = opening != b"[" and not self.path and not self.entries
            for _ in self._objects() if is_record else self._value(self.path, 0):
                while self.ready:
                    yield self.ready.pop(0)
        self._close_chunk()
        yield from self.ready

    # The walking methods are generators only to pause, so that finished chunks can be handed on.

    def _value(self, path: Sequence[str], depth: int) -> Iterator[None]:
        opening = self._peek()
        if depth > limits.MAX_NESTING:
            raise self._error(f"the text is nested more than {limits.MAX_NESTING} deep")
        is_pages = not self.is_table and opening == b"[" and _PAGES.match(self.window.head(_FIRST_LOOK))
        if opening == (b"{" if self.entries else b"[") and not path and not is_pages:
            for starts, ends in self._runs():
                self._gather(starts, ends)
                yield
        elif opening == b"[":
            for _ in self._members():
                yield from self._value(path, depth + 1)
        elif opening == b"{" and path:
            yield from self._object(path, depth)
        elif opening == b"{":
            self._gather(*self._single())
        elif depth and opening == b"n":
            self._skip()
        else:
            raise self._error("expected an array or an object" + (" at `records`" if depth else ""))
        yield

    def _object(self, path: Sequence[str], depth: int) -> Iterator[None]:
        keys: dict[str, None] = {}
        for _ in self._members():
            key = self._key()
            if key == path[0] or len(keys) < 1000:
                keys[key] = None
            if key == path[0]:
                yield from self._value(path[1:], depth + 1)
            else:
                self._skip()
        if path[0] not in keys and not self.may_lack:
            hint = did_you_mean(path[0], keys, ".{}") or "the object is empty"
            hint += "\nif a file may have no records, end `records` with `?`" * (not self.entries)
            raise self._error(f"`records` names .{path[0]}, which is not there; {hint}")

    def _objects(self) -> Iterator[None]:
        """Top-level objects, one after another."""
        while self._peek():
            ends = self._find(object_ends, self.longest_look)
            starts, self.window.at = np.append(self.window.at, ends[:-1]), int(ends[-1])
            self._gather(starts, ends)
            yield

    def _members(self) -> Iterator[None]:
        """Pauses at each member of the array or object that opens here, for the caller to pass it."""
        closing = _CLOSING[self._expect(b"[", b"{")]
        if self._peek() == closing:
            self._expect(closing)
            return
        yield
        while self._expect(b",", closing) == b",":
            yield

    def _runs(self) -> Iterator[tuple[Offsets, Offsets]]:
        """The members of the array or object that opens here, as many at a time as are in memory."""
        look = min(_FIRST_LOOK, self.longest_look)
        for _ in self._members():
            ends = self._find(member_ends, look)
            starts = np.append(self.window.at, ends[:-1] + 1)
            self.window.at = int(ends[-1])
            look = min(look * 8, self.longest_look)
            yield starts, ends

    def _single(self) -> tuple[Offsets, Offsets]:
        ends = self._find(member_ends, _FIRST_LOOK)[:1]
        start, self.window.at = self.window.at, int(ends[0])
        return np.array([start]), ends

    def _find(self, find_ends: Callable[[Bytes], Offsets], look: int) -> Offsets:
        """At least one end, in the next `look` bytes or as far on as it takes."""
        window = self.window
        while True:
            stop = min(window.at + look, window.end)
            if len(ends := find_ends(window.text[window.at : stop])):
                return ends + window.at
            if stop == window.end:
                self._read_on()
            else:
                look *= 8

    def _skip(self) -> None:
        """Pass a value that holds no records. It must be JSON all the same."""
        opening = self._peek()
        if opening not in _CLOSING:
            starts, ends = self._single()
            self._parse(starts[0], ends[0])
            return
        for starts, ends in self._runs():
            if not self._parse(starts[0], ends[-1], opening):
                raise self._error("not valid JSON: trailing comma")

    def _key(self) -> str:
        window = self.window
        if self._peek() != b'"':
            self._expect(b'"')
        while not (found := _STRING.match(window.text.data, window.at, window.end)):
            self._read_on()
        key = str(self._parse(*found.span()))
        window.at = found.end()
        self._expect(b":")
        return key

    def _parse(self, start: int, end: int, opening: bytes = b"") -> object:
        try:
            return parse_value(opening + self.window.text[start:end].tobytes() + _CLOSING.get(opening, b""))
        except MalformedError as error:
            raise self._error(str(error), start + max(error.offset - len(opening), 0)) from None

    def _peek(self) -> bytes:
        """The next byte after white space; nothing at the end of the file."""
        window = self.window
        while True:
            space = _SPACE.match(window.text.data, window.at, window.end)
            assert space
            window.at = space.end()
            if window.at < window.end or window.exhausted:
                return window.head(1)
            self._read_on()

    def _expect(self, *allowed: bytes) -> bytes:
        found = self._peek()
        if found not in allowed:
            expected = " or ".join(repr(byte.decode()) for byte in allowed)
            raise self._error(f"not valid JSON: expected {expected}" if found else "the file is truncated")
        self.window.at += 1
        return found

    def _read_on(self) -> None:
        window = self.window
        if window.exhausted:
            if self._peek():
                self._parse(window.at, window.end)
            raise self._error("the file is truncated", window.end)
        self._close_chunk()
        self.first_line += _count_lines(window.text[: window.at])
        window.refill()

    def _gather(self, starts: Offsets, ends: Offsets) -> None:
        self.starts.append(starts)
        self.ends.append(ends)
        if ends[-1] - self.starts[0][0] >= self.window.capacity:
            self._close_chunk()

    def _close_chunk(self) -> None:
        if self.starts:
            size = self.window.stream.progress(self.window.end - self.window.at)
            starts, ends = np.concatenate(self.starts), np.concatenate(self.ends)
            records = Records(
                self.window.text, size, starts, ends, self.first_line, holds_entries=self.entries
            )
            self.ready.append(records)
            self.starts, self.ends = [], []

    def _error(self, reason: str, offset: int | None = None) -> RunError:
        before = self.window.text[: self.window.at if offset is None else offset]
        return RunError(f"{self.window.file}, line {self.first_line + _count_lines(before)}: {reason}")


def _count_lines(text: Bytes) -> int:
    return int(np.count_nonzero(text == NEWLINE))
