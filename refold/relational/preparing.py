"""The row step before a whole step. It gives the keys and values neutral names, beside the whole record."""

from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

import pyarrow as pa
from msgspec import Struct

from avpath import types
from avpath.arrow.columns import record_batch
from avpath.arrow.keys import compound_key, equality_key
from avpath.arrow.needs import NOTHING, Needs
from refold.errors import mistake
from refold.plugins.processor import Records, RowStep

KEY = "key"
RECORD = "record"


class Computed(Protocol):
    """Something computed for each record, such as an expression."""

    @property
    def field(self) -> pa.Field: ...
    @property
    def needs(self) -> Needs: ...
    @property
    def can_fail(self) -> bool: ...
    @property
    def evaluate(self) -> Callable[[pa.RecordBatch], pa.Array]: ...


class PreparedColumn(Struct, frozen=True):
    """A `Computed` that is given part by part."""

    field: pa.Field
    evaluate: Callable[[pa.RecordBatch], pa.Array]
    needs: Needs = NOTHING
    can_fail: bool = False
    text: str = "a key"  # how messages name it


def derived(sources: Sequence[Computed], compute: Callable[..., pa.Array], rejects: bool = False) -> Computed:
    """A column computed from the values of others."""
    return PreparedColumn(
        pa.field("", compute(*(pa.nulls(0, source.field.type) for source in sources)).type),
        lambda batch: compute(*(source.evaluate(batch) for source in sources)),
        needs_of(sources),
        rejects or any(source.can_fail for source in sources),
    )


def whole_record(schema: pa.Schema) -> Computed:
    """The record, of which only what later steps need is read."""
    return PreparedColumn(types.root_field(schema), pa.RecordBatch.to_struct_array)


def unwrapped(records: Records, schema: pa.Schema) -> Records:
    """The input records that a prepared batch holds."""
    columns = records.batch.column(RECORD).flatten()
    return Records(record_batch(schema, columns, len(records.origins)), records.origins)


def needs_of(columns: Sequence[Computed]) -> Needs:
    return NOTHING.union(*(column.needs for column in columns))


def key_column(
    parts: Sequence[Computed], null_if_any: bool = False, by_value: Sequence[bool] = ()
) -> Computed:
    """One column that is equal for two records when all the `parts` are."""
    ways = list(zip((part.field for part in parts), by_value or [False] * len(parts), strict=True))

    def compute(*arrays: pa.Array) -> pa.Array:
        keys = [equality_key(array, *way) for array, way in zip(arrays, ways, strict=True)]
        return compound_key(keys, null_if_any)

    return derived(parts, compute)


def check_ordered(field: pa.Field, *at: str | int) -> None:
    if pa.types.is_nested(field.type):
        hint = "name a single value inside it"
        raise mistake(f"values of type {types.describe(field)} have no order", *at, hint=hint)


def prepare(columns: Mapping[str, Computed], carried: Callable[[Needs], Needs] | None = None) -> RowStep:
    """`carried` turns what is needed of the step's output into what is needed of the whole record."""
    schema = pa.schema([column.field.with_name(name) for name, column in columns.items()])
    own = needs_of(list(columns.values()))
    return RowStep(
        schema,
        lambda batch: record_batch(
            schema, [column.evaluate(batch) for column in columns.values()], len(batch)
        ),
        lambda needs: own | carried(needs) if carried else own,
        any(column.can_fail for column in columns.values()),
    )


def as_needed(needs: Needs) -> Needs:
    return needs
