"""The ways in which an API leads from one page to the next."""

import codecs
import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from difflib import get_close_matches
from typing import Annotated, Any, Self
from urllib.parse import parse_qs, quote, unquote_plus, urlsplit

import msgspec
import pyarrow as pa
from pydantic import AfterValidator, Field, model_validator

from avpath.arrow.wording import dotted
from avpath.errors import PathError, Suggestion
from refold.errors import RunError
from refold.formats.json.parsing import MalformedError, parse_value
from refold.formats.json.reader import JsonInput
from refold.plugins.component import Component
from refold.plugins.format import InputFormat, Split
from refold.storage.location import File

_MATCH = r"""\{ *\.(?P<field>\w+) *=== *(?P<quote>["'])(?P<text>[^"'\\]*)(?P=quote) *\}\[0\]"""
_STEP = re.compile(rf'(?:\.(\w+)|\.("(?:[^"\\]|\\["\\])*")|\[(-?\d+)\]|{_MATCH})\??')
_PICK = re.compile(rf"{_MATCH}|\[-?\d+\]")
_LEADS_ON = re.compile(r"next|continu|cursor|after", re.IGNORECASE)
_ABSENT = object()


Step = str | int | tuple[str, str]  # a name, an index, or the first element whose field has that text


def _steps(path: str) -> Iterator[Step]:
    at = 0
    while at < len(path) or not path:
        if not (step := _STEP.match(path, at)):
            hint = 'write it like .meta.next, .data[-1].id or .links{.rel === "next"}[0].href'
            hint = Suggestion.of(f".{path}") if path[:1].isalpha() else hint
            raise PathError("expected the path of a value in the reply", text=path, position=at, hint=hint)
        if step["field"]:
            yield step["field"], step["text"]
        else:
            yield int(step[3]) if step[3] else step[1] or json.loads(step[2], strict=False)
        at = step.end()


def _checked(path: str) -> str:
    list(_steps(path))
    return path


ReplyPath = Annotated[str, AfterValidator(_checked)]
Parameter = Annotated[str, Field(min_length=1)]


class Paging(Component):
    """One of `cursor` with `query`, `url`, `number` and `offset`."""

    cursor: ReplyPath | None = Field(default=None, description="The reply's value that names the next page.")
    query: Parameter | None = Field(default=None, description="The query parameter that takes the `cursor`.")
    url: ReplyPath | None = Field(default=None, description="The reply's address of the next page.")
    number: Parameter | None = Field(default=None, description="The query parameter that counts pages.")
    offset: Parameter | None = Field(default=None, description="The query parameter that counts records.")

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, given: Any) -> Any:
        """The command line gives it as text: `--in 'pages={number: page}'`."""
        from ruamel.yaml import YAML
        from ruamel.yaml.error import YAMLError

        with suppress(YAMLError):
            return YAML(typ="base").load(given) if isinstance(given, str) else given
        return given

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if sum(way is not None for way in (self.cursor, self.url, self.number, self.offset)) != 1:
            raise ValueError("give exactly one of `cursor`, `url`, `number` and `offset`")
        if (self.cursor is None) != (self.query is None):
            raise ValueError("`cursor` and `query` go together, as in {cursor: .next, query: after}")
        return self


class Api(Component):
    """The options of an HTTP source that do not depend on its format."""

    pages: Paging | None = Field(
        default=None, description="How an API leads to its next page. By default, by a `Link` header."
    )
    since: Parameter | None = Field(
        default=None, description="The query parameter that sends an API the `incremental` cursor."
    )


class Walk:
    """One pass through the pages at `first`."""

    def __init__(self, paging: Paging, format: InputFormat, first: str) -> None:
        self._paging, self._format, self._first = paging, format, first
        self._pages = 0
        self._seen: dict[bytes, int] = {}  # the number of each page, by its records' digest
        self._cursor: str | None = None
        self._counter = paging.number or paging.offset or ""
        given = parse_qs(urlsplit(first).query).get(self._counter)
        if given and not given[-1].isdecimal():
            raise RunError(f"`pages` counts with {self._counter}, which is not a whole number in the URL")
        self._count = int(given[-1]) if given else 0
        # Only the API knows whether its first page is 0 or 1, so page 1 may be the first again.
        self._may_repeat = bool(paging.number and not given)
        self.repeats = False  # whether the latest page is that one
        self.is_probing = False  # whether page 0 is asked for, to see that it is the first

    def after(self, page: File) -> str | None:
        """The address of the next page, which may be relative."""
        self._pages += 1
        if self._counter:
            return self._counted(page)
        value = self._value(page, self._paging.cursor or self._paging.url or "")
        if value is None or not self._paging.query:
            return value
        if value == self._cursor and not self._records(page)[0]:
            return None  # a feed that is read to its end hands the same cursor back
        self._cursor = value
        return with_query(self._first, self._paging.query, value)

    def unknown_start(self, cause: object) -> RunError:
        return RunError(
            f"{cause}: cannot tell whether the pages count from 0 or 1, as the first differs from both\n"
            f"write the first page's number in the URL, as in ?{self._counter}=1"
        )

    def _counted(self, page: File) -> str | None:
        count, digest = self._records(page)
        earlier = self._seen.setdefault(digest, self._pages)
        self.repeats = self.is_probing or (self._may_repeat and (earlier, self._pages) == (1, 2))
        if self.is_probing and earlier != 1:
            raise self.unknown_start(page)
        if not count:
            return None
        # Page 1 is the second page, or the first with a change since it was read.
        self.is_probing = self._may_repeat and (earlier, self._pages) == (2, 2)
        if self.is_probing:
            return with_query(self._first, self._counter, "0")
        if earlier != self._pages and not self.repeats:
            raise RunError(
                f"{page} has the same records as page {earlier}\n"
                f"check that the API counts with the query parameter {self._counter!r}, and ends with an "
                "empty page; if its replies wrap their records, set `records`"
            )
        self._count += 1 if self._paging.number else count
        return with_query(self._first, self._counter, str(self._count))

    def _records(self, page: File) -> tuple[int, bytes]:
        """How many it has, and their digest. The rest of a reply may differ each time."""
        reader, count, digest = self._format.open([page], None), 0, hashlib.sha256()
        if not isinstance(self._format, JsonInput):
            for decoded in reader.decoded(reader.infer(full=True)):
                count += len(decoded.batch) + len(decoded.unreadable)
                digest.update(pa.concat_batches([decoded.batch]).serialize())
            return count, digest.digest()
        for chunk in reader.chunks(Split(page)):
            starts, ends = chunk.spans()
            text = chunk.text[starts[0] : ends[-1]].tobytes() if len(starts) else b""
            count += len(starts) if text.strip() else 0
            digest.update(text)
        if count == 1 and self._pages == 1 and not self._format.records:
            self._refuse_envelope(page)
        return count, digest.digest()

    def _refuse_envelope(self, page: File) -> None:
        """A reply that is taken for one record is never empty, so the counting would not end."""
        reply = self._reply(page)
        for path, value in _members(reply):
            if isinstance(value, list) and isinstance(reply, dict):
                raise RunError(f"{page}: the reply wraps its records\nname them, as in `records: {path}`")

    def _reply(self, page: File, only: Step | None = None) -> Any:
        """Given `only`, an object's other members may be left out, so that its records are not parsed."""
        assert isinstance(self._format, JsonInput)
        with self._format.open_text(page) as stream:
            text = stream.read().removeprefix(codecs.BOM_UTF8)
        if isinstance(only, str):
            with suppress(msgspec.DecodeError, RecursionError, ValueError):
                members = msgspec.json.decode(text, type=dict[str, msgspec.Raw])
                return {only: parse_value(bytes(members[only]))} if only in members else {}
        try:
            return parse_value(text) if page.size else None
        except MalformedError as error:
            raise RunError(f"{page}: {error}") from None

    def _value(self, page: File, path: str) -> str | None:
        value = top = self._reply(page, only=next(_steps(path)))
        for step in _steps(path):
            if isinstance(value, dict) and value is not top and not isinstance(step, str):
                value = [value]  # some servers write an array of one as the item alone
            if isinstance(step, int) and isinstance(value, list):
                value = value[step] if -len(value) <= step < len(value) else None
            elif isinstance(step, tuple) and isinstance(value, list):
                value = _first_with(value, *step)
            elif value is not None:
                value = value.get(step, _ABSENT) if isinstance(value, dict) else _ABSENT
        if value is _ABSENT and self._pages == 1 and not path.endswith("?"):
            _refuse_misspelling(page, path, self._reply(page))
        if value is _ABSENT or value is None or value is False or value == "":
            return None
        if isinstance(value, bool | dict | list):
            raise RunError(f"{page}: {path} is neither text nor a number, so it cannot lead to a page")
        return str(value)


def _first_with(elements: list[Any], field: str, text: str) -> Any:
    having = [each for each in elements if isinstance(each, dict) and field in each]
    return next((each for each in having if each[field] == text), None if having or not elements else _ABSENT)


def _refuse_misspelling(page: File, path: str, reply: Any) -> None:
    """A last page may lack the value. But with a wrong path, the first page would pass for the last."""
    filled = [name for name, value in _members(reply) if value and not isinstance(value, dict | list)]
    plain = _PICK.sub("[0]", path)
    alike = get_close_matches(plain, filled, n=1, cutoff=0.8)
    alike += [name for name in filled if _LEADS_ON.search(name) and "[0]" not in name]
    if not alike and isinstance(reply, dict):
        return
    if not alike:
        hint = "leave `pages` out to follow a `Link` header."
    elif alike[0] == plain:
        hint = "no element has the field in the braces."
    else:
        pick = _PICK.search(path)
        hint = f"did you mean {alike[0].replace('[0]', pick[0], 1) if pick else alike[0]}?"
    raise RunError(f"{page}: the reply has no {path}\n{hint} If it is the only page, write {path}?")


def _members(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """All that is reached by names and first elements."""
    if isinstance(value, list) and value:
        yield from _members(value[0], f"{path}[0]")
    for name, member in value.items() if isinstance(value, dict) else ():
        yield path + dotted(name), member
        yield from _members(member, path + dotted(name))


def with_query(url: str, name: str, value: str) -> str:
    """The other parameters stay as they are spelled."""
    start, _, query = url.partition("?")
    others = [pair for pair in query.split("&") if pair and unquote_plus(pair.partition("=")[0]) != name]
    return f"{start}?" + "&".join([*others, f"{quote(name, safe='')}={quote(value, safe='')}"])
