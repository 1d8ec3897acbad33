"""Nested records as flat tables: a root, and a child for each array or map."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import TypeVar

import numpy as np
import pyarrow as pa
from msgspec import Struct

import avpath
from avpath import types
from avpath.arrow import holdings, shapes
from avpath.arrow.columns import Indexes, blaming, only_where, owners, record_batch, take
from avpath.arrow.items import View
from avpath.arrow.type_names import union_of
from avpath.arrow.wording import dotted
from avpath.unification import unify, unions
from avpath.unification.unions import Converted
from refold.errors import Mistake, PipelineError
from refold.schemas.nesting import members

Item = TypeVar("Item")

_INDEX = "_index"
_RENAME = "`rename` one of them first"


class _Part(Struct, frozen=True):
    """A column, under its flat name, or an array or map that becomes a table."""

    field: pa.Field
    path: str
    is_key: bool = False


class _Flat(Struct, frozen=True):
    parts: list[_Part]
    values: Callable[[pa.Array], list[pa.Array]]  # one array for each part


class FlatTable(Struct, frozen=True):
    suffix: str  # what its name has after the root's, such as `_shipments_items`
    path: str  # of its array
    schema: pa.Schema
    indexes: Sequence[str]  # the columns that hold its rows' positions, one for each level
    flat: _Flat
    children: Sequence["FlatTable"]  # one for each nested part

    def walk(self) -> Iterator["FlatTable"]:
        yield self
        for child in self.children:
            yield from child.walk()


class FlatTables:
    """Raises `PipelineError` for names that clash. `keys` are by their names in the children."""

    def __init__(self, schema: pa.Schema, keys: Mapping[str, avpath.Expression]) -> None:
        self._keys = keys
        self._plain: dict[str, _Part] = {}  # all that is no array, by the suffix that it would give
        flat = self._flattened(types.root_field(schema), "", "", "")
        self.root_columns = columns = {
            part.path: part.field.name for part in flat.parts if not _is_nested(part)
        }
        key_parts = [
            _Part(holdings.marked(key.field, frozenset()).with_name(name), plain_path(key), True)
            for name, key in keys.items()
        ]
        self.root_keys = {key.field.name: columns.get(key.path, key.field.name) for key in key_parts}
        self._is_new = [key.path not in columns for key in key_parts]
        new = [key for key in key_parts if key.path not in columns]
        self._mistakes: list[Mistake] = []
        self.tables = list(self._table("", "", flat, new, key_parts, []).walk())  # the root first
        named = ((table.suffix.casefold(), table.path) for table in self.tables)
        for suffix, first, second in _clashes(named):
            message = f"{first} and {second} would both be the table that ends in {suffix!r}"
            self._mistakes.append(Mistake(message, (), _RENAME))
        if self._mistakes:
            raise PipelineError(self._mistakes)

    def split(self, batch: pa.RecordBatch) -> Iterator[tuple[pa.RecordBatch, Indexes | None]]:
        """For each table its rows, and the record of each unless it is the root."""
        keys = [key.evaluate(batch) for key in self._keys.values()]
        new = [key for key, is_new in zip(keys, self._is_new, strict=True) if is_new]
        return _rows(self.tables[0], batch.to_struct_array(), new, keys, None)

    def has_child(self, suffix: str, columns: Collection[str]) -> bool:
        """Whether a stored table of that name and those columns is the child of some array."""
        levels = [_suffix(name.removesuffix(_INDEX)) for name in columns if name.endswith(_INDEX)]
        spelled = f"({'|'.join(map(re.escape, levels))})+"
        return set(self._keys) <= set(columns) and bool(levels and re.fullmatch(spelled, suffix))

    def lone_item(self, suffix: str, columns: Sequence[str]) -> str | None:
        """The path of what is no array here, but could be an element of that stored child."""
        if not (plain := self._plain.get(suffix)):
            return None
        holds_records = "value" not in columns and not columns[-1].endswith(_INDEX)
        return None if holds_records and not types.is_record(plain.field) else plain.path

    def _table(
        self,
        suffix: str,
        path: str,
        flat: _Flat,
        leading: list[_Part],
        inherited: list[_Part],
        indexes: list[str],
    ) -> FlatTable:
        columns = [*leading, *(part for part in flat.parts if not _is_nested(part))]
        for name, first, second in _clashes((part.field.name, part) for part in columns):
            hint = f"give the key another name, as in `normalize: {{parent_{name}: {first.path}}}`"
            message = (
                f"{'the key ' * first.is_key}{first.path} and {second.path} would both be the column {name!r}"
            )
            self._mistakes.append(Mistake(message, (), hint if first.is_key else _RENAME))
        children = [self._child(suffix, part, inherited, indexes) for part in filter(_is_nested, flat.parts)]
        return FlatTable(suffix, path, pa.schema(part.field for part in columns), indexes, flat, children)

    def _child(self, above: str, nested: _Part, inherited: list[_Part], indexes: list[str]) -> FlatTable:
        name, path = nested.field.name, nested.path
        suffix = above + _suffix(name)
        index = (suffix[1:] if name + _INDEX in indexes else name) + _INDEX
        inherited = [*inherited, _Part(pa.field(index, pa.int64(), False), f"the position in {path}")]
        leading = list(inherited)
        if types.is_map(nested.field):
            leading.append(_Part(pa.field(f"{name}_key", pa.string(), False), f"the keys of {path}"))
        element = types.member(nested.field)
        is_unknown = pa.types.is_null(element.type)  # a later day's elements may be records
        flat = _Flat([], lambda _: []) if is_unknown else self._flattened(element, "", f"{path}[*]", suffix)
        return self._table(suffix, path, flat, leading, inherited, [*indexes, index])

    def _flattened(self, field: pa.Field, name: str, path: str, suffix: str) -> _Flat:
        """`name` is empty for a table's own element."""
        if types.is_union(field) and not shapes.is_scalar(field):
            views = _shapes_of(field)
            records = [view for view in views if types.is_record(view.field)]
            names = [
                _joined(name, view.field.name) if records[1:] and view in records else name for view in views
            ]
            inner = [
                self._flattened(view.field, own, path, suffix) for view, own in zip(views, names, strict=True)
            ]
            return _side_by_side(inner, lambda values: [view.values(values) for view in views])
        is_record = types.is_record(field)
        if name and (is_record or not (pa.types.is_nested(field.type) or pa.types.is_null(field.type))):
            self._plain[suffix + _suffix(name)] = _Part(field, path)
        if not is_record:
            return _Flat([_Part(field.with_name(name or "value"), path)], lambda values: [values])
        inner = [
            self._flattened(
                child.with_nullable(child.nullable or field.nullable),
                _joined(name, child.name) or "_",
                path + dotted(child.name),
                suffix,
            )
            for child in field.type
        ]
        return _side_by_side(inner, pa.StructArray.flatten)


def plain_path(key: avpath.Expression) -> str:
    """Its text, without what does not change the field that it names."""
    text = key.text.strip()
    paths = (dotted(*route) for route in key.needs)
    return next((path for path in paths if path == text.replace("?", "")), text)


def _rows(
    table: FlatTable,
    elements: pa.Array,
    leading: list[pa.Array],
    inherited: list[pa.Array],
    records: Indexes | None,
) -> Iterator[tuple[pa.RecordBatch, Indexes | None]]:
    with blaming(records):
        values = list(zip(table.flat.values(elements), map(_is_nested, table.flat.parts), strict=True))
    columns = [*leading, *(array for array, is_nested in values if not is_nested)]
    yield record_batch(table.schema, columns, len(elements)), records
    for child, nested in zip(
        table.children, (array for array, is_nested in values if is_nested), strict=True
    ):
        offsets, inner = members(nested)
        parents = owners(np.diff(offsets))
        above = [
            *(take(column, parents) for column in inherited),
            pa.array(np.arange(len(inner)) - offsets[parents]),
        ]
        *names, inner = inner.flatten() if pa.types.is_map(nested.type) else [inner]
        yield from _rows(
            child, inner, [*above, *names], above, parents if records is None else records[parents]
        )


def _shapes_of(union: pa.Field) -> list[Converted]:
    """Its scalars, its arrays with their lone items, and each other branch: null where another holds."""
    if whole := unions.as_object(union) or unions.as_collection(union):
        return [whole]
    groups: dict[int | str, list[int]] = {}
    options = types.branches(union)
    for tag, option in enumerate(options):
        group = (
            "listed" if shapes.is_listed(option, [union]) else tag if shapes.has_fields(option) else "scalar"
        )
        groups.setdefault(group, []).append(tag)

    def only(tags: list[int], field: pa.Field, values: pa.Array) -> pa.Array:
        is_ours = np.isin(View(values).tags(), tags)
        if len(tags) == 1:
            return only_where(values.field(tags[0] + 1), is_ours)
        return unify.convert(only_where(values, is_ours), union, field)

    views = []
    for tags in groups.values():
        field = union_of([options[tag] for tag in tags]).with_name(options[tags[0]].name)
        views.append(Converted(field, partial(only, tags, field)))
    return views


def _side_by_side(inner: list[_Flat], opened: Callable[[pa.Array], list[pa.Array]]) -> _Flat:
    def values(whole: pa.Array) -> list[pa.Array]:
        pairs = zip(inner, opened(whole), strict=True)
        return [array for flat, own in pairs for array in flat.values(own)]

    return _Flat([part for flat in inner for part in flat.parts], values)


def _clashes(named: Iterable[tuple[str, Item]]) -> Iterator[tuple[str, Item, Item]]:
    firsts: dict[str, Item] = {}
    for name, item in named:
        if name in firsts:
            yield name, firsts[name], item
        firsts.setdefault(name, item)


def _is_nested(part: _Part) -> bool:
    return types.is_array(part.field) or types.is_map(part.field)


def _joined(outer: str, name: str) -> str:
    return f"{outer}_{name}" if outer else name


def _suffix(name: str) -> str:
    """Names come from the data, and end up in paths."""
    return "_" + re.sub(r"[^\w-]", "_", name)
