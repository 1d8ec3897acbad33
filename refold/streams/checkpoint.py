"""What the log keeps for one pipeline: its positions, its open windows, and output on its way out."""

import itertools
import re
import sqlite3
import time
from collections.abc import Collection, Iterator, Mapping
from typing import Literal

import pyarrow as pa
from msgspec import Struct

from refold.streams.log import Log

Kind = Literal["files", "broker"]
Positions = dict[tuple[str, int], int]  # the next offset to read, by source and partition

_IF_KNOWN = "ON CONFLICT (pipeline, source, partition) DO UPDATE"  # SQLite before 3.35 needs the columns


class Waiting(Struct, frozen=True):
    """What the outbox has for one place."""

    place: str
    records: int
    bytes: int
    since: float


class Checkpoint:
    """Methods that take `db` join the caller's transaction."""

    def __init__(self, log: Log, id: str) -> None:
        self.log = log
        self.id = id

    @classmethod
    def of(cls, log: Log, file: str, name: str) -> "Checkpoint":
        with log.writing() as db:
            ids = dict(db.execute("SELECT file, id FROM pipelines").fetchall())
            id = ids.get(file) or next(_free_ids(name, ids.values()))
            db.execute("INSERT OR REPLACE INTO pipelines VALUES (?, ?, ?)", (id, file, name))
        return cls(log, id)

    def hold(self, streams: Collection[str], only: bool) -> None:
        """Keeps retention from passing this pipeline on these streams, and with `only`, on no others."""
        sql = f"INSERT INTO positions VALUES (?, ?, 0, 0, 1) {_IF_KNOWN} SET holds = 1"
        with self.log.writing() as db:
            if only:
                db.execute("UPDATE positions SET holds = 0 WHERE pipeline = ?", (self.id,))
            db.executemany(sql, [(self.id, stream) for stream in streams])

    def positions(self) -> Positions:
        rows = self.log.query("SELECT source, partition, next FROM positions WHERE pipeline = ?", self.id)
        return {(source, partition): offset for source, partition, offset in rows}

    def advance(self, db: sqlite3.Connection, positions: Positions) -> None:
        sql = f"INSERT INTO positions VALUES (?, ?, ?, ?, 0) {_IF_KNOWN} SET next = excluded.next"
        db.executemany(sql, [(self.id, *place, offset) for place, offset in positions.items()])

    def count(self, db: sqlite3.Connection, read: int = 0, written: int = 0, rejected: int = 0) -> None:
        """What goes through the outbox counts as written once `clear` takes it out."""
        sql = """INSERT INTO counts VALUES (?1, ?2, ?3, ?4) ON CONFLICT (pipeline)
            DO UPDATE SET read = read + ?2, written = written + ?3, rejected = rejected + ?4"""
        db.execute(sql, (self.id, read, written, rejected))

    def counts(self) -> tuple[int, int, int, int]:
        """The records read, written, rejected and waiting. One query sees them at one moment."""
        sql = """SELECT coalesce(read, 0), coalesce(written, 0), coalesce(rejected, 0), waiting
            FROM (SELECT coalesce(sum(count), 0) AS waiting FROM outbox WHERE pipeline = ?1)
            LEFT JOIN counts ON pipeline = ?1"""
        read, written, rejected, waiting = self.log.query(sql, self.id)[0]
        return read, written, rejected, waiting

    def watermarks(self) -> dict[str, int]:
        return dict(self.log.query("SELECT step, time FROM watermarks WHERE pipeline = ?", self.id))

    def held(self) -> Iterator[tuple[str, int, pa.RecordBatch]]:
        """The records of open windows: each batch with its step and its number."""
        sql = "SELECT step, number, records FROM held WHERE pipeline = ? ORDER BY step, number"
        return ((step, number, _unpacked(data)) for step, number, data in self.log.query(sql, self.id))

    def set_watermark(self, db: sqlite3.Connection, step: str, watermark: int) -> None:
        db.execute("INSERT OR REPLACE INTO watermarks VALUES (?, ?, ?)", (self.id, step, watermark))

    def set_held(
        self, db: sqlite3.Connection, batches: Mapping[tuple[str, int], pa.RecordBatch | None]
    ) -> None:
        for place, batch in batches.items():
            db.execute("DELETE FROM held WHERE pipeline = ? AND step = ? AND number = ?", (self.id, *place))
            if batch is not None:
                db.execute("INSERT INTO held VALUES (?, ?, ?, ?)", (self.id, *place, _packed(batch)))

    def post(self, db: sqlite3.Connection, kind: Kind, place: str, batch: pa.RecordBatch) -> None:
        entry = (self.id, kind, place, batch.num_rows, time.time(), _packed(batch))
        db.execute("INSERT INTO outbox VALUES (NULL, ?, ?, ?, ?, ?, ?)", entry)

    def waiting(self, kind: Kind) -> list[Waiting]:
        sql = """SELECT place, sum(count), sum(length(records)), min(time) FROM outbox
            WHERE pipeline = ? AND kind = ? GROUP BY place ORDER BY min(id)"""
        return [Waiting(*row) for row in self.log.query(sql, self.id, kind)]

    def posted(self, kind: Kind, place: str) -> list[tuple[int, pa.RecordBatch]]:
        sql = "SELECT id, records FROM outbox WHERE pipeline = ? AND kind = ? AND place = ? ORDER BY id"
        return [(number, _unpacked(data)) for number, data in self.log.query(sql, self.id, kind, place)]

    def clear(self, db: sqlite3.Connection, kind: Kind, place: str, last: int) -> None:
        rows = "FROM outbox WHERE pipeline = ? AND kind = ? AND place = ? AND id <= ?"
        values = (self.id, kind, place, last)
        if (kind, place) != ("files", "rejects"):
            self.count(db, written=int(db.execute(f"SELECT total(count) {rows}", values).fetchone()[0]))
        db.execute(f"DELETE {rows}", values)

    def renames(self) -> list[tuple[str, str]]:
        return self.log.query("SELECT staged, final FROM renames WHERE pipeline = ? ORDER BY rowid", self.id)

    def clear_renames(self) -> None:
        with self.log.writing() as db:
            db.execute("DELETE FROM renames WHERE pipeline = ?", (self.id,))


def release_removed(log: Log, files: Collection[str]) -> None:
    """Lets retention pass the pipelines that are not among `files`. They keep their positions."""
    for id, file in log.query("SELECT id, file FROM pipelines"):
        if file not in files:
            Checkpoint(log, id).hold((), only=True)


def _free_ids(name: str, taken: Collection[str]) -> Iterator[str]:
    stem = re.sub(r"[^a-z0-9_]+", "-", name.lower())[:80].strip("-") or "pipeline"
    ids = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    return (id for id in ids if id not in taken)


def _packed(batch: pa.RecordBatch) -> memoryview:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return memoryview(sink.getvalue())


def _unpacked(data: bytes) -> pa.RecordBatch:
    return pa.ipc.open_stream(data).read_next_batch()
