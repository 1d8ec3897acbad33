"""How the values of an Arrow schema lie in Avro's binary encoding. Reader and writer both work from it."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import pyarrow as pa
from msgspec import Struct

from avpath import types
from avpath.arrow import avro_schema
from avpath.arrow.avro_schema import AGAIN, ALONE, NULL_AT, REQUIRED, Trail
from avpath.types import PRIMITIVES
from refold.errors import mistake

Report = Callable[[int, str], None]  # takes the index of a bad value and what is wrong with it

_PLAIN_KINDS = {kind: name for name, kind in PRIMITIVES.items()}
_MOMENT_KINDS = {kind: names for names, kind in avro_schema.MOMENTS.items()}


class Node(Struct, eq=False):
    """One type in a schema.

    `kind` is Avro's name for it, or "union" (of several branches besides null), or "again" where a recursive
    record ends. The one child of a map is a record of key and value, which has the same encoding.
    """

    field: pa.Field
    path: str  # how messages name it
    trail: Trail
    kind: str = "null"
    attributes: dict[str, Any] = {}
    children: list["Node"] = []
    null_at: int | None = None  # the index of the null branch, if the value is optional
    alone: bool = False  # whether it is the only branch of a union
    target: "Node | None" = None  # the enclosing record that an "again" stands for
    kept: pa.Field | None = None  # what the reader makes of it; None if it is skipped

    @property
    def choices(self) -> list["Node | None"]:
        """What each branch index in front of the value stands for; empty if there is no index."""
        if self.kind != "union" and self.null_at is None and not self.alone:
            return []
        choices: list[Node | None] = [*self.children] if self.kind == "union" else [self]
        if self.null_at is not None:
            choices.insert(self.null_at, None)
        return choices

    def walk(self) -> Iterator["Node"]:
        yield self
        for child in self.children:
            yield from child.walk()


def layout(schema: pa.Schema, kept: pa.Schema | None = None) -> Node:
    """The node of a whole record. `kept` is `schema` less the fields that are skipped."""
    root = _described(Node(types.root_field(schema), "", ()), {}, is_branch=False)
    _keep(root, types.root_field(schema if kept is None else kept))
    return root


def _keep(node: Node, kept: pa.Field) -> None:
    node.kept = kept
    kept_children = {child.name: child for child in _child_fields(kept)}
    for child in node.children:
        if child.field.name in kept_children:
            _keep(child, kept_children[child.field.name])


def _child_fields(parent: pa.Field) -> list[pa.Field]:
    fields = [parent.type.field(index) for index in range(parent.type.num_fields)]
    return fields[1:] if types.is_union(parent) else fields


def _described(node: Node, inside: dict[str, Node], is_branch: bool) -> Node:
    details = types.details(node.field)
    node.attributes = {key: value for key, value in details.items() if key[:1] != "$"}
    node.target = inside.get(details.get(AGAIN, "")) if node.field.type.num_fields == 0 else None
    node.kind = "again" if node.target else _kind(node)
    if node.kind == "record" and "name" in node.attributes:
        inside = inside | {avro_schema.full_name(node.attributes): node}
    if node.kind in ("record", "array", "map", "union"):
        node.children = [
            _described(child, inside, is_branch=node.kind == "union") for child in _children(node)
        ]
    if not is_branch and _is_optional(node, details):
        last = len(node.children) if node.kind == "union" else 1
        # Older readers take a default to belong to the first branch.
        has_default = types.details(node.field, types.FIELD_DETAILS).get("default") is not None
        node.null_at = min(details.get(NULL_AT, last if has_default else 0), last)
    node.alone = ALONE in details and not is_branch and node.null_at is None
    return node


def _is_optional(node: Node, details: dict[str, Any]) -> bool:
    if node.target:  # a record cannot require itself as one of its own fields
        return REQUIRED not in details or node.trail[:-1] == node.target.trail
    return bool(node.field.nullable) and node.kind != "null"


def _children(node: Node) -> list[Node]:
    if node.kind == "map":
        return [Node(node.field.type.field(0), node.path, node.trail)]
    steps = {"array": "[*]", "union": ""}
    return [
        Node(child, node.path + steps.get(node.kind, f".{child.name}"), (*node.trail, child.name))
        for child in _child_fields(node.field)
    ]


def _kind(node: Node) -> str:
    """Also brings the attributes in line with the type, which a step may have changed."""
    held, attributes = node.field.type, node.attributes
    if types.is_union(node.field):
        return "union"
    if types.is_array(node.field) or types.is_map(node.field):
        return "array" if types.is_array(node.field) else "map"
    if types.is_enum(node.field):
        return "enum"
    with suppress(ValueError):  # a record may have a `size` that means something else
        if "size" in attributes and avro_schema.scalar_type("fixed", attributes) == held:
            return "fixed"
    if pa.types.is_struct(held):
        if attributes.get("logicalType") == "duration":
            node.attributes = {}
        return "record"
    if pa.types.is_decimal(held) and attributes.get("logicalType") == avro_schema.BIG_DECIMAL:
        return "bytes"
    kind, derived = _derived(node)
    if (
        "size" in attributes
        or kind == "fixed"
        or avro_schema.scalar_type(kind, attributes) != stored_type(held)
    ):
        node.attributes = derived
    return kind


def _derived(node: Node) -> tuple[str, dict[str, Any]]:
    """The Avro type for a scalar that brings none along."""
    held = stored_type(node.field.type)
    if held in _PLAIN_KINDS:
        return _PLAIN_KINDS[held], {}
    if held in _MOMENT_KINDS:
        kind, logical = _MOMENT_KINDS[held]
        return kind, {"logicalType": logical}
    if pa.types.is_fixed_size_binary(held):
        return "fixed", {"size": held.byte_width}
    if pa.types.is_decimal(held) and 0 <= held.scale <= held.precision:
        return "bytes", {"logicalType": "decimal", "precision": held.precision, "scale": held.scale}
    raise mistake(f"Avro cannot hold the field {node.path}, of type {types.describe(node.field)}")


def stored_type(held: pa.DataType) -> pa.DataType:
    """Avro counts no time in whole seconds and no time of day in nanoseconds, and knows no zone but UTC."""
    if pa.types.is_time64(held):
        return pa.time64("us")
    if pa.types.is_timestamp(held):
        return pa.timestamp("ms" if held.unit == "s" else held.unit, held.tz and "UTC")
    return pa.time32("ms") if pa.types.is_time32(held) else held
