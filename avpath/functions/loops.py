"""Loops that Arrow has no kernel for: plain Python, compiled by numba once there is enough work.

A loop takes contiguous numpy arrays and numbers, writes its results into arrays, and checks its own bounds.
It keeps its integers within 64 bits, so that it means the same compiled or not.
"""

from collections.abc import Callable
from threading import Lock
from types import FunctionType
from typing import Any

import numpy as np

# Interpreting a loop over this many elements takes about as long as importing numba.
_PATIENCE = 400_000
_compiling = Lock()
_helpers_known_to_numba: set[FunctionType] = set()


class Loop:
    """A decorator. The length of the first argument measures the work of a call."""

    def __init__(self, function: Callable[..., None]) -> None:
        self._function = function
        self._compiled: Callable[..., None] | None = None
        self._work = 0

    def __call__(self, *arguments: Any) -> None:
        self._work += len(arguments[0])
        if self._work > _PATIENCE:
            self.compiled(*arguments)
        else:  # a memoryview gives Python's own numbers, which are quicker than numpy's and do not wrap
            self._function(*(each.data if isinstance(each, np.ndarray) else each for each in arguments))

    def compiled(self, first: np.ndarray[Any, Any], *others: Any) -> None:
        with _compiling:
            if self._compiled is None:
                from avpath.kernels import kernel

                _introduce_helpers(self._function)
                self._compiled = kernel(self._function)
        self._compiled(_read_only(first), *others)


def _introduce_helpers(function: Callable[..., Any]) -> None:
    """Lets numba compile the plain functions that `function` calls."""
    from numba.extending import register_jitable

    for name in function.__code__.co_names:
        helper = function.__globals__.get(name)
        if isinstance(helper, FunctionType) and helper not in _helpers_known_to_numba:
            _helpers_known_to_numba.add(helper)
            register_jitable(forceinline=True, error_model="numpy", _nrt=False)(helper)
            _introduce_helpers(helper)


def _read_only(array: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    """numba would otherwise compile once for writable input and once more for Arrow's read-only buffers."""
    view = array.view()
    view.flags.writeable = False
    return view
