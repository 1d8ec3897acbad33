"""Builds the graph of a pipeline document. It touches no data, and goes on past mistakes to find them all."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any, cast

from msgspec.structs import replace

from avpath.errors import did_you_mean
from refold.base.redaction import without_secrets
from refold.errors import Keys, Mistake, PipelineError, mistake
from refold.pipeline.document import Document
from refold.pipeline.includes import INCLUDE, Include, StepScope, step_model, steps_file
from refold.pipeline.model import MAIN_FLOW, Flow, PipelineFile, SourceKeys, Target, reject_limit
from refold.pipeline.parameters import Parameters, resolve_parameters
from refold.pipeline.profiles import Profile
from refold.pipeline.step_hints import step_suggestion, with_example
from refold.pipeline.validation import Mistakes
from refold.planning import context
from refold.planning.graph import (
    BrokenNode,
    Graph,
    Node,
    RoutedNode,
    SourceNode,
    StepNode,
    TargetNode,
    step_mistake,
)
from refold.plugins.validation import validate

_MOST_INCLUDED_STEPS = 200  # a few files that each include the next twice stand for very many


def assemble(
    document: Document, name: str, folder: Path, profile: Profile, overrides: Mapping[str, Any]
) -> Graph:
    mistakes = Mistakes()
    graph = Graph(name, folder, profile, mistakes=mistakes)
    if (file := mistakes.validate_known(PipelineFile, document.data)) is not None:
        with mistakes.under():
            graph.parameters = resolve_parameters(file.parameters, profile.parameters, overrides)
            _Assembly(graph, mistakes, StepScope(document, folder, graph.parameters)).add(file)
    return graph


class _Assembly:
    def __init__(self, graph: Graph, mistakes: Mistakes, scope: StepScope) -> None:
        self.scope = scope
        self.graph = graph
        self.mistakes = mistakes
        self.nodes: dict[str, Node] = {}
        self.flows: dict[str, tuple[Flow | None, Keys]] = {}

    def add(self, file: PipelineFile) -> None:
        with self.mistakes.under("rejects"):
            self.graph.rejects = self.graph.parameters.fill(file.rejects)
        if file.max_rejects is not None:
            with self.mistakes.under("max_rejects"):
                self._limit_rejects(file)
        if file.flows and (stray := sorted(file.model_fields_set & {"source", "steps", "to"})):
            key = "from" if stray[0] == "source" else stray[0]
            raise mistake(f"with `flows`, `{key}` belongs inside a flow", key, text=key)
        for name, settings in file.flows.items():
            self.flows[name] = (self.mistakes.validate_known(Flow, settings, "flows", name), ("flows", name))
        self.flows = self.flows or {MAIN_FLOW: (file, ())}
        for name, (flow, _) in self.flows.items():
            self.graph.ends[name] = f"{name}.{len(flow.steps) if flow and flow.steps else 'from'}"
        for name, (flow, at) in self.flows.items():
            self._add_flow(name, flow, at)
        self._route()
        self._sort()

    def _limit_rejects(self, file: PipelineFile) -> None:
        if file.rejects is None:
            raise mistake(
                "without `rejects`, the first bad record fails the run", hint="name a `rejects` file"
            )
        try:
            self.graph.max_rejects = reject_limit(self.graph.parameters.fill(file.max_rejects))
        except ValueError as error:
            raise mistake(str(error)) from None

    def _add_flow(self, name: str, flow: Flow | None, at: Keys) -> None:
        last = self._put(BrokenNode(f"{name}.from", name, "from", (*at, "from")))
        if flow is None:
            return
        if flow.source is not None:
            with self.mistakes.under(*last.at):
                self._put(self._source(last, flow.source))
        last = self._add_steps(flow.steps, last, name, at, self.scope)
        targets = flow.to if isinstance(flow.to, list) else [] if flow.to is None else [flow.to]
        for index, settings in enumerate(targets):
            keys = (*at, "to", index) if isinstance(flow.to, list) else (*at, "to")
            node_id = f"{name}.to.{index + 1}" if index else f"{name}.to"
            self._put(BrokenNode(node_id, name, "to", keys, [last.id]))
            with self.mistakes.under(*keys):
                target = validate(Target, self.graph.parameters.fill(settings))
                label = without_secrets(target.path or "") or f"stream {target.stream}"
                self._put(TargetNode(node_id, name, label, keys, [last.id], target=target))

    def _add_steps(self, steps: list[Any], last: Node, prefix: str, at: Keys, scope: StepScope) -> Node:
        for index, settings in enumerate(steps):
            keys = (*at, "steps", index)
            place = BrokenNode(f"{prefix}.{index + 1}", last.flow, f"step {index + 1}", keys, [last.id])
            last = self._put(place)
            if scope.outer:
                self.graph.included[place.id] = scope
            with self._noting(scope, *keys):
                node = self._step(place, settings, scope)
                self._put(self._include(node, scope) if node.kind == INCLUDE else node)
        return last

    @contextmanager
    def _noting(self, scope: StepScope, *keys: str | int) -> Iterator[None]:
        """Like `Mistakes.under`, for keys that may lead into an included file."""
        with (own := Mistakes()).under(*keys):
            yield
        self.mistakes += map(scope.placed, own)

    def _include(self, node: StepNode, outer: StepScope) -> Node:
        """Puts the file's steps before `node`, which gives what the last of them gives."""
        include, broken = cast(Include, node.processor), self.nodes[node.id]
        if len(self.graph.included) > _MOST_INCLUDED_STEPS:
            raise mistake(f"the pipeline includes more than {_MOST_INCLUDED_STEPS} steps", INCLUDE)
        scope = StepScope(Document(None), outer.folder, Parameters(), {}, outer, (*node.at, INCLUDE))
        try:
            file = None
            scope = replace(scope, document=outer.read(include), folder=(outer.folder / include.path).parent)
            with self._noting(scope, *scope.at):
                file = steps_file(scope.document)
            if file is None:
                return broken
            of_the_run = [*context.NAMES, *outer.parameters.per_file]
            parameters, aliases = outer.given(include, file.parameters, of_the_run)
        except PipelineError as error:
            for found in map(node.place, error.mistakes):  # only a mistake in the file's YAML has a place
                self.mistakes.append((scope if found.place else outer).placed(found))
            return broken
        scope = replace(scope, parameters=parameters, aliases=aliases)
        before = Node(node.inputs[0], node.flow, "", ())
        last = self._add_steps(file.steps, before, node.id, scope.at, scope)
        label = f"include {file.name or include.path}" if node.label == INCLUDE else node.label
        return replace(node, label=label, inputs=[last.id])

    def _put(self, node: Node) -> Node:
        self.nodes[node.id] = node
        return node

    def _source(self, place: Node, settings: Any) -> Node:
        parameters = self.graph.parameters
        if isinstance(settings, Mapping) and "inline" in settings:
            source = validate(SourceKeys, settings)  # its records are data, with nothing to fill in
        else:
            source = validate(SourceKeys, parameters.fill(settings, keep=parameters.per_file))
        if source.flow is not None:
            if stray := sorted(settings.keys() - {"flow"}):
                raise mistake("a flow is read as it is", stray[0], text=stray[0])
            return Node(
                place.id, place.flow, f"flow {source.flow}", place.at, [self._end_of(source.flow, "flow")]
            )
        paths = map(without_secrets, source.path or ())
        label = ", ".join(paths) or (f"stream {source.stream}" if source.stream else "inline")
        for other in self.nodes.values():
            if source.inline is None and isinstance(other, SourceNode) and other.source == source:
                return Node(place.id, place.flow, label, place.at, [other.id])  # so it is read once
        return SourceNode(place.id, place.flow, label, place.at, source=source)

    def _end_of(self, flow: str, *at: str) -> str:
        if flow not in self.flows:
            raise mistake(f"unknown flow {flow!r}", *at, hint=did_you_mean(flow, self.flows), text=flow)
        return self.graph.ends[flow]

    def _step(self, place: BrokenNode, settings: Any, scope: StepScope) -> StepNode:
        kind = _kind_of_step(settings)
        try:
            model = step_model(kind)
        except PipelineError as error:
            hint = error.mistakes[0].hint and step_suggestion(kind)
            raise PipelineError([replace(error.mistakes[0], at=(kind,), text=kind, hint=hint)]) from None
        label = str(settings.get("name") or kind)
        self._put(replace(place, label=label, keeps_schema=model.keeps_schema))
        value = settings[kind]
        is_short_form = model.is_short_form(value)
        try:
            processor = validate(model, value if kind == INCLUDE else scope.parameters.fill(value))
        except PipelineError as error:
            raise PipelineError(
                step_mistake(m, (kind,), model, is_short_form)
                for m in with_example(error.mistakes, model.example)
            ) from None
        inputs = [*place.inputs, *(self._end_of(flow, kind) for flow in processor.other_flows())]
        return StepNode(
            place.id,
            place.flow,
            label,
            place.at,
            inputs,
            kind=kind,
            processor=processor,
            is_short_form=is_short_form,
        )

    def _route(self) -> None:
        """Starts each flow that has no `from` at the step that sends it records."""
        waiting = {name for name, (flow, _) in self.flows.items() if flow and flow.source is None}
        for step in list(self.nodes.values()):
            if isinstance(step, StepNode) and (name := step.processor.routed_flow()) is not None:
                with self._noting(self.graph.included.get(step.id, self.scope), *step.at):
                    self._end_of(name)
                    if name not in waiting:
                        hint = "a flow that is sent records has no `from`, and one sender"
                        raise mistake(f"the flow {name!r} already has a source", hint=hint)
                    waiting.remove(name)
                    at = self.flows[name][1]
                    self._put(RoutedNode(f"{name}.from", name, f"left out by {step.label}", at, [step.id]))
        for name in sorted(waiting):
            self.mistakes.append(
                Mistake("`from` is missing", (*self.flows[name][1], "from"), is_missing=True)
            )

    def _sort(self) -> None:
        try:
            TopologicalSorter({node.id: node.inputs for node in self.nodes.values()}).prepare()
        except CycleError as error:
            circle = [self.nodes[node_id] for node_id in error.args[1]]
            flows = list(dict.fromkeys(node.flow for node in circle))
            raise mistake(
                f"the flows form a cycle: {' -> '.join([*flows, flows[0]])}", *circle[0].at
            ) from None
        # Depth first, which keeps the order of the file wherever the inputs allow it.
        pending = list(reversed(self.nodes.values()))
        while pending:
            missing = [self.nodes[name] for name in pending[-1].inputs if name not in self.graph.nodes]
            if missing:
                pending += reversed(missing)
            else:
                self.graph.nodes.setdefault(pending[-1].id, pending.pop())


def _kind_of_step(settings: Any) -> str:
    if not isinstance(settings, Mapping):
        raise mistake("a step is a mapping, such as `- filter: .price > 10`")
    kinds = [str(key) for key in settings if key != "name"]
    if not kinds:
        raise mistake("this step has no processor", hint="`refold plugins` lists them")
    if len(kinds) > 1:
        hint = f"indent it further if it belongs to `{kinds[0]}`, or start a new step with `- `"
        raise mistake("a step has one processor", kinds[1], hint=hint, text=kinds[1])
    return kinds[0]
