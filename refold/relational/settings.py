"""Settings that several relational steps have, and their checks."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any, NamedTuple, TypeVar, overload

import pyarrow as pa
from pydantic import BeforeValidator, Field, model_validator

import avpath
from avpath import types
from avpath.errors import did_you_mean
from refold.errors import Mistake, PipelineError, mistake
from refold.plugins.binding import Binding, ExpressionText
from refold.plugins.component import Component, one_or_list
from refold.relational.preparing import Column, order_column

First = TypeVar("First")
Second = TypeVar("Second")
Third = TypeVar("Third")

Expressions = Annotated[list[ExpressionText], BeforeValidator(one_or_list)]


class SortKey(Component):
    """An expression alone, for ascending order, or a mapping with `by` and `descending`."""

    by: ExpressionText = Field(description="The value to order by. Nulls come last in either direction.")
    descending: bool | None = Field(default=None, description="Whether the largest value comes first.")

    @model_validator(mode="before")
    @classmethod
    def _expand_short_form(cls, value: Any) -> Any:
        return {"by": value} if isinstance(value, str) else value


SortKeys = Annotated[list[SortKey], BeforeValidator(one_or_list)]


def expressions(
    texts: Sequence[str] | Mapping[str, str], schema: pa.Schema, binding: Binding, *at: str | int
) -> list[avpath.Expression]:
    places: Iterable[tuple[str | int, str]] = (
        texts.items() if isinstance(texts, Mapping) else enumerate(texts)
    )
    return binding.each(places, lambda place: binding.expression(place[1], schema, *at, place[0]))


def order_columns(keys: Sequence[SortKey], schema: pa.Schema, binding: Binding, at: str) -> dict[str, Column]:
    def bind(index: int) -> Column:
        return order_column(binding.expression(keys[index].by, schema, at, index, "by"), at, index, "by")

    return {f"order{index}": column for index, column in enumerate(binding.each(range(len(keys)), bind))}


def check_new_names(names: Iterable[str], taken: Collection[str], *at: str, hint: str) -> None:
    if clashes := [name for name in names if name in taken]:
        raise PipelineError(Mistake(f"two fields would be named {name!r}", at, hint) for name in clashes)


def check_numbers(field: pa.Field, function: str, *at: str) -> None:
    kind = field.type
    if not any(test(kind) for test in _NUMBER_TESTS):
        hint = "convert the values first, with long(...), decimal(...) or double(...)"
        raise mistake(f"{function} needs numbers, not {types.describe(field)}", *at, hint=hint)


_NUMBER_TESTS = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_null)


class Call(NamedTuple):
    """A setting that is one call of a function over many records, such as `sum(.price)`."""

    text: str
    name: str
    arguments: Sequence[tuple[str, int]]  # each with its position in `text`
    at: tuple[str, ...]

    def argument(self, index: int, schema: pa.Schema, binding: Binding) -> avpath.Expression:
        text, start = self.arguments[index]
        try:
            return binding.expression(text, schema, *self.at)
        except PipelineError as error:
            moved = [replace(each, text=self.text, position=start + each.position) for each in error.mistakes]
            raise PipelineError(moved) from error

    def check_arguments(self, counts: Collection[int], usage: str) -> None:
        if len(self.arguments) not in counts:
            message = f"wrong number of arguments for {self.name}"
            raise PipelineError([Mistake(message, self.at, f"write {self.name}({usage})", self.text)])


def parse_call(text: str, known: Collection[str], *at: str) -> Call:
    call = avpath.split_call(text)
    if call and call[0] in known:
        return Call(text, call[0], call[1], at)
    message = f"this must be one call of {', '.join(known)}"
    close = call and did_you_mean(call[0], known)
    hint = (
        close if close and close.endswith("?") else "compute anything else in an `add` step, before or after"
    )
    raise PipelineError([Mistake(message, at, hint, text)])


@overload
def together(first: Callable[[], First], second: Callable[[], Second], /) -> tuple[First, Second]: ...
@overload
def together(
    first: Callable[[], First], second: Callable[[], Second], third: Callable[[], Third], /
) -> tuple[First, Second, Third]: ...
def together(*binders: Callable[[], Any]) -> tuple[Any, ...]:
    """The results of binding several settings, with the mistakes of all of them raised at once."""
    return tuple(Binding().each(binders, lambda bind: bind()))
