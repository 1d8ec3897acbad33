"""From digits to integers and doubles, exactly."""

import numpy as np

from avpath.kernels import subroutine
from avpath.kernels.machine import (
    Bytes,
    bits_of,
    double_of,
    load64,
    multiply_add,
    signed,
    trailing_zeros,
    unsigned,
)

MINUS, POINT, ZERO = b"-.0"
ZEROS, _SIXES, _LOW_NIBBLES = (int.from_bytes(bytes([byte] * 8)) for byte in (ZERO, 6, 15))
_TENS = np.array([10**count for count in range(9)], np.uint64)
_LARGEST = np.uint64(2**63 - 1) // _TENS  # that so many digits can still be appended to
_FRACTION_BITS = (1 << 52) - 1
_EXPONENT_BITS = 0x7FF << 52
MARGIN = 1e-11  # far more than the error of the arithmetic here, in units of the last digit

_MAX_POWER = 270


def _as_two_doubles(power: int) -> tuple[float, float]:
    """A power of ten as their sum."""
    above, below = 10 ** max(power, 0), 10 ** max(-power, 0)
    rounded_above, rounded_below = (above / below).as_integer_ratio()
    return above / below, (above * rounded_below - rounded_above * below) / (below * rounded_below)


_HIGH, _LOW = np.array([_as_two_doubles(power) for power in range(-_MAX_POWER, _MAX_POWER + 1)]).T.copy()


def power_of_ten(power: int) -> float:
    return float(_HIGH[unsigned(_MAX_POWER + power)])


def half_gap(value: float) -> float:
    """Half the distance from a positive double to the next."""
    return double_of((bits_of(value) & _EXPONENT_BITS) - (53 << 52))


def read_digits(text: Bytes, at: int, value: int) -> tuple[int, int]:
    """Append the digits `at` to `value`, which turns negative and stays so once it is past 63 bits."""
    while True:
        word = load64(text, at) ^ ZEROS
        count = trailing_zeros((((word & _LOW_NIBBLES) + _SIXES) | word) & ~_LOW_NIBBLES) >> 3
        # Drop what follows the digits, then join neighbours: eight digits, four pairs, two fours, one number.
        part = word << 32 - 4 * count << 32 - 4 * count
        part = (part * 10 + (part >> 8)) & 0x00FF00FF00FF00FF
        part = ((part & 0xFF000000FF) * 100 + (part >> 16)) & 0x0000FFFF0000FFFF
        part = (part & 0xFFFF) * 10000 + (part >> 32)
        fits = unsigned(value) <= _LARGEST[unsigned(count)]
        value = signed(unsigned(value) * _TENS[unsigned(count)] + unsigned(part)) if fits else -1
        at += count
        if count < 8:
            return at, value


def to_double(digits: int, power: int) -> float:
    """The double that is printed as exactly this number; -1 if there is none or it is too close to tell."""
    if (digits >= 0) & (digits < 10**15) & (power <= 0) & (power >= -22):
        return digits / power_of_ten(-power)  # both are exact, so the quotient is rounded rightly
    return _long_double(digits, power)


@subroutine
def _long_double(digits: int, power: int) -> float:
    if digits <= 0:
        return -1.0 if digits else 0.0
    while digits % 10 == 0:
        digits //= 10
        power += 1
    if (digits >= 10**17) | (power > _MAX_POWER) | (power < -_MAX_POWER):
        return -1.0
    scale, scale_rest = power_of_ten(-power), _LOW[unsigned(_MAX_POWER - power)]
    high = float(digits)
    low = float(digits - int(high))
    value = high / scale
    value += (multiply_add(-value, scale, high) + low - value * scale_rest) / scale
    # How far the number lies above the double, and how far the double's reach goes, in its last digit.
    above = multiply_add(-value, scale, high) + low - value * scale_rest
    reach = half_gap(value) * scale
    last = digits % 10
    is_power_of_two = bits_of(value) & _FRACTION_BITS == 0  # whose reach downwards is half as long
    reads_back = abs(above) < reach * (1 - MARGIN) / (1 + is_power_of_two)
    is_exact_tie = (abs(above) == 0.5) & (scale_rest == 0) & (last & 1 == 0)
    is_nearest = (abs(above) < 0.5 - MARGIN) | is_exact_tie
    is_shortest = min(last - above, 10 - last + above) > reach + MARGIN
    return value if reads_back & is_nearest & is_shortest else -1.0
