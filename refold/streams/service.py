"""`Streams`: pushes to the streams of a served folder, and reads them."""

from collections.abc import Sequence
from typing import Any

from avpath.errors import did_you_mean
from refold.planning.graph import Graph
from refold.plugins.source import SourceReader
from refold.streams.deployments import Deployments
from refold.streams.errors import UnknownStreamError
from refold.streams.pushing import Answers, Push
from refold.streams.reading import Page, latest_records


class Streams:
    """The deployments say which there are, and their schemas. Any thread may call it."""

    def __init__(self, deployments: Deployments) -> None:
        self.deployments = deployments
        self.is_stopping = False  # tells those who follow a stream to end

    def names(self) -> list[str]:
        names = set(store.log.streams() if (store := self.deployments.store) else ())
        for each in self.deployments.listed.values():
            names.update(each.ends.reads, each.ends.writes, filter(None, [each.rejects_stream]))
        return sorted(names)

    def push(self, stream: str, pushes: Sequence[Push]) -> Answers:
        """One commit, and an answer for each. Records must fit the schema of every reader of the stream."""
        readers = self.deployments.listed.values()
        if not (codecs := [codec for each in readers for name, codec in each.checks() if name == stream]):
            self._check_known(stream)
            raise UnknownStreamError(f"no pipeline reads the stream {stream}, so it has no schema for pushes")
        return self.deployments.opened.push(stream, pushes, codecs)

    def read(self, stream: str, offset: int | str = 0, limit: int = 1000) -> Page:
        """`offset` is 0 for the oldest record, `-N` for the last N, `end`, or the `next` of a page."""
        self._check_known(stream)
        schema = next((schema for _, name, schema in self.deployments.schemas() if name == stream), None)
        return self.deployments.opened.read(stream, schema, offset, limit)

    def samples(self, graph: Graph, count: int = 1000) -> dict[str, SourceReader[Any]]:
        """The latest records of a graph's stream sources, as `make_plan` takes them for `replaced`."""
        known = self.names()
        return latest_records(
            graph, lambda stream: self.read(stream, -count, count) if stream in known else Page(b"", [0])
        )

    def _check_known(self, stream: str) -> None:
        if stream not in (names := self.names()):
            hint = did_you_mean(stream, names) or "a stream comes to be when a pipeline names it"
            raise UnknownStreamError(f"there is no stream {stream!r}; {hint}")
