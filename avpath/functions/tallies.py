"""Works out what a column of text holds, from all its values, a batch at a time."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from itertools import permutations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from avpath.arrow.holdings import TEXT, Holding, Question
from avpath.arrow.wording import shown
from avpath.functions import spellings
from avpath.functions.candidates import (
    AS_TEXT,
    AsDates,
    AsNumbers,
    AsTimes,
    AsTruths,
    Candidate,
    DistinctValues,
)
from avpath.functions.spellings import found

_FIRST_LOOK = 1000  # values; a column that starts with as many words is not read further
_LIKE_A_DATE = (
    r"^(?:\d\d?[-./]\d\d?[-./](?:19|20)\d\d(?:$|[ T,]+\d\d?[:.h])"
    r"|\d\d?\.?[- ]\pL{3,9}\.?[- ](?:19|20)\d\d(?:$|[ ,]+\d\d?:)"
    r"|\pL{3},? .*\d\d:\d\d.* (?:19|20)\d\d$|.*\b(?:19|20)\d\d\b.*\d\d:\d\d\S*(?:\]| [A-Z]{1,3}T)$"
    r"|(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[- ]\d\d$|/Date\(|\d{4}年\d)"
)
# 25:10:00, 1h 30m, $9/mo, Q1 2024 and Excel's ="100"
_LIKE_A_MEASURE = (
    r"^(?:\d+:\d\d(?::\d\d)?|(?:\d+ ?(?:d|h|min|m|s) ?){2,}|\p{Sc}[\d.,]+ ?/ ?\pL+"
    r'|Q[1-4][- ]\d{4}|="[\d.]+")$'
)


class _Likeness:
    """Whether most values match a pattern."""

    def __init__(self, pattern: str) -> None:
        self.pattern = pattern
        self.lead = 0
        self.example = ""

    def add(self, values: DistinctValues) -> None:
        fits = found(values.text, self.pattern)
        self.lead += int(values.counts[fits].sum() - values.counts[~fits].sum())
        self.example = self.example or values.first(fits)


class Tally:
    """A column holds the kind that more than half of its values are, apart from missing ones."""

    def __init__(self) -> None:
        self.decimal_marks: set[str | None] = set()  # what the files say; None if they leave it open
        self.thousands_marks: set[str | None] = set()
        self._counts = Counter[str]()
        self._numbers = AsNumbers("."), AsNumbers(",")
        self._dates = AsDates("day first"), AsDates("month first")
        self._dated, self._measured = _Likeness(_LIKE_A_DATE), _Likeness(_LIKE_A_MEASURE)
        self._times = AsTimes()
        self._spellings = [AsTruths(), *self._numbers, *self._dates, self._times]

    @property
    def is_settled(self) -> bool:
        """Whether it is plainly words or codes."""
        filled = self._counts["filled"]
        return filled >= _FIRST_LOOK and (
            self._best().fitting * 2 <= filled or self._best().holding() == TEXT
        )

    def add(self, text: pa.Array, place_of: Callable[[int], str]) -> None:
        """`place_of` says where the value with that index stands."""

        def example(value: str) -> str:
            return f"{shown(value)} ({place_of(pc.index(text, value).as_py())})".replace("{}", "{ }")

        head = _FIRST_LOOK * 2 if self._counts["filled"] < _FIRST_LOOK else 0
        for part in (text[:head], text[head:]):
            if len(part) > part.null_count and not self.is_settled:
                distinct, counts = pc.value_counts(part.drop_null()).flatten()
                self._add(DistinctValues(distinct, counts.to_numpy(), example))

    def _add(self, values: DistinctValues) -> None:
        is_missing = spellings.is_missing(values.text)
        self._counts["missing"] += int(is_missing.sum())
        values = values.where(~is_missing)
        if not len(values.text):
            return
        self._counts["filled"] += int(values.counts.sum())
        if self._counts["filled"] <= 3 * _FIRST_LOOK:
            self._dated.add(values)
            self._measured.add(values)
        self._counts["distinct"] += len(values.text)
        for spelling in self._spellings:
            spelling.add(values)
        for one, other in (*permutations(self._numbers), *permutations(self._dates)):
            if one in self._spellings and other in self._spellings:
                one.note("only", values, partial(np.greater, one.fits, other.fits))
        if self._counts["filled"] >= _FIRST_LOOK:
            best = self._best()
            self._spellings = [each for each in self._spellings if each is best or self._is_common(each)]

    def _is_common(self, spelling: Candidate) -> bool:
        counts = self._counts
        return spelling.fitting * 4 > counts["filled"] or spelling.fitting_distinct * 2 > counts["distinct"]

    def _best(self) -> Candidate:
        """Of equals, the first; but digits alone are numbers."""
        return max(
            self._spellings,
            key=lambda each: (each.fitting, not isinstance(each, AsTruths) or each.holding() != TEXT),
        )

    def holding(self) -> Holding:
        filled, best = self._counts["filled"], self._best()
        for spelling in (*self._numbers, *self._dates):
            spelling.has_missing = bool(self._counts["missing"])
        if not filled:
            return Holding("missing", pa.null(), has_missing=True)
        if doubt := self._both_marks():
            return replace(self._numbers[0].holding(), kind="number", doubt=doubt)
        if best.fitting * 2 <= filled:
            return self._mostly_words()
        if (holding := best.holding()) == TEXT:
            return Holding(are_words=True)
        if isinstance(best, AsNumbers):
            holding = self._by_decimal_mark(holding)
        elif isinstance(best, AsDates):
            holding = self._by_day_order(holding)
        if self._counts["missing"]:
            return replace(holding, has_missing=True, is_in_order=False, is_one_width=False)
        return holding

    def _mostly_words(self) -> Holding:
        if self._dated.lead > 0:
            cause = f"{{}} holds dates in a spelling that needs a pattern, such as {self._dated.example}"
            hint = 'spell it out, as timestamp({}, "d MMM yyyy H:mm") does for 5 Jan 2024 9:30'
            return Holding("timestamp", doubt=Question(cause, f"{hint}, {AS_TEXT}"))
        if self._measured.lead > 0 and "respelled" in self._times.examples:  # 36:00 is in order
            cause = f"{{}} holds values such as {self._measured.example}, whose order is not that of text"
            first = 'double(regex_extract({}, "[0-9.]+"))'
            hint = f"take out each number that counts, as {first} does the first, {AS_TEXT}"
            return Holding(are_words=True, order_doubt=Question(cause, hint))
        best = max((*self._numbers, *self._dates), key=lambda each: each.fitting)
        is_mixed = best.fitting_distinct > 1 and self._is_common(best)
        return Holding(are_words=True, order_doubt=best.holding().stray if is_mixed else None)

    def _both_marks(self) -> Question | None:
        point, comma = (each.examples.get("only") for each in self._numbers)
        if not (point and comma) or sum(each.fitting for each in self._numbers) < self._counts["filled"]:
            return None
        cause = f"{{}} holds numbers with different decimal marks: {point} and {comma}"
        cast = 'if(regex_match({}, ",[0-9][0-9]?$"), number({}, ","), number({}, "."))'
        return Question(cause, f"say which have the comma, as in {cast}, {AS_TEXT}")

    def _by_decimal_mark(self, holding: Holding) -> Holding:
        point, comma = self._numbers
        if point.fitting != comma.fitting or "mark" not in point.examples:
            return holding
        if (self.decimal_marks == {","} or self.thousands_marks == {"."}) and not point.misfit:
            return comma.holding()
        is_plain = holding.is_standard and self.decimal_marks <= {"."}
        if is_plain or self.thousands_marks == {","} or point.unit in ("$", "£", "¥", "₹", "USD", "GBP"):
            return holding
        example = point.examples["mark"]
        cause = f"{{}} holds numbers such as {example}, whose mark may stand for thousands or for a fraction"
        hint = 'give the decimal mark: write number({}, ".") or number({}, ",")'
        return replace(holding, doubt=Question(cause, hint))

    def _by_day_order(self, holding: Holding) -> Holding:
        day, month = self._dates
        only = [each.examples["only"] for each in self._dates if "only" in each.examples]
        if len(only) == 2:
            cause = f"{{}} holds dates that fit no one order of day and month: {' and '.join(only)}"
        elif day.fitting == month.fitting and "either order" in day.examples:
            cause = (
                f"{{}} holds dates such as {day.examples['either order']}, with the day or the month first"
            )
        else:
            return holding
        casts = (each.cast(each.holding(), bool(each.misfit) and not only) for each in self._dates)
        return replace(holding, doubt=Question(cause, f"write {' or '.join(casts)}, {AS_TEXT}"))
