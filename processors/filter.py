import numpy as np
import pyarrow as pa
from pydantic import Field, field_validator

import avpath
from avpath.arrow.columns import to_mask
from refold.plugins.binding import Binding, ExpressionText, FlowName
from refold.plugins.processor import Processor, Rows, RowStep


class Filter(Processor):
    """Keeps the records for which an expression is true, and can send the others to another flow."""

    shorthand = "where"
    keeps_schema = True
    example = 'filter: .devices.name == "phone" && .id > 1'

    where: ExpressionText = Field(description="True for the records to keep.")
    otherwise: FlowName | None = Field(
        default=None, description="A flow with no `from`, which takes the others."
    )

    @field_validator("where")
    @classmethod
    def _depends_on_something(cls, text: str) -> str:
        if text not in ("true", "false"):
            avpath.check_not_literal(text)
        return text

    def routed_flow(self) -> str | None:
        return self.otherwise

    def bind(self, schema: pa.Schema, binding: Binding) -> RowStep:
        with binding.at("where"):
            condition = avpath.compile_condition(self.where, schema, binding.parameters, of_step=True)

        def apply(batch: pa.RecordBatch) -> pa.RecordBatch | Rows:
            keep = condition.test(batch)
            if keep.false_count == 0:
                return batch
            return Rows(batch.filter(keep), np.flatnonzero(to_mask(keep)))

        return RowStep(
            schema, apply, lambda needs: needs | condition.needs, condition.can_fail, only_filters=True
        )
