"""One version of a streaming pipeline, from its text to its plan."""

from collections.abc import Callable, Collection

import pyarrow as pa
from msgspec import Struct
from msgspec.structs import replace

from refold.base.redaction import without_secrets
from refold.definition import Definition
from refold.pipeline.profiles import load_profile
from refold.planning.assembly import assemble
from refold.planning.graph import Graph, TargetNode
from refold.runs.history.parameters import recordable
from refold.streams.codecs import JsonCodec
from refold.streams.live_plan import LivePlan
from refold.streams.log import REJECTS_ENDING
from refold.streams.pins import Pins
from refold.streams.places import Places
from refold.streams.rules import declared_streams, read_streams, written_streams
from refold.streams.versions import Version
from refold.streams.worker import Worker


class Ends(Struct, frozen=True):
    """A pipeline's streams, as far as they can be told in spite of its mistakes."""

    name: str
    reads: Collection[str] = ()
    writes: Collection[str] = ()
    checks: list[tuple[str, JsonCodec]] = []  # each stream with a declared schema
    has_rejects_file: bool = False
    is_sound: bool = False  # whether `reads` is sure to be complete
    destinations: dict[str, str] = {}

    @classmethod
    def of(cls, graph: Graph) -> "Ends":
        checks = [(stream, JsonCodec(schema)) for _, stream, schema in declared_streams(graph)]
        reads, writes = (sorted(set(ends(graph).values())) for ends in (read_streams, written_streams))
        paths = {
            node.id: graph.parameters.without_secret_values(without_secrets(node.target.path))
            for node in graph.nodes.values()
            if isinstance(node, TargetNode) and node.target.path
        }
        return cls(graph.name, reads, writes, checks, graph.rejects is not None, not graph.mistakes, paths)


class Build:
    """What its version has not pinned is read as it is now."""

    def __init__(self, pipeline: Definition, version: Version, servers_profile: str | None) -> None:
        self.settings = settings = version.settings
        self._pipeline = pipeline
        self._pins = version.pins or Pins()
        profile = self._pins.over(load_profile(pipeline.folder, settings.profile or servers_profile))
        known = {name: value for name, value in settings.parameters.items() if name not in settings.withheld}
        with self._pins.reading(pipeline.folder):
            self.graph = assemble(pipeline.document, pipeline.name, pipeline.folder, profile, known)
            self.graph.as_of = settings.as_of or self.graph.as_of
            self.ends = Ends.of(self.graph)

    def plan(self, places: Places) -> LivePlan:
        with self._pins.reading(self._pipeline.folder):
            return LivePlan(self._pipeline, self.graph, places)

    def version(self) -> Version:
        """Once it has a plan: all that a restart needs, but no value that may be a secret."""
        document, resolved = self._pipeline.document, self.graph.parameters
        given, of_profile = self.settings.parameters, self.graph.profile.parameters
        shown, hidden = recordable(resolved, [*given, *filter(of_profile.get, of_profile)], document.data)
        taken = (resolved.values.keys() | resolved.per_file.keys()) - {*given, *hidden}
        pins = replace(self._pins, parameters={name: of_profile.get(name) for name in sorted(taken)})
        parameters, withheld = {name: shown[name] for name in given}, sorted(given.keys() & hidden)
        settings = replace(self.settings, parameters=parameters, withheld=withheld)
        return Version("running", document.text, settings, pins)


class Deployment(Struct, frozen=True):
    worker: Worker
    ends: Ends
    make_plan: Callable[[], LivePlan]

    @property
    def rejects_stream(self) -> str | None:
        return None if self.ends.has_rejects_file else self.worker.checkpoint.id + REJECTS_ENDING

    def checks(self) -> list[tuple[str, JsonCodec]]:
        """A schema that could not be fetched at first is known once the pipeline runs."""
        live = self.worker.live
        if live and len(self.ends.checks) < len(live.reads):
            return [(stream, live.json[node_id]) for node_id, stream in live.reads.items()]
        return self.ends.checks

    def schemas(self) -> list[tuple[str, pa.Schema]]:
        live = self.worker.live
        return live.stream_schemas() if live else [(name, codec.schema) for name, codec in self.ends.checks]
