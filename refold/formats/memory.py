"""Records that are already in memory, as a source."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any

import pyarrow as pa
from msgspec.structs import replace

from avpath.arrow.needs import Needs, prune
from avpath.errors import BadValuesError
from avpath.types import is_object, root_field, walk
from refold.errors import RunError
from refold.plugins.format import Decoded, Inferred
from refold.plugins.source import Input, NamedInput, SourceReader, SourceSplit

_BATCH_ROWS = 65_536


class MemoryReader(SourceReader[pa.RecordBatch]):
    def __init__(self, table: pa.Table, label: str = "records") -> None:
        self.inputs = [NamedInput(label, table.nbytes)]
        self.table = table

    @classmethod
    def of_records(
        cls, records: Sequence[Mapping[str, Any]], schema: pa.Schema | None = None, label: str = "records"
    ) -> "MemoryReader":
        from avpath.values import from_records
        from refold.formats.json.records import infer_schema

        try:
            batch = from_records(records, infer_schema(records) if schema is None else schema)
        except BadValuesError as error:
            raise RunError(f"{label}, {error}") from error
        return cls(pa.Table.from_batches([batch]), label)

    @classmethod
    def of_arrow(cls, data: Any) -> "MemoryReader":
        """From anything with the Arrow stream interface."""
        from refold.schemas.foreign import adopt, adopt_schema

        stream = pa.RecordBatchReader.from_stream(data)
        schema = adopt_schema(stream.schema)
        return cls(pa.Table.from_batches([adopt(batch, schema) for batch in stream], schema))

    def with_records(self, names: Collection[str]) -> "MemoryReader":
        return MemoryReader(_with_records(self.table, names), str(self.inputs[0]))

    def infer(self, full: bool) -> Inferred:
        return Inferred(self.table.schema, final=True)

    def chunks(self, split: SourceSplit, needs: Needs, small: bool = False) -> Iterator[pa.RecordBatch]:
        yield from self.table.to_batches(_BATCH_ROWS)

    def decoder(self, inferred: Inferred, needs: Needs, fast: bool) -> Callable[[pa.RecordBatch], Decoded]:
        narrow = _narrower(inferred.schema, needs)
        return lambda batch: Decoded(narrow(batch), batch.num_rows, size=batch.nbytes)


class SampleReader(SourceReader[Decoded]):
    """The first chunks of a source, decoded once for any number of previews. They stand for the whole."""

    def __init__(
        self, inputs: Sequence[Input], inferred: Inferred, chunks: list[list[Decoded]], is_whole: bool
    ) -> None:
        self.inputs = [NamedInput(str(each), parameters=each.parameters) for each in inputs[: len(chunks)]]
        self.schema = inferred.schema
        self.is_whole = is_whole
        self.has_final_schema = is_whole or inferred.final
        self._chunks = chunks  # of each input

    def with_records(self, names: Collection[str]) -> "SampleReader":
        batches = [part.batch for parts in self._chunks for part in parts]
        table = _with_records(pa.Table.from_batches(batches, self.schema), names)
        if table.schema == self.schema:
            return self
        rows, starts = pa.concat_batches(table.to_batches()), accumulate(map(len, batches), initial=0)
        chunks = [
            [replace(part, batch=rows.slice(next(starts), len(part.batch))) for part in parts]
            for parts in self._chunks
        ]
        return SampleReader(self.inputs, Inferred(table.schema, self.has_final_schema), chunks, self.is_whole)

    def infer(self, full: bool) -> Inferred:
        return Inferred(self.schema, final=True)

    def chunks(self, split: SourceSplit, needs: Needs, small: bool = False) -> Iterator[Decoded]:
        return iter(self._chunks[split.input_index])

    def decoder(self, inferred: Inferred, needs: Needs, fast: bool) -> Callable[[Decoded], Decoded]:
        narrow = _narrower(inferred.schema, needs)
        return lambda decoded: replace(decoded, batch=narrow(decoded.batch))


def json_lines(table: pa.Table) -> list[str]:
    """Each record as a JSON output would have it."""
    from avpath.arrow.printing import json_text

    root = root_field(table.schema)
    return [
        text for batch in table.to_batches() for text in json_text(batch.to_struct_array(), root).to_pylist()
    ]


def _with_records(table: pa.Table, names: Collection[str]) -> pa.Table:
    """`table` with records in place of the JSON objects that fields of these names hold as maps."""
    from avpath.values import from_records, to_records
    from refold.formats.json.records import infer_schema

    for index, field in enumerate(table.schema):
        if len(table) and any(
            is_object(below) and set(route) & set(names) for route, below in walk(field, (field.name,))
        ):
            records = to_records(table.select([index]))
            column = from_records(records, infer_schema(records, names))
            table = table.set_column(index, column.schema.field(0), column.column(0))
    return table


def _narrower(schema: pa.Schema, needs: Needs) -> Callable[[pa.RecordBatch], pa.RecordBatch]:
    from refold.schemas.conforming import conformer

    return conformer(schema, prune(schema, needs))
