"""Sorts the items of each row. Most rows are short, so that comparing every pair is quickest."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from avpath.arrow import columns
from avpath.arrow.columns import Indexes
from avpath.arrow.keys import ordered_key
from avpath.functions.buffers import numbers
from avpath.functions.members import ranks
from avpath.kernels.loops import Loop

_MOST_PAIRS = 48  # for an item, on average
_HEAD = 7  # the bytes of a text that are compared as one integer


def order(offsets: Indexes, keys: Sequence[pa.Array], descending: Sequence[bool]) -> Indexes:
    """The items' indexes, sorted stably within each row, with nulls last."""
    offsets = offsets.astype(np.int64, copy=False)
    picks, counts = np.arange(offsets[-1]), np.diff(offsets)
    are_short = counts @ counts <= _MOST_PAIRS * len(picks)
    for key, is_descending in zip(reversed(keys), reversed(descending), strict=True):
        passes = [(ordered_key(key), -is_descending)]
        if key.null_count:
            passes.append((ordered_key(key.is_null()), 0))
        for values, flip in passes:
            if are_short:
                picks = _by_pairs(picks, offsets, values, flip)
            else:
                places = (ranks(values)[0] ^ flip) + (columns.owners(counts) << 32)
                picks = picks[np.argsort(places[picks], kind="stable")]
    return picks


def _by_pairs(picks: Indexes, offsets: Indexes, values: pa.Array, flip: int) -> Indexes:
    if pa.types.is_binary(values.type):
        text, ends = columns.text_bytes(values.fill_null(b"") if values.null_count else values)
        heads = np.zeros(len(picks), np.int64)
        _read_heads(heads if len(text) else heads[:0], text, ends)
    else:
        heads, text, ends = numbers(values), np.zeros(0, np.uint8), np.zeros(0, np.int32)
    places, ordered = np.empty_like(picks), np.empty_like(picks)
    _place(picks, offsets, heads, text, ends, flip, places, ordered)
    return ordered


@Loop
def _read_heads(heads: Any, text: Any, ends: Any) -> None:
    """The first bytes of each text and then its length, which is past `_HEAD` if it goes on."""
    for item in range(len(heads)):
        start, end, head = ends[item], ends[item + 1], 0
        if end - start > _HEAD:
            for at in range(_HEAD):
                head = head << 8 | text[start + at]
        else:
            for at in range(start, start + _HEAD):
                head = head << 8 | (text[at] if at < end else 0)
        heads[item] = head << 4 | min(end - start, _HEAD + 1)


@Loop
def _place(
    picks: Any, offsets: Any, heads: Any, text: Any, ends: Any, flip: int, places: Any, ordered: Any
) -> None:
    """Each pair that is out of order moves one item on and the other back. A `flip` of -1 descends."""
    for row in range(len(offsets) - 1):
        start, end = offsets[row], offsets[row + 1]
        for at in range(start, end):
            item, place = picks[at], at
            for before in range(start, at):
                other = picks[before]
                ours, theirs = heads[item], heads[other]
                if ours == theirs and len(text) and ours & 15 > _HEAD:
                    ours, theirs = _first_difference(text, ends, item, other)
                is_turned = ours ^ flip < theirs ^ flip
                places[before] += is_turned
                place -= is_turned
            places[at] = place
        for at in range(start, end):
            ordered[places[at]] = picks[at]


def _first_difference(text: Any, ends: Any, item: int, other: int) -> tuple[int, int]:
    """The bytes at which two texts part after their heads; -1 for one that has ended."""
    ours, theirs, our_end, their_end = (
        ends[item] + _HEAD,
        ends[other] + _HEAD,
        ends[item + 1],
        ends[other + 1],
    )
    while ours < our_end and theirs < their_end and text[ours] == text[theirs]:
        ours, theirs = ours + 1, theirs + 1
    return int(text[ours]) if ours < our_end else -1, int(text[theirs]) if theirs < their_end else -1
