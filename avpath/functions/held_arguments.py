"""Arguments that are text, for the functions whose answer depends on what the text holds."""

from collections.abc import Sequence
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from avpath import types
from avpath.arrow.holdings import Holding, holding_of
from avpath.functions import readings
from avpath.functions.declaration import Argument
from avpath.unification.unions import Converted, of_members

_NUMBER_CASTS = ("int", "long", "double", "decimal")
# The kinds of text that each cast of dates reads without passing over an offset.
_DATE_CASTS = {
    "date": ("date", "local_timestamp"),
    "time": ("time",),
    "local_timestamp": ("date", "local_timestamp"),
    "timestamp": ("date", "local_timestamp", "timestamp"),
}


def reading_for(name: str, number: int, arguments: Sequence[Argument]) -> Converted | None:
    """How a function that would take an argument as text reads it instead."""
    field, name = arguments[number].field, name.removeprefix("try_")
    if name in ("least", "greatest"):
        is_text = all(pa.types.is_string(each.field.type) for each in arguments)
        in_order = is_text and not any(readings.for_order(each.field) for each in arguments)
        return None if in_order else readings.for_values(field)
    if number:
        return None
    if name in ("min", "max"):
        return readings.for_extremes(field)
    if name in _NUMBER_CASTS:
        return _for_number_cast(field)
    return readings.for_presence(field) if name == "count" else None


def _for_number_cast(field: pa.Field) -> Converted | None:
    """Plain numerals. What is no number, NA included, stays as it is for the cast to refuse."""
    if types.is_array(field):
        return of_members(field, _for_number_cast(types.member(field)))
    holding = readings.text_holding(field)
    if holding.kind == "number":
        readings.ask(holding.doubt, readings.percent_doubt(holding))
    if holding.kind != "number" or holding.is_standard:
        return None
    if types.is_union(field):
        return None if holding.stray or holding.has_missing else readings.for_values(field)
    return Converted(pa.field("", pa.string()), partial(_numerals, holding))


def _numerals(holding: Holding, text: pa.Array) -> pa.Array:
    from avpath.functions.spellings import to_numerals

    return pc.coalesce(to_numerals(text, holding.decimal_mark), text)


def patterns_for(name: str, arguments: Sequence[Argument]) -> list[Argument]:
    """The patterns of the text, for a cast of dates that was given none."""
    kinds = _DATE_CASTS.get(name.removeprefix("try_"))
    if not kinds:
        return []
    from avpath.functions.spellings import constant_arguments
    from avpath.functions.zones import looks_like_zone

    if any(
        not isinstance(option.value, str) or not looks_like_zone(option.value) for option in arguments[1:]
    ):
        return []
    holding = holding_of(types.element(arguments[0].field))
    if holding.kind not in kinds or holding.is_standard:
        return []
    readings.ask(holding.doubt)
    return constant_arguments(holding.patterns)
