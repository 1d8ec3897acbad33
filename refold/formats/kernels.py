"""How the fast lanes are compiled. Importing this module imports numba, so small jobs must not.

Compiled code does no reference counting and therefore cannot allocate: the caller passes in every array.
"""

import sys
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar, cast

import numba
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., object])

_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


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


def kernel(function: Function) -> Function:
    """Compile `function` on its first call, to run without the GIL.

    The machine code is kept beside the source or, in a read-only install, in the user's cache folder.
    It is compiled again when the file that holds `function` changes.
    """
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    with suppress(RuntimeError):  # no folder can be written to
        compiled.enable_caching()
    _notice.kernels.add(compiled)
    return cast(Function, compiled)


def inline(function: Function) -> Function:
    """A small helper that is compiled into each kernel that calls it. Python cannot call it."""
    return cast(Function, numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function))
