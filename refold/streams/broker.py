"""The contract of a message broker that carries streams in place of the embedded log."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, ClassVar, Literal, Protocol

import numpy as np
import pyarrow as pa
from msgspec import Struct
from pydantic import Field

from avpath.errors import BadValuesError
from refold.errors import RunError
from refold.plugins.component import Component
from refold.plugins.format import Decoded
from refold.streams.codecs import JsonCodec

Offsets = Mapping[tuple[str, int], int]  # by topic and partition
FRAMING_BYTES = 80  # at most, of a message that travels alone; a broker's limit counts them
MESSAGES = pa.schema({"message": pa.binary()})
KEYED_MESSAGES = pa.schema(
    {"message": pa.binary(), "key": pa.binary(), "headers": pa.map_(pa.string(), pa.binary())}
)
Headers = Sequence[tuple[str, bytes | None]]
Decode = Callable[[Sequence[bytes]], Decoded]
_HEADER_FRAMING = 10  # at most


class Codec(Protocol):
    def from_messages(self, messages: Sequence[bytes]) -> Decoded: ...
    def to_messages(self, batch: pa.RecordBatch) -> list[bytes]: ...


class Keyed(Struct, frozen=True):
    """A message to send, with more than a value. One with no value is a tombstone."""

    value: bytes | None
    key: bytes | None
    headers: Headers | None


class Details(Struct, frozen=True):
    """What each of some messages has besides its value."""

    keys: Sequence[bytes | None]
    headers: Sequence[Headers]
    timestamps: Sequence[int | None]  # in milliseconds


class Messages(Struct, frozen=True):
    """Consecutive messages of one partition."""

    topic: str
    partition: int
    offsets: Sequence[int]
    values: Sequence[bytes]
    next: int
    missed: str | None = None  # what the broker deleted before it could be read
    tombstones: Mapping[int, bytes | None] = {}  # by offset, the keys of messages without a value
    details: Callable[[], Details] | None = None  # from a broker that `has_keys`


class Session(ABC):
    """One pipeline's connection, for one thread. Opening it ends any earlier session of that name, and
    undoes what that one had half sent. Failures are `RunError`s, after which it is only closed."""

    @abstractmethod
    def follow(self, topics: Collection[str], known: Offsets) -> None:
        """Starts each partition at its `known` offset or the one last sent, whichever is later."""

    @abstractmethod
    def poll(self, seconds: float) -> list[Messages]:
        """Whatever has been committed since the last call. It waits only while there is nothing."""

    @abstractmethod
    def send(self, messages: Mapping[str, Sequence[bytes]], marks: Mapping[str, int], read: Offsets) -> None:
        """Commits the messages and a mark for each of their topics, and how far it has read; or none."""

    def send_keyed(
        self, messages: Mapping[str, Sequence[bytes | Keyed]], marks: Mapping[str, int], read: Offsets
    ) -> None:
        """As `send`, for a broker that `has_keys`. Messages with one key keep their order."""
        raise RunError("this broker cannot send the keys, headers or tombstones that are waiting")

    @abstractmethod
    def mark(self, topic: str) -> int:
        """The mark of the last `send` to that topic that was committed, or 0."""

    @abstractmethod
    def close(self) -> None: ...


class Browser(ABC):
    """Reads topics for any thread, and leaves no trace."""

    @abstractmethod
    def extents(self, topic: str) -> list[tuple[int, int]]:
        """The first and the next offset of each partition."""

    @abstractmethod
    def read(self, topic: str, offsets: Sequence[int], limit: int) -> list[Messages]:
        """What is there now, from an offset in each partition. There is one result for each."""

    @abstractmethod
    def close(self) -> None: ...


class Topic(Component):
    name: str | None = Field(default=None, description="By default, the stream's name.")
    format: Literal["json", "avro"] | None = Field(default=None, description="By default, the broker's.")
    schema_id: int | None = Field(
        default=None, ge=0, lt=2**31, description="For Avro: the schema registry's id that starts a message."
    )
    registry: bool = Field(
        default=True, description="For Avro: whether to use the profile's schema registry."
    )


class Broker(Component):
    """Registered in the entry point group `refold.brokers`. A profile picks it with a connection of that
    name, which holds its settings."""

    has_keys: ClassVar[bool] = False  # and headers and tombstones

    only: list[str] | None = Field(
        default=None,
        description="The streams that it carries; the embedded log has the rest. By default all.",
    )
    format: Literal["json", "avro"] = Field(default="json", description="Of the messages' values.")
    topics: dict[str, Topic] = Field(default={}, description="Settings of single streams, by their names.")
    max_message_bytes: int = Field(
        default=1_000_000, ge=1000, description="A larger message, with 80 bytes of framing, is a bad record."
    )

    @abstractmethod
    def session(self, name: str, log_id: str) -> Session:
        """Marks are kept apart by `log_id`."""

    @abstractmethod
    def browser(self) -> Browser: ...

    def check(self) -> None:
        """Raises `RunError`, with the cause, if it cannot be reached. It makes nothing."""

    def topic(self, stream: str) -> str:
        return self.topics.get(stream, Topic()).name or stream

    def is_json(self, stream: str) -> bool:
        return (self.topics.get(stream, Topic()).format or self.format) == "json"

    def codec(self, stream: str, schema: pa.Schema) -> Codec:
        if self.is_json(stream):
            return JsonCodec(schema)
        from refold.streams.avro_messages import AvroCodec

        return AvroCodec(schema, self.topics.get(stream, Topic()).schema_id)

    def checked(self, values: Sequence[bytes] | pa.Array, *keys_and_headers: pa.Array) -> pa.RecordBatch:
        """Raises `BadValuesError` for those that the broker would refuse, and so block all later ones."""
        batch = pa.record_batch([values, *keys_and_headers], KEYED_MESSAGES if keys_and_headers else MESSAGES)
        sizes = map(size_of, messages_in(batch)) if keys_and_headers else map(len, values)
        if rows := np.flatnonzero(np.fromiter(sizes, int) > self.max_message_bytes - FRAMING_BYTES).tolist():
            reason = f"the record is larger than a message may be ({self.max_message_bytes:,} bytes)"
            raise BadValuesError(rows, [reason] * len(rows))
        return batch


def messages_in(batch: pa.RecordBatch) -> list[Any]:
    """The bytes of `MESSAGES`, or a `Keyed` for each of `KEYED_MESSAGES`."""
    values, *others = (column.to_pylist() for column in batch.columns)
    return list(map(Keyed, values, *others) if others else values)


def size_of(message: bytes | Keyed) -> int:
    if isinstance(message, bytes):
        return len(message)
    size = len(message.value or b"") + len(message.key or b"")
    for name, value in message.headers or ():
        size += len(name.encode()) + len(value or b"") + _HEADER_FRAMING
    return size
