from typing import Annotated

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BeforeValidator, Field

from avpath import types
from avpath.arrow.printing import json_text, scalar_text
from avpath.errors import BadValuesError
from refold.errors import mistake
from refold.plugins.binding import Binding, ExpressionText
from refold.plugins.component import one_or_list
from refold.plugins.processor import Processor, WholeStep
from refold.relational.aggregation import aggregation, bind_measure
from refold.relational.preparing import Computed, derived
from refold.relational.settings import GroupKeys, check_new_names, expressions, together
from refold.schemas.nesting import rows_where


class Pivot(Processor):
    """Gives one record for each group, with a field for each of the listed values of `column`.

    The values are listed so that the fields are known before the run. A record with any other value,
    or with null, is a bad record.
    """

    example = (
        "pivot:\n  by:\n    region: .region\n  column: .quarter\n  values: [Q1, Q2]\n  cell: sum(.amount)"
    )

    by: GroupKeys = Field(default={}, description="Output name: expression, as in `aggregate`.")
    column: ExpressionText = Field(description="The value that picks the field for a record.")
    values: Annotated[
        list[Annotated[str, Field(coerce_numbers_to_str=True)]], BeforeValidator(one_or_list)
    ] = Field(min_length=1, description="Every value that `column` can have, as it is written in CSV output.")
    cell: ExpressionText = Field(description="One call of a function of `aggregate`, which fills each field.")
    prefix: str = Field(default="", description="Put before each value to name its field.")

    def bind(self, schema: pa.Schema, binding: Binding) -> WholeStep:
        names = [self.prefix + value for value in self.values]
        if len(set(names)) < len(names):
            raise mistake(f"{max(self.values, key=self.values.count)!r} is listed twice", "values")
        check_new_names(names, self.by, "values", hint="set a `prefix`")
        keys, slot, measure = together(
            lambda: expressions(self.by, schema, binding, "by"),
            lambda: self._slot(schema, binding),
            lambda: bind_measure(self.cell, schema, binding, "cell"),
        )
        return aggregation(dict(zip(self.by, keys, strict=True)), [measure], names, slot)

    def _slot(self, schema: pa.Schema, binding: Binding) -> Computed:
        """The position of each record's value in `values`."""
        column = binding.expression(self.column, schema, "column")
        if pa.types.is_nested(column.field.type) and not types.is_union(column.field):
            raise mistake(f"`column` must be a single value, not {types.describe(column.field)}", "column")
        listed = pa.array(self.values, pa.string())

        def positions(values: pa.Array) -> pa.Array:
            found = pc.index_in(scalar_text(values, column.field), listed)
            if found.null_count:
                rows = rows_where(found.is_null())
                shown = json_text(values.take(rows), column.field).to_pylist()
                reasons = [f"{self.column} is {text}, which is not in `values`" for text in shown]
                raise BadValuesError(rows.tolist(), reasons)
            return found

        return derived([column], positions, rejects=True)
