"""The first records of each source, read once, so that an edit costs the same on any size of file."""

import datetime as dt
import os
import threading
import time

from msgspec import Struct

from refold.errors import RefoldError
from refold.execution.preview import SAMPLE_RECORDS, part_of, sample_of
from refold.files.source import files_among
from refold.planning.graph import Graph, SourceNode
from refold.planning.sources import OpenSource, declared_schema_of, open_reader
from refold.storage.location import WEB_SCHEMES, File
from refold.storage.urls import scheme_of
from refold.streams.service import Streams
from refold.studio.fields import flattened, schema_fields

_MOST_KEPT = 32
_SAMPLE_VALUES = 40_000
_FEWEST_RECORDS = 50
# How long a sample is used before its files are looked at again.
_LOCAL_SECONDS = 1
_REMOTE_SECONDS = 300


class Sample(Struct, frozen=True):
    source: OpenSource
    files: list[File]  # all that a run would read


class _Kept(Struct, frozen=True):
    sample: Sample | RefoldError
    version: list[tuple[str, object]]
    fresh_until: float


class Samples:
    def __init__(self, streams: Streams) -> None:
        self._streams = streams
        self._kept: dict[str, _Kept] = {}
        self._lock = threading.Lock()

    def of(self, node: SourceNode, graph: Graph, as_of: dt.date | None, is_typing: bool) -> Sample | None:
        """None for a new URL or folder while the user types: half a name is another host, or all of `/`."""
        key = repr((node.source, graph.folder, graph.profile.connections, graph.parameters.per_file, as_of))
        kept = self._kept.get(key)
        paths = node.source.path or ()
        is_plain = all(os.path.isfile(graph.folder / path) for path in paths)
        if kept is None and is_typing and (not is_plain or is_remote(node.source.declared)):
            return None
        if kept is None or time.monotonic() > kept.fresh_until:
            kept = self._read(node, graph, as_of, kept)
        with self._lock:
            self._kept.pop(key, None)
            self._kept[key] = kept
            if len(self._kept) > _MOST_KEPT:
                del self._kept[next(iter(self._kept))]
        if isinstance(kept.sample, RefoldError):
            raise kept.sample.with_traceback(None)
        return kept.sample

    def forget(self) -> None:
        with self._lock:
            self._kept.clear()

    def _read(self, node: SourceNode, graph: Graph, as_of: dt.date | None, kept: _Kept | None) -> _Kept:
        """A stream's sample is its latest records."""
        sample: Sample | RefoldError
        try:
            latest = self._streams.samples(part_of(graph, [node.id])) if node.source.stream else {}
            reader = latest.get(node.id) or open_reader(node.source, graph, as_of)
            # To list an API's pages is to fetch them all.
            is_web = any(scheme_of(path) in WEB_SCHEMES for path in node.source.path or ())
            inputs = reader.inputs[:1] if is_web else reader.inputs
            version: list[tuple[str, object]] = [
                (str(each), None if is_web else each.stamp) for each in inputs
            ]
            if node.source.path and (declared := declared_schema_of(node.source, graph)):
                version.append(("schema", declared))  # an `.avsc` file may change too
            if kept and kept.version == version and all(stamp for _, stamp in version):
                sample = kept.sample
            else:
                sample = Sample(_sample(OpenSource.sampled(reader)), files_among(inputs))
        except RefoldError as error:
            sample, version = error, []
        seconds = _REMOTE_SECONDS if is_remote(*node.source.path or ()) else _LOCAL_SECONDS
        return _Kept(sample, version, time.monotonic() + seconds)


def is_remote(*places: object) -> bool:
    return any(isinstance(place, str) and "://" in place for place in places)


def _sample(source: OpenSource) -> OpenSource:
    """Fewer records of a wide source, so that its preview is as quick as any."""
    fields = sum(1 for _ in flattened(schema_fields(source.inferred.schema)))
    return sample_of(source, min(SAMPLE_RECORDS, max(_FEWEST_RECORDS, _SAMPLE_VALUES // max(fields, 1))))
