from collections.abc import Mapping
from typing import Annotated, Any

import pyarrow as pa
from pydantic import AfterValidator, Discriminator, Field, Tag

import avpath
from avpath import types
from avpath.arrow import shapes
from avpath.arrow.columns import to_batch
from avpath.arrow.needs import Route
from avpath.edits.entries import compile_keep
from avpath.edits.operations import Targets
from avpath.edits.path import ends_in, missing_routes
from avpath.edits.reshape import fields_at, reshape
from avpath.unification.unions import Converted
from refold.errors import mistake
from refold.plugins.binding import Binding, PathText
from refold.plugins.processor import Processor, RowStep

from ._each import Value, mistakes_at, record_of
from ._fields import NewName, after, fields_and_entries, looked_into, output_name, renamed, without_clash


def _shape(value: Any) -> str:
    return "[mapping]" if isinstance(value, Mapping) else "[list]" if isinstance(value, list) else "[text]"


Ticked = Annotated[
    Annotated[PathText, Tag("[text]")] | Annotated[dict[PathText, NewName], Tag("[mapping]")],
    Discriminator(_shape, custom_error_type="shape", custom_error_message="expected a path, or `path: name`"),
]
Selectors = Annotated[
    Annotated[dict[Annotated[str, AfterValidator(output_name)], Value], Tag("[mapping]")]
    | Annotated[list[Ticked], Tag("[list]")],
    Discriminator(
        _shape,
        custom_error_type="shape",
        custom_error_message="expected `name: path` lines, or a list of paths",
    ),
]


class FieldSelector(Processor):
    """Builds each record anew from the listed fields. Every record gives one, also where nothing matches.

    `name: expression` lines move and compute fields, and a dotted name such as `geo.city` nests. A list of
    paths (simple mode) keeps those fields where they are; an item `path: name` also renames its field.
    In place of an expression, `each:` with `fields:` or `value:` builds an array from another's elements.
    """

    shorthand = "fields"
    only_shorthand = True
    example = (
        "field_selector:\n  identifier: .id\n  geo.country: .location[0].country\n"
        '  other_devices: .devices[*]{.name == "other"}.ip'
    )

    fields: Selectors = Field(description="Output name: expression, or a list of the paths to keep.")

    def bind(self, schema: pa.Schema, binding: Binding) -> RowStep:
        if not self.fields:
            raise mistake("select at least one field", "fields")
        if isinstance(self.fields, dict):
            return _advanced(self.fields, schema, binding)
        return _simple(self.fields, schema, binding)


def _advanced(rows: dict[str, Value], schema: pa.Schema, binding: Binding) -> RowStep:
    with mistakes_at("fields"):
        record = avpath.compile_expression(record_of(rows), schema, binding.parameters)
    result = pa.schema(record.field.type, schema.metadata)
    return RowStep(
        result,
        lambda batch: to_batch(record.evaluate(batch), result),
        lambda _: record.needs,
        record.can_fail,
    )


def _nulls(name: str) -> Converted:
    return Converted(pa.field(name, pa.null()), lambda records: pa.nulls(len(records)))


def _is_blank(schema: pa.Schema, route: Route) -> bool:
    """Whether the field has no values. One that has must not stand in for what a path did not find in it."""
    leaves = (leaf for field in fields_at(types.root_field(schema), route) for leaf in shapes.leaves(field))
    return all(leaf.type in (pa.null(), pa.struct([])) for leaf in leaves)


def _simple(items: list[str | dict[str, str]], schema: pa.Schema, binding: Binding) -> RowStep:
    ticked: set[Route] = set()
    missing: list[Route] = []
    names: dict[Route, str] = {}
    keys: list[tuple[Targets, str | None]] = []

    def tick(index: int) -> None:
        item = items[index]
        for path, name in item.items() if isinstance(item, dict) else [(item, None)]:
            routes, entries = fields_and_entries(path, schema, binding, "fields", index, path)
            keys.append((entries, name))
            with binding.at("fields", index, path):
                absent = [] if routes else missing_routes(entries)
            missing.extend(absent)
            ticked.update(absent)
            routes += [route for route in absent if ends_in(entries, route[-1])]
            ticked.update(
                routes
                if routes or absent or entries.by_place or entries.checks
                else (route for route in looked_into([path], schema, binding) if _is_blank(schema, route))
            )
            if name is not None:
                names.update(dict.fromkeys(routes, name))

    binding.each(range(len(items)), tick)
    with binding.at("fields"):
        edit, objects = compile_keep(keys, ticked)
    ticked.update(objects)
    on_the_way = {route[:length] for route in ticked for length in range(1, len(route) + 1)}

    def arrange(route: Route, columns: list[Converted]) -> list[Converted]:
        if not any(route[:length] in ticked for length in range(len(route) + 1)):
            columns = [column for column in columns if (*route, column.field.name) in on_the_way]
        columns = [*columns, *(_nulls(each[-1]) for each in dict.fromkeys(missing) if each[:-1] == route)]
        return without_clash(route, renamed(route, columns, names), "give one of them another name", "fields")

    result = reshape(schema, [route[:-1] for route in ticked], arrange)
    paths = (path for item in items for path in (item if isinstance(item, dict) else [item]))
    needs = looked_into(paths, schema, binding) | ticked
    return after(edit, RowStep(result.schema, result.apply, lambda _: needs))
