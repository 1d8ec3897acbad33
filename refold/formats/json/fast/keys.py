"""The reading kernel's hash tables: the schema's fields, the keys of a record's maps, and guesses at keys.

The size of each is a power of two, and it is all zero at first.
"""

from typing import Any

import numpy as np

from avpath.kernels.machine import (
    BLOCK,
    equal_run,
    load32,
    load64,
    store32,
    store64,
    unsigned,
)
from refold.formats.scanning.hashing import hash_bytes
from refold.formats.window import Bytes

_MOST_PROBES = 64

# Records mostly repeat their keys in one order. A guess is the text that last led from some point to a value:
# a key, its colon and their spaces. The same bytes need no second check, and no search for their field.
GUESS = np.dtype(
    [(name, np.int32) for name in ("start", "length", "container", "slot", "next", "trust")], align=True
)
GUESSES = 1 << 12
_LEAST_TRUST = -32  # where keys come in any order, guessing costs more than it saves


def guess_at(guesses: Any, point: int) -> Any:
    """A point is the hash of the latest key, plus the brackets that have closed since."""
    return guesses[unsigned(point & (GUESSES - 1))]


def is_right(guess: Any, container: int, text: Bytes, at: int) -> bool:
    if guess.container != container or equal_run(text, guess.start, text, at) < guess.length:
        return False
    guess.trust += 1
    return True


def learn(guess: Any, start: int, end: int, container: int, slot: int, code: int) -> None:
    """Replace a wrong guess. `code` is the hash of the key."""
    guess.start, guess.length = start, end - start
    guess.slot, guess.next = slot, code * GUESSES >> 32
    guess.trust -= 2
    guess.container = container * (guess.trust > _LEAST_TRUST)


def _place(table: Bytes, code: int) -> int:
    return (code * len(table)) >> 32 & -8  # the top bits of a product are the best mixed


def index_fields(index: Bytes, nodes: Any, names: Bytes) -> None:
    for number in range(len(nodes)):
        node = nodes[unsigned(number)]
        if node.name_length >= 0:
            place = _place(index, hash_bytes(node.parent, names, node.name_start, node.name_length))
            while load32(index, place):
                place = (place + 8) & (len(index) - 1)
            store32(index, place, number)


def find_field(
    index: Bytes, nodes: Any, names: Bytes, record: int, code: int, text: Bytes, at: int, length: int
) -> int:
    """The node of the field with this name and hash `code`, or 0."""
    place = _place(index, code)
    while True:
        number = load32(index, place)
        if number == 0:
            return 0
        node = nodes[unsigned(number)]
        if (node.name_length == length) & (node.parent == record):
            equal = 0
            while True:
                run = equal_run(names, node.name_start + equal, text, at + equal)
                equal += run
                if equal >= length:
                    return number
                if run < BLOCK:
                    break
        place = (place + 8) & (len(index) - 1)


def is_new_key(table: Bytes, record: int, opened: int, text: Bytes, at: int, length: int) -> bool:
    """False if the map may have this key already. What other records left in the table counts as free."""
    code = hash_bytes(opened, text, at, length)
    entry = (record + 1) << 32 | code
    place, probes = _place(table, code), 0
    while load64(table, place) >> 32 == record + 1:
        if (load64(table, place) == entry) | (probes == _MOST_PROBES):
            return False
        place = (place + 8) & (len(table) - 1)
        probes += 1
    store64(table, place, entry)
    return True
