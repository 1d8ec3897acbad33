"""A declared schema beside the one that the files have."""

from collections.abc import Iterator, Sequence

import pyarrow as pa

from avpath import types
from avpath.avro_schema import AGAIN, Trail, is_recursive, to_arrow
from refold.errors import RunError, mistake
from refold.limits import MAX_FIELDS, MAX_NESTING
from refold.schemas.conforming import aliases, choices, lost_field
from refold.storage.location import File


def fitted(declared: pa.Schema, files: Sequence[File], found: Sequence[pa.Schema]) -> pa.Schema:
    """For files that state their schemas. It is a mistake if one has a field that is not declared."""
    declared = unrolled(declared, found)
    for file, schema in zip(files, found, strict=True):
        if lost := lost_field(schema, declared):
            hint = "declare it; a `drop` step can then leave it out"
            raise mistake(f"{file} has the field {lost}, which is not in the schema", "schema", hint=hint)
    return declared


def unrolled(declared: pa.Schema, found: Sequence[pa.Schema]) -> pa.Schema:
    """`declared` with its recursive types spelled out as deep as the schemas `found` go."""
    if not is_recursive(declared):
        return declared
    from refold.formats.avro.schema import to_avro

    definition, roots = to_avro(declared), [types.root_field(schema) for schema in found]
    trails: set[Trail] = set()
    while True:
        try:
            declared = to_arrow(definition, trails, MAX_NESTING, MAX_FIELDS)
        except ValueError as error:
            raise RunError(f"the declared schema cannot follow the data: {error}") from error
        if not (deeper := set(_cut_short(types.root_field(declared), roots, ()))):
            return declared
        trails |= deeper


def _cut_short(field: pa.Field, found: list[pa.Field], trail: Trail) -> Iterator[Trail]:
    """Where a recursion ends in `field` although one of the fields `found` goes on."""
    found = [choice for each in found for choice in choices(each) if AGAIN not in types.details(choice)]
    children = [child for record in filter(types.is_record, found) for child in record.type]
    if AGAIN in types.details(field):
        if any(map(types.is_record, found)):
            yield trail
    elif types.is_union(field):
        for branch in types.branches(field):
            yield from _cut_short(branch, found, (*trail, branch.name))
    elif types.is_record(field):
        for child in field.type:
            names = (child.name, *aliases(child))
            yield from _cut_short(child, [c for c in children if c.name in names], (*trail, child.name))
    elif pa.types.is_nested(field.type):
        members = [types.member(each) for each in found if each.type.id == field.type.id]
        member = types.member(field)
        # JSON objects with few keys are found as records.
        yield from _cut_short(member, members + children * types.is_map(field), (*trail, member.name))
