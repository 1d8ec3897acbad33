"""Makes a YAML text hold new data by rewriting only the entries that differ.

Every other byte stays: comments, order, indentation, quotes and scalars such as `01`. The comment lines above
an entry belong to it, and move or go with it.
"""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from textwrap import indent
from typing import Any

from refold.errors import PipelineError, mistake
from refold.pipeline.document import Document
from refold.pipeline.yaml_text import parse_document
from refold.studio.yaml_blocks import Entry, Value, root_value
from refold.studio.yaml_writing import INDENT, bracketed, entry_text, items_of, key_text, value_text

Item = tuple[str | None, Any]
_FIRST_CONTENT = re.compile(r"^ *(?=[^#\s])", re.MULTILINE)

# An edit parses the text before it and the text after it, and the next request does so again.
parsed = lru_cache(maxsize=16)(parse_document)


def rewrite(document: Document, data: dict[str, Any]) -> str:
    text = document.text if document.text.endswith("\n") or not document.text else document.text + "\n"
    result = _Rewrite(text).root(document.data, data)
    try:
        if parsed(result, document.file).data == data:
            return result
    except PipelineError:
        pass
    raise mistake("this part of the file is shared through a YAML anchor", hint="change it in the YAML pane")


def _same(old: Any, new: Any) -> bool:
    return json.dumps(old) == json.dumps(new)  # unlike ==, this minds the order of keys


class _Rewrite:
    def __init__(self, text: str) -> None:
        self.text = text
        self.dropped: dict[str, tuple[str, Entry, Any]] = {}  # with the comments above it, and its value

    def root(self, old: Any, new: dict[str, Any]) -> str:
        root = root_value(self.text)
        if not root.entries:
            lines = "".join(entry_text(key, value, 0) for key, value in new.items())
            return self.text[: root.start] + lines + self.text[root.end :].lstrip()
        start = self._line_start(root.entries[0].start)
        lines = self._entries(root, old, new, start)
        if self.dropped:  # some may have moved, as a step does to another flow
            lines = self._entries(root, old, new, start)
        return self.text[:start] + lines + self.text[self._line_end(root.end) :]

    def _entries(self, value: Value, old: Any, new: Any, start: int) -> str:
        before, after = _items_at(value, old), items_of(new)
        comments, column = self._comments(value, start), self._column(value.entries[0].start)
        pairs = _pair_up(before, after)
        for index in set(range(len(before))).difference(pairs):
            self._drop(comments[index], value.entries[index], before[index][1])
        lines = "".join(
            self._new_entry(item, column)
            if index is None
            else comments[index] + self._entry(value.entries[index], before[index][1], item)
            for item, index in zip(after, pairs, strict=True)
        )
        return lines if comments[0].startswith("\n") else lines.lstrip("\n")

    def _drop(self, comments: str, entry: Entry, old: Any) -> None:
        self.dropped[_identity((entry.key, old))] = (comments, entry, old)
        if isinstance(old, list):
            above = self._comments(entry.value, self._line_end(entry.indicator_end))
            for parts in zip(above, entry.value.entries, old, strict=False):
                self._drop(*parts)

    def _new_entry(self, item: Item, column: int) -> str:
        key, value = item
        if moved := self.dropped.pop(_identity(item), None):
            comments, entry, old = moved
            lines = comments.lstrip("\n") + self._entry(entry, old, item)
            margin = re.compile(f"^ {{0,{self._column(entry.start)}}}", re.MULTILINE)
            return indent(margin.sub("", lines), " " * column)
        if self.dropped and key is not None and isinstance(value, dict | list) and value:
            inner = "".join(self._new_entry(part, column + INDENT) for part in items_of(value))
            return entry_text(key, None, column) + inner
        return entry_text(key, value, column)

    def _entry(self, entry: Entry, old: Any, item: Item) -> str:
        key, new = item
        text, value, column = self.text, entry.value, self._column(entry.start)
        name = text[entry.start : entry.key_end] if key is None or key == entry.key else key_text(key)
        head = " " * column + name + text[entry.key_end : entry.indicator_end]
        head_end = self._line_end(entry.indicator_end)
        if _same(old, new):
            return head + text[entry.indicator_end : self._line_end(value.end)]
        if value.entries and new and isinstance(new, type(old)):
            if value.entries[0].start >= head_end:
                return head + text[entry.indicator_end : head_end] + self._entries(value, old, new, head_end)
            lines = self._entries(value, old, new, value.entries[0].start)  # they start on the dash's line
            return _FIRST_CONTENT.sub(lambda spaces: head + spaces[0][len(head) :], lines, count=1)
        was_bracketed = old and not value.entries and text[value.start] in "[{"
        fresh = f" {bracketed(new)}\n" if was_bracketed else value_text(new, column, in_list=key is None)
        rescued = "".join(f"{' ' * column}{comment}\n" for comment in self._comments_within(entry))
        return rescued + head + fresh.replace("\n", self._comment_beside(entry) + "\n", 1)

    def _comments_within(self, entry: Entry) -> Iterator[str]:
        above = self._comments(entry.value, self._line_end(entry.indicator_end))
        for lines, inner in zip(above, entry.value.entries, strict=True):
            yield from filter(None, map(str.strip, [*lines.split("\n"), self._comment_beside(inner)]))
            yield from self._comments_within(inner)

    def _comment_beside(self, entry: Entry) -> str:
        after = entry.indicator_end if entry.value.entries else entry.value.end
        rest = self.text[after : self._line_end(after) - 1]
        return rest if rest.lstrip().startswith("#") else ""

    def _comments(self, value: Value, start: int) -> list[str]:
        """The lines above each entry."""
        starts = [start, *(self._line_end(entry.value.end) for entry in value.entries)]
        return [
            self.text[begin : self._line_start(e.start)]
            for begin, e in zip(starts, value.entries, strict=False)
        ]

    def _line_start(self, offset: int) -> int:
        return self.text.rfind("\n", 0, offset) + 1

    def _line_end(self, offset: int) -> int:
        return self.text.index("\n", offset) + 1

    def _column(self, offset: int) -> int:
        return offset - self._line_start(offset)


def _items_at(value: Value, old: Any) -> list[Item]:
    """One for each entry as it is written, which leaves out the keys that `<<` brings."""
    if isinstance(old, dict):
        return [(entry.key, old.get(entry.key)) for entry in value.entries]
    return items_of(old)


def _identity(item: Item) -> str:
    return json.dumps([item[1]] if item[0] is None else item[0])


def _pair_up(before: list[Item], after: list[Item]) -> list[int | None]:
    """For each new item, the old one of the same key or value, or else the one in its place."""
    free: dict[str, list[int]] = {}
    for index, item in enumerate(before):
        free.setdefault(_identity(item), []).append(index)
    matches = (free.get(_identity(item)) for item in after)
    pairs = [indexes.pop(0) if indexes else None for indexes in matches]
    left = {index for indexes in free.values() for index in indexes}
    in_place = len(before) == len(after)
    return [
        place if index is None and in_place and place in left else index for place, index in enumerate(pairs)
    ]
