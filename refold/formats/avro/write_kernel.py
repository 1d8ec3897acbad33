"""Walks the Arrow buffers that lie in one arena with a `program` table, and writes Avro bytes.

One operation writes less than `PADDING` bytes, or checks its size, and each begins by checking for that room.
The caller has made sure that every column has a value for each of its rows.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from avpath.kernels import kernel
from avpath.kernels.machine import (
    Bytes,
    copy,
    copy_text,
    leading_zeros,
    load8,
    load32,
    load64,
    shift_right,
    store8,
    store64,
)
from refold.formats.avro import program
from refold.formats.avro.codecs import PADDING
from refold.formats.avro.program import Table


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


def _bit(arena: Bytes, column: int, row: int) -> int:
    """Columns of bits start at a bit of the arena, because arrays may be slices."""
    return load8(arena, column + row >> 3) >> (column + row & 7) & 1


def _put_bytes(
    target: Bytes, at: int, room: int, operation: Any, arena: Bytes, row: int, present: int
) -> int:
    """The position after them, which is past `room` if they cannot be written."""
    start = load32(arena, operation["column"] + 4 * row)
    length = (load32(arena, operation["column"] + 4 * row + 4) - start) & -present
    start += operation["cursor"]
    if start < 0 or not 0 <= length <= min(operation["limit"] - start, room - at):
        return room + 1
    at = _put_long(target, at, length)
    copy_text(target, at, arena, start, length)
    return at + length - 1 + present


@kernel
def encode(
    table: Table, arena: Bytes, rows: int, target: Bytes, blocks: NDArray[np.int64], size: int, most: int
) -> int:
    """Notes in `blocks` the row and position at which each block of about `size` bytes or `most` rows ends.

    Gives the number of blocks, or -1 if offsets point outside their data or there is too little room.
    """
    block = position = record = row = step = 0
    room, full_at, last = len(target) - PADDING, size, min(most, rows)
    while position <= room:
        operation = table[np.uint64(step)]
        code, column = operation["code"], operation["column"]
        step += 1
        if code == program.BYTES:
            position = _put_bytes(target, position, room, operation, arena, row, 1)
        elif code == program.OPTIONAL_BYTES:
            present = 1 if column < 0 else _bit(arena, column, row)
            store8(target, position, operation["argument"] ^ 2 * present)
            position = _put_bytes(target, position + 1, room, table[np.uint64(step)], arena, row, present)
            step += 1
        elif code == program.OPTIONAL:
            if column < 0 or _bit(arena, column, row):
                store8(target, position, operation["argument"] ^ 2)
            else:
                store8(target, position, operation["argument"])
                step = operation["jump"]
            position += 1
        elif code == program.LONG:
            position = _put_long(target, position, load64(arena, column + 8 * row))
        elif code == program.INT or code == program.ENUM:
            position = _put_long(target, position, load32(arena, column + 4 * row))
        elif code == program.FIXED:
            width = operation["argument"]
            if width <= 8:
                store64(target, position, load64(arena, column + width * row))
            elif width <= room - position:
                copy(target, position, arena, column + width * row, width)
            else:
                break
            position += width
        elif code == program.BOOLEAN:
            store8(target, position, _bit(arena, column, row))
            position += 1
        elif code == program.ENTER:
            start = load32(arena, column + 4 * row)
            length = load32(arena, column + 4 * row + 4) - start
            start += operation["cursor"]
            if start < 0 or not 0 <= length <= operation["limit"] - start:
                break
            position = _put_long(target, position, length)
            if length:
                loop = table[np.uint64(operation["jump"])]
                loop["outer"], loop["limit"], row = row, start + length, start
            else:
                step = operation["jump"] + 1
        elif code == program.NEXT:
            row += 1
            if row < operation["limit"]:
                step = operation["jump"]
            else:
                store8(target, position, 0)
                position += 1
                row = operation["outer"]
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
            branch = load32(arena, column + 4 * row) if column >= 0 else 0
            if not 0 <= branch < operation["argument"]:
                break
            position = _put_long(target, position, branch)
            step = table[np.uint64(step + branch)]["jump"]
        elif code == program.JUMP:
            step = operation["jump"]
        elif code != program.PRESENT:
            break
    return -1
