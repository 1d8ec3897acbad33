from collections.abc import Callable
from functools import partial
from typing import Any

import pyarrow as pa
from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from refold.errors import PipelineError
from refold.plugins.binding import Binding, CodeText
from refold.plugins.processor import Processor, RowStep
from refold.relational.user_code import call_on_batch, call_on_records, load_function
from refold.schemas.declared import declared_schema


class Python(Processor):
    """Calls your own function for each record, or for each Arrow batch.

    The function takes a dict and gives a dict, or a list of them; an empty list drops the record. A record
    is bad if the function raises, gives `None`, or gives a value or a field that the schema cannot hold.
    The function runs on several threads and may be called twice for a record, so it should keep no state.
    """

    shorthand = "function"
    example = "python:\n  function: steps.py:score\n  schema:\n    id: long\n    score: double"

    function: CodeText | SkipJsonSchema[Callable[[Any], Any]] = Field(
        description="`file.py:function`, from the pipeline's folder, or `module:function`."
    )
    batches: bool = Field(
        default=False,
        description="Whether the function takes a `pyarrow.RecordBatch` and gives as many Arrow rows.",
    )
    schema_: dict[str, Any] | None = Field(
        default=None,
        alias="schema",
        description="The result's `name: type` pairs, if they differ from the input's.",
    )

    def bind(self, schema: pa.Schema, binding: Binding) -> RowStep:
        try:
            result = schema if self.schema_ is None else declared_schema(self.schema_)
        except PipelineError as error:
            raise PipelineError(each.under("schema") for each in error.mistakes) from error
        function = (
            load_function(self.function, binding.folder) if isinstance(self.function, str) else self.function
        )
        call = call_on_batch if self.batches else call_on_records
        return RowStep(result, partial(call, function, result), can_reject=True)
