"""Makes one Parquet file of column chunks that were encoded apart. Numbers are those of parquet.thrift."""

import pyarrow as pa
from msgspec import Struct

from refold.base.limits import MAX_NESTING
from refold.formats.parquet import thrift
from refold.formats.parquet.thrift import ENCODED, I64, LIST

MAGIC = b"PAR1"
# Each level of arrays or maps takes two levels of Parquet's schema, and a union around it a third.
SCHEMA_DEPTH = 3 * MAX_NESTING + 3
_TRAILER_SIZE = 4 + len(MAGIC)
_ROWS, _GROUPS = 3, 4  # of the file
_CHUNKS, _METADATA = 1, 3  # of a row group, and of a column chunk
UNPACKED_SIZE, PACKED_SIZE, DATA_START, DICTIONARY_START = 6, 7, 9, 11


class LeafChunk(Struct, frozen=True):
    """One leaf of one row group."""

    pages: list[bytes | pa.Buffer]
    metadata: thrift.Fields  # its places may count from anywhere


def chunks_in(file: pa.Buffer) -> list[LeafChunk]:
    """Those of a file with one row group, and no page index or Bloom filter."""
    (group,) = _footer(file)[_GROUPS][1][1]
    found = [chunk[_METADATA][1] for chunk in group[_CHUNKS][1][1]]
    return [LeafChunk([file.slice(_start(each), each[PACKED_SIZE][1])], each) for each in found]


class Footer:
    def __init__(self, empty_file: pa.Buffer, leaves: int) -> None:
        self._frame = _footer(empty_file)
        self._leaves = leaves
        self._groups: list[bytes] = []
        self._chunks: list[bytes] = []
        self._rows = self._group_size = 0
        self._start = self._end = len(MAGIC)

    def add(self, chunk: LeafChunk, rows: int) -> None:
        """Its pages follow those before, in a row group of that many rows."""
        metadata, distance = chunk.metadata, self._end - _start(chunk.metadata)
        moved = {n: (I64, metadata[n][1] + distance) for n in (DATA_START, DICTIONARY_START) if n in metadata}
        self._chunks.append(thrift.encode({2: (I64, 0), _METADATA: (thrift.STRUCT, metadata | moved)}))
        self._group_size += metadata[UNPACKED_SIZE][1]
        self._end += metadata[PACKED_SIZE][1]
        if len(self._chunks) == self._leaves:
            numbers = {2: self._group_size, 3: rows, 5: self._start, 6: self._end - self._start}
            group: thrift.Fields = {number: (I64, value) for number, value in numbers.items()}
            self._groups.append(thrift.encode(group | {_CHUNKS: (LIST, (ENCODED, self._chunks))}))
            self._rows += rows
            self._chunks, self._group_size, self._start = [], 0, self._end

    def ending(self) -> bytes:
        """What follows the last pages."""
        own: thrift.Fields = {_ROWS: (I64, self._rows), _GROUPS: (LIST, (ENCODED, self._groups))}
        footer = thrift.encode(self._frame | own)
        return footer + len(footer).to_bytes(4, "little") + MAGIC


def _footer(file: pa.Buffer) -> thrift.Fields:
    size = int.from_bytes(file[-_TRAILER_SIZE : -len(MAGIC)], "little")
    footer: thrift.Fields = thrift.decode(file[-_TRAILER_SIZE - size : -_TRAILER_SIZE].to_pybytes())[0]
    return footer


def _start(metadata: thrift.Fields) -> int:
    return int(metadata.get(DICTIONARY_START, metadata[DATA_START])[1])
