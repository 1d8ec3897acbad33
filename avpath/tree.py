"""The syntax tree, which avpath and JSONPath texts are both parsed into."""

from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal


@dataclass(frozen=True)
class Node:
    position: int  # where an error's caret goes


def children(node: Node) -> Iterator[Node]:
    for value in vars(node).values():
        for child in value if isinstance(value, tuple) else (value,):
            if isinstance(child, Node):
                yield child


@dataclass(frozen=True)
class Literal(Node):
    value: bool | int | Decimal | str | None


@dataclass(frozen=True)
class Parameter(Node):
    name: str


@dataclass(frozen=True)
class Call(Node):
    name: str
    arguments: tuple[Node, ...]
    spans: tuple[tuple[int, int], ...]  # where each argument's text starts and ends
    end: int


@dataclass(frozen=True)
class Unary(Node):
    operator: str
    operand: Node


@dataclass(frozen=True)
class Binary(Node):
    operator: str
    left: Node
    right: Node


class Comparison(Binary):
    pass


class Arithmetic(Binary):
    pass


@dataclass(frozen=True)
class Logic(Node):
    operator: str
    operands: tuple[Node, ...]


@dataclass(frozen=True)
class Path(Node):
    """Steps that start from the current item, or from the value of `start`."""

    steps: tuple[Node, ...]
    start: Node | None = None


class Root(Node):
    """`^`"""


@dataclass(frozen=True)
class Name(Node):
    """`.name` or `("name")`"""

    name: str


class Wildcard(Node):
    """`.*`"""


class Children(Node):
    """JSONPath's wildcard: the elements of an array, or else like `.*`."""


@dataclass(frozen=True)
class Descent(Node):
    """`..name`, or `..*` without a name."""

    name: str | None


@dataclass(frozen=True)
class Pattern(Node):
    """`~"regex"`; `regex` is anchored at both ends."""

    regex: str
    written: str


@dataclass(frozen=True)
class Keys(Node):
    """`("a" | ~"b.*")`"""

    keys: tuple[Name | Pattern, ...]


@dataclass(frozen=True)
class Group(Node):
    """`(p | q)`"""

    branches: tuple[Path, ...]


@dataclass(frozen=True)
class Index(Node):
    """`[i]`"""

    index: Node


@dataclass(frozen=True)
class Slice(Node):
    """`[a:b]`, or `[*]` without bounds."""

    start: Node | None = None
    end: Node | None = None


@dataclass(frozen=True)
class Predicate(Node):
    """`{condition}`"""

    condition: Node
