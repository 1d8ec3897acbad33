import errno
import io
import os
import sqlite3
import time
from collections.abc import Callable
from contextlib import closing
from typing import Any, BinaryIO

from pydantic import Field

from refold.plugins.connector import Connector, Entry

_TABLE = "CREATE TABLE IF NOT EXISTS files (path TEXT PRIMARY KEY, content BLOB, modified REAL)"
_LISTING = "SELECT path, length(content), modified FROM files WHERE "


class Shelf(Connector):
    """Small files in one SQLite database: `shelf://CONNECTION/path`. A folder exists while it has files."""

    database: str = Field(description="The SQLite file.")

    def stat(self, path: str) -> Entry | None:
        for _, size, modified in self._query(_LISTING + "path = ?", path):
            return Entry(path, False, size, modified)
        return Entry(path, True, 0, 0) if path == "/" or self._below(path) else None

    def entries(self, folder: str) -> list[Entry]:
        if not (entry := self.stat(folder)) or not entry.is_folder:
            raise self._error(errno.ENOTDIR if entry else errno.ENOENT, folder)
        prefix, found = folder.rstrip("/") + "/", {}
        for path, size, modified in self._below(folder):
            name, slash, _ = path.removeprefix(prefix).partition("/")
            found[name] = Entry(prefix + name, bool(slash), 0 if slash else size, modified)
        return list(found.values())

    def read(self, path: str, start: int = 0) -> BinaryIO:
        for (content,) in self._query("SELECT content FROM files WHERE path = ?", path):
            stream = io.BytesIO(content)
            stream.seek(start)
            return stream
        raise self._error(errno.EISDIR if self.stat(path) else errno.ENOENT, path)

    def create(self, path: str) -> BinaryIO:
        if self._below(path):
            raise self._error(errno.EEXIST, path)
        self._query("INSERT INTO files VALUES (?, x'', ?)", path, time.time())
        update = "UPDATE files SET content = ?, modified = ? WHERE path = ?"
        return _SavedOnClose(lambda content: self._query(update, content, time.time(), path))

    def rename(self, source: str, target: str, *, overwrite: bool) -> None:
        if self._below(target):
            raise self._error(errno.EISDIR if overwrite else errno.EEXIST, target)
        update = f"UPDATE OR {'REPLACE' if overwrite else 'ABORT'} files SET path = ? WHERE path = ?"
        if not self._query(update + " RETURNING path", target, source):
            raise self._error(errno.ENOENT, source)

    def delete(self, path: str) -> None:
        if self._below(path):
            raise self._error(errno.ENOTEMPTY, path)
        self._query("DELETE FROM files WHERE path = ?", path)

    def _below(self, folder: str) -> list[Any]:
        return self._query(_LISTING + "instr(path, ?) = 1", folder.rstrip("/") + "/")

    def _query(self, statement: str, *values: object) -> list[Any]:
        """Each call has a connection of its own, so the connector serves any thread and can be pickled."""
        try:
            with closing(sqlite3.connect(self.database, timeout=60, isolation_level=None)) as database:
                database.execute(_TABLE)
                return database.execute(statement, values).fetchall()
        except sqlite3.IntegrityError:
            raise self._error(errno.EEXIST, str(values[0])) from None
        except sqlite3.Error as error:
            raise OSError(errno.EIO, str(error), self.database) from error

    def _error(self, number: int, path: str) -> OSError:
        return OSError(number, os.strerror(number), self.url(path))  # Python picks the subclass


class _SavedOnClose(io.BytesIO):
    def __init__(self, save: Callable[[bytes], object]) -> None:
        super().__init__()
        self._save = save

    def close(self) -> None:
        if not self.closed:
            content = self.getvalue()
            super().close()
            self._save(content)
