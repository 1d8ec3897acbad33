"""Checks that functions make on their arguments before the run."""

from collections.abc import Callable, Collection, Sequence
from typing import TypeVar

import pyarrow as pa
from msgspec import Struct

from avpath import types
from avpath.arrow.numbers import is_number
from avpath.errors import did_you_mean
from avpath.functions.declaration import Argument, ArgumentError, Call

Value = TypeVar("Value")


class Kind(Struct, frozen=True):
    """The types that a parameter takes, and how to get one from another."""

    name: str
    holds: Callable[[pa.DataType], bool]
    hint: str | None = None


TEXT = Kind("text", pa.types.is_string, "convert it with string(...)")
INTEGER = Kind("a whole number", pa.types.is_integer, "convert it with long(...)")
NUMBER = Kind("a number", is_number, "convert it with long(...), double(...) or decimal(...)")
MOMENT = Kind(
    "a date, time or timestamp", pa.types.is_temporal, "convert it with date(...) or timestamp(...)"
)
SINGLE = Kind("a single value", lambda kind: not pa.types.is_nested(kind), "print it with to_json(...)")
BYTES = Kind("bytes", types.is_bytes)
ARRAY = Kind("an array", pa.types.is_list, "if it is one in other files, write {true} after its path")
MAP = Kind("a map", pa.types.is_map)


def is_null(argument: Argument) -> bool:
    """Whether it can be nothing but null, which fits every parameter."""
    return bool(pa.types.is_null(argument.field.type))


def expect(argument: Argument, *kinds: Kind) -> None:
    if not is_null(argument) and not any(kind.holds(argument.field.type) for kind in kinds):
        wanted = " or ".join(kind.name for kind in kinds)
        hint = None if types.is_array(argument.field) else kinds[0].hint
        raise ArgumentError(argument, f"expected {wanted}, found {types.describe(argument.field)}", hint)


def constant(argument: Argument, kind: type[Value], what: str) -> Value:
    """The value of an argument that must be known before the run."""
    if not argument.is_constant:
        raise ArgumentError(argument, f"{what} must be a constant", "write it out, or use a $parameter")
    value = argument.value
    if type(value) is not kind:
        wanted = {str: "text in quotes", int: "a whole number", bool: "true or false"}[kind]
        raise ArgumentError(argument, f"{what} must be {wanted}, not {types.describe(argument.field)}")
    return value


def integer_between(argument: Argument, low: int, high: int, what: str) -> int:
    value = constant(argument, int, what)
    if not low <= value <= high:
        raise ArgumentError(argument, f"{what} must be from {low} to {high}, not {value}")
    return value


def choice(argument: Argument, known: Collection[str], what: str) -> str:
    """One of the `known` words, in any letter case, singular or plural."""
    word = constant(argument, str, what)
    for candidate in known:
        if candidate.removesuffix("s") == word.lower().removesuffix("s"):
            return candidate
    raise ArgumentError(argument, f'"{word}" is not known as {what}', did_you_mean(word, known, '"{}"'))


def call(
    result: pa.DataType | pa.Field,
    inputs: Sequence[Argument],
    kernel: Callable[..., pa.Array],
    *,
    can_fail: bool = False,
    adds_nulls: bool = False,
) -> Call:
    """A call that gives null wherever an input is null. `kernel` never sees an array of the null type."""
    field = result if isinstance(result, pa.Field) else pa.field("", result)
    if any(map(is_null, inputs)):
        field = field.with_nullable(True)
        return Call(field, inputs, lambda first, *_: pa.nulls(len(first), field.type), is_always_null=True)
    nullable = adds_nulls or pa.types.is_null(field.type) or any(each.field.nullable for each in inputs)
    return Call(field.with_nullable(nullable), inputs, kernel, can_fail)


def array_of(member: pa.Field) -> pa.DataType:
    return pa.list_(member.with_name("item"))
