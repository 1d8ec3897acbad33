"""Objects as data. An object is a record or a map, and the answers do not depend on which."""

from collections.abc import Sequence
from functools import partial, reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from avpath import types
from avpath.arrow import columns, holdings
from avpath.arrow.columns import Indexes, take
from avpath.arrow.items import View
from avpath.arrow.printing import scalar_text
from avpath.arrow.wording import dotted
from avpath.functions.binding import ARRAY, INTEGER, SINGLE, TEXT, array_of, call, expect, is_null
from avpath.functions.buffers import numbers, present
from avpath.functions.declaration import Argument, ArgumentError, Call, Example, function
from avpath.functions.derivations import under_other_keys
from avpath.functions.members import (
    as_map,
    as_object,
    element_of,
    firsts,
    members_of,
    names_in,
    value_type,
)
from avpath.unification import unify, unions

_STOCK = {"stock": {"pens": 3, "ink": None, "pads": 0}}
_KEY = pa.field("key", pa.string(), False)


@function(Example("keys(.stock)", '["pens", "pads"]', _STOCK), elementwise=False)
def keys(object: Argument) -> Call:
    """The keys of a record or a map, in their order.

    In a record or a JSON object, a key whose value is null counts as absent. That holds for all of these
    functions, and for `length` and `contains`.
    """
    names = names_in(object)
    return call(names.field.type, [object], names.values, adds_nulls=names.field.nullable)


@function(Example("values(.stock)", "[3, 0]", _STOCK), elementwise=False)
def values(object: Argument) -> Call:
    """The values of a record or a map. They get one type as those of `coalesce` do, or else form a union."""
    mapping, can_fail = as_map(object)
    kind = array_of(types.member(mapping.field))

    def kernel(objects: pa.Array) -> pa.Array:
        members = members_of(mapping.values(objects))
        return members.holding(members.values.field(1), kind)

    return call(kind, [object], kernel, can_fail=can_fail)


@function(Example("first(entries(.stock))", '{"key": "pens", "value": 3}', _STOCK), elementwise=False)
def entries(object: Argument) -> Call:
    """A record or a map as an array of records with a `key` and a `value`."""
    mapping, can_fail = as_map(object)
    entry = pa.struct([_KEY, types.member(mapping.field).with_name("value")])
    kind = array_of(pa.field("", entry, False))

    def kernel(objects: pa.Array) -> pa.Array:
        members = members_of(mapping.values(objects))
        return members.holding(columns.struct_of(entry, members.values.flatten(), len(members.values)), kind)

    return call(kind, [object], kernel, can_fail=can_fail)


@function(
    Example("from_entries(.tags)", '{"env": "test"}', {"tags": [{"Key": "env", "Value": "test"}]}),
    Example("from_entries(zip(.ids, .names))", '{"7": "Ada"}', {"ids": [7], "names": ["Ada"]}),
    elementwise=False,
)
def from_entries(entries: Argument) -> Call:
    """A map, from records with a `key` (or `name`) and a `value`, in any letter case.

    A key that is not text is printed. A null key, or one that comes twice, makes a bad record.
    """
    entry = element_of(entries)
    if pa.types.is_null(entry.type):
        entry = pa.field("", pa.struct([("key", pa.null()), ("value", pa.null())]))
    key, value = _part(entries, entry, "key", "name"), _part(entries, entry, "value")
    if not SINGLE.holds(key.type) and not types.is_union(key):
        raise ArgumentError(entries, f"a key must be a single value, not {types.describe(key)}", SINGLE.hint)
    member = under_other_keys(types.unplaced(value))
    result = types.as_object(pa.field("", pa.map_(pa.string(), member.with_name("value"))))

    def kernel(lists: pa.Array) -> pa.Array:
        members = members_of(lists).without_nulls()
        pairs = members.values if len(members.values) else pa.array([], entry.type)
        names = scalar_text(pairs.field(key.name), key)
        with columns.blaming(members.owners):
            columns.refuse(~present(names), "the entry {} has no key", pairs)
            repeat = "the key {} comes twice; distinct_by(..., .key) keeps the first, and group_by all"
            columns.refuse(~firsts(names, members.offsets), repeat, names)
        return members.holding(columns.entries_of(result.type, names, pairs.field(value.name)), result.type)

    return call(result, [entries], kernel, can_fail=True)


def _part(entries: Argument, entry: pa.Field, *names: str) -> pa.Field:
    """The field that has the first of these names which there is."""
    hint = "pair keys and values with zip(KEYS, VALUES), as in from_entries(zip(.users.id, .users.name))"
    if not types.is_record(entry):
        raise ArgumentError(entries, f"each entry must be a record, not {types.describe(entry)}", hint)
    for name in names:
        found = [child for child in entry.type if child.name.lower() == name]
        if len(found) > 1:
            message = f"the entries have both {dotted(found[0].name)} and {dotted(found[1].name)}"
            raise ArgumentError(entries, message, hint)
        if found:
            return found[0]
    raise ArgumentError(entries, f"the entries have no field {names[0]}", hint)


@function(
    Example("get(.stock, .item)", "3", {**_STOCK, "item": "pens"}),
    Example("get(.sizes, .pick)", '"L"', {"sizes": ["S", "L"], "pick": -1}),
    elementwise=False,
)
def get(object: Argument, key: Argument) -> Call:
    """The value under a computed key, or an array's element at such a position; null if there is none.

    A whole number finds the key that spells it.
    """
    if types.is_array(object.field):
        expect(key, INTEGER)
        return call(element_of(object), [object, key], _elements_at, adds_nulls=True)
    expect(key, TEXT, INTEGER)
    plain = as_object(object)
    name = str(key.value) if key.is_constant else None
    if types.is_map(plain.field):
        result, can_fail = types.member(plain.field), False
        result, look_up = result if name is None else holdings.at_key(result, name), _values_under
    else:
        fields = [child for child in plain.field.type if name in (None, child.name)]
        result, can_fail = value_type(fields)
        look_up = partial(_fields_named, fields=fields, result=result)

    def kernel(objects: pa.Array, names: pa.Array) -> pa.Array:
        return look_up(plain.values(objects), names.cast(pa.string()))

    return call(result, [object, key], kernel, can_fail=can_fail, adds_nulls=True)


def _elements_at(lists: pa.Array, positions: pa.Array) -> pa.Array:
    members, at = members_of(lists), numbers(positions).astype(np.int64)
    at = np.where(at < 0, at + members.lengths, at)
    is_inside = present(positions) & (at >= 0) & (at < members.lengths)
    return take(members.values, members.offsets[:-1] + at * is_inside, is_inside)


def _values_under(maps: pa.Array, names: pa.Array) -> pa.Array:
    members = members_of(maps)
    owners, picks = members.owners, np.full(len(maps), -1)
    hits = np.flatnonzero(columns.to_mask(pc.equal(members.values.field(0), take(names, owners))))
    picks[owners[hits]] = hits
    return take(members.values.field(1), picks, picks >= 0)


def _fields_named(
    records: pa.Array, names: pa.Array, fields: Sequence[pa.Field], result: pa.Field
) -> pa.Array:
    known = pa.array([field.name for field in fields], pa.string())
    picks = np.where(present(records), numbers(pc.index_in(names, known).fill_null(-1)), -1)
    parts = [(np.arange(0), pa.nulls(0, result.type))]
    for pick in np.unique(picks[picks >= 0]):
        rows, field = np.flatnonzero(picks == pick), fields[pick]
        with columns.blaming(rows):
            parts.append((rows, unify.convert(take(records.field(field.name), rows), field, result)))
    return columns.scatter(parts, len(records))


_SETTINGS = {"base": {"size": 1, "font": {"face": "serif"}}, "own": {"font": {"bold": True}}}


@function(
    Example('merge(.stock, record("ink", 5, "pens", 4))', '{"pens": 4, "ink": 5, "pads": 0}', _STOCK),
    Example("merge(.parts)", '{"a": 1, "b": 2}', {"parts": [{"a": 1, "b": None}, {"a": None, "b": 2}]}),
    elementwise=False,
)
def merge(first: Argument, *others: Argument) -> Call:
    """One object with the keys of all, where the last value that is not null wins. A null object is empty.

    Records give a record, and with a map among them the result is a map. One array of objects is merged too.
    """
    if others or not ARRAY.holds(first.field.type):
        return _merged([first, *others], depth=1)
    element = element_of(first)
    if not (types.is_record(element) or types.is_map(element) or pa.types.is_null(element.type)):
        raise ArgumentError(first, f"each element must be a record or a map, found {types.describe(element)}")
    return call(element, [first], partial(_merged_elements, element), adds_nulls=True)


@function(
    Example("deep_merge(.base, .own)", '{"size": 1, "font": {"face": "serif", "bold": true}}', _SETTINGS),
    elementwise=False,
)
def deep_merge(first: Argument, second: Argument, *others: Argument) -> Call:
    """Like `merge`, and two objects under one key are merged in turn. An array is replaced whole."""
    return _merged([first, second, *others], depth=-1)


def _merged(objects: Sequence[Argument], depth: int) -> Call:
    given = [each for each in objects if not is_null(each)]
    if not given:
        return call(pa.null(), objects, pa.nulls)
    if all(types.is_array(each.field) for each in given):
        message = f"expected a record or a map, found {types.describe(given[0].field)}"
        raise ArgumentError(given[0], message, "concat_arrays(...) joins arrays")
    plain = [as_object(each) for each in given]
    # Only a map that stands for an object takes a record's fields.
    fields = [types.as_object(each.field) if types.is_map(each.field) else each.field for each in plain]
    common = types.with_details(unions.item_type(fields), {})

    def kernel(*arrays: pa.Array) -> pa.Array:
        parts = zip(plain, arrays, fields, strict=True)
        alike = (unify.convert(each.values(array), field, common) for each, array, field in parts)
        return reduce(partial(_overlaid, common, depth), alike)

    can_fail = any(unify.can_fail(field, common) for field in fields)
    return Call(common.with_nullable(all(field.nullable for field in fields)), given, kernel, can_fail)


def _merged_elements(element: pa.Field, lists: pa.Array) -> pa.Array:
    """Neighbours are merged in pairs, so that a long array takes few rounds."""
    members = members_of(lists)
    objects, lengths = members.values, members.lengths
    while lengths.max(initial=0) > 1:
        rows, positions = columns.ranges(np.zeros_like(lengths), lengths)
        lefts = np.flatnonzero(positions % 2 == 0)
        has_right = positions[lefts] + 1 < lengths[rows[lefts]]
        objects = _overlaid(element, 1, take(objects, lefts), take(objects, lefts + 1, has_right))
        lengths = (lengths + 1) // 2
    return take(objects, columns.offsets_of(lengths)[:-1], lengths > 0)


def _overlaid(field: pa.Field, depth: int, under: pa.Array, over: pa.Array) -> pa.Array:
    """`over` where it is not null, and else `under`. Objects are merged for `depth` levels, or all if -1."""
    if depth and types.is_map(field):
        return _overlaid_maps(field, depth, under, over)
    if not depth or not pa.types.is_struct(field.type):
        return take(pa.concat_arrays([under, over]), np.arange(len(over)) + len(over) * present(over))
    if types.is_union(field):  # a value of another kind replaces an object whole
        under = columns.only_where(under, ~present(over) | (View(under).tags() == View(over).tags()))
    parts = zip(field.type, under.flatten(), over.flatten(), strict=True)
    children = [_overlaid(child, depth - 1, *pair) for child, *pair in parts]
    return columns.struct_of(field.type, children, len(over), present(under) | present(over))


def _overlaid_maps(field: pa.Field, depth: int, under: pa.Array, over: pa.Array) -> pa.Array:
    old, new = members_of(under), members_of(over)
    names = pa.concat_arrays([old.values.field(0), new.values.field(0)])
    rows, encoded = np.concatenate([old.owners, new.owners]).astype(np.int64), names.dictionary_encode()
    _, starts, groups = np.unique(
        rows << 32 | numbers(encoded.indices), return_index=True, return_inverse=True
    )
    order = np.lexsort([starts, rows[starts]])

    def aligned(entries: pa.Array, own_groups: Indexes) -> pa.Array:
        picks = np.full(len(starts), -1)
        picks[own_groups] = np.arange(len(entries))
        return take(entries.field(1), picks[order], picks[order] >= 0)

    sides = aligned(old.values, groups[: len(old.values)]), aligned(new.values, groups[len(old.values) :])
    merged = _overlaid(types.member(field), depth - 1, *sides)
    offsets = columns.offsets_of(np.bincount(rows[starts], minlength=len(over)))
    entries = columns.entries_of(field.type, take(names, starts[order]), merged)
    return columns.list_of(field.type, offsets, entries, old.valid | new.valid)
