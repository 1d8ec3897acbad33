"""What the page offers to fill in: the meant name, where a file's records lie, and its schema."""

import re
from typing import Any

import pyarrow as pa

from avpath import types
from avpath.arrow.wording import dotted
from refold.errors import Mistake
from refold.pipeline.document import Document

_NAME = re.compile(r"""[.$]?(?:"(?:\\.|[^"\\])*"|\w+)""")


def correction(found: Mistake, document: Document) -> dict[str, Any] | None:
    """The edit that accepts a placed mistake's "did you mean"."""
    if not (found.place and found.meant):
        return None
    lines_above = document.text.split("\n")[: found.place.line - 1]
    offset = sum(len(line) + 1 for line in lines_above) + found.place.column - 1
    for is_key, spans in ((True, document.keys), (False, document.values)):
        for at, span in spans.items():
            if span.value and span.start <= offset < span.end:
                if not (new := _corrected(span.value, found, found.meant)):
                    return None
                edit = {"do": "correct", "at": at, "is_key": is_key, "old": span.value, "new": new}
                return {"label": found.meant, "edit": edit}
    return None


def _corrected(written: str, found: Mistake, meant: str) -> str | None:
    if not found.text or found.text not in written:
        return meant if written in found.message else None
    position = written.index(found.text) + found.position
    name = next((name for name in _NAME.finditer(written) if name.end() > position), None)
    return name and written[: name.start()] + meant + written[name.end() :]


def record_arrays(field: pa.Field, path: str = "") -> list[str]:
    """The paths of the arrays of records that lie inside records only."""
    if types.is_array(field):
        return [path] if types.is_record(types.member(field)) else []
    children = field.type if types.is_record(field) else ()
    return [found for child in children for found in record_arrays(child, path + dotted(child.name))]


def declared_type(field: pa.Field) -> Any:
    """As a source's `schema` spells it."""
    if types.is_record(field) and field.type.num_fields:
        return {child.name: declared_type(child) for child in field.type}
    if types.is_array(field):
        return [declared_type(types.member(field))]
    return _type_text(field)


def _type_text(field: pa.Field) -> str:
    if types.is_union(field):
        return " | ".join(map(_type_text, types.branches(field)))
    if types.is_record(field):
        return f"record<{', '.join(f'{dotted(each.name)[1:]}: {_type_text(each)}' for each in field.type)}>"
    if types.is_array(field) or types.is_map(field):
        return f"{'map' if types.is_map(field) else 'array'}<{_type_text(types.member(field))}>"
    return "string" if types.is_enum(field) else types.describe(field)
