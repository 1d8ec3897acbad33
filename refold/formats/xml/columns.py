"""Elements as fields: the types that they need, and their values. Both work a level at a time."""

from collections.abc import Collection
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from avpath import types
from avpath.arrow.columns import list_of, struct_of
from avpath.arrow.wording import dotted, shown
from refold.base.limits import MAX_FIELDS, MAX_NESTING
from refold.formats.csv.declared import read_declared
from refold.formats.csv.numbers import Notation, Profile, profile
from refold.formats.xml.elements import GAP, local_name
from refold.formats.xml.items import NO_PARTS, TEXT, Items
from refold.schemas.nesting import rows_where


class NameClashError(Exception):
    """The shape has noted that two kinds of part share a name, and must see the records again."""


@lru_cache(4096)
def _names(key: str) -> tuple[str, str, str]:
    """A part's usual name, its name if another shares that, and what tells the two apart."""
    if key == TEXT:
        return "text", "own_text", key
    tag, mark = key.removeprefix("@"), "attribute_" * key.startswith("@")
    namespace, _, prefix = [*tag.split(GAP), "", ""][:3] if GAP in tag else ("", "", "")
    return local_name(tag), mark + (prefix and f"{prefix}_") + local_name(tag), mark + namespace


class Shape:
    """What the items with one path have held."""

    def __init__(self, clashes: set[tuple[str, ...]], path: tuple[str, ...] = ()) -> None:
        if len(path) > MAX_NESTING:
            raise ValueError(f"a record is nested more than {MAX_NESTING} deep")
        self._clashes, self._path = clashes, path
        self._children: dict[str, Shape] = {}
        self._origins: dict[str, str] = {}
        self._profile = Profile()
        self._own_text = Profile()  # of the same items, should they turn out to be records
        self._is_record, self._repeats = not path, False

    def add(self, items: Items) -> None:
        is_plain = items.is_plain.all()
        self._is_record |= not is_plain
        if is_plain and self._path:
            texts = items.texts
            found, is_blank = profile(texts), pc.utf8_is_space(texts)
            self._profile = self._profile.joined(found)
            self._own_text = self._own_text.joined(
                profile(texts.filter(pc.invert(is_blank))) if is_blank.true_count else found
            )
            return
        for name, parts in items.parts(self._name).items():
            self._children[name]._repeats |= bool((np.diff(parts.rows) == 0).any())
            self._children[name].add(parts.items)

    def _name(self, key: str) -> str:
        name, longer, origin = _names(key)
        if (*self._path, name) in self._clashes:
            name = longer
        elif self._origins.setdefault(name, origin) != origin:
            self._clashes.add((*self._path, name))
            raise NameClashError
        if name not in self._children:
            if len(self._children) == MAX_FIELDS:
                raise ValueError(f"an element has more than {MAX_FIELDS:,} kinds of child")
            self._children[name] = Shape(self._clashes, (*self._path, name))
        return name

    def field(self, name: str, arrays: Collection[str]) -> pa.Field:
        kind = self._profile.type
        if self._is_record:
            if self._own_text.filled:
                text = self._children[self._name(TEXT)]
                text._profile = text._profile.joined(self._own_text)
            kind = pa.struct([child.field(own, arrays) for own, child in self._children.items()])
        return pa.field(name, pa.list_(kind) if self._repeats or name in arrays else kind)


class Builder:
    """Notes in `reasons` why a record does not fit. If it `checks_all`, so does a part that has no field."""

    def __init__(self, checks_all: bool) -> None:
        self.reasons: dict[int, str] = {}
        self._checks_all = checks_all

    def column(
        self, items: Items, records: NDArray[np.intp], field: pa.Field, whole: pa.Field, path: str
    ) -> pa.Array:
        """`records` has the record of each item. `field` is the needed part of `whole`."""
        if types.is_record(field):
            return self._record(items, records, field, whole, path)
        for row in np.flatnonzero(~items.is_plain).tolist():
            self._reject(records[row], f"{path} has attributes or children, but is {types.describe(field)}")
        if pa.types.is_null(field.type):
            return pa.nulls(len(items))
        values, unfit = read_declared(texts := items.texts, field, Notation(), unescape=False)
        for row in rows_where(unfit).tolist():
            text = shown(texts[row].as_py()) if texts[row].is_valid else "nothing"
            self._reject(records[row], f"{path}: {text} does not fit {types.describe(field)}")
        return values

    def _record(
        self, items: Items, records: NDArray[np.intp], field: pa.Field, whole: pa.Field, path: str
    ) -> pa.Array:
        known = {child.name: child for child in whole.type}
        groups = items.parts(lambda key: longer if (longer := _names(key)[1]) in known else _names(key)[0])
        for name in (name for name in groups if self._checks_all and name not in field.type.names):
            for record in records[groups[name].rows].tolist():
                self._reject(record, f"the field {path}{dotted(name)} is not in the schema")
        present = items.is_present
        for row in () if field.nullable else np.flatnonzero(~present).tolist():
            self._reject(records[row], f"{path} is missing")
        records, children = np.where(present, records, -1), []
        for child in field.type:
            group = groups.get(child.name, NO_PARTS)
            rows, parts = group.rows, group.items
            own, counts = path + dotted(child.name), np.bincount(rows, minlength=len(items))
            if types.is_array(child):
                members = types.member(child), types.member(known[child.name])
                inner = self.column(parts, records[rows], *members, f"{own}[*]")
                children.append(
                    list_of(child.type, np.append(0, counts.cumsum()).astype(np.int32), inner, None)
                )
                continue
            for row in np.flatnonzero(counts > 1).tolist():
                self._reject(records[row], f"{own} comes {counts[row]} times, but is not an array")
            single = parts.spread(rows, len(items))
            children.append(self.column(single, records, child, known[child.name], own))
        return struct_of(field.type, children, len(items), present)

    def _reject(self, record: int, reason: str) -> None:
        if record >= 0:  # else it lies below an element that is absent
            self.reasons.setdefault(int(record), reason)
