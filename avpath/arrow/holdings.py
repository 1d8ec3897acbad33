"""What a field of text holds: numbers, booleans or dates in some spelling, or just text.

avpath sees no data while it compiles. A program that does can mark fields with the places that their values
come from, and answer for those places when an operation depends on it. Unmarked text is just text.
"""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import pyarrow as pa
from msgspec import Struct

from avpath import types

_ORIGINS = b"avpath.origins"


class Question(Struct, frozen=True):
    """Both parts have `{}` for the value as the user wrote it."""

    cause: str
    hint: str


class Holding(Struct, frozen=True):
    kind: str = "text"  # or "number", "boolean", "date", "time", "timestamp", "local_timestamp", or "missing"
    type: pa.DataType = pa.string()  # which holds every value exactly
    decimal_mark: str = "."
    unit: str = ""  # what stands beside the numbers, such as `$`
    patterns: tuple[str, ...] = ()  # of dates and times
    is_standard: bool = False  # whether a plain cast reads the spelling
    is_in_order: bool = False  # whether the text is ordered, and equal, exactly as its values are
    may_be_codes: bool = False  # as 1.10 may, so that the same number need not be the same value
    is_digits: bool = False  # with no minus, unit or grouping, as 250.0 and +4420700: keys go by their text
    is_one_width: bool = False  # digits whose order as text is right too
    has_missing: bool = False  # markers such as NA
    are_words: bool = False  # whether it is known to be text, and not just taken for it
    doubt: Question | None = None  # why no value can be read
    stray: Question | None = None  # why some cannot
    order_doubt: Question | None = None  # why they have no order, though they can be added up
    key_doubt: Question | None = None  # why they cannot be told apart
    zone_doubt: Question | None = None  # why only a cast, which has a zone, can read them
    seen: str = ""  # for a union, where each of its kinds first occurs


TEXT = Holding()
Change = Sequence[Any]  # a function's name, and its arguments after the first
Answer = Callable[[frozenset[str]], Holding]
_answer: ContextVar[Answer | None] = ContextVar("answer", default=None)


@contextmanager
def answered_by(answer: Answer) -> Iterator[None]:
    """While compiling inside the block, `answer` is asked about the origins of a field, which may be none."""
    token = _answer.set(answer)
    try:
        yield
    finally:
        _answer.reset(token)


def holding_of(field: pa.Field) -> Holding:
    answer = _answer.get()
    return answer(_origins(field)) if answer and can_hold(field) else TEXT


def is_answered() -> bool:
    return _answer.get() is not None


def can_hold(field: pa.Field) -> bool:
    return types.is_union(field) or (pa.types.is_string(field.type) and not types.is_enum(field))


def _origins(field: pa.Field) -> frozenset[str]:
    return frozenset((field.metadata or {}).get(_ORIGINS, b"").decode().split())


def marked(field: pa.Field, origins: frozenset[str]) -> pa.Field:
    """An origin is any name without white space, `=` or `|`. No origins remove the mark."""
    return types.with_mark(field, _ORIGINS, " ".join(sorted(origins)))


def at_key(member: pa.Field, key: str) -> pa.Field:
    """The values that maps have under one key, which are judged apart from those under the others."""
    if not _origins(member):
        return member
    if types.is_union(member):
        member = member.with_type(pa.struct([at_key(child, key) for child in member.type]))
    return marked(member, frozenset(f"{origin}={key.encode().hex()}" for origin in _origins(member)))


def derived(result: pa.Field, source: pa.Field, change: Change) -> pa.Field:
    """`result`, whose text a function makes from that of `source`. Either may be inside arrays."""
    if types.is_array(result):
        return types.with_member(result, derived(types.member(result), source, change))
    if types.is_array(source):
        return derived(result, types.member(source), change)
    if not pa.types.is_string(result.type) or not pa.types.is_string(source.type):
        return result
    return marked(result, frozenset(origin + _encoded(change) for origin in _origins(source)))


def with_constants(common: pa.Field, variables: Sequence[pa.Field], constants: Sequence[Any]) -> pa.Field:
    """`common`, which takes the values of the `variables` and the `constants`."""
    origins = [_origins(field) for field in variables if not pa.types.is_null(field.type)]
    if not pa.types.is_string(common.type) or not origins or not all(origins):
        return common
    own = frozenset(_encoded([text]) for text in constants if isinstance(text, str))
    return marked(common, own.union(*origins))


def _encoded(change: Change) -> str:
    return "|" + json.dumps(change).encode().hex()


def parsed(origin: str) -> tuple[str, str | None, list[Change]]:
    """The name, the key and the changes since. A constant has no name, and its first change is its text."""
    place, *changes = origin.split("|")
    name, *keys = place.split("=")
    key = bytes.fromhex(keys[0]).decode() if keys else None
    return name, key, [json.loads(bytes.fromhex(change.partition("=")[0])) for change in changes]


def merged(field: pa.Field, sources: Sequence[pa.Field]) -> pa.Field:
    """`field`, which takes the values of all the `sources`, with the origins of all."""
    origins = frozenset[str]().union(*map(_origins, sources))
    return marked(field, origins) if origins and can_hold(field) else field
