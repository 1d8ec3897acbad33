from collections.abc import Sequence
from itertools import chain
from typing import Annotated

import pyarrow as pa
from pydantic import BeforeValidator, Field

from avpath import types
from avpath.arrow.needs import EVERYTHING
from avpath.unification.conversion import aliases
from refold.errors import mistake
from refold.plugins.binding import Binding, FlowName
from refold.plugins.component import one_or_list
from refold.plugins.processor import Processor, RowStep, WholeStep
from refold.schemas.conforming import can_refuse, conformer
from refold.schemas.evolution import case_twins, merge_schemas


class Union(Processor):
    """Appends the records of other flows. Fields are matched by name, at any depth.

    A field that a flow lacks is null in its records, or takes its Avro default. A field whose type differs
    between the flows widens, as from `long` to `double`, or else becomes a union. A value that widening would
    change is a bad record. Names that differ only in letter case are a mistake.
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
        if twins := case_twins(inputs):
            flows = ["this flow", *self.with_]
            first, second = (f"{flows[index]} has {path}" for index, path in twins)
            hint = "`rename` one of them: to the other's name to make them one field, or else to a new name"
            raise mistake(f"{first} and {second}, which differ only in letter case", hint=hint)
        merged = merge_schemas(inputs)
        # A wanted field may go by an Avro alias in some of the flows, so then nothing is left unread.
        reads_all = any(aliases(field) for _, field in types.walk(types.root_field(merged)))
        prepare = [
            RowStep(
                merged,
                conformer(each, merged),
                lambda needs: EVERYTHING if reads_all else needs,
                can_refuse(each, merged),
            )
            for each in inputs
        ]
        return WholeStep(merged, prepare, lambda spools, _: chain.from_iterable(spools), "any")
