"""Where each entry of a YAML text starts and ends."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from msgspec import Struct
from ruamel.yaml import events

from refold.pipeline.yaml_text import events_of

MERGE = "<<"
_UP_TO_INDICATOR = re.compile(r"(?:\s|#.*|&\S+)*+[-:]")
_ANCHOR = re.compile(r"&\S+(?:\s|#.*)*")
_COMMENT = re.compile(r"(?<!\S)#.*")


class Value(Struct, frozen=True):
    """A mapping or list has `entries` if it is written as indented lines, and `members` if in brackets."""

    start: int  # past any anchor
    end: int
    entries: list["Entry"] = []
    members: list["Entry"] = []
    anchor: str | None = None
    aliased: "Value | None" = None

    @property
    def parts(self) -> list["Entry"]:
        return self.entries or self.members

    @property
    def merged_keys(self) -> list[str]:
        """Those that it has through `<<`, or as an alias."""
        source = self.aliased or next((part.value for part in self.parts if part.key == MERGE), None)
        if source is None:
            return []
        own = (part.key for part in source.parts if part.key not in (None, MERGE))
        return list(dict.fromkeys([*source.merged_keys, *map(str, own)]))


class Entry(Struct, frozen=True):
    """A `key: value` of a mapping, or with no key, an item of a list."""

    key: str | None
    start: int
    key_end: int
    indicator_end: int  # past the colon or the dash
    value: Value


@lru_cache(maxsize=8)
def root_value(text: str) -> Value:
    reader = _Reader(text)
    first = next((event for event in reader.events if isinstance(event, events.NodeEvent)), None)
    return reader.value(first, len(text)) if first else Value(len(text), len(text))


def comments_in(text: str, value: Value, start: int, end: int) -> Iterator[str]:
    """Those between the two offsets, which lie around `value`."""
    for scalar_start, scalar_end in [*_scalars(value), (end, end)]:
        yield from _COMMENT.findall(text, start, scalar_start)
        start = scalar_end


def _scalars(value: Value) -> Iterator[tuple[int, int]]:
    for part in value.parts:
        yield part.start, part.key_end
        yield from _scalars(part.value)
    if not value.parts:
        yield value.start, value.end


class _Reader:
    def __init__(self, text: str) -> None:
        self.text = text
        self.events = events_of(text)
        self._anchored: dict[str, Value] = {}

    def value(self, event: Any, if_empty: int) -> Value:
        start, end = event.start_mark.index, event.end_mark.index
        if isinstance(event, events.AliasEvent):
            return Value(start, end, aliased=self._anchored[event.anchor])
        inner = _past(_ANCHOR, self.text, start) if event.anchor else start
        if isinstance(event, events.CollectionStartEvent):
            value = self._collection(event, inner)
        elif event.value or event.style:
            value = Value(inner, start + len(self.text[start:end].rstrip()), anchor=event.anchor)
        else:
            empty = end if event.anchor else if_empty
            value = Value(empty, empty, anchor=event.anchor)
        if event.anchor:
            self._anchored[event.anchor] = value
        return value

    def _collection(self, event: Any, start: int) -> Value:
        parts: list[Entry] = []
        end = start
        while not isinstance(item := next(self.events), events.CollectionEndEvent):
            first, key_end = item.start_mark.index, item.end_mark.index
            if isinstance(event, events.MappingStartEvent):
                colon = _past(_UP_TO_INDICATOR, self.text, key_end)
                parts.append(Entry(item.value, first, key_end, colon, self.value(next(self.events), colon)))
            elif event.flow_style:
                parts.append(Entry(None, first, first, first, self.value(item, first)))
            else:
                dash = _past(_UP_TO_INDICATOR, self.text, end)
                parts.append(Entry(None, dash - 1, dash - 1, dash, self.value(item, dash)))
            end = parts[-1].value.end
        if not event.flow_style:
            return Value(start, end, entries=parts, anchor=event.anchor)
        has_brackets = self.text[start] in "[{"  # the pair in `[a: b]` has none
        return Value(start, item.end_mark.index if has_brackets else end, members=parts, anchor=event.anchor)


def _past(pattern: re.Pattern[str], text: str, offset: int) -> int:
    found = pattern.match(text, offset)
    return found.end() if found else offset
