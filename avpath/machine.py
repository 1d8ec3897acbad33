"""Machine operations that numba has no words for: wide loads and stores, and comparing 32 bytes at once.

They take an array of bytes and an index, which is checked like any other under NUMBA_BOUNDSCHECK=1.
LLVM picks the instructions for the processor at hand.
"""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

BLOCK = 32

# An unsigned index spares the test for one that counts from the end.
unsigned = cast(Callable[[int | float], int], np.uint64)
signed = cast(Callable[[int], int], np.int64)

_BYTE, _WORD = ir.IntType(8), ir.IntType(64)
_BYTES = types.Array(types.uint8, 1, "C")
_BLOCK = ir.VectorType(_BYTE, BLOCK)


class _Code:
    """Emits the instructions of one operation."""

    def __init__(
        self, context: Any, builder: ir.IRBuilder, signature: Any, arguments: list[ir.Value]
    ) -> None:
        self.context = context
        self.builder = builder
        self.kinds = signature.args
        self.arguments = arguments

    def integer(self, number: int) -> ir.Value:
        return self.context.cast(self.builder, self.arguments[number], self.kinds[number], types.int64)

    def pointer(self, number: int, kind: ir.Type, size: ir.Value | None = None) -> ir.Value:
        """To a `kind`, or `size` bytes, in the array that is argument `number`, at the index after it."""
        array = self.context.make_array(self.kinds[number])(
            self.context, self.builder, self.arguments[number]
        )
        index = self.integer(number + 1)
        if self.context.enable_boundscheck:
            size = _WORD(self.context.get_abi_sizeof(kind)) if size is None else size
            limit = self.builder.add(array.nitems, _WORD(1))
            for place in (index, size, self.builder.add(index, size)):
                cgutils.do_boundscheck(self.context, self.builder, place, limit)
        return self.builder.bitcast(self.builder.gep(array.data, [index]), kind.as_pointer())

    def load(self, number: int, kind: ir.Type) -> ir.Value:
        return self.builder.load(self.pointer(number, kind), align=1)

    def bits(self, flags: ir.Value) -> ir.Value:
        return self.builder.zext(self.builder.bitcast(flags, ir.IntType(BLOCK)), _WORD)

    def first_true(self, flags: ir.Value) -> ir.Value:
        return self.builder.cttz(self.builder.or_(self.bits(flags), _WORD(1 << BLOCK)), cgutils.true_bit)

    def special(self, comparison: Callable[..., ir.Value]) -> ir.Value:
        """Flags for the block's quotes, backslashes, and bytes that `comparison` puts below a space."""
        block = self.load(0, _BLOCK)
        quotes, backslashes = (comparison("==", block, _all(char)) for char in '"\\')
        return self.builder.or_(self.builder.or_(quotes, backslashes), comparison("<", block, _all(" ")))


def _all(char: str) -> ir.Constant:
    return ir.Constant(_BLOCK, [ord(char)] * BLOCK)


def _operation(result: types.Type, emit: Callable[[_Code], ir.Value | None]) -> Callable[..., Any]:
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, packed: list[ir.Value]) -> Any:
        arguments = cgutils.unpack_tuple(builder, packed[0])
        value = emit(_Code(context, builder, types.none(*signature.args[0]), arguments))
        return context.get_dummy_value() if result is types.none else value

    def typer(typing_context: Any, *arguments: types.Type) -> Any:
        return result(types.StarArgTuple.from_types(arguments)), generate

    operation: Callable[..., Any] = intrinsic(typer)
    return operation


def _loader(bits: int, is_signed: bool) -> Callable[..., int]:
    def emit(code: _Code) -> ir.Value:
        return (code.builder.sext if is_signed else code.builder.zext)(code.load(0, ir.IntType(bits)), _WORD)

    return _operation(types.int64, emit)


def _storer(bits: int) -> Callable[..., None]:
    def emit(code: _Code) -> None:
        kind = ir.IntType(bits)
        code.builder.store(code.builder.trunc(code.integer(2), kind), code.pointer(0, kind), align=1)

    return _operation(types.none, emit)


def _copy_block(code: _Code) -> None:
    code.builder.store(code.load(2, _BLOCK), code.pointer(0, _BLOCK), align=1)


def _copy(code: _Code) -> None:
    size = code.integer(4)
    cgutils.raw_memcpy(code.builder, code.pointer(0, _BYTE, size), code.pointer(2, _BYTE, size), size, 1)


def _prefetch(code: _Code) -> None:
    place, number = code.pointer(0, _BYTE), ir.IntType(32)
    kind = ir.FunctionType(ir.VoidType(), [place.type, number, number, number])
    hint = cgutils.get_or_insert_function(code.builder.module, kind, "llvm.prefetch.p0")
    code.builder.call(hint, [place, number(0), number(3), number(1)])  # to read, keep close, as data


def _widen(code: _Code) -> None:
    builder, wide = code.builder, ir.VectorType(ir.IntType(32), 8)
    first = builder.insert_element(wide(None), builder.trunc(code.integer(4), wide.element), _WORD(0))
    addends = builder.shuffle_vector(first, first, wide(None))
    sums = builder.add(builder.zext(code.load(2, ir.VectorType(_BYTE, 8)), wide), addends)
    builder.store(sums, code.pointer(0, wide), align=1)


def _newline_bits(code: _Code) -> ir.Value:
    return code.bits(code.builder.icmp_unsigned("==", code.load(0, _BLOCK), _all("\n")))


def _equal_run(code: _Code) -> ir.Value:
    return code.first_true(code.builder.icmp_unsigned("!=", code.load(0, _BLOCK), code.load(2, _BLOCK)))


def _bytes_at(code: _Code) -> ir.Value:
    array = code.context.make_array(_BYTES)(code.context, code.builder)
    data = code.builder.inttoptr(code.integer(0), _BYTE.as_pointer())
    code.context.populate_array(
        array, data=data, shape=[code.integer(1)], strides=[_WORD(1)], itemsize=_WORD(1), meminfo=None
    )
    return array._getvalue()


def _multiply_add(code: _Code) -> ir.Value:
    double = ir.DoubleType()
    fused = code.builder.module.declare_intrinsic("llvm.fma", [double], ir.FunctionType(double, [double] * 3))
    return code.builder.call(fused, code.arguments)


# load(array, index) -> integer, and store(array, index, integer)
load8, load16, load32, load64 = _loader(8, False), _loader(16, True), _loader(32, True), _loader(64, True)
store8, store16, store32, store64 = _storer(8), _storer(16), _storer(32), _storer(64)
# copy_block(target, index, source, index)
copy_block = _operation(types.none, _copy_block)
# copy(target, index, source, index, size)
copy = _operation(types.none, _copy)
# shift_right(integer, bits) fills with zeros, whatever the sign.
shift_right: Callable[[int, int], int] = _operation(
    types.int64, lambda code: code.builder.lshr(code.integer(0), code.integer(1))
)
# prefetch(array, index) starts to bring that byte into the cache.
prefetch = _operation(types.none, _prefetch)
# widen(target, index, source, index, addend) stores eight bytes, each plus `addend`, as 32-bit integers.
widen = _operation(types.none, _widen)
# How many bytes of the block at (array, index) come before a quote, a backslash or a control character.
unescaped_run = _operation(
    types.int64, lambda code: code.first_true(code.special(code.builder.icmp_unsigned))
)
# A bit for each byte of the block at (array, index) that is one of those or is not ASCII.
special_bits = _operation(types.int64, lambda code: code.bits(code.special(code.builder.icmp_signed)))
newline_bits = _operation(types.int64, _newline_bits)
# How many bytes of the blocks at (array, index, array, index) are equal before the first that is not.
equal_run = _operation(types.int64, _equal_run)
trailing_zeros = _operation(types.int64, lambda code: code.builder.cttz(code.integer(0), cgutils.false_bit))
count_ones = _operation(types.int64, lambda code: code.builder.ctpop(code.integer(0)))
# a * b + c, rounded once
multiply_add = _operation(types.float64, _multiply_add)
bits_of = _operation(types.int64, lambda code: code.builder.bitcast(code.arguments[0], _WORD))
double_of: Callable[[int], float] = _operation(
    types.float64, lambda code: code.builder.bitcast(code.integer(0), ir.DoubleType())
)
# bytes_at(address, size) -> array, whose memory the caller keeps alive
bytes_at = _operation(_BYTES, _bytes_at)
