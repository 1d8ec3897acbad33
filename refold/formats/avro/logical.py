"""Between the values that Avro stores and the Arrow types that hold them, a whole column at a time."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from avpath.arrow.avro_schema import BIG_DECIMAL
from avpath.arrow.columns import from_text_bytes, is_text, to_mask
from avpath.arrow.wording import shown
from avpath.kernels.loops import WORK_PER_VALUE, Loop
from refold.formats.avro.layout import Node, Report, stored_type
from refold.schemas import uuids

Matrix = NDArray[np.uint8]

_FINE_TIME = pa.time64("ns")
_UUID = "^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$"


def numbers(buffer: pa.Buffer | None, dtype: Any, count: int, start: int = 0) -> NDArray[Any]:
    found: NDArray[Any] = np.frombuffer(buffer or b"", dtype, start + count)
    return found[start:]


def report_where(bad: Any, report: Report, reason: Callable[[int], str]) -> None:
    for index in np.flatnonzero(bad).tolist():
        report(index, reason(index))


def within(offsets: NDArray[np.int32], report: Report) -> Report:
    """Reports a bad element as a fault of the list that holds it."""
    return lambda index, reason: report(int(offsets.searchsorted(index + offsets[0], "right")) - 1, reason)


def from_stored(node: Node, held: pa.DataType, length: int, buffers: list[Any], report: Report) -> pa.Array:
    """The scalars of `node` as the type `held`, from the Arrow buffers of what was stored."""
    if node.kind == "enum":
        indexes = pa.Array.from_buffers(pa.int32(), length, buffers)
        return _symbols(node, "").take(indexes)  # index 0 may stand below a null, even with no symbols
    if _is_big_decimal(node):
        from refold.formats.avro import big_decimals

        return big_decimals.decode(node, pa.Array.from_buffers(pa.binary(), length, buffers), report)
    if pa.types.is_decimal(held):
        buffers = [buffers[0], pa.py_buffer(_decimals(node, held.byte_width, length, buffers, report))]
    elif node.kind == "fixed" and pa.types.is_string(held):
        buffers = [buffers[0], *uuids.text_buffers(_matrix(buffers[1], length, 16))]
    elif node.kind == "fixed" and pa.types.is_struct(held):
        parts = _matrix(buffers[1], length, 12).view("<u4")
        children = [_array(part.type, parts[:, node.field.type.get_field_index(part.name)]) for part in held]
        return pa.Array.from_buffers(held, length, buffers[:1], children=children)
    array = pa.Array.from_buffers(held, length, buffers)
    if node.kind == "string" and not is_text(array):
        _validate(array, report, f"{node.path} is not UTF-8 text")
    elif pa.types.is_decimal(held):
        _validate(array, report, f"{node.path} has more than {held.precision} digits")
    elif pa.types.is_time(held):
        _validate(array, report, f"{node.path} is not a time of day")
    return array


def to_stored(node: Node, array: pa.Array, report: Report) -> pa.Array:
    """The values as booleans, integers, floats or bytes."""
    held = array.type
    if node.kind == "enum":
        indexes = pc.index_in(array, _symbols(node))
        if indexes.null_count > array.null_count:
            unknown = pc.and_(indexes.is_null(), array.is_valid())
            report_where(
                unknown, report, lambda at: f"{node.path}: {shown(array[at].as_py())} is not in the enum"
            )
        return indexes
    if _is_big_decimal(node):
        from refold.formats.avro import big_decimals

        return big_decimals.encode(_decimal_bytes(node, array, report), held.scale)
    if pa.types.is_decimal(held):
        return _decimal_bytes(node, array, report)
    if node.kind == "fixed" and pa.types.is_string(held):
        return _fixed(_uuid_bytes(node, array, report))
    if node.kind == "fixed" and pa.types.is_struct(held):
        parts = np.column_stack([part.fill_null(0) for part in array.flatten()])
        outside = (parts >> 32).any(axis=1)
        report_where(outside, report, lambda _: f"{node.path}: a duration's parts must be 0 to 4,294,967,295")
        return _fixed(parts.astype("<u4").view(np.uint8))
    if pa.types.is_temporal(held):
        exact = array if held == stored_type(held) else array.cast(stored_type(held), safe=held != _FINE_TIME)
        if held == _FINE_TIME:
            reason = f"{node.path} has nanoseconds, which no time in Avro holds; string(...) keeps them"
            report_where(to_mask(pc.not_equal(exact.cast(held), array)), report, lambda _: reason)
        return exact.view(pa.int32() if node.kind == "int" else pa.int64())
    return array.view(pa.binary()) if node.kind == "string" else array


def _is_big_decimal(node: Node) -> bool:
    return node.kind == "bytes" and node.attributes.get("logicalType") == BIG_DECIMAL


def _symbols(node: Node, *more: str) -> pa.Array:
    """Built from buffers, because `pa.array` imports pandas where that is installed."""
    encoded = [symbol.encode(errors="replace") for symbol in (*node.attributes["symbols"], *more)]
    return from_text_bytes(b"".join(encoded), np.cumsum([0, *map(len, encoded)]), None)


def _array(kind: pa.DataType, values: NDArray[Any]) -> pa.Array:
    return pa.Array.from_buffers(kind, len(values), [None, pa.py_buffer(values.astype(np.int64))])


def _matrix(buffer: pa.Buffer | None, length: int, width: int, start: int = 0) -> Matrix:
    return numbers(buffer, np.uint8, length * width, start * width).reshape(length, width)


def _fixed(matrix: Matrix) -> pa.Array:
    return pa.Array.from_buffers(
        pa.binary(matrix.shape[1]), len(matrix), [None, pa.py_buffer(matrix.ravel())]
    )


def _validate(array: pa.Array, report: Report, reason: str, start: int = 0) -> None:
    with suppress(pa.ArrowInvalid):
        array.validate(full=True)
        return
    if len(array) == 1:
        report(start, reason)
        return
    half = len(array) // 2
    _validate(array[:half], report, reason, start)
    _validate(array[half:], report, reason, start + half)


def _decimals(node: Node, width: int, length: int, buffers: list[Any], report: Report) -> Matrix:
    """Big-endian integers of any length as little-endian ones of `width` bytes."""
    if node.kind == "fixed":
        offsets = np.arange(length + 1) * node.attributes["size"]
    else:
        offsets = numbers(buffers[1], np.int32, length + 1)
    data, sizes = numbers(buffers[-1], np.uint8, int(offsets[-1])), np.diff(offsets)
    matrix = np.zeros((length, width), np.uint8)
    if len(data) == 0:
        return matrix
    signs = (data.take(offsets[:-1], mode="clip") >> 7) * (sizes > 0) * np.uint8(0xFF)
    matrix[:] = signs[:, None]
    for byte in range(min(width, int(sizes.max()))):
        matrix[:, byte] = np.where(sizes > byte, data.take(offsets[1:] - 1 - byte, mode="clip"), signs)
    for index in np.flatnonzero(sizes > width).tolist():
        number = int.from_bytes(data[offsets[index] : offsets[index + 1]].tobytes(), signed=True)
        if number.bit_length() >= 8 * width:
            report(index, f"{node.path} has more than {node.field.type.precision} digits")
    return matrix


def _decimal_bytes(node: Node, array: pa.Array, report: Report) -> pa.Array:
    width, size = array.type.byte_width, node.attributes.get("size", 0)
    digits = numbers(array.buffers()[1], np.uint8, len(array) * width, array.offset * width)
    data, offsets = np.empty(len(digits), np.uint8), np.zeros(len(array) + 1, np.int32)
    _shortest_big_endian.run(WORK_PER_VALUE * len(array), digits, width, data, offsets)
    if node.kind != "fixed":
        return from_text_bytes(data, offsets, None).view(pa.binary())
    too_long = (np.diff(offsets) > size) & np.asarray(array.is_valid())
    report_where(too_long, report, lambda at: f"{node.path}: {array[at]} does not fit in {size} bytes")
    matrix = digits.reshape(len(array), width)[:, ::-1]
    signs = (matrix[:, :1] >> 7) * np.uint8(0xFF)
    return _fixed(np.hstack([signs.repeat(max(size - width, 0), axis=1), matrix[:, max(width - size, 0) :]]))


@Loop
def _shortest_big_endian(digits: Any, width: int, data: Any, offsets: Any) -> None:
    """Of little-endian integers. A leading byte goes if it only repeats the next one's sign."""
    written = 0
    for row in range(len(offsets) - 1):
        number = digits[row * width : (row + 1) * width]
        top = width - 1
        sign = 0xFF * (number[top] >> 7)
        while top > 0 and number[top] == sign:
            top -= 1
        top += (number[top] ^ sign) >> 7
        for at in range(top + 1):
            data[written + at] = number[top - at]
        written += top + 1
        offsets[row + 1] = written


def _uuid_bytes(node: Node, array: pa.Array, report: Report) -> Matrix:
    matches = pc.match_substring_regex(array, _UUID)
    wrong = pc.invert(matches).fill_null(False)
    report_where(wrong, report, lambda at: f"{node.path}: {shown(array[at].as_py())} is not a UUID")
    texts = pc.if_else(matches.fill_null(False), array, "0" * 36).cast(pa.binary(36))
    digits = _matrix(texts.buffers()[1], len(texts), 36, texts.offset)[:, uuids.DIGIT_PLACES]
    values = (digits & 0xF) + (digits >> 6) * np.uint8(9)
    stored: Matrix = values[:, ::2] << 4 | values[:, 1::2]
    return stored
