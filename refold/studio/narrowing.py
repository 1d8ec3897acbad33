"""Chooses the fields that a preview shows, so that a keystroke costs the same on any width of record."""

from collections.abc import Collection, Iterator, Sequence

import pyarrow as pa
from msgspec.structs import replace
from pydantic import BaseModel, PositiveInt

from avpath.arrow.needs import Route, prune
from avpath.arrow.wording import dotted
from refold.studio.fields import FieldView


class Look(BaseModel):
    search: str = ""  # a part of the wanted fields' paths
    most: PositiveInt = 60  # on each side of the step, counting those that hold no others


def chosen(fields: Sequence[FieldView], look: Look, changed: Collection[str]) -> tuple[set[str], int]:
    """The paths to show, with those that lead to them, and how many fields match. Changes come first."""
    wanted = look.search.strip().lower()
    found = [leaf for leaf in _leaves(fields, (), False, changed) if wanted in leaf[0][-1].lower()]
    found.sort(key=lambda leaf: not leaf[1])
    return {path for lineage, _ in found[: look.most] for path in lineage}, len(found)


def _leaves(
    fields: Sequence[FieldView], above: tuple[str, ...], is_changed: bool, changed: Collection[str]
) -> Iterator[tuple[tuple[str, ...], bool]]:
    for field in fields:
        leaf = (*above, field.path), is_changed or bool(field.mark) or field.path in changed
        if field.children:
            yield from _leaves(field.children, *leaf, changed)
        else:
            yield leaf


def changed_paths(before: pa.Table, after: pa.Table, path: str = "") -> Iterator[str]:
    """Of the fields that both have, through records, those whose values differ."""
    for name in set(before.schema.names) & set(after.schema.names) if len(before) == len(after) else ():
        old, new = before[name], after[name]
        if old.equals(new):
            continue
        if pa.types.is_struct(old.type) and pa.types.is_struct(new.type):
            old, new = (pa.table(side.flatten(), side.type.names) for side in (old, new))
            yield from changed_paths(old, new, path + dotted(name))
        else:
            yield path + dotted(name)


def narrowed_fields(fields: Sequence[FieldView], paths: Collection[str]) -> list[FieldView]:
    kept = (field for field in fields if field.path in paths)
    return [replace(field, children=narrowed_fields(field.children, paths)) for field in kept]


def narrowed_table(table: pa.Table, fields: Sequence[FieldView]) -> pa.Table:
    """With those fields alone. A union stays whole."""
    kept = table.select([field.name for field in fields])
    schema = prune(kept.schema, frozenset(_routes(fields)))
    return kept if schema == kept.schema else kept.cast(schema)


def _routes(fields: Sequence[FieldView]) -> list[Route]:
    return [(field.name, *rest) for field in fields for rest in _routes(field.children) or [()]]
