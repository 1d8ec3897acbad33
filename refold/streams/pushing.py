"""Takes pushed records: checks them, and stores all or none."""

import re
import threading
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

import msgspec
import pyarrow as pa

from avpath.errors import BadValuesError
from refold.errors import RunError
from refold.streams.broker import Broker, Codec
from refold.streams.codecs import JsonCodec
from refold.streams.errors import BadRecordError, BadRequestError
from refold.streams.ledger import Ledger
from refold.streams.log import Log
from refold.streams.sending import Sender

_ENVELOPE = b'{"records":[]}'
_PATH = re.compile(r"(\.\S*?|\..*?): ")


class _Body(msgspec.Struct, forbid_unknown_fields=True):
    records: list[msgspec.Raw]


_body = msgspec.json.Decoder(_Body)


class Pushed(NamedTuple):
    accepted: int
    repeated: bool = False  # the same records came with this idempotency key before, so none was added


def lines_of(body: bytes) -> tuple[bytes, int]:
    """The records of `{"records": [...]}`, one on each line and spelled as they came, and their number."""
    try:
        compact = msgspec.json.format(body, indent=-1)
        records = _body.decode(compact).records
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        raise BadRequestError(f'the body must be {{"records": [...]}}: {error}') from None
    lines = b"\n".join(records)
    if len(compact) != len(_ENVELOPE) + len(lines):
        raise BadRequestError('the body must have the key "records" once')
    return lines, len(records)


def checked(lines: bytes, codecs: Iterable[JsonCodec]) -> pa.RecordBatch:
    """The records in the last of the schemas, all of which they must fit."""
    for codec in codecs:
        decoded = codec.from_lines(lines)
        for bad in decoded.unreadable:
            raise _bad_record(bad.position, bad.reason)
    return decoded.batch


def push_to_log(log: Log, stream: str, lines: bytes, count: int, key: str | None) -> Pushed:
    with log.writing() as db:
        if log.is_repeat(db, stream, key, lines):
            return Pushed(0, repeated=True)
        log.append(db, stream, lines, count)
    return Pushed(count)


class BrokerPushes:
    """Pushed records go through the outbox, so that they are on disk together with their idempotency key.
    While the broker cannot take what is there, further pushes are refused."""

    def __init__(self, broker: Broker, log: Log) -> None:
        self._broker = broker
        self._ledger = Ledger(log, f"push.{log.id}")
        self._sender: Sender | None = None
        self._lock = threading.Lock()

    def push(self, stream: str, lines: bytes, batch: pa.RecordBatch, codec: Codec, key: str | None) -> Pushed:
        try:
            is_json = self._broker.is_json(stream)
            messages = self._broker.checked(lines.split(b"\n") if is_json else codec.to_messages(batch))
        except BadValuesError as error:
            raise _bad_record(error.rows[0], error.reasons[0]) from None
        log = self._ledger.log
        with self._lock:
            self._send()
            with log.writing() as db:
                if log.is_repeat(db, stream, key, lines):
                    return Pushed(0, repeated=True)
                self._ledger.post(db, "broker", self._broker.topic(stream), messages)
            with suppress(RunError):  # they are safe, and `resend` will deliver them
                self._send()
        return Pushed(batch.num_rows)

    def resend(self) -> None:
        with self._lock:
            if self._ledger.waiting("broker"):
                self._send()

    def close(self) -> None:
        if sender := self._sender:
            self._sender = None
            sender.session.close()

    def _send(self) -> None:
        try:
            if self._sender is None:
                self._sender = Sender(self._broker, self._ledger)
                self._sender.recover({})
            self._sender.send({})
        except RunError:
            self.close()
            raise


def _bad_record(index: int, reason: str) -> BadRecordError:
    path = _PATH.match(reason)
    return BadRecordError(index, path[1] if path else ".", reason)
