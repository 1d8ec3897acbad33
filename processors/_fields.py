"""What the steps that rearrange fields share."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated

import pyarrow as pa
from pydantic import AfterValidator

import avpath
from avpath.needs import Needs, Route
from avpath.reshape import Column
from avpath.wording import dotted
from refold.errors import Mistake, PipelineError
from refold.plugins.binding import Binding

_OUTPUT_NAME = re.compile(r"[A-Za-z_]\w*(\.[A-Za-z_]\w*)*", re.ASCII)


def output_name(name: str) -> str:
    if not _OUTPUT_NAME.fullmatch(name):
        advice = (
            "the name comes first, as in `city: .address.city`" if name[:1] == "." else "`rename` takes any"
        )
        raise ValueError(
            f"{name!r} is no output name: use letters, digits and _, with dots to nest; {advice}"
        )
    return name


def _not_a_path(name: str) -> str:
    if name.startswith(".") or not name:
        raise ValueError("give the new name alone, with no dot before it; `field_selector` moves fields")
    return name


NewName = Annotated[str, AfterValidator(_not_a_path)]


def routes_of(text: str, schema: pa.Schema, binding: Binding, *at: str | int) -> list[Route]:
    """The fields that a path names. They need not share a type."""
    with binding.at(*at):
        return avpath.routes(text, schema, binding.parameters)


def looked_into(paths: Iterable[str], schema: pa.Schema, binding: Binding) -> Needs:
    """Where the paths might name more than they do in `schema`: at a wildcard, or an always-null field.

    A step needs these, so that a field which a sample lacked is noticed.
    """
    return frozenset(
        route
        for path in paths
        for route in avpath.compile_condition(path, schema, binding.parameters).needs.difference(
            routes_of(path, schema, binding)
        )
    )


def renamed(route: Route, columns: Sequence[Column], names: Mapping[Route, str]) -> list[Column]:
    return [
        column._replace(
            field=column.field.with_name(names.get((*route, column.field.name), column.field.name))
        )
        for column in columns
    ]


def without_clash(route: Route, columns: list[Column], hint: str, *at: str) -> list[Column]:
    counts = Counter(column.field.name for column in columns)
    place = f" in {dotted(*route)}" if route else ""
    if clashes := [name for name, count in counts.items() if count > 1]:
        raise PipelineError(
            Mistake(f"two fields{place} would be named {name!r}", at, hint) for name in clashes
        )
    return columns
