"""One type for the files of a source, the flows of a union, stored and new records, or alternative values.

Fields are matched by name or Avro alias at any depth, and come in the order first seen. Scalars are promoted.
"""

from collections.abc import Iterator, Sequence

import pyarrow as pa
from msgspec import Struct

from avpath import types
from avpath.arrow.shapes import values_of
from avpath.arrow.type_names import union_of
from avpath.arrow.wording import dotted
from avpath.unification.conversion import aliases, choices, origins, type_name
from avpath.unification.defaults import default_value, without_defaults
from avpath.unification.promotion import common_field, holds_all, promote, with_holding
from avpath.unification.unify import unify
from avpath.values import to_python


class Clash(Struct, frozen=True):
    """A place where values of different kinds meet."""

    path: str
    own: pa.Field
    merged: pa.Field


def widen(fields: Sequence[pa.Field]) -> pa.Field | None:
    """The type for one value that may come from any of `fields`; None if they hold different kinds."""
    if (unified := unify(fields)) is not None:
        return unified
    fields = [without_defaults(field) for field in fields]
    merged = merge(fields).with_name(fields[0].name)
    return None if any(next(clashes(field, merged), None) for field in fields) else merged


def clashes(own: pa.Field, merged: pa.Field, path: str = "") -> Iterator[Clash]:
    """Where `merged` is a union, but `own`, which was merged into it, has one kind of value."""
    if types.is_union(own) or pa.types.is_null(own.type):
        return
    if types.is_union(merged):
        yield Clash(path, own, merged)
    elif types.is_record(merged):
        for index, child in zip(origins(own, merged), merged.type, strict=True):
            if index is not None:
                yield from clashes(own.type.field(index), child, path + dotted(child.name))
    elif pa.types.is_nested(merged.type) and not types.is_object(merged):  # its keys differ in kind anyway
        yield from clashes(types.member(own), types.member(merged), f"{path}[*]")


def merge(fields: Sequence[pa.Field]) -> pa.Field:
    """Values of different kinds form a union. The name and field details are the caller's to set."""
    if all(field.equals(fields[0], check_metadata=True) for field in fields):
        return fields[0]
    groups: list[list[pa.Field]] = []
    names_matter = any(map(types.is_union, fields))
    for field in fields:
        _join_groups(groups, field, names_matter)
    # A promotion that may refuse a value is worth that only where it spares a union.
    scalars = [choice for group in groups for choice in group if not pa.types.is_nested(choice.type)]
    is_scalar = len(scalars) == sum(map(len, groups)) and not names_matter
    if scalars and is_scalar and promote(scalar.type for scalar in scalars) is not None:
        groups = [scalars]
    merged = union_of([_merge_alike(group) for group in groups])
    return with_holding(merged, fields).with_nullable(any(field.nullable for field in fields))


def _join_groups(groups: list[list[pa.Field]], field: pa.Field, names_matter: bool) -> None:
    """Put each type that `field` can take with its like. Two branches of one union never share a group."""
    free = list(groups)
    waiting = choices(field)
    if not types.is_union(field):
        waiting = [types.unplaced(choice).with_name("") for choice in waiting]
    for exact in (True, False):
        unplaced = []
        for choice in waiting:
            found = (
                index for index, group in enumerate(free) if _belongs(choice, group, exact, names_matter)
            )
            if (index := next(found, None)) is None:
                unplaced.append(choice)
            else:
                free.pop(index).append(choice)
        waiting = unplaced
    groups += [[choice] for choice in waiting]


def _belongs(choice: pa.Field, group: list[pa.Field], exact: bool, names_matter: bool) -> bool:
    first = group[0]
    if exact:
        return bool(choice.type == first.type) and type_name(choice) == type_name(first)
    if names_matter and len({type_name(choice), type_name(first)} - {None}) > 1:
        return False
    if pa.types.is_nested(choice.type) or pa.types.is_nested(first.type):
        both = [*group, choice]
        are_objects = all(types.is_record(field) or types.is_object(field) for field in both)
        return are_objects or all(field.type.id == first.type.id for field in both)
    kinds = [field.type for field in [*group, choice]]
    return (widest := promote(kinds)) is not None and all(holds_all(kind, widest) for kind in kinds)


def _merge_alike(group: Sequence[pa.Field]) -> pa.Field:
    first = group[0]
    if all(map(types.is_record, group)):
        return first.with_type(pa.struct(_merge_records(group)))
    if pa.types.is_nested(first.type):
        # A JSON object is held as a record or as a map, by the keys that it happens to have.
        collection = next(filter(types.is_object, group), first)
        return types.with_member(collection, merge([value for each in group for value in values_of(each)]))
    if all(map(types.is_enum, group)):
        symbols = dict.fromkeys(symbol for field in group for symbol in types.details(field)["symbols"])
        return types.with_details(first, {**types.details(first), "symbols": list(symbols)})
    return common_field(group, promote(field.type for field in group))


def _merge_records(records: Sequence[pa.Field]) -> list[pa.Field]:
    versions = _versions_by_name(records)
    return [_merge_field(name, versions, len(records)) for name in versions]


def _versions_by_name(records: Sequence[pa.Field]) -> dict[str, list[pa.Field]]:
    """Each field's versions under its newest name. An alias joins two names that no record has both of."""
    holders: dict[str, set[int]] = {}
    for index, record in enumerate(records):
        for child in record.type:
            holders.setdefault(child.name, set()).add(index)
    renamed: dict[str, str] = {}

    def newest(name: str) -> str:
        while name in renamed:
            name = renamed[name]
        return name

    children = [child for record in records for child in record.type]
    for child in children:
        for alias in aliases(child):
            old, new = newest(alias), newest(child.name)
            if old in holders and not holders[old] & holders[new]:
                renamed[old] = new
                holders[new] |= holders.pop(old)
    versions: dict[str, list[pa.Field]] = {}
    for child in children:
        versions.setdefault(newest(child.name), []).append(child)
    return versions


def _merge_field(name: str, versions: dict[str, list[pa.Field]], records: int) -> pa.Field:
    own = versions[name]
    merged = merge(own).with_name(name)
    place = {}
    for version in own:
        place.update(types.details(version, types.FIELD_DETAILS))
    former = dict.fromkeys(known for version in own for known in (*aliases(version), version.name))
    place["aliases"] = [alias for alias in former if alias not in versions]
    if not place["aliases"]:
        del place["aliases"]
    merged = types.with_details(merged, place, types.FIELD_DETAILS)
    default = _plain_default(merged)
    # A default is written in its type's own terms, such as milliseconds, so a wider type may misread it.
    if default and default not in map(_plain_default, own):
        del place["default"]
        merged, default = types.with_details(merged, place, types.FIELD_DETAILS), []
    return merged if default or len(own) == records else merged.with_nullable(True)


def _plain_default(field: pa.Field) -> list[object]:
    value = default_value(field)
    return [] if value is None else ["NaN" if item != item else item for item in to_python(value, field)]
