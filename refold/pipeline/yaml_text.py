"""Reads YAML without letting it change anything: every scalar stays the text that was typed."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import ReaderError

from refold.base import limits
from refold.errors import Keys, Mistake, PipelineError, RunError, mistake
from refold.pipeline.document import Document, Span, place_in
from refold.pipeline.scalars import Plain

_MAX_VALUES = 500_000  # aliases can make a small file stand for very many
_BRACKETS_IN_FLOW = re.compile(r"[:-] +[{[].*[.\w?\]\"][{[]")
# YAML has no meaning for a bracket that touches a word. Noncharacters stand for these while it is parsed.
_POSITIONS = re.compile(r"(?<=[^\s,:\[{])(?:\[[-\d:*]*\])+")
_HIDDEN, _SHOWN = str.maketrans("[]", "\ufdd0\ufdd1"), str.maketrans("\ufdd0\ufdd1", "[]")
_NO_BREAK_SPACE = re.compile(
    r"^[ -]*([\w.]+:)?\xa0", re.MULTILINE
)  # in the layout, as pasted from a web page


def read_document(path: Path) -> Document:
    return parse_document(read_text(path), str(path))


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > limits.MAX_PIPELINE_BYTES:
            raise mistake(f"{path} is larger than the limit of {limits.MAX_PIPELINE_BYTES >> 20} MB")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise mistake(f"{path}:{line}:1: the text is not UTF-8", hint="save the file as UTF-8") from error
    except OSError as error:
        raise RunError(f"cannot read {path}: {error.strerror}") from error


def parse_document(text: str, file: str) -> Document:
    builder = _Builder(text, file)
    if pasted := _NO_BREAK_SPACE.search(text):
        raise builder.error("YAML does not take a no-break space for a space", pasted.end() - 1, "retype it")
    try:
        data = builder.build()
    except MarkedYAMLError as error:
        offset = min(error.problem_mark.index, len(text))
        line = place_in(text, offset, file).source_line
        if "\t" in line:
            raise builder.error("YAML does not allow a tab here", offset, "use spaces") from error
        hint = (
            "check the indentation; put 'single quotes' around a value that holds `: ` or starts with a sign"
        )
        if _BRACKETS_IN_FLOW.search(line):
            hint = "inside {...} or [...], put 'single quotes' around a path that has brackets"
        raise builder.error(f"not valid YAML: {error.problem}", offset, hint) from error
    except ReaderError as error:
        raise builder.error(f"not valid YAML: {error.reason}", error.position, "save it as UTF-8") from error
    return Document(data, file, text, builder.keys, builder.values)


def events_of(text: str) -> Iterator[Any]:
    """The parser's, where a path such as `.lines[*].price` needs no quotes inside `{...}` or `[...]`."""
    for event in YAML(typ="safe", pure=True).parse(_POSITIONS.sub(lambda at: at[0].translate(_HIDDEN), text)):
        if (
            isinstance(event, events.ScalarEvent)
            and "[" in text[event.start_mark.index : event.end_mark.index]
        ):
            event.value = event.value.translate(_SHOWN)
        yield event


class _Builder:
    """Works from the parser's events, because only they show a tag such as the `!` of `! (.a == 1)`."""

    def __init__(self, text: str, file: str) -> None:
        self.text = text
        self.file = file
        self.keys: dict[Keys, Span] = {}
        self.values: dict[Keys, Span] = {}
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._count = 0
        self._events = events_of(text)

    def error(self, message: str, offset: int, hint: str | None = None) -> PipelineError:
        return PipelineError([Mistake(message, hint=hint, place=place_in(self.text, offset, self.file))])

    def build(self) -> Any:
        data = None
        for event in self._events:
            if isinstance(event, events.DocumentStartEvent):
                content = self._node(next(self._events), ())
                if data is not None and content is not None:
                    raise self.error("a file holds one YAML document", event.start_mark.index)
                data = data if content is None else content
        return data

    def _node(self, event: Any, at: Keys) -> Any:
        span = self._span(event)
        self.values.setdefault(at, span)
        counted = self._count
        self._count += 1
        if len(at) > limits.MAX_NESTING or self._count > _MAX_VALUES:
            raise self.error("the file is nested or repeated past the limit", span.start)
        if isinstance(event, events.AliasEvent):
            if event.anchor not in self._anchors:
                raise self.error(f"*{event.anchor} is a YAML alias with no anchor", span.start, "quote it")
            value, size = self._anchors[event.anchor]
            self._count += size
            return value
        if isinstance(event, events.ScalarEvent):
            value = (
                event.value if event.style else Plain(event.value) if event.value not in ("", "~") else None
            )
        else:
            value = self._mapping(at) if isinstance(event, events.MappingStartEvent) else self._sequence(at)
        if event.anchor:
            self._anchors[event.anchor] = (value, self._count - counted)
        return value

    def _span(self, event: Any) -> Span:
        start, end = event.start_mark.index, event.end_mark.index
        if getattr(event, "ctag", None) is not None:
            typed = self.text[start : max(end, start + 1)].strip().replace("'", "''")
            raise self.error("YAML reads a leading ! as a tag, and would drop it", start, f"write '{typed}'")
        return Span(start, end, getattr(event, "value", None))

    def _sequence(self, at: Keys) -> list[Any]:
        items: list[Any] = []
        while not isinstance(event := next(self._events), events.SequenceEndEvent):
            items.append(self._node(event, (*at, len(items))))
        return items

    def _mapping(self, at: Keys) -> dict[str, Any]:
        entries: dict[str, Any] = {}
        while not isinstance(event := next(self._events), events.MappingEndEvent):
            span = self._span(event)
            if span.value is None:
                raise self.error("a key must be text", span.start, "put 'single quotes' around it")
            if span.value in entries:
                raise self.error(f"the key {span.value!r} is repeated", span.start)
            self.keys[(*at, span.value)] = span
            entries[span.value] = self._node(next(self._events), (*at, span.value))
        if isinstance(entries.get("<<"), dict):
            return {**entries.pop("<<"), **entries}
        return entries
