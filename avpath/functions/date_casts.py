"""The conversions behind `date`, `time`, `timestamp` and `local_timestamp`."""

import datetime as dt
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct
from msgspec.structs import replace

from avpath import types
from avpath.arrow.columns import only_where, struct_of
from avpath.arrow.holdings import holding_of
from avpath.functions import clock, zones
from avpath.functions.binding import TEXT, Kind, constant, expect, integer_between, is_null
from avpath.functions.buffers import numbers, present
from avpath.functions.date_patterns import OFFSET_LETTERS, Part, letters_of, parts_of, tokenize
from avpath.functions.date_reading import T_OR_SPACE, compile_steps, parse
from avpath.functions.declaration import Argument, ArgumentError
from avpath.functions.refusals import Conversion, Stage

_ISO_DATE = tokenize("yyyy-MM-dd")
_ISO_TIME = tokenize("HH:mm[:ss[.S]]")
_ISO_LOCAL = [*_ISO_DATE, Part("["), T_OR_SPACE, *_ISO_TIME, Part("]")]
_ISO_INSTANT = [*_ISO_LOCAL[:-1], *tokenize("[[ ]X]]")]
_TIMESTAMP = Kind("a timestamp", pa.types.is_timestamp)
_DATE = Kind("a date", pa.types.is_date)
_TIME = Kind("a time", pa.types.is_time)
# A pattern letter is of no use without one of the larger units that it counts within.
_NEEDS = {"d": "M", "E": "dD", "m": "Hh", "s": "m", "S": "s", "a": "Hh"}


class _Options(Struct):
    patterns: dict[str, list[Part]] = {}
    century: int = 0
    zone: Argument | None = None
    holds_nanos: bool = False

    @property
    def unit(self) -> str:
        parts = (part for pattern in self.patterns.values() for part in pattern)
        is_fine = self.holds_nanos or any(part.letter == "S" and part.width > 6 for part in parts)
        return "ns" if is_fine else "us"


def to_date(value: Argument, *options: Argument) -> Conversion:
    """A date, from text or from a timestamp.

    Text is ISO 8601, unless the options give patterns in Java's style, which are tried in order:
    `yyyy` year, `MM` month, `MMM` or `MMMM` its English name, `dd` day, `DDD` day of the year,
    `EEE` day name, `HH` hour, `hh` with `a` for AM or PM, `mm` minute, `ss` second, `SSS` fraction,
    `XXX` offset, `'text'` literal, `[...]` optional. With `yy`, add the first year of its century:
    1930 reads 30 to 99 as 1930 to 1999, and 00 to 29 as 2000 to 2029.

    A timestamp gives its date in UTC, or in a zone among the options. So does its ISO 8601 text, which is a
    bad record if its offset puts it on another day than UTC.
    """
    read = _options(value, options, "y", _DATE)
    zone, source = clock.zone_for(value, read.zone), value.field.type
    if not pa.types.is_temporal(source):
        return _from_text(pa.date32(), read, _ISO_INSTANT)
    return Conversion(source, []) if _DATE.holds(source) else _as_shown(zone, pa.date32())


def to_time(value: Argument, *options: Argument) -> Conversion:
    """A time of day, from text or from a timestamp. The options are those of `date`."""
    read = _options(value, options, "Hh", _TIME)
    zone, source = clock.zone_for(value, read.zone), value.field.type
    if not pa.types.is_temporal(source):
        return _from_text(pa.time64(read.unit), read, _ISO_TIME)
    if pa.types.is_time(source):
        return Conversion(source, [])
    target = pa.time64(source.unit) if source.unit in ("us", "ns") else pa.time32(source.unit)

    def convert(array: pa.Array) -> pa.Array:
        shown = clock.read(array, zone)
        return clock.build(shown.seconds % clock.DAY, shown.ticks, target, present(array))

    return Conversion(target, [Stage(convert)])


def to_timestamp(value: Argument, *options: Argument) -> Conversion:
    """An instant, from text, a date or a local timestamp. The options are those of `date`.

    A value with no offset of its own is in UTC, or in a zone among the options, such as `"Europe/Paris"` or
    `"+02:00"`. A time that the zone's clocks skip is a bad record; one that they show twice is the earlier.
    It keeps microseconds, or nanoseconds if the source's text has them or a pattern has more than six `S`.
    """
    read = _options(value, options, "y", _DATE)
    zone, source = zones.zone_of(read.zone), value.field.type
    if not pa.types.is_temporal(source):
        return _from_text(pa.timestamp(read.unit, "UTC"), read, _ISO_INSTANT, zone)
    if clock.is_instant(source):
        return Conversion(source, [])
    target = pa.timestamp(getattr(source, "unit", "us"), "UTC")

    def convert(array: pa.Array) -> pa.Array:
        shown = clock.read(array)
        offsets, exists = zones.offsets_of_clocks(zone, shown.seconds)
        return clock.build(shown.seconds - offsets, shown.ticks, target, present(array) & exists)

    return Conversion(target, [Stage(convert, f"is not a time in {zone} within {clock.years_of(target)}")])


def to_local_timestamp(value: Argument, *options: Argument) -> Conversion:
    """A date and time with no zone. The options are those of `date`; a timestamp is read in the zone."""
    read = _options(value, options, "y", _DATE)
    zone, source = clock.zone_for(value, read.zone), value.field.type
    target = pa.timestamp(getattr(source, "unit", read.unit))
    if not pa.types.is_temporal(source):
        return _from_text(target, read, _ISO_LOCAL)
    return _as_shown(zone, target)


def _as_shown(zone: dt.tzinfo, target: pa.DataType) -> Conversion:
    def convert(array: pa.Array) -> pa.Array:
        shown = clock.read(array, zone)
        return clock.build(shown.seconds, shown.ticks, target, present(array))

    return Conversion(target, [Stage(convert, f"is outside {clock.years_of(target)}")])


def _options(value: Argument, arguments: tuple[Argument, ...], needed: str, source: Kind) -> _Options:
    options, short_year = _Options(), None
    for argument in arguments:
        if pa.types.is_integer(argument.field.type):
            if options.century:
                raise ArgumentError(argument, "the century is given twice")
            options.century = integer_between(argument, 1000, 9900, "the first year of the century")
        elif zones.looks_like_zone(constant(argument, str, "a pattern or zone")) and not options.zone:
            options.zone = argument
        else:
            parts = options.patterns[argument.value] = _readable(argument, needed)
            short_year = argument if Part("y", 2) in parts else short_year
    if short_year and not options.century:
        hint = f'add the first year that it can mean, as in "{short_year.value}", 1930; or write yyyy'
        raise ArgumentError(short_year, "yy does not say which century", hint)
    if not pa.types.is_integer(value.field.type):
        expect(value, replace(TEXT, hint=None), source, _TIMESTAMP)
    elif not options.patterns and not is_null(value):
        hint = 'give a pattern such as "yyyyMMdd", or use from_epoch(...)'
        raise ArgumentError(value, f"{types.describe(value.field)} does not say how it counts time", hint)
    options.holds_nanos = not options.patterns and getattr(holding_of(value.field).type, "unit", "") == "ns"
    return options


def _readable(pattern: Argument, needed: str) -> list[Part]:
    parts = parts_of(pattern)
    letters = letters_of(parts)
    if not letters & set(needed):
        raise ArgumentError(pattern, f"the pattern has no {'year, yyyy' if needed == 'y' else 'hour, HH'}")
    for letter, larger in _NEEDS.items():
        if letter in letters and not letters & set(larger):
            raise ArgumentError(pattern, f"the pattern has {letter} but no {larger[0] * 2}")
    if needed != "y" and letters & set(OFFSET_LETTERS):
        raise ArgumentError(pattern, "a time has no offset", "use time(timestamp(...))")
    return parts


def _from_text(
    target: pa.DataType, options: _Options, iso: list[Part], zone: dt.tzinfo = dt.UTC
) -> Conversion:
    patterns = [compile_steps(parts) for parts in options.patterns.values() or [iso]]
    nanos_per_tick = clock.NANOS // clock.ticks_per_second(target)

    def read(array: pa.Array) -> pa.Array:
        return parse(array.cast(pa.string()), patterns, options.century, pa.types.is_time(target))

    def keep_exact(parsed: pa.Array) -> pa.Array:
        return only_where(parsed, clock.split(numbers(parsed.field("nanos")), nanos_per_tick)[1] == 0)

    def build(parsed: pa.Array) -> pa.Array:
        seconds, nanos, offsets = (numbers(parsed.field(index)) for index in range(3))
        seconds = seconds - offsets if clock.is_instant(target) else seconds
        return clock.build(seconds, nanos // nanos_per_tick, target, present(parsed))

    spelling = " or ".join(f'"{pattern}"' for pattern in options.patterns) or "ISO 8601"
    if any("z" in letters_of(parts) for parts in options.patterns.values()):
        spelling += " (z reads UTC, GMT or an offset; quote a name such as 'EDT', and give its zone)"
    stages = [Stage(read, f"is not a real {types.describe(pa.field('', target))} written as {spelling}")]
    if not pa.types.is_date(target):
        finest = (
            "HH:mm:ss.SSSSSSSSS" if pa.types.is_time(target) else "yyyy-MM-dd['T'][ ]HH:mm:ss[.SSSSSSSSS]"
        )
        finest += "[X]" if clock.is_instant(target) else ""
        pattern = "a pattern with SSSSSSSSS" if options.patterns else f'the pattern "{finest}"'
        stages.append(Stage(keep_exact, f"is finer than a microsecond; {pattern} keeps that"))
    elif not options.patterns:
        choices = (
            "date(timestamp(...), ZONE) gives the day in a zone, date(substring(..., 0, 10)) that written"
        )
        stages.append(Stage(_on_the_day_of_utc, f"is on another day in UTC; {choices}"))
    if zone is not dt.UTC:
        stages.append(Stage(partial(_assume_zone, zone), f"is a time that the clocks in {zone} skip"))
    return Conversion(target, [*stages, Stage(build, f"is outside {clock.years_of(target)}")])


def _on_the_day_of_utc(parsed: pa.Array) -> pa.Array:
    seconds, offsets = numbers(parsed.field("seconds")), numbers(parsed.field("offset").fill_null(0))
    return only_where(parsed, seconds // clock.DAY == (seconds - offsets) // clock.DAY)


def _assume_zone(zone: dt.tzinfo, parsed: pa.Array) -> pa.Array:
    seconds, nanos, written = (parsed.field(index) for index in range(3))
    assumed, exists = zones.offsets_of_clocks(zone, numbers(seconds))
    children = [seconds, nanos, pc.coalesce(written, assumed)]
    return struct_of(parsed.type, children, len(parsed), present(parsed) & (exists | present(written)))
