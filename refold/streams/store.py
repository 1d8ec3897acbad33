"""The streams of one folder, wherever the profile keeps them."""

import fcntl
import logging
import threading
import time
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from pathlib import Path

import pyarrow as pa

from refold.errors import RunError
from refold.streams.codecs import JsonCodec
from refold.streams.log import LOG_FILE, Log
from refold.streams.places import Places
from refold.streams.pushing import Answers, BrokerPushes, Push, push_to_log
from refold.streams.reading import Page, read_log, read_topic

_ROUND_SECONDS = 2.0
_EXPIRY_SECONDS = 60.0
_logger = logging.getLogger("refold.streams")


class Store:
    """One process at a time has it. A thread applies retention, and watches the ends of `watched` streams."""

    def __init__(self, folder: Path, places: Places) -> None:
        self.places = places
        self.watched: Collection[str] = ()
        self._topic_extents: dict[str, list[tuple[int, int]]] = {}
        self._closing = threading.Event()
        with ExitStack() as cleanup:
            _claim(folder / LOG_FILE, cleanup)
            self.log = Log(folder / LOG_FILE, places.limits)
            cleanup.callback(self.log.close)
            if places.broker:
                self._browser = places.broker.browser()
                self._pushes = BrokerPushes(places.broker, self.log, places.encoder)
                cleanup.callback(self._browser.close)
                cleanup.callback(self._pushes.close)
            self._cleanup = cleanup.pop_all()
        self._keeper = threading.Thread(target=self._keep_house, name="refold retention", daemon=True)

    def start(self) -> None:
        """Call it once every pipeline holds its streams."""
        if self._keeper.ident is None:
            self._keeper.start()

    def close(self) -> None:
        self._closing.set()
        if self._keeper.is_alive():
            self._keeper.join(_ROUND_SECONDS)
        self._cleanup.close()

    def push(self, stream: str, pushes: Sequence[Push], codecs: Sequence[JsonCodec]) -> Answers:
        if self.places.broker_of(stream):
            return self._pushes.push(stream, pushes, codecs)
        return push_to_log(self.log, stream, pushes, codecs)

    def read(self, stream: str, schema: pa.Schema | None, offset: int | str, limit: int) -> Page:
        if not (broker := self.places.broker_of(stream)):
            return read_log(self.log, stream, offset, limit)
        if not broker.is_json(stream) and schema is None:
            raise RunError(f"the schema of the stream {stream} is not known until its pipeline runs")
        decode = None if broker.is_json(stream) else self.places.decoder(stream, schema)
        return read_topic(self._browser, broker.topic(stream), decode, offset, limit)

    def extents(self, stream: str) -> list[tuple[int, int]]:
        """The first and next offset of each partition. For a broker, as they were a moment ago."""
        if self.places.broker_of(stream):
            return self._topic_extents.get(stream, [])
        extent = self.log.extent(stream)
        return [(extent.first, extent.next)]

    def _keep_house(self) -> None:
        expired, last_error = 0.0, ""
        while not self._closing.is_set():
            try:
                if time.time() - expired >= _EXPIRY_SECONDS:
                    self.log.expire(expired := time.time())
                self._ask_broker()
            except RunError as error:
                if str(error) != last_error and not self._closing.is_set():
                    _logger.error("%s", last_error := str(error))
            self._closing.wait(_ROUND_SECONDS)

    def _ask_broker(self) -> None:
        if self.places.broker:
            self._pushes.resend()
        for stream in self.watched:
            if broker := self.places.broker_of(stream):
                self._topic_extents[stream] = self._browser.extents(broker.topic(stream))


def _claim(log: Path, cleanup: ExitStack) -> None:
    try:
        log.parent.mkdir(exist_ok=True)
        fcntl.flock(cleanup.enter_context(log.with_suffix(".lock").open("a")), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise RunError(f"another server is running the streams of {log.parent.parent}") from None
    except OSError as error:
        hint = f"serve a copy that can be written, or make {log.parent.name} a link to a folder that can"
        raise RunError(f"cannot use the log {log}: {error.strerror}; {hint}") from error
