"""The ways in which a column of text may be read, each of which notes how well it fits the values."""

import re
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct
from msgspec.structs import replace

from avpath.arrow import numbers
from avpath.arrow.columns import Mask, to_mask
from avpath.arrow.holdings import TEXT, Holding, Question
from avpath.functions import spellings
from avpath.functions.spellings import found

_MOST_SPELLINGS = 50_000
_LONG_DIGITS = 18
_CENTURY = 1950
AS_TEXT = "or write string({}) to treat it as text"
_ORDERS = {"day first": ("dd", "MM"), "month first": ("MM", "dd")}
_ISO = r"^\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?(?:Z|[+-]\d\d:\d\d)?)?$"
_ZONE = r":\d\d(?:[.,]\d+)? ?(?:[AaPp][Mm] ?)?(?:[Zz]|UTC|GMT|[+-]\d\d(?::?\d\d)?|[A-Z]{1,3}T)$"


class DistinctValues(Struct, frozen=True):
    """The distinct values of a batch that are not missing."""

    text: pa.Array
    counts: np.ndarray
    example: Callable[[str], str]  # a value with its place

    def where(self, mask: Mask) -> "DistinctValues":
        return self if mask.all() else replace(self, text=self.text.filter(mask), counts=self.counts[mask])

    def first(self, mask: Mask) -> str:
        return self.example(self.text[int(mask.argmax())].as_py()) if mask.any() else ""


class Candidate:
    """One way to read a column, and how well it fits."""

    def __init__(self) -> None:
        self.fitting = 0
        self.fitting_distinct = 0
        self.fits: Mask = np.zeros(0, bool)  # of the last values
        self.misfit = ""
        self.has_missing = False  # which a strict cast refuses
        self.examples: dict[str, str] = {}  # the first value with each trait

    def count(self, values: DistinctValues, fits: Mask) -> None:
        self.fitting += int(values.counts[fits].sum())
        self.fitting_distinct += int(fits.sum())
        self.fits = fits
        self.misfit = self.misfit or values.first(~fits)

    def note(self, trait: str, values: DistinctValues, has_it: Callable[[], Mask]) -> None:
        if trait not in self.examples and (example := values.first(has_it())):
            self.examples[trait] = example

    def add(self, values: DistinctValues) -> None:
        raise NotImplementedError

    def holding(self) -> Holding:
        raise NotImplementedError

    def stray(self, kinds: str, cast: str) -> Question | None:
        hint = f"write {cast} to take such values as null, {AS_TEXT}"
        return Question(f"{{}} holds {kinds}, but also {self.misfit}", hint) if self.misfit else None


class AsTruths(Candidate):
    def __init__(self) -> None:
        super().__init__()
        self.truths: dict[str, bool] = {}

    @property
    def words(self) -> set[str]:
        return {text.strip().lower() for text in self.truths}

    def add(self, values: DistinctValues) -> None:
        truths = spellings.to_truths(values.text)
        self.count(values, fits := to_mask(truths.is_valid()))
        self.truths.update(
            zip(values.where(fits).text.to_pylist(), truths.drop_null().to_pylist(), strict=True)
        )

    def holding(self) -> Holding:
        are_letter_codes = self.words & {"t", "f"} and self.words & {"y", "n"}
        in_order = [truth for _, truth in sorted(self.truths.items())]
        if are_letter_codes or self.words <= {"0", "1"} or (self.misfit and len(set(in_order)) < 2):
            return TEXT  # such as F among M and F
        stray = self.stray("true and false", "try_boolean({})")
        return Holding(
            "boolean", pa.bool_(), is_in_order=in_order in ([False], [True], [False, True]), stray=stray
        )


class AsNumbers(Candidate):
    def __init__(self, decimal_mark: str) -> None:
        super().__init__()
        self.mark = decimal_mark
        self.whole_digits: set[int] = set()
        self.scale = 0
        self.units: dict[str, str] = {}
        self.texts: dict[str, str] = {}  # the first spelling of each number
        self.twins: tuple[str, ...] = ()  # two spellings of one number

    def add(self, values: DistinctValues) -> None:
        numerals = spellings.to_numerals(values.text, self.mark)
        fits = to_mask(numerals.is_valid())
        self.count(values, fits)
        self.note("word", values, lambda: ~fits & ~found(values.text, r"^\d{4}[\dA-Z-]+$"))
        if not fits.any():
            return
        values, numerals = values.where(fits), numerals.filter(fits)
        text = values.text
        self.note("code", values, lambda: found(text, r"^\s*(?:0\d+|\+[\d ]{9,})\s*$"))
        self.note("mark", values, lambda: found(text, r"[.,]\d"))
        self.note("fraction", values, lambda: found(numerals, r"\."))
        self.note("exponent", values, lambda: found(numerals, "[a-zA-Z]"))
        self.note("respelled", values, lambda: to_mask(pc.not_equal(text, numerals)))
        self.note("no version", values, lambda: ~found(text, r"^\d+(?:[.,](?:0|[1-9]\d*))?$"))
        self.note("amount", values, lambda: ~found(text, rf"^\+?\d+(?:[{self.mark}]\d+)?$"))
        if "amount" not in self.examples and not self.twins and len(self.texts) < _MOST_SPELLINGS:
            self._find_twins(numerals[:_MOST_SPELLINGS])
        if "respelled" in self.examples:
            self._add_units(values.where(found(numerals, "[1-9]") & ~found(numerals, "[a-zA-Z]")))
        unsigned = pc.ascii_ltrim(numerals, "-")
        sizes, points = pc.binary_length(unsigned).to_numpy(), pc.find_substring(unsigned, ".").to_numpy()
        self.whole_digits.update(np.unique(np.where(points < 0, sizes, points)).tolist())
        self.scale = max(self.scale, int(np.where(points < 0, 0, sizes - points - 1).max()))

    def _find_twins(self, numerals: pa.Array) -> None:
        shortest = pc.replace_substring_regex(numerals, r"(?:(\.\d*[1-9])|\.)0*$", r"\1")
        for number, text in zip(shortest.to_pylist(), numerals.to_pylist(), strict=True):
            if (first := self.texts.setdefault(number, text)) != text:
                self.twins = tuple(sorted((first, text)))
                return

    def _add_units(self, values: DistinctValues) -> None:
        units = spellings.units_of(values.text)
        for unit in set(pc.unique(units).to_pylist()) - self.units.keys():
            self.units[unit] = values.first(to_mask(pc.equal(units, unit)))

    @property
    def unit(self) -> str:
        return max(self.units, default="")

    def holding(self) -> Holding:
        traits = self.examples
        if "code" in traits and (self.misfit or not (self.unit or "fraction" in traits)):
            return TEXT
        is_one_width = len(self.whole_digits) == 1 and not traits.keys() & {"amount", "respelled"}
        if self.misfit and is_one_width and not traits.keys() & {"word", "fraction"}:
            return TEXT  # such as 94105-1234 among postcodes
        whole = max(self.whole_digits)
        precisions = [most for most in (18, 38, numbers.MAX_DECIMAL_DIGITS) if most >= whole + self.scale]
        if "exponent" in traits:
            kind = pa.float64()
        elif not precisions:
            return TEXT
        elif self.scale or whole > _LONG_DIGITS:
            kind = numbers.decimal_type(precisions[0], self.scale)
        else:
            kind = pa.int64()
        holding = Holding(
            "number",
            kind,
            self.mark,
            self.unit,
            is_standard="respelled" not in traits,
            may_be_codes="no version" not in traits,
            is_digits="amount" not in traits,
            is_one_width=is_one_width,
            doubt=self._mixed_units(),
            stray=self.stray("numbers", "try_double({})"),
        )
        return self._with_twins(holding) if holding.is_digits and self.twins else holding

    def _mixed_units(self) -> Question | None:
        units = [unit for unit in self.units if unit or "%" in self.units]
        examples = [self.units[unit] for unit in units if units[1:] or unit in spellings.SCALING]
        if not examples:
            return None
        cause = f"{{}} holds amounts whose currency or unit differs, such as {' and '.join(examples[:2])}"
        rate = f'if({{}} *== "{self.unit}", RATE, 1)'
        hint = f'convert them, as in number({{}}, "{self.mark}") * {rate}'
        return Question(cause, f"{hint}, {AS_TEXT}")

    def _with_twins(self, holding: Holding) -> Holding:
        cause = f"{{}} holds both {' and '.join(self.twins)}, which may be one number or two codes"
        question = Question(cause, f'write number({{}}, "{self.mark}") for numbers, {AS_TEXT}')
        if not holding.may_be_codes or "." not in self.twins[0]:
            return replace(holding, key_doubt=question)
        if not self.twins[1].endswith((".10", ".20")):  # few versions get as far as 5.50
            holding = replace(holding, key_doubt=question)
        if len(self.whole_digits) == 1 and not self.misfit:
            return replace(holding, is_in_order=True)
        return replace(holding, order_doubt=question)


class AsDates(Candidate):
    def __init__(self, order: str) -> None:
        super().__init__()
        self.order = _ORDERS[order]
        self.starts: set[str] = set()
        self.shapes: set[str] = set()

    def add(self, values: DistinctValues) -> None:
        if len(self.shapes) == 1 and found(values.text, f"^{min(self.shapes)}$").all():  # nothing new to note
            days = spellings.to_moments(values.text, "timestamp", [])
            self.count(values, to_mask(days.is_valid()))
            return
        text = pc.utf8_trim_whitespace(values.text)
        fits, pending = np.zeros(len(text), bool), found(text, f"^(?:{'|'.join(spellings.DATES)})")
        for start, written in spellings.DATES.items():
            if pending.any() and (own := pending & found(text, f"^{start}")).any():
                pending &= ~own
                options: list[str | int] = [
                    *self._patterns(written, clocks=2, zone="[[ ]X]", fraction="S"),
                    _CENTURY,
                ]
                fits[own] = to_mask(spellings.to_moments(text.filter(own), "date", options).is_valid())
                if fits[own].any():
                    self.starts.add(written)
        self.count(values, fits)
        if not fits.any():
            return
        values, text = values.where(fits), text.filter(fits)
        is_zoned = found(text, _ZONE)
        self.note("zone", values, lambda: is_zoned)
        self.note("no zone", values, lambda: ~is_zoned)
        self.note("clock", values, lambda: found(text, ":"))
        self.note("half", values, lambda: found(text, r"\d ?[AaPp][Mm]\b"))
        self.note("nanoseconds", values, lambda: found(text, r":\d\d[.,]\d{6}0*[1-9]"))
        self.note("respelled", values, lambda: ~found(values.text, _ISO))
        self.note("either order", values, lambda: found(text, r"^\d\d?[-./]\d\d?[-./]"))
        if "respelled" not in self.examples and len(self.shapes) < 2:
            self._add_shape(text)

    def _add_shape(self, text: pa.Array) -> None:
        """ISO 8601 texts of one length and offset are in time order."""
        first = text[0].as_py()
        zone = re.search(r"(?:Z|[+-]\d\d:\d\d)?$", first)
        local, offset = first[: zone.start() if zone else None], zone[0] if zone else ""
        shape = re.sub(r"\d", r"\\d", re.escape(local)) + re.escape(offset)
        self.shapes |= {shape} if found(text, f"^{shape}$").all() else {shape, ""}

    def _patterns(self, written: str, clocks: int, zone: str, fraction: str) -> list[str]:
        day = written.format(*self.order)
        if not clocks or "d" not in day:
            return [day]
        times = (clock.replace(".S", f"[.][,]{fraction}") for clock in spellings.CLOCKS[:clocks])
        return [f"{day}[['T'][,][:][ ]{clock}{zone}]" for clock in times]

    def holding(self) -> Holding:
        traits = self.examples
        kind = "timestamp" if "zone" in traits else "local_timestamp" if "clock" in traits else "date"
        unit, fraction = ("ns", "S" * 9) if "nanoseconds" in traits else ("us", "S")
        way = ("clock" in traits) + ("half" in traits), "[[ ]X]" * ("zone" in traits), fraction
        starts = [written for written in spellings.DATES.values() if written in self.starts]
        holding = Holding(
            kind,
            pa.date32() if kind == "date" else pa.timestamp(unit, "UTC" if "zone" in traits else None),
            patterns=tuple(pattern for written in starts for pattern in self._patterns(written, *way)),
            is_standard="respelled" not in traits,
            is_in_order="respelled" not in traits and len(self.shapes) == 1 and not self.misfit,
            stray=self.stray("dates", f"try_{kind}({{}})"),
        )
        if self.has_short_years:
            cause = "{} holds dates whose year has two digits, which does not say the century"
            hint = f"give the first year that it can mean, as in {self.cast(holding, bool(self.misfit))}"
            return replace(holding, doubt=Question(cause, f"{hint}, {AS_TEXT}"))
        if "zone" in traits and "no zone" in traits:
            cause = f"{{}} holds times with an offset, {traits['zone']}, and without, {traits['no zone']}"
            hint = f'give the zone of the latter, as in {"try_" * self.has_missing}timestamp({{}}, "UTC")'
            return replace(holding, zone_doubt=Question(cause, hint))
        return holding

    @property
    def has_short_years(self) -> bool:
        return any(not written.endswith("yyyy") for written in self.starts if written.endswith("yy"))

    def cast(self, holding: Holding, has_strays: bool) -> str:
        options = [f'"{pattern}"' for pattern in holding.patterns] + [str(_CENTURY)] * self.has_short_years
        return f"{'try_' * (self.has_missing or has_strays)}{holding.kind}({{}}, {', '.join(options)})"


class AsTimes(Candidate):
    def add(self, values: DistinctValues) -> None:
        fits = found(values.text, r"^\s*\d\d?:\d\d")
        if fits.any():
            times = spellings.to_moments(values.text.filter(fits), "time", spellings.CLOCKS)
            fits[fits] = to_mask(times.is_valid())
        self.count(values, fits)
        self.note("respelled", values, lambda: ~found(values.text, r"^\d\d:\d\d(?::\d\d)?$"))

    def holding(self) -> Holding:
        stray = self.stray("times of day", "try_time({})")
        is_in_order = "respelled" not in self.examples  # also with lengths of time, such as 36:00, among them
        return Holding(
            "time", pa.time64("us"), patterns=spellings.CLOCKS, is_in_order=is_in_order, stray=stray
        )
