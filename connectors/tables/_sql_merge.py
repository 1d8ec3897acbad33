"""A merge into a SQL table. A row that stays is updated in place, so its own defaults and references last."""

from collections.abc import Sequence

import pyarrow as pa
from msgspec.structs import replace

from avpath.arrow.columns import only_where, record_batch, to_mask
from refold.plugins.sink import DELETED

from ._sql import Name, Relation, Session, SqlColumn, by_name, holds_json, listed, quoted
from ._sql_load import Load
from ._sql_reading import read, survey
from ._waiting import WaitingOutput


class MergeLoad(Load):
    def __init__(self, session: Session, name: str, output: WaitingOutput) -> None:
        super().__init__(session, name, output)
        assert output.changes is not None
        self._changes = output.changes
        self._keys: Sequence[str] = ()  # the columns by which SQL finds a key's rows
        self._winners: Name | None = None  # where SQL does all of it
        self._added: Name | None = None  # where SQL matches the new rows with those that they replace
        self._ids: Sequence[SqlColumn] = ()
        self._gone: str | None = None  # selects the ids of the rows to delete

    def primary_key(self) -> Sequence[str]:
        return self._changes.key_columns if self._compares(self._changes.key_columns) else ()

    def begin(self, family: Sequence[Name], key: str | None) -> None:
        super().begin(family, key)
        changes = self._changes
        if not self.existed:
            self.records = changes.against([]).added()
            return
        self._keys, self._ids = self.primary_key(), self.database.row_ids(self.session, self.name)
        if not self._keys:
            self.spare_followers(family, "merge by plain columns, so that rows are updated in place")
        order = [changes.order_column] if changes.order_column else []
        is_unique = set(self._keys) in self.database.unique_keys(self.session, self.name)
        if changes.is_plain and is_unique and self._compares(order) and len(family) == 1:
            self._plan_upsert(order)
        else:
            self._plan_by_verdict()

    def remove(self) -> None:
        if self._gone:
            self.session.run(f"DELETE FROM {self.name} WHERE {self._is_gone()}")

    def add(self) -> None:
        if self._winners:
            conflict = f"ON CONFLICT ({listed(self._keys)}) DO "
            update = (
                f"UPDATE SET {each} WHERE {self._wins('excluded')}"
                if (each := self._setting("excluded"))
                else "NOTHING"
            )
            self.insert(self._winners, f"WHERE NOT {quoted(DELETED)} {conflict}{update}")
        elif self._added:
            if setting := self._setting("staged"):
                update = f"UPDATE {self.name} AS stored SET {setting} FROM {self._added} AS staged"
                self.session.run(f"{update} WHERE {self._matching()}")
            absent = f"other.{quoted(self._keys[0])} IS NULL"
            self.insert(
                self._added, f"LEFT JOIN {self.name} AS other ON {self._matching('other')} WHERE {absent}"
            )
        else:
            super().add()

    def _plan_upsert(self, order: Sequence[str]) -> None:
        flag = self.database.column_for(pa.field(DELETED, pa.bool_()))
        needed = {*self._keys, *order, DELETED}
        self._winners = self.staged(
            [*self.columns, flag], (_blanked(batch, needed) for batch in self._changes)
        )
        doomed = f"staged.{quoted(DELETED)} AND {self._matching()} AND {self._wins('staged')}"
        pairs = f"{self._winners} AS staged CROSS JOIN {self.name} AS stored"  # SQLite keeps that order
        self._gone = f"SELECT {listed(by_name(self._ids), 'stored')} FROM {pairs} WHERE {doomed}"

    def _plan_by_verdict(self) -> None:
        session, changes, ids = self.session, self._changes, self._ids
        labels = [replace(each, field=each.field.with_name(f"_refold_row{n}")) for n, each in enumerate(ids)]
        shown = [
            replace(each, is_loose=True, is_json=each.is_json or holds_json(each.field))
            for each in {**self.stored, **by_name(self.columns)}.values()
            if each.name in changes.reads and each.name in self.stored
        ]
        picks = [
            f"{quoted(own.name)} AS {quoted(label.name)}" for own, label in zip(ids, labels, strict=True)
        ]
        select = f"SELECT {', '.join([*picks, *(quoted(each.name) for each in shown)])} FROM {self.name}"
        if self._keys:
            keys = self.staged([each for each in self.columns if each.name in self._keys], changes)
            select += f" WHERE ({listed(self._keys)}) IN (SELECT {listed(self._keys)} FROM {keys})"
        rows = Relation(f"({select})")
        readings = survey(session, rows, [*labels, *shown])
        verdict = changes.against(read(session, rows, readings))
        labels = [replace(each.column, field=each.field) for each in readings[: len(ids)]]
        self._gone = f"SELECT * FROM {self.staged(labels, verdict.replaced())}"
        self.records = verdict.added()
        if self._keys:
            self._added = self.staged(self.columns, self.records, self._keys)
            # Of the replaced rows, those go that no new row updates, and those that share their key.
            twins = f"count(*) OVER (PARTITION BY {listed(self._keys)}) AS _refold_twins"
            replaced = (
                f"SELECT {', '.join(picks)}, {listed(self._keys)}, {twins} FROM {self.name} "
                f"WHERE {self._is_gone()}"
            )
            self._gone = (
                f"SELECT {listed((each.name for each in labels), 'stored')} FROM ({replaced}) AS stored "
                f"LEFT JOIN {self._added} AS staged ON {self._matching('staged', 'stored')} "
                f"WHERE _refold_twins > 1 OR staged.{quoted(self._keys[0])} IS NULL"
            )

    def _is_gone(self) -> str:
        return f"({listed(by_name(self._ids))}) IN ({self._gone})"

    def _compares(self, names: Sequence[str]) -> bool:
        columns = by_name(self.columns)
        return all(name in columns and self.database.compares(columns[name]) for name in names)

    def _matching(self, sought: str = "stored", given: str = "staged") -> str:
        """In SQLite the left side gives the collation, and so decides whose index serves."""
        return " AND ".join(f"{sought}.{name} = {given}.{name}" for name in map(quoted, self._keys))

    def _wins(self, winner: str) -> str:
        order = self._changes.order_column and quoted(self._changes.order_column)
        return f"(stored.{order} IS NULL OR {winner}.{order} >= stored.{order})" if order else "true"

    def _setting(self, source: str) -> str:
        """A column that the records lack becomes null, unless the table fills it itself."""
        given = by_name(self.columns)
        values = {name: "NULL" for name, column in self.stored.items() if not column.has_default}
        values |= {name: f"{source}.{quoted(name)}" for name in given}
        return ", ".join(
            f"{quoted(name)} = {value}" for name, value in values.items() if name not in self._keys
        )


def _blanked(batch: pa.RecordBatch, needed: set[str]) -> pa.RecordBatch:
    """The other values of a delete are not stored, so they need not fit the table."""
    stays = ~to_mask(batch[DELETED])
    if stays.all():
        return batch
    columns = [
        batch[name] if name in needed else only_where(batch[name], stays) for name in batch.schema.names
    ]
    return record_batch(batch.schema, columns, len(batch))
