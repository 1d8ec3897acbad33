"""Picks the winners of a merge, among the run's records and then against the stored ones, in flat memory."""

import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from avpath.arrow.columns import blaming, record_batch
from avpath.arrow.needs import prune
from avpath.errors import BadValuesError
from refold.errors import PipelineError, RunError
from refold.plugins.processor import Records, Spool, Workspace
from refold.plugins.sink import DELETED, Changes, Destination, Table, TableOutput, Verdict
from refold.relational.batches import (
    Flags,
    Numbers,
    budget,
    chunks,
    column_of,
    flags,
    glued,
    kept,
    origins_of,
    weight,
)
from refold.relational.groups import Groups
from refold.relational.merging import ORDER, MergeRule, Ranking
from refold.relational.ordering import stable_order
from refold.relational.partitions import parts
from refold.relational.preparing import KEY, RECORD
from refold.relational.spool import RecordSpool
from refold.schemas.conforming import conformer
from refold.schemas.evolution import drifted, unfit


class Merge:
    """A rule for one destination. The folder of `room` is where a run's own folder is made."""

    def __init__(self, rule: MergeRule, schema: pa.Schema, room: Workspace) -> None:
        self.rule, self.schema, self.room = rule, schema, room

    def prepare(
        self, batch: pa.RecordBatch, check: Callable[[pa.RecordBatch], object]
    ) -> list[pa.RecordBatch]:
        """Pieces for `Winners.add`. `check` finds bad values now, while their records can be named."""
        if not batch.num_rows:
            return []
        prepared = self.rule.prepare(batch)
        rows = np.flatnonzero(~flags(prepared[DELETED]))
        with blaming(rows):
            check(batch if len(rows) == len(batch) else batch.take(rows))
        return [prepared]


class Winners(Changes):
    """`add` the run's records, `pick`, use it, `close`."""

    def __init__(self, merge: Merge, place: Destination) -> None:
        rule = self._rule = merge.rule
        self.schema, self.rows = merge.schema.append(pa.field(DELETED, pa.bool_(), nullable=False)), 0
        # A field that today's records lack, as `.seq?` may be, still ranks the stored ones.
        lacking = {route[0] for route in rule.needs if route} - set(merge.schema.names)
        self.reads = [*prune(merge.schema, rule.needs).names, *sorted(lacking)]
        self.key_columns, self.order_column = rule.key_columns, rule.order_column
        self.is_plain = bool(rule.key_columns and (rule.order_column or not rule.keys.order))
        self._place, self._own_schema = place, merge.schema
        self._cleanup = ExitStack()
        folder = tempfile.TemporaryDirectory(prefix="refold-", dir=merge.room.folder)
        self._room = replace(merge.room, folder=Path(self._cleanup.enter_context(folder)))
        self._ranks: RecordSpool | None = None
        self._records = self._spool(self.schema)
        self._wins = np.zeros(0, np.bool_)

    def add(self, pieces: Iterable[pa.RecordBatch]) -> None:
        for piece in pieces:
            ranks = piece.select([KEY, ORDER])
            self._ranks = self._ranks or self._spool(ranks.schema)
            _append(self._ranks, ranks)
            _append(
                self._records,
                record_batch(self.schema, [*piece[RECORD].flatten(), piece[DELETED]], len(piece)),
            )

    def pick(self) -> None:
        self._records.close()
        if self._ranks:
            self._wins = self._flags(self._ranks.rows)
            for _, _, best in self._contests(self._ranks):
                self._wins[best] = True
            self.rows = int(np.count_nonzero(self._wins))

    def close(self) -> None:
        self._cleanup.close()

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        return only_marked(self._records, self._wins, True)

    def spooled(self, stored: Iterable[pa.RecordBatch]) -> RecordSpool:
        """Kept until `close`, with row numbers for origins."""
        shown = None
        for batch in stored:
            shown = shown or self._spool(batch.schema)
            _append(shown, batch)
        shown = shown or self._spool(pa.schema([]))
        shown.close()
        return shown

    def against(self, stored: Iterable[pa.RecordBatch]) -> Verdict:
        shown = self.spooled(stored)
        # First the stored rows that are replaced, then the winners that are stale.
        goes = self._flags(shown.rows + self.rows)
        if shown.rows and self.rows:
            for spool, groups, best in self._contests(self._ranked_with(shown)):
                for chunk in chunks(spool, budget(self._room)):
                    rows = origins_of(chunk)
                    winner = best[groups.find(column_of(chunk, KEY))]
                    goes[rows] = np.where(rows < shown.rows, winner >= shown.rows, winner != rows)
        return _Verdict(shown, goes[: shown.rows], self, goes[shown.rows :], self._own_schema)

    def _ranked_with(self, shown: Spool) -> RecordSpool:
        """The ranks of the winners, which are numbered last, and of the stored rows that may meet them."""
        needs = self._rule.needs
        old, new = prune(shown.schema, needs), prune(self._rule.schema, needs)
        if not set(old.names) & self._rule.key_fields:
            key = ", ".join(self._rule.keys.key)
            hint = "name a `key` that they have, or write them anew with `mode: overwrite`"
            raise RunError(f"cannot merge into {self._place}: its records have no {key}\n  {hint}")
        both = drifted(old, new, self._place)
        from_old, from_new = conformer(shown.schema, both), conformer(self.schema, both)

        def batches() -> Iterator[pa.RecordBatch]:
            return chain((from_old(each.batch) for each in shown), map(from_new, self))

        try:
            ranking = self._rule.ranking_among(both, batches)
            return self._ranked(
                ranking, (Records(from_old(b), rows) for b, rows in shown), map(from_new, self), shown.rows
            )
        except BadValuesError as error:
            raise unfit(self._place, error.reasons[0]) from error
        except PipelineError as error:
            found = error.mistakes[0]
            hint = f"\n  {found.hint}" if found.hint else ""
            raise RunError(
                f"cannot merge with the records in {self._place}: {found.message}{hint}"
            ) from error

    def _ranked(
        self, ranking: Ranking, stored: Iterable[Records], winners: Iterable[pa.RecordBatch], start: int
    ) -> RecordSpool:
        ranks = self._spool(ranking.schema)
        for batch in winners:
            ranks.append(Records(ranking.of(batch), start + ranks.rows + np.arange(len(batch))))
        room = budget(self._room)
        few = pa.concat_arrays([each.batch[KEY] for each in ranks]) if weight(ranks) <= room else None
        for chunk in chunks((Records(ranking.of(batch), rows) for batch, rows in stored), room):
            records = glued(chunk)
            keys = records.batch[KEY]
            ranks.append(kept(records, flags(keys.is_valid() if few is None else pc.is_in(keys, few))))
        return ranks

    def _contests(self, ranks: RecordSpool) -> Iterator[tuple[Spool, Groups, Numbers]]:
        """The rows of some keys at a time, those keys, and the number of the row that wins each."""
        ranks.close()
        for (spool,) in parts([ranks], self._room):
            groups, best = Groups(spool.schema.field(KEY).type), list[Records]()
            for chunk in chunks(spool, budget(self._room)):
                best = [_best(glued([*best, *chunk]), groups)]
            yield spool, groups, best[0].origins
        ranks.discard()

    def _spool(self, schema: pa.Schema) -> RecordSpool:
        spool = RecordSpool(schema, budget(self._room), self._room.folder)
        self._cleanup.callback(spool.discard)
        return spool

    def _flags(self, count: int) -> Flags:
        if count <= budget(self._room):
            return np.zeros(count, np.bool_)
        with tempfile.TemporaryFile(dir=self._room.folder) as file:
            return np.memmap(file, np.bool_, "w+", shape=count)


class _Verdict(Verdict):
    def __init__(
        self, shown: Spool, is_replaced: Flags, winners: Winners, is_stale: Flags, schema: pa.Schema
    ) -> None:
        self.is_replaced = is_replaced
        self._shown, self._winners, self._is_stale, self._schema = shown, winners, is_stale, schema

    def replaced(self) -> Iterator[pa.RecordBatch]:
        return only_marked(self._shown, self.is_replaced, True)

    def kept(self) -> Iterator[pa.RecordBatch]:
        return only_marked(self._shown, self.is_replaced, False)

    def added(self) -> Iterator[pa.RecordBatch]:
        start = 0
        for batch in self._winners:
            stays = ~(self._is_stale[start : start + len(batch)] | flags(batch[DELETED]))
            start += len(batch)
            if stays.any():
                yield record_batch(self._schema, batch.columns[:-1], len(batch)).filter(pa.array(stays))


def _append(spool: RecordSpool, batch: pa.RecordBatch) -> None:
    """With row numbers for origins."""
    spool.append(Records(batch, spool.rows + np.arange(len(batch))))


def only_marked(spool: Iterable[Records], marks: Flags, wanted: bool) -> Iterator[pa.RecordBatch]:
    for records in spool:
        if (keep := marks[records.origins] == wanted).any():
            yield kept(records, keep).batch


def _best(ranks: Records, groups: Groups) -> Records:
    """For each group in turn, the last of its rows with the greatest order."""
    numbers = groups.add(pa.chunked_array([ranks.batch[KEY]]))
    columns = [pa.chunked_array([each]) for each in (numbers, ranks.batch[ORDER], ranks.origins)]
    rows = stable_order(columns, [False, True, True])
    firsts = rows[np.flatnonzero(np.diff(numbers[rows], prepend=-1))]
    return Records(ranks.batch.take(firsts), ranks.origins[firsts])


class MergingTable(Table):
    """Stands before a table, and hands it the winners once the run has them all."""

    def __init__(self, table: Table, merge: Merge) -> None:
        self.mode, self.schema = table.mode, table.schema
        self.table, self._merge = table, merge

    def __str__(self) -> str:
        return str(self.table)

    def prepare(self, batch: pa.RecordBatch, fast: bool) -> Sequence[pa.RecordBatch]:
        return self._merge.prepare(batch, lambda records: self.table.prepare(records, fast))

    def stored_schema(self) -> pa.Schema | None:
        return self.table.stored_schema()

    def has_records(self) -> bool:
        return self.table.has_records()

    def stage(self) -> TableOutput:
        return _MergingOutput(self.table.stage(), Winners(self._merge, self))

    def has_committed(self, key: str) -> bool:
        return self.table.has_committed(key)

    def forget(self, key: str) -> None:
        self.table.forget(key)


class _MergingOutput(TableOutput):
    def __init__(self, output: TableOutput, winners: Winners) -> None:
        self._output, self._winners = output, winners

    def write(self, pieces: Iterable[pa.RecordBatch]) -> None:
        self._winners.add(pieces)

    def finish(self) -> None:
        self._winners.pick()
        self._output.merge(self._winners)
        self._output.finish()

    def commit(self, key: str | None) -> None:
        self._output.commit(key)

    def close(self) -> None:
        self._output.close()
        self._winners.close()
