"""Loads, stores and copies at any byte offset of an array, for the kernels.

They skip numba's handling of negative indexes, and are checked like any access under `NUMBA_BOUNDSCHECK=1`.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_WORD = ir.IntType(64)


def _pointer(context: Any, builder: Any, kind: Any, array: Any, at: Any, size: Any) -> Any:
    parts = context.make_array(kind)(context, builder, array)
    if context.enable_boundscheck:
        limit = builder.add(parts.nitems, _WORD(1))
        for offset in (at, size, builder.add(at, size)):
            cgutils.do_boundscheck(context, builder, offset, limit)
    return builder.gep(parts.data, [at])


def _loader(bits: int, signed: bool) -> Callable[[Any, int], int]:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array, at = arguments
        pointer = _pointer(context, builder, signature.args[0], array, at, _WORD(bits // 8))
        value = builder.load(builder.bitcast(pointer, ir.IntType(bits).as_pointer()), align=1)
        return (builder.sext if signed else builder.zext)(value, _WORD)

    def load(_: Any, array: Any, at: Any) -> Any:
        return types.int64(array, types.int64), generate

    return intrinsic(load)  # type: ignore[no-any-return]


def _storer(bits: int) -> Callable[[Any, int, int], None]:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        array, at, value = arguments
        pointer = _pointer(context, builder, signature.args[0], array, at, _WORD(bits // 8))
        narrow = builder.trunc(value, ir.IntType(bits))
        builder.store(narrow, builder.bitcast(pointer, narrow.type.as_pointer()), align=1)

    def store(_: Any, array: Any, at: Any, value: Any) -> Any:
        return types.void(array, types.int64, types.int64), generate

    return intrinsic(store)  # type: ignore[no-any-return]


def _copy(_: Any, target: Any, to: Any, source: Any, start: Any, size: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        target, to, source, start, size = arguments
        into = _pointer(context, builder, signature.args[0], target, to, size)
        out_of = _pointer(context, builder, signature.args[2], source, start, size)
        cgutils.raw_memcpy(builder, into, out_of, size, 1)

    return types.void(target, types.int64, source, types.int64, types.int64), generate


def _shift_right(_: Any, value: Any, bits: Any) -> Any:
    return types.int64(types.int64, types.int64), lambda _, builder, __, arguments: builder.lshr(*arguments)


load8, load32, load64 = _loader(8, False), _loader(32, True), _loader(64, True)
store8, store32, store64 = _storer(8), _storer(32), _storer(64)
copy: Callable[[Any, int, Any, int, int], None] = intrinsic(_copy)
shift_right: Callable[[int, int], int] = intrinsic(_shift_right)  # fills with zeros, whatever the sign
