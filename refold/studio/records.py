"""Records as trees of text, with what a step changed marked. No number passes through JavaScript's floats."""

import json
from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import islice
from typing import Any

import pyarrow as pa

from refold.formats.memory import json_lines

SHOWN_RECORDS = 30
# What a preview sends of a value at each keystroke. The page asks for the whole when it is opened.
_SHOWN_MEMBERS = 100
_SHOWN_CHARACTERS = 500
_ABSENT = object()

Tree = dict[str, Any]


class _Number(str):
    """A number as JSON spells it."""


def exact_json(text: str) -> Any:
    return json.loads(text, parse_int=_Number, parse_float=_Number, parse_constant=_Number)


def exact_records(table: pa.Table) -> list[Any]:
    return [exact_json(line) for line in json_lines(table)]


def _records_at(table: pa.Table, rows: Sequence[int]) -> list[Any]:
    return exact_records(table.take(pa.array(rows, pa.int64()))) if table.num_columns else [{} for _ in rows]


def tree(value: Any) -> Tree:
    """The whole value."""
    if not isinstance(value, dict | list):
        return _scalar(value)
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return _container(value, [[str(key), tree(item)] for key, item in items])


def paired_records(
    before: pa.Table, after: pa.Table, made_from: Sequence[int], most: int = SHOWN_RECORDS
) -> list[Tree]:
    """The first records after a step beside those they came from, and between them those left out."""
    pairs: list[tuple[int | None, int | None]] = [
        (origin if origin >= 0 else None, row) for row, origin in enumerate(made_from[:most])
    ]
    if -1 not in made_from and list(made_from) == sorted(made_from):
        kept = set(made_from)
        left_out = (row for row in range(before.num_rows) if row not in kept)
        pairs += [(row, None) for row in islice(left_out, most // 2)]
        last = made_from[most - 1] if len(made_from) > most else before.num_rows
        pairs = sorted((pair for pair in pairs if (pair[0] or 0) <= last), key=lambda pair: pair[0] or 0)
    rows = sorted({origin for origin, _ in pairs if origin is not None})
    olds: dict[int | None, Any] = dict(zip(rows, _records_at(before, rows), strict=True))
    news: dict[int | None, Any] = dict(enumerate(_records_at(after, range(min(most, len(made_from))))))
    return [
        {
            "rows": {"before": origin, "after": row},
            "before": _side(olds.get(origin), news.get(row), "removed"),
            "after": _side(news.get(row), olds.get(origin), "added"),
        }
        for origin, row in pairs
    ]


def _side(record: Any, other: Any, if_absent: str) -> Tree | None:
    return None if record is None else _tree(record, record if other is None else other, if_absent, None)


def _tree(value: Any, other: Any, if_absent: str | None, most: int | None = _SHOWN_MEMBERS) -> Tree:
    """`value`, marked where it differs from `other`, its counterpart on the other side of the step."""
    is_container = isinstance(value, dict | list)
    if type(other) is not type(value) or (not is_container and other != value):
        return _tree(value, value, None, most) | {"mark": if_absent if other is _ABSENT else "changed"}
    if isinstance(value, dict):
        items = islice(value.items(), most)
        members = [(key, item, other.get(key, _ABSENT)) for key, item in items]
    elif isinstance(value, list):
        members = list(zip(map(str, range(_SHOWN_MEMBERS)), value, _counterparts(value, other), strict=False))
    else:
        whole = _scalar(value)
        is_long = len(whole["text"]) > _SHOWN_CHARACTERS
        return whole | {"text": whole["text"][:_SHOWN_CHARACTERS], "size": len(value)} if is_long else whole
    return _container(value, [[key, _tree(item, other, if_absent)] for key, item, other in members])


def _container(value: dict[str, Any] | list[Any], members: list[Any]) -> Tree:
    return {"kind": "record" if isinstance(value, dict) else "array", "size": len(value), "members": members}


def _counterparts(items: list[Any], others: list[Any]) -> list[Any]:
    """Where elements were dropped or added, the others are paired by value, so that only those get a mark."""
    if len(items) == len(others):
        return others
    own, theirs = ([json.dumps(item) for item in side[:_SHOWN_MEMBERS]] for side in (items, others))
    found = [_ABSENT] * min(len(items), _SHOWN_MEMBERS)
    for start, other_start, size in SequenceMatcher(None, own, theirs, False).get_matching_blocks():
        found[start : start + size] = others[other_start : other_start + size]
    return found


def _scalar(value: Any) -> Tree:
    if not isinstance(value, str):
        return {"kind": "null" if value is None else "boolean", "text": json.dumps(value)}
    return {"kind": "number" if isinstance(value, _Number) else "string", "text": str(value)}
