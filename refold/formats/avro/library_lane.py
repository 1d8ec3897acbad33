"""Decoding and encoding with fastavro.

It gets a schema with the same binary encoding as the real one but nothing to interpret: strings are bytes,
enums ints, maps arrays, each branch of a union is a record that names it, and there are no logical types.
"""

import base64
import io
import json
from collections.abc import Iterator, Sequence
from itertools import count, pairwise
from typing import Any

import fastavro
import pyarrow as pa

from avpath.arrow.columns import stored_offsets
from avpath.types import PRIMITIVES
from refold.formats.avro.columns import Buffers, Encodable
from refold.formats.avro.layout import Node
from refold.formats.varints import long_bytes

_PLAIN_KINDS = {"string": "bytes", "enum": "int"}


class LibraryLane:
    def __init__(self, root: Node) -> None:
        self.root = root
        record = _plain(root, count())
        self.record_schema = fastavro.parse_schema(record)
        self.block_schema = fastavro.parse_schema({"type": "array", "items": record})

    def records(self, counts: Sequence[int], blocks: Sequence[bytes]) -> list[Any]:
        """The blocks must have passed `structure.check`. Each is read as one run of an Avro array."""
        runs = (long_bytes(size) + block for size, block in zip(counts, blocks, strict=True) if size)
        data = b"".join([*runs, b"\0"])
        try:
            records: Any = fastavro.schemaless_reader(io.BytesIO(data), self.block_schema, None)
        except RecursionError:  # the compiled reader stops at 200 types, and each level takes up to three
            records = _read_deep(io.BytesIO(data), self.block_schema)
        return list(records)

    def decode(self, counts: Sequence[int], blocks: Sequence[bytes]) -> Buffers:
        return list(pa.array(self.records(counts, blocks), _stored_type(self.root)).buffers())

    def text(self, record: Any) -> str:
        """One of `records` as JSON, for people who look at a rejected record."""
        return json.dumps(_readable(self.root, record), ensure_ascii=False)

    def encode(
        self, columns: dict[Node, Encodable], block_size: int, most_records: int
    ) -> Iterator[tuple[int, memoryview]]:
        """The count and the bytes of each block."""
        stream, held = io.BytesIO(), 0
        for record in _values(self.root, columns):
            fastavro.schemaless_writer(stream, self.record_schema, record)
            held += 1
            if stream.tell() >= block_size or held == most_records:
                yield held, stream.getbuffer()
                stream, held = io.BytesIO(), 0
        if held:
            yield held, stream.getbuffer()


def _read_deep(stream: io.BytesIO, schema: Any) -> Any:
    """Follows the nesting itself, and leaves only the scalars to fastavro."""
    if isinstance(schema, list):
        return _read_deep(stream, schema[_read_deep(stream, "long")])
    if isinstance(schema, str) or schema["type"] == "fixed":
        return fastavro.schemaless_reader(stream, schema, None)
    if schema["type"] == "record":
        return {field["name"]: _read_deep(stream, field["type"]) for field in schema["fields"]}
    members = []
    while size := _read_deep(stream, "long"):
        if size < 0:  # the size in bytes follows
            _read_deep(stream, "long")
        members += [_read_deep(stream, schema["items"]) for _ in range(abs(size))]
    return members


def _plain(node: Node, numbers: Iterator[int]) -> Any:
    def record(name: str, children: list[Node]) -> Any:
        fields = [{"name": child.field.name, "type": _plain(child, numbers)} for child in children]
        return {"type": "record", "name": name, "fields": fields}

    def bare(choice: Node | None) -> Any:
        if choice is None:
            return "null"
        if node.kind == "union":
            return record(_branch_name(choice), [choice])
        if choice.kind in ("record", "again"):
            return record(f"record{next(numbers)}", choice.children)
        if choice.kind == "fixed":
            return {"type": "fixed", "name": f"fixed{next(numbers)}", "size": choice.attributes["size"]}
        if choice.children:
            return {"type": "array", "items": _plain(choice.children[0], numbers)}
        return _PLAIN_KINDS.get(choice.kind, choice.kind)

    return [bare(choice) for choice in node.choices] or bare(node)


def _branch_name(branch: Node) -> str:
    return f"branch{id(branch)}"


def _stored_type(node: Node) -> pa.DataType:
    if node.kind in ("record", "union"):
        return pa.struct({child.field.name: _stored_type(child) for child in node.children if child.kept})
    if node.children:
        return pa.list_(_stored_type(node.children[0]))
    if node.kind == "fixed":
        return pa.binary(node.attributes["size"])
    return node.field.type if node.kind == "again" else PRIMITIVES[_PLAIN_KINDS.get(node.kind, node.kind)]


def _values(node: Node, columns: dict[Node, Encodable]) -> list[Any]:
    array, stored = columns[node].array, columns[node].stored
    children = [_values(child, columns) for child in node.children]
    values: list[Any] = [] if stored is None else stored.to_pylist()
    if node.kind == "union":
        values = [
            None if tag is None else _tagged(node.children[tag], children[tag][row])
            for row, tag in enumerate(values)
        ]
    elif node.kind in ("record", "again"):
        names = [child.field.name for child in node.children]
        rows = zip(*children, strict=True) if children else [()] * len(array)
        values = [dict(zip(names, row, strict=True)) for row in rows]
    elif children:
        offsets = stored_offsets(array)
        values = [children[0][start:stop] for start, stop in pairwise((offsets - offsets[0]).tolist())]
    if not array.null_count:
        return values
    return [
        value if is_valid else None
        for value, is_valid in zip(values, array.is_valid().to_pylist(), strict=True)
    ]


def _tagged(branch: Node, value: Any) -> tuple[str, Any]:
    return _branch_name(branch), {branch.field.name: value}


def _readable(node: Node, value: Any) -> Any:
    if value is None:
        return None
    if node.kind in ("record", "union"):
        present = [child for child in node.children if child.field.name in value]
        fields = {child.field.name: _readable(child, value[child.field.name]) for child in present}
        return fields if node.kind == "record" else fields.popitem()[1]
    if node.children:
        members = [_readable(node.children[0], member) for member in value]
        return members if node.kind == "array" else dict(entry.values() for entry in members)
    if node.kind == "string":
        return value.decode(errors="backslashreplace")
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return node.attributes["symbols"][value] if node.kind == "enum" else value
