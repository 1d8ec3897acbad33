"""Regular expressions, in RE2's syntax: they take linear time, and have no look-around or back-references."""

import re
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from avpath.arrow import columns
from avpath.arrow.columns import Indexes
from avpath.functions import regex_shortcuts as shortcuts
from avpath.functions.binding import TEXT, call, constant, expect, integer_between
from avpath.functions.declaration import Argument, ArgumentError, Call, Example, function

# Enough of RE2's syntax to tell a group's bracket from any other.
_TOKEN = re.compile(
    rf"""\\Q.*?(?:\\E|\Z) | \\. | {shortcuts.CLASS}
        | (?P<group> \( (?: \?P?<\w+> | (?!\?) ) )""",
    re.VERBOSE | re.DOTALL,
)
_REWRITE_TOKEN = re.compile(r"[$\\](?P<number>[0-9])|\$\{(?P<braced>[0-9])\}|\\(?P<escaped>[$\\])|\\")


def _checked(pattern: Argument) -> tuple[str, int]:
    """The pattern and its number of groups."""
    text = constant(pattern, str, "the pattern")
    try:
        pc.match_substring_regex(pa.array([""]), text)
    except pa.ArrowInvalid as error:
        hint = "the syntax is RE2's, which has no look-around and no back-references"
        raise ArgumentError(pattern, str(error).replace("Invalid", "invalid", 1), hint) from None
    tokens = list(_TOKEN.finditer(text))
    if any(token[0] == r"\C" for token in tokens):
        raise ArgumentError(pattern, r"\C could cut a character in two", "use . for any character")
    return text, sum(token["group"] is not None for token in tokens)


@function(
    Example('regex_match("A-123", "^[A-Z]-[0-9]+$")', "true"), Example('regex_match("Ab", "(?i)B")', "true")
)
def regex_match(text: Argument, pattern: Argument) -> Call:
    """Whether the pattern, in RE2's syntax, matches anywhere in the text. `^` and `$` mark its ends."""
    expect(text, TEXT)
    regex, _ = _checked(pattern)
    search = partial(pc.match_substring_regex, pattern=regex)
    return call(pa.bool_(), [text], shortcuts.sparingly(search, regex, _else_false))


def _else_false(texts: pa.Array, rows: Indexes, matches: pa.Array) -> pa.Array:
    found = np.zeros(len(texts), bool)
    found[rows] = columns.to_mask(matches)
    return columns.only_where(columns.from_mask(found), columns.validity(texts))


@function(
    Example('regex_extract("ada@example.com", "@(.+)")', '"example.com"'),
    Example('regex_extract("10-25", "([0-9]+)-([0-9]+)", 2)', '"25"'),
    Example('regex_extract("none", "[0-9]+")', "null"),
)
def regex_extract(text: Argument, pattern: Argument, group: Argument | None = None) -> Call:
    """A group of the first match, or null if there is no match.

    Group 0 is the whole match. The default is group 1 if the pattern has one.
    """
    expect(text, TEXT)
    regex, groups = _checked(pattern)
    wanted = min(groups, 1) if group is None else integer_between(group, 0, groups, "the group")
    search = partial(
        shortcuts.extract, regex=_capturing_only(regex, wanted), start=shortcuts.plain_runs(regex)[0]
    )
    kernel = shortcuts.sparingly(search, regex, lambda texts, *found: columns.scatter([found], len(texts)))
    return call(pa.string(), [text], kernel, adds_nulls=True)


def _capturing_only(regex: str, wanted: int) -> str:
    """Arrow extracts named groups, and refuses a pattern that has any other."""
    number = -1

    def rewritten(token: re.Match[str]) -> str:
        nonlocal number
        if token["group"] is None:
            return (
                token[0] + r"\E" if token[0].startswith(r"\Q") and not token[0].endswith(r"\E") else token[0]
            )
        number += 1
        return "(?P<wanted>" if number == wanted else "(?:"

    return _TOKEN.sub(rewritten, "(" + regex) + ")"


@function(Example('regex_replace("Lovelace, Ada", "(.+), (.+)", "$2 $1")', '"Ada Lovelace"'))
def regex_replace(text: Argument, pattern: Argument, replacement: Argument) -> Call:
    r"""The text with every match replaced. `$1` to `$9` are groups, `$0` is the match, and `\$` is `$`."""
    expect(text, TEXT)
    regex, groups = _checked(pattern)

    def rewritten(token: re.Match[str]) -> str:
        number = token["number"] or token["braced"]
        if number is None:
            return "$" if token["escaped"] == "$" else "\\\\"
        if int(number) > groups:
            hint = r"write \$ for a dollar sign"
            raise ArgumentError(replacement, f"the pattern has no group {number}", hint)
        return "\\" + number

    rewrite = _REWRITE_TOKEN.sub(rewritten, constant(replacement, str, "the replacement"))
    search = partial(shortcuts.replace, regex=regex, rewrite=rewrite)
    kernel = shortcuts.sparingly(
        search, regex, lambda texts, *found: columns.scatter([found], len(texts), texts)
    )
    return call(pa.string(), [text], kernel)
