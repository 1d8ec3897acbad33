"""Between a pipeline's records and a broker's messages, with their keys, headers and tombstones."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import cast

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from avpath import types
from avpath.arrow.avro_schema import BARE
from avpath.arrow.columns import blaming, record_batch, scatter, struct_of, to_batch, to_mask
from refold.errors import Mistake, PipelineError
from refold.pipeline.model import SourceKeys, Target
from refold.planning.graph import Graph, Node, SourceNode, TargetNode
from refold.planning.messages import HEADERS, KEY, VALUE, key_records, key_values
from refold.planning.plan import Plan
from refold.planning.sources import declared_schema_of, key_schema_of
from refold.plugins.format import Decoded, Unreadable
from refold.plugins.processor import RowStep
from refold.relational.batches import Numbers
from refold.streams.broker import KEYED_MESSAGES, MESSAGES, Broker, Codec, Decode, Headers, Messages, Topic
from refold.streams.places import Places

Problems = dict[int, Unreadable]  # by position


def stream_ends(graph: Graph) -> Iterator[tuple[Node, SourceKeys | Target, str]]:
    for node in graph.nodes.values():
        if isinstance(node, SourceNode) and node.source.stream:
            yield node, node.source, node.source.stream
        elif isinstance(node, TargetNode) and node.target.stream:
            yield node, node.target, node.target.stream


def carrier_mistakes(plan: Plan) -> Iterator[Mistake]:
    """The options that the profile's place for a stream cannot honour."""
    try:
        places = Places.of(plan.graph.profile)
    except PipelineError as error:
        yield from (
            replace(found, message=f"in the profile: {found.message}", at=()) for found in error.mistakes
        )
        return
    for node, end, stream in stream_ends(plan.graph):
        broker = places.broker_of(stream)
        if broker is None or not broker.has_keys:
            place = "this broker" if broker else "the embedded log"
            hint = f"put {stream} on Kafka with a profile's `kafka` connection, and choose it with --profile"
            for key in ("message", "headers", "tombstone", *(["key"] if broker else [])):
                if key in end.options:  # the log keeps all records in order, so it needs no key
                    yield Mistake(
                        f"`{key}` needs Kafka: {place} holds only records", (*node.at, key), hint, key
                    )
        elif broker.is_json(stream) and _has_bare_key(plan, node, end):
            hint = "leave it out for a key of text, or give the topic `format: avro`"
            yield Mistake("in JSON, a `key_schema` is that of a record", (*node.at, "key_schema"), hint)
        elif broker.topics.get(stream, Topic()).schema_id is not None and _has_coded_key(plan, node, end):
            hint = "use a `schema_registry` connection in place of `schema_id`, or a key of text or bytes"
            yield Mistake(
                "the topic's `schema_id` is that of its values, and the key has none", node.at, hint
            )


def value_schema(plan: Plan, node_id: str) -> pa.Schema:
    """That of the records in a stream, at a source or a destination."""
    node, schema = plan.graph.nodes[node_id], plan.schemas[node_id]
    if isinstance(node, SourceNode):
        return declared_schema_of(node.source, plan.graph) if node.source.options else schema
    return types.root_schema(schema.field(VALUE)) if cast(TargetNode, node).target.options else schema


class Inlet:
    """Reads the messages of one source."""

    def __init__(self, plan: Plan, node_id: str, places: Places) -> None:
        source = cast(SourceNode, plan.graph.nodes[node_id]).source
        assert source.stream and places.broker
        self.topic = places.broker.topic(source.stream)
        self._schema = plan.schemas[node_id]
        self._field = self._schema.field(name) if (name := source.options.get("message")) else None
        self._value_schema = value_schema(plan, node_id)
        self._values = places.decoder(source.stream, self._value_schema)
        self._key_schema = key_schema_of(source, plan.graph)
        self._keys = self._key_schema and places.decoder(source.stream, self._key_schema)

    def read(self, messages: Messages) -> Decoded:
        values, count = messages.values, len(messages.values)
        if self._field is None and all(values):
            return self._values(values)
        problems = {bad.position: bad for bad in self._without_a_record(messages)}
        rows, batch = _decoded(self._values, self._value_schema, values, problems)
        if self._field is not None:
            about = self._about(messages, self._field.type, problems)
            columns = [scatter([(rows, column)], count) for column in batch.columns]
            rows = np.delete(np.arange(count), list(problems))
            batch = record_batch(self._schema, [*columns, about], count).take(rows)
        return Decoded(batch, count, rows, sorted(problems.values()))

    def _without_a_record(self, messages: Messages) -> Iterator[Unreadable]:
        for row in (row for row, value in enumerate(messages.values) if not value):
            if (offset := messages.offsets[row]) not in messages.tombstones:
                yield Unreadable(row, "the message is empty", "")
            elif self._field is None:
                key = _shown(messages.tombstones[offset])
                yield Unreadable(
                    row, f"the message is a tombstone: it has no value, and deletes the key {key!r}", ""
                )

    def _about(self, messages: Messages, kind: pa.StructType, problems: Problems) -> pa.Array:
        assert messages.details
        details, count = messages.details(), len(messages.offsets)
        faults: dict[int, str] = {}
        columns = [
            self._key_column(details.keys, kind.field(KEY).type, faults),
            _header_column(details.headers, kind.field(HEADERS).type, faults),
            pa.array(np.isin(messages.offsets, list(messages.tombstones))),
            pa.array(np.full(count, messages.partition, np.int32)),
            pa.array(messages.offsets, pa.int64()),
            pa.array(details.timestamps, kind.field("timestamp").type),
        ]
        for row, reason in faults.items():
            problems.setdefault(row, Unreadable(row, reason, _shown(messages.values[row])))
        return struct_of(kind, columns, count)

    def _key_column(
        self, keys: Sequence[bytes | None], kind: pa.DataType, faults: dict[int, str]
    ) -> pa.Array:
        if not self._keys:
            try:
                return pa.array(keys, kind)
            except pa.ArrowInvalid:
                bad = [row for row, key in enumerate(keys) if not _is_text(key)]
                hint = "give the source a `key_schema`, such as `bytes`"
                faults |= {row: f"the key {_shown(keys[row])!r} is not UTF-8 text; {hint}" for row in bad}
                return pa.array([None if row in faults else key for row, key in enumerate(keys)], kind)
        problems: Problems = {}
        rows, batch = _decoded(self._keys, self._key_schema, keys, problems)
        faults |= {row: f"its key {bad.text!r} is bad: {bad.reason}" for row, bad in problems.items()}
        return scatter([(rows, key_values(batch, self._key_schema))], len(keys))


def outlet(plan: Plan, node_id: str, places: Places) -> RowStep | None:
    """The step that makes what a destination's stream takes, unless that is the records as they are."""
    node = cast(TargetNode, plan.graph.nodes[node_id])
    target, schema = node.target, value_schema(plan, node_id)
    assert target.stream
    if (broker := places.broker_of(target.stream)) is None:
        return (
            RowStep(schema, lambda batch: to_batch(batch.column(VALUE), schema)) if target.options else None
        )
    values = places.encoder(target.stream, schema, VALUE, target.declared)
    if not target.options:
        return RowStep(MESSAGES, lambda batch: broker.checked(values.to_messages(batch)))
    keys = None
    if _has_coded_key(plan, node, target):
        key_schema = key_schema_of(target, plan.graph) or types.root_schema(plan.schemas[node_id].field(KEY))
        keys = places.encoder(target.stream, key_schema, KEY, target.options.get("key_schema")), key_schema
    return RowStep(KEYED_MESSAGES, partial(_keyed, broker, (values, schema), keys))


def _has_coded_key(plan: Plan, node: Node, end: SourceKeys | Target) -> bool:
    """Whether it is in the topic's format, and not plain text or bytes."""
    if end.options.get("key_schema") not in (None, "string", "bytes"):
        return True
    schema = plan.schemas.get(node.id) if isinstance(end, Target) and end.options else None
    return schema is not None and KEY in schema.names and types.is_record(schema.field(KEY))


def _has_bare_key(plan: Plan, node: Node, end: SourceKeys | Target) -> bool:
    schema = key_schema_of(end, plan.graph) if node.id in plan.schemas else None
    return schema is not None and BARE in types.details(schema)


def _keyed(
    broker: Broker,
    values: tuple[Codec, pa.Schema],
    keys: tuple[Codec, pa.Schema] | None,
    batch: pa.RecordBatch,
) -> pa.RecordBatch:
    def column(name: str) -> pa.Array:
        kind = KEYED_MESSAGES.field(name).type
        return batch.column(name).cast(kind) if name in batch.schema.names else pa.nulls(len(batch), kind)

    encoded_keys = _encoded(*keys, batch.column(KEY), True) if keys else column(KEY)
    return broker.checked(_encoded(*values, batch.column(VALUE), False), encoded_keys, column(HEADERS))


def _encoded(codec: Codec, schema: pa.Schema, values: pa.Array, is_key: bool) -> pa.Array:
    rows = np.flatnonzero(to_mask(values.is_valid()))
    records = (key_records if is_key else to_batch)(values.take(rows), schema)
    with blaming(rows):
        return scatter([(rows, pa.array(codec.to_messages(records), pa.binary()))], len(values))


def _decoded(
    decode: Decode, schema: pa.Schema, texts: Sequence[bytes | None], problems: Problems
) -> tuple[Numbers, pa.RecordBatch]:
    """The rows that hold a record, and those records."""
    rows = np.flatnonzero(list(map(bool, texts)))
    if not len(rows):
        return rows, pa.RecordBatch.from_pylist([], schema)
    decoded = decode(list(filter(None, texts)))
    for bad in decoded.unreadable:
        problems[int(rows[bad.position])] = replace(bad, position=int(rows[bad.position]))
    return rows if decoded.positions is None else rows[decoded.positions], decoded.batch


def _header_column(headers: Sequence[Headers], kind: pa.DataType, faults: dict[int, str]) -> pa.Array:
    """Of several with one name, the last counts, as in Java's `lastHeader`."""
    maps = list(map(dict, headers))
    try:
        return pa.array(maps, kind)
    except pa.ArrowInvalid:
        for row, each in enumerate(maps):
            for name in [name for name, value in each.items() if not _is_text(value)]:
                faults[row] = f"the header {name!r} is not UTF-8 text; give the source `header_type: bytes`"
                del each[name]
        return pa.array(maps, kind)


def _is_text(data: bytes | None) -> bool:
    return data is None or data.decode(errors="ignore").encode() == data


def _shown(data: bytes | None) -> str:
    return (data or b"").decode(errors="backslashreplace")
