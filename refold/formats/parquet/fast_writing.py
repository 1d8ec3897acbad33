"""The fast lane for writing: each leaf of a row group as one page, with its dictionary if that pays."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from msgspec import Struct
from msgspec.structs import replace
from zlib_ng import zlib_ng

from avpath.arrow.columns import stored_offsets
from avpath.kernels.machine import BLOCK, Bytes, extent
from refold.formats.parquet import footers, thrift
from refold.formats.parquet import write_kernel as kernel
from refold.formats.parquet.footers import LeafChunk
from refold.formats.parquet.leaves import Leaf
from refold.formats.parquet.thrift import BINARY, I32, I64, LIST, STRUCT
from refold.formats.parquet.write_kernel import BIT, DECLINED, LIVE, TEXT, Ends, Ints
from refold.formats.scanning.scratch import scratch

# By the numbers of parquet.thrift.
_CODECS = {"none": 0, "snappy": 1, "gzip": 2, "brotli": 4, "zstd": 6, "lz4": 7}
_PLAIN, _RUNS, _CODED = 0, 3, 8
_DATA_PAGE, _DICTIONARY_PAGE = 0, 2
_BOOLEAN, _INT32, _INT64, _FLOAT, _DOUBLE, _BYTE_ARRAY = 0, 1, 2, 4, 5, 6

_PHYSICAL = {
    pa.bool_(): _BOOLEAN,
    **dict.fromkeys([pa.int32(), pa.date32(), pa.time32("ms")], _INT32),
    **dict.fromkeys([pa.int64(), pa.time64("us"), pa.time64("ns")], _INT64),
    **{pa.timestamp(unit, zone): _INT64 for unit in ("ms", "us", "ns") for zone in (None, "UTC")},
    pa.float32(): _FLOAT,
    pa.float64(): _DOUBLE,
    **dict.fromkeys([pa.string(), pa.binary()], _BYTE_ARRAY),
}
_WIDTHS = {_BOOLEAN: BIT, _INT32: 4, _INT64: 8, _FLOAT: 4, _DOUBLE: 8, _BYTE_ARRAY: TEXT}
_NUMBERS = {_BOOLEAN: "<i4", _INT32: "<i4", _INT64: "<i8", _FLOAT: "<f4", _DOUBLE: "<f8"}
_MOST_ENTRIES, _DICTIONARY_BYTES = 1 << 16, 1 << 20
_LONGEST_EXTREME = 4096
_MOST_SLOTS = 1 << 22  # each takes about 24 bytes here, even if it is one bit in Arrow
_SLACK = 4 * BLOCK


class _DeclinedError(Exception):
    pass


class _Levels(Struct, frozen=True):
    slots: Ints  # with room after the last
    repeats: Ints
    ends: Ends
    level: int = 0  # of definition, for a live slot
    depth: int = 0  # in arrays and maps

    @property
    def count(self) -> int:
        return int(self.ends[-1])


class _Coded(Struct, frozen=True):
    entries: Bytes  # with room after the last
    size: int
    count: int
    codes: Ints


class _Page(Struct, frozen=True):
    header: bytes
    packed: bytes | pa.Buffer
    size: int  # before it was packed


class FastEncoder:
    def __init__(self, batches: Sequence[pa.RecordBatch], codec: str, dictionaries: Collection[str]) -> None:
        self.batches = batches
        self.codec = codec
        self.dictionaries = dictionaries
        slots = np.concatenate([np.arange(LIVE, LIVE + len(each), dtype=np.int32) for each in batches])
        ends = np.cumsum([len(each) for each in batches])
        self.rows = _Levels(np.pad(slots, (0, 8)), np.zeros(len(slots) + 8, np.int32), ends)

    def chunks(self, column: int, field: pa.Field, leaves: Sequence[Leaf]) -> list[LeafChunk] | None:
        """None leaves the column to the library."""
        if any(leaf.type not in _PHYSICAL for leaf in leaves):
            return None
        try:
            found = _leaf_levels(field, [batch.column(column) for batch in self.batches], self.rows)
            return [self._chunk(leaf, *below) for leaf, below in zip(leaves, found, strict=True)]
        except _DeclinedError:
            return None

    def _chunk(self, leaf: Leaf, parts: Any, levels: _Levels) -> LeafChunk:
        physical, count = _PHYSICAL[leaf.type], levels.count
        page = scratch.area("page", 12 * count + int(parts["span"].sum()) + _SLACK)
        start = _put_levels(levels.repeats, count, levels.depth, page, 0)
        start = _put_levels(levels.slots, count, levels.level, page, start)
        present = int(np.count_nonzero(levels.slots[:count] >= LIVE))
        size = kernel.put_plain(parts, levels.ends, levels.slots, _WIDTHS[physical], page[start:])
        if size == DECLINED:
            raise _DeclinedError
        may_code = present and physical != _BOOLEAN and leaf.name in self.dictionaries
        coded = _coded(page[start:], size, _WIDTHS[physical], present) if may_code else None
        metadata: thrift.Fields = {1: (I32, physical), 5: (I64, count)}
        if not levels.depth:
            distinct = (coded.entries, coded.size) if coded else (page[start:], size)
            metadata[12] = STRUCT, {3: (I64, count - present), **_extremes(*distinct, physical)}
        pages, end = [], start + size
        if coded:
            header = {1: (I32, coded.count), 2: (I32, _PLAIN)}
            pages.append(self._page(coded.entries[: coded.size], _DICTIONARY_PAGE, {7: (STRUCT, header)}))
            page[start] = (most := max(coded.count - 1, 1)).bit_length()
            end = kernel.put_runs(coded.codes, present, most, page, start + 1)
        elif physical == _BOOLEAN:
            bits = np.packbits(page[start:end:4], bitorder="little")
            page[start : (end := start + len(bits))] = bits
        header = {1: (I32, count), 2: (I32, _CODED if coded else _PLAIN), 3: (I32, _RUNS), 4: (I32, _RUNS)}
        return self._described(
            leaf, [*pages, self._page(page[:end], _DATA_PAGE, {5: (STRUCT, header)})], metadata
        )

    def _page(self, content: Bytes, kind: int, details: thrift.Fields) -> _Page:
        codec = "lz4_raw" if self.codec == "lz4" else self.codec
        packed = content.tobytes() if codec == "none" else pa.compress(content.data, codec)
        checksum = (zlib_ng.crc32(packed) ^ 1 << 31) - (1 << 31)
        numbers = {n: (I32, value) for n, value in enumerate((kind, len(content), len(packed), checksum), 1)}
        return _Page(thrift.encode(numbers | details), packed, len(content))

    def _described(self, leaf: Leaf, pages: list[_Page], metadata: thrift.Fields) -> LeafChunk:
        """`pages` are the dictionary, if there is one, and the data."""
        *dictionary, data = (len(page.header) + len(page.packed) for page in pages)
        metadata |= {
            2: (LIST, (I32, [_PLAIN, _RUNS, _CODED] if dictionary else [_PLAIN, _RUNS])),
            3: (LIST, (BINARY, [name.encode() for name in leaf.path])),
            4: (I32, _CODECS[self.codec]),
            footers.UNPACKED_SIZE: (I64, sum(len(page.header) + page.size for page in pages)),
            footers.PACKED_SIZE: (I64, sum(dictionary) + data),
            footers.DATA_START: (I64, sum(dictionary)),
        }
        if dictionary:
            metadata[footers.DICTIONARY_START] = I64, 0
        return LeafChunk([part for page in pages for part in (page.header, page.packed)], metadata)


def _leaf_levels(field: pa.Field, arrays: list[pa.Array], outer: _Levels) -> Iterator[tuple[Any, _Levels]]:
    """For each leaf, the table of its buffers, and its levels."""
    parts, levels = _parts(arrays), replace(outer, level=outer.level + field.nullable)
    if parts["validity"].any():
        marked = _room(outer.count)
        if kernel.mark_nulls(parts, outer.ends, outer.slots, marked, outer.level) and not field.nullable:
            raise _DeclinedError
        levels = replace(levels, slots=marked)
    if pa.types.is_struct(field.type):
        for index, child in enumerate(field.type):
            yield from _leaf_levels(child, [array.field(index) for array in arrays], levels)
    elif pa.types.is_nested(field.type):
        if (most := outer.count + int(parts["span"].sum())) > _MOST_SLOTS:
            raise _DeclinedError
        slots, repeats = _room(most), _room(most)
        inner = _Levels(slots, repeats, outer.ends.copy(), levels.level + 1, levels.depth + 1)
        targets = slots.view(np.uint8), repeats.view(np.uint8)
        if not kernel.expand(
            parts, inner.ends, levels.slots, levels.repeats, *targets, levels.level, inner.depth
        ):
            raise _DeclinedError
        members = [
            array.values.slice(*span)
            for array, span in zip(arrays, parts[["first", "span"]].tolist(), strict=True)
        ]
        yield from _leaf_levels(field.type.field(0), members, inner)
    else:
        yield parts, levels


def _parts(arrays: list[pa.Array]) -> Any:
    kind, parts = arrays[0].type, np.zeros(len(arrays), kernel.PART)
    has_offsets = pa.types.is_list(kind) or pa.types.is_map(kind) or _PHYSICAL.get(kind) == _BYTE_ARRAY
    for index, array in enumerate(arrays):
        if len(array):
            validity, values, characters = (*array.buffers()[: kind.num_buffers], None, None)[:3]
            first, last = stored_offsets(array)[:: len(array)].tolist() if has_offsets else (0, 0)
            extents = *extent(validity if array.null_count else None), *extent(values), *extent(characters)
            parts[index] = (array.offset, *extents, first, last - first)
    return parts


def _room(count: int) -> Ints:
    return np.frombuffer(pa.allocate_buffer(4 * count + _SLACK), np.int32)


def _put_levels(levels: Ints, count: int, most: int, page: Bytes, start: int) -> int:
    if not most:
        return start
    end = kernel.put_runs(levels, count, most, page, start + 4)
    page[start : start + 4].view("<i4")[0] = end - start - 4
    return end


def _coded(plain: Bytes, size: int, width: int, count: int) -> _Coded | None:
    most = min(count, _MOST_ENTRIES)
    table, starts = np.zeros(2 << (most - 1).bit_length(), np.int32), _room(most)[: most + 1]
    entries, codes = scratch.area("entries", _DICTIONARY_BYTES), _room(count)
    known = kernel.code_values(plain, size, width, table, entries, starts, codes)
    return None if known == DECLINED else _Coded(entries, int(starts[known]), known, codes)


def _extremes(plain: Bytes, size: int, physical: int) -> thrift.Fields:
    """None are stated beside a NaN, which readers order in different ways."""
    if not size:
        return {}
    if physical == _BYTE_ARRAY:
        places = divmod(kernel.find_extremes(plain, size), 1 << 32)
        high, low = (plain[at + 4 :][: plain[at : at + 4].view("<i4")[0]] for at in places)
        if max(len(high), len(low)) > _LONGEST_EXTREME:
            return {}
    else:
        numbers = plain[:size].view(_NUMBERS[physical])
        high, low = numbers.max(keepdims=True), numbers.min(keepdims=True)
        if np.isnan(high[0]):
            return {}
        high, low = high + 0, -(0 - low)  # a zero is +0.0 as the greatest, and -0.0 as the least
        if physical == _BOOLEAN:
            high, low = high.astype(bool), low.astype(bool)
    return {5: (BINARY, high.tobytes()), 6: (BINARY, low.tobytes())}
