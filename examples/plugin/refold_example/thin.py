import numpy as np
import pyarrow as pa
from pydantic import Field, PositiveInt

from avpath.types import describe
from refold.errors import mistake
from refold.plugins.binding import Binding, ExpressionText
from refold.plugins.processor import Processor, Rows, RowStep


class Thin(Processor):
    """Keeps the records whose key is a multiple of a number, so that every run keeps the same ones."""

    shorthand = "by"
    keeps_schema = True
    example = "thin:\n  by: .id\n  one_in: 100"

    by: ExpressionText = Field(description="The key, a whole number. A record without one is left out.")
    one_in: PositiveInt = Field(default=10, description="What the key must be a multiple of.")

    def bind(self, schema: pa.Schema, binding: Binding) -> RowStep:
        key = binding.expression(self.by, schema, "by")
        if not pa.types.is_integer(key.field.type):
            raise mistake(f"expected a whole number, found {describe(key.field)}", "by")

        def apply(batch: pa.RecordBatch) -> Rows:
            keys = key.evaluate(batch).cast(pa.int64())
            is_multiple = keys.fill_null(0).to_numpy() % self.one_in == 0
            taken = np.flatnonzero(is_multiple & np.asarray(keys.is_valid()))
            return Rows(batch.take(taken), taken)

        return RowStep(schema, apply, lambda needs: needs | key.needs, key.can_fail)
