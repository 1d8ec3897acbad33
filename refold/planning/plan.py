"""The plan: a graph with a schema at every node. Check, preview and every engine share it."""

import datetime as dt
import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import pyarrow as pa
from msgspec.structs import replace

from avpath.arrow import holdings
from avpath.arrow.needs import EVERYTHING, Needs, prune
from avpath.errors import UnknownParameterError
from refold.errors import Mistake, PipelineError, RunError
from refold.pipeline.validation import Mistakes
from refold.planning.context import context_values
from refold.planning.cursors import bind_cursor
from refold.planning.graph import BrokenNode, Graph, Node, RoutedNode, SourceNode, StepNode, TargetNode
from refold.planning.origins import giving_no_origins, with_origins, without_origins
from refold.planning.sources import OpenSource, open_reader, with_text_declared
from refold.planning.survey import Survey
from refold.planning.targets import bind_target, with_exit_steps
from refold.plugins.binding import Binding
from refold.plugins.processor import RowStep, WholeStep
from refold.plugins.sink import Destination
from refold.plugins.source import Input, SourceReader


class _AskedError(Exception):
    """A step wants to know what some text holds."""


def _stop_asking(_: frozenset[str]) -> holdings.Holding:
    raise _AskedError


class Plan:
    """A node that is wrong, or comes after one, has no schema; `mistakes` says why.

    `needs` narrows what is read from each source. `survey` is that of another plan of the same sources, whose
    answers then stand. A plan is pickled as its settings and bound again.
    """

    def __init__(
        self,
        graph: Graph,
        sources: Mapping[str, OpenSource],
        needs: Mapping[str, Needs] | None = None,
        survey: Survey | None = None,
    ) -> None:
        self.graph = graph
        self.sources = sources
        self.needs = needs or dict.fromkeys(sources, EVERYTHING)
        self.consumers = graph.consumers()
        self.survey = survey or Survey(sources)
        self._marks_origins = bool(graph.parameters.per_file)  # each file's own binding may ask
        try:
            self._bind_all(_stop_asking)
        except _AskedError:  # few plans ask what text holds, and only those pay for tracing it to its source
            self._marks_origins = True
            self._bind_all(self.survey.holding)

    def _bind_all(self, answer: holdings.Answer) -> None:
        self.schemas: dict[str, pa.Schema] = {}
        self._marked: dict[str, pa.Schema] = {}  # as the steps see them
        self.steps: dict[str, RowStep | WholeStep] = {}
        self.destinations: dict[str, Destination] = {}
        self.binding_mistakes = Mistakes()
        self.context_used: dict[str, set[str]] = {}  # by source: the names such as `record_number`
        for node in self.graph.nodes.values():
            if all(input_id in self.schemas for input_id in node.inputs):
                with self.binding_mistakes.under():
                    self._bind(node, answer)
                if (schema := self._marked.get(node.id)) is not None:
                    self.schemas[node.id] = without_origins(schema) if self._marks_origins else schema
            if isinstance(node, TargetNode) and node.target.path is not None:
                self._bind_target(node, answer)

    def __reduce__(self) -> tuple[Any, ...]:
        return Plan, (self.graph, self.sources, self.needs, self.survey)

    @property
    def mistakes(self) -> list[Mistake]:
        return [*self.graph.mistakes, *self.binding_mistakes]

    @property
    def is_final(self) -> bool:
        """Whether the schemas are those of a full scan."""
        return all(source.inferred.final for source in self.sources.values())

    @property
    def spreads(self) -> set[str]:
        """The fields whose objects a step would rather have as records."""
        return {name for step in self.steps.values() if isinstance(step, RowStep) for name in step.spreads}

    @property
    def inputs(self) -> list[Input]:
        return [each for source in self.sources.values() for each in source.reader.inputs]

    @contextmanager
    def inputs_unchanged(self) -> Iterator[None]:
        """Surrounds the reading, and fails if that may have mixed old and new records."""
        with ExitStack() as checks:
            for source in self.sources.values():
                checks.enter_context(source.reader.unchanged())
            yield

    def scanned(self) -> "Plan":
        if self.is_final:
            return self
        sources = {node_id: source.scanned() for node_id, source in self.sources.items()}
        return Plan(self.graph, sources, survey=self.survey.for_scanned(sources))

    def stage_head(self, node_id: str) -> str:
        """The source or whole step whose records pass through this node as they are made."""
        node = self.graph.nodes[node_id]
        while node.inputs and not isinstance(self.steps.get(node.id), WholeStep):
            node = self.graph.nodes[node.inputs[0]]
        return node.id

    def bind_step(self, node: StepNode, file_parameters: Mapping[str, Any]) -> RowStep | WholeStep:
        return self._unmarked(self._bind_step(node, file_parameters, self.survey.holding))

    def _unmarked(self, step: RowStep | WholeStep) -> RowStep | WholeStep:
        return giving_no_origins(step) if self._marks_origins else step

    def _bind_step(
        self, node: StepNode, file_parameters: Mapping[str, Any], answer: holdings.Answer
    ) -> RowStep | WholeStep:
        schema, *others = (self._marked[input_id] for input_id in node.inputs)
        flows = dict(zip(node.processor.other_flows(), others, strict=True))
        heads = [self.graph.nodes[self.stage_head(input_id)] for input_id in node.inputs]
        of_run = context_values(self.graph, heads, self.context_used)
        if scope := self.graph.included.get(node.id):
            known = {**of_run, **file_parameters}
            passed = {name: known[other] for name, other in scope.aliases.items() if other in known}
            binding = Binding({**of_run, **passed, **scope.parameters.values}, flows, scope.folder)
        else:
            declared = {
                name: value for name, value in of_run.items() if name not in self.graph.parameters.per_file
            }
            binding = Binding(
                {**declared, **self.graph.parameters.values, **file_parameters}, flows, self.graph.folder
            )
        try:
            with holdings.answered_by(answer):
                return node.processor.bind(schema, binding)
        except PipelineError as error:
            placed = (node.place(self._explained(found)) for found in error.mistakes)
            raise PipelineError(map(scope.placed, placed) if scope else placed) from None

    def _bind(self, node: Node, answer: holdings.Answer) -> None:
        if isinstance(node, SourceNode):
            if source := self.sources.get(node.id):
                schema = prune(source.inferred.schema, self.needs[node.id])
                is_open = self._marks_origins and node.source.declared is None  # a declared string is text
                self._marked[node.id] = (
                    with_text_declared(with_origins(schema, node.id), node.source) if is_open else schema
                )
                cursor = node.source.incremental
                if isinstance(cursor, str) and self.needs[node.id] == EVERYTHING and schema.names:
                    with self.binding_mistakes.under(*node.at):
                        bind_cursor(cursor, schema, self.graph.parameters.values)
        elif isinstance(node, StepNode):
            if node.processor.keeps_schema:
                self._marked[node.id] = self._marked[node.inputs[0]]
            step = self._bind_step(node, self._file_parameters(node), answer)
            self._marked[node.id], self.steps[node.id] = step.schema, self._unmarked(step)
        elif isinstance(node, RoutedNode):
            self._marked[node.id] = self._marked[self.graph.nodes[node.inputs[0]].inputs[0]]
        elif not isinstance(node, BrokenNode) or node.keeps_schema:
            self._marked[node.id] = self._marked[node.inputs[0]]

    def _bind_target(self, node: TargetNode, answer: holdings.Answer) -> None:
        with self.binding_mistakes.under(*node.at):
            schema, marked = self.schemas.get(node.id), self._marked.get(node.id)
            if destination := bind_target(node.target, schema, self.graph, marked, answer):
                self.destinations[node.id] = destination

    def _file_parameters(self, node: Node) -> dict[str, Any]:
        """A stand-in for each parameter that the path of the node's source matches."""
        head = self.graph.nodes[self.stage_head(node.inputs[0])]
        paths = " ".join(head.source.path or ()) if isinstance(head, SourceNode) else ""
        per_file = self.graph.parameters.per_file
        return {name: parameter.example for name, parameter in per_file.items() if f"${{{name}}}" in paths}

    def _explained(self, found: Mistake) -> Mistake:
        rest = (found.text or "")[found.position :]
        for name in self.graph.parameters.per_file:
            if isinstance(found.cause, UnknownParameterError) and re.match(rf"\${name}\b", rest):
                hint = f"${name} comes from a source's path: `add` it as a field right after that source"
                return replace(found, hint=hint)
        return found


def make_plan(
    graph: Graph, as_of: dt.date | None = None, replaced: Mapping[str, SourceReader[Any]] | None = None
) -> Plan:
    """Opens the sources, other than those `replaced`, and binds to the schemas that samples give."""
    sources: dict[str, OpenSource] = {}
    mistakes, failures = Mistakes(graph.mistakes), []
    for node in graph.sources:
        try:
            with mistakes.under(*node.at):
                reader = (replaced or {}).get(node.id) or open_reader(node.source, graph, as_of)
                sources[node.id] = OpenSource.sampled(reader)
        except RunError as error:
            failures.append(error)
    plan = Plan(with_exit_steps(replace(graph, as_of=as_of or graph.as_of), mistakes), sources)
    if failures and not plan.mistakes:
        raise failures[0]
    return plan
