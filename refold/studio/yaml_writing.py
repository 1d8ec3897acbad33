"""Writes new values as YAML, with quotes only where YAML would change the text."""

import json
from functools import lru_cache
from typing import Any

from refold.errors import PipelineError
from refold.pipeline.yaml_text import parse_document

INDENT = 2


class Verbatim(str):
    """Text that is YAML already, such as an alias."""


def entry_text(key: str | None, value: Any, column: int) -> str:
    """The lines of `key: value`, or with no key of `- value`."""
    indicator = "-" if key is None else key_text(key) + ":"
    return " " * column + indicator + value_text(value, column, in_list=key is None)


def value_text(value: Any, column: int, in_list: bool) -> str:
    """What follows the colon or dash of an entry at that column."""
    if value is None:
        return "\n"
    if isinstance(value, Verbatim):
        return f" {value}\n"
    if isinstance(value, str):
        return " " + _scalar(value).replace("\n", "\n" + " " * column) + "\n"
    if not value:
        return f" {bracketed(value)}\n"
    lines = "".join(entry_text(key, item, column + INDENT) for key, item in items_of(value))
    return " " + lines.lstrip() if in_list else "\n" + lines


def bracketed(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{bracketed(key)}: {bracketed(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(bracketed, value)) + "]"
    if value is None:
        return "~"
    if isinstance(value, Verbatim):
        return value
    forms = (form for form in _spellings(value) if form != value or "[" not in form)  # as other tools need
    return next(form for form in forms if reads_as(f"[{form}]", [value]))


def items_of(value: dict[str, Any] | list[Any]) -> list[tuple[str | None, Any]]:
    return list(value.items()) if isinstance(value, dict) else [(None, item) for item in value]


@lru_cache(maxsize=1024)
def key_text(key: str) -> str:
    return next(form for form in _spellings(key) if reads_as(f"{form}: v", {key: "v"}))


@lru_cache(maxsize=1024)
def _scalar(text: str) -> str:
    header = "|" if text.endswith("\n") else "|-"
    literal = "\n  ".join([header, *text.removesuffix("\n").split("\n")])
    forms = [literal, *_spellings(text)] if "\n" in text else _spellings(text)
    return next(form for form in forms if reads_as(f"k: {form}\n", {"k": text}))


def _spellings(text: str) -> list[str]:
    """From the most readable to one that can hold anything."""
    escaped = '"' + text.encode("unicode_escape").decode().replace('"', '\\"') + '"'
    readable = [text, "'" + text.replace("'", "''") + "'"] if text and text.isprintable() else []
    return [*readable, json.dumps(text, ensure_ascii=False), escaped]


def reads_as(text: str, wanted: Any) -> bool:
    try:
        return bool(parse_document(text, "").data == wanted)
    except PipelineError:
        return False
