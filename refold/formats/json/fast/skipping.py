"""Passing over JSON that no step needs, while still checking that it is JSON."""

from typing import Any

from avpath.kernels.machine import load8, load32
from refold.formats.json.fast.keys import guess_at, is_right, learn
from refold.formats.json.fast.numbers import read_number
from refold.formats.json.fast.strings import QUOTE, failed, string_end
from refold.formats.scanning.hashing import hash_bytes
from refold.formats.window import Bytes

OPEN_OBJECT, OPEN_ARRAY, CLOSE_ARRAY, COMMA, COLON, _SPACE = b"{[],: "
NULL_WORD, TRUE_WORD, _FALS_WORD = (int.from_bytes(word, "little") for word in (b"null", b"true", b"fals"))
_E = ord("e")
_WHITE_SPACE = sum(1 << byte for byte in b" \t\r\n")
SKIPPED = -1  # in place of a node
DEEPEST_SKIP = 60  # the open brackets are the bits of one integer


def skip_space(text: Bytes, at: int) -> int:
    while load8(text, at) <= _SPACE and (_WHITE_SPACE >> load8(text, at)) & 1:
        at += 1
    return at


def space_end(text: Bytes, at: int, end: int) -> int:
    """Like `skip_space`, but it stays within a record, which many blank lines may follow."""
    while at < end and load8(text, at) <= _SPACE and (_WHITE_SPACE >> load8(text, at)) & 1:
        at += 1
    return at


def after_colon(text: Bytes, at: int) -> int:
    if load8(text, at) != COLON:
        at = skip_space(text, at)
        if load8(text, at) != COLON:
            return failed(text)
    return skip_space(text, at + 1)


def word_end(text: Bytes, at: int) -> int:
    """The end of `null`, `true` or `false`."""
    word = load32(text, at)
    is_false = word == _FALS_WORD  # no branch asks this, as the processor could not guess it
    expected = _FALS_WORD if is_false else TRUE_WORD
    last = load8(text, at + 3 + is_false)
    return at + 4 + is_false if (word == NULL_WORD) | ((word == expected) & (last == _E)) else failed(text)


def skip_value(text: Bytes, marks: Bytes, guesses: Any, point: int, at: int, room: int) -> tuple[int, int]:
    """The end of the value `at`, which may be nested `room` deep, and the point for the next guess."""
    seed = point
    brackets = 2  # a marker bit, a 0, and a bit for each open bracket: 1 for an object
    while True:
        if brackets & 1:
            guess = guess_at(guesses, point)
            if is_right(guess, SKIPPED, text, at):
                at += guess.length
            else:
                start = skip_space(text, at) + 1
                key_end, _ = string_end(text, marks, start)
                end = after_colon(text, key_end)
                if (load8(text, start - 1) != QUOTE) | (end == failed(text)):
                    return failed(text), point
                learn(guess, at, end, SKIPPED, SKIPPED, hash_bytes(seed, text, start, key_end - start))
                at = end
            point = guess.next
        at = skip_space(text, at)
        byte = load8(text, at)
        if byte == QUOTE:
            at, _ = string_end(text, marks, at + 1)
        elif byte | 0x20 == OPEN_OBJECT:
            if brackets >> room > 1:
                return failed(text), point
            at = skip_space(text, at + 1)
            if load8(text, at) != byte + 2:  # the bracket that closes it
                brackets = brackets << 1 | (byte == OPEN_OBJECT)
                continue
            at, point = at + 1, point + 1
        elif byte > _E:
            at = word_end(text, at)
        else:
            at = read_number(text, at)[0]
        while True:
            if brackets == 2:
                return at, point
            at = skip_space(text, at)
            byte = load8(text, at)
            if byte == COMMA:
                break
            if byte != CLOSE_ARRAY + 0x20 * (brackets & 1):
                return failed(text), point
            brackets >>= 1
            at, point = at + 1, point + 1
        at += 1
