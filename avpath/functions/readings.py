"""Reads text as what it holds, for the operations whose answer depends on the kind of a value.

A reading may raise `BadValuesError`: values can reach a field from elsewhere than its origins.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from avpath import types
from avpath.arrow import columns, numbers, shapes
from avpath.arrow.holdings import Holding, Question, holding_of
from avpath.arrow.items import View
from avpath.unification import unify
from avpath.unification.unions import Converted, of_members

_WHOLE_NUMBER = r"^(?:0|-?[1-9]\d{0,37})$"


class DoubtError(Exception):
    """The values can be read in more than one way."""

    def __init__(self, question: Question) -> None:
        self.question = question

    def about(self, label: str) -> tuple[str, str]:
        """The message and the hint."""
        return self.question.cause.replace("{}", label), self.question.hint.replace("{}", label)


def ask(*questions: Question | None) -> None:
    for question in filter(None, questions):
        raise DoubtError(question)


def percent_doubt(holding: Holding) -> Question | None:
    cast = f'number({{}}, "{holding.decimal_mark}")'
    cause = "{} holds percentages, and 5% may count as 5 or as 0.05"
    return Question(cause, f"write {cast} for 5, or {cast} / 100 for 0.05") if holding.unit == "%" else None


def without_missing(text: pa.Array) -> pa.Array:
    from avpath.functions.spellings import is_missing

    return columns.only_where(text, ~is_missing(text))


def read(holding: Holding, text: pa.Array) -> pa.Array:
    """Null for what is missing or of another kind."""
    from avpath.functions import spellings
    from avpath.functions.number_casts import to_number

    if holding.kind == "number":
        return to_number(spellings.to_numerals(text, holding.decimal_mark), holding.type)
    if holding.kind == "boolean":
        return spellings.to_truths(text)
    if holding.kind == "missing":
        return pa.nulls(len(text))
    return spellings.to_moments(text, holding.kind, holding.patterns)


def _read_all(holding: Holding, text: pa.Array) -> pa.Array:
    values = read(holding, text)
    if values.null_count > text.null_count:
        lost = View(without_missing(text)).not_null() & columns.to_mask(values.is_null())
        columns.refuse(lost, f"{{}} is not a {holding.kind} like the other values", text)
    return values


def reading(holding: Holding, strict: bool = True) -> Converted:
    """Without `strict`, a value of another kind is null."""
    ask(holding.doubt, holding.zone_doubt)
    return Converted(pa.field("", holding.type), partial(_read_all if strict else read, holding))


def for_values(field: pa.Field) -> Converted | None:
    """For arithmetic, totals and functions. None if there is nothing to read."""

    def of(holding: Holding) -> Converted:
        ask(holding.doubt, holding.stray, percent_doubt(holding))
        return reading(holding)

    return _inside(field, of)


def for_order(field: pa.Field) -> Converted | None:
    """None also if the text is in order as it is."""
    ask(mixture(holding_of(types.element(field))))

    def of(holding: Holding) -> Converted | None:
        are_words = holding.kind == "boolean" and holding.stray  # yes, no and maybe
        if holding.is_in_order or are_words or (holding.kind == "missing" and not types.is_union(field)):
            return None
        ask(holding.doubt, holding.stray, holding.order_doubt)
        return reading(holding)

    return _inside(field, of)


def mixture(holding: Holding) -> Question | None:
    """Why text would be in the wrong order as text."""
    return holding.order_doubt if holding.kind == "text" else None


def for_extremes(field: pa.Field) -> Converted | None:
    """For a least or greatest value, which is given as what it is."""
    return for_order(field) and for_values(field)


def for_presence(field: pa.Field) -> Converted | None:
    """The values as they are, but null where a marker such as NA stands among numbers, booleans or dates."""
    if types.is_array(field):
        return of_members(field, for_presence(types.member(field)))
    tag, holding = _text_branch(field), text_holding(field)
    if not holding.has_missing or (holding.kind == "missing" and tag is None):
        return None
    if tag is None:
        return Converted(field.with_nullable(True), without_missing)

    def convert(array: pa.Array) -> pa.Array:
        is_kept = (View(array).tags() != tag) | View(without_missing(array.field(tag + 1))).not_null()
        return columns.only_where(array, is_kept)

    return Converted(field.with_nullable(True), convert) if _common(field, tag, holding) else None


def _inside(field: pa.Field, of: Callable[[Holding], Converted | None]) -> Converted | None:
    if types.is_array(field):
        return of_members(field, _inside(types.member(field), of))
    if not types.is_union(field):
        return None if (holding := holding_of(field)).kind == "text" else of(holding)
    if (tag := _text_branch(field)) is None:
        return None
    holding = holding_of(types.branches(field)[tag])
    if not (common := _common(field, tag, holding)):
        return None
    text = of(holding) or reading(holding)
    sources = [text.field if at == tag else branch for at, branch in enumerate(types.branches(field))]

    def convert(array: pa.Array) -> pa.Array:
        parts = array.flatten()[1:]
        parts[tag] = text.values(parts[tag])
        return pc.coalesce(*(unify.convert(*each, common) for each in zip(parts, sources, strict=True)))

    return Converted(common, convert)


def _text_branch(field: pa.Field) -> int | None:
    branches = types.branches(field) if types.is_union(field) else []
    return next((tag for tag, branch in enumerate(branches) if pa.types.is_string(branch.type)), None)


def _common(union: pa.Field, tag: int, holding: Holding) -> pa.Field | None:
    """The one type of a union's values, if its text holds the kind of its other branches."""
    others = [branch for at, branch in enumerate(types.branches(union)) if at != tag]
    if holding.kind == "text" or any(pa.types.is_nested(branch.type) for branch in others):
        return None
    common = unify.unify([*others, pa.field("", holding.type)])
    return None if common is None or types.is_union(common) else pa.field("", common.type)


def text_holding(field: pa.Field) -> Holding:
    """Of text, or of a union's text."""
    tag = _text_branch(field)
    return holding_of(field if tag is None else types.branches(field)[tag])


def for_equality(field: pa.Field) -> Converted | None:
    """For telling a field's own values apart. Text that is in doubt, or may be codes, equals only itself."""
    check_one_shape(field)
    if pa.types.is_nested(field.type) and not types.is_union(field):
        return _for_unions_inside(field)
    holding = text_holding(field)
    stays_text = holding.kind in ("text", "missing") or bool(holding.doubt or holding.zone_doubt)
    if not stays_text and not types.is_union(field):
        ask(holding.key_doubt)
        if holding.kind == "boolean" and holding.has_missing:  # beside Yes and No, None may be an answer
            return for_keys(field, holding, keeps_markers=True)
        stays_text = holding.is_digits or holding.is_in_order
    if stays_text:
        return for_presence(field)
    return for_keys(field, holding)


def _for_unions_inside(field: pa.Field) -> Converted | None:
    """In a record or an array, text goes by its spelling unless it stands beside values of another kind."""
    if types.is_array(field) or types.is_map(field):
        return of_members(field, _for_unions_inside(types.member(field)))
    if not pa.types.is_struct(field.type):
        return None
    if types.is_union(field) and shapes.is_scalar(field):
        return for_equality(field)
    inners = list(map(_for_unions_inside, field.type))
    if not any(inners):
        return None
    kind = pa.struct(
        new.field.with_name(old.name) if new else old for old, new in zip(field.type, inners, strict=True)
    )

    def convert(records: pa.Array) -> pa.Array:
        pairs = zip(records.flatten(), inners, strict=True)
        return columns.struct_like(kind, [new.values(old) if new else old for old, new in pairs], records)

    return Converted(field.with_type(kind), convert)


def check_one_shape(key: pa.Field) -> None:
    """As keys, an item and an array of that item would differ."""
    if types.is_union(key) and len(set(map(types.is_array, types.branches(key)))) > 1:
        cause = "{} is one item in some records and an array in others, so it is no key"
        ask(Question(cause, "`explode` it first, or write {}[0] for the first item"))


def for_keys(field: pa.Field, holding: Holding, keeps_markers: bool = False) -> Converted:
    """Text, or a union's, by its value if it has one, else as it is. In "text", whole numbers have one."""
    if holding.kind == "text":
        own = Converted(pa.field("", numbers.decimal_type(38, 0)), _whole_numbers)
    else:
        own = reading(holding, strict=False)
    tag = _text_branch(field)
    if tag is None and holding.kind != "text" and not holding.stray and not keeps_markers:
        return reading(holding)
    branches = [field.with_name("string")] if tag is None else types.branches(field)
    union = types.union_field("", [*branches, own.field.with_name("$read")])

    def convert(array: pa.Array) -> pa.Array:
        parts = [array] if tag is None else array.flatten()[1:]
        text = parts[tag or 0]
        values = own.values(text)
        rest = text if holding.kind == "text" or keeps_markers else without_missing(text)
        parts[tag or 0] = columns.only_where(rest, columns.to_mask(values.is_null()))
        present = np.array([columns.to_mask(part.is_valid()) for part in (*parts, values)])
        return columns.union_of(union.type, present.argmax(axis=0), [*parts, values], present.sum(axis=0) > 0)

    return Converted(union, convert)


def _whole_numbers(text: pa.Array) -> pa.Array:
    is_whole = columns.to_mask(pc.match_substring_regex(text, _WHOLE_NUMBER))
    return columns.only_where(text, is_whole).cast(numbers.decimal_type(38, 0))


def union_question(field: pa.Field, problem: str) -> Question:
    """For an operation that needs one kind of value."""
    kinds = holding_of(field).seen or types.describe(field)
    casts = "string({}), or with try_double({}) or another try_ cast, which gives null for the rest"
    if any(pa.types.is_struct(branch.type) or types.is_map(branch) for branch in types.branches(field)):
        casts = "to_json({}), or name a value inside its objects"
    return Question(f"{problem}, but {{}} holds several kinds: {kinds}", f"convert it to one with {casts}")
