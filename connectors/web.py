"""HTTP requests whose failures are `OSError`s, and whose errors and logs show no URL's secrets."""

import errno
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

import requests
import urllib3

from .remote import connection_failed

TEMPORARY_STATUSES = {408, 429, 500, 502, 503, 504}

_URL_SECRETS = re.compile(r"(?<=\S)\?\S+|(?<=://)[^/\s]*@")
_BROKEN_CONNECTION = (
    requests.ConnectionError,
    requests.Timeout,
    requests.exceptions.ChunkedEncodingError,
    urllib3.exceptions.HTTPError,
)


def without_secrets(text: str) -> str:
    """`text` without the query, user and password of any URL in it."""
    return _URL_SECRETS.sub("", text)


def _clean_log(record: logging.LogRecord) -> bool:
    record.msg, record.args = without_secrets(record.getMessage()), None
    return True


# These log the whole URL of a request or a redirect, which is where tokens and signatures travel.
for _name in ("urllib3.connectionpool", "urllib3.connection"):
    logging.getLogger(_name).addFilter(_clean_log)


@contextmanager
def as_os_errors(url: str) -> Iterator[None]:
    """Rewords what requests raises. A failure that may pass becomes a ConnectionError."""
    try:
        yield
    except requests.exceptions.SSLError as error:
        hint = "; if a private authority signed it, set ca_file" if "CERTIFICATE" in str(error) else ""
        raise OSError(errno.EPROTO, f"TLS failed: {_first_cause(error)}{hint}", url) from None
    except _BROKEN_CONNECTION as error:
        request = getattr(error, "request", None)
        host = urlsplit(request.url).netloc if request else "the server"
        cause = f"the connection to {host.rpartition('@')[2]} failed: {_first_cause(error)}"
        raise connection_failed(cause, url) from None
    except requests.RequestException as error:
        raise OSError(errno.EIO, _first_cause(error), url) from None


def _first_cause(error: BaseException) -> str:
    while earlier := error.__cause__ or error.__context__:
        if isinstance(error, OSError) and error.strerror:
            break
        error = earlier
    return without_secrets(getattr(error, "strerror", None) or str(error))
