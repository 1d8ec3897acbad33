import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace
from pydantic import Field

from avpath import types
from avpath.arrow import shapes
from avpath.arrow.columns import Indexes, struct_like, to_batch
from avpath.arrow.items import View
from avpath.arrow.needs import Needs, Route
from avpath.arrow.wording import dotted
from avpath.edits.path import missing_routes, routes_in, targets_of
from avpath.edits.reshape import field_at, fields_at, reshape
from avpath.unification import unions
from avpath.unification.unions import Converted
from refold.errors import mistake
from refold.plugins.binding import Binding, PathText
from refold.plugins.processor import Processor, RepeatedRows, Rows, RowStep
from refold.relational.batches import Numbers, row_bytes

from ._fields import NewName, looked_into, without_clash


class Explode(Processor):
    """Gives one record for each element of an array, with the element in the array's place.

    A map gives one record for each entry, as `key` and `value`. An empty or null array keeps its record,
    with null in its place. A lone item in the place of an array is an array of one.
    """

    shorthand = "path"
    example = "explode: .devices"

    path: PathText = Field(description="The array or map. Only records may lie above it.")
    drop_empty: bool = Field(default=False, description="Leave out the records that have no element.")
    position: NewName | None = Field(default=None, description="A new field for the element's index, from 0.")

    def bind(self, schema: pa.Schema, binding: Binding) -> RowStep:
        route = self._route(schema, binding)
        if not fields_at(types.root_field(schema), route):
            return self._of_missing(schema, route)
        stored = field_at(schema, route)
        collection = unions.without_blanks(stored).then(unions.as_items)
        element = _element_of(collection.field).with_name(stored.name)
        new_fields = [element.with_nullable(element.nullable or not self.drop_empty)]
        if self.position:
            new_fields.append(pa.field(self.position, pa.int64(), not self.drop_empty))

        def arrange(at: Route, columns: list[Converted]) -> list[Converted]:
            arranged: list[Converted] = []
            for old in columns:
                is_exploded = (*at, old.field.name) == route
                arranged += [replace(old, field=field) for field in new_fields] if is_exploded else [old]
            return without_clash(at, arranged, "pick another name", "position")

        result = reshape(schema, [route[:-1]], arrange).schema

        def apply(batch: pa.RecordBatch) -> RepeatedRows:
            records = batch.to_struct_array()
            rows, values = self._open(collection.values(pc.struct_field(records, list(route))), element)

            def make(span: slice) -> pa.RecordBatch:
                some = [column[span] for column in values]
                return to_batch(_spread(records, types.root_field(result), route, rows[span], some), result)

            return RepeatedRows(make, rows, _bytes_beside(records, route))

        searched = looked_into([self.path], schema, binding)

        def needs(wanted: Needs) -> Needs:
            reads_inside = types.is_array(stored) and any(need[: len(route)] == route for need in wanted)
            return searched | (wanted if reads_inside else wanted | {route})

        return RowStep(result, apply, needs, can_reject=types.is_union(stored))

    def _of_missing(self, schema: pa.Schema, route: Route) -> RowStep:
        """An optional field that the schema lacks has no elements."""

        def arrange(at: Route, columns: list[Converted]) -> list[Converted]:
            if not self.position or at != route[:-1]:
                return columns
            index = Converted(pa.field(self.position, pa.int64()), lambda old: pa.nulls(len(old), pa.int64()))
            return without_clash(at, [*columns, index], "pick another name", "position")

        result = reshape(schema, [route[:-1]], arrange)

        def apply(batch: pa.RecordBatch) -> Rows:
            kept = 0 if self.drop_empty else len(batch)
            return Rows(result.apply(batch[:kept]), np.arange(kept))

        return RowStep(result.schema, apply, lambda wanted: wanted | {route})

    def _route(self, schema: pa.Schema, binding: Binding) -> Route:
        with binding.at("path"):
            targets = targets_of(self.path, schema, binding.parameters)
            routes = routes_in(targets) or missing_routes(targets)
        routes = routes or [*looked_into([self.path], schema, binding)]
        if len(routes) != 1 or not (route := routes[0]):
            raise mistake("the path must name one array", "path")
        for length in range(1, len(route)):
            if not types.is_record(field_at(schema, route[:length])):
                outer = dotted(*route[:length])
                raise mistake(f"this array lies inside {outer}", "path", hint=f"explode {outer} first")
        if not fields_at(types.root_field(schema), route):
            return route
        field = unions.without_blanks(field_at(schema, route)).then(unions.as_items).field
        if not (types.is_array(field) or types.is_map(field) or pa.types.is_null(field.type)):
            message = f"only an array or a map can be exploded, not {types.describe(field)}"
            path = dotted(*route)
            hint = f"`update: {{{path}: '.{{true}}'}}` before it makes an array of the items"
            if pa.types.is_string(field.type):
                hint += f"; to cut the text into items, write `update: {{{path}: 'split(., \",\")'}}`"
            elif types.is_record(field):
                hint += f"; for a record of each entry, write `update: {{{path}: entries(.)}}`"
            elif shapes.has_array(field) and any(map(shapes.has_fields, shapes.leaves(field))):
                hint = f"`update: {{'{path}': '.[*]'}}` before it leaves out the values that are no items"
            elif shapes.has_array(field):
                hint = f"give the lone values the elements' kind first, as in `update: {{{path}: string(.)}}`"
            raise mistake(message, "path", hint=hint)
        return route

    def _open(self, collections: pa.Array, element: pa.Field) -> tuple[Indexes, list[pa.Array]]:
        """For each new row, its old row; and the arrays of the new fields."""
        if pa.types.is_null(collections.type):
            collections = pa.nulls(len(collections), pa.list_(pa.null()))
        starts, lengths, values = View(collections).extents()
        repeats = lengths if self.drop_empty else np.maximum(lengths, 1)
        rows = np.repeat(np.arange(len(collections), dtype=np.int32), repeats)
        absent = None if repeats is lengths or lengths.all() else (lengths == 0)[rows]

        def counted_from(firsts: Indexes | int) -> pa.Array:
            shifts = firsts - (np.cumsum(repeats) - repeats)
            return pa.array(np.arange(len(rows)) + shifts[rows], mask=absent)

        if absent is not None or len(values) != len(rows):
            values = values.take(counted_from(starts))
        if pa.types.is_map(collections.type):
            values = struct_like(element.type, [values.field(0), values.field(1)], values)
        return rows, [values, counted_from(0)] if self.position else [values]


def _element_of(collection: pa.Field) -> pa.Field:
    if types.is_map(collection):
        entry = [pa.field("key", pa.string(), False), types.member(collection).with_name("value")]
        return pa.field("", pa.struct(entry), False)
    return types.member(collection) if types.is_array(collection) else collection


def _bytes_beside(records: pa.Array, route: Route) -> Numbers:
    sizes = np.zeros(len(records), np.int64)
    for index, child in enumerate(records.type):
        if child.name != route[0]:
            sizes += row_bytes(records.field(index))
        elif len(route) > 1:
            sizes += _bytes_beside(records.field(index), route[1:])
    return sizes


def _spread(
    records: pa.Array, result: pa.Field, route: Route, rows: Indexes, values: list[pa.Array]
) -> pa.Array:
    """The records repeated as `rows` says, with `values` in place of the field at `route`."""
    children: list[pa.Array] = []
    for index, child in enumerate(records.type):
        if child.name != route[0]:
            children.append(records.field(index).take(rows))
        elif len(route) > 1:
            children.append(_spread(records.field(index), result.type.field(index), route[1:], rows, values))
        else:
            children += values
    mask = records.is_null().take(rows) if records.null_count else None
    return pa.StructArray.from_arrays(children, fields=list(result.type), mask=mask)
