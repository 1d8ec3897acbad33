"""The WebHDFS protocol: the `hdfs` package's client, with bounded retries and errors as `OSError`s."""

import errno
import io
import queue
import re
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import hdfs
import requests

from refold.errors import RunError

from .remote import CONNECT_SECONDS, PIECE_BYTES, connection_failed
from .web import TEMPORARY_STATUSES, as_os_errors, without_secrets

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

_TRY_ELSEWHERE = {"StandbyException", "RetriableException"}
_ERROR_NUMBERS = {
    "AccessControlException": errno.EACCES,
    "AlreadyBeingCreatedException": errno.EEXIST,
    "AuthorizationException": errno.EACCES,
    "DSQuotaExceededException": errno.EDQUOT,
    "FileAlreadyExistsException": errno.EEXIST,
    "FileNotFoundException": errno.ENOENT,
    "InvalidToken": errno.EACCES,
    "NSQuotaExceededException": errno.EDQUOT,
    "ParentNotDirectoryException": errno.ENOTDIR,
    "PathIsNotEmptyDirectoryException": errno.ENOTEMPTY,
    "SafeModeException": errno.EROFS,
    "SecurityException": errno.EACCES,
}


class _Refusal(Exception):
    """The server's answer, as an error number and a cause."""


class Client(hdfs.Client):  # type: ignore[misc]
    """Tries the NameNodes in turn, and stays with the one that answers."""

    def __init__(self, urls: str, token: str | None, kerberos: bool, ca_file: str | None, timeout: float):
        super().__init__(urls, timeout=(min(CONNECT_SECONDS, timeout), timeout))
        self._token = token
        self._verify = ca_file or True
        if kerberos:
            self._session.auth = _negotiation()

    def resolve(self, hdfs_path: str) -> str:
        return hdfs_path  # the base class would expand a file named #LATEST

    def call(self, operation: str, path: str, url: str, **parameters: object) -> requests.Response:
        """`operation` names a raw endpoint of the base class: its public methods lack options that we need."""
        with self._translated(url):
            response: requests.Response = getattr(self, operation)(path, delegation=self._token, **parameters)
        return response

    def upload(self, location: str, url: str, body: bytes | Iterator[bytes]) -> None:
        with self._translated(url):
            response = self._request("PUT", location, data=body, allow_redirects=False)
            if response.status_code != 201:
                raise _Refusal(errno.EIO, f"the DataNode answered with HTTP {response.status_code}")

    def _request(self, method: str, url: str, **options: Any) -> requests.Response:
        response: requests.Response = super()._request(method, url, verify=self._verify, **options)
        if response.ok:
            return response
        try:
            remote = response.json()["RemoteException"]
            kind, message = remote["exception"], remote["message"] or remote["exception"]
        except (ValueError, LookupError, TypeError):
            raise _foreign_answer(response) from None
        # A standby that is handed a token wraps its refusal in a SecurityException.
        if kind in _TRY_ELSEWHERE or "StandbyException" in message:
            raise requests.ConnectionError(message.splitlines()[0], request=response.request)
        raise _Refusal(_ERROR_NUMBERS.get(kind, errno.EIO), message.splitlines()[0])

    @contextmanager
    def _translated(self, url: str) -> Iterator[None]:
        try:
            with as_os_errors(url):
                yield
        except _Refusal as refusal:
            number, cause = refusal.args
            cause = re.sub(r"(?i)(token) \(.*\)", r"\1", without_secrets(cause))
            raise OSError(number, cause.replace(self._token, "***") if self._token else cause, url) from None


def _foreign_answer(response: requests.Response) -> Exception:
    """The error for an answer that is not WebHDFS's own. Its 404 does not mean that a file is missing."""
    status = f"HTTP {response.status_code}"
    if response.status_code in TEMPORARY_STATUSES:
        return requests.ConnectionError(status, request=response.request)
    if response.status_code in (401, 403):
        hint = "check the connection's user or token, or set `kerberos: true` and run kinit"
        return _Refusal(errno.EACCES, f"HDFS refused the credentials ({status}); {hint}")
    if "Hadoop IPC port" in response.text:
        return _Refusal(errno.EPROTO, "this is the NameNode's RPC port; use its HTTP port, usually 9870")
    return _Refusal(errno.EPROTO, f"the server does not answer as WebHDFS does ({status})")


def _negotiation() -> Callable[[requests.PreparedRequest], requests.PreparedRequest]:
    try:
        from requests_gssapi import HTTPSPNEGOAuth
    except ImportError:
        raise RunError("Kerberos needs refold's `kerberos` extra, which is not installed") from None
    return lambda request: HTTPSPNEGOAuth()(request)  # one each, as it keeps state and threads share it


connect = lru_cache(maxsize=32)(Client)


class Upload(io.RawIOBase):
    """Feeds what is written to `send`, which runs on a thread of its own and holds the writer to its pace."""

    def __init__(self, send: Callable[[Iterator[bytes]], None], url: str) -> None:
        self._url = url
        self._written = 0
        self._pieces: queue.Queue[bytes] = queue.Queue(maxsize=8)
        self._sent: Future[None] = Future()
        # The thread must not refer to this object, or an abandoned upload would never be collected.
        threading.Thread(target=_send, args=(send, self._pieces, self._sent), daemon=True).start()

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._written

    def write(self, data: "ReadableBuffer") -> int:
        piece = bytes(memoryview(data).cast("B")[:PIECE_BYTES])
        if piece:
            self._hand_over(piece)
            self._written += len(piece)
        return len(piece)

    def close(self) -> None:
        if not self.closed:
            super().close()
            self._hand_over(b"")
            self._sent.result()

    def _hand_over(self, piece: bytes) -> None:
        while not self._sent.done():
            with suppress(queue.Full):
                return self._pieces.put(piece, timeout=0.1)
        self._sent.result()
        raise connection_failed("the DataNode ended the upload early", self._url)


def _send(send: Callable[[Iterator[bytes]], None], pieces: queue.Queue[bytes], sent: Future[None]) -> None:
    try:
        send(iter(pieces.get, b""))
    except Exception as error:
        sent.set_exception(error)
    else:
        sent.set_result(None)
