"""Thrift's compact encoding, in which Parquet writes its footer and the headers of its pages."""

from typing import Any

from refold.formats.varints import long_bytes, read_long, read_unsigned, unsigned_bytes

I32, I64, BINARY, LIST, STRUCT = 5, 6, 8, 9, 12
ENCODED = 0  # a struct that is bytes already
_INTEGERS = (4, I32, I64)
_FIXED_SIZES = {1: 0, 2: 0, 3: 1, 7: 8}  # the kind of a boolean field is its value
_LONG_LIST = 15

# The kind and the value of each field, by its number. A list's value is the kind of its items, and those.
Fields = dict[int, tuple[int, Any]]


def encode(value: Any, kind: int = STRUCT) -> bytes:
    if kind in _INTEGERS:
        return long_bytes(value)
    if kind == BINARY:
        return unsigned_bytes(len(value)) + bytes(value)
    if kind == LIST:
        kind, items = value
        start = bytes([min(len(items), _LONG_LIST) << 4 | (kind or STRUCT)])
        count = unsigned_bytes(len(items)) if len(items) >= _LONG_LIST else b""
        return b"".join([start, count, *(encode(item, kind) for item in items)])
    if kind != STRUCT:
        return bytes(value)
    encoded, last = bytearray(), 0
    for number in sorted(value):
        kind, field = value[number]
        encoded += (
            bytes([number - last << 4 | kind]) if number - last < 16 else bytes([kind]) + long_bytes(number)
        )
        encoded += encode(field, kind)
        last = number
    return bytes(encoded) + b"\0"


def decode(data: bytes, at: int = 0, kind: int = STRUCT) -> tuple[Any, int]:
    """The value and its end. It is only for what pyarrow has just written, so nothing is checked."""
    if kind in _INTEGERS:
        return read_long(data, at)
    if kind == STRUCT:
        fields: Fields = {}
        number = 0
        while header := data[at]:
            number, at = (number + (header >> 4), at + 1) if header >> 4 else read_long(data, at + 1)
            value, at = decode(data, at, header & 15)
            fields[number] = header & 15, value
        return fields, at + 1
    if kind == LIST:
        count, kind = divmod(data[at], 16)
        count, at = read_unsigned(data, at + 1) if count == _LONG_LIST else (count, at + 1)
        items = [None] * count
        for index in range(count):
            items[index], at = decode(data, at, kind)
        return (kind, items), at
    size, at = read_unsigned(data, at) if kind == BINARY else (_FIXED_SIZES[kind], at)
    return data[at : at + size], at + size
