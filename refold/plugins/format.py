"""What a format implements.

Reading is cut in two so that the costly half runs in parallel: one thread walks a file and cuts it into
chunks, and any thread decodes a chunk. Writing mirrors it: any thread encodes a batch, and one thread puts
the pieces into the file in order.
"""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, BinaryIO, ClassVar, Generic, Protocol, Self, TypeVar

import numpy as np
import pyarrow as pa
from msgspec import Struct, field
from numpy.typing import NDArray

from avpath.arrow.needs import EVERYTHING, Needs
from refold.plugins.component import Component

if TYPE_CHECKING:
    from refold.schemas.partial import Typed

Chunk = TypeVar("Chunk")
Piece = TypeVar("Piece")


class File(Protocol):
    """Bytes, wherever they lie. `str` gives the name for messages."""

    @property
    def name(self) -> str: ...

    @property
    def size(self) -> int: ...

    def open(self, start: int = 0) -> BinaryIO:
        """A seekable stream at byte `start`."""

    def first_bytes(self, opened: BinaryIO | None = None) -> bytes:
        """Read once. A stream that is `opened` at the file's start spares a request, and stays there."""


class SchemaMisfitError(Exception):
    """A record does not fit the schema that a sample gave: scan everything and start again."""


class Inferred(Struct, frozen=True):
    schema: pa.Schema
    final: bool  # False if only a sample was seen


class Split(Struct, frozen=True):
    """The records of `file` that start in a range of its bytes. It can be read on its own, anywhere."""

    file: File
    start: int = 0
    end: int | None = None


class Unreadable(Struct, frozen=True, order=True):
    """A bad record: it cannot be parsed, or does not fit the declared schema."""

    position: int
    reason: str
    text: str  # the record as it stands in the file


class Decoded(Struct, frozen=True):
    """The records of one chunk. Positions count lines or records from 0, at the start of the chunk."""

    batch: pa.RecordBatch
    span: int  # how many lines or records the chunk covers, blank and bad ones included
    positions: NDArray[np.int64] | None = None  # of each row; None means 0, 1, 2, ...
    unreadable: Sequence[Unreadable] = field(default_factory=tuple)
    unit: str = "record"  # what positions count: "line" or "record"
    size: int = 0  # how many of the file's bytes the chunk took, for progress
    # The lines that are not records, counted by a plural noun such as "blank lines" or "totals rows".
    passed_over: Mapping[str, int] = field(default_factory=dict)
    screened: int = 0  # how many records a `Screen` kept out of the batch

    @property
    def places(self) -> NDArray[np.int64]:
        """The position of each row."""
        return np.arange(self.batch.num_rows) if self.positions is None else self.positions

    def unreadable_with(self, reasons: Mapping[int, str], texts: Iterable[str]) -> Sequence[Unreadable]:
        """`unreadable`, and the rows that prove bad, each with its reason and its text."""
        bad = map(Unreadable, self.places[list(reasons)].tolist(), reasons.values(), texts)
        return sorted([*self.unreadable, *bad])


class Screen(Struct, frozen=True):
    """The filter that a source's records go to, and nowhere else."""

    inferred: Inferred
    all_needs: Needs
    needs: Needs  # of the filter alone
    keeps_any: Callable[[pa.RecordBatch], bool]  # for batches of `prune(inferred.schema, needs)`


class Joined(Struct, frozen=True):
    """One chunk with the records of several, and the `span` and `size` that each of those would have."""

    chunk: Any
    spans: list[int]
    sizes: list[int]


class ChunkReader(ABC, Generic[Chunk]):
    """What the readers of formats and of sources share."""

    @abstractmethod
    def infer(self, full: bool) -> Inferred:
        """The schema of all the records, from a sample unless `full`. Bad records are passed over."""

    def decoded_size(self, chunk: Chunk) -> int:
        """About how many bytes it takes as a batch, where that may be far more than its file's size."""
        return 0

    def joined(self, chunks: Sequence[Chunk]) -> Joined | None:
        """Spares small files the fixed cost of decoding. Its errors need not name the right place."""
        return None

    @abstractmethod
    def decoder(self, inferred: Inferred, needs: Needs, fast: bool) -> Callable[[Chunk], Decoded]:
        """A thread-safe function that gives batches of exactly `prune(inferred.schema, needs)`.

        It raises `SchemaMisfitError` if the schema is not final and a needed part of a record does not fit.
        Without `fast` it must use no kernel.
        """

    def with_records(self, names: Collection[str]) -> Any:
        """If it infers maps: a reader to which the objects in fields of these names are records."""
        return None

    def with_types(self, declared: Sequence["Typed"]) -> Any:
        """If it infers types from text: a reader that gives these fields their type, or else their text."""
        return None

    def number_marks(self) -> Sequence[tuple[str | None, str | None]]:
        """The decimal and thousands marks of numbers in its text, as options or other columns show them."""
        return ()


class Wrapping(ChunkReader[Chunk]):
    """Stands before another reader, and leaves to that one what it does not change."""

    _reader: ChunkReader[Any]

    def _around(self, reader: Any) -> Self:
        other = copy.copy(self)
        other._reader = reader
        return other

    def decoded_size(self, chunk: Chunk) -> int:
        return self._reader.decoded_size(chunk)

    def joined(self, chunks: Sequence[Chunk]) -> Joined | None:
        return self._reader.joined(chunks)

    def with_records(self, names: Collection[str]) -> Self | None:
        return self._around(reader) if (reader := self._reader.with_records(names)) else None

    def with_types(self, declared: Sequence["Typed"]) -> Self | None:
        return self._around(reader) if (reader := self._reader.with_types(declared)) else None

    def number_marks(self) -> Sequence[tuple[str | None, str | None]]:
        return self._reader.number_marks()


class Reader(ChunkReader[Chunk]):
    """The files of one source. It can be pickled. Damage to a file is a `RunError` that names the file."""

    def __init__(self, files: Sequence[File]) -> None:
        self.files = files

    def splits(self, file: File, size: int) -> list[Split]:
        """`file` in independent parts of about `size` bytes, if the format allows it."""
        return [Split(file)]

    @abstractmethod
    def chunks(self, split: Split, small: bool = False) -> Iterator[Chunk]:
        """The split in order, a few megabytes at a time, or a few records' worth if `small` (a preview)."""

    def screened_chunks(self, split: Split, screen: Screen) -> Iterator[Chunk]:
        """Like `chunks`, but good records that the screen leaves out need only be counted."""
        return self.chunks(split)

    def decoded(self, inferred: Inferred, small: bool = False) -> Iterator[Decoded]:
        """Every field of all its files, decoded on this thread with no kernel."""
        decode = self.decoder(inferred, EVERYTHING, False)
        return (decode(chunk) for file in self.files for chunk in self.chunks(Split(file), small))


class InputFormat(Component):
    """A format's options for reading."""

    @abstractmethod
    def open(self, files: Sequence[File], declared: pa.Schema | None) -> Reader[Any]:
        """Does no I/O. With a `declared` schema, `infer` gives that schema, as final."""


class FileWriter(ABC, Generic[Piece]):
    @abstractmethod
    def write(self, piece: Piece) -> None: ...

    @abstractmethod
    def finish(self) -> None:
        """Write what ends the file, which is valid even with no pieces. The stream stays open."""


class Writer(ABC, Generic[Piece]):
    """A format bound to a schema. It can be pickled, and so can its pieces."""

    @abstractmethod
    def encode(self, batch: pa.RecordBatch, fast: bool) -> Piece:
        """Thread-safe. Raises `BadValuesError` for rows that the format cannot hold.

        Without `fast` it must use no kernel.
        """

    @abstractmethod
    def start(self, stream: BinaryIO, existing: File | None = None) -> FileWriter[Piece]:
        """Begin a file. To append, first carry over the records of `existing`; `RunError` if they differ in
        schema so that something would be lost."""

    def align(self, parts: Sequence[File], replace: Callable[[int], BinaryIO]) -> None:
        """Before a folder's new parts commit, write again any that must change to be read with the rest."""


class OutputFormat(Component):
    """A format's options for writing."""

    name_ending: ClassVar[str]

    @property
    def ending(self) -> str:
        """The ending for files that refold names itself, such as `.jsonl.gz`."""
        return self.name_ending

    @abstractmethod
    def bind(self, schema: pa.Schema) -> Writer[Any]:
        """Does no I/O. Raises `PipelineError`, naming the field, if the format cannot hold the schema."""


class Format(Struct, frozen=True):
    """Registered in the entry point group `refold.formats`, under its name and under each of its endings.

    A class may be given as `"module:Class"`, which is imported only when it is needed.
    """

    reads: type[InputFormat] | str
    writes: type[OutputFormat] | str | None = None
    mark: bytes | None = None  # a pattern for the first bytes, which tells a file with an unknown ending
    expansion: int = 1  # about how many times larger its records would be as JSON

    @property
    def input(self) -> type[InputFormat]:
        return resolve_name(self.reads) if isinstance(self.reads, str) else self.reads

    @property
    def output(self) -> type[OutputFormat] | None:
        return resolve_name(self.writes) if isinstance(self.writes, str) else self.writes
