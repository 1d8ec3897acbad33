"""The second reading kernel: it turns the tape into Arrow's buffers, which lie side by side in one arena."""

from typing import Any

import numpy as np

from avpath.kernels import kernel
from avpath.kernels.machine import (
    BLOCK,
    equal_bits,
    load8,
    load32,
    load64,
    prefetch,
    store8,
    store16,
    store32,
    store64,
    unsigned,
)
from refold.formats.json.fast.read_table import ARRAY, BOOLEAN, DOUBLE, LONG, MAP, TEXT, UNION
from refold.formats.json.fast.scan_kernel import ENTRY
from refold.formats.json.fast.strings import unescape
from refold.formats.window import Bytes

_LOOK_AHEAD = 32 * ENTRY
_LOW_HALF = 0xFFFFFFFF
_VALUE_BYTES = np.zeros(MAP + 1, np.uint8)
_VALUE_BYTES[[BOOLEAN, UNION, LONG, DOUBLE]] = [1, 2, 8, 8]
_VALUE_BYTES[TEXT:] = 4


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
    size = 0
    for number in range(len(nodes)):
        node = nodes[unsigned(number)]
        node.rows = nodes[unsigned(node.counter)].rows
        node.validity = size
        node.values = size = _after(size, node.rows)
        node.characters = size = _after(size, (node.rows + 1) * load8(_VALUE_BYTES, node.storage))
        node.size *= (node.storage >= TEXT) & (node.storage < ARRAY)
        size = _after(size, node.size + BLOCK)
    return size


def _after(start: int, size: int) -> int:
    return (start + size + 64) & -64


@kernel
def fill(text: Bytes, tape: Bytes, nodes: Any, arena: Bytes) -> None:
    for number in range(len(nodes)):
        node = nodes[unsigned(number)]
        # Values that will all be written need no zeros first.
        is_whole = (node.storage >= LONG) & (node.present == node.rows)
        for at in range(node.validity, node.values + 8 if is_whole else node.characters, 8):
            store64(arena, at, 0)
        node.size = 0

    for at in range(0, len(tape), ENTRY):
        number, value = load64(tape, at), load64(tape, at + 8)
        coming = load64(tape, min(at + _LOOK_AHEAD, len(tape)) - 8)
        prefetch(text, min(coming & _LOW_HALF, len(text) - 1))  # the scan has long since moved past it
        node = nodes[unsigned(abs(number))]
        counter = nodes[unsigned(node.counter)]
        row = counter.row = counter.row + node.counts
        storage, values = node.storage, node.values
        store8(arena, node.validity + row - 1, number > 0)
        if node.union:
            union = nodes[unsigned(node.union)]
            store8(arena, union.validity + row - 1, 1)
            store16(arena, union.values + 2 * row - 2, node.tag)
        if storage >= ARRAY:
            store32(arena, values + 4 * row - 4, nodes[unsigned(node.first_member)].row + 1)
        elif storage >= TEXT:
            characters, size = node.characters, node.size
            store32(arena, values + 4 * row - 4, size + 1)
            node.size = unescape(arena, characters + size, text, value & _LOW_HALF, value >> 32) - characters
        elif storage >= LONG:
            store64(arena, values + 8 * row - 8, value)
        elif storage == BOOLEAN:
            store8(arena, values + row - 1, value)

    for number in range(len(nodes)):
        node = nodes[unsigned(number)]
        _pack_bits(arena, node.validity, node.rows)
        if node.storage == BOOLEAN:
            _pack_bits(arena, node.values, node.rows)
        elif node.storage >= TEXT:
            _finish_offsets(
                arena, node, node.size if node.storage < ARRAY else nodes[unsigned(node.first_member)].row
            )


def _pack_bits(arena: Bytes, start: int, rows: int) -> None:
    """They were stored as bytes, which need not wait for their neighbours."""
    for row in range(0, rows, BLOCK):
        store32(arena, start + (row >> 3), equal_bits(arena, start + row, 1))


def _finish_offsets(arena: Bytes, node: Any, offset: int) -> None:
    """They were stored plus 1. A row without one starts where the next does."""
    values = node.values
    store32(arena, values + 4 * node.rows, offset)
    for at in range(values + 4 * node.rows - 4, values - 4, -4):
        stored = load32(arena, at)
        offset = stored - 1 if stored else offset
        store32(arena, at, offset)
