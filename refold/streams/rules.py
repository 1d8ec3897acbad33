"""What a pipeline with a stream may do."""

from collections.abc import Iterator
from contextlib import suppress

import pyarrow as pa

from refold.errors import Mistake, RefoldError
from refold.pipeline.validation import Mistakes
from refold.planning.graph import Graph, SourceNode, StepNode, TargetNode
from refold.planning.plan import Plan
from refold.planning.sources import declared_schema_of
from refold.plugins.processor import WholeStep
from refold.streams.envelopes import carrier_mistakes, stream_ends

_HINTS = {
    "aggregate": "use `time_window`, which has the same `by` and `fields`",
    "expect": "a stream can be held to `that` and `not_null`, but not to `unique` or `rows`",
}


def read_streams(graph: Graph) -> dict[str, str]:
    """The stream of each source that has one, by node id."""
    return {node.id: stream for node, _, stream in stream_ends(graph) if isinstance(node, SourceNode)}


def written_streams(graph: Graph) -> dict[str, str]:
    return {node.id: stream for node, _, stream in stream_ends(graph) if isinstance(node, TargetNode)}


def declared_streams(graph: Graph) -> Iterator[tuple[str, str, pa.Schema]]:
    """The node id, stream and schema of each stream source. A wrong schema is for the plan to report."""
    for node, end, stream in stream_ends(graph):
        with suppress(RefoldError):
            if isinstance(node, SourceNode) and (schema := declared_schema_of(end, graph)):
                yield node.id, stream, schema


def live_nodes(graph: Graph) -> set[str]:
    """The nodes that a stream's records reach."""
    live = set(read_streams(graph))
    for node in graph.nodes.values():
        if not live.isdisjoint(node.inputs):
            live.add(node.id)
    return live


def streaming_mistakes(plan: Plan) -> list[Mistake]:
    graph = plan.graph
    live = live_nodes(graph)
    if not live and not written_streams(graph):
        return []
    mistakes = Mistakes()
    if any(end.options for _, end, _ in stream_ends(graph)):
        mistakes += carrier_mistakes(plan)
    if graph.max_rejects is not None:
        mistakes.append(Mistake("a stream has no end, so its bad records have no limit", ("max_rejects",)))
    for node in graph.nodes.values():
        if isinstance(node, TargetNode):
            mistakes += _target_mistakes(node, graph, live)
        elif isinstance(node, StepNode) and node.id in live:
            step = plan.steps.get(node.id)
            if isinstance(step, WholeStep) and (found := _step_mistake(node, step, live)):
                mistakes.append(found)
    return mistakes


def _step_mistake(node: StepNode, step: WholeStep, live: set[str]) -> Mistake | None:
    from refold.streams.windows import WindowStep

    at = (*node.at, node.kind)
    if isinstance(step, WindowStep) or (step.division == "any" and live.issuperset(node.inputs)):
        return None
    if step.division == "any":
        return Mistake(f"`{node.kind}` cannot mix a stream with a flow that ends", at, text=node.kind)
    if node.kind != "join":
        message = f"`{node.kind}` needs all the records, and a stream has no end"
        return Mistake(message, at, _HINTS.get(node.kind), node.kind)
    if node.inputs[1] in live:
        hint = "put the join in the stream's flow, `with` a flow that reads files"
        return Mistake("the other flow of a join cannot be a stream", (*at, "with"), hint)
    if (how := node.processor.model_dump()["how"]) in ("right", "full"):
        hint = "a stream can have an inner, left, semi or anti join"
        return Mistake(f"a {how} join needs all the records, and a stream has no end", (*at, "how"), hint)
    return None


def _target_mistakes(node: TargetNode, graph: Graph, live: set[str]) -> Iterator[Mistake]:
    target = node.target
    if node.id not in live and not graph.mistakes:
        hint = "a pipeline with a stream writes only what comes from a stream; move this flow to another one"
        yield Mistake("no stream leads to this destination", node.at, hint)
    if target.stream is None:
        if target.given_mode == "merge":
            return
        for key, allowed in (("mode", "append"), ("single_file", "false")):
            if str(target.options.get(key) or allowed).lower() != allowed:
                hint = (
                    f"leave `{key}` out: a stream only appends or merges, as it never has all of its records"
                )
                yield Mistake("a stream is written to one new file after another", (*node.at, key), hint)
        return
    for key in sorted(target.model_fields_set & {"format", "roll_every"}):
        yield Mistake(f"`{key}` does not apply to a stream", (*node.at, key), text=key)
    feeding = graph.upstream([node.id])
    if any(stream == target.stream and source in feeding for source, stream in read_streams(graph).items()):
        yield Mistake(
            "these records would go round for ever: they come from this stream", (*node.at, "stream")
        )
