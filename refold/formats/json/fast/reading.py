"""The fast lane for reading: the kernels' buffers as Arrow arrays."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from avpath import types
from avpath.arrow.needs import EVERYTHING, Needs
from refold.formats.json.cells import Widths
from refold.formats.json.chunks import Chunk, Offsets, Spans
from refold.formats.json.fast import read_table
from refold.formats.json.fast.fill_kernel import fill, lay_out
from refold.formats.json.fast.keys import GUESS, GUESSES
from refold.formats.json.fast.read_table import ReadTable
from refold.formats.json.fast.scan_kernel import BLANK, ENTRY, TAKEN, find_newlines, scan
from refold.formats.json.fast.tally_kernel import tally
from refold.formats.json.fitting import defaults
from refold.formats.json.keyed import Usage
from refold.formats.json.lines import Lines
from refold.formats.json.shapes import Shape
from refold.formats.json.spellings import is_spelled, read_spelled
from refold.formats.scanning.scratch import scratch
from refold.formats.window import Bytes

_KEY_BYTES = 4096  # the library takes records with longer keys that have escapes
_MAP_KEY_BYTES = 1 << 19
_EXTENT = ["storage", "rows", "present", "validity", "values", "characters", "size"]

Nodes = NDArray[np.void]
Tally = list[tuple[int, ...]]  # by node


class FastReader:
    def __init__(self, root: pa.Field, needs: Needs) -> None:
        self.root = root
        self.table = table = ReadTable(root, needs)
        storages = table.nodes["storage"]
        self.index_bytes = 64 << len(storages).bit_length()
        self.map_key_bytes = _MAP_KEY_BYTES if read_table.MAP in storages else 8
        self.has_decimals = read_table.DIGITS in storages
        self.kinds = [field.type for field in table.fields]
        self.converted = [_is_converted(field) for field in table.fields]
        self.required = [
            _required(field, nodes) for field, nodes in zip(table.fields, table.children, strict=True)
        ]

    def spans(self, chunk: Chunk) -> Spans:
        if not isinstance(chunk, Lines):
            return chunk.spans()
        places = scratch.area("tape", 8 * len(chunk.text))
        count = find_newlines(chunk.text, chunk.start, chunk.end, places)
        return chunk.between(places.view(np.int64)[:count].copy())

    def read(self, chunk: Chunk, spans: Spans) -> tuple[pa.StructArray, Offsets, Offsets] | None:
        """The rows that the kernel took, their positions, and those that it declined. None declines all."""
        return self._filled(chunk, *self._scan(chunk, spans))

    def _filled(
        self, chunk: Chunk, nodes: Nodes, tape: Bytes, outcomes: Bytes
    ) -> tuple[pa.StructArray, Offsets, Offsets] | None:
        arena = pa.allocate_buffer(lay_out(tape, nodes))
        fill(chunk.text, tape, nodes, np.frombuffer(arena, np.uint8))
        try:
            rows = self._array(read_table.ROOT, nodes[_EXTENT].tolist(), arena)
        except ValueError:
            return None
        return rows, np.flatnonzero(outcomes == TAKEN), _declined(chunk, outcomes)

    def _scan(self, chunk: Chunk, spans: Spans) -> tuple[Nodes, Bytes, Bytes]:
        text = chunk.text
        tape = scratch.area("tape", (len(text) // 2 + 2) * ENTRY)  # a value takes two bytes at least
        marks = scratch.area("marks", len(text) // 8)
        guesses = np.zeros(GUESSES, GUESS)
        nodes, outcomes = self.table.nodes.copy(), np.empty(len(spans[0]), np.uint8)
        sizes = (self.index_bytes, self.map_key_bytes, _KEY_BYTES)
        index, map_keys, key = (np.zeros(size, np.uint8) for size in sizes)
        used = scan(
            text, marks, guesses, *spans, nodes, self.table.names, index, map_keys, key, tape, outcomes
        )
        return nodes, tape[:used], outcomes

    def _array(self, node: int, extents: list[Any], arena: pa.Buffer) -> pa.Array:
        """Raises `ValueError` if some value does not fit a declared type."""
        storage, rows, present, validity, values, characters, size = extents[node]
        kind = self.kinds[node]
        if storage == read_table.NOTHING:
            return pa.nulls(rows)
        buffers = [None if present == rows else arena.slice(validity, values - validity)]
        if storage != read_table.RECORD:
            buffers.append(arena.slice(values, characters - values))
        if storage in (read_table.TEXT, read_table.DIGITS):
            buffers.append(arena.slice(characters, size))
        if self.converted[node]:
            stored = pa.Array.from_buffers(_STORED_AS[storage], rows, buffers, rows - present)
            return _convert(stored, self.table.fields[node])
        for child in self.required[node]:
            if extents[child][2] < (present if storage == read_table.RECORD else extents[child][1]):
                raise ValueError("a value is missing")
        children = [self._array(child, extents, arena) for child in self.table.children[node]]
        if storage == read_table.UNION:
            children.insert(0, pa.Array.from_buffers(pa.int16(), rows, [None, buffers.pop()]))
        elif storage == read_table.MAP:
            children = [
                pa.Array.from_buffers(kind.field(0).type, len(children[0]), [None], children=children)
            ]
        return pa.Array.from_buffers(kind, rows, buffers, rows - present, children=children)


class Checker(FastReader):
    """Passes the records that fit a schema which is being inferred, and counts their keys."""

    def __init__(self, root: pa.Field) -> None:
        super().__init__(root, EVERYTHING)
        self.widths = Widths(root)

    def check(self, chunk: Chunk, spans: Spans) -> tuple[Offsets, Tally]:
        """The positions of the records that may not fit, and the tally of the others."""
        nodes, declined = self.table.nodes.copy(), [np.empty(0, np.int64)]
        # Only building the columns shows whether numbers fit a decimal.
        runs = self.widths.runs(chunk.text, spans) if self.has_decimals else [(slice(0, None), 0)]
        for run, _ in runs:
            scanned, tape, outcomes = self._scan(chunk, (spans[0][run], spans[1][run]))
            if self.has_decimals and self._filled(chunk, scanned, tape, outcomes) is None:
                declined.append(np.arange(run.start, run.stop))
            else:
                tally(tape, nodes)
                declined.append(_declined(chunk, outcomes) + run.start)
        return np.concatenate(declined), nodes[["storage", "rows", "present", "filled", "size"]].tolist()

    def count(self, counts: Tally, shape: Shape, node: int = read_table.ROOT) -> None:
        """Add a tally to `shape`, in which some records may have become maps since."""
        storage, rows, *usage = counts[node]
        shape.uses += rows
        children = self.table.children[node]
        if storage == read_table.UNION:
            for child in children:
                self.count(counts, shape, child)
        elif not rows:
            return
        elif storage == read_table.RECORD:
            shape.usage.absorb(Usage(*usage))
            for child in children:
                below = shape.entries or (shape.fields or {})[self.table.fields[child].name]
                self.count(counts, below, child)
        elif children and (member := shape.entries if storage == read_table.MAP else shape.elements):
            self.count(counts, member, children[-1])


_STORED_AS = {
    read_table.LONG: pa.int64(),
    read_table.DOUBLE: pa.float64(),
    read_table.TEXT: pa.string(),
    read_table.DIGITS: pa.string(),
}


def _declined(chunk: Chunk, outcomes: Bytes) -> Offsets:
    return np.flatnonzero(outcomes > (BLANK if chunk.unit == "line" else TAKEN))


def _required(field: pa.Field, nodes: list[int]) -> list[int]:
    """The nodes below that must have a value. The library fills in defaults, or words the error."""
    if types.is_record(field):
        filled = defaults(field)
        pairs = zip(nodes, field.type, strict=True)
        return [node for node, child in pairs if not child.nullable or child.name in filled]
    is_collection = types.is_array(field) or types.is_map(field)
    return nodes[-1:] if is_collection and not types.member(field).nullable else []


def _is_converted(field: pa.Field) -> bool:
    kind = field.type
    return (
        kind in (pa.int32(), pa.float32())
        or pa.types.is_decimal(kind)
        or is_spelled(field)
        or types.is_enum(field)
    )


def _convert(stored: pa.Array, field: pa.Field) -> pa.Array:
    kind = field.type
    if pa.types.is_decimal(kind):
        return stored.cast(pa.decimal256(76, kind.scale)).cast(kind)
    if pa.types.is_string(stored.type):
        return read_spelled(stored, field)
    narrow = stored.cast(kind)
    if pa.types.is_floating(kind):
        same = pc.equal(narrow.cast(pa.float64()), stored)
        if pc.or_(same, pc.equal(narrow.cast(pa.string()).cast(pa.float64()), stored)).false_count:
            raise ValueError("a float cannot hold the number")
    return narrow
