"""A run of a pipeline that ends."""

import datetime as dt
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from refold.execution.job import write_outputs
from refold.execution.report import Report
from refold.execution.run import Progress
from refold.history.ledger import AlreadyTakenError
from refold.incremental import Increment, incremental_mistakes
from refold.planning.completeness import dead_ends, stream_mistakes
from refold.planning.graph import Graph

if TYPE_CHECKING:
    from refold.api import Pipeline
    from refold.profiling.outputs import OutputProfiler


def batch_graph(pipeline: "Pipeline", profile: str | None, parameters: Mapping[str, Any] | None) -> Graph:
    """The graph, with the mistakes that stop a run though not a preview."""
    graph, data = pipeline.graph(profile, parameters), pipeline.document.data
    graph.mistakes += [*dead_ends(graph), *stream_mistakes(graph), *incremental_mistakes(graph, data)]
    return graph


def run_batch(
    graph: Graph,
    as_of: dt.date,
    on_progress: Callable[[Progress], None] | None,
    profiler: "OutputProfiler | None" = None,
    note_inputs: Callable[[list[str]], None] = lambda _: None,
) -> Report:
    while True:
        increment = Increment(graph, as_of)
        note_inputs(list(map(str, increment.plan.files)))
        with suppress(AlreadyTakenError):
            return write_outputs(increment.plan, on_progress, profiler, increment.note_taken)
