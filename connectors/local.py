"""The machine's own file system."""

import io
import os
import stat
from contextlib import suppress
from typing import BinaryIO

from refold.plugins.connector import Connector, Entry


class Local(Connector):
    """Files on this machine: a plain path, or `file:///path`."""

    def url(self, path: str) -> str:
        return path

    def canonical(self, path: str) -> str:
        return os.path.realpath(path)

    def stat(self, path: str) -> Entry | None:
        try:
            status = os.stat(path)
        except (FileNotFoundError, NotADirectoryError):
            return None
        return Entry(path, stat.S_ISDIR(status.st_mode), status.st_size, status.st_mtime)

    def entries(self, folder: str) -> list[Entry]:
        found = (self.stat(os.path.join(folder, name)) for name in os.listdir(folder))
        return [entry for entry in found if entry]

    def read(self, path: str, start: int = 0) -> BinaryIO:
        stream = open(path, "rb")  # noqa: SIM115
        stream.seek(start)
        return stream

    def create(self, path: str) -> BinaryIO:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        return io.BufferedWriter(_DurableFile(path, "x"))

    def rename(self, source: str, target: str, *, overwrite: bool) -> None:
        os.makedirs(os.path.dirname(target), exist_ok=True)
        if overwrite:
            os.replace(source, target)
        else:
            os.link(source, target)  # unlike a rename, this fails if the target exists
            os.unlink(source)

    def delete(self, path: str) -> None:
        with suppress(FileNotFoundError):
            (os.rmdir if os.path.isdir(path) else os.unlink)(path)


class _DurableFile(io.FileIO):
    def close(self) -> None:
        try:
            if not self.closed:
                os.fsync(self.fileno())
        finally:
            super().close()
