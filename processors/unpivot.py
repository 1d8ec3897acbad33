from typing import Annotated

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BeforeValidator, Field

from avpath import types
from avpath.arrow.columns import record_batch
from avpath.arrow.needs import Route
from avpath.edits.reshape import field_at, reshape
from avpath.unification.unions import Converted
from refold.errors import mistake
from refold.plugins.binding import Binding, PathText
from refold.plugins.component import one_or_list
from refold.plugins.processor import Processor, RepeatedRows, RowStep
from refold.relational.batches import row_bytes
from refold.relational.settings import check_new_names
from refold.schemas.conforming import can_refuse, conformer
from refold.schemas.evolution import merge_schemas
from refold.schemas.nesting import rows_where

from ._fields import NewName, looked_into, routes_of


class Unpivot(Processor):
    """Gives one record for each chosen field, with that field's name and value beside the other fields.

    The value gets a type that holds all the chosen fields' values unchanged.
    """

    shorthand = "fields"
    example = "unpivot:\n  fields: [.Q1, .Q2, .Q3, .Q4]\n  name: quarter\n  value: amount"

    fields: Annotated[list[PathText], BeforeValidator(one_or_list)] = Field(
        min_length=1, description="The fields to turn into records, such as `.Q1` or `.sales.*`."
    )
    name: NewName = Field(default="name", description="The new field for the name.")
    value: NewName = Field(default="value", description="The new field for the value.")
    drop_null: bool = Field(
        default=False, description="Whether to leave out the records whose value is null."
    )

    def bind(self, schema: pa.Schema, binding: Binding) -> RowStep:
        found = binding.each(range(len(self.fields)), lambda index: self._routes(index, schema, binding))
        routes = list(dict.fromkeys(route for some in found for route in some))
        if not routes:
            raise mistake("these paths name no field", "fields")

        def others(route: Route, columns: list[Converted]) -> list[Converted]:
            return [column for column in columns if (*route, column.field.name) not in routes]

        rest = reshape(schema, [route[:-1] for route in routes], others)
        hint = "set another `name` or `value`"
        check_new_names([self.name], [*rest.schema.names, self.value], "name", hint=hint)
        check_new_names([self.value], rest.schema.names, "value", hint=hint)
        sources = [pa.schema([_value_field(schema, route).with_name(self.value)]) for route in routes]
        merged = merge_schemas(sources)
        converters = [conformer(source, merged) for source in sources]
        labels = pa.array(_labels(routes))
        result = pa.schema([*rest.schema, pa.field(self.name, pa.string(), False), *merged], schema.metadata)

        def apply(batch: pa.RecordBatch) -> RepeatedRows:
            records = batch.to_struct_array()
            stacked = pa.concat_arrays([
                convert(pa.record_batch([pc.struct_field(records, list(route))], source)).column(0)
                for route, source, convert in zip(routes, sources, converters, strict=True)
            ])  # fmt: skip
            rows = np.repeat(np.arange(len(batch)), len(routes))
            slots = np.tile(np.arange(len(routes)), len(batch))
            values = stacked.take(slots * len(batch) + rows)
            if self.drop_null and values.null_count:
                kept = rows_where(values.is_valid())
                rows, slots, values = rows[kept], slots[kept], values.drop_null()
            kept_fields = rest.apply(batch)

            def make(span: slice) -> pa.RecordBatch:
                repeated = (column.take(rows[span]) for column in kept_fields.columns)
                columns = [*repeated, labels.take(slots[span]), values[span]]
                return record_batch(result, columns, len(rows[span]))

            return RepeatedRows(make, rows, row_bytes(kept_fields.to_struct_array()))

        needs = looked_into(self.fields, schema, binding).union(routes)
        return RowStep(result, apply, needs.union, any(can_refuse(source, merged) for source in sources))

    def _routes(self, index: int, schema: pa.Schema, binding: Binding) -> list[Route]:
        routes = routes_of(self.fields[index], schema, binding, "fields", index)
        for route in routes:
            if not route or not all(types.is_record(parent) for parent in _parents(schema, route)):
                hint = "name fields of the record or of records in it; `explode` an array first"
                raise mistake(
                    "this is not a field with one value for each record", "fields", index, hint=hint
                )
        return routes


def _parents(schema: pa.Schema, route: Route) -> list[pa.Field]:
    return [field_at(schema, route[:length]) for length in range(len(route))]


def _value_field(schema: pa.Schema, route: Route) -> pa.Field:
    field = types.unplaced(field_at(schema, route))
    return field.with_nullable(any(each.nullable for each in [field, *_parents(schema, route)]))


def _labels(routes: list[Route]) -> list[str]:
    """The fields' own names, or their whole paths if two of them have the same name."""
    names = [route[-1] for route in routes]
    return names if len(set(names)) == len(names) else [".".join(route) for route in routes]
