"""Finds out what the sources' text holds. Only the fields that a step asks about are read, and only once."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct
from msgspec.structs import astuple

from avpath import types
from avpath.arrow.columns import Indexes, only_where, to_mask
from avpath.arrow.holdings import TEXT, Holding, can_hold
from avpath.arrow.needs import Route, prune
from refold.planning.origins import Leaf, leaf_of
from refold.planning.sources import OpenSource
from refold.plugins.format import Decoded, SchemaMisfitError
from refold.plugins.source import FAST_LANE_BYTES, Input
from refold.schemas import nesting


class _Found(Struct, frozen=True):
    field: pa.Field
    values: pa.Array
    place_of: Callable[[int], str]


class Survey:
    """It is pickled with its answers, so that every machine of a run has the same."""

    def __init__(self, sources: Mapping[str, OpenSource]) -> None:
        self._sources = dict(sources)
        self._answers: dict[frozenset[str], Holding] = {}

    def for_scanned(self, sources: Mapping[str, OpenSource]) -> "Survey":
        """The answers stand if a full scan changed no schema."""
        same = all(
            sources[name].inferred.schema == old.inferred.schema for name, old in self._sources.items()
        )
        survey = Survey(sources)
        survey._answers = self._answers if same else {}
        return survey

    def holding(self, origins: frozenset[str]) -> Holding:
        if origins not in self._answers:
            leaves = list(map(leaf_of, sorted(origins)))
            try:
                self._answers[origins] = self._survey(leaves) if leaves else TEXT
            except SchemaMisfitError:
                asked = {leaf.source_id for leaf in leaves} & self._sources.keys()
                self._sources |= {name: self._sources[name].scanned() for name in asked}
                self._answers[origins] = self._survey(leaves)
        return self._answers[origins]

    def _survey(self, leaves: Sequence[Leaf]) -> Holding:
        from avpath.functions import derivations
        from avpath.functions.tallies import Tally

        tally, kinds = Tally(), dict[str, str]()
        for leaf in leaves:
            if not leaf.source_id:
                (text,), *changes = leaf.changes
                tally.add(derivations.repeated(changes, pa.array([text]))[0], lambda _: "in the pipeline")
                continue
            source = self._sources[leaf.source_id]
            if not derivations.changes_marks(leaf.changes):
                for decimal, thousands in source.reader.number_marks():
                    tally.decimal_marks.add(decimal)
                    tally.thousands_marks.add(thousands)
            for field, values, place_of in map(astuple, self._read(source, leaf.route, leaf.key)):
                if not types.is_union(field):
                    text, rows = derivations.repeated(leaf.changes, values)
                    tally.add(text, partial(_place_among, place_of, rows))
                    if tally.is_settled:
                        return tally.holding()
                    continue
                for branch, own in zip(types.branches(field), values.flatten()[1:], strict=True):
                    for first in nesting.rows_where(own.is_valid())[:1]:
                        kinds.setdefault(types.describe(branch), place_of(first))
                if len(kinds) >= len(types.branches(field)):
                    break
        if kinds:
            return Holding(seen=", ".join(f"{kind} ({place})" for kind, place in kinds.items()))
        return tally.holding()

    def _read(self, source: OpenSource, route: Route, key: str | None) -> Iterator[_Found]:
        reader, schema = source.reader, source.inferred.schema
        if not any(own == route and can_hold(field) for own, field in types.walk(types.root_field(schema))):
            if not source.inferred.final:
                raise SchemaMisfitError
            return  # a full scan gave the field another shape, so the plan that asks will be made again
        needs = frozenset({_record_fields(types.root_field(schema), route)})
        root = types.root_field(prune(schema, needs))
        starts = Counter[int]()
        for index, decoded in reader.read(source.inferred, needs, reader.work_size >= FAST_LANE_BYTES):
            place_of = partial(_place, reader.inputs[index], starts[index], decoded)
            yield _below(_Found(root, decoded.batch.to_struct_array(), place_of), route, key)
            starts[index] += decoded.span


def _record_fields(field: pa.Field, route: Route) -> Route:
    """The names on the way, up to the first union."""
    if not route or types.is_union(field):
        return ()
    if types.is_record(field):
        return (route[0], *_record_fields(field.type.field(route[0]), route[1:]))
    return _record_fields(types.member(field), route[1:])


def _below(found: _Found, route: Route, key: str | None) -> _Found:
    if not route:
        return found
    field, values, place_of = found.field, found.values, found.place_of
    if pa.types.is_struct(field.type):
        index = field.type.get_field_index(route[0])
        return _below(_Found(field.type.field(index), values.flatten()[index], place_of), route[1:], key)
    offsets, members = nesting.members(values)

    def owner(index: int) -> str:
        return place_of(int(np.searchsorted(offsets, index, "right")) - 1)

    inner = members.field(1) if types.is_map(field) else members
    if types.is_map(field) and key is not None and "*" not in route[1:]:
        inner = only_where(inner, to_mask(pc.equal(members.field(0), key)))
    return _below(_Found(types.member(field), inner, owner), route[1:], key)


def _place_among(place_of: Callable[[int], str], rows: Indexes, index: int) -> str:
    return place_of(int(rows[index]))


def _place(file: Input, start: int, decoded: Decoded, row: int) -> str:
    return f"{file}, {decoded.unit} {start + decoded.places[row] + 1}"
