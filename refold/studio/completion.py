"""What can be typed at the caret of an expression: fields, functions and parameters."""

import inspect
import re
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import pyarrow as pa
from msgspec import Struct

import avpath
from avpath import functions
from avpath.evaluation import elements
from refold.studio.fields import field_tree, flattened, schema_fields

_MOST = 60
_KEEPING_ITEMS = ("sort_by", "distinct_by", "min_by", "max_by")
_TOKEN = re.compile(r"""\.?"(?:\\.|[^"\\])*"?|'(?:\\.|[^'\\])*'?|\.?\w+|.""", re.DOTALL)
_LAST_WORD = re.compile(r"""(\."[^"]*|[.$]?\w*)$""")


class Choice(Struct, frozen=True):
    text: str
    kind: str  # "field", "function" or "parameter"
    detail: str


class Completion(Struct, frozen=True):
    replaces: str  # the text just before the caret that a choice takes the place of
    choices: list[Choice]


class _Bracket(Struct, frozen=True):
    """One that is still open, with what holds again once it closes."""

    path: str
    context: str
    function: str  # whose first argument is being typed


def complete(typed: str, schema: pa.Schema, parameters: Mapping[str, Any], within: str = "") -> Completion:
    """`typed` is the text up to the caret. `within` is the path that `.` stands for, if not the record."""
    tokens = _TOKEN.findall(typed)
    if tokens and tokens[-1][0] in "\"'":
        return Completion("", [])
    word = tokens.pop() if tokens and _LAST_WORD.fullmatch(tokens[-1]) else ""
    if word and not word.startswith(".") and tokens[-1:] == ["$"]:
        word = tokens.pop() + word
    path, context, named = _path_before(tokens, within)
    if word.startswith("$"):
        choices = [Choice(f"${name}", "parameter", str(value)) for name, value in parameters.items()]
        choices += [Choice(f"${name}", "parameter", "item") for name in named if name not in parameters]
    elif word.isdigit() or (path and not word.startswith(".")):
        choices = []
    else:
        choices = _fields(_from_root(path, context), schema, parameters)
        choices += _functions() if word and not word.startswith(".") else []
    return Completion(word, _best(choices, word))


def _path_before(tokens: list[str], within: str) -> tuple[str, str, dict[str, str]]:
    """The path that the caret continues, the path of the item that `.` is there, and the named items'."""
    path, context = "", within
    outer: list[_Bracket] = []
    named: dict[str, str] = {}
    for before, token in pairwise(["", *tokens]):
        if token in "{[(":
            outer.append(_Bracket(path, context, before if token == "(" else ""))
            if token == "{":
                context = _from_root(path, context)
            path = ""
        elif token in "}])" and outer:
            closed = outer.pop()  # an index or a predicate leaves the fields as they are
            path, context = closed.path, closed.context
        elif token == "," and outer and outer[-1].function in elements.FUNCTIONS:
            call = outer[-1]
            context = _from_root(path, context)
            outer[-1] = _Bracket(path if call.function in _KEEPING_ITEMS else "", call.context, "")
            path = ""
        elif before == "$" and token.isidentifier():
            path = "^" + named.setdefault(token, context)
        elif token == "^":
            path = token
        elif token.startswith(".") or (token == "*" and path.endswith(".")):
            path += token
        elif token != "?":
            path = ""
    return path, context, named


def _from_root(path: str, context: str) -> str:
    return path[1:] if path.startswith("^") else context + path


def _fields(parent: str, schema: pa.Schema, parameters: Mapping[str, Any]) -> list[Choice]:
    try:
        holder = parent and avpath.compile_expression(parent, schema, parameters)
    except avpath.PathError:
        return []
    fields = field_tree([holder.field]) if holder else schema_fields(schema)
    deeper = [below for field in fields for below in flattened(field.children)]
    return [Choice(field.path, "field", field.type) for field in (*fields, *deeper)]


def _functions() -> list[Choice]:
    found = filter(None, map(functions.find, functions.names()))
    return [
        Choice(f"{function.name}(", "function", (inspect.getdoc(function.bind) or "").partition("\n")[0])
        for function in found
    ]


def _best(choices: list[Choice], word: str) -> list[Choice]:
    """Those that start with the word, then those that hold it."""
    wanted = word.lstrip('.$"').lower()
    holding = [choice for choice in choices if wanted in choice.text.lower()]
    holding.sort(key=lambda choice: not choice.text.lstrip('.$"').lower().startswith(wanted))
    return holding[:_MOST]
