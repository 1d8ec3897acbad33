"""Two shortcuts that the command takes for as long as no code of its user's has been loaded."""

import atexit
import os
import sys
import threading
from contextlib import suppress
from importlib.util import find_spec

from avpath.hooks import before_loading_plugin

_is_pandas_hidden = False
_has_users_code = False


class _Refusal:
    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == "pandas":
            raise ImportError


def hide_pandas() -> None:
    """pyarrow imports pandas, where it is installed, to build its first array. That takes 0.25 s."""
    global _is_pandas_hidden
    if "pandas" in sys.modules or not find_spec("pandas"):
        return
    import pyarrow as pa

    sys.meta_path.insert(0, refusal := _Refusal())
    try:
        pa.array([])
    finally:
        sys.meta_path.remove(refusal)
    _is_pandas_hidden = True


def skip_teardown() -> None:
    """Ends the process with success. Freeing every object first takes 0.03 s, and none of ours needs it."""
    if _has_users_code or sum(not thread.daemon for thread in threading.enumerate()) > 1:
        return
    atexit._run_exitfuncs()
    with suppress(OSError):  # the usual way out then reports it
        for stream in filter(None, (sys.stdout, sys.stderr)):
            stream.flush()
        os._exit(0)


def expect_users_code() -> None:
    global _has_users_code
    _has_users_code = True
    if _is_pandas_hidden:
        import pyarrow as pa

        with suppress(ImportError):
            pa.array([]).to_pandas()  # pyarrow looks again when it cannot do without


before_loading_plugin.append(expect_users_code)
