"""Encodes one leaf of a row group from Arrow's buffers, which stay in their batches.

A leaf has a *slot* for each pair of Parquet's levels. One that is `LIVE` or more stands for that row of the
current array. A smaller one is the definition level at which a null or an empty array ended it.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from avpath.kernels import kernel, subroutine
from avpath.kernels.machine import (
    BLOCK,
    Bytes,
    bytes_at,
    copy,
    copy_block,
    copy_text,
    equal_run,
    leading_zeros,
    load8,
    load32,
    load64,
    load_bit,
    shift_right,
    store8,
    store16,
    store32,
    store64,
    swap_bytes,
    unsigned,
    widen,
)
from refold.formats.scanning.hashing import hash_bytes

Ints = NDArray[np.int32]
Ends = NDArray[np.int64]  # where the slots of each batch end

LIVE = 1 << 12
TEXT, BIT = 0, -1  # in place of a value's width
DECLINED = -1
# For each batch: an array's first row, each buffer's address and size, and what its offsets span.
_BUFFERS = ("validity", "validity_size", "values", "values_size", "characters", "characters_size")
PART = np.dtype([(name, np.int64) for name in ("offset", *_BUFFERS, "first", "span")], align=True)

_RUN = 256  # values under one header
_MOST_PROBES = 64
_STEPS = np.array([*range(8), *[0] * 8], np.uint8)


@kernel
def mark_nulls(parts: Any, ends: Ends, slots: Ints, marked: Ints, level: int) -> int:
    """Ends the slots of null rows at `level`, and gives their count."""
    count = first = 0
    for batch in range(len(parts)):
        part = parts[batch]
        validity, offset = bytes_at(part.validity, part.validity_size), part.offset
        for at in range(first, ends[batch]):
            slot = slots[unsigned(at)]
            is_null = len(validity) and (slot >= LIVE) & (
                load_bit(validity, offset + max(slot - LIVE, 0)) == 0
            )
            marked[unsigned(at)] = level if is_null else slot
            count += is_null
        first = ends[batch]
    return count


@kernel
def expand(
    parts: Any,
    ends: Ends,
    slots: Ints,
    repeats: Ints,
    inner: Bytes,
    inner_repeats: Bytes,
    level: int,
    depth: int,
) -> bool:
    """Gives each member of the arrays a slot, and moves `ends`. An empty array ends at `level`."""
    to = first = 0
    for batch in range(len(parts)):
        part = parts[batch]
        offsets, offset = bytes_at(part.values, part.values_size), part.offset - LIVE
        base, span = part.first, part.span
        for at in range(first, ends[batch]):
            slot, start, count = slots[unsigned(at)], 0, 0
            if slot >= LIVE:
                start = load32(offsets, 4 * (offset + slot)) - base
                count = load32(offsets, 4 * (offset + slot) + 4) - base - start
            if (start | count < 0) | (start + count > span) | (to + 4 * count + BLOCK > len(inner)):
                return False
            done = 0
            while True:
                widen(inner, to + 4 * done, _STEPS, 0, LIVE + start + done)
                widen(inner_repeats, to + 4 * done, _STEPS, 8, depth)
                done += 8
                if done >= count:
                    break
            store32(inner, to, LIVE + start if count else min(slot, level))
            store32(inner_repeats, to, repeats[unsigned(at)])
            to += 4 * max(count, 1)
        first, ends[batch] = ends[batch], to >> 2
    return True


@kernel
def put_plain(parts: Any, ends: Ends, slots: Ints, width: int, page: Bytes) -> int:
    """The values of the live slots, a boolean as a 32-bit integer. Gives their size, or `DECLINED`."""
    to = first = 0
    for batch in range(len(parts)):
        part, own = parts[batch], slots[first : ends[batch]]
        values, offset = bytes_at(part.values, part.values_size), part.offset
        first = ends[batch]
        # No branch asks whether a slot is live: a dead one writes the first row, and is written over.
        if not len(values):
            continue
        if width == 8:
            for slot in own:
                store64(page, to, load64(values, 8 * (offset + max(slot - LIVE, 0))))
                to += 8 * (slot >= LIVE)
        elif width == TEXT:
            to = _put_texts(values, bytes_at(part.characters, part.characters_size), offset, own, page, to)
            if to == DECLINED:
                break
        else:
            for slot in own:
                row = offset + max(slot - LIVE, 0)
                store32(page, to, load_bit(values, row) if width == BIT else load32(values, 4 * row))
                to += 4 * (slot >= LIVE)
    return to


def _put_texts(offsets: Bytes, characters: Bytes, offset: int, slots: Ints, page: Bytes, to: int) -> int:
    for slot in slots:
        row, live = offset + max(slot - LIVE, 0), -int(slot >= LIVE)
        start = load32(offsets, 4 * row)
        size = (load32(offsets, 4 * row + 4) - start) & live
        if (start < 0) | (size < 0) | (start + size > len(characters)) | (to + size + 2 * BLOCK > len(page)):
            return DECLINED
        store32(page, to, size)
        if (size <= BLOCK) & (start + BLOCK <= len(characters)):
            copy_block(page, to + 4, characters, start)
        else:
            copy(page, to + 4, characters, start, size)
        to += (4 + size) & live
    return to


@kernel
def code_values(
    plain: Bytes, end: int, width: int, table: Ints, entries: Bytes, starts: Ints, codes: Ints
) -> int:
    """Gives each value the number of its entry, and the count of entries, or `DECLINED` if they overflow.

    `table` is zero at first, and has a power of two of places. `starts` gets the edges of the entries.
    """
    at = count = known = starts[0] = 0
    while at < end:
        size = width or 4 + load32(plain, at)
        place, probes = hash_bytes(0, plain, at, size) * len(table) >> 32, 0
        while True:
            found = int(table[unsigned(place)])
            if found == 0 or _common(entries, int(starts[unsigned(found - 1)]), plain, at, size) >= size:
                break
            place, probes = (place + 1) & (len(table) - 1), probes + 1
        if not found:
            start = starts[unsigned(known)]
            if (known + 1 == len(starts)) | (start + size + BLOCK > len(entries)) | (probes > _MOST_PROBES):
                return DECLINED
            copy_text(entries, start, plain, at, size)
            found = known = known + 1
            table[unsigned(place)], starts[unsigned(known)] = known, start + size
        codes[unsigned(count)] = found - 1
        at, count = at + size, count + 1
    return known


def _common(one: Bytes, start: int, other: Bytes, at: int, most: int) -> int:
    """How many bytes are equal before the first that differs, counted to at least `most`."""
    same = run = equal_run(one, start, other, at)
    while (run == BLOCK) & (same < most):
        run = equal_run(one, start + same, other, at + same)
        same += run
    return int(same)


@kernel
def find_extremes(plain: Bytes, end: int) -> int:
    """The places of the least and the greatest text, as the low and the high half."""
    at = least = greatest = 0
    low = high = _prefix(plain, 0)
    while at < end:
        prefix = _prefix(plain, at)
        if prefix <= low and _precedes(plain, at, least):
            least, low = at, prefix
        elif prefix >= high and _precedes(plain, greatest, at):
            greatest, high = at, prefix
        at += 4 + load32(plain, at)
    return greatest << 32 | least


def _prefix(plain: Bytes, at: int) -> int:
    """A number that orders texts by their first eight bytes."""
    size = min(load32(plain, at), 8)
    return unsigned(swap_bytes(load64(plain, at + 4) & ~(-1 << 4 * size << 4 * size)))


def _precedes(plain: Bytes, one: int, other: int) -> bool:
    size, other_size = load32(plain, one), load32(plain, other)
    shared = min(size, other_size)
    same = _common(plain, one + 4, plain, other + 4, shared)
    if same >= shared:
        return size < other_size
    return load8(plain, one + 4 + same) < load8(plain, other + 4 + same)


@kernel
def put_runs(values: Ints, count: int, most: int, page: Bytes, to: int) -> int:
    """Levels or codes of up to 16 bits, as repeated and as packed runs. Each counts as `most` at the most.

    The values after the last are set to zero up to a multiple of eight. Gives the end.
    """
    width = 64 - leading_zeros(most)
    for at in range(count, count + 7 & -8):
        values[unsigned(at)] = 0
    for start in range(0, count, _RUN):
        size, first, differs = min(count - start, _RUN), min(values[unsigned(start)], most), 0
        for at in range(start, start + size):
            differs |= min(values[unsigned(at)], most) ^ first
        if (differs == 0) & (size == _RUN):
            store16(page, to, 0x80 | 2 * _RUN >> 7 << 8)
            store16(page, to + 2, first)
            to += 2 + (width + 7 >> 3)
        else:
            store8(page, to, (size + 7 >> 3) << 1 | 1)
            to = _put_packed(values[start : start + size + 7 & -8], most, width, page, to + 1)
    return to


@subroutine
def _put_packed(values: Ints, most: int, width: int, page: Bytes, to: int) -> int:
    whole, odd = width >> 1, 4 * (width & 1)  # the bytes and the further bits that four values take
    for at in range(0, len(values), 8):
        low = high = 0
        for step in range(4):
            low |= min(values[unsigned(at + step)], most) << width * step
            high |= min(values[unsigned(at + 4 + step)], most) << width * step
        store64(page, to, low)
        store64(page, to + whole, high << odd | shift_right(low, 8 * whole & 63) & (1 << odd) - 1)
        to += width
    return to
