"""Files on the web, as sources."""

import errno
import hashlib
import threading
from typing import TYPE_CHECKING, BinaryIO, NoReturn

from pydantic import ByteSize, Field

from refold.plugins.component import Secret
from refold.plugins.connector import Connector, Entry

from .remote import CaFile, Retries, Timeout, open_ranges, retrying

if TYPE_CHECKING:
    from .download import Download

_REMEMBERED = 256

# The version of each file that `stat` last saw, so that all its splits are read from that one.
_downloads: dict[tuple["Http", str], "Download"] = {}
_downloads_lock = threading.Lock()


class Http(Connector):
    """A file at an `http://` or `https://` URL. It can only be read."""

    token: Secret | None = Field(default=None, description="A bearer token, as `${env:NAME}`.")
    ca_file: CaFile = None
    max_download: ByteSize = Field(
        default=ByteSize(16 << 30), description="The most to keep on disk from a server without ranges."
    )
    timeout: Timeout = 60
    retries: Retries = 2

    def url(self, path: str) -> str:
        return f"{self.scheme}://{self.authority.rpartition('@')[2]}{path.partition('?')[0]}"

    def canonical(self, path: str) -> str:
        query = path.partition("?")[2]
        return self.url(path) + (f"?{hashlib.sha256(query.encode()).hexdigest()}" if query else "")

    def stat(self, path: str) -> Entry | None:
        try:
            download = self._look_up(path)
        except FileNotFoundError:
            return None
        return Entry(path, False, download.size, download.modified)

    def read(self, path: str, start: int = 0) -> BinaryIO:
        download = _downloads.get((self, path)) or self._look_up(path)
        return open_ranges(
            download.fetch, self.url(path), size=download.size, start=start, retries=self.retries
        )

    def entries(self, folder: str) -> list[Entry]:
        raise OSError(errno.ENOTSUP, "a web server's folders cannot be listed", self.url(folder))

    def create(self, path: str) -> BinaryIO:
        self._refuse_change(path)

    def rename(self, source: str, target: str, *, overwrite: bool) -> None:
        self._refuse_change(target)

    def delete(self, path: str) -> None:
        self._refuse_change(path)

    def _refuse_change(self, path: str) -> NoReturn:
        raise OSError(errno.EROFS, "an HTTP URL can only be read", self.url(path))

    def _look_up(self, path: str) -> "Download":
        from .download import Download

        download = retrying(self.retries, lambda: Download(self, path))
        with _downloads_lock:
            _downloads.pop((self, path), None)
            _downloads[self, path] = download
            if len(_downloads) > _REMEMBERED:
                del _downloads[next(iter(_downloads))]
        return download
