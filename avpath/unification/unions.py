"""Conversions of a union's values from one shape to another."""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct

from avpath import types
from avpath.arrow import columns, shapes
from avpath.arrow.columns import Indexes
from avpath.arrow.items import View
from avpath.arrow.type_names import union_of
from avpath.unification import unify
from avpath.unification.defaults import without_defaults
from avpath.unification.merging import merge
from avpath.values import from_python, to_python

_BLANKS = {pa.string(): "", pa.bool_(): False}


class Converted(Struct, frozen=True):
    """A new type, and how to get its values from the old ones."""

    field: pa.Field
    values: Callable[[pa.Array], pa.Array]

    def then(self, convert: "Callable[[pa.Field], Converted | None]") -> "Converted":
        """With a further conversion, if that applies."""
        after = convert(self.field)
        return self if after is None else Converted(after.field, lambda old: after.values(self.values(old)))


def unchanged(field: pa.Field) -> Converted:
    return Converted(field, lambda values: values)


def of_members(collection: pa.Field, inner: Converted | None) -> Converted | None:
    """The arrays or maps whose members are converted by `inner`, if there is one."""
    if inner is None:
        return None
    result = types.with_member(collection, inner.field)
    return Converted(
        result, lambda old: columns.map_members(old, result.type, lambda own, _: inner.values(own))
    )


def item_type(fields: Sequence[pa.Field]) -> pa.Field:
    """The type that the elements of an array would have with the lone items beside it among them."""
    return unify.unify(fields) or merge(list(map(without_defaults, fields))).with_name(fields[0].name)


def _item_of(union: pa.Field) -> pa.Field:
    options = [option for option in types.branches(union) if shapes.is_listed(option, [union])]
    options.sort(key=types.is_array, reverse=True)  # the elements give the order of fields
    return item_type([types.member(o) if types.is_array(o) else o.with_nullable(False) for o in options])


def _of_branch(union: pa.Array, tag: int) -> pa.Array:
    return columns.only_where(union.field(tag + 1), View(union).tags() == tag)


def _in_place_of(union: pa.Field, new: pa.Field) -> pa.Field:
    attributes = types.details(types.without_default(union), types.FIELD_DETAILS)
    named = new.with_name(union.name).with_nullable(union.nullable or pa.types.is_null(new.type))
    return types.with_details(named, attributes, types.FIELD_DETAILS)


def as_collection(field: pa.Field) -> Converted | None:
    """A union whose branches differ only in shape, as the one array or map that steps see in it."""
    if not shapes.differs_in_shape_only(field):
        return None
    options = types.branches(field)
    if (tag := shapes.object_beside_empty(field)) is not None and types.is_map(options[tag]):
        return as_object(field)
    if (tag := shapes.keyed_beside_array(field)) is not None and len(options) == 2:
        return _with_keyed_items(field, tag)
    result = _array_for(field, _item_of(field))
    return Converted(result, lambda values: listed(_without_empty_objects(values, field), field, result))


def as_items(field: pa.Field) -> Converted | None:
    """Like `as_collection`, also for data in which every item is a lone one."""
    if not shapes.is_surely_lone(field):
        return as_collection(field)
    item = types.unplaced(field).with_name("item").with_nullable(False)
    union = _in_place_of(field, union_of([pa.field("", pa.list_(item)), item.with_name("")]))
    return Converted(union, lambda lone: in_branch(lone, union, 1)).then(as_collection)


def _array_for(union: pa.Field, item: pa.Field) -> pa.Field:
    return _in_place_of(union, pa.field("", pa.list_(item.with_name("item"))))


def _with_keyed_items(union: pa.Field, tag: int) -> Converted:
    """Arrays, in which the values of the objects in that branch are the elements."""
    objects, arrays = types.branches(union)[tag], types.branches(union)[1 - tag]
    item = item_type([types.member(arrays), *shapes.values_of(objects)])
    result, mapping = _array_for(union, item), types.as_object(pa.field("", pa.map_(pa.string(), item)))

    def values(old: pa.Array) -> pa.Array:
        offsets, entries = columns.spans(unify.convert(_of_branch(old, tag), objects, mapping))
        rows = np.flatnonzero(View(old).tags() == tag)
        keyed = columns.take(columns.list_of(result.type, offsets, entries.field(1)), rows)
        return columns.scatter(
            [(rows, keyed)], len(old), unify.convert(_of_branch(old, 1 - tag), arrays, result)
        )

    return Converted(result, values)


def _without_empty_objects(values: pa.Array, union: pa.Field) -> pa.Array:
    """`{}` beside arrays stands for `[]`. As a record, it has only nulls."""
    for tag, option in enumerate(types.branches(union)):
        if shapes.may_be_lone(option):
            lone = _of_branch(values, tag)
            if len(empty := np.flatnonzero(View(lone).not_null() & ~columns.has_values(lone))):
                values = emptied(values, union, empty)
    return values


def without_blanks(field: pa.Field) -> Converted:
    """Beside objects, feeds write `""` or `false` for none. Those become null; other such values are bad."""
    options = shapes.alternatives(field)
    kept = [option for option in options if option.type not in _BLANKS]
    if len(kept) == len(options) or not any(map(shapes.has_fields, shapes.leaves(field))):
        return unchanged(field)
    result = _in_place_of(field, union_of(kept)).with_nullable(True)

    def values(old: pa.Array) -> pa.Array:
        is_blank = np.zeros(len(old), bool)
        for tag, option in enumerate(options):
            if option.type in _BLANKS:
                is_blank |= columns.to_mask(pc.equal(_of_branch(old, tag), _BLANKS[option.type]))
        return unify.convert(columns.only_where(old, ~is_blank), field, result)

    return Converted(result, values)


def as_collections(field: pa.Field) -> Converted | None:
    """Like `as_collection`, also for an array of such unions."""
    return (
        of_members(field, as_collections(types.member(field)))
        if types.is_array(field)
        else as_collection(field)
    )


def listed(values: pa.Array, union: pa.Field, target: pa.Field) -> pa.Array:
    """The values as arrays of type `target`, with a lone item as an array of one, and a stray as null."""
    parts, tags = [], View(values).tags()
    for tag, option in enumerate(types.branches(union)):
        if not shapes.is_listed(option, [union]):
            continue
        rows = np.flatnonzero(tags == tag)
        own = columns.take(values.field(tag + 1), rows)
        if not types.is_array(option):
            option = pa.field("", pa.list_(option.with_name("item")))
            own = columns.list_of(option.type, np.arange(len(own) + 1), own)
        with columns.blaming(rows):
            parts.append((rows, _as_type(own, option, target)))
    return columns.scatter(parts, len(values))


def levelled(field: pa.Field) -> Converted | None:
    """A union of lone objects and arrays of them, with the same fields in both; None if they have."""
    options = shapes.alternatives(field)
    if not shapes.differs_in_shape_only(field) or len(options) != 2:
        return None
    item = _item_of(field)
    if not shapes.has_fields(item) or shapes.object_beside_empty(field) is not None:
        return None
    new = [
        types.with_member(option, item) if types.is_array(option) else item.with_name(option.name)
        for option in options
    ]
    result = types.retyped(field, types.union_field("", new).type)
    if result.type == field.type:
        return None

    def values(old: pa.Array) -> pa.Array:
        branches = [unify.convert(_of_branch(old, tag), options[tag], new[tag]) for tag in (0, 1)]
        return columns.struct_like(result.type, [old.field(0), *branches], old)

    return Converted(result, values)


def _as_type(arrays: pa.Array, source: pa.Field, target: pa.Field) -> pa.Array:
    """An edit that keeps the schema may meet a lone item which the elements' type does not hold."""
    if item_type([types.member(target), types.member(source)]).type == types.member(target).type:
        return unify.convert(arrays, source, target)
    return from_python(to_python(arrays, source), target)


def as_object(field: pa.Field) -> Converted | None:
    """A union of objects and `[]` as the record or map alone, which is empty where `[]` stood."""
    tag = shapes.object_beside_empty(field)
    if tag is None or len(types.branches(field)) > 2:
        return None
    own = types.branches(field)[tag]
    if types.is_record(own) and not all(child.nullable for child in own.type):
        return None

    def values(union: pa.Array) -> pa.Array:
        objects = _of_branch(union, tag)
        if types.is_record(own):
            return columns.struct_like(own.type, objects.flatten(), union)
        objects = columns.take(objects, np.arange(len(objects)))  # so that a null spans no entries
        return columns.list_of(own.type, *columns.spans(objects), columns.validity(union))

    return Converted(_in_place_of(field, own), values)


def in_branch(values: pa.Array, union: pa.Field, tag: int) -> pa.Array:
    options = [pa.nulls(len(values), option.type) for option in types.branches(union)]
    options[tag] = values
    return columns.union_of(union.type, np.full(len(values), tag), options, columns.validity(values))


def emptied(values: pa.Array, union: pa.Field, positions: Indexes) -> pa.Array:
    """With `[]` at these positions."""
    tag, array = next((tag, o) for tag, o in enumerate(types.branches(union)) if types.is_array(o))
    empty = columns.take(pa.array([[]], array.type), np.zeros(len(positions), np.int32))
    return columns.scatter([(positions, in_branch(empty, union, tag))], len(values), values)


def settled(union: pa.Field, before: pa.Field, may_be_null: bool) -> Converted:
    """A proper union again, after values in its branches were replaced.

    A null in a branch becomes a null value, and branches that now have one type become one.
    """
    groups: dict[tuple[pa.DataType, str], list[int]] = {}
    options = types.branches(union)
    for tag, option in enumerate(options):
        if not pa.types.is_null(option.type):
            groups.setdefault((option.type, str(types.details(option))), []).append(tag)
    kept: dict[str, pa.Field] = {}
    for first, *_ in groups.values():
        old, new = (
            types.describe(f).partition("<")[0] for f in (types.branches(before)[first], options[first])
        )
        name = options[first].name if old == new else new.partition("(")[0]
        while name in kept:
            name += "_"
        kept[name] = options[first].with_name(name).with_nullable(True)
    if len(kept) > 1:
        result = types.retyped(union, pa.struct([union.type.field(0), *kept.values()]))
    else:
        result = _in_place_of(union, next(iter(kept.values()), options[0]))
    if may_be_null and not result.nullable:
        result = types.without_default(result).with_nullable(True)

    def values(old: pa.Array) -> pa.Array:
        old_tags, tags = View(old).tags(), np.full(len(old), -1)
        branches = []
        for number, group in enumerate(groups.values()):
            rows = [np.flatnonzero(old_tags == tag) for tag in group]
            parts = [(at, columns.take(old.field(tag + 1), at)) for tag, at in zip(group, rows, strict=True)]
            branches.append(columns.scatter(parts, len(old)))
            tags[View(branches[-1]).not_null()] = number
        if len(branches) > 1:
            return columns.union_of(result.type, np.maximum(tags, 0), branches, tags >= 0)
        return branches[0] if branches else pa.nulls(len(old))

    return Converted(result, values)
