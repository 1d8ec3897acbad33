"""How loops are compiled. Importing this module imports numba, so small jobs must not.

Compiled code does no reference counting and therefore cannot allocate: the caller passes in every array.
"""

import hashlib
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

from numba import types
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.registry import CPUDispatcher

Function = TypeVar("Function", bound=Callable[..., object])

_OPTIONS = {"nopython": True, "_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile `function` on its first call, to run without the GIL.

    The machine code is kept beside the source or, in a read-only install, in the user's cache folder.
    It is compiled again when any module in the folder of `function` changes.
    """
    compiled = CPUDispatcher(function, targetoptions={**_OPTIONS, "nogil": True})
    with suppress(RuntimeError):  # no folder can be written to
        compiled._cache = _Cache(function)
    _notice.kernels.add(compiled)
    return cast(Function, compiled)


def inline(function: Function) -> Function:
    """A small helper that is compiled into each kernel that calls it. Python cannot call it."""
    options = {**_OPTIONS, "no_cpython_wrapper": True, "forceinline": True}
    return cast(Function, _Helper(function, targetoptions=options))


def subroutine(function: Function) -> Function:
    """A helper for rare cases, which the compiler may keep out of the hot loop. Python cannot call it."""
    options = {**_OPTIONS, "no_cpython_wrapper": True, "forceinline": False}
    return cast(Function, _Helper(function, targetoptions=options))


class _CompileNotice(event.Listener):  # type: ignore[misc]
    """Explains the wait, once. numba sends the event under its compiler lock, and only on a cache miss."""

    def __init__(self) -> None:
        self.kernels: set[object] = set()
        self.shown = False

    def on_start(self, started: event.Event) -> None:
        if not self.shown and started.data["dispatcher"] in self.kernels:
            self.shown = True
            print("refold: compiling for this machine, which takes a few seconds once", file=sys.stderr)

    def on_end(self, ended: event.Event) -> None:
        pass


_notice = _CompileNotice()
event.register("numba:compile", _notice)


class _Helper(CPUDispatcher):  # type: ignore[misc]
    def get_call_template(self, args: Any, kws: Any) -> Any:
        """Compile once for all integer constants, where numba would compile for each."""
        return super().get_call_template(tuple(map(types.unliteral, args)), kws)


class _Cache(FunctionCache):  # type: ignore[misc]
    def __init__(self, function: Callable[..., object]) -> None:
        super().__init__(function)
        # numba watches only the kernel's own file, and would miss a change to a helper that it calls.
        self._cache_file._source_stamp = _fingerprint(Path(function.__code__.co_filename).parent)

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Unlike numba's own, this does not first import the whole compiler, which doubles the start-up."""
        with suppress(OSError):
            return self._load_overload(signature, context)
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(OSError):  # a full disk costs only the next run's time
            super().save_overload(signature, result)


@cache
def _fingerprint(folder: Path) -> str:
    sources = (
        path.read_bytes()
        for path in [Path(__file__), Path(__file__).with_name("machine.py"), *sorted(folder.glob("*.py"))]
    )
    return hashlib.sha256(b"".join(sources)).hexdigest()
