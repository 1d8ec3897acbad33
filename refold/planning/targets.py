"""Puts a destination's own steps before it, and binds its sink to the schema that reaches it."""

import re
from collections.abc import Iterator

import pyarrow as pa
from msgspec.structs import replace

from avpath.arrow import holdings
from avpath.arrow.wording import dotted
from avpath.types import describe, is_union, walk
from refold.commit.siblings import Siblings
from refold.errors import Mistake, PipelineError, RunError, mistake
from refold.files.formats import format_options
from refold.files.sink import FileSink
from refold.pipeline.model import Target
from refold.pipeline.validation import Mistakes
from refold.planning.endpoints import context_of, plugin_for
from refold.planning.graph import Graph, Node, StepNode, TargetNode
from refold.planning.merges import check_merge_keys, merging
from refold.planning.sources import declared_schema_of, is_registered, key_schema_of, locate_in
from refold.plugins.processor import Processor
from refold.plugins.sink import Destination, Sink
from refold.plugins.validation import key_names

_MESSAGE = "message"  # the one step that stands for several keys


class ExitNode(StepNode, frozen=True, kw_only=True):
    """A step that stands for a key of a destination."""

    def place(self, found: Mistake) -> Mistake:
        return found.under(*self.at) if self.kind == _MESSAGE else StepNode.place(self, found)

    def does(self, other: StepNode) -> bool:
        return (self.inputs, self.processor) == (other.inputs, other.processor)


def exit_steps(target: Target, graph: Graph) -> Iterator[tuple[str, Processor]]:
    """The steps that a destination's keys put between its flow and its sink, each after its key."""
    try:
        declared = declared_schema_of(target, graph)
    except RunError as error:
        if is_registered(target.declared):  # the registry may be back soon, and a stream waits for it
            raise
        raise mistake(str(error), "schema") from error
    if target.stream and target.options:
        from refold.planning.messages import AsMessages, StreamTarget

        options = format_options(StreamTarget, target.options, key_names(Target))
        key = key_schema_of(target, graph)
        yield _MESSAGE, AsMessages(options=options, declared=declared, declared_key=key)
    elif declared is not None:
        from refold.planning.agreed import Agreed

        yield "schema", Agreed(declared=declared, fills_nulls=target.stream is not None)
    if target.normalize and not graph.is_live:
        from refold.planning.normalizing import key_steps

        yield from (("normalize", step) for step in key_steps(target.normalize, target.given_mode))


def with_exit_steps(graph: Graph, mistakes: Mistakes) -> Graph:
    """Destinations share the steps that they have in common, so that a record is rejected there but once."""
    nodes: dict[str, Node] = {}
    for node in graph.nodes.values():
        if isinstance(node, TargetNode) and not isinstance(nodes[node.inputs[0]], ExitNode):
            with mistakes.under(*node.at):
                for index, (key, processor) in enumerate(list(exit_steps(node.target, graph))):
                    is_second = f"{node.id}.{key}" in nodes
                    new = ExitNode(
                        f"{node.id}.{key}.{index + 1}" if is_second else f"{node.id}.{key}",
                        node.flow,
                        key,
                        node.at,
                        node.inputs,
                        kind=key,
                        processor=processor,
                    )
                    same = (old for old in nodes.values() if isinstance(old, ExitNode) and old.does(new))
                    step = next(same, new)
                    nodes[step.id], node = step, replace(node, inputs=[step.id])
        nodes[node.id] = node
    return replace(graph, nodes=nodes, mistakes=mistakes)


def sink_of(target: Target, graph: Graph) -> Sink:
    if is_live := graph.is_live:
        target = target.model_copy(update={"mode": target.given_mode or "append"})
    path = target.path or ""
    sink: Sink = plugin_for("sinks", target, path, graph) or FileSink.of(
        locate_in(graph, path, "path"), target.format, target.options, key_names(Target), is_live
    )
    if sink.mode is not None and sink.mode not in sink.modes:
        hint = f"it takes {', '.join(sink.modes)}"
        raise mistake(f"this destination has no mode {sink.mode!r}", "mode", hint=hint)
    check_merge_keys(sink)
    if target.normalize:
        from refold.planning.normalizing import check_sink

        check_sink(sink, target, is_live)
    return sink


def bind_target(
    target: Target,
    schema: pa.Schema | None,
    graph: Graph,
    marked: pa.Schema | None = None,
    answer: holdings.Answer = lambda _: holdings.TEXT,
) -> Destination | None:
    """With no `schema`, after a wrong step, only the options are checked."""
    sink = sink_of(target, graph)
    if schema is None:
        return None
    tables = None
    if target.normalize:
        from refold.planning.normalizing import tables_of

        with holdings.answered_by(answer):
            tables = tables_of(target.normalize, schema, marked or schema, graph)
    written = [table.schema for table in tables.tables] if tables else [schema]
    if mistakes := [found for each in written for found in _type_mistakes(sink, each)]:
        raise PipelineError(mistakes)
    context, mode = context_of(graph), target.given_mode
    destination = Siblings(sink, context, tables, mode) if tables else sink.bind(context, schema)
    return merging(destination, sink, marked or schema, graph, answer) if sink.key else destination


def _type_mistakes(sink: Sink, schema: pa.Schema) -> Iterator[Mistake]:
    for column in schema if sink.types is not None else ():
        kinds = ("union" if is_union(field) else describe(field) for _, field in walk(column))
        if lacking := [kind for kind in kinds if re.split("[(<]", kind)[0] not in (sink.types or ())]:
            hint = f"cast it in an `update` step, or `drop` it; it takes {', '.join(sink.types or ())}"
            yield Mistake(f"this destination cannot hold the {lacking[0]} in {dotted(column.name)}", (), hint)
