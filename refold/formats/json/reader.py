"""Reading JSON and JSON Lines. The text decides the layout, so the two differ only in name."""

import copy
import json
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import islice

import pyarrow as pa
from msgspec.structs import replace
from pydantic import Field, field_validator

from avpath import types
from avpath.arrow.avro_schema import is_recursive
from avpath.arrow.needs import Needs, Route
from refold.errors import RunError
from refold.formats.json.as_written import as_written
from refold.formats.json.cells import CELLS_PER_CHUNK, Widths
from refold.formats.json.chunks import Chunk
from refold.formats.json.decoding import Decoder
from refold.formats.json.documents import Documents, Records
from refold.formats.json.inference import Chunks, Survey
from refold.formats.json.lines import Lines, cut_lines, holds_lines, join_lines, skip_line
from refold.formats.json.rows import with_columns
from refold.formats.names import NameCase
from refold.formats.text import TextInput
from refold.formats.window import NOT_UTF8, Window
from refold.plugins.format import Decoded, File, Inferred, Joined, Reader, Split
from refold.schemas.partial import Typed, with_changed

CHUNK_BYTES = 8 << 20
SMALL_CHUNK_BYTES = 64 << 10
_TOO_LARGE = "if it holds the records, name their array in `records`"
_FIELD_STEP = r'\.(?:(\w+)|("(?:[^"\\]|\\.)*"))'
_RECORDS_PATH = re.compile(rf"\$?(?:{_FIELD_STEP}\??|\.?\[\*?\])*(?:\.\*)?|\.")
_WIDE_TEXT = re.compile(rb"\xff\xfe|\xfe\xff|\0[^\0]\0|[^\0]\0[^\0]\0|\0\0[\0\xfe]|[^\0]\0\0\0")


class JsonInput(TextInput):
    """JSON: an array of records, or records one after another."""

    records: str | None = Field(
        default=None,
        description="The path of the array that holds the records, such as `.data.items`. "
        "With a final `.*`, each entry of the object there is a record of `key` and `value`. "
        "With a `?` after a name, a document that lacks the path has no records.",
    )
    header: bool | None = Field(
        default=None,
        description="Where the records are arrays, whether the first names the columns. "
        "By default it does if that is certain.",
    )
    name_case: NameCase | None = Field(
        default=None, description="How to spell the records' top-level keys, where files differ in that."
    )

    @field_validator("records")
    @classmethod
    def _plain_path(cls, path: str | None) -> str | None:
        _field_names(path)
        return path

    def open(self, files: Sequence[File], declared: pa.Schema | None) -> "JsonReader":
        return JsonReader(files, self, declared)


class JsonLinesInput(JsonInput):
    """JSON Lines: one record on each line."""


def _field_names(path: str | None) -> list[str]:
    if not _RECORDS_PATH.fullmatch(path or ""):
        raise ValueError("`records` is a path of field names, such as .data.items")
    return [name or json.loads(quoted) for name, quoted in re.findall(_FIELD_STEP, path or "")]


class JsonReader(Reader[Chunk]):
    def __init__(self, files: Sequence[File], options: JsonInput, declared: pa.Schema | None) -> None:
        super().__init__(files)
        self.options = options
        self.declared = declared
        self.path = _field_names(options.records)
        self.entries = (options.records or "").endswith(".*")
        self.may_lack = "?" in re.sub(_FIELD_STEP, "", options.records or "")
        self.chunk_bytes = CHUNK_BYTES
        self.widths: Widths | None = None
        self.undecided: list[Route] = []
        self.spared: Collection[str] = ()
        self.typed: Sequence[Typed] = ()

    def with_types(self, declared: Sequence[Typed]) -> "JsonReader":
        reader = copy.copy(self)
        reader.typed = declared
        return reader

    def with_records(self, names: Collection[str]) -> "JsonReader":
        reader = copy.copy(self)
        reader.spared = names
        return reader

    def infer(self, full: bool) -> Inferred:
        inferred = self._surveyed(full) if self.declared is None else self._unrolled(self.declared)
        self.widths = Widths(types.root_field(inferred.schema))
        return inferred

    def _unrolled(self, declared: pa.Schema) -> Inferred:
        from refold.formats.fitting import unrolled

        found = [self._surveyed(full=True).schema] if is_recursive(declared) else []
        return Inferred(unrolled(declared, found), final=True)

    def _surveyed(self, full: bool) -> Inferred:
        survey = Survey(self.spared)
        if full:
            survey.scan(self._all_chunks, sum(file.size for file in self.files))
        final = full or survey.sample(self._all_chunks(small=True))
        if not final:
            self.undecided = survey.undecided
        if self._compares_names and (question := survey.respelling()):
            raise RunError(f"{self.files[0]} and the other files: {question}")
        if cells := survey.record_count * survey.shape.field_count():
            fitting = max(CELLS_PER_CHUNK * survey.byte_count // cells, SMALL_CHUNK_BYTES)
            self.chunk_bytes = min(self.chunk_bytes, fitting)
        return Inferred(with_changed(survey.schema(), self.typed, as_written), final)

    @property
    def _compares_names(self) -> bool:
        return len(self.files) > 1 and not self.options.name_case

    def splits(self, file: File, size: int) -> list[Split]:
        if file.size <= size or self.path or self.entries or not self.options.is_plain(file):
            return [Split(file)]
        with self.options.read_text(file) as stream:
            window = Window(file, stream, SMALL_CHUNK_BYTES, _TOO_LARGE)
            # Rows that are arrays need the file's first.
            if not holds_lines(window) or window.head(SMALL_CHUNK_BYTES).lstrip().startswith(b"["):
                return [Split(file)]
        starts = range(0, file.size, size)
        return [Split(file, start, end) for start, end in zip(starts, [*starts[1:], None], strict=True)]

    def chunks(self, split: Split, small: bool = False) -> Iterator[Chunk]:
        for chunk in self._cut(split, small):
            for part in self.widths.parts(chunk) if self.widths else [chunk]:
                yield replace(part, is_preview=True) if small else part

    def decoded_size(self, chunk: Chunk) -> int:
        return 8 * chunk.cells

    def _cut(self, split: Split, small: bool) -> Iterator[Lines | Records]:
        case = None if self.options.name_case == "keep" else self.options.name_case
        return (replace(chunk, name_case=case) for chunk in self._as_written(split, small))

    def _as_written(self, split: Split, small: bool) -> Iterator[Lines | Records]:
        file = split.file
        capacity = min(SMALL_CHUNK_BYTES, self.chunk_bytes) if small else self.chunk_bytes
        if self.options.is_plain(file):
            capacity = min(capacity, max((split.end or file.size) - split.start + 1, SMALL_CHUNK_BYTES))
        first = max(split.start - 1, 0)  # the byte before tells whether a line starts with the split
        with self.options.read_text(file, first) as stream:
            window = Window(file, stream, capacity, _TOO_LARGE)
            if split != Split(file):
                window.at = 0  # a BOM counts as a part of its line
            if split.start:
                skip_line(window)
            elif _WIDE_TEXT.match(window.head(4)):
                raise RunError(f"{file}: {NOT_UTF8}")
            if split != Split(file):
                yield from cut_lines(window, None if split.end is None else split.end - first)
                return
            is_table = self.options.header is not None
            is_lines = not self.path and not self.entries and holds_lines(window, is_table)
            documents = Documents(window, self.path, self.entries, is_table, self.may_lack)
            chunks = cut_lines(window) if is_lines else documents.chunks()
            yield from with_columns(chunks, file, self.options.header, self.declared)

    def joined(self, chunks: Sequence[Chunk]) -> Joined | None:
        lines = [chunk for chunk in chunks if isinstance(chunk, Lines) and not chunk.columns]
        is_small = sum(chunk.end - chunk.start for chunk in lines) <= self.chunk_bytes
        return join_lines(lines) if is_small and len(lines) == len(chunks) else None

    def decoder(self, inferred: Inferred, needs: Needs, fast: bool) -> Callable[[Chunk], Decoded]:
        is_declared, last = self.declared is not None, self._last_chunks
        return Decoder(inferred, needs, is_declared, fast, self.undecided, self._compares_names, last)

    def _last_chunks(self) -> Iterator[Chunk]:
        """The end of the last file or, if that cannot be split, its start."""
        for file in self.files[-1:]:
            split = self.splits(file, max(file.size - SMALL_CHUNK_BYTES, SMALL_CHUNK_BYTES))[-1]
            if split != Split(self.files[0]):
                yield from islice(self.chunks(split, small=True), 2)

    def _all_chunks(self, small: bool = False) -> Chunks:
        return ((file, chunk) for file in self.files for chunk in self._cut(Split(file), small))
