"""What comes of one batch after it has passed through a stage."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from refold.errors import RunError
from refold.plugins.processor import Records

# A record's origin is the number of its chunk, shifted by this, plus its position in the chunk.
POSITION_BITS = 32


class ChunkRead(NamedTuple):
    number: int  # unique in the run
    source: str
    file_index: int
    span: int
    unit: str
    size: int


class Reject(NamedTuple):
    origin: int
    step: str
    reason: str
    record: str  # as JSON


class UntracedError(RunError):
    """A failure at the record of that `origin`, which may lie in `chunks` that are not yet accepted."""

    def __init__(self, message: str, origin: int = 0, chunks: Sequence[ChunkRead] = ()) -> None:
        super().__init__(message)
        self.origin = origin
        self.chunks = chunks


@dataclass
class Counts:
    """What one node did."""

    records: int = 0  # that it gave
    filtered: int = 0
    rejected: int = 0
    seconds: float = 0.0

    def add(self, other: "Counts") -> None:
        self.records += other.records
        self.filtered += other.filtered
        self.rejected += other.rejected
        self.seconds += other.seconds


@dataclass
class Outcome:
    """Keyed by node id. It can be pickled."""

    chunks: list[ChunkRead] = field(default_factory=list)
    encoded: dict[str, Any] = field(default_factory=dict)  # for destinations
    prepared: dict[tuple[str, int], Records] = field(default_factory=dict)  # for each input of a whole step
    tapped: dict[str, Records] = field(default_factory=dict)
    rejects: list[Reject] = field(default_factory=list)
    counts: defaultdict[str, Counts] = field(default_factory=lambda: defaultdict(Counts))
