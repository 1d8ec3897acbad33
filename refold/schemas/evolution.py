"""One schema for files or flows whose schemas differ, which holds every value of each unchanged."""

from collections.abc import Iterable, Sequence

import pyarrow as pa

from avpath import types
from avpath.type_names import union_of
from avpath.values import to_python
from refold.schemas.conforming import aliases, choices, type_name
from refold.schemas.defaults import default_value
from refold.schemas.widening import common_type


def merge_schemas(schemas: Iterable[pa.Schema]) -> pa.Schema:
    """Fields are matched by name or Avro alias at any depth, and come in the order first seen."""
    distinct = {schema.serialize().to_pybytes(): schema for schema in schemas}
    if len(distinct) <= 1:
        return next(iter(distinct.values()), pa.schema([]))
    return types.root_schema(_merge([types.root_field(schema) for schema in distinct.values()]))


def _merge(fields: Sequence[pa.Field]) -> pa.Field:
    """The type that holds the values of all `fields`. Its name and field details are the caller's to set."""
    if all(field.equals(fields[0], check_metadata=True) for field in fields):
        return fields[0]
    groups: list[list[pa.Field]] = []
    names_matter = any(map(types.is_union, fields))
    for field in fields:
        _join_groups(groups, field, names_matter)
    merged = union_of([_merge_alike(group) for group in groups])
    return merged.with_nullable(any(field.nullable for field in fields))


def _join_groups(groups: list[list[pa.Field]], field: pa.Field, names_matter: bool) -> None:
    """Put each type that `field` can take with its like. Two branches of one union never share a group."""
    free = list(groups)
    waiting = choices(field)
    if not types.is_union(field):
        waiting = [types.with_details(choice, {}, types.FIELD_DETAILS).with_name("") for choice in waiting]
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
        return bool(choice.type.id == first.type.id)
    return _widest([*group, choice]) is not None


def _widest(scalars: Sequence[pa.Field]) -> pa.DataType | None:
    kind = scalars[0].type
    for field in scalars:
        if (kind := common_type(kind, field.type)) is None:
            break
    return kind


def _merge_alike(group: Sequence[pa.Field]) -> pa.Field:
    first = group[0]
    if types.is_record(first):
        return first.with_type(pa.struct(_merge_records(group)))
    if pa.types.is_nested(first.type):
        return types.with_member(first, _merge([types.member(field) for field in group]))
    if all(map(types.is_enum, group)):
        symbols = dict.fromkeys(symbol for field in group for symbol in types.details(field)["symbols"])
        return types.with_details(first, {**types.details(first), "symbols": list(symbols)})
    kind = _widest(group)
    alike = all(field.type == kind and types.details(field) == types.details(first) for field in group)
    return first if alike else pa.field(first.name, kind)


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
    merged = _merge(own).with_name(name)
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
