"""CSV and TSV input."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import ClassVar

import pyarrow as pa
from msgspec import Struct

from avpath.arrow.needs import Needs
from refold.base.limits import MAX_FIELDS
from refold.base.threads import in_order, usable_cores
from refold.errors import RunError
from refold.formats.csv import cutting
from refold.formats.csv.cutting import Chunk, open_window, piece_of, read_top, record_start, whole_records
from refold.formats.csv.decoding import DOUBTFUL, DeclaredDecoder, InferredDecoder
from refold.formats.csv.dialect import first_lines
from refold.formats.csv.layout import Layout, find_layout
from refold.formats.csv.numbers import Profile, profile
from refold.formats.csv.options import CsvOptions
from refold.formats.csv.sieve import Sieve
from refold.formats.names import respelling
from refold.formats.window import Window
from refold.plugins.format import Decoded, File, Inferred, Reader, Split
from refold.schemas.nesting import rows_where
from refold.schemas.partial import Typed

_CHUNK_BYTES = 4 << 20
_CHUNK_CELLS = 2 << 20  # an empty cell is a byte in the file, and eight in memory
_SAMPLE_BYTES = 1 << 20
_PREVIEW_BYTES = 1 << 15
_SAMPLE_FILES = 32
_PROBE_BYTES = 1 << 20
_BELOW = "lines below the table"
_LONG_CELL = "a quote is never closed, or a cell with line breaks is larger than 1 MB"


class CsvInput(CsvOptions):
    usual_delimiter: ClassVar[str] = ","

    def open(self, files: Sequence[File], declared: pa.Schema | None) -> "CsvReader":
        return CsvReader(files, self, declared)


class TsvInput(CsvInput):
    usual_delimiter: ClassVar[str] = "\t"


class _Findings(Struct, frozen=True):
    profile: Profile = Profile()
    named: bool = False
    doubt: str | None = None  # the message to stop with, if the column turns out to be numbers

    @property
    def is_text(self) -> bool:
        return bool(pa.types.is_string(self.profile.type))

    @property
    def is_undecided(self) -> bool:
        """Whether a decoder, which knows only the type, might miss that later cells change it."""
        if pa.types.is_decimal(self.profile.type):
            return self.profile.least_scale < self.profile.scale
        return self.is_text and not self.profile.text

    def joined(self, other: "_Findings") -> "_Findings":
        return _Findings(
            self.profile.joined(other.profile), self.named or other.named, self.doubt or other.doubt
        )


class CsvReader(Reader[Chunk]):
    def __init__(self, files: Sequence[File], options: CsvInput, declared: pa.Schema | None) -> None:
        super().__init__(files)
        self.options = options
        self.declared = declared
        self.chunk_bytes = _CHUNK_BYTES
        self._columns = 0  # of all the files together
        self.sieve = Sieve(options, self.chunks)
        self.typed: dict[str, pa.Field] = {}  # the columns that a source's `types` declare

    def with_types(self, declared: Sequence[Typed]) -> "CsvReader":
        reader = CsvReader(self.files, self.options, self.declared)
        columns = (each for each in declared if len(each.steps) == 1)
        reader.typed = {each.route[0]: each.field.with_name(each.route[0]) for each in columns}
        return reader

    def infer(self, full: bool) -> Inferred:
        inferred = self._surveyed(full) if self.declared is None else Inferred(self.declared, final=True)
        # Each column of a chunk costs a fixed time, which wide tables need more rows to make up for.
        self.chunk_bytes = max(_CHUNK_BYTES, min(len(inferred.schema), 200) * _CHUNK_BYTES // 100)
        self._columns = len(inferred.schema)
        return inferred

    def _surveyed(self, full: bool) -> Inferred:
        size = self.chunk_bytes if full else _SAMPLE_BYTES
        chunks = (chunk for file in self.files for chunk in self._cut(Split(file), size))
        sample, final = ([], True) if full else _sample(chunks)
        columns: dict[str, _Findings] = {}
        tasks = (partial(self._survey, chunk) for chunk in chunks)
        for file, survey in in_order(tasks, usable_cores()) if full else map(self._survey, sample):
            if not self.options.name_case and (question := respelling(survey, columns)):
                raise RunError(f"{file}: {question}")
            for name, column in survey.items():
                columns[name] = columns.get(name, column).joined(column)
            if len(columns) > MAX_FIELDS:
                raise RunError(f"{self.files[0]} and the other files have more than {MAX_FIELDS:,} columns")
        untyped = [column for name, column in columns.items() if name not in self.typed]
        doubts = [column.doubt for column in untyped if column.doubt and not column.is_text]
        if not final and (doubts or any(column.is_undecided for column in untyped)):
            return self._surveyed(full=True)
        if doubts:
            raise RunError(doubts[0])
        kept = {name: column for name, column in columns.items() if column.named or column.profile.filled}
        fields = [self.typed.get(name, pa.field(name, column.profile.type)) for name, column in kept.items()]
        return Inferred(pa.schema(fields), final)

    def layout(self, file: File) -> Layout:
        with self.options.read_text(file) as stream:
            return self._layout(open_window(file, stream))

    def number_marks(self) -> list[tuple[str | None, str | None]]:
        notations = (self.layout(file).notation for file in self.files[:1])
        return [(notation.decimal, notation.thousands) for notation in notations]

    def splits(self, file: File, size: int) -> list[Split]:
        starts = [0]
        if self.options.is_plain(file) and file.size > size and not self.options.last_line:
            layout = self.layout(file)
            for offset in range(layout.body + size, file.size, size):
                with self.options.read_text(file, offset) as stream:
                    probe = open_window(file, stream, _PROBE_BYTES).head(_PROBE_BYTES)
                found = record_start(layout.dialect, probe)
                if not found or layout.dialect.ends_in_gap(probe[:found]):
                    continue  # a gap may come before another table, which only one split can tell
                if starts[-1] < offset + found < file.size - cutting.TAIL_BYTES:
                    starts.append(offset + found)
        return [Split(file, start, end) for start, end in zip(starts, [*starts[1:], None], strict=True)]

    def chunks(self, split: Split, small: bool = False) -> Iterator[Chunk]:
        return self._cut(split, _PREVIEW_BYTES if small else self.chunk_bytes)

    def decoded_size(self, chunk: Chunk) -> int:
        return 8 * chunk.piece.lines * self._columns

    def decoder(self, inferred: Inferred, needs: Needs, fast: bool) -> Callable[[Chunk], Decoded]:
        if self.declared is None:
            return InferredDecoder(self.sieve, inferred, needs, fast, self.typed.keys())
        return DeclaredDecoder(self.sieve, inferred, needs, fast)

    def _layout(self, window: Window) -> Layout:
        """Leaves the window at the first record."""
        top = read_top(window, self.options.skip_rows or 0)
        names = [] if self.declared is None else self.declared.names
        layout = find_layout(window.file, top, self.options, self.options.usual_delimiter, names)
        window.at = layout.body
        return layout

    def _cut(self, split: Split, size: int) -> Iterator[Chunk]:
        file = split.file
        with self.options.read_text(file, split.start) as stream:
            window = open_window(file, stream)
            layout = self.layout(file) if split.start else self._layout(window)
            above, line = (0, None) if split.start else (layout.lines_above, layout.lines_above)
            offset, passed_over = split.start or layout.body, {} if split.start else dict(layout.passed_over)
            rows = _CHUNK_CELLS // max(self._columns, len(layout.names), 1)
            limit = split.end and split.end - split.start
            pieces = whole_records(window, layout.dialect, min(size, rows * layout.row_bytes), limit)
            gap = False
            for piece in pieces:
                if self.options.last_line and (line or 0) + piece.lines >= self.options.last_line:
                    below = piece.lines + sum(later.lines for later in pieces)
                    text, count = piece.padded[: piece.length].tobytes(), self.options.last_line - (line or 0)
                    piece = piece_of(layout.dialect, first_lines(text, max(count, 0)))
                    passed_over[_BELOW] = below - piece.lines
                progress, ends_file = stream.progress(window.end - window.at), piece.is_last and not limit
                chunk = Chunk(file, layout, piece, above, line, progress, offset, ends_file, passed_over, gap)
                if split.end is not None and chunk.ends_inside_quotes:
                    raise RunError(f"{file} cannot be split between tasks: {_LONG_CELL}")
                yield chunk
                above, line = 0, None if line is None else line + piece.lines
                offset, passed_over, gap = offset + piece.length, {}, layout.dialect.ends_in_gap(chunk.tail)

    def _survey(self, chunk: Chunk) -> tuple[File, dict[str, _Findings]]:
        layout = chunk.layout
        cells, _ = self.sieve(chunk, dict.fromkeys(layout.names, pa.string()), fast=True)
        columns = {}
        for index, (name, texts) in enumerate(cells.columns.items()):
            doubt = None
            for row in rows_where(layout.notation.doubtful(texts))[:1]:
                line = (chunk.first_line or 0) + cells.lines[row] + 1
                doubt = f"{chunk.file}, line {line}: {texts[row]} in the column {name!r} {DOUBTFUL}"
            columns[name] = _Findings(profile(layout.notation.plain(texts)), index < layout.named, doubt)
        return chunk.file, columns


def _sample(chunks: Iterator[Chunk]) -> tuple[list[Chunk], bool]:
    """The first chunks, and whether they are all."""
    sample: list[Chunk] = []
    for chunk in chunks:
        if len(sample) == _SAMPLE_FILES or sum(taken.piece.length for taken in sample) > _SAMPLE_BYTES // 2:
            return sample, False
        sample.append(chunk)
    return sample, True
