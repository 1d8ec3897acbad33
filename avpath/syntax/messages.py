"""Words for text that the grammar refuses, and for the habits of other languages behind it."""

import re

from avpath.errors import PathSyntaxError

_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_STRING = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
_PIECE = re.compile(rf"{_STRING}|\$\{{\w*\}}?|\.*\w+|=[~>]?(?!=)|<>|->|[=!<>^$*]=+|&&|\|\||\.+|\S", re.DOTALL)
_QUOTE_THE_NAME = 'quote a name that has other characters than A-Z, digits and _, like ."unit price"'
_NOT_OPTIONAL = (
    "a filter goes in braces: .books{.price < 10}; a choice is if(condition, a, b); "
    "a field that may be missing is .coupon?"
)
_HINTS = {
    "=": "to compare, write == (which ignores case) or ===",
    "<>": "write != for 'differs'",
    "=>": "write >= for 'at least'",
    "and": "write && for 'and'",
    "&": "write && for 'and'",
    "or": "write || for 'or'",
    "not": "write ! for 'not'",
    "is": "write == null or != null",
    "in": "write === array(1, 2), or === $name with a list as the parameter",
    **dict.fromkeys(
        ("like", "=~"), "write ^= (starts with), $= (ends with), *= (contains) or regex_match(...)"
    ),
    **dict.fromkeys(
        ("asc", "desc"),
        "give the direction beside the key: {by: .price, descending: true}, "
        'or in sort_by as a text after it: "descending"',
    ),
    ",": "a setting that takes several paths takes them as a list: [.a, .b]",
    "[": "write array(1, 2) for an array",
    "{": 'write record("name", value) for a record',
    "|": "write || for 'or', (.a | .b) for several paths, or map(.a, .b) for a pipe over elements",
    "..": "a name or * must follow directly: ..name",
    "@": "the current item is a dot: .price",
    "?": _NOT_OPTIONAL,
    "->": "an item is named in an argument, as in map(.lines, $line -> $line.qty)",
    "$": "a parameter is $name, and JSONPath starts with $. or $[",
    **dict.fromkeys("“”‘’`", "quote text with \" or '"),
}


def unexpected(text: str, position: int) -> PathSyntaxError:
    """The error for whatever stands at `position`."""
    position -= text[position - 1 : position + 1] == "<>"
    match = _PIECE.match(text, position)
    piece = match.group() if match else text[position]
    before = text[:position]
    if piece in ('"', "'"):
        return PathSyntaxError("this quote is never closed", text, position)
    if word := re.search(r"(?<![\w.$])not\s*$", before, re.IGNORECASE):
        return bare_word(text, word.start(), word.group().rstrip())
    if piece.startswith("${"):
        hint: str | None = f"write ${piece.strip('${}')}: in an expression a parameter has no braces"
    elif before.rstrip().endswith("??") or piece == before[-1:] == "/":
        hint = "write coalesce(value, fallback)"
    elif piece == "=>" and re.search(r"\$\w+\s*$", before):
        hint = _HINTS["->"]
    elif before.rstrip().endswith("?"):
        hint = _NOT_OPTIONAL
    elif piece == "]" and before.rstrip().endswith("["):
        hint = "write [*] for every element"
    elif piece == "}" and before.rstrip().endswith("{"):
        hint = "the braces need a condition, such as {.price < 10}"
    elif piece == "*" and before.rstrip().endswith("count("):
        hint = "write count() to count the records"
    elif piece == "=" and re.search(r",\s*\w+\s*$", before):
        hint = "arguments have no names; give them in order"
    elif piece.lower() in _HINTS:
        hint = _HINTS[piece.lower()]
    elif re.match(r"\.?\w", piece) and re.search(r"\.\w*\Z", before.rstrip()):
        hint = _QUOTE_THE_NAME
    elif re.match(r"\s*[^\W\d][^.(]*$", before):
        hint = f"write '\"{text.strip()}\"' in YAML for the text"
    else:
        hint = None
    return PathSyntaxError(f"unexpected {piece[:40]!r}", text, position, hint)


def unfinished(text: str) -> PathSyntaxError:
    """The error for a text that ends too early."""
    if not text.strip():
        hint = "write . for the whole record, or '\"\"' in YAML for an empty text"
        return PathSyntaxError("the path is empty", text, 0, hint)
    still_open: list[re.Match[str]] = []
    for piece in _PIECE.finditer(text):
        if piece.group() in _CLOSERS:
            still_open.append(piece)
        elif piece.group() in _CLOSERS.values() and still_open:
            still_open.pop()
    if not still_open:
        return PathSyntaxError("a value is missing at the end", text, len(text.rstrip()))
    bracket = still_open[-1]
    hint = f"add {_CLOSERS[bracket.group()]}"
    return PathSyntaxError(f"this {bracket.group()} is never closed", text, bracket.start(), hint)


def bare_word(text: str, position: int, word: str) -> PathSyntaxError:
    if word.lower() in ("true", "false", "null"):
        hint = f"write {word.lower()} in lower case"
    elif word == "None":
        hint = "write null"
    elif re.search(r"\.\w+-$", text[:position]):
        hint = _QUOTE_THE_NAME
    else:
        quoted = f"'\"{word}\"' in YAML" if text.strip() == word else f'"{word}"'
        hint = _HINTS.get(word.lower(), f"write .{word} for the field, or {quoted} for the text")
    return PathSyntaxError(f"{word} is a bare word", text, position, hint)
