"""The embedded log: every stream of a folder in one SQLite file. A batch is one row of JSON Lines."""

import hashlib
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from msgspec import Struct
from pydantic import ByteSize, Field

from refold.base.durations import Period, seconds
from refold.errors import RunError
from refold.plugins.component import Component
from refold.streams.errors import KeyReusedError, StreamFullError

LOG_FILE = Path(".refold", "streams.db")
REJECTS_ENDING = ".rejects"
PAGE_BYTES = 4 << 20
_DROPPED_AT_ONCE = 2000  # batches, so that retention never keeps a push waiting for long

_TABLES = """
CREATE TABLE log (id TEXT NOT NULL);
CREATE TABLE streams (
    name TEXT PRIMARY KEY, first INTEGER NOT NULL, next INTEGER NOT NULL, bytes INTEGER NOT NULL);
CREATE TABLE batches (
    stream TEXT NOT NULL, first INTEGER NOT NULL, next INTEGER NOT NULL, time REAL NOT NULL,
    lines BLOB NOT NULL, PRIMARY KEY (stream, next));
CREATE TABLE keys (
    stream TEXT NOT NULL, key TEXT NOT NULL, digest BLOB NOT NULL, time REAL NOT NULL,
    PRIMARY KEY (stream, key));
CREATE INDEX keys_by_time ON keys (time);
CREATE TABLE pipelines (id TEXT PRIMARY KEY, file TEXT NOT NULL UNIQUE, name TEXT NOT NULL);
CREATE TABLE positions (
    pipeline TEXT NOT NULL, source TEXT NOT NULL, partition INTEGER NOT NULL, next INTEGER NOT NULL,
    holds INTEGER NOT NULL DEFAULT 0, PRIMARY KEY (pipeline, source, partition));
CREATE TABLE watermarks (
    pipeline TEXT NOT NULL, step TEXT NOT NULL, time INTEGER NOT NULL, PRIMARY KEY (pipeline, step));
CREATE TABLE held (
    pipeline TEXT NOT NULL, step TEXT NOT NULL, number INTEGER NOT NULL, records BLOB NOT NULL,
    PRIMARY KEY (pipeline, step, number));
CREATE TABLE outbox (
    id INTEGER PRIMARY KEY AUTOINCREMENT, pipeline TEXT NOT NULL, kind TEXT NOT NULL, place TEXT NOT NULL,
    count INTEGER NOT NULL, time REAL NOT NULL, records BLOB NOT NULL);
CREATE INDEX outbox_by_place ON outbox (pipeline, kind, place, id);
CREATE TABLE renames (pipeline TEXT NOT NULL, staged TEXT NOT NULL, final TEXT NOT NULL);
"""
_DEPLOYMENTS = """
CREATE TABLE versions (pipeline TEXT PRIMARY KEY, version TEXT NOT NULL);
CREATE TABLE counts (
    pipeline TEXT PRIMARY KEY, read INTEGER NOT NULL, written INTEGER NOT NULL, rejected INTEGER NOT NULL);
"""
_UPGRADES = (_TABLES + "INSERT INTO log VALUES (lower(hex(randomblob(4))));", _DEPLOYMENTS)
FORMAT_VERSION = len(_UPGRADES)


class Retention(Component):
    """The profile's connection `streams`. Records that a deployed pipeline has not read are never dropped."""

    retention: Period = Field(default="7d", description="How long records and idempotency keys are kept.")
    max_bytes: ByteSize = Field(default=ByteSize(10**10), gt=0, description="How large one stream may grow.")


class Extent(Struct, frozen=True):
    first: int = 0  # the offset of the oldest record that is kept
    next: int = 0
    bytes: int = 0


class Slice(Struct, frozen=True):
    first: int
    next: int
    lines: bytes  # with a line feed between records


class Log:
    """Any thread may use it. What `writing` has committed is on disk."""

    def __init__(self, path: Path, limits: Retention | None = None) -> None:
        self.path = path
        self.limits = limits or Retention()
        self._write_lock = threading.Lock()
        self._read_lock = threading.Lock()
        self._grown: set[str] = set()
        self._listeners: dict[object, tuple[str, Callable[[], object]]] = {}
        path.parent.mkdir(parents=True, exist_ok=True)
        with self._explaining():
            self._writer = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
            self._prepare()
            self._reader = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
        self.id: str = self.query("SELECT id FROM log")[0][0]

    def close(self) -> None:
        with self._write_lock, self._read_lock:
            self._reader.close()
            self._writer.close()

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """One transaction, after which the listeners of the streams that grew are called."""
        with self._write_lock, self._explaining():
            self._grown = grown = set[str]()
            with self._writer:
                self._writer.execute("BEGIN IMMEDIATE")
                yield self._writer
        for stream, listener in self._listeners.copy().values():
            if stream in grown:
                listener()

    @contextmanager
    def listening(self, stream: str, listener: Callable[[], object]) -> Iterator[None]:
        """In the block, `listener` is called, on any thread, when the stream grows."""
        self._listeners[token := object()] = (stream, listener)
        try:
            yield
        finally:
            del self._listeners[token]

    def query(self, sql: str, *values: object) -> list[Any]:
        with self._read_lock, self._explaining():
            return self._reader.execute(sql, values).fetchall()

    def streams(self) -> list[str]:
        return [name for (name,) in self.query("SELECT name FROM streams")]

    def extent(self, stream: str) -> Extent:
        rows = self.query("SELECT first, next, bytes FROM streams WHERE name = ?", stream)
        return Extent(*rows[0]) if rows else Extent()

    def read(self, stream: str, offset: int, limit: int) -> Slice:
        """From `offset` or, if that is gone, the oldest record. It stops short after about `PAGE_BYTES`."""
        sql = "SELECT first, next, lines FROM batches WHERE stream = ? AND next > ? ORDER BY next"
        parts: list[bytes] = []
        start, end, size = offset, offset, 0
        with (
            self._read_lock,
            self._explaining(),
            closing(self._reader.execute(sql, (stream, offset))) as rows,
        ):
            for first, after, lines in rows:
                start = start if parts else max(offset, first)
                end = min(after, start + limit)
                if first < start or end < after:
                    lines = b"\n".join(lines.split(b"\n", end - first)[max(start - first, 0) : end - first])
                parts.append(lines)
                size += len(lines)
                if end == start + limit or size >= PAGE_BYTES:
                    break
        return Slice(start, end, b"\n".join(parts))

    def append(self, db: sqlite3.Connection, stream: str, lines: bytes, count: int) -> None:
        row = db.execute("SELECT first, next, bytes FROM streams WHERE name = ?", (stream,)).fetchone()
        first, offset, size = row or (0, 0, 0)
        db.execute(
            "INSERT OR REPLACE INTO streams VALUES (?, ?, ?, ?)", (stream, first, offset + count, size)
        )
        if (excess := size + len(lines) - self.limits.max_bytes) > 0:
            freed = self._drop(db, stream, 0, excess)
            if freed < min(excess, size):
                raise StreamFullError(f"the stream {stream} is full of records that a pipeline has not read")
        db.execute("UPDATE streams SET bytes = bytes + ? WHERE name = ?", (len(lines), stream))
        batch = (stream, offset, offset + count, time.time(), lines)
        db.execute("INSERT INTO batches VALUES (?, ?, ?, ?, ?)", batch)
        self._grown.add(stream)

    def is_repeat(self, db: sqlite3.Connection, stream: str, key: str | None, lines: bytes) -> bool:
        """Whether these records came with this idempotency key before. If not, the key is now taken."""
        if key is None:
            return False
        digest = hashlib.sha256(lines).digest()
        known = db.execute("SELECT digest FROM keys WHERE stream = ? AND key = ?", (stream, key)).fetchone()
        if known is None:
            db.execute("INSERT INTO keys VALUES (?, ?, ?, ?)", (stream, key, digest, time.time()))
        elif known[0] != digest:
            raise KeyReusedError(f"the Idempotency-Key {key!r} was used before, for other records")
        return known is not None

    def expire(self, now: float) -> None:
        """Drops what is older than the retention. Bad records stay: nothing else has them."""
        oldest = now - seconds(self.limits.retention)
        for stream in self.streams():
            while not stream.endswith(REJECTS_ENDING):
                with self.writing() as db:
                    if not self._drop(db, stream, oldest, 0):
                        break
        with self.writing() as db:
            db.execute("DELETE FROM keys WHERE time < ?", (oldest,))

    def _drop(self, db: sqlite3.Connection, stream: str, oldest: float, wanted: int) -> int:
        """Frees `wanted` bytes and what is before `oldest`, as far as every reader is past it."""
        sql = """SELECT next, time, length(lines) FROM batches WHERE stream = ?1 AND next <= coalesce(
            (SELECT min(next) FROM positions WHERE source = ?1 AND holds), 1 << 62) ORDER BY next"""
        first, freed = 0, 0
        with closing(db.execute(sql, (stream,))) as rows:
            for dropped, (after, stored, size) in enumerate(rows):
                if freed >= wanted and (stored >= oldest or dropped >= _DROPPED_AT_ONCE):
                    break
                first, freed = after, freed + size
        if freed:
            db.execute("DELETE FROM batches WHERE stream = ? AND next <= ?", (stream, first))
            db.execute(
                "UPDATE streams SET first = ?, bytes = bytes - ? WHERE name = ?", (first, freed, stream)
            )
        return freed

    def _prepare(self) -> None:
        (version,) = self._writer.execute("PRAGMA user_version").fetchone()
        if version > FORMAT_VERSION:
            self._writer.close()
            raise RunError(f"{self.path} has format version {version}, which needs a newer refold")
        self._writer.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;"
            "PRAGMA secure_delete = OFF"
        )
        if upgrades := "".join(_UPGRADES[version:]):
            self._writer.executescript(f"BEGIN; {upgrades} PRAGMA user_version = {FORMAT_VERSION}; COMMIT")

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise RunError(f"cannot use the log {self.path}: {error}") from error
