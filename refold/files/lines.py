"""A file of JSON Lines whose records differ in schema, so they arrive as finished lines."""

import shutil
from typing import BinaryIO

import pyarrow as pa

from refold.files.layout import Layout, Mode
from refold.files.output.destination import FileDestination
from refold.formats.text import LinesFile, TextOutput
from refold.plugins.format import File, Writer
from refold.plugins.sink import Destination
from refold.storage.location import Location

_LINES = pa.schema([("line", pa.string())])


def lines_file(location: Location, mode: Mode, compression: str = "none") -> Destination:
    lines = LinesOutput.model_validate({"compression": compression})
    return FileDestination(location, Layout(mode=mode, single_file=True), lines, _LINES)


def lines_batch(lines: list[str]) -> pa.RecordBatch:
    return pa.record_batch([lines], _LINES)


class LinesOutput(TextOutput):
    name_ending = ".jsonl"

    def bind(self, schema: pa.Schema) -> "_LinesWriter":
        return _LinesWriter(self)


class _LinesWriter(Writer[bytes]):
    def __init__(self, options: TextOutput) -> None:
        self.options = options

    def encode(self, batch: pa.RecordBatch, fast: bool) -> bytes:
        return bytes(self.options.compress("".join(batch.column(0).to_pylist()).encode()))

    def start(self, stream: BinaryIO, existing: File | None = None) -> LinesFile:
        if existing:
            with existing.open() as earlier:
                shutil.copyfileobj(earlier, stream)
        stream.write(self.options.compress(b""))
        return LinesFile(stream)
