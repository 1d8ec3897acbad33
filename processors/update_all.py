from collections.abc import Callable
from typing import Literal

import pyarrow as pa
from msgspec.structs import replace
from pydantic import Field

from avpath import types
from avpath.arrow import shapes
from avpath.arrow.holdings import holding_of
from avpath.arrow.numbers import is_number
from avpath.edits.assigning import compile_update
from avpath.edits.operations import Targets
from avpath.edits.path import targets_of
from avpath.evaluation import names
from avpath.evaluation.selection import Selection
from avpath.evaluation.strands import Strand, split_union
from refold.plugins.binding import Binding, ExpressionText, PathText
from refold.plugins.processor import Processor, RowStep

from ._fields import in_turn

_KINDS: dict[str, Callable[[pa.DataType], bool]] = {
    "string": pa.types.is_string,
    "number": is_number,
    "boolean": pa.types.is_boolean,
    "date": pa.types.is_date,
    "time": pa.types.is_time,
    "timestamp": pa.types.is_timestamp,
    "bytes": types.is_bytes,
}


class UpdateAll(Processor):
    """Changes every value of one kind, at any depth, in records, arrays and maps. Keys stay as they are.

    The kind is that of the type: digits in quotes are a `string`. As JSON has no dates, a field of text that
    holds dates or times counts as those too. As in `update`, `.` is the old value and `^` the record.
    """

    example = "update_all: {kind: string, value: trim(.)}"

    kind: Literal["string", "number", "boolean", "date", "time", "timestamp", "bytes"] = Field(
        description="Which values change."
    )
    value: ExpressionText = Field(description="The new value.")
    path: PathText = Field(default=".", description="Only the values at or below this path change.")

    def bind(self, schema: pa.Schema, binding: Binding) -> RowStep:
        with binding.at("path"):
            targets_of(self.path, schema, binding.parameters)
        with binding.at("value"):
            edit = compile_update(self.path, self.value, schema, binding.parameters, narrow=self._of_kind)
        return in_turn([edit])

    def _of_kind(self, targets: Targets) -> Targets:
        below = (strand for top in targets.strands for strand in names.walk(top))
        found = [
            replace(each, peers=())
            for strand in below
            for each in _own_values(strand)
            if self._takes(each.field)
        ]
        return Targets(targets.node, Selection([*found, *targets.checks]), targets.scope)

    def _takes(self, field: pa.Field) -> bool:
        if pa.types.is_string(field.type) and self.kind in ("date", "time", "timestamp"):
            return holding_of(field).kind.removeprefix("local_") == self.kind
        return _KINDS[self.kind](field.type)


def _own_values(strand: Strand) -> list[Strand]:
    """The walk does not enter a union of single values."""
    return (
        split_union(strand) if types.is_union(strand.field) and shapes.is_scalar(strand.field) else [strand]
    )
