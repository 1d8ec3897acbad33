"""Hints for a step that is named or laid out as in another tool."""

from msgspec.structs import replace

from avpath.errors import Suggestion, did_you_mean
from refold.errors import Mistake
from refold.pipeline.includes import step_kinds

FOREIGN_NAMES = {
    "join": "lookup merge enrich",
    "add": "derive compute mutate with_column with_columns",
    "aggregate": "group group_by groupby summarize",
    "distinct": "dedupe dedup deduplicate unique drop_duplicates",
    "drop": "remove delete exclude",
    "explode": "unnest normalize",
    "field_selector": "select project keep pick",
    "filter": "where",
    "include": "import use call macro",
    "limit": "head take",
    "sort": "order order_by sort_by",
    "unpivot": "melt",
    "update": "cast convert type_converter clean replace set",
}


def step_suggestion(name: str) -> str:
    known = step_kinds()
    meant = next((ours for ours, names in FOREIGN_NAMES.items() if name.lower() in names.split()), name)
    close = did_you_mean(meant, known)
    return close if isinstance(close, Suggestion) else f"choose from: {', '.join(known)}"


def with_example(mistakes: list[Mistake], example: str) -> list[Mistake]:
    """Shows the step's right form under the last mistake, unless each already says what to write."""
    if not example or all(found.cause or found.meant for found in mistakes):
        return mistakes
    *others, last = mistakes
    form = "for example:\n    - " + example.replace("\n", "\n      ")
    return [*others, replace(last, hint=f"{last.hint}\n  {form}" if last.hint else form)]
