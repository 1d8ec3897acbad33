"""A schema as the page shows it: a tree of fields, each with its path and type."""

from collections import deque
from collections.abc import Iterator, Sequence

import pyarrow as pa
from msgspec import Struct
from msgspec.structs import replace

from avpath import types
from avpath.arrow.wording import dotted
from avpath.edits.reshape import innermost
from refold.schemas.tree import type_label


class FieldView(Struct, frozen=True, omit_defaults=True, rename="camel", gc=False):
    name: str
    path: str
    type: str
    children: list["FieldView"]
    is_union: bool = False  # or holds unions, which cannot be kept in part
    mark: str | None = None  # "added", "removed" or "changed"


_RECENT: deque[tuple[pa.Schema, list[FieldView]]] = deque(maxlen=16)


def field_tree(holders: Sequence[pa.Field], path: str = "") -> list[FieldView]:
    """Their fields, through any arrays, maps and unions. Several branches may have a field of one name."""
    by_path: dict[str, list[pa.Field]] = {}
    for holder in holders:
        for own, child in _children(holder, path):
            by_path.setdefault(own, []).append(child)
    return [_view(same, own) for own, same in by_path.items()]


def _view(same: Sequence[pa.Field], path: str) -> FieldView:
    label = " | ".join(dict.fromkeys(map(type_label, same)))
    return FieldView(same[0].name, path, label, field_tree(same, path), types.is_union(innermost(same[0])))


def _children(field: pa.Field, path: str) -> Iterator[tuple[str, pa.Field]]:
    if not field.type.num_fields:
        return
    if types.is_union(field):
        for branch in types.branches(field):
            yield from _children(branch, path)
    elif types.is_record(field):
        yield from ((path + dotted(child.name), child) for child in field.type)
    else:
        yield from _children(types.member(field), path + ".*" * types.is_map(field))


def schema_fields(schema: pa.Schema) -> list[FieldView]:
    """A keystroke asks for those of one schema several times, and the next one again."""
    for known, fields in list(_RECENT):
        if known.equals(schema, check_metadata=True):
            return fields
    fields = field_tree([types.root_field(schema)])
    _RECENT.appendleft((schema, fields))
    return fields


def flattened(fields: Sequence[FieldView]) -> Iterator[FieldView]:
    for field in fields:
        yield field
        yield from flattened(field.children)


def marked(fields: Sequence[FieldView], others: Sequence[FieldView], if_absent: str) -> list[FieldView]:
    """`fields`, with a mark on each that `others` lacks or has with another type."""
    if fields is others:
        return list(fields)
    by_path = {other.path: other for other in others}
    by_name = {other.name: other for other in others}
    return [
        replace(
            field,
            mark="changed" if other.type != field.type else None,
            children=marked(field.children, other.children, if_absent),
        )
        if (other := by_path.get(field.path) or by_name.get(field.name))
        else replace(field, mark=if_absent)
        for field in fields
    ]
