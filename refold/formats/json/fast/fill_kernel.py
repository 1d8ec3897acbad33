"""The second reading kernel: it turns the tape into Arrow's buffers, which lie side by side in one arena."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from avpath.kernels import kernel
from avpath.kernels.machine import (
    BLOCK,
    equal_bits,
    load8,
    load64,
    prefetch,
    store8,
    store16,
    store32,
    store64,
    unsigned,
)
from refold.formats.json.fast.read_table import ARRAY, BOOLEAN, DOUBLE, LONG, MAP, ROOT, TEXT, UNION
from refold.formats.json.fast.scan_kernel import ENTRY
from refold.formats.json.fast.strings import unescape
from refold.formats.window import Bytes

Slots = NDArray[np.int64]

_BAND = 8192  # entries
_LOOK_AHEAD = 32  # rows
_LOW_HALF = 0xFFFFFFFF
_VALUE_BITS = np.zeros(MAP + 1, np.uint8)
_VALUE_BITS[[BOOLEAN, UNION, LONG, DOUBLE]] = [1, 16, 64, 64]
_VALUE_BITS[TEXT:] = 32


@kernel
def lay_out(tape: Bytes, nodes: Any) -> int:
    """Count what each node holds, give its buffers their places, and give the size of the arena."""
    at = 0
    while at < len(tape):
        number, value = load64(tape, at), load64(tape, at + 8)
        node = nodes[unsigned(abs(number))]
        node.present += number > 0
        node.rows += 1
        node.size += ((value >> 32) - (value & _LOW_HALF)) & _LOW_HALF  # means nothing unless it is text
        at += ENTRY
    for number in range(len(nodes)):
        node = nodes[unsigned(number)]
        if node.union:
            nodes[unsigned(node.union)].present += node.present
            nodes[unsigned(node.union)].rows += node.rows
    size = rows = 0
    for number in range(len(nodes)):
        node = nodes[unsigned(number)]
        node.rows = nodes[unsigned(node.counter)].rows
        node.first_slot, rows = rows, _after(rows, node.rows)
        node.validity = size
        node.values = size = _after(size, node.rows >> 3)
        node.characters = size = _after(size, (node.rows + 1) * load8(_VALUE_BITS, node.storage) >> 3)
        node.size *= (node.storage >= TEXT) & (node.storage < ARRAY)
        size = _after(size, node.size + BLOCK)
    return size


def slot_count(nodes: Any) -> int:
    return _after(int(nodes["first_slot"][-1]), int(nodes["rows"][-1]) + _LOOK_AHEAD)


def _after(start: int, size: int) -> int:
    return (start + size + 64) & -64


@kernel
def fill(text: Bytes, tape: Bytes, nodes: Any, slots: Slots, flags: Bytes, arena: Bytes) -> None:
    """Each row of a node has a slot, and a flag that is 0 at first and is set if the slot has a value."""
    for node in nodes:
        node.size = 0
    at = 0
    while at < len(tape):
        at = _sort_band(tape, at, nodes, slots, flags)
        for node in nodes:
            if (node.storage >= TEXT) & (node.storage < ARRAY):
                _put_texts(arena, node, nodes[unsigned(node.counter)].row, slots, flags, text)
    for number in range(len(nodes)):
        node = nodes[unsigned(number)]
        first, storage, values = node.first_slot, node.storage, node.values
        own, is_set = slots[first : first + node.rows], flags[first:]
        _pack_bits(arena, node.validity, is_set, len(own))
        if storage >= ARRAY:
            _put_offsets(arena, values, own, is_set, nodes[unsigned(node.first_member)].row)
        elif storage >= TEXT:
            store32(arena, values, 0)
        elif storage >= LONG:
            for row in range(len(own)):
                store64(arena, values + 8 * row, _value(own, is_set, row))
        elif storage == UNION:
            for row in range(len(own)):
                store16(arena, values + 2 * row, _value(own, is_set, row))
        elif storage == BOOLEAN:
            for row in range(len(own)):
                store8(is_set, row, _value(own, is_set, row))
            _pack_bits(arena, values, is_set, len(own))


def _sort_band(tape: Bytes, at: int, nodes: Any, slots: Slots, flags: Bytes) -> int:
    """Takes whole records, so few that their text stays in the processor's cache. Gives where they end.

    The slot of an array or a map gets its first member's row.
    """
    end = min(at + (_BAND + len(nodes)) * ENTRY, len(tape))
    while end < len(tape) and load64(tape, end) != ROOT:
        end += ENTRY
    while at < end:
        number, value = load64(tape, at), load64(tape, at + 8)
        node = nodes[unsigned(abs(number))]
        counter = nodes[unsigned(node.counter)]
        row = counter.row = counter.row + node.counts
        slot = unsigned(node.first_slot + row - 1)
        slots[slot], flags[slot] = value + nodes[unsigned(node.first_member)].row, number > 0
        if node.union:
            slot = unsigned(nodes[unsigned(node.union)].first_slot + row - 1)
            slots[slot], flags[slot] = node.tag, 1
        at += ENTRY
    return end


def _value(slots: Slots, flags: Bytes, row: int) -> int:
    return int(slots[unsigned(row)] & -load8(flags, row))


def _pack_bits(arena: Bytes, start: int, flags: Bytes, rows: int) -> None:
    for row in range(0, rows, BLOCK):
        store32(arena, start + (row >> 3), equal_bits(flags, row, 1))


def _put_offsets(arena: Bytes, offsets: int, slots: Slots, flags: Bytes, offset: int) -> None:
    """A row without a value starts where the next does."""
    store32(arena, offsets + 4 * len(slots), offset)
    for row in range(len(slots) - 1, -1, -1):
        offset = slots[unsigned(row)] if load8(flags, row) else offset
        store32(arena, offsets + 4 * row, offset)


def _put_texts(arena: Bytes, node: Any, rows: int, slots: Slots, flags: Bytes, text: Bytes) -> None:
    """Goes on from the rows that are done."""
    first, characters, offsets = node.first_slot, node.characters, node.values + 4
    end = characters + node.size
    for row in range(node.filled, rows):
        coming = slots[unsigned(first + row + _LOOK_AHEAD)]
        prefetch(text, min(coming & _LOW_HALF, len(text) - 1))  # the scan has long since moved past it
        span = _value(slots, flags, first + row)
        end = unescape(arena, end, text, span & _LOW_HALF, span >> 32)
        store32(arena, offsets + 4 * row, end - characters)
    node.filled, node.size = rows, end - characters
