"""Settings that several relational steps have, and their checks."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Annotated, Any, TypeVar, overload

import pyarrow as pa
from msgspec import Struct
from msgspec.structs import replace
from pydantic import AfterValidator, BeforeValidator, Field, model_validator

import avpath
from avpath import types
from avpath.arrow.numbers import is_number
from avpath.functions.synonyms import ALIASES, suggestion
from refold.errors import Mistake, PipelineError, mistake
from refold.plugins.binding import Binding, ExpressionText
from refold.plugins.component import Component, one_or_list
from refold.relational.held import order_column
from refold.relational.preparing import Computed

First = TypeVar("First")
Second = TypeVar("Second")
Third = TypeVar("Third")

_PLAIN_PATH = re.compile(r"(?:\.[A-Za-z_]\w*\??)*\.([A-Za-z_]\w*)\??", re.ASCII)


def _not_a_literal(text: str) -> str:
    avpath.check_not_literal(text)
    return text


def _flat_name(name: str) -> str:
    if re.fullmatch(r"\w*(\.\w+)+", name):
        raise ValueError(
            "a name here has no dots, as in `city: .address.city`; `field_selector` nests fields"
        )
    return name


def _named_after_fields(value: Any) -> Any:
    if value is None or isinstance(value, Mapping):
        return value
    named: dict[str, str] = {}
    for path in one_or_list(value):
        if not (plain := _PLAIN_PATH.fullmatch(str(path))) or plain[1] in named:
            raise ValueError(f"{path} needs a name of its own: write the keys as `name: expression` lines")
        named[plain[1]] = path
    return named


KeyText = Annotated[ExpressionText, AfterValidator(_not_a_literal)]
Expressions = Annotated[list[KeyText], BeforeValidator(one_or_list)]
NamedExpressions = dict[Annotated[str, AfterValidator(_flat_name)], ExpressionText]
GroupKeys = Annotated[NamedExpressions, BeforeValidator(_named_after_fields)]


class SortKey(Component):
    """An expression alone, for ascending order, or a mapping with `by` and `descending`."""

    by: KeyText = Field(description="The value to order by. Nulls come last in either direction.")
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


def order_columns(
    keys: Sequence[SortKey], schema: pa.Schema, binding: Binding, at: str
) -> dict[str, Computed]:
    def bind(index: int) -> Computed:
        return order_column(binding.expression(keys[index].by, schema, at, index, "by"), at, index, "by")

    return {f"order{index}": column for index, column in enumerate(binding.each(range(len(keys)), bind))}


def check_new_names(names: Iterable[str], taken: Collection[str], *at: str, hint: str) -> None:
    if clashes := [name for name in names if name in taken]:
        raise PipelineError(Mistake(f"two fields would be named {name!r}", at, hint) for name in clashes)


def check_numbers(field: pa.Field, function: str, *at: str) -> None:
    if not is_number(field.type) and not pa.types.is_null(field.type):
        hint = "convert the values first, with long(...), decimal(...) or double(...)"
        raise mistake(f"{function} needs numbers, not {types.describe(field)}", *at, hint=hint)


class Call(Struct, frozen=True):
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
    if call and (name := ALIASES.get(call[0], call[0])) in known:
        return Call(text, name, call[1], at)
    message = f"this must be one call of {', '.join(known)}"
    is_wrapped = call and any(avpath.split_call(argument) for argument, _ in call[1])
    close = suggestion(call[0], known) if call and not is_wrapped else None
    hint = close or "compute anything else in an `add` step, before or after"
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
