"""The table that tells the reading kernels what a schema expects, with one node for each column."""

import numpy as np
import pyarrow as pa

from avpath import types
from avpath.arrow.needs import EVERYTHING, Needs, below
from avpath.unification.conversion import choices
from refold.base import limits
from refold.formats.json.as_written import is_as_written
from refold.formats.json.fast.skipping import DEEPEST_SKIP
from refold.formats.json.spellings import is_spelled
from refold.formats.window import PADDING

# How a node is stored. Those from TEXT on have offsets, and DIGITS is a number kept as its text.
NOTHING, RECORD, UNION, BOOLEAN, LONG, DOUBLE, TEXT, DIGITS, ARRAY, MAP = range(10)
# Node 0 is no column: as a target, it declines the record.
DECLINE, ROOT = 0, 1
_LONGEST_SCALE = 36  # leaves Arrow room to rescale the digits of any number that the kernel takes

NODE = np.dtype(
    [
        (name, np.int64)
        for name in (
            "storage",
            "parent",  # the record, array or map that it is read in
            "member",  # of an array or map
            "keys",  # of a map
            "first_member",  # which counts the rows of its members: its keys or its member
            "takes_all",  # whether a key that the table lacks declines the record, or is skipped
            "room",  # how deep a skipped value may be nested in it
            "name_start",
            "name_length",
            # The node that takes each kind of value: itself, a branch of it, or DECLINE.
            "on_string",
            "on_integer",
            "on_fraction",
            "on_boolean",
            "on_array",
            "on_object",
            "union",  # that it is a branch of
            "tag",
            "counter",  # the node that counts its rows: the root, or the nearest member of an array or map
            "counts",  # 1 if each of its values starts a row, else 0
            # What a scan works out.
            "opened",  # a number that no other opening of an object has
            "seen",  # the `opened` of its record when its key was last seen
            "rows",
            "present",
            "size",  # of its text
            # Where its buffers lie in the arena, and how far they are filled.
            "validity",
            "values",
            "characters",
            "row",
            "filled",  # for a tally
        )
    ],
    align=True,
)


class ReadTable:
    def __init__(self, root: pa.Field, needs: Needs) -> None:
        self.fields: list[pa.Field] = []
        self.children: list[list[int]] = []
        self._rows: list[dict[str, int]] = []
        self._names = bytearray()
        self._new(pa.field("", pa.null()), {})
        self._add(root, needs, {"parent": DECLINE, "counter": ROOT, "counts": 1}, 0)
        self.names = np.frombuffer(self._names + bytes(PADDING), np.uint8)
        self.nodes = np.array(
            [tuple(row.get(name, 0) for name in NODE.names or ()) for row in self._rows], NODE
        )

    def _new(self, field: pa.Field, row: dict[str, int]) -> int:
        self.fields.append(field)
        self.children.append([])
        self._rows.append({"name_length": -1, **row})
        return len(self._rows) - 1

    def _add(self, field: pa.Field, needs: Needs, place: dict[str, int], depth: int) -> int:
        node = self._new(field, {"storage": _storage(field), **place})
        row = self._rows[node]
        targets = [(node, field)]
        if types.is_union(field):
            shared = {name: place[name] for name in ("parent", "counter", "counts")}
            for tag, branch in enumerate(types.branches(field)):
                self.children[node].append(
                    self._add(branch, EVERYTHING, {**shared, "union": node, "tag": tag}, depth)
                )
            targets = list(zip(self.children[node], choices(field), strict=True))
        elif types.is_record(field):
            self._add_fields(node, needs, depth + 1)
        elif types.is_array(field) or types.is_map(field):
            self._add_members(node, needs, depth + 1)
        row.update(_dispatch(targets, may_nest=depth < limits.MAX_NESTING))
        return node

    def _add_fields(self, record: int, needs: Needs, depth: int) -> None:
        row, fields = self._rows[record], self.fields[record].type
        row["takes_all"] = () in needs
        row["room"] = max(min(limits.MAX_NESTING - depth, DEEPEST_SKIP), 0)
        for child in fields:
            place = {"parent": record, "counter": row["counter"], "counts": 0, **self._named(child.name)}
            self.children[record].append(self._add(child, below(needs, child.name), place, depth))
        # A needed key that the schema lacks is a misfit whatever its value. Its node has no counter.
        for name in {route[0] for route in needs if route} - {child.name for child in fields}:
            self._new(pa.field(name, pa.null()), {"parent": record, **self._named(name)})

    def _add_members(self, node: int, needs: Needs, depth: int) -> None:
        row, field = self._rows[node], self.fields[node]
        row["first_member"] = len(self._rows)
        place = {"parent": node, "counter": len(self._rows), "counts": 1}
        if types.is_map(field):
            row["keys"] = self._add(field.type.key_field, EVERYTHING, place, depth)
            self.children[node].append(row["keys"])
            place = {**place, "counts": 0}
        row["member"] = self._add(types.member(field), needs, place, depth)
        self.children[node].append(row["member"])

    def _named(self, name: str) -> dict[str, int]:
        start = len(self._names)
        self._names += name.encode(errors="surrogatepass")
        return {"name_start": start, "name_length": len(self._names) - start}


def _storage(field: pa.Field) -> int:
    kind = field.type
    if pa.types.is_struct(kind):
        return UNION if types.is_union(field) else RECORD
    if pa.types.is_nested(kind):
        return MAP if types.is_map(field) else ARRAY
    if pa.types.is_string(kind) or is_spelled(field):
        return TEXT
    if pa.types.is_decimal(kind):
        return DIGITS
    if pa.types.is_floating(kind):
        return DOUBLE
    if pa.types.is_integer(kind):
        return LONG
    return BOOLEAN if pa.types.is_boolean(kind) else NOTHING


def _dispatch(targets: list[tuple[int, pa.Field]], may_nest: bool) -> dict[str, int]:
    """Where each kind of value goes. If that depends on the value itself, the library decides."""

    def only(*storages: int) -> int:
        found = [(node, field) for node, field in targets if _storage(field) in storages]
        if len(found) != 1 or not 0 <= getattr(found[0][1].type, "scale", 0) <= _LONGEST_SCALE:
            return DECLINE
        return found[0][0]

    present = {_storage(field) for _, field in targets}
    integer = only(LONG, DIGITS) if present & {LONG, DIGITS} else only(DOUBLE)
    fraction = only(DOUBLE) if DOUBLE in present else DECLINE if LONG in present else only(DIGITS)
    if any(is_as_written(field) for _, field in targets):
        integer = fraction = only(TEXT)
    return {
        "on_string": only(TEXT),
        "on_integer": integer,
        "on_fraction": fraction,
        "on_boolean": only(BOOLEAN),
        "on_array": only(ARRAY) if may_nest else DECLINE,
        "on_object": only(RECORD, MAP) if may_nest else DECLINE,
    }
