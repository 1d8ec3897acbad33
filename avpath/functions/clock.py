"""Dates, times and timestamps as readings of a wall clock and a calendar, and back."""

import datetime as dt
from collections.abc import Callable
from functools import lru_cache

import numpy as np
import pyarrow as pa
from msgspec import Struct

from avpath import types
from avpath.arrow.columns import Mask
from avpath.functions import zones
from avpath.functions.binding import is_null
from avpath.functions.buffers import Numbers, from_numbers, numbers
from avpath.functions.declaration import Argument, ArgumentError

DAY = 86_400
NANOS = 10**9
FIRST_SECOND, LAST_SECOND = -62_135_596_800, 253_402_300_799  # of the years 1 to 9999
_FEWEST_FOR_A_TABLE, _LONGEST_TABLE = 256, 100_000
_TABLE_STEP = 4096  # tables start and stop at multiples of this, so that batches share them


class Reading(Struct, frozen=True):
    """Whole seconds from 1970 on the clock, the ticks of the type's unit past them, and the lead on UTC."""

    seconds: Numbers
    ticks: Numbers | int = 0
    offsets: Numbers | int = 0


def is_instant(kind: pa.DataType) -> bool:
    return bool(pa.types.is_timestamp(kind) and kind.tz)


def ticks_per_second(kind: pa.DataType) -> int:
    return int(10 ** types.UNIT_DIGITS[getattr(kind, "unit", "s")])


def zone_for(value: Argument, zone: Argument | None) -> dt.tzinfo:
    """The zone to read `value` in. Only a timestamp is the same moment in every zone."""
    if zone and not is_null(value) and not is_instant(value.field.type):
        raise ArgumentError(zone, f"a zone applies to a timestamp, not to a {types.describe(value.field)}")
    return zones.zone_of(zone)


def split(values: Numbers, size: int) -> tuple[Numbers, Numbers]:
    """`divmod`, of which numpy's own is several times slower."""
    quotients = values // size
    return quotients, values - quotients * size


def read(array: pa.Array, zone: dt.tzinfo = dt.UTC) -> Reading:
    stored = numbers(array).astype(np.int64, copy=False)
    if pa.types.is_date(array.type):
        return Reading(stored * DAY)
    seconds, ticks = split(stored, ticks_per_second(array.type))
    if zone is dt.UTC:
        return Reading(seconds, ticks)
    offsets = zones.offsets_at(zone, seconds)
    return Reading(seconds + offsets, ticks, offsets)


def read_days(array: pa.Array, zone: dt.tzinfo) -> Numbers:
    if pa.types.is_date(array.type):
        return numbers(array)
    if zone is dt.UTC:
        return numbers(array) // (DAY * ticks_per_second(array.type))
    return read(array, zone).seconds // DAY


def build(seconds: Numbers, ticks: Numbers | int, kind: pa.DataType, valid: Mask) -> pa.Array:
    """Null for a moment outside the years 1 to 9999, or outside those that nanoseconds reach."""
    rate = ticks_per_second(kind)
    reach = (2**63 - 1) // rate
    valid = valid & (seconds >= max(FIRST_SECOND, -reach)) & (seconds <= min(LAST_SECOND, reach - 1))
    return from_numbers(seconds // DAY if pa.types.is_date(kind) else seconds * rate + ticks, kind, valid)


def years_of(kind: pa.DataType) -> str:
    return "the years 1678 to 2261" if ticks_per_second(kind) == NANOS else "the years 1 to 9999"


def tabulated(compute: Callable[[Numbers], Numbers], values: Numbers) -> Numbers:
    """Data spans few days or months, so calendar arithmetic is done once for each and then looked up."""
    if (
        len(values) < _FEWEST_FOR_A_TABLE
        or (high := int(values.max())) - (low := int(values.min())) > _LONGEST_TABLE
    ):
        return compute(values.astype(np.int64))
    start = low // _TABLE_STEP * _TABLE_STEP
    table = _table(compute, start, (high // _TABLE_STEP + 1) * _TABLE_STEP)
    return table.take(np.subtract(values, start, dtype=np.intp), mode="clip")


@lru_cache(32)
def _table(compute: Callable[[Numbers], Numbers], start: int, stop: int) -> Numbers:
    return compute(np.arange(start, stop))


def month_of(days: Numbers) -> Numbers:
    """The months since January 1970."""
    return days.astype("M8[D]").astype("M8[M]").view(np.int64)


def first_day_of(months: Numbers) -> Numbers:
    return months.astype("M8[M]").astype("M8[D]").view(np.int64)


def start_of(days: Numbers, months: int) -> Numbers:
    """The first day of the month, quarter or year, which is that many `months` long."""
    return first_day_of(month_of(days) // months * months)


def _weekday(days: Numbers) -> Numbers:
    return np.asarray((days + 3) % 7 + 1)


def _week(days: Numbers) -> Numbers:
    thursday = days - _weekday(days) + 4
    return np.asarray((thursday - start_of(thursday, 12)) // 7 + 1)


CALENDAR_PARTS: dict[str, Callable[[Numbers], Numbers]] = {
    "year": lambda days: month_of(days) // 12 + 1970,
    "quarter": lambda days: month_of(days) % 12 // 3 + 1,
    "month": lambda days: month_of(days) % 12 + 1,
    "week": _week,
    "day": lambda days: days - start_of(days, 1) + 1,
    "day_of_week": _weekday,
    "day_of_year": lambda days: days - start_of(days, 12) + 1,
}
