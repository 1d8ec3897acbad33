"""The WebHDFS protocol: the `hdfs` package's client, with errors as `OSError`s."""

import errno
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

import hdfs
import requests

from refold.errors import RunError

from .service import CONNECT_SECONDS, TEMPORARY_STATUSES, StrangerError, busy
from .web import as_os_errors, refusal, unreachable, without_secrets

_STANDBY = "StandbyException"
_NOT_NOW = {_STANDBY, "RetriableException", "SafeModeException"}
# Hadoop wraps a refusal, such as a standby's of a token, by writing its class into the message.
_WRAPPED_CLASS = re.compile(r"\b\w+Exception\b")
# What HttpFS passes on while it has no NameNode itself.
_GATEWAY_CUT_OFF = {"ConnectException", "ConnectTimeoutException", "EOFException", "SocketTimeoutException"}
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
        self._kerberos = kerberos
        self._call = threading.local()

    def resolve(self, hdfs_path: str) -> str:
        return hdfs_path  # the base class would expand a file named #LATEST

    def call(self, operation: str, path: str, url: str, **parameters: object) -> requests.Response:
        """`operation` is a raw endpoint of the base class, whose public methods lack options that we need."""
        with self._translated(url, operation):
            response: requests.Response = getattr(self, operation)(path, delegation=self._token, **parameters)
        return response

    def upload(self, location: str, url: str, body: bytes | Iterator[bytes]) -> None:
        with self._translated(url, "upload"):
            response = self._request("PUT", location, data=body, allow_redirects=False)
            if response.status_code != 201:
                raise _Refusal(errno.EIO, f"the DataNode answered with HTTP {response.status_code}")

    def _request(self, method: str, url: str, **options: Any) -> requests.Response:
        try:
            response: requests.Response = super()._request(method, url, verify=self._verify, **options)
        except requests.ConnectionError as error:
            if error.request and not str(error.request.url).startswith(tuple(self.urls)):
                self._call.most_telling = StrangerError(
                    errno.EHOSTUNREACH, unreachable(error), self._call.url
                )
            raise
        if response.status_code == 401 and self._kerberos and not options.get("data"):
            # The answer sets a cookie, which signs the next requests in.
            response = super()._request(method, url, verify=self._verify, auth=_negotiate, **options)
        if response.ok:
            return response
        try:
            remote = response.json()["RemoteException"]
            kind, message = remote["exception"], remote["message"] or remote["exception"]
        except (ValueError, LookupError, TypeError):
            raise self._foreign_answer(response) from None
        cause = message.splitlines()[0]
        is_wrapper = kind not in _ERROR_NUMBERS or kind in ("SecurityException", "InvalidToken")
        kinds = {kind, *(_WRAPPED_CLASS.findall(message) if is_wrapper else ())}
        # All that `_create` asks for is a DataNode. A standby that knows none says so before it says standby.
        lacks_datanode = kind == "IOException" and self._call.operation == "_create"
        if kinds & _NOT_NOW or kind in _GATEWAY_CUT_OFF or lacks_datanode:
            raise self._not_now(cause, response, from_standby=_STANDBY in kinds)
        raise _Refusal(_ERROR_NUMBERS.get(kind, errno.EIO), cause)

    def _not_now(self, cause: str, response: requests.Response, from_standby: bool = False) -> Exception:
        if not (from_standby and self._call.most_telling):
            pause = response.headers.get("Retry-After")
            self._call.most_telling = busy(self._without_token(cause), self._call.url, pause)
        return requests.ConnectionError()  # after which the base class asks the next NameNode

    def _foreign_answer(self, response: requests.Response) -> Exception:
        """The error for an answer that is not WebHDFS's own. Its 404 does not mean that a file is missing."""
        status = refusal(response, self._token)
        if response.status_code in TEMPORARY_STATUSES:
            return self._not_now(status, response)
        if response.status_code in (401, 403):
            hint = "check the connection's user or token, or set `kerberos: true` and run kinit"
            return _Refusal(errno.EACCES, f"HDFS refused the credentials ({status}); {hint}")
        hint = "use the NameNode's HTTP port, usually 9870, and not its RPC port"
        return _Refusal(errno.EPROTO, f"the server does not answer as WebHDFS does ({status}); {hint}")

    @contextmanager
    def _translated(self, url: str, operation: str) -> Iterator[None]:
        self._call.url, self._call.operation, self._call.most_telling = url, operation, None
        try:
            with as_os_errors(url):
                yield
        except ConnectionError as error:
            # The base class raises the last NameNode's error, though that one may be dead or a standby.
            raise self._call.most_telling or error from None
        except _Refusal as refused:
            number, cause = refused.args
            raise OSError(number, self._without_token(cause), url) from None

    def _without_token(self, cause: str) -> str:
        cause = re.sub(r"(?i)(token) \([^)]*\)", r"\1", without_secrets(cause))
        return cause.replace(self._token, "***") if self._token else cause


def _negotiate(request: requests.PreparedRequest) -> requests.PreparedRequest:
    """Adds a Kerberos ticket. The library's own hook would log it, and hide why there is none."""
    try:
        import requests_gssapi
    except ImportError:
        raise RunError("Kerberos needs refold's `kerberos` extra, which is not installed") from None
    host = urlsplit(request.url or "").hostname
    try:
        ticket = requests_gssapi.HTTPSPNEGOAuth().generate_request_header(None, host, is_preemptive=True)
    except requests_gssapi.exceptions.SPNEGOExchangeError as error:
        cause = str(error).rpartition("): ")[2]
        raise _Refusal(errno.EACCES, f"no Kerberos ticket for HTTP/{host}: {cause}; run kinit") from None
    request.headers["Authorization"] = ticket
    return request


connect = lru_cache(maxsize=32)(Client)
