"""Finds the rows among the records that are none: repeated headers, notes, and the start of another table."""

import codecs
import re
from collections.abc import Iterator

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from refold.formats.csv import looks
from refold.formats.csv.cutting import TAIL_BYTES, Chunk
from refold.formats.csv.dialect import Row, spelled
from refold.formats.csv.layout import NOTES, TITLES, Layout
from refold.formats.csv.options import CsvOptions

HEADERS = "repeated headers"
_TWO_TABLES = (
    "may start another table; set `last_line` to the last line of the first table, or `skip_rows` to the "
    "number of lines above the second, or `repeated_headers: keep` if it is a record"
)
_MAYBE_NOTE = "may be a note or a record; set `notes` to skip or keep"
_MOST_FOOTERS = 12
_MULTILINE_CHECKS = 4  # a chunk with more such records than this does use its quotes


class Aside(Struct, frozen=True, order=True):
    start: int  # in the chunk's text, from the start of its row to past the line end
    end: int
    kind: str  # as the report counts it


def find_asides(chunk: Chunk, options: CsvOptions) -> Iterator[Aside]:
    """Stops the run at a row that may be a record or not."""
    layout, text = chunk.layout, chunk.text
    footers = set(footer_starts(chunk))
    suspects = _suspects(chunk, every_row=options.notes == "skip")
    known = 0  # where a record starts
    for start in sorted(footers | suspects.keys()):
        if start < known or (known := layout.dialect.whole_records(text, known, start)) != start:
            continue
        row = next(layout.dialect.rows(text, start))
        if row.flaw and not row.text.startswith((b"#", codecs.BOM_UTF8)):
            continue
        follows_gap = suspects.get(start, False)
        kind = _as_header(chunk, start, row, follows_gap) if options.repeated_headers != "keep" else None
        if not kind and options.notes != "keep" and _is_note(chunk, start, row, start in footers, options):
            kind = NOTES
        if kind:
            known = row.end
            yield Aside(start, row.end, kind)


def footer_starts(chunk: Chunk) -> Iterator[int]:
    """Where the last lines of the file start, as far up as they look like notes."""
    if not chunk.ends_file or len(chunk.layout.names) < 2:
        return
    start = chunk.piece.length
    for line in reversed(chunk.tail.splitlines(keepends=True)[start > TAIL_BYTES :][-_MOST_FOOTERS:]):
        start -= len(line)
        row = next(chunk.layout.dialect.rows(line))
        if looks.used(row) > 1 and not looks.is_worded_as_note(row):
            return
        if not row.is_blank:
            yield start


def check_quotes(chunk: Chunk, lines: NDArray[np.int64]) -> None:
    """Stops where two stray quotes seem to have made one cell of several rows. Records start at `lines`."""
    dialect, width = chunk.layout.dialect, len(chunk.layout.names)
    if width < (2 if dialect.delimiter == "\t" else 3) or len(lines) == chunk.piece.lines:
        return
    spanning = lines[np.diff(lines, append=chunk.piece.lines) > 1][:_MULTILINE_CHECKS]
    for start in chunk.line_starts[spanning].tolist():
        row = next(dialect.rows(chunk.text, start))
        table = [line.split(dialect.delimiter.encode()) for line in row.text.splitlines()]
        if len(table) < 2 or any(len(cells) != width for cells in table):
            continue
        columns = zip(*table, strict=True)
        if dialect.delimiter == "\t" or any(all(map(looks.is_number, column)) for column in columns):
            raise chunk.refusal(
                start,
                f"a quote makes one record of {len(table)} lines that each look like a whole row; "
                f"set `quote: none` if quotes are plain text, or else `quote: {dialect.quote!r}`",
            )


def _suspects(chunk: Chunk, every_row: bool) -> dict[int, bool]:
    """The starts of the lines that deserve a closer look, and whether each follows a blank one."""
    found: dict[int, bool] = {}
    for follows_gap, pattern in enumerate(suspect_lines(chunk.layout, every_row)):
        if chunk.has_line(pattern):
            lines = re.finditer(f"(?im)^(?={pattern})".encode(), chunk.searchable)
            found |= {line.start(follows_gap): bool(follows_gap) for line in lines}
    return found | {0: True} if chunk.follows_gap and chunk.text else found


def suspect_lines(layout: Layout, every_row: bool = False) -> tuple[str, str]:
    """Patterns for a line that may be no record, and for a blank line with names below it."""
    signs, delimiter = spelled(layout.dialect.delimiter), f"(?:{spelled(layout.dialect.delimiter)})"
    starts = [r"\xef\xbb\xbf", "#(?: |[^\\n" + signs + "]*$)", f"[\"']?(?:{looks.NOTE})"]
    if layout.openers:
        openers = "|".join(map(spelled, layout.openers))
        # No more than the quick looks find, or a row's fate would hang on the others in its chunk.
        quote, empties = (
            f"(?:{spelled(layout.dialect.quote)})?",
            "*" if b"" in layout.suspects else f"{{{layout.lead}}}",
        )
        starts.append(
            rf"(?:{quote}{quote}{delimiter}){empties}{quote}(?:{openers}){quote}(?:{delimiter}|\r?$)"
        )
    if every_row:
        starts += ["#", rf"(?:\"[^\"]*\"|[^\n{signs}]+)[\"{signs}]*\r?$"]
    name = rf"\"?[^\d\"\r\n{signs}][^\n{signs}]*"
    return "|".join(starts), rf"[ {signs}]*\r?\n({name}(?:{delimiter}{name})+$)"


def _as_header(chunk: Chunk, start: int, row: Row, follows_gap: bool) -> str | None:
    layout, text = chunk.layout, row.text.removeprefix(codecs.BOM_UTF8)
    if kind := layout.above.get(text):
        return kind if kind != TITLES or looks.used(row) < len(layout.names) or layout.figures else None
    row = next(layout.dialect.rows(text), row)
    cells = tuple(looks.text_of(cell).casefold() for cell in row.cells[: looks.used(row)])
    if not layout.header or not cells:
        return None
    if cells == layout.header and len(cells) > 1:
        return HEADERS
    if len(layout.header) == 1:
        # Alone in its row, a name is a header only where the values are of another kind.
        return HEADERS if cells == layout.header and layout.figures else None
    words = [looks.is_word(row.cells[index]) for index in layout.figures if index < len(row.cells)]
    if looks.is_names(row) and all(words):
        shared = len(set(cells) & set(layout.header))
        is_akin = (shared > 1 and 2 * shared >= len(cells)) or (shared and words)
        if is_akin or (follows_gap and (words or len(cells) > len(layout.names))):
            raise chunk.refusal(start, f"{looks.shown(row)} {_TWO_TABLES}")
    return None


def _is_note(chunk: Chunk, start: int, row: Row, is_footer: bool, options: CsvOptions) -> bool:
    layout = chunk.layout
    width, is_lone = len(layout.names), looks.used(row) == 1
    is_whole = layout.named <= len(row.cells) and looks.used(row) <= width
    if options.notes == "skip":
        return row.text.startswith(b"#") or (is_lone and width > 1) or looks.is_worded_as_note(row)
    if is_whole and row.quoted[0] and row.text[1:2] == b"#" and 0 not in layout.figures:
        return False
    if width == 1:
        return bool(layout.figures) and looks.is_worded_as_note(row) and looks.is_word(row.cells[0])
    if looks.is_rule(row):
        return True
    if looks.is_worded_as_note(row) and (not is_whole or is_footer or row.text.startswith(b"# ")):
        if not is_whole or (is_lone and layout.first_cells != "hashes"):
            return True
        fits = all(not looks.is_word(row.cells[index]) for index in layout.figures if index < len(row.cells))
        if fits and layout.first_cells == ("hashes" if row.text.startswith(b"#") else "phrases"):
            return False
        raise chunk.refusal(start, f"{looks.shown(row)} {_MAYBE_NOTE}")
    if len(row.cells) == 1 and row.text.startswith(b"#"):
        return layout.first_cells != "hashes"
    words = looks.text_of(row.cells[0]).split()
    if not (is_footer and is_lone and len(words) > 1 and looks.is_word(row.cells[0])):
        return False
    above = chunk.text[max(start - TAIL_BYTES, 0) : start].splitlines()[-1:]
    follows_gap = any(next(layout.dialect.rows(line + b"\n")).is_blank for line in above)
    if layout.first_cells != "phrases" and len(words) > 2 and follows_gap:
        return True
    if follows_gap or 0 in layout.figures or (layout.first_cells != "phrases" and len(words) > 2):
        raise chunk.refusal(start, f"{looks.shown(row)} {_MAYBE_NOTE}")
    return False
