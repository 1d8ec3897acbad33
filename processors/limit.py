from collections.abc import Iterator, Sequence

import pyarrow as pa
from pydantic import Field

from refold.plugins.binding import Binding
from refold.plugins.processor import Processor, Records, RowStep, Spool, WholeStep, Workspace
from refold.relational.batches import sliced


class Limit(Processor):
    """Keeps the first records."""

    shorthand = "rows"
    keeps_schema = True
    example = "limit: 10"

    rows: int = Field(ge=0, description="How many records to keep.")
    skip: int = Field(default=0, ge=0, description="How many records to pass over first.")

    def bind(self, schema: pa.Schema, binding: Binding) -> WholeStep:
        unchanged = RowStep(schema, lambda batch: batch, lambda needs: needs)
        return WholeStep(schema, [unchanged], self._run, enough=self.skip + self.rows)

    def _run(self, spools: Sequence[Spool], _: Workspace) -> Iterator[Records]:
        start, stop = self.skip, self.skip + self.rows
        for records in spools[0]:
            if stop <= 0:
                return
            rows = len(records.origins)
            if start < min(stop, rows):
                yield sliced(records, start, min(stop, rows))
            start, stop = max(0, start - rows), stop - rows
