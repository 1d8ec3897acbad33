"""Types from the words that `types.describe` uses, such as `array<record<id: long, tag: long | string>>`."""

import json
import re

import pyarrow as pa

from avpath import types
from avpath.arrow.numbers import MAX_DECIMAL_DIGITS, decimal_type
from avpath.errors import did_you_mean

_SCALARS = {
    **types.PRIMITIVES,
    "date": pa.date32(),
    "time": pa.time64("us"),
    "timestamp": pa.timestamp("us", "UTC"),
    "local_timestamp": pa.timestamp("us"),
}
_WORDS = [*_SCALARS, "decimal", "fixed", "array", "map", "record"]
_OTHER_SPELLINGS = {
    "bigint": "long",
    "binary": "bytes",
    "datetime": "timestamp",
    "integer": "long",
    "list": "array",
    "number": "double",
    "object": "record",
    "struct": "record",
    "text": "string",
    "varchar": "string",
}
_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|\w+|\S')
_MAX_DEPTH = 100


def parse_type(text: str) -> pa.Field:
    """The nullable type that `text` names. Raises `ValueError` if it names none."""
    parser = _Parser(text)
    field = parser.union(depth=0)
    parser.expect("")
    return field


def union_of(choices: list[pa.Field]) -> pa.Field:
    """A nullable union of the distinct `choices`, or the only one. Branches without a name get one."""
    branches: dict[str, pa.Field] = {}
    for choice in choices:
        stem = name = choice.name or re.split(r"[<(]", types.describe(choice))[0]
        number = 1
        while name in branches:
            number += 1
            name = f"{stem}{number}"
        branches[name] = choice.with_name(name)
    if len(branches) > 1:
        return types.union_field("", list(branches.values()))
    return choices[0].with_name("").with_nullable(True) if choices else pa.field("", pa.null())


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        self.tokens: list[str] = _TOKEN.findall(text)[::-1]

    def union(self, depth: int) -> pa.Field:
        if depth > _MAX_DEPTH:
            raise ValueError(f"the type is nested more than {_MAX_DEPTH} levels deep")
        choices = [self.single(depth)]
        while self.accept("|"):
            choices.append(self.single(depth))
        return union_of([pa.field("", kind) for kind in dict.fromkeys(choices) if kind != pa.null()])

    def single(self, depth: int) -> pa.DataType:
        written = self.take()
        word = written.lower()
        if word in _SCALARS:
            return _SCALARS[word]
        if word == "decimal":
            return self.decimal()
        if word == "fixed":
            self.expect("(")
            size = self.number()
            self.expect(")")
            return pa.binary(size)
        if word == "record":
            return self.record(depth)
        if word in ("array", "map"):
            self.expect("<")
            member = self.union(depth + 1)
            self.expect(">")
            if word == "map":
                return pa.map_(pa.string(), member.with_name("value"))
            return pa.list_(member.with_name("item"))
        if not word.isidentifier():
            raise self.unexpected("a type", written)
        raise ValueError(
            f"unknown type {written!r}; {did_you_mean(_OTHER_SPELLINGS.get(word, word), _WORDS)}"
        )

    def decimal(self) -> pa.DataType:
        if not self.accept("("):
            raise ValueError(
                "a decimal needs its number of digits and of decimal places, as in decimal(10, 2)"
            )
        precision = self.number()
        scale = self.number() if self.accept(",") else 0
        self.expect(")")
        if not max(scale, 1) <= precision <= MAX_DECIMAL_DIGITS:
            raise ValueError(
                f"a decimal has 1 to {MAX_DECIMAL_DIGITS} digits, which include its decimal places"
            )
        return decimal_type(precision, scale)

    def record(self, depth: int) -> pa.DataType:
        self.expect("<")
        fields: dict[str, pa.Field] = {}
        while not self.accept(">"):
            if fields and not self.accept(","):
                raise self.unexpected("',' or '>'", self.take())
            name = self.name()
            if name in fields:
                raise ValueError(f"the field {name!r} comes twice in the type {self.text!r}")
            self.expect(":")
            fields[name] = self.union(depth + 1).with_name(name)
        return pa.struct(fields.values())

    def name(self) -> str:
        token = self.take()
        if len(token) > 1 and token.startswith('"'):
            return str(json.loads(token))
        if not re.fullmatch(r"\w+", token):
            raise self.unexpected("a field name", token)
        return token

    def number(self) -> int:
        token = self.take()
        if not re.fullmatch(r"[0-9]{1,9}", token):
            raise self.unexpected("a number", token)
        return int(token)

    def take(self) -> str:
        return self.tokens.pop() if self.tokens else ""

    def accept(self, token: str) -> bool:
        return self.tokens[-1:] == [token] and bool(self.take())

    def expect(self, token: str) -> None:
        if (found := self.take()) != token:
            raise self.unexpected(repr(token) if token else "the end", found)

    def unexpected(self, wanted: str, found: str) -> ValueError:
        return ValueError(
            f"expected {wanted} but found {repr(found) if found else 'the end'} in {self.text!r}"
        )
