"""An Avro schema as an Arrow schema, with all that is needed to write it back kept in the details."""

from collections.abc import Collection, Mapping
from typing import Any

import pyarrow as pa
from msgspec import Struct
from msgspec.structs import replace

from avpath import types
from avpath.arrow.numbers import MAX_DECIMAL_DIGITS, decimal_type
from avpath.types import PRIMITIVES

# Type details of our own. No Avro attribute starts with `$`.
NULL_AT = "$null"  # where null stands in the union, if not first
ALONE = "$alone"  # the type is the only branch of a union
AGAIN = "$again"  # the full name of the record that would recur here, where the data goes no deeper
REQUIRED = "$required"  # that record is not optional, though a field of Arrow's null type always is
BARE = "$bare"  # the top-level type is no record, and its values are held in the field `BARE_FIELD`
BARE_FIELD = "value"
# The attribute of an Avro field that holds its real name, where Avro does not allow that name.
REAL_NAME = "refold.name"
# The attribute of an Avro record that only wraps a branch, because a union may hold each type but once.
WRAPPER = "refold.wrapper"
# The attribute of an Avro map that stands for a JSON object.
OBJECT = "refold.object"
# The logical type whose values each state their own scale.
BIG_DECIMAL = "big-decimal"

MOMENTS = {
    ("int", "date"): pa.date32(),
    ("int", "time-millis"): pa.time32("ms"),
    ("long", "time-micros"): pa.time64("us"),
    ("long", "time-nanos"): pa.time64("ns"),  # not in Avro, so only read
    ("long", "timestamp-millis"): pa.timestamp("ms", "UTC"),
    ("long", "timestamp-micros"): pa.timestamp("us", "UTC"),
    ("long", "timestamp-nanos"): pa.timestamp("ns", "UTC"),
    ("long", "local-timestamp-millis"): pa.timestamp("ms"),
    ("long", "local-timestamp-micros"): pa.timestamp("us"),
    ("long", "local-timestamp-nanos"): pa.timestamp("ns"),
}
DURATION = pa.struct([pa.field(part, pa.int64(), False) for part in ("months", "days", "milliseconds")])

# The names of the Arrow fields from the root down to a value, those of elements and branches included.
Trail = tuple[str, ...]


def to_arrow(
    avro_schema: Any, unrolled: Collection[Trail] = (), max_nesting: int = 100, max_fields: int = 20_000
) -> pa.Schema:
    """The Arrow form of a schema given as parsed JSON. `ValueError` if it is wrong or past a limit.

    A record that occurs inside itself is spelled out again at the trails in `unrolled`, and ends elsewhere.
    """
    is_record = isinstance(avro_schema, Mapping) and avro_schema.get("type") in ("record", "error")
    place = _Place(() if is_record else (BARE_FIELD,), "", ())
    named: dict[str, Mapping[str, Any]] = {}
    try:
        root = _Translator(named, (), max_nesting, max_fields).field(avro_schema, place)
        if unrolled:  # only now, as a recursion may lead to a name that is defined further down
            root = _Translator(named, unrolled, max_nesting, max_fields).field(avro_schema, place)
    except KeyError as error:
        raise ValueError(f"a type or field lacks its {error}") from error
    except (TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise ValueError(f"an attribute has the wrong kind of value ({error})") from error
    if not is_record:
        root = types.with_details(pa.field("", pa.struct([root])), {BARE: True})
    return types.root_schema(root)


def is_recursive(schema: pa.Schema) -> bool:
    return any(AGAIN in types.details(field) for _, field in types.walk(types.root_field(schema)))


def full_name(attributes: Mapping[str, Any], enclosing: str = "") -> str:
    name, namespace = attributes["name"], attributes.get("namespace", enclosing)
    return f"{namespace}.{name}" if namespace and "." not in name else str(name)


def scalar_type(kind: str, attributes: Mapping[str, Any]) -> pa.DataType:
    """How a primitive or fixed is held. An unknown or invalid logical type leaves the underlying type."""
    logical, size = str(attributes.get("logicalType")), attributes.get("size")
    if logical == "decimal" and kind in ("bytes", "fixed"):
        precision, scale = attributes.get("precision"), attributes.get("scale", 0)
        if (
            type(precision) is type(scale) is int
            and 0 <= scale <= precision
            and 0 < precision <= MAX_DECIMAL_DIGITS
        ):
            return decimal_type(precision, scale)
    if (kind, logical) == ("bytes", BIG_DECIMAL):
        return decimal_type(MAX_DECIMAL_DIGITS, MAX_DECIMAL_DIGITS // 2)
    if kind != "fixed":
        return MOMENTS.get((kind, logical), PRIMITIVES[kind])
    if type(size) is not int or not 0 < size < 1 << 31:
        raise ValueError(f"{size!r} is not the size of a fixed")
    return {("uuid", 16): pa.string(), ("duration", 12): DURATION}.get((logical, size), pa.binary(size))


class _Place(Struct, frozen=True):
    trail: Trail
    namespace: str
    inside: tuple[str, ...]  # the full names of the enclosing records
    unions: int = 0  # how many names of the trail are branches, which are no level of nesting

    def below(self, name: str, is_branch: bool = False) -> "_Place":
        return replace(self, trail=(*self.trail, name), unions=self.unions + is_branch)

    def field(self, kind: pa.DataType, attributes: Mapping[str, Any]) -> pa.Field:
        name = self.trail[-1] if self.trail else ""
        return types.with_details(pa.field(name, kind, pa.types.is_null(kind)), attributes)


class _Translator(Struct):
    named: dict[str, Mapping[str, Any]]
    unrolled: Collection[Trail]
    max_nesting: int
    max_fields: int
    fields: int = 0

    def field(self, schema: Any, place: _Place) -> pa.Field:
        if len(place.trail) - place.unions > self.max_nesting:
            raise ValueError(f"nesting is deeper than the limit of {self.max_nesting} levels")
        if isinstance(schema, list):
            return self._union(schema, place)
        schema = self._definition(schema, place)
        kind = schema["type"]
        attributes = {key: value for key, value in schema.items() if key != "type" and key[:1] != "$"}
        if kind in ("record", "error"):
            return self._record(attributes | ({"type": kind} if kind == "error" else {}), place)
        if kind == "array":
            item = self.field(attributes.pop("items"), place.below("item"))
            return place.field(pa.list_(item), attributes)
        if kind == "map":
            value = self.field(attributes.pop("values"), place.below("value"))
            is_object = attributes.pop(OBJECT, False)
            entries = place.field(pa.map_(pa.string(), value), attributes)
            return types.as_object(entries) if is_object else entries
        if kind == "enum":
            symbols = attributes["symbols"]
            if not isinstance(symbols, list) or not all(isinstance(symbol, str) for symbol in symbols):
                raise ValueError(f"the symbols of the enum {attributes['name']!r} are not a list of names")
            return place.field(pa.string(), attributes)
        # On a primitive these would be taken for the marks of an enum or a fixed.
        for mark in ("symbols",) if kind == "fixed" else ("symbols", "size"):
            attributes.pop(mark, None)
        return place.field(scalar_type(kind, attributes), attributes)

    def _definition(self, schema: Any, place: _Place) -> Mapping[str, Any]:
        """The type spelled out, with its namespace if it is a named one."""
        schema = {"type": schema} if isinstance(schema, str) else dict(schema)
        kind = schema["type"]
        if isinstance(kind, Mapping):
            return self._definition(kind, place)
        if schema.get(WRAPPER):
            (wrapped,) = schema["fields"]
            return self._definition(wrapped["type"], place)
        if kind in ("record", "error", "enum", "fixed") and isinstance(schema.get("name"), str):
            if place.namespace and "." not in schema["name"]:
                schema.setdefault("namespace", place.namespace)
            self.named[full_name(schema)] = schema
        elif kind not in (*PRIMITIVES, "array", "map"):
            schema = self.named.get(full_name({"name": kind}, place.namespace)) or self.named.get(kind)
            if schema is None:
                raise ValueError(f"{kind!r} is not a known type, nor a definition with a name")
        return dict(schema)

    def _record(self, attributes: dict[str, Any], place: _Place) -> pa.Field:
        name = full_name(attributes)
        if name in place.inside and place.trail not in self.unrolled:
            return place.field(pa.null(), {AGAIN: name, REQUIRED: True})
        inner = replace(place, namespace=name.rpartition(".")[0], inside=(*place.inside, name))
        children = [self._record_field(dict(entry), inner) for entry in attributes.pop("fields")]
        if len({child.name for child in children}) < len(children):
            raise ValueError(f"the record {name!r} has two fields of one name")
        return place.field(pa.struct(children), attributes)

    def _record_field(self, attributes: dict[str, Any], place: _Place) -> pa.Field:
        self._count_fields(1)
        name = attributes.pop(REAL_NAME, attributes.pop("name"))
        child = self.field(attributes.pop("type"), place.below(name))
        if child.nullable and attributes.get("default") is not None:
            # Unless told otherwise, the writer puts null last in such a union.
            child = types.with_details(child, {NULL_AT: 0} | types.details(child))
        return types.with_details(child, attributes, types.FIELD_DETAILS)

    def _count_fields(self, count: int) -> None:
        self.fields += count
        if self.fields > self.max_fields:
            raise ValueError(f"there are more fields than the limit of {self.max_fields:,}")

    def _union(self, choices: list[Any], place: _Place) -> pa.Field:
        if not choices or any(isinstance(choice, list) for choice in choices):
            raise ValueError("a union is empty or lies directly inside another")
        others = [choice for choice in choices if choice not in ("null", {"type": "null"})]
        if len(choices) - len(others) > 1:
            raise ValueError("a union has null twice")
        if len(choices) == 1:
            field = self.field(choices[0], place)
            return types.with_details(field, types.details(field) | {ALONE: True})
        field = self.field(others[0], place) if len(others) == 1 else self._branches(others, place)
        if len(others) == len(choices):
            return field
        attributes = types.details(field)
        attributes.pop(REQUIRED, None)
        if null_at := next(at for at, choice in enumerate(choices) if choice not in others):
            attributes[NULL_AT] = null_at
        return types.with_details(field.with_nullable(True), attributes)

    def _branches(self, choices: list[Any], place: _Place) -> pa.Field:
        self._count_fields(len(choices))
        branches: dict[str, pa.Field] = {}
        for choice in choices:
            definition = self._definition(choice, place)
            is_named = definition["type"] not in (*PRIMITIVES, "array", "map")
            name = definition["name"].rpartition(".")[2] if is_named else definition["type"]
            while name in branches:
                name += "_"
            branch = self.field(choice, place.below(name, is_branch=True))
            # No branch may be of the null type, so here a recursion ends in a record with no fields.
            branches[name] = branch.with_type(pa.struct([])) if pa.types.is_null(branch.type) else branch
        return types.union_field(place.trail[-1], list(branches.values()), nullable=False)
