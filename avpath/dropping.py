"""Drops fields, array elements and map entries at any depth."""

from collections.abc import Sequence

from avpath import edits, rewrite
from avpath.edits import Edit, Targets
from avpath.expression import Schema, Substitutions
from avpath.path import targets_of
from avpath.strands import Place, Strand


def dropped(path: str, schema: Schema, substitutions: Substitutions = None) -> Targets:
    """The fields, array elements or map entries at `path`, for `compile_drop`."""
    targets = targets_of(path, schema, substitutions)
    for place, parts in targets.by_place.items():
        if not place:
            raise targets.error("the whole record cannot be dropped", "use filter to leave out records")
        if place[-1] is not None and not any(edits.is_whole(strand, place) for strand in parts):
            hint = "drop it everywhere, or update these values to null"
            raise targets.error(f"the field {parts[0]} cannot be dropped in only some places", hint)
    return targets


def compile_drop(paths: Sequence[Targets]) -> Edit:
    """Removes what all of `paths` find in the same input."""
    by_place: dict[Place, list[Strand]] = {}
    for targets in paths:
        for place, parts in targets.by_place.items():
            by_place.setdefault(place, []).extend(parts)
    fields = dict.fromkeys(place for place in by_place if place[-1] is not None)
    planners = [
        edits.always(place, lambda values: values) if place in fields else edits.remover(place, parts)
        for place, parts in by_place.items()
    ]
    record, usages = paths[0].scope.record, [targets.scope.usage for targets in paths]
    needs = frozenset().union(*(usage.needs() for usage in usages))
    return Edit(
        record, rewrite.retyped(record, fields), planners, needs, any(usage.failures for usage in usages)
    )
