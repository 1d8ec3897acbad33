"""Messages that each hold one Avro record."""

import base64
import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from typing import Any, cast

import numpy as np
import pyarrow as pa
from fastavro.schema import to_parsing_canonical_form
from msgspec.structs import replace

from avpath.arrow.avro_schema import to_arrow
from avpath.arrow.needs import EVERYTHING
from refold.errors import RunError
from refold.formats.avro.container import Chunk, Header
from refold.formats.avro.decoder import Decoder, file_schema
from refold.formats.avro.schema import to_avro
from refold.formats.avro.writer import AvroWriter
from refold.formats.varints import Bytes
from refold.plugins.format import Decoded, Inferred, Unreadable
from refold.relational.batches import Numbers
from refold.schemas.conforming import conformer, needed_part
from refold.storage.schema_registry import SchemaRegistry, UnusableSchemaError
from refold.streams.codecs import Kernels

_PREFIX_BYTES = 5


class AvroCodec:
    """With a `schema_id`, a message starts with a zero byte and that number, as schema registries have it."""

    def __init__(self, schema: pa.Schema, schema_id: int | None = None, written_as: bytes = b"") -> None:
        """`written_as` is the Avro schema of the messages to read, if that is not `schema`."""
        self.schema = schema
        self._schema_id = schema_id
        self._prefix = b"" if schema_id is None else schema_id.to_bytes(_PREFIX_BYTES)
        self._writer = AvroWriter(schema, "null")
        self._writer.block_records = 1
        self._header = Header(written_as or self._writer.schema_text, "null", b"")
        self._file: Any = "the message"  # a decoder only names it
        self._decoder = cache(lambda fast: Decoder(Inferred(schema, True), EVERYTHING, fast))

    def to_messages(self, batch: pa.RecordBatch) -> list[bytes]:
        blocks = self._writer.encode(batch, AVRO_KERNELS.serve(batch.num_rows))
        return [self._prefix + block.compressed for block in blocks]

    def from_messages(self, messages: Sequence[bytes]) -> Decoded:
        try:
            return self._decoded(messages, AVRO_KERNELS.serve(len(messages)))
        except RunError as error:
            if len(messages) > 1:  # halves, until the damaged ones stand alone
                half = len(messages) // 2
                halves = np.arange(half), np.arange(half, len(messages))
                return _joined(halves, map(self.from_messages, (messages[:half], messages[half:])))
            cause = str(error).replace("the message: block at byte 0", "it")
            return _unreadable(messages, self.schema, f"not an Avro record of the stream's schema: {cause}")

    def _decoded(self, messages: Sequence[bytes], fast: bool) -> Decoded:
        if not all(message.startswith(self._prefix) for message in messages):
            raise RunError(f"it does not start with the schema id {self._schema_id}")
        parts: list[Bytes] = [memoryview(message)[len(self._prefix) :] for message in messages]
        starts, counts, sizes = [0] * len(parts), [1] * len(parts), list(map(len, parts))
        return self._decoder(fast)(Chunk(self._file, self._header, None, 0, starts, counts, sizes, parts))


class RegistryReader:
    """Each message starts with the id of its writer's schema, which is resolved to the reader's."""

    def __init__(self, schema: pa.Schema, registry: SchemaRegistry) -> None:
        self.schema = schema
        self._registry = registry
        self._reader = cache(self._new_reader)

    def from_messages(self, messages: Sequence[bytes]) -> Decoded:
        groups = defaultdict[bytes, list[int]](list)
        for row, message in enumerate(messages):
            groups[message[:_PREFIX_BYTES]].append(row)
        parts = (self._alike(prefix, [messages[row] for row in rows]) for prefix, rows in groups.items())
        return _joined(map(np.array, groups.values()), parts)

    def _alike(self, prefix: bytes, messages: Sequence[bytes]) -> Decoded:
        if len(prefix) < _PREFIX_BYTES or prefix[0] or (id := int.from_bytes(prefix)) >= 2**31:
            return _unreadable(messages, self.schema, "it does not start with a zero byte and a schema's id")
        try:
            return self._reader(id).from_messages(messages)
        except UnusableSchemaError as error:
            return _unreadable(messages, self.schema, str(error))

    def _new_reader(self, id: int) -> AvroCodec:
        text, name = self._registry.by_id(id), cast(Any, f"schema {id}")
        try:
            conformer(needed_part(file_schema(name, text), self.schema), self.schema)
        except (RunError, ValueError) as error:
            raise UnusableSchemaError(
                f"its schema, with the id {id}, does not fit the stream's: {error}"
            ) from error
        return AvroCodec(self.schema, id, text)


def registered_id(schema: pa.Schema, registry: SchemaRegistry, subject: str, named: str | None) -> int:
    """`named` is the URL that `schema` came from, if any. It may be spelled otherwise there."""
    own = to_avro(schema)
    with suppress(UnusableSchemaError, ValueError):
        found = registry.named(named) if named else registry.version(subject)
        theirs = json.loads(found.text)
        is_laid_out_alike = to_parsing_canonical_form(theirs) == to_parsing_canonical_form(own)
        if is_laid_out_alike and to_avro(to_arrow(theirs)) == own:
            return found.id
    return registry.id_of(subject, json.dumps(own, separators=(",", ":")).encode())


def canonical_form(schema: pa.Schema) -> str:
    return to_parsing_canonical_form(to_avro(schema))


def _unreadable(messages: Sequence[bytes], schema: pa.Schema, reason: str) -> Decoded:
    bad = [Unreadable(row, reason, base64.b64encode(each).decode()) for row, each in enumerate(messages)]
    return Decoded(pa.RecordBatch.from_pylist([], schema), len(bad), np.empty(0, np.int64), bad)


def _joined(places: Iterable[Numbers], parts: Iterable[Decoded]) -> Decoded:
    """The parts as one, in the order of the `places` that their messages have."""
    pairs = list(zip(places, parts, strict=True))
    if len(pairs) == 1:
        return pairs[0][1]
    positions = np.concatenate([at if part.positions is None else at[part.positions] for at, part in pairs])
    bad = [replace(bad, position=int(at[bad.position])) for at, part in pairs for bad in part.unreadable]
    order = np.argsort(positions)
    batch = pa.concat_batches([part.batch for _, part in pairs]).take(order)
    return Decoded(batch, sum(part.span for _, part in pairs), positions[order], sorted(bad))


def _exercise_avro() -> None:
    batch = pa.record_batch({"text": ["a"]})
    codec = AvroCodec(batch.schema)
    codec._decoded([bytes(block.compressed) for block in codec._writer.encode(batch, True)], True)


AVRO_KERNELS = Kernels(_exercise_avro)
