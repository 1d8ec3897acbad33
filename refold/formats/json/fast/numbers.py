"""JSON numbers for the reading kernel."""

from avpath.kernels.machine import Bytes, load8
from refold.formats.json.fast.strings import failed
from refold.formats.scanning.number_reading import MINUS, POINT, ZERO, read_digits

_PLUS, _E = b"+e"
_LONGEST = 64  # characters; the library judges longer numbers


def read_number(text: Bytes, start: int) -> tuple[int, int, int, bool]:
    """Its end, its digits without the sign, their power of ten, and whether it is written as an integer."""
    first = start + (load8(text, start) == MINUS)
    at, digits = read_digits(text, first, 0)
    valid = (at == first + 1) | ((at > first) & (load8(text, first) != ZERO))
    whole_end, power = at, 0
    if load8(text, at) == POINT:
        at, digits = read_digits(text, at + 1, digits)
        power = whole_end + 1 - at
        valid &= power < 0
    if load8(text, at) | 0x20 == _E:
        sign = load8(text, at + 1)
        first = at + 1 + ((sign == MINUS) | (sign == _PLUS))
        at, exponent = read_digits(text, first, 0)
        valid &= (at > first) & (at < first + 6)
        power += (exponent & 0xFFFFF) * (1 - 2 * (sign == MINUS))
    if not valid & (at - start <= _LONGEST):
        return failed(text), 0, 0, True
    return at, digits, power, at == whole_end
