"""A pipeline as nodes: sources, steps and destinations, with their settings validated."""

import datetime as dt
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from avpath.errors import did_you_mean
from refold.errors import Keys, Mistake, mistake
from refold.pipeline.includes import StepScope
from refold.pipeline.model import MAIN_FLOW, Percentage, SourceKeys, Target
from refold.pipeline.parameters import Parameters
from refold.pipeline.profiles import Profile
from refold.plugins.processor import Processor


class Node(Struct, frozen=True):
    """A bare `Node` passes its input on, as the start of a flow that reads another flow does."""

    id: str  # `FLOW.from`, `FLOW.1` (a step), `FLOW.1.2` (one that it includes), `FLOW.to` or `FLOW.to.2`
    flow: str
    label: str
    at: Keys  # where it stands in the pipeline file
    inputs: Sequence[str] = ()

    @property
    def title(self) -> str:
        return self.label if self.flow == MAIN_FLOW else f"{self.flow}: {self.label}"


class BrokenNode(Node, frozen=True):
    """Its settings are wrong. With `keeps_schema`, the nodes after it can still be checked."""

    keeps_schema: bool = False


class SourceNode(Node, frozen=True, kw_only=True):
    source: SourceKeys


class StepNode(Node, frozen=True, kw_only=True):
    kind: str
    processor: Processor
    is_short_form: bool = False

    def place(self, found: Mistake) -> Mistake:
        return step_mistake(found, (*self.at, self.kind), type(self.processor), self.is_short_form)


class RoutedNode(Node, frozen=True):
    """The start of a flow that takes the records which its input, a step, leaves out."""


class TargetNode(Node, frozen=True, kw_only=True):
    target: Target


def step_mistake(found: Mistake, at: Keys, processor: type[Processor], is_short_form: bool) -> Mistake:
    """A processor's mistake under the keys that the file has, which in the short form lack the field."""
    implied = is_short_form and found.at[:1] == (processor.shorthand,)
    return replace(found, at=(*at, *found.at[implied:]))


class Graph(Struct):
    name: str
    folder: Path
    profile: Profile
    parameters: Parameters = field(default_factory=Parameters)
    rejects: str | None = None
    max_rejects: int | Percentage | None = None
    nodes: dict[str, Node] = {}  # every node comes after its inputs
    ends: dict[str, str] = {}  # the last node of each flow, before its destinations
    mistakes: list[Mistake] = []
    included: dict[str, StepScope] = {}  # for each step that is written in another file
    as_of: dt.date = field(default_factory=dt.date.today)
    started: dt.datetime = field(default_factory=lambda: dt.datetime.now(dt.UTC))

    def unwritten_settings(self) -> list[Any]:
        """What decides the records, though the nodes' own settings do not show it."""
        scopes = self.included.values()
        steps = (node.processor.model_dump() for node in self.nodes.values() if isinstance(node, StepNode))
        dated = [self.as_of] if any("$as_of" in str(settings) for settings in steps) else []
        return [*dated, *(scope.parameters.values for scope in scopes)]

    def consumers(self) -> Mapping[str, list[tuple[Node, int]]]:
        """For each node, the nodes that read it, and as which of their inputs."""
        found: dict[str, list[tuple[Node, int]]] = {node_id: [] for node_id in self.nodes}
        for node in self.nodes.values():
            for side, input_id in enumerate(node.inputs):
                found[input_id].append((node, side))
        return found

    @property
    def sources(self) -> list[SourceNode]:
        return [node for node in self.nodes.values() if isinstance(node, SourceNode)]

    @property
    def targets(self) -> list[TargetNode]:
        return [node for node in self.nodes.values() if isinstance(node, TargetNode)]

    @property
    def is_live(self) -> bool:
        return any(node.source.stream for node in self.sources)

    def incremental_sources(self) -> list[SourceNode]:
        return [node for node in self.sources if node.source.incremental]

    def upstream(self, node_ids: Iterable[str]) -> dict[str, Node]:
        """Those nodes and all that they read, in order."""
        wanted = set(node_ids)
        for node in reversed(self.nodes.values()):
            if node.id in wanted:
                wanted.update(node.inputs)
        return {node_id: node for node_id, node in self.nodes.items() if node_id in wanted}

    def ends_of(self, flow: str | None, step: int | str | None) -> tuple[str, str]:
        """The nodes before and after a step (its name, or its number from 1), or else a whole flow."""
        if flow is not None and flow not in self.ends:
            raise mistake(f"unknown flow {flow!r}", hint=did_you_mean(flow, self.ends))
        if step is None:
            flow = flow or next(reversed(self.ends))
            return f"{flow}.from", self.ends[flow]
        flows = [flow] if flow else self.ends
        nodes = [node for name in flows for node in self.nodes.values() if node.flow == name]
        own = (node for node in nodes if isinstance(node, StepNode) and node.id not in self.included)
        steps = list(enumerate(own, 1))
        for number, node in [*steps, *((node.id, node) for node in nodes if node.id in self.included)]:
            if str(step) in (str(number), node.label, node.id):
                before = node.inputs[0]
                while before in self.included and before.startswith(f"{node.id}."):
                    before = self.nodes[before].inputs[0]
                return before, node.id
        listed = ", ".join(f"{number} ({node.title})" for number, node in steps)
        raise mistake(f"there is no step {step}", hint=f"the steps are: {listed or 'none'}")
