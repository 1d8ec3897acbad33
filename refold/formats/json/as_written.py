"""Fields with a declared type are read as text, so that a number keeps every character for its conversion."""

import re
from typing import Any

import pyarrow as pa

from avpath import types
from avpath.arrow.shapes import has_fields, values_of
from avpath.arrow.type_names import union_of
from avpath.unification.conversion import choices
from avpath.unification.merging import merge
from refold.formats.json.shapes import Flaw

_MARK = b"refold.as_written"
_STRING_OR_BARE = re.compile(rb'("(?:[^"\\]++|\\.)*+")|(-?\d[\d.eE+-]*|true|false|NaN|-?Infinity)', re.DOTALL)


def as_written(found: pa.Field, field: pa.Field) -> pa.Field:
    """The type that takes the text of each scalar in a value of `field`. A union goes by JSON's own kinds.

    Where an array is declared and lone items were `found`, it takes those too.
    """
    if types.is_union(field):
        return field
    if types.is_record(field):
        return field.with_type(pa.struct(as_written(_inside(found, each.name), each) for each in field.type))
    if types.is_map(field):
        return types.with_member(field, as_written(_inside(found), types.member(field)))
    if types.is_array(field):
        lone = [each for each in choices(found) if not types.is_array(each)]
        items = [*lone, *(types.member(each) for each in choices(found) if types.is_array(each))]
        item = as_written(merge(items or [found]), types.member(field))
        arrays = types.with_member(field, item)
        lone_branches = [each for each in choices(item) if lone and not types.is_array(each)]
        return union_of([each.with_name("") for each in (arrays, *lone_branches)]).with_name(field.name)
    return field if types.is_bytes(field.type) else pa.field(field.name, pa.string(), metadata={_MARK: b"1"})


def _inside(found: pa.Field, name: str | None = None) -> pa.Field:
    """What the objects among `found` hold under that key, or under any."""
    objects = filter(has_fields, choices(found))
    values = [v for each in objects for v in values_of(each) if types.is_map(each) or name in (None, v.name)]
    return merge(values or [pa.field("", pa.null())])


def is_as_written(field: pa.Field) -> bool:
    return _MARK in (field.metadata or {})


def quoted(text: bytes) -> bytes:
    """JSON with its numbers and booleans as strings."""
    return _STRING_OR_BARE.sub(lambda found: found[1] or b'"' + found[2] + b'"', text)


class Spelling:
    """The places in a value of `field` that take text."""

    def __init__(self, field: pa.Field) -> None:
        self.is_text = any(map(is_as_written, choices(field)))
        self.fields: dict[str, Spelling] = {}
        self.elements = self.values = None
        for choice in choices(field):
            if types.is_record(choice):
                self.fields |= {child.name: own for child in choice.type if (own := Spelling(child))}
            elif types.is_array(choice):
                self.elements = Spelling(types.member(choice)) or None
            elif types.is_map(choice):
                self.values = Spelling(types.member(choice)) or None

    def __bool__(self) -> bool:
        return bool(self.is_text or self.fields or self.elements or self.values)

    def kept(self, value: Any, texts: Any) -> Any:
        """`value` with the scalars of `texts`, its `quoted` twin, in those places."""
        if type(value) is dict and type(texts) is dict:
            for name in value if self.values else self.fields.keys() & value.keys():
                value[name] = (self.values or self.fields[name]).kept(value[name], texts.get(name))
        elif type(value) is list and self.elements:
            return list(map(self.elements.kept, value, texts))
        elif self.is_text and type(texts) is str and not isinstance(value, Flaw):
            return texts
        return value
