"""Grouping records and summing each group up, for `aggregate` and `pivot`."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack

import numpy as np
import pyarrow as pa
from msgspec import Struct

from avpath import types
from avpath.arrow.columns import record_batch
from avpath.functions import readings
from refold.plugins.binding import Binding
from refold.plugins.processor import Records, Spool, WholeStep, Workspace
from refold.relational import accumulators, held
from refold.relational.accumulators import Accumulator
from refold.relational.batches import (
    BATCH_ROWS,
    NO_ORIGIN,
    Numbers,
    budget,
    chunks,
    column_of,
    origins_of,
    sliced,
)
from refold.relational.groups import Groups, first_rows
from refold.relational.partitions import in_input_order, split
from refold.relational.preparing import KEY, Computed, check_ordered, prepare
from refold.relational.settings import check_numbers, parse_call
from refold.schemas import nesting

FUNCTIONS: Mapping[str, type[Accumulator]] = {
    "count": accumulators.Count,
    "count_distinct": accumulators.CountDistinct,
    "sum": accumulators.Sum,
    "average": accumulators.Average,
    "min": accumulators.Min,
    "max": accumulators.Max,
    "first": accumulators.First,
    "last": accumulators.Last,
    "list": accumulators.List,
}
_SLOT = "slot"
_BYTES_PER_RESULT = 32
_CACHED_ROWS = 1 << 15


class Measure(Struct, frozen=True):
    """One call of an aggregate function."""

    label: str
    function: type[Accumulator]
    source: Computed
    depth: int  # how many levels of arrays are opened to reach the values
    value_field: pa.Field

    @property
    def field(self) -> pa.Field:
        return types.unplaced(self.function.result_field(self.value_field))

    def opened(self, values: pa.Array, groups: Numbers) -> tuple[pa.Array, Numbers]:
        for _ in range(self.depth):
            offsets, values = nesting.members(values)
            groups = np.repeat(groups, np.diff(offsets))
        return values, groups


def bind_measure(text: str, schema: pa.Schema, binding: Binding, *at: str) -> Measure:
    call = parse_call(text, FUNCTIONS, *at)
    call.check_arguments({0, 1} if call.name == "count" else {1}, ".field")
    given = call.argument(0, schema, binding) if call.arguments else binding.expression("true", schema)
    function = FUNCTIONS[call.name]
    adds, compares = issubclass(function, accumulators.Sum), issubclass(function, accumulators.Min)
    source: Computed = given
    if adds or compares:
        use = readings.for_values if adds else readings.for_extremes
        source = held.read_as(use, given, f"{call.name} needs values of one kind", *at)
    elif function is accumulators.Count:
        source = held.present(given)
    elif function is accumulators.CountDistinct:
        source = held.as_key(held.present(given), of_each=given.many)
    field, depth = (types.member(source.field), 1) if given.many else (source.field, 0)
    while (adds or compares) and types.is_array(field):
        field, depth = types.member(field), depth + 1
    if adds:
        check_numbers(field, call.name, *at)
    if compares:
        check_ordered(field, *at)
    return Measure(text, function, source, depth, field)


def bind_measures(fields: Mapping[str, str], schema: pa.Schema, binding: Binding) -> list[Measure]:
    return binding.each(fields, lambda name: bind_measure(fields[name], schema, binding, "fields", name))


def aggregation(
    by: Mapping[str, Computed],
    measures: Sequence[Measure],
    names: Sequence[str],
    slot: Computed | None = None,
) -> WholeStep:
    """`names` are the results'. With `slot`, a measure has several, and each row counts for one of them."""
    slots = len(names) // len(measures) if measures else 1
    key_fields = [types.unplaced(column.field) for column in by.values()]
    fields = [*key_fields, *(measure.field for measure in measures for _ in range(slots))]
    schema = pa.schema([field.with_name(name) for name, field in zip([*by, *names], fields, strict=True)])
    columns = {
        **({KEY: held.group_key(list(by.values()))} if by else {}),
        **({_SLOT: slot} if slot else {}),
        **{f"by{index}": column for index, column in enumerate(by.values())},
        **{f"value{index}": measure.source for index, measure in enumerate(measures)},
    }
    run = _Aggregation(schema, len(by), measures, slots).run
    return WholeStep(schema, [prepare(columns)], run, "hash" if by else "none", [KEY] if by else [])


class _Aggregation(Struct, frozen=True):
    schema: pa.Schema
    keys: int
    measures: Sequence[Measure]
    slots: int

    def run(self, spools: Sequence[Spool], workspace: Workspace) -> Iterator[Records]:
        if result := self._in_memory(spools[0], workspace):
            return _batches(result)
        return in_input_order(spools, lambda numbered: self._in_parts(numbered, workspace), workspace)

    def _in_parts(self, spools: Sequence[Spool], workspace: Workspace) -> Iterator[Records]:
        for part, is_one_key in split(spools, workspace):
            result = self._in_memory(part[0], workspace, whatever_it_takes=is_one_key)
            yield from _batches(result) if result else self._in_parts(part, workspace)

    def _in_memory(
        self, spool: Spool, workspace: Workspace, whatever_it_takes: bool = False
    ) -> Records | None:
        """None if the groups outgrow the memory. Few groups do not, however many rows they have."""
        with ExitStack() as cleanup:
            totals = [
                measure.function(measure.value_field, measure.label, workspace) for measure in self.measures
            ]
            for total in totals:
                cleanup.callback(total.discard)
            groups = _KeyedGroups(spool.schema, self.keys) if self.keys else _OneGroup()
            for chunk in chunks(spool, budget(workspace)):
                numbers = groups.add(chunk)
                size = groups.nbytes + sum(total.nbytes for total in totals)
                size += len(groups) * len(self.schema) * _BYTES_PER_RESULT
                if size > budget(workspace) and len(groups) > 1 and not whatever_it_takes:
                    return None
                self._add(chunk, numbers, len(groups), totals)
            columns = [
                *groups.columns(),
                *(cell for total in totals for cell in self._cells(total, len(groups))),
            ]
            return Records(record_batch(self.schema, columns, len(groups)), groups.origins)

    def _add(
        self, chunk: Sequence[Records], numbers: Numbers, groups: int, totals: Sequence[Accumulator]
    ) -> None:
        if self.slots > 1:
            numbers = numbers * self.slots + column_of(chunk, _SLOT).to_numpy()
        count = groups * self.slots
        # Few enough rows to stay in the processor's cache, yet enough to outweigh the work for each group.
        step = max(_CACHED_ROWS, 8 * count)
        for index, (measure, total) in enumerate(zip(self.measures, totals, strict=True)):
            values = column_of(chunk, f"value{index}")
            for start in range(0, len(numbers), step):
                some = slice(start, start + step)
                total.add(*measure.opened(values[some].combine_chunks(), numbers[some]), count)

    def _cells(self, total: Accumulator, groups: int) -> list[pa.Array]:
        results = total.result(groups * self.slots)
        if self.slots == 1:
            return [results]
        return [results.take(np.arange(slot, len(results), self.slots)) for slot in range(self.slots)]


class _KeyedGroups:
    """The groups so far, each with the `by` values and the origin of its first row."""

    def __init__(self, schema: pa.Schema, keys: int) -> None:
        self._groups = Groups(schema.field(KEY).type)
        self._values = [[pa.nulls(0, schema.field(f"by{index}").type)] for index in range(keys)]
        self.origins = np.zeros(0, np.int64)

    def __len__(self) -> int:
        return len(self._groups)

    @property
    def nbytes(self) -> int:
        return int(self._groups.keys.nbytes + sum(part.nbytes for parts in self._values for part in parts))

    def add(self, chunk: Sequence[Records]) -> Numbers:
        known = len(self)
        numbers = self._groups.add(column_of(chunk, KEY))
        if len(self) > known:
            rows = first_rows(numbers, known)
            self.origins = np.concatenate([self.origins, origins_of(chunk)[rows]])
            for index, parts in enumerate(self._values):
                parts += column_of(chunk, f"by{index}")[: rows[-1] + 1].take(rows).chunks
        return numbers

    def columns(self) -> list[pa.Array]:
        return [pa.concat_arrays(parts) for parts in self._values]


class _OneGroup:
    """The whole input, which is a group even when it is empty."""

    nbytes = 0

    def __init__(self) -> None:
        self.origins = np.array([NO_ORIGIN])

    def __len__(self) -> int:
        return 1

    def add(self, chunk: Sequence[Records]) -> Numbers:
        if self.origins[0] == NO_ORIGIN:
            self.origins[0] = chunk[0].origins[0]
        return np.zeros(sum(len(records.origins) for records in chunk), np.int64)

    def columns(self) -> list[pa.Array]:
        return []


def _batches(result: Records) -> Iterator[Records]:
    return (sliced(result, start, start + BATCH_ROWS) for start in range(0, len(result.origins), BATCH_ROWS))
