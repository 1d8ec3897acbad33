"""A merge into normalized tables: the root decides, and the changed keys' child rows are replaced."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice, takewhile
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from avpath import types
from avpath.arrow.columns import record_batch, struct_of
from avpath.arrow.keys import compound_key, equality_key, stored_alike
from avpath.arrow.needs import Route, prune
from avpath.arrow.wording import dotted
from avpath.syntax import tree
from avpath.syntax.parser import parse
from refold.commit.siblings import SiblingOutputs, Siblings
from refold.errors import RunError, mistake
from refold.plugins.processor import Records
from refold.plugins.sink import DELETED, Changes, MergeKeys, Output, Verdict
from refold.relational.batches import BATCH_BYTES, Flags, chunks, flags, glued
from refold.relational.changes import Merge, Winners, only_marked
from refold.schemas.partial import Typed, with_types

_STORED = "_refold_stored"


class MergedSiblings(Siblings):
    def __init__(self, siblings: Siblings, merge: Merge) -> None:
        vars(self).update(vars(siblings))
        self._merge = merge
        # What today's records lack, as `.meta?.seq` may be, still ranks the stored ones.
        lacking = {route for route in _named_by(merge.rule.keys) if _lacks(merge.schema, route)}
        self.columns = {dotted(*route): "_".join(route) for route in lacking} | self.tables.root_columns
        nulls = [Typed("", route, pa.field("", pa.null())) for route in sorted(lacking)]
        self.ranked_by = types.root_field(with_types(prune(merge.schema, merge.rule.needs), nulls))
        self.reads = [*self.tables.root_keys.values(), *self._columns_for(self.ranked_by, "")]

    def prepare(self, batch: pa.RecordBatch, fast: bool) -> Sequence[Any]:
        return self._merge.prepare(batch, lambda records: Siblings.prepare(self, records, fast))

    def gathering(self, outputs: Sequence[Output]) -> SiblingOutputs:
        return _MergingOutputs(self, outputs, Winners(self._merge, self))

    def _columns_for(self, field: pa.Field, path: str) -> Iterator[str]:
        if types.is_record(field):
            for child in field.type:
                yield from self._columns_for(child, path + dotted(child.name))
        elif column := self.columns.get(path):
            yield column
        else:
            hint = "`add` the value as a field of its own first"
            raise mistake(
                f"`key` and `order` can read only the root table's columns, not {path}", "key", hint=hint
            )


def _named_by(keys: MergeKeys) -> Iterator[Route]:
    """The names that each path of the key and the order starts with."""
    for text in filter(None, [*keys.key, keys.order]):
        for node in tree.walk(parse(text), past=tree.Predicate):
            if isinstance(node, tree.Path) and node.start is None:
                steps = takewhile(lambda step: isinstance(step, tree.Name), node.steps)
                yield tuple(step.name for step in steps if isinstance(step, tree.Name))


def _lacks(schema: pa.Schema, route: Route) -> bool:
    field = types.root_field(schema)
    for name in route:
        if not types.is_record(field):
            return bool(pa.types.is_null(field.type))
        if name not in field.type.names:
            return True
        field = field.type.field(name)
    return False


class _MergingOutputs(SiblingOutputs):
    def __init__(self, siblings: MergedSiblings, outputs: Sequence[Output], winners: Winners) -> None:
        super().__init__(siblings, outputs)
        self._root = _RootChanges(siblings, winners, self._rows)

    def write(self, pieces: Iterable[Any]) -> None:
        self._root.winners.add(pieces)

    def finish(self) -> None:
        self._root.pick()
        for index, (output, table) in enumerate(zip(self._outputs, self._siblings.members(), strict=True)):
            output.merge(_ChildChanges(self._root, index, table) if index else self._root)

    def close(self) -> None:
        self._root.winners.close()

    def shares(self) -> None:
        return None


class _RootChanges(Changes, Verdict):
    """The winners are nested records, so the stored columns that rank them are nested again."""

    is_plain, order_column = False, None
    verdict: Verdict

    def __init__(self, siblings: MergedSiblings, winners: Winners, counts: list[int]) -> None:
        self.tables, self.winners = siblings.tables, winners
        self.schema = self.tables.tables[0].schema.append(winners.schema.field(DELETED))
        self.reads, self.key_columns = list(dict.fromkeys(siblings.reads)), winners.key_columns
        self._ranked_by, self._columns, self._counts = siblings.ranked_by, siblings.columns, counts

    def pick(self) -> None:
        self.winners.pick()
        self.rows = self.winners.rows

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        for batch in self.winners:
            root, _ = next(self.tables.split(batch.drop_columns(DELETED)))
            yield record_batch(self.schema, [*root.columns, batch[DELETED]], len(batch))

    def against(self, stored: Iterable[pa.RecordBatch]) -> Verdict:
        def nested(batch: pa.RecordBatch) -> pa.RecordBatch:
            _, records = _nested(batch, self._ranked_by, "", self._columns)
            return pa.RecordBatch.from_struct_array(records).append_column(_STORED, batch.to_struct_array())

        self.verdict = self.winners.against(map(nested, stored))
        self.is_replaced = self.verdict.is_replaced
        return self

    def replaced(self) -> Iterator[pa.RecordBatch]:
        return map(_as_stored, self.verdict.replaced())

    def kept(self) -> Iterator[pa.RecordBatch]:
        return map(_as_stored, self.verdict.kept())

    def added(self) -> Iterator[pa.RecordBatch]:
        return self.added_to(0)

    def added_to(self, index: int) -> Iterator[pa.RecordBatch]:
        """The new rows of that member. A stored child of an array that the records lack gets none."""
        self._counts[index] = 0
        for batch in self.verdict.added():
            for rows, _ in islice(self.tables.split(batch), index, index + 1):
                self._counts[index] += len(rows)
                yield rows


class _ChildChanges(Changes, Verdict):
    """Only `against` tells what they are, once the root's has been called."""

    is_plain, order_column, key_columns = False, None, ()

    def __init__(self, root: _RootChanges, index: int, table: Any) -> None:
        self.schema = table.schema.append(root.schema.field(DELETED))
        self.rows, self.reads = root.rows, list(root.tables.root_keys)
        self._root, self._index, self._table = root, index, table
        self._shown: Iterable[Records] = ()

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        return iter(())

    def against(self, stored: Iterable[pa.RecordBatch]) -> Verdict:
        self._shown = shown = self._root.winners.spooled(stored)
        self.is_replaced = np.zeros(shown.rows, np.bool_)
        if not shown.rows:
            return self
        if missing := set(self.reads) - set(shown.schema.names):
            raise RunError(f"cannot merge into {self._table}: it lacks the key's column {min(missing)!r}")
        for parents in chunks(self._replaced_keys(), 4 * BATCH_BYTES):
            keys = glued(parents).batch
            for chunk in chunks(shown, 4 * BATCH_BYTES):
                batch, rows = glued(chunk)
                self.is_replaced[rows] |= _is_among(batch.select(self.reads), keys)
        return self

    def replaced(self) -> Iterator[pa.RecordBatch]:
        return only_marked(self._shown, self.is_replaced, True)

    def kept(self) -> Iterator[pa.RecordBatch]:
        return only_marked(self._shown, self.is_replaced, False)

    def added(self) -> Iterator[pa.RecordBatch]:
        return filter(len, self._root.added_to(self._index))

    def _replaced_keys(self) -> Iterator[Records]:
        columns = list(self._root.tables.root_keys.values())
        for batch in self._root.replaced():
            yield Records(batch.select(columns), np.arange(len(batch)))


def _nested(
    batch: pa.RecordBatch, field: pa.Field, path: str, columns: Mapping[str, str]
) -> tuple[pa.Field, pa.Array]:
    """The values of `field`, in their stored types. A column that the table lacks is null."""
    if types.is_record(field):
        inner = [_nested(batch, child, path + dotted(child.name), columns) for child in field.type]
        kind = pa.struct(child for child, _ in inner)
        return pa.field(field.name, kind), struct_of(kind, [values for _, values in inner], len(batch))
    if (name := columns[path]) in batch.schema.names:
        return batch.schema.field(name).with_name(field.name), batch[name]
    return pa.field(field.name, pa.null()), pa.nulls(len(batch))


def _as_stored(batch: pa.RecordBatch) -> pa.RecordBatch:
    return pa.RecordBatch.from_struct_array(batch[_STORED])


def _is_among(rows: pa.RecordBatch, keys: pa.RecordBatch) -> Flags:
    by_value = [not stored_alike(*pair) for pair in zip(rows.schema, keys.schema, strict=True)]
    sides = (
        compound_key(list(map(equality_key, side.columns, side.schema, by_value))) for side in (rows, keys)
    )
    return flags(pc.is_in(*sides))
