from collections.abc import Sequence
from typing import Annotated

import pyarrow as pa
from pydantic import BeforeValidator, Field

from refold.errors import mistake
from refold.plugins.binding import Binding, CodeText, FlowName
from refold.plugins.component import one_or_list
from refold.plugins.processor import Processor, RowStep, WholeStep

_OWN_TABLE = "input"


class Sql(Processor):
    """Runs a DuckDB query over this flow, as the table `input`, and over other flows by their names.

    `$name` is a parameter, bound as data. The query cannot read or write files or reach the network.
    It follows SQL's rules: the order of the result is certain only with `ORDER BY`, and an enum is text.
    SQL ignores the case of names, so two fields that differ only in case are a mistake.
    """

    shorthand = "query"
    example = "sql: SELECT sku, median(price) AS price FROM input GROUP BY sku ORDER BY sku"

    query: CodeText = Field(description="One SELECT statement.", json_schema_extra={"format": "sql"})
    with_: Annotated[list[FlowName], BeforeValidator(one_or_list)] = Field(
        default=[], alias="with", description="The other flows that the query reads."
    )

    def other_flows(self) -> Sequence[str]:
        return list(dict.fromkeys(self.with_))

    def bind(self, schema: pa.Schema, binding: Binding) -> WholeStep:
        from refold.relational.database import Query  # DuckDB is slow to import

        if _OWN_TABLE in self.with_:
            raise mistake(f"`{_OWN_TABLE}` is the table of this flow", "with", hint="rename the other flow")
        tables = {_OWN_TABLE: schema, **{name: binding.flows[name] for name in self.with_}}
        query = Query(self.query, tables, binding.parameters)
        return WholeStep(
            query.schema, [RowStep(each, lambda batch: batch) for each in tables.values()], query.run
        )
