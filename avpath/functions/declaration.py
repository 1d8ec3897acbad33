"""How a function is declared: once, with its types and the examples that are its docs and tests."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pyarrow as pa
from msgspec import Struct


class Argument(Struct, frozen=True):
    """An argument as it is known before the run. A many-valued path is typed as an array."""

    field: pa.Field
    is_constant: bool = False  # a literal or a `$name`
    value: Any = None  # the constant; a number with a fraction or exponent is a Decimal


class ArgumentError(Exception):
    """Raised while binding, for an argument that does not fit; the caret is put under it."""

    def __init__(self, argument: Argument, message: str, hint: str | None = None) -> None:
        super().__init__(message)
        self.argument = argument
        self.message = message
        self.hint = hint


class Call(Struct, frozen=True):
    """A function bound to its arguments' types.

    `kernel` takes one array for each argument in `inputs`, all of one length, and returns an array of that
    length and of `field`'s type. Arguments left out of `inputs` are constants that binding has used up.
    """

    field: pa.Field
    inputs: Sequence[Argument]
    kernel: Callable[..., pa.Array]
    can_fail: bool = False  # whether `kernel` may raise BadValuesError
    is_always_null: bool = False


class Example(Struct, frozen=True):
    expression: str
    result: str  # as JSON text
    record: Mapping[str, Any] = {}


class Function(Struct, frozen=True):
    """`bind` takes one `Argument` per parameter; its signature and docstring are the reference page.

    An `elementwise` function sees single values only. When its first argument is an array or many-valued,
    it is applied to each element; when that is a union, to each branch.
    """

    name: str
    bind: Callable[..., Call]
    examples: Sequence[Example]
    elementwise: bool = True
    names_type: bool = False  # whether the caller states the result's type, as in a cast


def function(
    *examples: Example, name: str | None = None, elementwise: bool = True, names_type: bool = False
) -> Callable[[Callable[..., Call]], Function]:
    return lambda bind: Function(name or bind.__name__, bind, examples, elementwise, names_type)


def compiled(*examples: Example) -> Callable[[Callable[..., Any]], Function]:
    """For a function that takes expressions, not their values. The compiler binds it, so it has no body."""
    return lambda stub: Function(stub.__name__.removesuffix("_"), stub, examples, elementwise=False)
