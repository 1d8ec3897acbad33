"""Apache Hadoop's file system, over WebHDFS."""

import errno
import getpass
import os
import posixpath
import re
from collections.abc import Generator
from contextlib import suppress
from typing import TYPE_CHECKING, Any, BinaryIO, Self

from pydantic import Field, field_validator, model_validator

from refold.plugins.component import Secret, reveal
from refold.plugins.connector import Connector, Entry

from .remote import PIECE_BYTES, CaFile, Retries, Timeout, changed_while_read, open_ranges, retrying
from .upload import open_upload

if TYPE_CHECKING:
    from requests import Response

    from .webhdfs import Client

_ADDRESS = re.compile(
    r"(?:(?P<protocol>https?)://)?(?P<host>[\w.-]+|\[[\w:]+\])(?::(?P<port>\d+))?(?P<base>/.*)?"
)
_RPC_PORTS = {"8020", "8022", "9000", "9820"}


class Hdfs(Connector):
    """HDFS: `webhdfs://host:9870/path`, `swebhdfs://` for TLS, or `hdfs://name/path` with a connection."""

    namenodes: tuple[str, ...] = Field(
        default=(), description="Each NameNode's `host:port` or `https://host:port`. Default: the URL's."
    )
    user: str | None = Field(default=None, description="Default: HADOOP_USER_NAME, else the login name.")
    token: Secret | None = Field(default=None, description="A delegation token, as `${env:NAME}`.")
    kerberos: bool = Field(default=False, description="Sign in with the ticket that `kinit` fetched.")
    ca_file: CaFile = None
    timeout: Timeout = 60
    retries: Retries = 2

    @field_validator("namenodes", mode="before")
    @classmethod
    def _one_or_several(cls, value: object) -> object:
        return re.findall(r"[^,;\s]+", value) if isinstance(value, str) else value

    @model_validator(mode="after")
    def _check(self) -> Self:
        if "@" in self.authority:
            raise ValueError("an HDFS URL holds no user or password; set `user` or `token` in a connection")
        if sum(map(bool, (self.user, self.token, self.kerberos))) > 1:
            raise ValueError("choose one of user, token and kerberos")
        for address in self.namenodes or [self.authority]:
            if "${env:" not in address:
                self._base_url(address)
        return self

    @model_validator(mode="after")
    def _check_port(self) -> Self:
        host, _, port = self.authority.partition(":")
        if not self.namenodes and self.scheme == "hdfs" and (not port or port in _RPC_PORTS):
            problem = (
                f"{port} is a NameNode's RPC port" if port else f"no connection is named {self.authority!r}"
            )
            raise ValueError(
                f"{problem}. refold speaks WebHDFS: give the NameNode's HTTP port, as in "
                f"hdfs://{host}:9870/, or set a connection's `namenodes`"
            )
        listed = not self.namenodes or any(self.authority in a or "${env:" in a for a in self.namenodes)
        if port and port not in _RPC_PORTS and not listed:
            raise ValueError(f"the URL names {self.authority}, which is not among the connection's namenodes")
        return self

    def canonical(self, path: str) -> str:
        return min(self._base_urls()) + posixpath.normpath(path or "/")

    def stat(self, path: str) -> Entry | None:
        try:
            return _entry(path, self._status(path))
        except (FileNotFoundError, NotADirectoryError):
            return None

    def entries(self, folder: str) -> list[Entry]:
        statuses = self._json("_list_status", folder, "FileStatuses")["FileStatus"]
        if any(not status["pathSuffix"] for status in statuses):
            raise NotADirectoryError(errno.ENOTDIR, "this is a file, not a folder", self.url(folder))
        return [_entry(posixpath.join(folder, status["pathSuffix"]), status) for status in statuses]

    def read(self, path: str, start: int = 0) -> BinaryIO:
        from .web import as_os_errors

        url, status = self.url(path), self._status(path)
        if status["type"] == "DIRECTORY":
            raise IsADirectoryError(errno.EISDIR, "this is a folder, not a file", url)

        def fetch(start: int, end: int) -> Generator[bytes, None, None]:
            with self._call_once("_open", path, offset=start, length=end - start) as response:
                if self._status(path).get("fileId") != status.get("fileId"):
                    raise changed_while_read(url)
                with as_os_errors(url):
                    yield from response.iter_content(PIECE_BYTES)

        return open_ranges(fetch, url, size=status["length"], start=start, retries=self.retries)

    def create(self, path: str) -> BinaryIO:
        def data_node(overwrite: bool) -> str:
            return self._call("_create", path, overwrite=overwrite).headers.get("location", "")

        # A streamed upload hears of a taken name or a missing right only later, so claim the name first.
        client, url, claim = self._client(), self.url(path), data_node(overwrite=False)
        retrying(self.retries, lambda: client.upload(claim, url, b""))
        return open_upload(lambda pieces: client.upload(data_node(overwrite=True), url, pieces))

    def rename(self, source: str, target: str, *, overwrite: bool) -> None:
        moved = self._status(source).get("fileId")
        if self.stat(posixpath.dirname(target)) is None:
            self._call("_mkdirs", posixpath.dirname(target))
        elif overwrite:
            self._inherit_access(source, target)
        try:
            options = "OVERWRITE" if overwrite else "NONE"
            self._call("_rename", source, destination=target, renameoptions=options)
        except FileNotFoundError:
            # If the answer to a rename is lost, the next attempt finds the source gone.
            if moved is None or self._status(target).get("fileId") != moved:
                raise

    def delete(self, path: str) -> None:
        with suppress(FileNotFoundError):
            self._call("_delete", path, recursive=False)

    def _inherit_access(self, source: str, target: str) -> None:
        with suppress(FileNotFoundError, PermissionError):  # only a member may give a file to a group
            old = self._status(target)
            if old["type"] == "FILE":
                self._call("_set_permission", source, permission=old["permission"])
                self._call("_set_owner", source, group=old["group"])

    def _status(self, path: str) -> dict[str, Any]:
        return self._json("_get_file_status", path, "FileStatus")

    def _json(self, operation: str, path: str, key: str) -> dict[str, Any]:
        response = self._call(operation, path)
        try:
            return dict(response.json()[key])
        except (ValueError, LookupError, TypeError):
            raise OSError(
                errno.EPROTO, "the server does not answer as WebHDFS does", self.url(path)
            ) from None

    def _call(self, operation: str, path: str, **parameters: object) -> "Response":
        return retrying(self.retries, lambda: self._call_once(operation, path, **parameters))

    def _call_once(self, operation: str, path: str, **parameters: object) -> "Response":
        if not (self.token or self.kerberos):
            user = reveal(self.user or "") or os.environ.get("HADOOP_USER_NAME") or getpass.getuser()
            parameters["user.name"] = user
        return self._client().call(operation, posixpath.normpath(path or "/"), self.url(path), **parameters)

    def _client(self) -> "Client":
        from .webhdfs import connect

        token, ca_file = (setting and reveal(setting) for setting in (self.token, self.ca_file))
        return connect(";".join(self._base_urls()), token, self.kerberos, ca_file, self.timeout)

    def _base_urls(self) -> list[str]:
        return [self._base_url(reveal(address)) for address in self.namenodes or [self.authority]]

    def _base_url(self, address: str) -> str:
        parts = _ADDRESS.fullmatch(address)
        if not parts:
            raise ValueError("a NameNode is given as host:port, in the URL or in a connection's `namenodes`")
        protocol = parts["protocol"] or ("https" if self.scheme == "swebhdfs" else "http")
        if self.scheme == "swebhdfs" and protocol == "http":
            raise ValueError("swebhdfs:// asks for TLS, but a NameNode is given as http://")
        port = parts["port"] or {"http": 9870, "https": 9871}[protocol]
        return f"{protocol}://{parts['host'].lower()}:{port}{parts['base'] or ''}"


def _entry(path: str, status: dict[str, Any]) -> Entry:
    return Entry(path, status["type"] == "DIRECTORY", status["length"], status["modificationTime"] / 1000)
