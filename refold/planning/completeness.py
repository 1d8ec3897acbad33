"""Mistakes that stop a run, though a preview can do with them."""

from refold.errors import Mistake
from refold.planning.graph import Graph, RoutedNode, SourceNode, StepNode, TargetNode


def dead_ends(graph: Graph) -> list[Mistake]:
    """Flows whose records would go nowhere. One that ends in `expect` is there to be checked."""
    if graph.mistakes:  # a broken step may be the one that reads it
        return []
    consumers = graph.consumers()
    ends = (graph.nodes[end] for end in graph.ends.values())
    return [
        Mistake(
            f"`to` is missing: the records of {end.flow!r} go nowhere",
            end.at,
            "give the flow a `to`",
            is_missing=True,
        )
        for end in ends
        if all(isinstance(node, RoutedNode) for node, _ in consumers[end.id])
        and not (isinstance(end, StepNode) and end.kind == "expect")
    ]


def stream_mistakes(graph: Graph) -> list[Mistake]:
    return [
        Mistake("a pipeline with a stream does not end", (*node.at, "stream"), "start it with `refold serve`")
        for node in graph.nodes.values()
        if (isinstance(node, SourceNode) and node.source.stream)
        or (isinstance(node, TargetNode) and node.target.stream)
    ][:1]
