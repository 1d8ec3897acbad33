"""Walks Arrow buffers with the operations of a `program`, and writes Avro bytes.

One operation writes less than `PADDING` bytes, or checks its size, and each begins by checking for that room.
The caller has made sure that every column has a value for each of its rows.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from avpath.kernels import kernel
from avpath.kernels.machine import (
    BLOCK,
    Bytes,
    bytes_at,
    copy,
    copy_block,
    leading_zeros,
    load32,
    load64,
    load_bit,
    shift_right,
    store8,
    store32,
    store64,
    unsigned,
)
from refold.formats.avro import program
from refold.formats.avro.codecs import PADDING
from refold.formats.avro.program import Table

OPERATION = np.dtype(
    [
        *((name, np.int64) for name in program.INSTRUCTIONS),
        ("address", np.int64),  # of the values, offsets or bits; 0 if there are none
        ("size", np.int64),
        # The bits to skip, the first row's offset, or for NEXT the row to go back to.
        ("first", np.int64),
        ("text", np.int64),  # the address of the bytes that the offsets point into
        # How many of those bytes or of a loop's members there are, or for NEXT the row to stop at.
        ("limit", np.int64),
    ],
    align=True,
)


def _put_long(target: Bytes, position: int, value: int) -> int:
    number = value << 1 ^ value >> 63
    if not number & ~0x7F:
        store8(target, position, number)
        return position + 1
    word = (number & 0x000000000FFFFFFF) | (number & 0x00FFFFFFF0000000) << 4
    word = (word & 0x00003FFF00003FFF) | (word & 0x0FFFC0000FFFC000) << 2
    word = (word & 0x007F007F007F007F) | (word & 0x3F803F803F803F80) << 1
    rest = shift_right(number, 56)
    if rest:
        store64(target, position, word | ~0x7F7F7F7F7F7F7F7F)
        store64(target, position + 8, rest | 0x100)
        return position + 9 + (rest >> 7)
    continued = (63 - leading_zeros(word)) >> 3
    store64(target, position, word | (0x0080808080808080 & (1 << 8 * continued) - 1))
    return int(position + continued + 1)


def _bit(operation: Any, row: int) -> int:
    return load_bit(bytes_at(operation["address"], operation["size"]), operation["first"] + row)


def _is_present(operation: Any, row: int) -> int:
    return _bit(operation, row) if operation["address"] else 1


def _put_bytes(target: Bytes, at: int, room: int, operation: Any, row: int, present: int) -> int:
    """The position after them, which is past `room` if they cannot be written."""
    offsets = bytes_at(operation["address"], operation["size"])
    text = bytes_at(operation["text"], operation["limit"])
    start = load32(offsets, 4 * row)
    length = (load32(offsets, 4 * row + 4) - start) & -present
    if unsigned(length) <= unsigned(BLOCK) and 0 <= start <= len(text) - BLOCK:
        store8(target, at, 2 * length)
        copy_block(target, at + 1, text, start)
        return at + length + present
    if start < 0 or not 0 <= length <= min(len(text) - start, room - at):
        return room + 1
    at = _put_long(target, at, length)
    copy(target, at, text, start, length)
    return at + length - 1 + present


@kernel
def encode(table: Table, rows: int, target: Bytes, blocks: NDArray[np.int64], size: int, most: int) -> int:
    """Notes in `blocks` the row and position at which each block of about `size` bytes or `most` rows ends.

    Gives the number of blocks, or -1 if offsets point outside their data or there is too little room.
    """
    block = position = record = row = step = 0
    room, full_at, last = len(target) - PADDING, size, min(most, rows)
    while position <= room:
        operation = table[np.uint64(step)]
        code, values = operation["code"], bytes_at(operation["address"], operation["size"])
        step += 1
        if code == program.BYTES:
            position = _put_bytes(target, position, room, operation, row, 1)
        elif code == program.OPTIONAL_BYTES:
            present = _is_present(operation, row)
            store8(target, position, operation["argument"] ^ 2 * present)
            position = _put_bytes(target, position + 1, room, table[np.uint64(step)], row, present)
            step += 1
        elif code == program.OPTIONAL:
            if _is_present(operation, row):
                store8(target, position, operation["argument"] ^ 2)
            else:
                store8(target, position, operation["argument"])
                step = operation["jump"]
            position += 1
        elif code == program.LONG:
            position = _put_long(target, position, load64(values, 8 * row))
        elif code == program.INT or code == program.ENUM:
            position = _put_long(target, position, load32(values, 4 * row))
        elif code == program.FIXED:
            width = operation["argument"]
            if width == 8:
                store64(target, position, load64(values, 8 * row))
            elif width == 4:
                store32(target, position, load32(values, 4 * row))
            elif width <= room - position:
                copy(target, position, values, width * row, width)
            else:
                break
            position += width
        elif code == program.BOOLEAN:
            store8(target, position, _bit(operation, row))
            position += 1
        elif code == program.ENTER:
            start = load32(values, 4 * row)
            length = load32(values, 4 * row + 4) - start
            start -= operation["first"]
            if start < 0 or not 0 <= length <= operation["limit"] - start:
                break
            position = _put_long(target, position, length)
            if length:
                loop = table[np.uint64(operation["jump"])]
                loop["first"], loop["limit"], row = row, start + length, start
            else:
                step = operation["jump"] + 1
        elif code == program.NEXT:
            row += 1
            if row < operation["limit"]:
                step = operation["jump"]
            else:
                store8(target, position, 0)
                position += 1
                row = operation["first"]
        elif code == program.END:
            record += 1
            if record == last or position >= full_at:
                if block == len(blocks):
                    break
                blocks[block, 0], blocks[block, 1] = record, position
                block += 1
                if record == rows:
                    return block
                full_at, last = position + size, min(record + most, rows)
            row, step = record, 0
        elif code == program.UNION:
            branch = load32(values, 4 * row) if operation["address"] else 0
            if not 0 <= branch < operation["argument"]:
                break
            position = _put_long(target, position, branch)
            step = table[np.uint64(step + branch)]["jump"]
        elif code == program.JUMP:
            step = operation["jump"]
        elif code != program.PRESENT:
            break
    return -1
