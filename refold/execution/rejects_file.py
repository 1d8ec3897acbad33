"""The rejects file: JSON Lines whose records differ in schema, so they arrive as finished lines."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import BinaryIO

import pyarrow as pa

from refold.execution.bad_records import BadRecord
from refold.formats.contract import FileWriter, Writer
from refold.formats.endings import compression_of
from refold.formats.text import TextOutput
from refold.output.destination import Destination, Layout
from refold.planning.plan import Plan
from refold.planning.sources import locate_in
from refold.storage.location import File

_LINES = pa.schema([("line", pa.string())])


def rejects_destination(plan: Plan) -> Destination | None:
    if plan.graph.rejects is None:
        return None
    location = locate_in(plan.graph, plan.graph.rejects, "rejects")
    lines = _LinesOutput.model_validate({"compression": compression_of(location.name)})
    return Destination(location, Layout(single_file=True), lines, _LINES)


def as_lines(bad_records: Sequence[BadRecord]) -> pa.RecordBatch:
    return pa.record_batch([[bad.json_line() for bad in bad_records]], _LINES)


class _LinesOutput(TextOutput):
    name_ending = ".jsonl"

    def bind(self, schema: pa.Schema) -> "_LinesWriter":
        return _LinesWriter(self)


@dataclass(frozen=True)
class _LinesWriter(Writer[bytes]):
    options: TextOutput

    def encode(self, batch: pa.RecordBatch, fast: bool) -> bytes:
        return bytes(self.options.compress("".join(batch.column(0).to_pylist()).encode()))

    def start(self, stream: BinaryIO, existing: File | None = None) -> "_LinesFile":
        stream.write(self.options.compress(b""))
        return _LinesFile(stream)


@dataclass(frozen=True)
class _LinesFile(FileWriter[bytes]):
    stream: BinaryIO

    def write(self, piece: bytes) -> None:
        self.stream.write(piece)

    def finish(self) -> None:
        """Lines need no ending."""
