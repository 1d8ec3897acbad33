from collections.abc import Iterator, Sequence

import pyarrow as pa
from pydantic import Field

from refold.plugins.binding import Binding
from refold.plugins.processor import Processor, Records, Spool, WholeStep, Workspace
from refold.relational.preparing import RECORD, as_needed, prepare, unwrapped, whole_record
from refold.relational.settings import SortKeys, order_columns
from refold.relational.sorting import by_columns, sort


class Sort(Processor):
    """Orders the records. Those with equal keys keep their order.

    Text is ordered by code point, so `Z` comes before `a`; sort by `lower(.name)` to ignore case.
    NaN is larger than any other number, and nulls come last in either direction.
    """

    shorthand = "by"
    keeps_schema = True
    example = "sort:\n  - .country\n  - by: .total\n    descending: true"

    by: SortKeys = Field(min_length=1, description="The keys, the most significant first.")
    descending: bool = Field(
        default=False, description="The direction of the keys that do not give their own."
    )

    def bind(self, schema: pa.Schema, binding: Binding) -> WholeStep:
        keys = order_columns(self.by, schema, binding, "by")
        descending = [self.descending if key.descending is None else key.descending for key in self.by]
        order = by_columns(list(keys), descending)

        def run(spools: Sequence[Spool], workspace: Workspace) -> Iterator[Records]:
            return sort(spools[0], order, workspace, lambda records: unwrapped(records, schema))

        prepared = prepare({**keys, RECORD: whole_record(schema)}, as_needed)
        return WholeStep(schema, [prepared], run, "range", list(keys), descending)
