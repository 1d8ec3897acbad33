"""The machine's own file system."""

import errno
import fcntl
import io
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, BinaryIO

from refold.plugins.connector import Connector, Entry

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

_UNSUPPORTED = {errno.EPERM, errno.EINVAL, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOTTY}
_WRITE_BACK_BYTES = 4 << 20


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
        _make_folder(os.path.dirname(path))
        return io.BufferedWriter(_DurableFile(path, "x"))

    def rename(self, source: str, target: str, *, overwrite: bool) -> None:
        _make_folder(os.path.dirname(target))
        if overwrite:
            _inherit_access(source, target)
            os.replace(source, target)
        else:
            _rename_to_free_name(source, target)
        _sync_folder(os.path.dirname(target))

    def delete(self, path: str) -> None:
        with suppress(FileNotFoundError):
            (os.rmdir if stat.S_ISDIR(os.lstat(path).st_mode) else os.unlink)(path)


def _inherit_access(source: str, target: str) -> None:
    """Gives `source` the owner and permissions of the file that it is about to replace."""
    try:
        old = os.stat(target)
    except FileNotFoundError:
        return
    if not stat.S_ISREG(old.st_mode):
        number = errno.EISDIR if stat.S_ISDIR(old.st_mode) else errno.EINVAL
        raise OSError(number, "a folder, device or pipe cannot be replaced by a file", target)
    with _where_supported():
        os.chown(source, -1, old.st_gid)
        os.chown(source, old.st_uid, -1)  # only root may, so the group goes first
    with _where_supported():
        os.chmod(source, old.st_mode & 0o777)


def _rename_to_free_name(source: str, target: str) -> None:
    with _where_supported():
        os.link(source, target)  # unlike a rename, this fails if the target exists
        os.unlink(source)
        return
    # FAT and many network shares have no hard links. A lock on the folder keeps other runs out.
    with _opened(os.path.dirname(target)) as folder:
        fcntl.flock(folder, fcntl.LOCK_EX)
        if os.path.lexists(target):
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), target)
        os.rename(source, target)


def _make_folder(path: str) -> None:
    if path and not os.path.exists(path):
        _make_folder(os.path.dirname(path))
        os.makedirs(path, exist_ok=True)
        _sync_folder(os.path.dirname(path))


def _sync_folder(path: str) -> None:
    # A drop box can be written to but not opened.
    with suppress(PermissionError), _where_supported(), _opened(path) as folder:
        _sync(folder)


def _sync(descriptor: int) -> None:
    if hasattr(fcntl, "F_FULLFSYNC"):  # on macOS, fsync leaves the bytes in the drive's cache
        with _where_supported():
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
    os.fsync(descriptor)


@contextmanager
def _opened(folder: str) -> Iterator[int]:
    descriptor = os.open(folder or ".", os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def _where_supported() -> Iterator[None]:
    """Leaves the block if the file system does not offer what it asks for."""
    try:
        yield
    except OSError as error:
        if error.errno not in _UNSUPPORTED:
            raise


class _DurableFile(io.FileIO):
    _unflushed = 0

    def write(self, data: "ReadableBuffer") -> int:
        written = super().write(data)
        self._unflushed += written
        if self._unflushed >= _WRITE_BACK_BYTES and hasattr(os, "posix_fadvise"):
            # Linux starts writing the new pages out, which leaves little for the last fsync. It frees those
            # that are written, so that the same few serve the whole file.
            os.posix_fadvise(self.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            self._unflushed = 0
        return written

    def close(self) -> None:
        try:
            if not self.closed:
                _sync(self.fileno())
        finally:
            super().close()
