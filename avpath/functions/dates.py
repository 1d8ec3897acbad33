"""Parts, arithmetic and formatting of dates and times. A timestamp is read in UTC unless a zone is given."""

import datetime as dt
from functools import partial

import numpy as np
import pyarrow as pa

from avpath import types
from avpath.functions import clock, date_writing, zones
from avpath.functions.binding import INTEGER, MOMENT, NUMBER, TEXT, call, choice, expect, is_null
from avpath.functions.buffers import Numbers, from_numbers, numbers, present
from avpath.functions.clock import DAY, NANOS
from avpath.functions.date_patterns import DATE_LETTERS, OFFSET_LETTERS, TIME_LETTERS, letters_of, parts_of
from avpath.functions.declaration import Argument, ArgumentError, Call, Example, Function, function
from avpath.functions.number_casts import to_number
from avpath.functions.refusals import Conversion, Stage, refuse, strict

_MONTHS_IN = {"years": 12, "quarters": 3, "months": 1}
_DAYS_IN = {"weeks": 7, "days": 1}
_SECONDS_IN = {"hours": 3600, "minutes": 60, "seconds": 1}
_IN_A_SECOND = {"milliseconds": 10**3, "microseconds": 10**6}
_UNITS = [*_MONTHS_IN, *_DAYS_IN, *_SECONDS_IN, *_IN_A_SECOND]
_EPOCH_UNITS = {"seconds": 1, **_IN_A_SECOND, "nanoseconds": NANOS}
_WHOLE_SPAN = clock.LAST_SECOND - clock.FIRST_SECOND
_EVENING = 'timestamp("2024-05-17T21:30:45Z")'

_month_of = partial(clock.tabulated, clock.month_of)
_first_day_of = partial(clock.tabulated, clock.first_day_of)


def _expect_part(value: Argument, blamed: Argument, of_calendar: bool, what: str) -> None:
    expect(value, MOMENT)
    if (pa.types.is_time if of_calendar else pa.types.is_date)(value.field.type):
        hint = None if of_calendar else "convert it with timestamp(...)"
        raise ArgumentError(blamed, f"a {types.describe(value.field)} has no {what}", hint)


def _unit(value: Argument, unit: Argument | None) -> str:
    name = "days" if unit is None else choice(unit, _UNITS, "a unit of time")
    _expect_part(value, unit or value, name in _MONTHS_IN or name in _DAYS_IN, name)
    return name


def _part(name: str, doc: str, result: str, seconds: int = 0, cycle: int = 0) -> Function:
    def bind(value: Argument, zone: Argument | None = None) -> Call:
        _expect_part(value, value, not cycle, name.replace("_", " "))
        where = clock.zone_for(value, zone)

        def kernel(array: pa.Array) -> pa.Array:
            if cycle:
                values = clock.split(clock.read(array, where).seconds // seconds, cycle)[1]
            else:
                values = clock.tabulated(clock.CALENDAR_PARTS[name], clock.read_days(array, where))
            return from_numbers(values, pa.int32(), present(array))

        return call(pa.int32(), [value], kernel)

    bind.__doc__ = f"{doc} A timestamp is read in `zone`, UTC by default."
    return Function(name, bind, [Example(f"{name}({_EVENING})", result)])


YEAR = _part("year", "The year.", "2024")
QUARTER = _part("quarter", "The quarter, from 1 to 4.", "2")
MONTH = _part("month", "The month, from 1 to 12.", "5")
WEEK = _part("week", "The ISO 8601 week, from 1 to 53.", "20")
DAY_OF_MONTH = _part("day", "The day of the month.", "17")
DAY_OF_WEEK = _part("day_of_week", "The day of the week, from 1 for Monday to 7 for Sunday.", "5")
DAY_OF_YEAR = _part("day_of_year", "The day of the year, from 1 to 366.", "138")
HOUR = _part("hour", "The hour, from 0 to 23.", "21", seconds=3600, cycle=24)
MINUTE = _part("minute", "The minute, from 0 to 59.", "30", seconds=60, cycle=60)
SECOND = _part("second", "The whole second, from 0 to 59.", "45", seconds=1, cycle=60)


def _add_months(days: Numbers, months: Numbers) -> Numbers:
    start = _month_of(days)
    end = start + months
    return np.asarray(
        np.minimum(_first_day_of(end) + (days - _first_day_of(start)), _first_day_of(end + 1) - 1)
    )


@function(
    Example('date_add(date("2024-02-27"), .days)', '"2024-03-01"', {"days": 3}),
    Example('date_add(date("2024-03-31"), -1, "month")', '"2024-02-29"'),
    Example('date_add(timestamp("2024-03-30T12:00Z"), 1, "day", "Europe/Paris")', '"2024-03-31T11:00:00Z"'),
)
def date_add(
    value: Argument, amount: Argument, unit: Argument | None = None, zone: Argument | None = None
) -> Call:
    """The date, time or timestamp moved by `amount` days, or by another `unit`.

    Units: years, quarters, months, weeks, days, hours, minutes, seconds, milliseconds and microseconds.
    Days and longer units keep the time on the clocks of `zone`. A day that the month lacks becomes its last.
    """
    name, where, kind = _unit(value, unit), clock.zone_for(value, zone), value.field.type
    expect(amount, INTEGER)
    rate = clock.ticks_per_second(kind)
    if unit and not is_null(value) and _IN_A_SECOND.get(name, 1) > rate:
        raise ArgumentError(unit, f"this {types.describe(value.field)} does not keep {name}")
    # Any larger count leaves the calendar, and this one cannot overflow on the way.
    most = _WHOLE_SPAN * _IN_A_SECOND.get(name, 1)

    def kernel(array: pa.Array, amounts: pa.Array) -> pa.Array:
        valid = fits = present(array, amounts)
        counts = np.clip(numbers(amounts).astype(np.int64, copy=False), -most - 1, most + 1)
        if name in _SECONDS_IN or name in _IN_A_SECOND:
            seconds, ticks = _elapse(clock.read(array), counts, name, rate)
            fits = valid & (seconds // DAY == 0) if pa.types.is_time(kind) else valid
        else:
            shown = clock.read(array, where)
            seconds, ticks = _turn_calendar(shown.seconds, counts, name), shown.ticks
            if where is not dt.UTC:
                offsets, exists = zones.offsets_of_clocks(where, seconds)
                seconds, fits = seconds - offsets, valid & exists
        result = clock.build(seconds, ticks, kind, fits)
        limits = "the day" if pa.types.is_time(kind) else clock.years_of(kind)
        gap = "" if where is dt.UTC else f", or is a time that the clocks in {where} skip"
        complaint = f"{{}} plus {{}} {name} is outside {limits}{gap}"
        refuse(valid & ~present(result), complaint, (array, value), (amounts, amount))
        return result

    return call(kind, [value, amount], kernel, can_fail=True)


def _elapse(reading: clock.Reading, counts: Numbers, unit: str, rate: int) -> tuple[Numbers, Numbers | int]:
    if unit in _SECONDS_IN:
        return reading.seconds + counts * _SECONDS_IN[unit], reading.ticks
    whole, rest = clock.split(counts, _IN_A_SECOND[unit])
    carried, ticks = clock.split(rest * (rate // _IN_A_SECOND[unit]) + reading.ticks, rate)
    return reading.seconds + whole + carried, ticks


def _turn_calendar(seconds: Numbers, counts: Numbers, unit: str) -> Numbers:
    if unit in _DAYS_IN:
        return np.asarray(seconds + counts * (_DAYS_IN[unit] * DAY))
    days, time_of_day = clock.split(seconds, DAY)
    return np.asarray(
        _add_months(days, np.clip(counts * _MONTHS_IN[unit], -(2**32), 2**32)) * DAY + time_of_day
    )


@function(
    Example('date_diff(date("2024-02-01"), date("2024-03-01"))', "29"),
    Example('date_diff(date("1990-06-15"), date("2024-06-14"), "years")', "33"),
)
def date_diff(
    start: Argument, end: Argument, unit: Argument | None = None, zone: Argument | None = None
) -> Call:
    """The whole days, or other units of `date_add`, from `start` to `end`; negative if `end` is earlier.

    A month is whole once its day and time come round again, so years give an age.
    """
    name, where = _unit(start, unit), clock.zone_for(start, zone)
    expect(end, MOMENT)
    kinds = [types.describe(each.field) for each in (start, end) if not is_null(each)]
    if len(set(kinds)) > 1:
        raise ArgumentError(
            end, f"expected a {kinds[0]}, found a {kinds[1]}", f"convert it with {kinds[0]}(...)"
        )
    where = where if name in _MONTHS_IN or name in _DAYS_IN else dt.UTC

    def kernel(starts: pa.Array, ends: pa.Array) -> pa.Array:
        valid = present(starts, ends)
        if pa.types.is_date(starts.type) and name == "days":
            return from_numbers(
                np.subtract(numbers(ends), numbers(starts), dtype=np.int64), pa.int64(), valid
            )
        first, last = clock.read(starts, where), clock.read(ends, where)
        nanos = np.subtract(_nanos(last, ends.type), _nanos(first, starts.type))
        if name in _IN_A_SECOND:
            far = valid & (np.abs(last.seconds - first.seconds) >= 2**63 // _IN_A_SECOND[name] - 1)
            refuse(far, f"the {name} from {{}} to {{}} do not fit a long", (starts, start), (ends, end))
        return from_numbers(_whole_units(first.seconds, last.seconds, nanos, name), pa.int64(), valid)

    return call(pa.int64(), [start, end], kernel, can_fail=name in _IN_A_SECOND)


def _nanos(reading: clock.Reading, kind: pa.DataType) -> Numbers | int:
    return reading.ticks * (NANOS // clock.ticks_per_second(kind))


def _whole_units(first: Numbers, last: Numbers, nanos: Numbers, unit: str) -> Numbers:
    """Counts in a fine unit, notes which way the remainder points, then cuts toward zero."""
    if unit in _MONTHS_IN:
        months = [_month_of(seconds // DAY) for seconds in (first, last)]
        rest = (last - _first_day_of(months[1]) * DAY) - (first - _first_day_of(months[0]) * DAY)
        count, rest, size = months[1] - months[0], rest * NANOS + nanos, _MONTHS_IN[unit]
    elif unit in _IN_A_SECOND:
        fine, rest = clock.split(nanos, NANOS // _IN_A_SECOND[unit])
        count, size = (last - first) * _IN_A_SECOND[unit] + fine, 1
    else:
        count, rest, size = last - first, nanos, _SECONDS_IN.get(unit) or _DAYS_IN[unit] * DAY
    signs = np.sign(count)
    return np.asarray(signs * ((np.abs(count) - (signs * rest < 0)) // size))


@function(
    Example('date_trunc(date("2024-05-17"), "quarter")', '"2024-04-01"'),
    Example(f'date_trunc({_EVENING}, "day", "Asia/Tokyo")', '"2024-05-17T15:00:00Z"'),
)
def date_trunc(value: Argument, unit: Argument, zone: Argument | None = None) -> Call:
    """The start of the year, month, day or other unit of `date_add` that holds it. Weeks start on Monday."""
    name, where, kind = _unit(value, unit), clock.zone_for(value, zone), value.field.type

    def start_of(days: Numbers) -> Numbers:
        if name in _MONTHS_IN:
            return clock.start_of(days, _MONTHS_IN[name])
        return np.asarray(days - (days + 3) % _DAYS_IN[name])  # 1970 began three days after a Monday

    def convert(array: pa.Array) -> pa.Array:
        if name in _MONTHS_IN or name in _DAYS_IN:
            seconds = clock.tabulated(start_of, clock.read_days(array, where)) * DAY
            offsets = 0 if where is dt.UTC else zones.offsets_of_clocks(where, seconds)[0]
            return clock.build(seconds - offsets, 0, kind, present(array))
        shown = clock.read(array, where)
        size = _SECONDS_IN.get(name, 1)
        step = max(clock.ticks_per_second(kind) // _IN_A_SECOND.get(name, 1), 1)
        seconds = shown.seconds // size * size - shown.offsets
        return clock.build(seconds, shown.ticks // step * step, kind, present(array))

    return strict(value, Conversion(kind, [Stage(convert, f"has no such start in {clock.years_of(kind)}")]))


@function(
    Example('format_date(date("2024-03-05"), "EEE, d MMMM yyyy")', '"Tue, 5 March 2024"'),
    Example(f'format_date({_EVENING}, "h:mm a XXX", "America/New_York")', '"5:30 PM -04:00"'),
)
def format_date(value: Argument, pattern: Argument, zone: Argument | None = None) -> Call:
    """The value as text, by a pattern as in `date`. A timestamp is shown in `zone`, UTC by default."""
    expect(value, MOMENT)
    parts, where, kind = parts_of(pattern), clock.zone_for(value, zone), value.field.type
    for letter in sorted(letters_of(parts)):
        if letter in DATE_LETTERS + TIME_LETTERS:
            _expect_part(value, pattern, letter in DATE_LETTERS, f"part for the pattern's {letter}")
        if letter in OFFSET_LETTERS and not is_null(value) and not clock.is_instant(kind):
            raise ArgumentError(pattern, f"a {types.describe(value.field)} has no offset for {letter}")
        if letter == "z" and where not in (None, dt.UTC):
            hint = "write XXX for the offset, such as -04:00"
            raise ArgumentError(pattern, "z is the zone's name, which is written only for UTC", hint)

    def convert(array: pa.Array) -> pa.Array:
        if not len(array):
            return pa.array([], pa.string())
        reading = clock.read(array, where)
        low, high = (0, DAY - 1) if pa.types.is_time(kind) else (clock.FIRST_SECOND, clock.LAST_SECOND)
        valid = present(array) & (reading.seconds >= low) & (reading.seconds <= high)
        return date_writing.write(parts, reading, clock.ticks_per_second(kind), valid)

    return strict(
        value, Conversion(pa.string(), [Stage(convert, "is outside the times that a pattern writes")])
    )


def _epoch_rate(unit: Argument | None) -> int:
    return 1 if unit is None else _EPOCH_UNITS[choice(unit, _EPOCH_UNITS, "a unit of epoch time")]


@function(
    Example("from_epoch(1700000000.5)", '"2023-11-14T22:13:20.500000Z"'),
    Example('from_epoch(1700000000000, "milliseconds")', '"2023-11-14T22:13:20Z"'),
    names_type=True,
)
def from_epoch(count: Argument, unit: Argument | None = None) -> Call:
    """The timestamp that many seconds, milliseconds, microseconds or nanoseconds after 1970 began in UTC."""
    expect(count, NUMBER, TEXT)
    rate = _epoch_rate(unit)
    kind = pa.timestamp("ns" if rate == NANOS else "us", "UTC")
    factor = clock.ticks_per_second(kind) // rate

    def convert(array: pa.Array) -> pa.Array:
        if pa.types.is_integer(array.type):
            seconds, rest = clock.split(numbers(array).astype(np.int64), rate)
            return clock.build(seconds, rest * factor, kind, present(array))
        scaled = to_number(array, pa.decimal128(19, len(str(factor)) - 1)).view(pa.decimal128(19, 0))
        ticks = to_number(scaled, pa.int64())
        return clock.build(*clock.split(numbers(ticks), rate * factor), kind, present(ticks))

    complaint = f"is not a time in {clock.years_of(kind)} that a timestamp holds exactly; is the unit right?"
    return strict(count, Conversion(kind, [Stage(convert, complaint)]))


@function(Example('to_epoch(timestamp("2023-11-14T22:13:20Z"), "milliseconds")', "1700000000000"))
def to_epoch(value: Argument, unit: Argument | None = None) -> Call:
    """The whole seconds, or other units of `from_epoch`, since 1970 began. A date starts in UTC."""
    _expect_part(value, value, True, "date")
    rate = _epoch_rate(unit)

    def convert(array: pa.Array) -> pa.Array:
        reading = clock.read(array)
        counts = reading.seconds * rate + _nanos(reading, array.type) // (NANOS // rate)
        return from_numbers(counts, pa.int64(), present(array) & (counts // rate == reading.seconds))

    return strict(value, Conversion(pa.int64(), [Stage(convert, "is too far from 1970 for a long")]))
