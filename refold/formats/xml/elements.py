"""The elements that are records, one after another. No entity is declared, fetched or expanded."""

import re
from collections.abc import Iterator, Sequence
from typing import NoReturn
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

import pyarrow as pa

from avpath.arrow.wording import dotted
from avpath.errors import did_you_mean
from refold.base.collector import without_collecting
from refold.base.limits import MAX_RECORD_BYTES
from refold.errors import RunError

GAP = "\x1f"  # between a name's namespace, its local part and its prefix
_BLOCK_BYTES = 64 << 10
_ENTITY_IN_ATTRIBUTE = re.compile(rb"""=\s*(?:"[^"<]*|'[^'<]*)&(?!(?:amp|lt|gt|quot|apos);)([\w.-]+);""")


def local_name(tag: str) -> str:
    return tag.split(GAP)[1] if GAP in tag else tag


class Records:
    """Those at `path`, which may leave the root out. Without one, the root's children, if they are alike."""

    def __init__(self, place: object, path: Sequence[str], may_lack: bool, encoding: str | None) -> None:
        self._place, self._path, self._may_lack = place, list(path), may_lack
        self._guesses = not path
        self._met: dict[int, dict[str, None]] = {}  # the names at each level of the path
        self._has_outer_dtd = False
        # These handlers are all in C, so the tree grows without a call into Python.
        builder = TreeBuilder()
        self._top = builder.start("", {})
        self._parser = parser = expat.ParserCreate(encoding, GAP)
        parser.namespace_prefixes = parser.buffer_text = True
        parser.StartElementHandler, parser.EndElementHandler = builder.start, builder.end
        parser.CharacterDataHandler = builder.data
        parser.EntityDeclHandler = parser.SkippedEntityHandler = self._refuse_entity
        parser.StartDoctypeDeclHandler = self._note_doctype

    def blocks(self, text: pa.NativeFile) -> Iterator[tuple[list[Element], int]]:
        """The records that each block of text completes, and its size."""
        earlier, waiting = b"", 0
        while True:
            block = text.read(_BLOCK_BYTES)
            self._parse(block, earlier)
            found = list(self._taken(self._top, 0, is_open=bool(block)))
            waiting = 0 if found else waiting + len(block)
            if waiting > MAX_RECORD_BYTES:
                raise self._error(f"no record ends within {MAX_RECORD_BYTES >> 20} MB; check `records`")
            yield found, len(block)
            if not (earlier := block):
                return self._refuse_wrong_path()

    def _parse(self, block: bytes, earlier: bytes) -> None:
        try:
            with without_collecting():
                self._parser.Parse(block, not block)
        except expat.ExpatError as error:
            raise self._error(f"not valid XML: {expat.ErrorString(error.code)}") from None
        except (ValueError, LookupError) as error:
            raise self._error(f"{error}; set `encoding`") from None
        # Beside a DTD that it does not read, expat drops an attribute's entities without a word.
        if self._has_outer_dtd and (entity := _ENTITY_IN_ATTRIBUTE.search(earlier + block)):
            self._refuse_entity(entity[1].decode())

    def _taken(self, parent: Element, level: int, is_open: bool) -> Iterator[Element]:
        """Removes from the tree what is complete. The last child of an open element may not be."""
        children = list(parent)
        del parent[: len(children) - is_open]
        for child in children:
            name, is_last = local_name(child.tag), is_open and child is children[-1]
            if name not in self._met.setdefault(level, {}):
                self._meet(name, level)
            if name == self._path[level] and (level + 1 < len(self._path) or (self._guesses and not level)):
                yield from self._taken(child, level + 1, is_last)
            elif name == self._path[level]:
                yield from () if is_last else [child]
            else:
                while is_last and len(child):
                    del child[:-1]
                    child = child[0]

    def _meet(self, name: str, level: int) -> None:
        if len(self._met[level]) < 1000:
            self._met[level][name] = None
        if len(self._path) == level:
            self._path.append(name)
        elif not level and name != self._path[0]:
            self._path.insert(0, name)
        elif self._guesses:
            root, first = map(dotted, self._path)
            raise self._error(
                f"the root has both <{self._path[1]}> and <{name}>, so set `records`: to "
                f"{root}{dotted(name)} or {root}{first} for those elements, or to {root} for one record"
            )

    def _refuse_wrong_path(self) -> None:
        level = max(self._met)
        if self._path[level] not in self._met[level] and not self._may_lack:
            hint = did_you_mean(self._path[level], self._met[level], ".{}")
            raise RunError(
                f"{self._place}: `records` names .{self._path[level]}, which is not there; {hint}\n"
                "if a file may have no records, end `records` with `?`"
            )

    def _note_doctype(self, name: str, system_id: str | None, *rest: object) -> None:
        self._has_outer_dtd = system_id is not None

    def _refuse_entity(self, name: str, *rest: object) -> NoReturn:
        raise self._error(f"it has the entity {name!r}, and refold expands none; write its text in its place")

    def _error(self, reason: str) -> RunError:
        return RunError(f"{self._place}, line {self._parser.CurrentLineNumber}: {reason}")
