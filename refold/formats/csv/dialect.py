"""The grammar of CSV: where records end, whether pyarrow can be trusted with them, and a reader for the rest.

A quote opens a quoted cell only at the start of a cell. A line ends at LF, CRLF or CR.
"""

import re
from collections.abc import Iterator
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct

LINE_END = re.compile(rb"\r\n|\r|\n")
UNCLOSED = "a quote is never closed; if quotes are plain text in this file, set `quote: none`"
_AFTER_QUOTE = "text follows a closing quote; if quotes are plain text in this file, set `quote: none`"
_ESCAPED = "text follows a closing quote; if a backslash escapes quotes here, set `escape: backslash`"


class Row(Struct, frozen=True):
    line: int  # where it starts, from 0
    end: int  # the offset after its line end
    text: bytes
    cells: list[bytes | None]  # None is an empty cell, and b"" a pair of quotes
    quoted: list[bool]
    flaw: str | None = None

    @property
    def is_blank(self) -> bool:
        only_spaces = len(self.cells) == 1 and not self.text.strip()
        return only_spaces or all(cell is None for cell in self.cells)


class _Patterns(Struct, frozen=True):
    cell: re.Pattern[bytes]
    records: re.Pattern[bytes]
    regular: str
    escaped: re.Pattern[bytes]


class Dialect(Struct, frozen=True):
    delimiter: str
    quote: str  # empty if quotes are plain text
    padded: bool = False  # spaces at the start of a cell mean nothing
    backslash: bool = False  # inside quotes, it escapes a quote or another backslash
    aligned: bool = False  # spaces at the end of a cell mean nothing either

    def has_quotes(self, text: bytes) -> bool:
        return bool(self.quote) and self.quote.encode() in text

    def is_regular(self, text: bytes) -> bool:
        """Whether every quoted cell is closed and stands alone, so that pyarrow reads it as `rows` would."""
        if not self.has_quotes(text):
            return True
        if self.padded or len(self.delimiter) > 1:
            return False
        return matches(pa.array([text], pa.large_binary()), _patterns(self).regular)

    def whole_records(self, text: bytes, start: int = 0, stop: int | None = None) -> int:
        """Where the last record ends that lies between `start` and `stop`, which is the start of a line."""
        stop = len(text) if stop is None else stop
        if not self.quote or text.find(self.quote.encode(), start, stop) < 0:
            return max(start, text.rfind(b"\n", start, stop) + 1, text.rfind(b"\r", start, stop) + 1)
        found = _patterns(self).records.match(text, start, stop)
        return found.end() if found else start

    def ends_in_gap(self, lines: bytes) -> bool:
        return not b"".join(lines.splitlines()[-1:]).strip(b" " + self.delimiter.encode())

    def rows(self, text: bytes, start: int = 0) -> Iterator[Row]:
        line = 0
        while start < len(text):
            line_end = LINE_END.search(text, start)
            source = text[start : line_end and line_end.start()]
            flaw = None
            if self.has_quotes(source):
                end, cells, quoted, flaw = self._quoted_cells(text, start)
                source = text[start:end]
            else:
                cells = [self._bare(cell) for cell in source.split(self.delimiter.encode())]
                quoted = [False] * len(cells)
            start += len(source)
            start += 2 if text.startswith(b"\r\n", start) else 1
            yield Row(line, min(start, len(text)), source, cells, quoted, flaw)
            line += 1 + (len(LINE_END.findall(source)) if any(quoted) else 0)

    def _bare(self, cell: bytes) -> bytes | None:
        return (cell.strip(b" ") if self.aligned else cell.lstrip(b" ") if self.padded else cell) or None

    def _unescaped(self, inside: bytes) -> bytes:
        quote = self.quote.encode()
        return (
            _patterns(self).escaped.sub(rb"\1\2", inside)
            if self.backslash
            else inside.replace(quote * 2, quote)
        )

    def _quoted_cells(
        self, text: bytes, start: int
    ) -> tuple[int, list[bytes | None], list[bool], str | None]:
        cells: list[bytes | None] = []
        quoted: list[bool] = []
        flaw, first = None, start
        pattern, quote = _patterns(self).cell, self.quote.encode()
        while found := pattern.match(text, start):
            inside, after, bare, delimiter = found.groups()
            cells.append(self._bare(bare) if inside is None else self._unescaped(inside))
            quoted.append(inside is not None)
            if after and after.strip(b" "):
                flaw = _ESCAPED if b"\\" + quote in text[first : found.end()] else _AFTER_QUOTE
            if not delimiter:
                return found.end(), cells, quoted, flaw
            start = found.end()
        return len(text), [*cells, b""], [*quoted, True], UNCLOSED


def count_line_ends(text: bytes) -> int:
    codes = np.frombuffer(text, np.uint8)
    feeds = codes == ord("\n")
    if b"\r" not in text:
        return int(np.count_nonzero(feeds))
    returns = codes == ord("\r")
    return int(np.count_nonzero(feeds | returns) - np.count_nonzero(returns[:-1] & feeds[1:]))


def count_lines(text: bytes) -> int:
    return count_line_ends(text) + (text[-1:] not in b"\r\n")


def first_lines(text: bytes, count: int) -> bytes:
    return b"".join(text.splitlines(keepends=True)[:count])


def spelled(signs: str | bytes) -> str:
    """For a pattern on bytes."""
    return "".join(f"\\x{code:02x}" for code in (signs.encode() if isinstance(signs, str) else signs))


def matches(single: pa.Array, pattern: str) -> bool:
    """RE2 is several times as fast as `re` on long texts, and lets other threads run."""
    return bool(pc.match_substring_regex(single, pattern).true_count)


@cache
def _patterns(dialect: Dialect) -> _Patterns:
    delimiter, quote = spelled(dialect.delimiter), spelled(dialect.quote or '"')
    opening = f" *+{quote}" if dialect.padded else quote
    plain = rf"[^{delimiter}\r\n]*" if len(dialect.delimiter) == 1 else rf"(?:(?!{delimiter})[^\r\n])*"
    slash = r"\\" if dialect.backslash else ""
    pair = rf"{quote}{quote}|\\[{quote}\\]" if slash else quote * 2
    inside = f"[^{quote}{slash}]*+(?:(?:{pair}{slash and '|' + slash})[^{quote}{slash}]*+)*+"
    cell = f"(?:{opening}{inside}{quote}{plain}+|(?!{opening}){plain}+)"
    bare = rf"[^{quote}{slash}{delimiter}\r\n][^{slash}{delimiter}\r\n]*"
    regular_cell = f"(?:{quote}(?:[^{quote}{slash}]|{pair})*{quote}|{bare}|)"
    return _Patterns(
        re.compile(
            f"(?:{opening}({inside}){quote}({plain}+)|(?!{opening})({plain}+))({delimiter})?".encode()
        ),
        re.compile(rf"(?:{cell}(?:{delimiter}{cell})*+(?:\r\n|\r|\n))*+".encode()),
        rf"^{regular_cell}(?:[{delimiter}\r\n]{regular_cell})*$",
        re.compile(rf"\\([{quote}\\])|{quote}({quote})".encode()),
    )
