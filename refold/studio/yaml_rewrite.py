"""Makes a YAML text hold new data by rewriting only the entries that differ.

Every other byte stays: comments, order, indentation, quotes and scalars such as `01`. The comment lines above
an entry belong to it, and move or go with it.
"""

import re
from functools import lru_cache
from textwrap import indent
from typing import Any

from msgspec import Struct
from ruamel.yaml.error import YAMLError

from refold.errors import Keys, PipelineError, mistake
from refold.pipeline.document import Document
from refold.pipeline.yaml_text import parse_document
from refold.studio.yaml_anchors import followers, with_lost_anchors
from refold.studio.yaml_blocks import Entry, Value, comments_in, root_value
from refold.studio.yaml_inline import in_brackets, respelled
from refold.studio.yaml_pairing import Item, as_merge, identity, paired, same
from refold.studio.yaml_writing import INDENT, entry_text, items_of, key_text, reads_as, value_text

_FIRST_CONTENT = re.compile(r"^ *(?=[^#\s])", re.MULTILINE)

# An edit parses the text before it and the text after it, and the next request does so again.
parsed = lru_cache(maxsize=16)(parse_document)


class Rewritten(Struct, frozen=True):
    text: str
    followers: list[Keys] = []  # the places of the aliases that changed with their anchor
    remark: str | None = None  # on what changed beside the edited value


def rewrite(document: Document, data: dict[str, Any]) -> Rewritten:
    is_open_ended = not document.text.endswith("\n") and bool(document.text)
    text = _Rewrite(document.text + "\n" * is_open_ended).root(document.data, data)
    try:
        text = with_lost_anchors(text, document.text) if "&" in document.text else text
        read = parsed(text, document.file).data
        aliases = [] if read == data else list(followers(root_value(text), read, data))
    except (PipelineError, YAMLError, ValueError) as error:
        raise mistake("a form cannot write that here", hint="change it in the YAML") from error
    if is_open_ended and reads_as(text[:-1], read):
        text = text[:-1]
    lines = dict.fromkeys(str(text.count("\n", 0, alias.start) + 1) for _, alias in aliases)
    remark = f"Through a YAML anchor, this also changes line {' and '.join(lines)}." if lines else None
    return Rewritten(text, [at for at, _ in aliases], remark)


class _Rewrite:
    def __init__(self, text: str) -> None:
        self.text = text
        self.dropped: dict[str, tuple[str, Entry, Any]] = {}  # with the comments above it, and its value

    def root(self, old: Any, new: dict[str, Any]) -> str:
        root = root_value(self.text)
        if root.members:
            return self.text[: root.start] + in_brackets(self.text, root, old, new) + self.text[root.end :]
        if not root.entries:
            lines = "".join(entry_text(key, value, 0) for key, value in new.items())
            return self.text[: root.start] + lines + self.text[root.end :].lstrip()
        start = self._line_start(root.entries[0].start)
        lines = self._entries(root, old, new, start)
        if self.dropped:  # some may have moved, as a step does to another flow
            lines = self._entries(root, old, new, start)
        return self.text[:start] + lines + self.text[self._line_end(root.end) :]

    def _entries(self, value: Value, old: Any, new: Any, start: int) -> str:
        before, after = paired(value, old, new)
        comments, column = self._comments(value, start), self._column(value.entries[0].start)
        for index in set(range(len(before))).difference(index for _, index in after):
            self._drop(comments[index], value.entries[index], before[index][1])
        lines = "".join(
            self._new_entry(item, column)
            if index is None
            else comments[index] + self._entry(value.entries[index], before[index][1], item)
            for item, index in after
        )
        return lines if comments[0].startswith("\n") else lines.lstrip("\n")

    def _drop(self, comments: str, entry: Entry, old: Any) -> None:
        self.dropped[identity((entry.key, old))] = (comments, entry, old)
        if isinstance(old, list):
            above = self._comments(entry.value, self._line_end(entry.indicator_end))
            for parts in zip(above, entry.value.entries, old, strict=False):
                self._drop(*parts)

    def _new_entry(self, item: Item, column: int) -> str:
        key, value = item
        if moved := self.dropped.pop(identity(item), None):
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
        if same(old, new):
            return head + text[entry.indicator_end : self._line_end(value.end)]
        if value.entries and new and isinstance(new, type(old)):
            if value.entries[0].start >= head_end:
                return head + text[entry.indicator_end : head_end] + self._entries(value, old, new, head_end)
            lines = self._entries(value, old, new, value.entries[0].start)  # they start on the dash's line
            return _FIRST_CONTENT.sub(lambda spaces: head + spaces[0][len(head) :], lines, count=1)
        if long_form := self._long_form(entry, old, new):
            return head + "\n" + long_form
        takes_lines = isinstance(new, list) and any(map(self._arrives_with_lines, new))
        if not takes_lines and (inline := self._inline(entry, old, new)) is not None:
            rest = text[value.end : self._line_end(value.end)]
            return head + text[entry.indicator_end : value.start] + inline + rest
        if takes_lines:
            fresh = "\n" + "".join(self._new_entry(part, column + INDENT) for part in items_of(new))
        else:
            fresh = value_text(as_merge(text, value, old, new), column, in_list=key is None)
        if value.anchor:
            starts_on_dash = key is None and new and not isinstance(new, str)
            fresh = f" &{value.anchor}" + ("\n" + " " * (column + 1)) * bool(starts_on_dash) + fresh
        start, end = (head_end, self._line_end(value.end)) if value.entries else (value.start, value.end)
        rescued = "".join(f"{' ' * column}{comment}\n" for comment in comments_in(text, value, start, end))
        return rescued + head + fresh.replace("\n", self._comment_beside(entry) + "\n", 1)

    def _inline(self, entry: Entry, old: Any, new: Any) -> str | None:
        """The new value in the old one's style, if that is a scalar or in brackets and can hold it."""
        value = entry.value
        if value.members and isinstance(new, dict | list):
            return in_brackets(self.text, value, old, new)
        if isinstance(old, str) and isinstance(new, str) and not value.aliased:
            context = " " * self._column(entry.start) + "k: %s\n"
            return respelled(self.text[value.start : value.end], old, new, context)
        return None

    def _long_form(self, entry: Entry, old: Any, new: Any) -> str | None:
        """The lines of a mapping or list that holds the old value, which keeps its anchor and line breaks."""
        value, column = entry.value, self._column(entry.start)
        is_styled = value.anchor or value.aliased or "\n" in self.text[value.start : value.end]
        items = items_of(new) if is_styled and entry.key is not None and isinstance(new, dict | list) else []
        held = next((item for item in items if same(item[1], old)), None)
        if held is None:
            return None
        name = "-" if held[0] is None else key_text(held[0]) + ":"
        lines = " " * column + name + self.text[entry.indicator_end : self._line_end(value.end)]
        lines = indent(re.sub(r"\A( *)-\n\1  (?=[^\s#-])", r"\1- ", lines), " " * INDENT)
        return "".join(lines if item is held else entry_text(*item, column + INDENT) for item in items)

    def _arrives_with_lines(self, item: Any) -> bool:
        """Whether it moves here from elsewhere, with comments or aliases that brackets would lose."""
        if not (moved := self.dropped.get(identity((None, item)))):
            return False
        comments, entry, _ = moved
        return bool(re.search("[#&*]", comments + self.text[entry.start : self._line_end(entry.value.end)]))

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
