"""Batches of one schema as batches of another, with no value changed."""

from collections.abc import Callable, Iterator

import pyarrow as pa

from avpath import types
from avpath.arrow.columns import record_batch
from avpath.arrow.wording import dotted
from avpath.unification.conversion import choices, converter, origins, route
from avpath.unification.unify import can_fail


def conformer(source: pa.Schema, target: pa.Schema) -> Callable[[pa.RecordBatch], pa.RecordBatch]:
    """Fields that `target` lacks are left out, and those that `source` lacks take their default or null.

    Raises `ValueError` if some field's values can never fit; the function raises `BadValuesError`.
    """
    if source.equals(target, check_metadata=True):
        return lambda batch: batch
    convert = converter(types.root_field(source), types.root_field(target))
    return lambda batch: record_batch(target, convert(batch.to_struct_array()).flatten(), len(batch))


def can_refuse(source: pa.Schema, target: pa.Schema) -> bool:
    """Whether conforming to a `target` that was merged from `source` may meet a value that would change."""
    return can_fail(types.root_field(source), types.root_field(target))


def needed_part(source: pa.Schema, target: pa.Schema) -> pa.Schema:
    """`source` without the fields that conforming it to `target` does not read."""
    return types.root_schema(_needed_part(types.root_field(source), types.root_field(target)))


def lost_field(source: pa.Schema, target: pa.Schema) -> str | None:
    """The path of the first field that conforming `source` to `target` would leave out."""
    return next(_lost_fields(types.root_field(source), types.root_field(target), ""), None)


def _needed_part(source: pa.Field, target: pa.Field) -> pa.Field:
    if types.is_record(source) and types.is_record(target):
        wanted = dict(zip(origins(source, target), target.type, strict=True))
        kept = [
            _needed_part(child, wanted[index]) for index, child in enumerate(source.type) if index in wanted
        ]
        return source.with_type(pa.struct(kept))
    if source.type.id == target.type.id and (types.is_array(source) or types.is_map(source)):
        return types.with_member(source, _needed_part(types.member(source), types.member(target)))
    return source


def _lost_fields(source: pa.Field, target: pa.Field, path: str) -> Iterator[str]:
    if types.is_union(source) or types.is_union(target):
        for old in choices(source):
            if found := route(old, choices(target), path):
                yield from _lost_fields(old, choices(target)[found[0]], path)
            elif not types.is_union(target):
                yield from _lost_fields(old, target, path)
    elif types.is_record(source) and types.is_record(target):
        wanted = dict(zip(origins(source, target), target.type, strict=True))
        for index, child in enumerate(source.type):
            below = path + dotted(child.name)
            yield from _lost_fields(child, wanted[index], below) if index in wanted else [below]
    elif source.type.id == target.type.id and pa.types.is_nested(source.type):
        yield from _lost_fields(types.member(source), types.member(target), f"{path}[*]")
    elif types.is_array(target):  # a lone item
        yield from _lost_fields(source, types.member(target), f"{path}[*]")
    elif types.is_map(source) and types.is_record(target):
        for child in target.type:
            yield from _lost_fields(types.member(source), child, path + dotted(child.name))
