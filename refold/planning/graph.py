"""A pipeline as nodes: sources, steps and destinations, with their settings validated."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from refold.errors import Keys, Mistake
from refold.pipeline.model import MAIN_FLOW, Source, Target
from refold.pipeline.parameters import Parameters
from refold.pipeline.profiles import Profile
from refold.plugins.processor import Processor


@dataclass(frozen=True)
class Node:
    """A bare `Node` passes its input on, as the start of a flow that reads another flow does."""

    id: str  # `FLOW.from`, `FLOW.1` for the first step, `FLOW.to` or `FLOW.to.2`
    flow: str
    label: str
    at: Keys  # where it stands in the pipeline file
    inputs: Sequence[str] = ()

    @property
    def title(self) -> str:
        return self.label if self.flow == MAIN_FLOW else f"{self.flow}: {self.label}"


@dataclass(frozen=True)
class BrokenNode(Node):
    """Its settings are wrong. With `keeps_schema`, the nodes after it can still be checked."""

    keeps_schema: bool = False


@dataclass(frozen=True, kw_only=True)
class SourceNode(Node):
    source: Source


@dataclass(frozen=True, kw_only=True)
class StepNode(Node):
    kind: str
    processor: Processor
    is_short_form: bool = False

    def place(self, mistake: Mistake) -> Mistake:
        return step_mistake(mistake, (*self.at, self.kind), type(self.processor), self.is_short_form)


@dataclass(frozen=True)
class RoutedNode(Node):
    """The start of a flow that takes the records which its input, a step, leaves out."""


@dataclass(frozen=True, kw_only=True)
class TargetNode(Node):
    target: Target


def step_mistake(mistake: Mistake, at: Keys, processor: type[Processor], is_short_form: bool) -> Mistake:
    """A processor's mistake under the keys that the file has, which in the short form lack the field."""
    implied = is_short_form and mistake.at[:1] == (processor.shorthand,)
    return replace(mistake, at=(*at, *mistake.at[implied:]))


@dataclass
class Graph:
    name: str
    folder: Path
    profile: Profile
    parameters: Parameters = field(default_factory=Parameters)
    rejects: str | None = None
    nodes: dict[str, Node] = field(default_factory=dict)  # every node comes after its inputs
    ends: dict[str, str] = field(default_factory=dict)  # the last node of each flow, before its destinations
    mistakes: list[Mistake] = field(default_factory=list)

    def consumers(self) -> Mapping[str, list[tuple[Node, int]]]:
        """For each node, the nodes that read it, and as which of their inputs."""
        found: dict[str, list[tuple[Node, int]]] = {node_id: [] for node_id in self.nodes}
        for node in self.nodes.values():
            for side, input_id in enumerate(node.inputs):
                found[input_id].append((node, side))
        return found

    def upstream(self, node_ids: Iterable[str]) -> dict[str, Node]:
        """Those nodes and all that they read, in order."""
        wanted = set(node_ids)
        for node in reversed(self.nodes.values()):
            if node.id in wanted:
                wanted.update(node.inputs)
        return {node_id: node for node_id, node in self.nodes.items() if node_id in wanted}
