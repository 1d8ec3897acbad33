"""Gathers a batch's buffers into one arena for the write kernel."""

from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from avpath.columns import stored_offsets
from refold.formats.avro import logical, write_kernel
from refold.formats.avro.codecs import PADDING
from refold.formats.avro.columns import Column, is_valid
from refold.formats.avro.layout import Node
from refold.formats.avro.program import (
    BOOLEAN,
    BYTES,
    ENTER,
    ENUM,
    FIXED,
    INT,
    LONG,
    OPTIONAL,
    UNION,
    Program,
)

_MOST_BYTES_PER_ROW = {
    BYTES: 5,
    LONG: 10,
    INT: 5,
    ENUM: 5,
    BOOLEAN: 1,
    FIXED: 0,
    OPTIONAL: 1,
    UNION: 3,
    ENTER: 6,
}


class FastEncoder:
    def __init__(self, root: Node) -> None:
        self.root = root
        self.program = Program(root)

    def encode(
        self, columns: dict[Node, Column], block_size: int, most_records: int
    ) -> list[tuple[int, memoryview]] | None:
        """The count and the bytes of each block. None leaves the batch to the library lane."""
        rows = len(columns[self.root].array)
        if rows == 0:
            return []
        arena, places, room = _Arena(), [], PADDING
        for code, node, _ in self.program.steps:
            places.append(_place(code, node, columns, arena))
            room += _MOST_BYTES_PER_ROW.get(code, 0) * len(columns[node].array)
        table = self.program.table.copy()
        table["column"], table["cursor"], table["limit"] = np.array(places).T
        target = _allocated(room + arena.size)  # only the pages that get written take memory
        ends = np.empty((len(target) // block_size + rows // most_records + 1, 2), np.int64)
        blocks = write_kernel.encode(table, arena.gathered(), rows, target, ends, block_size, most_records)
        if blocks < 0:
            return None
        edges = pairwise([(0, 0), *ends[:blocks].tolist()])
        return [(last - first, target.data[start:stop]) for (first, start), (last, stop) in edges]


def _allocated(size: int) -> NDArray[np.uint8]:
    return np.frombuffer(pa.allocate_buffer(size), np.uint8)


class _Arena:
    def __init__(self) -> None:
        self.parts: list[NDArray[np.uint8]] = []
        self.size = 0

    def add(self, buffer: Any, start: int, size: int) -> int:
        """Gives the place of the part. numpy refuses one that `buffer` does not hold."""
        if size:
            self.parts.append(np.frombuffer(buffer, np.uint8, size, start))
        self.size += size
        return self.size - size

    def add_bits(self, array: pa.Array, buffer: int) -> int:
        skipped: int = array.offset & 7
        return (
            8 * self.add(array.buffers()[buffer], array.offset >> 3, (skipped + len(array) + 7) >> 3)
            + skipped
        )

    def gathered(self) -> NDArray[np.uint8]:
        whole = _allocated(self.size + PADDING)
        np.concatenate([*self.parts, np.zeros(PADDING, np.uint8)], out=whole)
        return whole


def _place(code: int, node: Node, columns: dict[Node, Column], arena: _Arena) -> tuple[int, int, int]:
    """The operation's column, what to add to its offsets, and the limit of those."""
    array, stored = columns[node]
    if code not in _MOST_BYTES_PER_ROW or len(array) == 0:
        return -1, 0, 0
    if code == OPTIONAL:
        if pa.types.is_null(array.type):
            return 8 * arena.add(bytes(len(array) // 8 + 1), 0, len(array) // 8 + 1), 0, 0
        return arena.add_bits(array, 0) if array.null_count else -1, 0, 0
    if code == UNION:
        return -1 if node.kind != "union" else arena.add(_branches(node, stored), 0, 4 * len(array)), 0, 0
    if code == ENTER:
        offsets = stored_offsets(array)
        return arena.add(offsets, 0, offsets.nbytes), -int(offsets[0]), len(columns[node.children[0]].array)
    assert stored is not None
    if code == BYTES:
        offsets = stored_offsets(stored)
        first, last = int(offsets[0]), int(offsets[-1])
        text = arena.add(stored.buffers()[2], first, last - first)
        return arena.add(offsets, 0, offsets.nbytes), text - first, text + last - first
    if code == BOOLEAN:
        return arena.add_bits(stored, 1), 0, 0
    width = stored.type.byte_width
    return arena.add(stored.buffers()[1], width * stored.offset, width * len(stored)), 0, 0


def _branches(node: Node, tags: pa.Array) -> NDArray[np.int32]:
    """Avro's branch indexes, which count null too."""
    indexes = logical.numbers(tags.buffers()[1], np.int16, len(tags), tags.offset).astype(np.int32)
    if node.null_at is not None:
        indexes += indexes >= node.null_at
        indexes[~is_valid(tags)] = node.null_at
    return indexes
