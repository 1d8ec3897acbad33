"""From a kernel's Python to machine code. Only this module and `emitting` import numba."""

import re
from collections.abc import Callable
from functools import cache
from types import FunctionType
from typing import Any

from numba import from_dtype, types
from numba.core.registry import CPUDispatcher

from avpath.kernels import SUBROUTINES, Kind
from avpath.kernels.emitting import as_intrinsic
from avpath.kernels.machine import Operation

_OPTIONS = {
    "nopython": True,
    "_nrt": False,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "no_cpython_wrapper": True,
}
_OUTSIDE_CALL = re.compile(r"^declare .*?@(?!llvm\.)([\w.]+)", re.MULTILINE)


def machine_code(function: Callable[..., object], kinds: tuple[Kind, ...]) -> tuple[bytes, bytes]:
    """The function's symbol, and an object file that defines it."""
    signature = tuple(map(_numba_type, kinds))
    dispatcher = CPUDispatcher(_with_compiled_helpers(function), targetoptions=_OPTIONS)
    dispatcher.compile(signature)
    compiled = dispatcher.overloads[signature]
    if outside := _OUTSIDE_CALL.findall(compiled.library.get_llvm_str()):
        raise TypeError(f"{function.__name__} calls {outside[0]}, which a process without numba may lack")
    _, _, (code, _) = compiled.library.serialize_using_object_code()
    return compiled.fndesc.mangled_name.encode(), code


def _numba_type(kind: Kind) -> types.Type:
    if kind is None:
        return types.int64
    element, dimensions, is_contiguous, is_aligned = kind
    return types.Array(from_dtype(element), dimensions, "C" if is_contiguous else "A", aligned=is_aligned)


def _with_compiled_helpers(function: Callable[..., object]) -> FunctionType:
    scope = dict(function.__globals__)
    for name in function.__code__.co_names:
        if isinstance(scope.get(name), Operation):
            scope[name] = as_intrinsic(scope[name])
        elif isinstance(scope.get(name), FunctionType):
            scope[name] = _helper(scope[name])
    return FunctionType(function.__code__, scope)


@cache
def _helper(function: FunctionType) -> "_Helper":
    options = {**_OPTIONS, "forceinline": function not in SUBROUTINES}
    return _Helper(_with_compiled_helpers(function), targetoptions=options)


class _Helper(CPUDispatcher):  # type: ignore[misc]
    def get_call_template(self, args: Any, kws: Any) -> Any:
        """Compile once for all integer constants, where numba would compile for each."""
        return super().get_call_template(tuple(map(types.unliteral, args)), kws)
