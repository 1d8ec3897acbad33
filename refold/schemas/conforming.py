"""Batches of one schema as batches of another, with no value changed."""

from collections.abc import Callable, Iterator
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from avpath import types
from avpath.columns import blaming, record_batch, struct_like
from avpath.errors import BadValuesError
from avpath.numbers import is_number
from avpath.values import from_python, to_python
from avpath.wording import does_not_fit, dotted
from refold.schemas import nesting
from refold.schemas.defaults import default_value
from refold.schemas.widening import common_type

Convert = Callable[[pa.Array], pa.Array]


def conformer(source: pa.Schema, target: pa.Schema) -> Callable[[pa.RecordBatch], pa.RecordBatch]:
    """Fields that `target` lacks are left out, and those that `source` lacks take their default or null.

    Raises `ValueError` if some field's values can never fit; the function raises `BadValuesError`.
    """
    if source.equals(target, check_metadata=True):
        return lambda batch: batch
    convert = _record(types.root_field(source), types.root_field(target), "")
    return lambda batch: record_batch(target, convert(batch.to_struct_array()).flatten(), len(batch))


def needed_part(source: pa.Schema, target: pa.Schema) -> pa.Schema:
    """`source` without the fields that conforming it to `target` does not read."""
    return types.root_schema(_needed_part(types.root_field(source), types.root_field(target)))


def lost_field(source: pa.Schema, target: pa.Schema) -> str | None:
    """The path of the first field that conforming `source` to `target` would leave out."""
    return next(_lost_fields(types.root_field(source), types.root_field(target), ""), None)


def aliases(field: pa.Field) -> list[str]:
    return list(types.details(field, types.FIELD_DETAILS).get("aliases", ()))


def type_name(field: pa.Field) -> str | None:
    """The name of an Avro record, enum or fixed type, without its namespace."""
    return str(types.details(field).get("name", "")).rpartition(".")[2] or None


def choices(field: pa.Field) -> list[pa.Field]:
    """The types that a value of `field` can have, when it is not null."""
    if types.is_union(field):
        return types.branches(field)
    return [] if pa.types.is_null(field.type) else [field]


def _needed_part(source: pa.Field, target: pa.Field) -> pa.Field:
    if types.is_record(source) and types.is_record(target):
        wanted = dict(zip(_origins(source, target), target.type, strict=True))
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
            if route := _route(old, choices(target), path):
                yield from _lost_fields(old, choices(target)[route[0]], path)
    elif types.is_record(source) and types.is_record(target):
        wanted = dict(zip(_origins(source, target), target.type, strict=True))
        for index, child in enumerate(source.type):
            below = path + dotted(child.name)
            yield from _lost_fields(child, wanted[index], below) if index in wanted else [below]
    elif source.type.id == target.type.id and pa.types.is_nested(source.type):
        yield from _lost_fields(types.member(source), types.member(target), f"{path}[*]")


def _origins(source: pa.Field, target: pa.Field) -> list[int | None]:
    """For each field of the record `target`, the index of the field of `source` that fills it."""
    indexes = {child.name: index for index, child in enumerate(source.type)}
    by_name = [indexes.pop(child.name, None) for child in target.type]
    return [
        next((indexes.pop(alias) for alias in aliases(child) if alias in indexes), None)
        if index is None
        else index
        for index, child in zip(by_name, target.type, strict=True)
    ]


def _converter(source: pa.Field, target: pa.Field, path: str) -> Convert:
    """Nulls pass through. Whether they are allowed is for the parent to check, which knows which are real."""
    if source.with_name(target.name).equals(target, check_metadata=True):
        return lambda array: array
    if pa.types.is_null(source.type):
        return lambda array: pa.nulls(len(array), target.type)
    if types.is_union(source) or types.is_union(target):
        return _union(source, target, path)
    if pa.types.is_null(target.type):
        return lambda array: _only_nulls(array, source, target, path)
    if _family(source.type) != _family(target.type):
        raise _never_fits(source, target, path)
    if types.is_record(source):
        return _record(source, target, path)
    if pa.types.is_nested(source.type):
        return _collection(source, target, path)
    return lambda array: _scalars(array, source, target, path)


def _family(kind: pa.DataType) -> object:
    if is_number(kind):
        return "number"
    if pa.types.is_string(kind) or types.is_bytes(kind):
        return "text"
    return "time" if pa.types.is_time(kind) else (kind.id, getattr(kind, "tz", None))


def _never_fits(source: pa.Field, target: pa.Field, path: str) -> ValueError:
    return ValueError(
        f"the field {path} is {types.describe(source)}, which cannot be read as {types.describe(target)}"
    )


def _refuse(mask: pa.Array, array: pa.Array, source: pa.Field, target: pa.Field, path: str) -> None:
    if len(rows := nesting.rows_where(mask)):
        values = to_python(array.take(rows), source)
        raise BadValuesError(rows.tolist(), [f"{path}: {does_not_fit(value, target)}" for value in values])


def _only_nulls(array: pa.Array, source: pa.Field, target: pa.Field, path: str) -> pa.Array:
    _refuse(array.is_valid(), array, source, target, path)
    return pa.nulls(len(array))


def _record(source: pa.Field, target: pa.Field, path: str) -> Convert:
    def column(index: int | None, child: pa.Field) -> Callable[[pa.Array, list[pa.Array]], pa.Array]:
        below = path + dotted(child.name)
        if index is None:
            fill = filler(child, below)
            return lambda array, _: fill(len(array))
        origin = source.type.field(index)
        convert = _converter(origin, child, below)

        def converted(array: pa.Array, children: list[pa.Array]) -> pa.Array:
            values = children[index]
            if origin.nullable and not child.nullable:
                _refuse(pc.and_(values.is_null(), array.is_valid()), values, origin, child, below)
            return convert(values)

        return converted

    columns = [
        column(index, child) for index, child in zip(_origins(source, target), target.type, strict=True)
    ]

    def convert(array: pa.Array) -> pa.Array:
        children = array.flatten()
        return struct_like(target.type, [make(array, children) for make in columns], array)

    return convert


def filler(field: pa.Field, path: str) -> Callable[[int], pa.Array]:
    """Gives that many values for a field that the input lacks."""
    if (default := default_value(field)) is not None:
        return lambda rows: default.take(np.zeros(rows, np.int32))
    if not field.nullable:
        raise ValueError(f"the field {path} is missing, and has no default")
    return lambda rows: pa.nulls(rows, field.type)


def _collection(source: pa.Field, target: pa.Field, path: str) -> Convert:
    old, new, below = types.member(source), types.member(target), f"{path}[*]"
    convert_members = _converter(old, new, below)

    def convert(array: pa.Array) -> pa.Array:
        offsets, inner = nesting.members(array)
        *keys, values = inner.flatten() if types.is_map(source) else [inner]
        try:
            if old.nullable and not new.nullable:
                _refuse(values.is_null(), values, old, new, below)
            return nesting.collection_array(target.type, offsets, [*keys, convert_members(values)], array)
        except BadValuesError as error:
            rows, firsts = np.unique(np.searchsorted(offsets, error.rows, "right") - 1, return_index=True)
            raise BadValuesError(rows.tolist(), [error.reasons[first] for first in firsts]) from None

    return convert


def _union(source: pa.Field, target: pa.Field, path: str) -> Convert:
    """Either side may be a plain type, which counts as a union of one branch."""
    olds, news = choices(source), choices(target)
    routes = [_route(old, news, path) for old in olds]
    if not any(routes):
        raise _never_fits(source, target, path)
    # The last entry serves the tag -1, which stands for null.
    new_tags = np.array([*(route[0] if route else -1 for route in routes), -1], np.int16)

    def convert(array: pa.Array) -> pa.Array:
        if types.is_union(source):
            tag_column, *parts = array.flatten()
            tags = tag_column.fill_null(-1).to_numpy()
        else:
            tags, parts = -array.is_null().to_numpy(zero_copy_only=False).astype(np.int16), [array]
        _refuse(pa.array((new_tags[tags] < 0) & (tags >= 0)), array, source, target, path)
        children = []
        for new_tag, new in enumerate(news):
            feeds = {tag: route[1] for tag, route in enumerate(routes) if route and route[0] == new_tag}
            children.append(_gather({tag: feed(parts[tag]) for tag, feed in feeds.items()}, tags, new))
        if not types.is_union(target):
            return children[0]
        return struct_like(target.type, [pa.array(np.maximum(new_tags[tags], 0)), *children], array)

    return convert


def _gather(by_tag: dict[int, pa.Array], tags: NDArray[np.int16], field: pa.Field) -> pa.Array:
    if len(by_tag) <= 1:
        return next(iter(by_tag.values())) if by_tag else pa.nulls(len(tags), field.type)
    choice = np.select([tags == tag for tag in by_tag], list(range(len(by_tag))), -1)
    return nesting.interleave(list(by_tag.values()), choice)


def _route(old: pa.Field, news: list[pa.Field], path: str) -> tuple[int, Convert] | None:
    """The branch that suits `old` best, and the way there."""

    def likeness(tag: int) -> tuple[bool, ...]:
        new = news[tag]
        if types.is_record(old) and types.is_record(new):
            holds_all = len(set(_origins(old, new)) - {None}) == old.type.num_fields
        else:
            holds_all = common_type(old.type, new.type) == new.type
        if types.is_enum(new):
            holds_all = _symbols_fit(old, new)
        return holds_all, type_name(old) == type_name(new), old.type == new.type, old.name == new.name

    for tag in sorted(range(len(news)), key=likeness, reverse=True):
        with suppress(ValueError):
            return tag, _converter(old, news[tag], path)
    return None


def _symbols_fit(source: pa.Field, target: pa.Field) -> bool:
    return types.is_enum(source) and set(types.details(source)["symbols"]) <= set(
        types.details(target)["symbols"]
    )


def _scalars(array: pa.Array, source: pa.Field, target: pa.Field, path: str) -> pa.Array:
    result = _cast(array, target.type)
    if result is None:
        result = _value_by_value(array, source, target, path)
    if types.is_enum(target) and not _symbols_fit(source, target):
        known = pc.is_in(result, pa.array([*types.details(target)["symbols"], None], pa.string()))
        _refuse(pc.invert(known), array, source, target, path)
    return result


def _cast(array: pa.Array, kind: pa.DataType) -> pa.Array | None:
    """None unless Arrow's own cast is sure to keep every value."""
    if array.type == kind:
        return array
    widens = common_type(array.type, kind) == kind
    with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
        if pa.types.is_decimal(array.type) != pa.types.is_decimal(kind):
            # Arrow's casts between decimals and floats round; those to and from text do not.
            result = array.cast(pa.string()).cast(kind)
            return result if widens or result.cast(pa.string()).cast(array.type).equals(array) else None
        result = array.cast(kind)
        return result if widens or result.cast(array.type).equals(array) else None
    return None


def _value_by_value(array: pa.Array, source: pa.Field, target: pa.Field, path: str) -> pa.Array:
    values = to_python(array.cast(pa.binary()) if types.is_bytes(target.type) else array, source)
    if pa.types.is_string(target.type):
        values = [value if value is None else value.decode(errors="surrogateescape") for value in values]
    with blaming(None, f"{path}: "):
        return from_python(values, target.with_nullable(True))
