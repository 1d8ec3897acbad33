"""`each:` in the place of an expression: `map`, laid out as settings."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Discriminator, Field, Tag, model_validator

from avpath import PathError
from avpath.syntax import parser, tree
from refold.errors import Mistake, PipelineError
from refold.plugins.binding import ExpressionText, path_mistake

from ._fields import output_name

Keys = tuple[str, ...]


def _item_name(name: str) -> str:
    bare = name.removeprefix("$")
    if not (bare.isascii() and bare.isidentifier()):
        raise ValueError(f"{name!r} is no name for an item: use letters, digits and _")
    return bare


def _kind(value: Any) -> str | None:
    if not isinstance(value, Mapping):
        return "[each]" if isinstance(value, Each) else "[text]"
    return "[each]" if value.keys() & {"each", "fields", "value", "as"} else None


class Each(BaseModel):
    """An array with a new element for each item."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, serialize_by_alias=True)

    each: ExpressionText = Field(description="An array, or a path with many values.")
    name: Annotated[str, AfterValidator(_item_name)] | None = Field(
        default=None, alias="as", description="Names the item: further in, it is `$name`."
    )
    fields: dict[Annotated[str, AfterValidator(output_name)], Value] | None = Field(
        default=None, min_length=1, description="The new record's `name: expression` lines; `.` is the item."
    )
    value: Value | None = Field(default=None, description="The new element, in place of `fields`.")

    @model_validator(mode="after")
    def _has_one_body(self) -> Self:
        if (self.fields is None) == (self.value is None):
            raise ValueError("`each` needs either `fields`, for records, or `value`, for anything else")
        return self


Value = Annotated[
    Annotated[ExpressionText, Tag("[text]")] | Annotated[Each, Tag("[each]")],
    Discriminator(
        _kind,
        custom_error_type="shape",
        custom_error_message=(
            "expected an expression, or `each:` with `fields:` or `value:`. A dotted name such as geo.city "
            "nests, and text that starts with { or holds `: ` needs 'single quotes'"
        ),
    ),
    Field(json_schema_extra={"format": "avpath-expression"}),
]


def expression_of(value: str | Each) -> str | tree.Node:
    return value if isinstance(value, str) else _node(value, ())


def _node(value: str | Each, keys: Keys) -> tree.Node:
    if isinstance(value, str):
        return tree.Embedded(0, parser.parse(value), value, keys)
    body = (
        record_of(value.fields, (*keys, "fields"))
        if value.fields
        else _node(value.value or "", (*keys, "value"))
    )
    items = _node(value.each, (*keys, "each"))
    return tree.Call(0, "map", (items, tree.Naming(0, value.name, body) if value.name else body), (), 0)


def record_of(rows: Mapping[str, str | Each], keys: Keys = ()) -> tree.Node:
    clashes = [
        Mistake(f"{parent!r} cannot be both a field and the record that holds {name!r}", (*keys, name))
        for name in rows
        for end, letter in enumerate(name)
        if letter == "." and (parent := name[:end]) in rows
    ]
    if clashes:
        raise PipelineError(clashes)
    return _record({name: _node(row, (*keys, name)) for name, row in rows.items()})


def _record(rows: Mapping[str, tree.Node]) -> tree.Node:
    """Dotted names nest."""
    levels: dict[str, dict[str, tree.Node]] = {}
    for name, node in rows.items():
        first, _, rest = name.partition(".")
        levels.setdefault(first, {})[rest] = node
    return tree.Record(0, tuple(levels), tuple(level.get("") or _record(level) for level in levels.values()))


@contextmanager
def mistakes_at(*at: str) -> Iterator[None]:
    """Like `Binding.at`, but a mistake inside an `each` gets the place of its own line."""
    try:
        yield
    except PathError as error:
        found = (path_mistake(each).under(*at, *each.keys) for each in (error, *error.others))
        raise PipelineError(found) from error
    except PipelineError as error:
        raise PipelineError(found.under(*at) for found in error.mistakes) from error
