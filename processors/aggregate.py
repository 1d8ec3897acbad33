import pyarrow as pa
from pydantic import Field

from refold.errors import mistake
from refold.plugins.binding import Binding
from refold.plugins.processor import Processor, WholeStep
from refold.relational.aggregation import aggregation, bind_measures
from refold.relational.settings import GroupKeys, NamedExpressions, check_new_names, expressions, together


class Aggregate(Processor):
    """Gives one record for each group, in the order in which the groups first appear.

    The functions are `count()`, `count(x)`, `count_distinct(x)`, `sum(x)`, `average(x)` or `avg(x)`,
    `min(x)`, `max(x)`, `first(x)`, `last(x)` and `list(x)`. The last three follow input order and keep nulls;
    the others skip nulls. A path with many values, such as `sum(.lines[*].price)`, adds all of them to the
    group. Sums of whole numbers and decimals are exact, and one that is too large fails the run.
    """

    example = "aggregate:\n  by:\n    sku: .sku\n  fields:\n    units: sum(.quantity)\n    lines: count()"

    by: GroupKeys = Field(
        default={},
        description="Output name: expression, or paths that keep their names. "
        "Records with equal values form a group, and null is a value. "
        "Without it there is one group, even when there are no records.",
    )
    fields: NamedExpressions = Field(default={}, description="Output name: one call of a function.")

    def bind(self, schema: pa.Schema, binding: Binding) -> WholeStep:
        if not self.by and not self.fields:
            raise mistake("an aggregate needs `by`, `fields` or both")
        check_new_names(self.fields, self.by, "fields", hint="choose a name that `by` does not use")
        keys, measures = together(
            lambda: expressions(self.by, schema, binding, "by"),
            lambda: bind_measures(self.fields, schema, binding),
        )
        return aggregation(dict(zip(self.by, keys, strict=True)), measures, list(self.fields))
