"""The first reading kernel: it checks records against the table, and notes their needed values on a tape.

An entry of the tape is two words: the node (negative for a null), and the value or the place of its text.
A record that the kernel is not sure of is declined, and leaves nothing on the tape.
"""

from typing import Any

from avpath.kernels import kernel
from avpath.kernels.machine import (
    BLOCK,
    bits_of,
    load8,
    load32,
    shift_right,
    store8,
    store64,
    trailing_zeros,
    unsigned,
    wide_equal_bits,
)
from refold.formats.json.chunks import Offsets
from refold.formats.json.fast.keys import (
    find_field,
    guess_at,
    index_fields,
    is_new_key,
    is_right,
    learn,
)
from refold.formats.json.fast.numbers import read_number
from refold.formats.json.fast.read_table import ARRAY, DECLINE, DOUBLE, LONG, RECORD, ROOT
from refold.formats.json.fast.skipping import (
    CLOSE_ARRAY,
    COMMA,
    NULL_WORD,
    OPEN_OBJECT,
    SKIPPED,
    TRUE_WORD,
    after_colon,
    skip_space,
    skip_value,
    space_end,
    word_end,
)
from refold.formats.json.fast.strings import QUOTE, mark_specials, string_end, unescape
from refold.formats.json.shapes import EXACT_IN_DOUBLE
from refold.formats.scanning.hashing import hash_bytes
from refold.formats.scanning.number_reading import MINUS, POINT, to_double
from refold.formats.window import NEWLINE, Bytes

TAKEN, BLANK, DECLINED = range(3)
ENTRY = 16
_LONGEST_DIGITS = 40
_E = ord("e")


@kernel
def find_newlines(text: Bytes, start: int, end: int, places: Bytes) -> int:
    """Store their places as 64-bit integers, and give how many there are."""
    count = 0
    for at in range(start, end, 2 * BLOCK):
        bits = wide_equal_bits(text, at, NEWLINE) & shift_right(-1, max(at + 2 * BLOCK - end, 0))
        while True:
            store64(places, 8 * count, at + trailing_zeros(bits))
            count += bits != 0
            bits &= bits - 1
            if not bits:
                break
    return count


@kernel
def scan(
    text: Bytes,
    marks: Bytes,
    guesses: Any,
    starts: Offsets,
    ends: Offsets,
    nodes: Any,
    names: Bytes,
    field_index: Bytes,
    map_keys: Bytes,
    key: Bytes,
    tape: Bytes,
    outcomes: Bytes,
) -> int:
    """Sets each record's outcome, and gives the length of the tape. `key` is room to undo a key's escapes."""
    index_fields(field_index, nodes, names)
    mark_specials(marks, text)
    used = 0
    for record in range(len(starts)):
        end = ends[unsigned(record)]
        at = space_end(text, starts[unsigned(record)], end)
        outcome = BLANK
        if at < end:
            length = _scan_record(
                text, marks, guesses, at, end, nodes, names, field_index, map_keys, key, tape, used
            )
            outcome = TAKEN if length else DECLINED
            used = max(used, length)
        store8(outcomes, record, outcome)
    return used


def _scan_record(
    text: Bytes,
    marks: Bytes,
    guesses: Any,
    at: int,
    end: int,
    nodes: Any,
    names: Bytes,
    field_index: Bytes,
    map_keys: Bytes,
    key: Bytes,
    tape: Bytes,
    used: int,
) -> int:
    """The tape's length with the record on it, or 0."""
    first, point = at, 0
    container, slot = DECLINE, ROOT
    if load8(text, at) != OPEN_OBJECT:
        return 0
    while (at < end) & (used + 2 * ENTRY <= len(tape)):
        within = nodes[unsigned(container)]
        if within.storage == ARRAY:
            slot = within.member
        elif container != DECLINE:
            guess = guess_at(guesses, point)
            if is_right(guess, container, text, at):
                at, slot, point = at + guess.length, guess.slot, guess.next
            else:
                lead, start = at, skip_space(text, at) + 1
                key_end, escaped = string_end(text, marks, start)
                at = after_colon(text, key_end)
                source, name, length = text, start, key_end - 1 - start
                if (load8(text, start - 1) != QUOTE) | (at >= end) | (escaped & (length + BLOCK > len(key))):
                    return 0
                if escaped:
                    source, name, length = key, 0, unescape(key, 0, text, start, key_end - 1)
                if within.storage == RECORD:
                    code = hash_bytes(container, source, name, length)
                    slot = find_field(field_index, nodes, names, container, code, source, name, length)
                    if (slot == DECLINE) & (within.takes_all == 0):
                        slot = SKIPPED
                    elif nodes[unsigned(slot)].counter == 0:
                        return 0
                    learn(guess, lead, at, container, slot, code)
                    point = guess.next
                elif is_new_key(map_keys, first, within.opened, source, name, length):
                    used = _note(tape, used, within.keys, start | (key_end - 1) << 32)
                    slot, point = within.member, container
                else:
                    return 0
            if slot != SKIPPED and within.storage == RECORD:
                if nodes[unsigned(slot)].seen == within.opened:
                    return 0
                nodes[unsigned(slot)].seen = within.opened

        at = skip_space(text, at)
        byte = load8(text, at)
        if slot == SKIPPED:
            at, point = skip_value(text, marks, guesses, point, at, within.room)
        elif byte == QUOTE:
            start, target = at + 1, nodes[unsigned(slot)].on_string
            at, _ = string_end(text, marks, start)
            if target == DECLINE:
                return 0
            used = _note(tape, used, target, start | (at - 1) << 32)
        elif byte | 0x20 == OPEN_OBJECT:
            node = nodes[unsigned(slot)]
            container = node.on_object if byte == OPEN_OBJECT else node.on_array
            if container == DECLINE:
                return 0
            used = _note(tape, used, container, 0)
            nodes[0].opened += 1  # node 0 keeps the count
            nodes[unsigned(container)].opened = nodes[0].opened
            at = skip_space(text, at + 1)
            if load8(text, at) != byte + 2:  # the bracket that closes it
                continue
        else:
            at, target, value = _unquoted(text, at, nodes, slot)
            if target == DECLINE:
                return 0
            used = _note(tape, used, target, value)

        while load8(text, at) != COMMA:
            at = skip_space(text, at)
            if load8(text, at) == COMMA:
                break
            within = nodes[unsigned(container)]
            if load8(text, at) != CLOSE_ARRAY + 0x20 * (within.storage != ARRAY):
                return 0
            container = within.parent
            if container == DECLINE:
                return used * (space_end(text, at + 1, end) == end)
            at, point = at + 1, point + 1
        at += 1
    return 0


def _unquoted(text: Bytes, at: int, nodes: Any, slot: int) -> tuple[int, int, int]:
    """The end of a number, a boolean or null, and its entry."""
    node = nodes[unsigned(slot)]
    byte = load8(text, at)
    if byte > _E:
        word = load32(text, at)
        return word_end(text, at), -slot if word == NULL_WORD else node.on_boolean, int(word == TRUE_WORD)
    end, digits, power, is_integer = read_number(text, at)
    target = node.on_integer if is_integer else node.on_fraction
    storage = nodes[unsigned(target)].storage
    is_negative = byte == MINUS
    if storage == LONG:
        return end, target * (digits >= 0), (digits ^ -int(is_negative)) + is_negative
    if storage == DOUBLE:
        size = to_double(digits, power)
        if is_integer:
            size = float(digits) if digits <= EXACT_IN_DOUBLE else -1.0
            is_negative &= digits != 0
        return end, target * (size >= 0), bits_of(size) | is_negative << 63
    # A decimal is left to Arrow. If the power leads to the point, no exponent has moved it far.
    is_plain = is_integer | ((power < 0) & (power > at - end) and load8(text, end + power - 1) == POINT)
    return end, target * (is_plain & (end - at <= _LONGEST_DIGITS)), at | end << 32


def _note(tape: Bytes, used: int, node: int, value: int) -> int:
    store64(tape, used, node)
    store64(tape, used + 8, value)
    return used + ENTRY
