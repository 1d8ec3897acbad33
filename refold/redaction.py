"""Hides the parts of a URL that may be secrets: what stands before its host, and its query."""

import re

HIDDEN = "***"

# A password may hold a slash, but digits and a slash after the colon are a port.
_USER = re.compile(r"(?<=://)(?:[^\s/:@]*:(?!\d+/)\S*|[^\s/?]+)@")
_WEB_QUERY = re.compile(r"""(https?://[^\s?#]*[?#])\S*[^\s,:;'")]""", re.IGNORECASE)
_OTHER_QUERY = re.compile(r"""(://[^\s?]*\?)\w+=\S*[^\s,:;'")]""")  # elsewhere a bare ? is a glob


def without_secrets(text: str) -> str:
    """`text` may be a URL, or a message that holds some."""
    text = _USER.sub(f"{HIDDEN}@", text)
    return _OTHER_QUERY.sub(rf"\1{HIDDEN}", _WEB_QUERY.sub(rf"\1{HIDDEN}", text))
