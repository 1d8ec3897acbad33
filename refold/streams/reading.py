"""Reads a stream for people and programs, as JSON."""

import json
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any, cast

import msgspec
import pyarrow as pa
from msgspec import Struct

from refold.formats.memory import MemoryReader
from refold.planning.graph import Graph, SourceNode
from refold.planning.sources import stream_schema
from refold.plugins.format import Decoded
from refold.plugins.source import SourceReader
from refold.streams.broker import Browser, Decode
from refold.streams.codecs import JsonCodec
from refold.streams.errors import BadRequestError, ExpiredError
from refold.streams.log import LOG_FILE, Log
from refold.streams.rules import declared_streams


class Page(Struct, frozen=True):
    lines: bytes  # one record on each
    offsets: Sequence[int]  # where to go on, in each partition

    @property
    def next(self) -> int | str:
        """A number; for a topic with several partitions, their numbers with commas between them."""
        return self.offsets[0] if len(self.offsets) == 1 else ",".join(map(str, self.offsets))

    def json(self) -> bytes:
        records = self.lines.replace(b"\n", b",")
        return b'{"records":[%b],"next":%b}' % (records, msgspec.json.encode(self.next))


def starts(offset: int | str, extents: Sequence[tuple[int, int]]) -> list[int]:
    """Where `offset` points in each partition: 0 is the oldest record, `-N` the N-th from the end."""
    if offset == "end":
        return [end for _, end in extents]
    try:
        numbers = [int(part) for part in str(offset).split(",")]
    except ValueError:
        raise BadRequestError(
            f"the offset is a number, `end`, or the `next` of an answer, not {offset!r}"
        ) from None
    if len(numbers) == 1 and numbers[0] <= 0:
        return [max(first, end + numbers[0]) if numbers[0] else first for first, end in extents]
    if len(numbers) > len(extents) or len(numbers) == 1 < len(extents):
        raise BadRequestError(f"the stream has {len(extents)} partitions: give 0, or the `next` of an answer")
    numbers += [0] * (len(extents) - len(numbers))
    for number, (first, end) in zip(numbers, extents, strict=True):
        if 0 < number < first:
            raise ExpiredError(f"the records before offset {first} are no longer kept")
        if not 0 <= number <= end:
            raise BadRequestError(f"the offset {number} is not in the stream, which ends at {end}")
    return [number or first for number, (first, _) in zip(numbers, extents, strict=True)]


def read_log(log: Log, stream: str, offset: int | str, limit: int) -> Page:
    extent = log.extent(stream)
    (start,) = starts(offset, [(extent.first, extent.next)])
    found = log.read(stream, start, limit)
    return Page(found.lines, [found.next])


def read_topic(browser: Browser, topic: str, decode: Decode | None, offset: int | str, limit: int) -> Page:
    """Without `decode`, the messages are JSON. One that is no record is shown as text, or as null."""
    parts = browser.read(topic, starts(offset, browser.extents(topic)), limit)
    values = [value for part in parts for value in part.values]
    lines = _as_json(decode(values)) if decode and values else list(map(_compact, values))
    gone = (offset in part.tombstones for part in parts for offset in part.offsets)
    lines = [b"null" if is_tombstone else line for line, is_tombstone in zip(lines, gone, strict=True)]
    return Page(b"\n".join(lines), [part.next for part in parts])


def latest_records(graph: Graph, read: Callable[[str], Page]) -> dict[str, SourceReader[Any]]:
    """For each stream source, by node id, those of the records that `read` gives which fit its schema."""
    readers: dict[str, SourceReader[Any]] = {}
    for node_id, stream, schema in declared_streams(graph):
        if lines := read(stream).lines:
            source = cast(SourceNode, graph.nodes[node_id]).source
            batch = JsonCodec(stream_schema(source, schema, graph)).from_lines(lines, may_compile=False).batch
            readers[node_id] = MemoryReader(pa.Table.from_batches([batch]), f"stream {stream}")
    return readers


def logged_samples(graph: Graph, count: int) -> dict[str, SourceReader[Any]]:
    """The latest records of the stream sources, if the graph's folder or one above it has a log."""
    for folder in (graph.folder, *graph.folder.parents):
        if (folder / LOG_FILE).is_file():
            with closing(Log(folder / LOG_FILE)) as log:
                return latest_records(graph, lambda stream: read_log(log, stream, -count, count))
    return {}


def _as_json(decoded: Decoded) -> list[bytes]:
    lines = JsonCodec(decoded.batch.schema).to_messages(decoded.batch)
    for bad in decoded.unreadable:
        lines.insert(bad.position, json.dumps(bad.text).encode())
    return lines


def _compact(value: bytes) -> bytes:
    try:
        return msgspec.json.format(value.decode(), indent=-1).encode()
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return json.dumps(value.decode(errors="backslashreplace")).encode()
