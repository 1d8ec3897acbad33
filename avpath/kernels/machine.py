"""Machine operations that numba has no words for: wide loads and stores, and comparing 32 bytes at once.

They take an array of bytes and an index, which is checked like any other under NUMBA_BOUNDSCHECK=1.
LLVM picks the instructions for the processor at hand.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from llvmlite import ir
from msgspec import Struct
from numpy.typing import NDArray

if TYPE_CHECKING:
    from avpath.kernels.emitting import Code

Bytes = NDArray[np.uint8]

BLOCK = 32
BYTE, WORD = ir.IntType(8), ir.IntType(64)
_BIT, _HALF = ir.IntType(1), ir.IntType(32)
_BLOCK, _TWO_BLOCKS = ir.VectorType(BYTE, BLOCK), ir.VectorType(BYTE, 2 * BLOCK)

# An unsigned index spares the test for one that counts from the end.
unsigned = cast(Callable[[int | float], int], np.uint64)
signed = cast(Callable[[int], int], np.int64)


class Operation(Struct, frozen=True):
    result: type | None
    emit: Callable[["Code"], ir.Value | None]

    def __call__(self, *arguments: Any) -> Any:
        raise TypeError("only a kernel can use a machine operation")


def _loader(bits: int, is_signed: bool) -> Callable[..., int]:
    def emit(code: "Code") -> ir.Value:
        return (code.builder.sext if is_signed else code.builder.zext)(code.load(0, ir.IntType(bits)), WORD)

    return Operation(int, emit)


def _storer(bits: int) -> Callable[..., None]:
    def emit(code: "Code") -> None:
        kind = ir.IntType(bits)
        code.builder.store(code.builder.trunc(code.integer(2), kind), code.pointer(0, kind), align=1)

    return Operation(None, emit)


def _copy_block(code: "Code") -> None:
    code.builder.store(code.load(2, _BLOCK), code.pointer(0, _BLOCK), align=1)


def _copy(code: "Code") -> None:
    size = code.integer(4)
    target, source = code.pointer(0, BYTE, size), code.pointer(2, BYTE, size)
    code.call("llvm.memcpy.p0.p0.i64", ir.VoidType(), target, source, size, _BIT(0))


def _prefetch(code: "Code") -> None:
    to_read, keep_close, as_data = _HALF(0), _HALF(3), _HALF(1)
    code.call("llvm.prefetch.p0", ir.VoidType(), code.pointer(0, BYTE), to_read, keep_close, as_data)


def _repeated(code: "Code", number: int, kind: ir.VectorType) -> ir.Value:
    builder = code.builder
    first = builder.insert_element(kind(None), builder.trunc(code.integer(number), kind.element), WORD(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_HALF, kind.count)(None))


def _widen(code: "Code") -> None:
    builder, wide = code.builder, ir.VectorType(_HALF, 8)
    sums = builder.add(builder.zext(code.load(2, ir.VectorType(BYTE, 8)), wide), _repeated(code, 4, wide))
    builder.store(sums, code.pointer(0, wide), align=1)


def _bits(code: "Code", flags: ir.Value) -> ir.Value:
    return code.builder.zext(code.builder.bitcast(flags, ir.IntType(BLOCK)), WORD)


def _first_true(code: "Code", flags: ir.Value) -> ir.Value:
    return code.builder.cttz(code.builder.or_(_bits(code, flags), WORD(1 << BLOCK)), _BIT(1))


def _special(code: "Code", comparison: Callable[..., ir.Value]) -> ir.Value:
    """Flags for the block's quotes, backslashes, and bytes that `comparison` puts below a space."""
    block = code.load(0, _BLOCK)
    quotes, backslashes, controls = (
        comparison(sign, block, _BLOCK([ord(char)] * BLOCK))
        for sign, char in (("==", '"'), ("==", "\\"), "< ")
    )
    return code.builder.or_(code.builder.or_(quotes, backslashes), controls)


def _equal_bits(code: "Code") -> ir.Value:
    return _bits(code, code.builder.icmp_unsigned("==", code.load(0, _BLOCK), _repeated(code, 2, _BLOCK)))


def _wide_bits(code: "Code", sign: str) -> ir.Value:
    flags = code.builder.icmp_unsigned(sign, code.load(0, _TWO_BLOCKS), _repeated(code, 2, _TWO_BLOCKS))
    return code.builder.bitcast(flags, WORD)


def _equal_run(code: "Code") -> ir.Value:
    return _first_true(code, code.builder.icmp_unsigned("!=", code.load(0, _BLOCK), code.load(2, _BLOCK)))


# load(array, index) -> integer, and store(array, index, integer)
load8, load16, load32, load64 = _loader(8, False), _loader(16, True), _loader(32, True), _loader(64, True)
store8, store16, store32, store64 = _storer(8), _storer(16), _storer(32), _storer(64)
# copy_block(target, index, source, index)
copy_block = Operation(None, _copy_block)
# copy(target, index, source, index, size)
copy = Operation(None, _copy)
# shift_right(integer, bits) fills with zeros, whatever the sign.
shift_right: Callable[[int, int], int] = Operation(
    int, lambda code: code.builder.lshr(code.integer(0), code.integer(1))
)
# prefetch(array, index) starts to bring that byte into the cache.
prefetch = Operation(None, _prefetch)
# widen(target, index, source, index, addend) stores eight bytes, each plus `addend`, as 32-bit integers.
widen = Operation(None, _widen)
# How many bytes of the block at (array, index) come before a quote, a backslash or a control character.
unescaped_run = Operation(int, lambda code: _first_true(code, _special(code, code.builder.icmp_unsigned)))
# A bit for each byte of the block at (array, index) that is one of those or is not ASCII.
special_bits = Operation(int, lambda code: _bits(code, _special(code, code.builder.icmp_signed)))
# equal_bits(array, index, byte) has a bit for each byte of the block that is `byte`.
equal_bits = Operation(int, _equal_bits)
# The same for two blocks, so the result may be negative.
wide_equal_bits = Operation(int, lambda code: _wide_bits(code, "=="))
# The same for the bytes that are `byte` or greater.
wide_least_bits = Operation(int, lambda code: _wide_bits(code, ">="))
# How many bytes of the blocks at (array, index, array, index) are equal before the first that is not.
equal_run = Operation(int, _equal_run)
swap_bytes = Operation(int, lambda code: code.builder.bswap(code.integer(0)))
trailing_zeros = Operation(int, lambda code: code.builder.cttz(code.integer(0), _BIT(0)))
leading_zeros = Operation(int, lambda code: code.builder.ctlz(code.integer(0), _BIT(0)))
count_ones = Operation(int, lambda code: code.builder.ctpop(code.integer(0)))
# a * b + c, rounded once
multiply_add = Operation(float, lambda code: code.call("llvm.fma.f64", ir.DoubleType(), *code.arguments))
bits_of = Operation(int, lambda code: code.builder.bitcast(code.arguments[0], WORD))
double_of: Callable[[int], float] = Operation(
    float, lambda code: code.builder.bitcast(code.integer(0), ir.DoubleType())
)
# bytes_at(address, size) -> array, whose memory the caller keeps alive
bytes_at = Operation(bytes, lambda code: code.bytes_at(code.integer(0), code.integer(1)))


def load_bit(bits: Bytes, index: int) -> int:
    return load8(bits, index >> 3) >> (index & 7) & 1


def copy_text(target: Bytes, to: int, source: Bytes, start: int, size: int) -> None:
    """Like `copy`, but quicker for the short. Both arrays need a block of room."""
    if size <= BLOCK:
        copy_block(target, to, source, start)
    else:
        copy(target, to, source, start, size)


def extent(buffer: Any) -> tuple[int, int]:
    """What `bytes_at` takes, for an Arrow buffer or None."""
    return (0, 0) if buffer is None else (buffer.address, buffer.size)
