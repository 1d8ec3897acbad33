"""The command's shortcuts to a quick start. It gives up those that could change what its user's code does."""

import atexit
import gc
import sys
import threading
from collections import defaultdict
from contextlib import suppress
from importlib.util import find_spec
from types import ModuleType

from avpath.hooks import before_loading_plugin

_is_pandas_hidden = False
_has_users_code = False


class _Refusal:
    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == "pandas":
            raise ImportError


def hide_pandas() -> None:
    """pyarrow imports pandas, if installed, to build its first array. That is a quarter of a small run."""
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


def skip_arrow_docstrings() -> None:
    """pyarrow.compute parses docstrings to word its functions' own, which is half of importing it."""
    parser = ModuleType("pyarrow.vendored.docscrape")
    vars(parser)["NumpyDocString"] = lambda _: defaultdict(list)
    sys.modules.setdefault(parser.__name__, parser)


def spare_the_collector() -> None:
    """What start-up makes lives to the end. Looking for garbage among it takes a fifth of a small run."""

    def resume() -> None:
        gc.freeze()
        gc.enable()

    def end() -> None:
        if _has_users_code:
            gc.unfreeze()
            gc.collect()  # it orders a file that was left open before its buffer, so that it is flushed
        else:
            gc.freeze()

    gc.disable()
    started_up = threading.Timer(1.0, resume)
    started_up.daemon = True
    started_up.start()
    atexit.register(end)


def expect_users_code() -> None:
    global _has_users_code
    _has_users_code = True
    if _is_pandas_hidden:
        import pyarrow as pa

        with suppress(ImportError):
            pa.array([]).to_pandas()  # pyarrow looks again when it cannot do without


before_loading_plugin.append(expect_users_code)
