"""Ways to spare RE2 work on a large batch, since it starts anew for each text. None changes an answer."""

import re
from collections.abc import Callable
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from avpath.arrow import columns
from avpath.arrow.columns import Indexes
from avpath.functions.buffers import Numbers

Search = Callable[[pa.Array], pa.Array]

CLASS = r"\[ \^? \]? (?: \[:\^?\w+:\] | \\. | [^\]] )* \]"
# Flags, quoted text, escapes of several characters, and a brace that is no count.
_UNCLEAR = re.compile(r"\(\?[^:P<]|\\[QpPx0-9]|\{(?![0-9]+(,[0-9]*)?\})")
_PART = re.compile(
    rf"""{CLASS} | \{{.*?\}} | (?P<plain> [^\\.^$|()?*+] | \\[^\w\s] ) (?! [?*{{] | \+[?*{{] ) | \\. | .""",
    re.VERBOSE | re.DOTALL,
)
_SAMPLE_ROWS = 256
_FEWEST_ROWS = 8 * _SAMPLE_ROWS
_NO_CHARACTER = b"\xff"  # UTF-8 never has it


def plain_runs(regex: str) -> list[str]:
    """The runs of plain characters that every match holds, in order. The first is at its start."""
    runs, depth = [""], 0
    for part in () if _UNCLEAR.search(regex) else _PART.finditer(regex):
        depth += (part[0] == "(") - (part[0] == ")")
        if part[0] == "|" and not depth:
            return [""]
        if part["plain"] and not depth:
            runs[-1] += part["plain"][-1]
        else:
            runs.append("")
    return runs


def sparingly(search: Search, regex: str, fill: Callable[[pa.Array, Indexes, pa.Array], pa.Array]) -> Search:
    """`search`, for each distinct text or for only those that may match, where a sample shows that to pay.

    `fill` takes the texts, the rows that were searched and their results, and adds the other rows' results.
    """
    literal = max(plain_runs(regex), key=len).encode()

    def spared(texts: pa.Array) -> pa.Array:
        if len(texts) < _FEWEST_ROWS:
            return search(texts)
        sample = texts[:_SAMPLE_ROWS]
        if (rows := _rows_that_may_hold(texts, sample, literal)) is not None:
            return fill(texts, rows, search(columns.take(texts, rows)))
        # A few repeats among so few show that most of a batch is repeats.
        if len(sample.unique()) < (len(sample) - sample.null_count) * (1 - 2 * _SAMPLE_ROWS / len(texts)):
            distinct = texts.dictionary_encode()
            return search(distinct.dictionary).take(distinct.indices)
        return search(texts)

    return spared


def _rows_that_may_hold(texts: pa.Array, sample: pa.Array, literal: bytes) -> Indexes | None:
    """Looks through all the bytes at once. None if that spares too few."""
    if not literal or pc.match_substring(sample.view(pa.binary()), literal).true_count > _SAMPLE_ROWS // 3:
        return None
    text, offsets = columns.text_bytes(texts)
    length = max(len(text) - len(literal) + 1, 0)
    starts = text[:length] == literal[0]
    for at in {len(literal) // 2, len(literal) - 1} - {0}:
        starts &= text[at : at + length] == literal[at]
    if len(found := np.flatnonzero(starts)) > len(texts) // 2:
        return None
    return np.asarray(np.searchsorted(offsets, found.astype(offsets.dtype), "right") - 1)


def extract(texts: pa.Array, regex: str, start: str) -> pa.Array:
    """The one named group of the first match, which begins with the plain characters `start`.

    RE2 goes over a text three times to find a group, but once if the pattern is anchored. So it is first
    tried at the first place where it can begin.
    """

    def group(some: pa.Array, pattern: str) -> pa.Array:
        return pc.extract_regex(some, pattern).flatten()[0]

    anchored = rf"^[^\x{{{ord(start[0]):x}}}]*{regex}" if start and len(texts) >= _FEWEST_ROWS else ""
    if not anchored or group(texts[:_SAMPLE_ROWS].drop_null(), anchored).null_count > _SAMPLE_ROWS // 8:
        return group(texts, regex)
    found = group(texts, anchored)
    if found.null_count == texts.null_count:
        return found
    rows = np.flatnonzero(columns.to_mask(found.is_null()))
    return columns.scatter([(rows, group(columns.take(texts, rows), regex))], len(texts), found)


def replace(texts: pa.Array, regex: str, rewrite: str) -> pa.Array:
    """Where the pattern is one class of characters, as most that clean text are, the bytes are looked up."""
    ranges = _byte_ranges(regex) if len(texts) >= _FEWEST_ROWS and "\\" not in rewrite else None
    if ranges is None:
        return pc.replace_substring_regex(texts, regex, rewrite)
    text, offsets = columns.text_bytes(texts)
    matches = np.zeros(len(text) + 1, bool)  # with a place before the first byte
    for low, high in ranges:
        matches[1:] |= text - np.uint8(low) <= high - low
    if regex.endswith("+"):
        goes_on = np.append(matches[:-1], False)
        goes_on[offsets] = False
    else:
        goes_on = np.append(text >> 6 == 2, False)  # the later bytes of a character
    mark = rewrite.encode() if len(rewrite.encode()) == 1 else _NO_CHARACTER
    marked = text ^ ((text ^ np.uint8(mark[0])) * matches[1:].view(np.uint8))
    kept = ~(matches[1:] & goes_on[:-1]) if rewrite else ~matches[1:]
    remaining = pa.array(marked).filter(columns.from_mask(kept)).to_numpy()
    result = columns.from_text_bytes(remaining, _counts_before(kept, offsets), columns.validity(texts))
    if rewrite and mark == _NO_CHARACTER:
        return pc.replace_substring(result.view(pa.binary()), mark, rewrite.encode()).view(pa.string())
    return result


@cache
def _byte_ranges(regex: str) -> list[list[int]] | None:
    """Asks RE2 about each ASCII character, and about one for all others. None unless it is a single class."""
    first, *rest = (part[0] for part in _PART.finditer(regex)) if regex else [""]
    is_class = re.fullmatch(r"\[.+\]|\\[dDsSwW]", first, re.DOTALL) and rest in ([], ["+"])
    if not is_class or not regex.isascii() or _UNCLEAR.search(regex):
        return None
    is_in = columns.to_mask(pc.match_substring_regex(pa.array([*map(chr, range(128)), *"é" * 128]), regex))
    edges = np.flatnonzero(np.diff(is_in, prepend=False, append=False))
    return list((edges.reshape(-1, 2) - [0, 1]).tolist())


def _counts_before(kept: columns.Mask, offsets: Numbers) -> Numbers:
    """How many are kept before each offset, counted a word of bits at a time."""
    words = np.zeros(len(kept) // 64 + 1, "<u8")
    words.view(np.uint8)[: -(-len(kept) // 8)] = np.packbits(kept, bitorder="little")
    below = (np.uint64(1) << (offsets & 63).astype(np.uint64)) - np.uint64(1)
    at = (offsets >> 6).astype(np.intp)
    return np.asarray(columns.offsets_of(np.bitwise_count(words))[at] + np.bitwise_count(words[at] & below))
