"""A pipeline made ready for micro-batches."""

import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
from msgspec.structs import replace

from avpath.errors import BadValuesError
from refold.definition import Definition
from refold.errors import RunError
from refold.execution.job import collect, verified
from refold.execution.preview import part_of
from refold.execution.rejects_file import rejects_destination
from refold.execution.stage import Stage, Work
from refold.planning.completeness import dead_ends
from refold.planning.graph import Graph, Node
from refold.planning.plan import Plan, make_plan
from refold.plugins.processor import Records, RowStep, WholeStep, Workspace
from refold.relational.batches import glued
from refold.streams.codecs import JsonCodec
from refold.streams.envelopes import Inlet, outlet, value_schema
from refold.streams.isolation import isolating
from refold.streams.places import Places
from refold.streams.rules import live_nodes, read_streams, streaming_mistakes, written_streams
from refold.streams.windows import WindowStep

_WORKING_MEMORY = 2 * 10**9


class LivePlan:
    """Making one checks the pipeline, and reads the flows that its streams are joined with."""

    def __init__(self, pipeline: Definition, graph: Graph, places: Places) -> None:
        with pipeline.placing_mistakes():
            plan = make_plan(
                replace(graph, mistakes=[*graph.mistakes, *dead_ends(graph)]), graph.as_of
            ).scanned()
            plan.graph.mistakes += streaming_mistakes(plan)
            self.plan = plan = verified(plan)
        self.reads, self.writes = read_streams(graph), written_streams(graph)
        self.files = {node.id: node.target for node in graph.targets if node.id not in self.writes}
        self.rejects = rejects_destination(graph)
        self.schemas = {node_id: value_schema(plan, node_id) for node_id in self.reads | self.writes}
        on_broker = (node_id for node_id, stream in self.reads.items() if places.broker_of(stream))
        self.inlets = {node_id: Inlet(plan, node_id, places) for node_id in on_broker}
        self.json = {node_id: JsonCodec(schema) for node_id, schema in self.schemas.items()}
        self.workspace = Workspace(_WORKING_MEMORY, 1, Path(tempfile.gettempdir()))
        live = live_nodes(plan.graph)
        self.windows = dict(_window_names(plan, live))
        self.tables: dict[tuple[str, int], list[Records]] = {}
        self._load_tables(live)
        self._adapt_steps(places)
        work = Work(plan, {*self.writes, *self.files}, keeps_rejects=True)
        self.stages: list[Stage] = [stage for stage in work.stages() if stage.head in live]

    def stream_schemas(self) -> list[tuple[str, pa.Schema]]:
        return [(stream, self.schemas[node_id]) for node_id, stream in (self.writes | self.reads).items()]

    def _load_tables(self, live: set[str]) -> None:
        """The other side of each join, prepared once."""
        graph = self.plan.graph
        sides = {
            (node.id, side): input_id
            for node in graph.nodes.values()
            for side, input_id in enumerate(node.inputs)
            if node.id in live and input_id not in live
        }
        if not sides:
            return
        part = part_of(graph, sides.values())
        sources = {node_id: source for node_id, source in self.plan.sources.items() if node_id in part.nodes}
        collected = collect(Plan(part, sources), set(sides.values()), keep_bad=True)
        for bad in collected.bad_records:
            raise RunError(f"{bad}\n  a flow that a stream is joined with cannot have bad records")
        for (node_id, side), input_id in sides.items():
            step = self.plan.steps[node_id]
            assert isinstance(step, WholeStep)
            parts = [
                _prepared(step.prepare[side], records, graph.nodes[node_id])
                for records in collected.records[input_id]
            ]
            self.tables[node_id, side] = [glued(parts)] if parts else []

    def _adapt_steps(self, places: Places) -> None:
        plan = self.plan
        plan.destinations.clear()  # files are encoded when they roll, many micro-batches at once
        for node_id, step in plan.steps.items():
            if isinstance(step, RowStep):
                plan.steps[node_id] = isolating(step)
            else:
                plan.steps[node_id] = replace(step, prepare=list(map(isolating, step.prepare)))
        for node_id in self.writes:
            if last := outlet(plan, node_id, places):
                plan.steps[node_id] = last


def _prepared(step: RowStep, records: Records, node: Node) -> Records:
    try:
        return Records(step.apply(records.batch), records.origins)
    except BadValuesError as error:
        raise RunError(f"{node.title}: a key of the other flow is bad: {error.reasons[0]}") from error


def _window_names(plan: Plan, live: set[str]) -> Iterator[tuple[str, str]]:
    """What each window step's state is kept under, by node id. It survives adding other steps."""
    seen = Counter[str]()
    for node in plan.graph.nodes.values():
        if node.id in live and isinstance(plan.steps.get(node.id), WindowStep):
            seen[node.flow] += 1
            yield node.id, f"{node.flow}.{seen[node.flow]}"
