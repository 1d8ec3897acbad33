"""`normalize` on a destination: its key, the steps that refuse bad keys, and its tables."""

from collections.abc import Iterator, Sequence
from tempfile import TemporaryFile

import numpy as np
import pyarrow as pa
from msgspec import Struct
from msgspec.structs import replace

import avpath
from avpath import types
from avpath.arrow import shapes
from avpath.arrow.columns import record_batch
from avpath.arrow.needs import EVERYTHING, Needs
from avpath.arrow.printing import json_text
from avpath.arrow.wording import dotted, shortened
from avpath.errors import BadValuesError
from refold.errors import mistake, mistakes_under
from refold.pipeline.model import Key, Target
from refold.planning.context import run_values
from refold.planning.graph import Graph
from refold.planning.sources import names_above_objects
from refold.plugins.binding import Binding
from refold.plugins.processor import Processor, Records, RowStep, Spool, WholeStep, Workspace
from refold.plugins.sink import Sink
from refold.relational.expectations import repeats
from refold.relational.held import as_key
from refold.relational.preparing import KEY, RECORD, as_needed, key_column, prepare, whole_record
from refold.schemas.flat_tables import FlatTables, plain_path
from refold.schemas.nesting import rows_where

_REPEATED = "repeated"
_KEYS_MEMORY = 512 << 20
_NO_MODES = {
    "create": "each table would take its own next free number",
    "overwrite_partitions": "the children have no partitions",
}


class MarkRepeats(Processor):
    """Refuses null keys, and gives each record with whether an earlier one has its key."""

    key: Key

    def bind(self, schema: pa.Schema, binding: Binding) -> WholeStep:
        parts = list(_keys(self.key, schema, binding).values())
        # The tables hold keys as they are written, so only a mix of kinds is read.
        filled = [_Filled(part, part.field, part.needs) for part in parts]
        key = key_column([as_key(part) if types.is_union(part.field) else part for part in filled])
        prepared = prepare({KEY: key, RECORD: whole_record(schema)}, lambda _: EVERYTHING)
        marked = pa.schema([prepared.schema.field(RECORD), (_REPEATED, pa.bool_())])

        def run(spools: Sequence[Spool], workspace: Workspace) -> Iterator[Records]:
            (spool,), start = spools, 0
            with TemporaryFile(dir=workspace.folder) as marks:
                marks.truncate(spool.rows)
                for rows in repeats(spool, replace(workspace, memory=min(workspace.memory, _KEYS_MEMORY))):
                    np.memmap(marks, bool)[rows] = True
                for batch, origins in spool:
                    marks.seek(start)
                    is_repeat = pa.array(np.frombuffer(marks.read(len(batch)), bool))
                    yield Records(
                        record_batch(marked, [batch.column(RECORD), is_repeat], len(batch)), origins
                    )
                    start += len(batch)

        return WholeStep(marked, [prepared], run, "hash", [KEY], held=32 << 20)


class RefuseRepeats(Processor):
    """A whole step cannot set records aside, so this one follows it."""

    key: Key

    def bind(self, schema: pa.Schema, binding: Binding) -> RowStep:
        own = types.root_schema(schema.field(RECORD))
        parts = list(_keys(self.key, own, binding).values())
        named = ", ".join(part.text for part in parts)

        def records(batch: pa.RecordBatch) -> pa.RecordBatch:
            return record_batch(own, batch.column(RECORD).flatten(), len(batch))

        def apply(batch: pa.RecordBatch) -> pa.RecordBatch:
            if (repeated := batch.column(_REPEATED)).true_count:
                bad = records(batch.filter(repeated))
                texts = (json_text(part.evaluate(bad), part.field).to_pylist() for part in parts)
                keys = (shortened(", ".join(key)) for key in zip(*texts, strict=True))
                reasons = [f"the key {named} is {key}, as in an earlier record" for key in keys]
                raise BadValuesError(rows_where(repeated).tolist(), reasons)
            return records(batch)

        return RowStep(own, apply, can_reject=True, spreads=names_above_objects(own), shown=records)


class SpreadObjects(Processor):
    """All that a merge needs, as it leaves one record for each key by itself."""

    def bind(self, schema: pa.Schema, binding: Binding) -> RowStep:
        return RowStep(schema, lambda batch: batch, as_needed, spreads=names_above_objects(schema))


def key_steps(key: Key, mode: str | None) -> list[Processor]:
    return [SpreadObjects()] if mode == "merge" else [MarkRepeats(key=key), RefuseRepeats(key=key)]


def tables_of(key: Key, schema: pa.Schema, marked: pa.Schema, graph: Graph) -> FlatTables:
    with mistakes_under("normalize"):
        return FlatTables(
            schema, _keys(key, marked, Binding({**run_values(graph), **graph.parameters.values}))
        )


def check_sink(sink: Sink, target: Target, is_live: bool) -> None:
    mode = target.given_mode
    if is_live:
        message = "`normalize` needs all the records to know that a key is unique, and a stream has no end"
        raise mistake(
            message, "normalize", hint="give each array a flow with `explode`, or normalize the files later"
        )
    if mode in _NO_MODES:
        raise mistake(
            f"`normalize` does not go with `{mode}`: {_NO_MODES[mode]}",
            "mode",
            hint="use `overwrite` or `append`",
        )
    if mode == "merge" and not sink.merges_children:
        hint = "merge the nested records, and `normalize` those in a second pipeline"
        message = (
            "only a SQL database can merge the tables of `normalize`: the root's stored rows decide which "
            "child rows go, so all must be judged and changed in one transaction"
        )
        raise mistake(message, "mode", hint=hint)
    if mode == "merge" and set(map(str.strip, sink.key)) != set(
        map(str.strip, (target.normalize or {}).values())
    ):
        raise mistake(
            "a merge replaces child rows by its `key`, so `normalize` needs the same",
            "normalize",
            hint=f"the key is {', '.join(sink.key)}",
        )
    sink.check_siblings()


def _keys(key: Key, schema: pa.Schema, binding: Binding) -> dict[str, avpath.Expression]:
    """By the name that each has in the children."""
    texts = list(key.items())

    def bind(item: tuple[str | int, str]) -> tuple[str, avpath.Expression]:
        at, part = item[0], binding.expression(item[1], schema, item[0])
        if any(pa.types.is_nested(each.type) for each in shapes.alternatives(part.field)):
            message = f"a key is a single value, not {types.describe(part.field)}"
            raise mistake(message, at, hint="name a field inside it, or list several")
        if not part.needs:
            hint = "name one, as in `normalize: .id`; `add` a value such as $record_number as a field first"
            raise mistake(f"the key {part.text} reads no field", at, hint=hint)
        if isinstance(at, str):
            return at, part
        names = ("_".join(route) for route in part.needs if dotted(*route) == plain_path(part))
        return next(names, f"key_{at + 1}" if texts[1:] else "key"), part

    parts = binding.each(texts, bind)
    if len(keys := dict(parts)) < len(parts):
        raise mistake("two parts of the key have one name", hint="write them as `name: expression` lines")
    return keys


class _Filled(Struct, frozen=True):
    source: avpath.Expression
    field: pa.Field
    needs: Needs
    can_fail: bool = True

    def evaluate(self, batch: pa.RecordBatch) -> pa.Array:
        if (values := self.source.evaluate(batch)).null_count:
            rows = rows_where(values.is_null()).tolist()
            raise BadValuesError(rows, [f"the key {self.source.text} is null"] * len(rows))
        return values
