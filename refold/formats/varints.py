"""Variable-length integers, as Avro, snappy and Parquet's footers spell them."""

Bytes = bytes | memoryview


class DamageError(Exception):
    """The bytes break their format. Whoever knows the file and the place makes a `RunError` of it."""


def read_unsigned(data: Bytes, position: int) -> tuple[int, int]:
    """The number and the position after it. `IndexError` if the data ends first."""
    value = data[position]
    if value < 0x80:
        return value, position + 1
    value -= 0x80
    for shift in (7, 14, 21, 28, 35, 42, 49, 56, 63):
        position += 1
        byte = data[position]
        if byte < 0x80:
            if shift == 63 and byte > 1:
                break
            return value | byte << shift, position + 1
        value |= (byte - 0x80) << shift
    raise DamageError("a number has more than 64 bits")


def read_long(data: Bytes, position: int) -> tuple[int, int]:
    value, position = read_unsigned(data, position)
    return (value >> 1) ^ -(value & 1), position


def unsigned_bytes(value: int) -> bytes:
    encoded = bytearray()
    while value >= 0x80:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*encoded, value])


def long_bytes(value: int) -> bytes:
    return unsigned_bytes((value << 1) ^ (value >> 63))
