"""A connector that talks to a server: its shared settings, and how long it waits for one that fails."""

import errno
import re
import time
from collections.abc import Callable
from typing import Annotated, Self, TypeVar

from pydantic import ByteSize, Field, model_validator

from refold.base.threads import pause
from refold.plugins.component import Secret
from refold.plugins.connector import Connector

Retries = Annotated[int, Field(ge=0, le=20, description="How often a request that failed is tried again.")]

CONNECT_SECONDS = 2
TEMPORARY_STATUSES = {408, 429, 500, 502, 503, 504}
_FIRST_PAUSE = 0.35  # it doubles, so five retries last 11 s
_LONGEST_PAUSE = 15.0
_RETRIES_OF_A_STRANGER = 5  # an address that has never answered is more likely wrong than down
_GRACE_SECONDS = 5.0
_SECRET_HEADER = re.compile(r"authorization|cookie|secret|password|token$|api.?key$", re.IGNORECASE)

_Result = TypeVar("_Result")

_answered: set["Service"] = set()
_given_up: dict["Service", float] = {}


class BusyError(ConnectionError):
    """The server is there, and says that it cannot serve now."""

    pause = 0.0  # the seconds that it asks for


class StrangerError(ConnectionError):
    """The server sent the request on to an address that does not answer."""


def busy(cause: str, url: str, retry_after: str | None = None) -> BusyError:
    """`retry_after` is the header of that name: seconds, or a date."""
    from email.utils import mktime_tz, parsedate_tz

    error, asked = BusyError(errno.EAGAIN, cause, url), (retry_after or "").strip()
    if asked.replace(".", "", 1).isdecimal():
        error.pause = float(asked)
    elif date := parsedate_tz(asked):
        error.pause = mktime_tz(date) - time.time()
    return error


def connection_failed(cause: str, url: str) -> ConnectionError:
    return ConnectionError(errno.ECONNABORTED, cause, url)


def tls_failed(error: BaseException, cause: str, url: str) -> OSError:
    from ssl import SSLCertVerificationError

    while error.__context__ and not isinstance(error, SSLCertVerificationError):
        error = error.__context__
    if isinstance(error, SSLCertVerificationError):
        cause += "; if a private authority signed it, set ca_file"
    return OSError(errno.EPROTO, cause, url)


class Service(Connector):
    ca_file: str | None = Field(default=None, description="A PEM file of the authorities to trust for TLS.")
    timeout: float = Field(
        default=60, gt=0, le=86400, description="Seconds to wait for the server's next bytes."
    )
    retries: Retries = 5
    max_wait: float = Field(
        default=300, gt=0, le=86400, description="Seconds after which a request is not tried again."
    )

    def retrying(self, attempt: Callable[[], _Result]) -> _Result:
        """The result of `attempt`, which is repeated after a pause if it raises a ConnectionError."""
        began, failures = time.monotonic(), 0
        # A run that has given up on a server cleans up next, and must not wait as long for each step of that.
        spent = self in _given_up and began < _given_up[self] + _GRACE_SECONDS
        while True:
            try:
                result = attempt()
            except ConnectionError as error:
                if spent:
                    raise
                try:
                    if not pause(self._next_pause(error, failures, time.monotonic() - began)):
                        raise
                except (ConnectionError, KeyboardInterrupt):
                    _given_up[self] = time.monotonic()
                    raise
                failures += 1
            else:
                _answered.add(self)
                return result

    def _next_pause(self, error: ConnectionError, failures: int, waited: float) -> float:
        """Raises the error if there is to be no further attempt."""
        seconds = min(_FIRST_PAUSE * 2.0**failures, _LONGEST_PAUSE)
        if isinstance(error, BusyError):
            _answered.add(self)
            seconds = max(seconds, error.pause)
            if error.pause > self.max_wait:
                error.strerror = (
                    f"{error.strerror}; the server asks for a pause of {error.pause:.0f} s, "
                    f"and the connection's max_wait is {self.max_wait:g}"
                )
        is_stranger = self not in _answered or isinstance(error, StrangerError)
        is_default = "retries" not in self.model_fields_set
        retries = _RETRIES_OF_A_STRANGER if is_stranger and is_default else self.retries
        if failures >= retries or waited + seconds > self.max_wait:
            raise error
        return seconds


class WebService(Service):
    """The settings of a download."""

    token: Secret | None = Field(default=None, description="A bearer token, as `${env:NAME}`.")
    user: str | None = Field(default=None, description="The name for a basic sign-in.")
    password: Secret | None = Field(default=None, description="Its password, as `${env:NAME}`.")
    headers: dict[str, str] = Field(default={}, description="Sent with each request. A key is `${env:NAME}`.")
    requests_per_second: float | None = Field(
        default=None, gt=0, description="The most to send. By default there is no limit."
    )
    max_download: ByteSize = Field(
        default=ByteSize(16 << 30), description="The most to keep on disk of one file, or of all its pages."
    )

    @model_validator(mode="after")
    def _one_sign_in(self) -> Self:
        if self.password and not self.user:
            raise ValueError("`password` needs a `user`")
        if self.token and self.user:
            raise ValueError("sign in with either `token` or `user`")
        for name, value in self.headers.items():
            if not re.fullmatch(r"[\w-]+", name, re.ASCII):
                raise ValueError("the name of a header has letters, digits and `-`")
            if _SECRET_HEADER.search(name) and "${env:" not in value:
                raise ValueError(f"the header {name} holds a secret, which is written as ${{env:NAME}}")
        return self
