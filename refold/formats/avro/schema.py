"""The Avro schema for an Arrow schema."""

import json
import re
from collections.abc import Callable, Container
from itertools import count
from typing import Any

import pyarrow as pa

from avpath import types
from avpath.arrow.avro_schema import BARE, BARE_FIELD, OBJECT, REAL_NAME, WRAPPER, full_name
from avpath.types import PRIMITIVES
from refold.formats.avro.layout import Node, layout

_NAMED = ("record", "enum", "fixed")
_RESERVED = {*PRIMITIVES, *_NAMED, "array", "map", "union", "error"}


def to_avro(schema: pa.Schema) -> Any:
    """As parsed JSON: a dict, unless the records came from a top-level union or primitive.

    Raises `PipelineError` for a type that Avro cannot hold.
    """
    root = layout(schema)
    if BARE in types.details(schema) and schema.names == [BARE_FIELD]:
        root = root.children[0]
    return _Namer(root).spell(root, "")


def _spell(node: Node, spell_named: Callable[[Node], Any]) -> Any:
    """The type of `node`, with each outermost named type in it left to `spell_named`."""

    def bare(choice: Node | None) -> Any:
        if choice is None:
            return "null"
        if choice.target or choice.kind in _NAMED:
            return spell_named(choice.target or choice)
        spelled = {"type": choice.kind, **choice.attributes}
        if choice.kind == "array":
            spelled["items"] = _spell(choice.children[0], spell_named)
        elif choice.kind == "map":
            spelled["values"] = _spell(choice.children[0].children[1], spell_named)
            spelled |= {OBJECT: True} if types.is_object(choice.field) else {}
        return spelled if len(spelled) > 1 else choice.kind

    return [bare(choice) for choice in node.choices] or bare(node)


def _definition(node: Node, spell: Callable[[Node], Any]) -> dict[str, Any]:
    """A named type, with the types of its fields left to `spell`."""
    definition = {"type": node.kind, **node.attributes}
    if node.kind != "record":
        return definition
    taken = {child.field.name for child in node.children}
    fields = []
    for child in node.children:
        name = child.field.name
        entry = {"name": name, "type": spell(child), **types.details(child.field, types.FIELD_DETAILS)}
        if _legal(name) != name:
            entry |= {"name": _unused(_legal(name), taken), REAL_NAME: name}
            taken.add(entry["name"])
        if "default" in entry and not _fits(entry["default"], child):
            del entry["default"]
        fields.append(entry)
    return definition | {"fields": fields}


def _legal(name: str) -> str:
    cleaned = re.sub(r"[^A-Za-z0-9_]", "_", name)
    return cleaned if re.match(r"[A-Za-z_]", cleaned) else "_" + cleaned


def _unused(name: str, taken: Container[str]) -> str:
    numbered = (name if number == 1 else f"{name}_{number}" for number in count(1))
    return next(candidate for candidate in numbered if candidate not in taken)


def _shapes(named: list[Node]) -> dict[Node, int]:
    """A number for each named type, equal where one definition serves both.

    All start out equal and are told apart round by round, which folds unrolled recursive types up again.
    """
    shapes = dict.fromkeys(named, 0)
    while True:
        numbers: dict[str, int] = {}
        refined = {node: numbers.setdefault(_signature(node, shapes), len(numbers)) for node in named}
        if refined == shapes:
            return shapes
        shapes = refined


def _signature(node: Node, shapes: dict[Node, int]) -> str:
    definition = _definition(node, lambda child: _spell(child, shapes.__getitem__))
    return json.dumps([_wanted_name(node), definition])


def _wanted_name(node: Node) -> str:
    if "name" in node.attributes:
        return ".".join(map(_legal, full_name(node.attributes).split(".")))
    name = _legal(node.path.replace("[*]", "").rpartition(".")[2] or "Record")
    return name + "_" if name in _RESERVED else name


class _Namer:
    """Defines each shape where it first occurs, under a name of its own, and refers to it afterwards."""

    def __init__(self, root: Node) -> None:
        named = [node for node in root.walk() if node.kind in _NAMED]
        self.shapes = _shapes(named)
        # A name that several shapes brought along stays with the first that no step has altered.
        self.owners: dict[str, int] = {}
        for node in sorted(named, key=lambda node: types.ALTERED in (node.field.metadata or {})):
            if "name" in node.attributes:
                self.owners.setdefault(_wanted_name(node), self.shapes[node])
        self.taken = set(self.owners)
        self.names: dict[int, str] = {}

    def spell(self, node: Node, namespace: str) -> Any:
        return self._distinct(_spell(node, lambda named: self._named(named, namespace)), namespace)

    def _named(self, node: Node, enclosing: str) -> Any:
        known = self.names.get(self.shapes[node])
        # Inside a namespace, Avro has no way to refer to a type that has none: it is defined once more.
        if known and ("." in known or not enclosing):
            return known
        wanted = _wanted_name(node)
        if known or "name" not in node.attributes:
            wanted = full_name({"name": wanted}, enclosing)
        is_own = not known and self.owners.get(wanted) == self.shapes[node]
        name = self.names[self.shapes[node]] = wanted if is_own else self._new_name(wanted)
        namespace, _, short = name.rpartition(".")
        definition = _definition(node, lambda child: self.spell(child, namespace))
        if not is_own:
            definition.pop("aliases", None)
        if not ("." in name and definition.get("name") == name):
            definition.pop("namespace", None)
            definition["name"] = short
            if namespace != enclosing:
                definition["namespace"] = namespace
        return {
            key: definition[key] for key in ("type", "name", "namespace") if key in definition
        } | definition

    def _new_name(self, wanted: str) -> str:
        name = _unused(wanted, self.taken)
        self.taken.add(name)
        return name

    def _distinct(self, spelled: Any, namespace: str) -> Any:
        """Wraps in a record each branch whose type its union has already, such as a date after an int."""
        if isinstance(spelled, dict):
            members = {key: spelled[key] for key in ("items", "values") if key in spelled}
            return spelled | {key: self._distinct(member, namespace) for key, member in members.items()}
        if not isinstance(spelled, list):
            return spelled
        seen, branches = set(), []
        for branch in (self._distinct(branch, namespace) for branch in spelled):
            key = branch if isinstance(branch, str) else branch["type"]
            key = full_name(branch, namespace) if key in (*_NAMED, "error") else key
            branches.append(self._wrapped(branch, namespace) if key in seen else branch)
            seen.add(key)
        return branches

    def _wrapped(self, branch: Any, namespace: str) -> dict[str, Any]:
        name = self._new_name(full_name({"name": "Branch"}, namespace))
        return {"type": "record", "name": name, WRAPPER: True, "fields": [{"name": "value", "type": branch}]}


def _fits(default: Any, node: Node) -> bool:
    return any(
        default is None if choice is None else _fits_bare(default, choice.target or choice)
        for choice in node.choices or [node]
    )


def _fits_bare(default: Any, node: Node) -> bool:
    match node.kind, default:
        case "record", dict():
            given = {child.field.name: child for child in node.children}
            return default.keys() <= given.keys() and all(
                _fits(default[name], child)
                if name in default
                else "default" in types.details(child.field, types.FIELD_DETAILS)
                for name, child in given.items()
            )
        case "array", list():
            return all(_fits(item, node.children[0]) for item in default)
        case "map", dict():
            return all(_fits(value, node.children[0].children[1]) for value in default.values())
        case "enum", str():
            return default in node.attributes["symbols"]
        case "bytes" | "fixed", str():
            return max(default, default="") <= "\xff" and len(default) == node.attributes.get(
                "size", len(default)
            )
        case kind, bool():
            return kind == "boolean"
        case "int" | "long", int():
            bound = 1 << (31 if node.kind == "int" else 63)
            return -bound <= default < bound
        case ("float" | "double", int() | float() | "NaN" | "Infinity" | "-Infinity") | ("string", str()):
            return True
    return node.kind == "null" and default is None
