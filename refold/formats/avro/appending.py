"""Carries an existing file's records over into the file that will replace it."""

import json
from collections.abc import Iterator
from typing import BinaryIO

import pyarrow as pa

from avpath import types
from avpath.needs import EVERYTHING
from avpath.wording import dotted
from refold.errors import RunError
from refold.formats.avro import codecs, container
from refold.formats.avro.container import Chunk, Header
from refold.formats.avro.decoder import Decoder, blocks_of
from refold.formats.avro.frames import SYNC_SIZE
from refold.formats.avro.reader import AvroReader
from refold.formats.avro.writer import AvroFile, AvroWriter, Block
from refold.formats.contract import FileWriter, Inferred, Split
from refold.schemas.evolution import merge_schemas
from refold.storage.location import File

_FAST_FROM_BYTES = 1 << 20


def continue_file(writer: AvroWriter, stream: BinaryIO, existing: File) -> FileWriter[list[Block]]:
    """If the schemas differ, the file gets the one that holds the records of both."""
    reader, old = AvroReader([existing]), container.read_header(existing)
    if _parsed(old.schema) == _parsed(writer.schema_text):
        file = AvroFile(stream, writer)
        for chunk in reader.chunks(Split(existing)):
            file.write(_recompressed(chunk, writer.codec))
        return file
    schema = _common_schema(reader.infer(full=True).schema, writer.schema, existing)
    converting = _ConvertingFile(stream, AvroWriter(schema, writer.codec), writer, existing)
    for chunk in reader.chunks(Split(existing)):
        converting.convert(chunk)
    return converting


def _parsed(text: bytes) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None  # the reader words the error


def _recompressed(chunk: Chunk, codec: str) -> list[Block]:
    blocks = zip(chunk.counts, blocks_of(chunk, chunk.expand()), strict=True)
    return [Block(count, codecs.compress(codec, memoryview(data))) for count, data in blocks]


def _common_schema(old: pa.Schema, new: pa.Schema, existing: File) -> pa.Schema:
    """Types may widen, but what the file's readers rely on stays: its fields and their kinds of value."""
    merged = merge_schemas([old, new])
    if clash := next(_clashes("", *map(types.root_field, (old, new, merged))), None):
        raise RunError(f"{existing}: cannot append records of another schema: {clash}")
    return merged


def _clashes(path: str, old: pa.Field, new: pa.Field, merged: pa.Field) -> Iterator[str]:
    if types.is_union(merged) and not (types.is_union(old) or types.is_union(new)):
        yield f"{path} is {types.describe(old)} in the file, and {types.describe(new)} in the records"
    elif types.is_record(old) and types.is_record(new):
        olds, news = ({child.name: child for child in record.type} for record in (old, new))
        for child in merged.type:
            below = path + dotted(child.name)
            if child.name in olds and child.name in news:
                yield from _clashes(below, olds[child.name], news[child.name], child)
            elif child.nullable and not (olds | news)[child.name].nullable:
                side = "records" if child.name in olds else "file"
                yield f"{below} is required, but missing from the {side}"
    elif old.type.id == new.type.id and (types.is_array(old) or types.is_map(old)):
        yield from _clashes(f"{path}[*]", *map(types.member, (old, new, merged)))


class _ConvertingFile(FileWriter[list[Block]]):
    """A file with the schema of `writer`, which takes the pieces of `source`."""

    def __init__(self, stream: BinaryIO, writer: AvroWriter, source: AvroWriter, existing: File) -> None:
        self.file = AvroFile(stream, writer)
        self.writer = writer
        self.existing = existing
        self.source = Header(source.schema_text, source.codec, sync=bytes(SYNC_SIZE))
        self.converted = existing.size
        self.decoders = [Decoder(Inferred(writer.schema, True), EVERYTHING, fast) for fast in (False, True)]

    def convert(self, chunk: Chunk) -> None:
        fast = self.converted >= _FAST_FROM_BYTES
        decoded = self.decoders[fast](chunk)
        if decoded.unreadable:
            raise RunError(f"{self.existing}: cannot append: {decoded.unreadable[0].reason}")
        self.file.write(self.writer.encode(decoded.batch, fast))

    def write(self, piece: list[Block]) -> None:
        for block in piece:
            self.converted += len(block.compressed)
            framed = b"".join(block.framed(self.source.sync))
            self.convert(container.chunk_of(self.existing, self.source, framed))

    def finish(self) -> None:
        self.file.finish()
