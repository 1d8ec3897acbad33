"""pyarrow imports pandas, where it is installed, to build its first array. That takes a quarter second.

refold uses no pandas. So the command tells pyarrow that there is none, until users' own code is loaded.
"""

import sys
from contextlib import suppress
from importlib.util import find_spec

_is_hidden = False


class _Refusal:
    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == "pandas":
            raise ImportError


def hide_pandas() -> None:
    global _is_hidden
    if "pandas" in sys.modules or not find_spec("pandas"):
        return
    import pyarrow as pa

    sys.meta_path.insert(0, refusal := _Refusal())
    try:
        pa.array([])
    finally:
        sys.meta_path.remove(refusal)
    _is_hidden = True


def reveal_pandas() -> None:
    if _is_hidden:
        import pyarrow as pa

        with suppress(ImportError):
            pa.array([]).to_pandas()  # pyarrow looks again when it cannot do without
