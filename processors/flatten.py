from typing import Annotated

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BeforeValidator, Field

from avpath import types
from avpath.arrow.needs import Needs, Route
from avpath.edits.reshape import field_at, innermost, records_in, reshape
from avpath.unification import unions
from avpath.unification.unions import Converted
from refold.errors import mistake
from refold.plugins.binding import Binding, PathText
from refold.plugins.component import one_or_list
from refold.plugins.processor import Processor, RowStep

from ._fields import looked_into, routes_of, without_clash


def _record(field: pa.Field) -> Converted | None:
    """Its values as records, if they are that but for `[]`, `""` and `false`."""
    plain = unions.without_blanks(field).then(unions.as_object)
    return plain if types.is_record(plain.field) else None


def _held_as_maps(field: pa.Field) -> list[str]:
    """The JSON objects, here or in the records below, whose keys the type does not list."""
    plain = (unions.as_object(field) or unions.unchanged(field)).field
    if types.is_record(plain):
        return [name for child in plain.type for name in _held_as_maps(child)]
    return [field.name] if types.is_object(plain) else []


class Flatten(Processor):
    """Replaces nested records by their fields, in place: `.buyer.address.city` becomes `buyer_address_city`.

    `.` flattens the whole record, and an array's path flattens each of its elements. Arrays and maps below
    the path stay as they are, and so does a record with no fields. A JSON object counts as a record up to
    1,000 keys. Two fields of one name are a mistake.
    """

    shorthand = "path"
    example = "flatten: ."

    path: Annotated[list[PathText], BeforeValidator(one_or_list)] = Field(
        default=["."], min_length=1, description="The records to flatten."
    )
    separator: str = Field(default="_", description="What joins the names.")

    def bind(self, schema: pa.Schema, binding: Binding) -> RowStep:
        found = binding.each(range(len(self.path)), lambda index: self._routes(index, schema, binding))
        routes = {route for some in found for route in some}
        dissolved = {route for route in routes if route and _record(field_at(schema, route))}
        kept = routes - dissolved

        def arrange(route: Route, columns: list[Converted]) -> list[Converted]:
            flat: list[Converted] = []
            for column in columns:
                if (*route, column.field.name) in dissolved:
                    flat += self._leaves(column.then(_record))
                else:
                    flat += self._leaves(column) if route in kept else [column]
            return without_clash(route, flat, "rename one of them first, or set another `separator`", "path")

        result = reshape(schema, [*kept, *(route[:-1] for route in dissolved)], arrange)
        searched = looked_into(self.path, schema, binding)

        def needs(wanted: Needs) -> Needs:
            # A flat name that is wanted from the result matches nothing in the input, and does no harm.
            return wanted | routes | searched

        can_reject = any(types.is_union(field_at(schema, route)) for route in dissolved)
        tops = [field_at(schema, route) for route in routes]
        tops += [record for route in kept for record in records_in(field_at(schema, route))]
        spreads = frozenset(name for top in tops for name in _held_as_maps(top))
        return RowStep(result.schema, result.apply, needs, can_reject, spreads)

    def _routes(self, index: int, schema: pa.Schema, binding: Binding) -> list[Route]:
        routes = routes_of(self.path[index], schema, binding, "path", index)
        records = [route for route in routes if records_in(at := field_at(schema, route)) or _record(at)]
        field = field_at(schema, routes[0]) if routes and not records else None
        if field is not None and not pa.types.is_null(innermost(field).type):
            message = f"only records can be flattened, not {types.describe(field)}"
            hint = "name its keys in a `field_selector`, or `explode` it" if types.is_map(field) else None
            raise mistake(message, "path", index, hint=hint)
        return records

    def _leaves(self, column: Converted) -> list[Converted]:
        record = column.then(unions.as_object)
        if not types.is_record(record.field) or not (count := record.field.type.num_fields):
            return [column]
        return [leaf for index in range(count) for leaf in self._leaves(self._child(record, index))]

    def _child(self, parent: Converted, index: int) -> Converted:
        child = parent.field.type.field(index)
        field = child.with_name(parent.field.name + self.separator + child.name)
        # Unlike `field`, `struct_field` makes the children of a null record null.
        return Converted(
            field.with_nullable(child.nullable or parent.field.nullable),
            lambda records: pc.struct_field(parent.values(records), [index]),
        )
