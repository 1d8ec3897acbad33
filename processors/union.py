from collections.abc import Sequence
from itertools import chain
from typing import Annotated

import pyarrow as pa
from pydantic import BeforeValidator, Field

from refold.plugins.binding import Binding, FlowName
from refold.plugins.component import one_or_list
from refold.plugins.processor import Processor, RowStep, WholeStep
from refold.schemas.evolution import conformer, merge_schemas


class Union(Processor):
    """Appends the records of other flows. Fields are matched by name, at any depth.

    A field that a flow lacks is null in its records, or takes its Avro default. A field whose type differs
    between the flows gets a type that holds all its values unchanged.
    """

    shorthand = "with"
    example = "union: [returns, refunds]"

    with_: Annotated[list[FlowName], BeforeValidator(one_or_list)] = Field(
        alias="with", min_length=1, description="The flows to append, in order."
    )

    def other_flows(self) -> Sequence[str]:
        return self.with_

    def bind(self, schema: pa.Schema, binding: Binding) -> WholeStep:
        inputs = [schema, *(binding.flows[name] for name in self.with_)]
        merged = merge_schemas(inputs)
        prepare = [_conforming(each, merged) for each in inputs]
        return WholeStep(merged, prepare, lambda spools, _: chain.from_iterable(spools), "any")


def _conforming(source: pa.Schema, merged: pa.Schema) -> RowStep:
    # A field may be known by an Avro alias in one flow, so all of such a flow is read.
    if b'"aliases"' in merged.serialize().to_pybytes():
        return RowStep(merged, conformer(source, merged))
    return RowStep(merged, conformer(source, merged), lambda needs: needs)
