"""What a mistake in a plan may have to do with: its node, the node's settings, and the sources before it."""

from collections.abc import Iterable

from refold.errors import Mistake
from refold.planning.graph import Graph, Node, StepNode, TargetNode


def node_of(found: Mistake, graph: Graph) -> Node | None:
    nodes = (node for node in graph.nodes.values() if node.at == found.at[: len(node.at)])
    return max(nodes, key=lambda node: len(node.at), default=None)


def sources_of(found: Mistake, graph: Graph, source_ids: Iterable[str]) -> list[str]:
    """Those of the sources whose records would reach the mistake."""
    node = node_of(found, graph)
    upstream = graph.upstream([node.id] if node else [])
    return [source_id for source_id in source_ids if source_id in upstream]


def settings_of(found: Mistake, graph: Graph) -> str:
    return text_of(node_of(found, graph))


def text_of(node: Node | None) -> str:
    """The keys and values that a step or destination was given, as one text."""
    if isinstance(node, StepNode):
        return _joined(node.processor.model_dump())
    return _joined(node.target.options) if isinstance(node, TargetNode) else ""


def _joined(settings: object) -> str:
    if isinstance(settings, dict):
        settings = list(settings.items())
    return " ".join(map(_joined, settings)) if isinstance(settings, list | tuple) else str(settings)
