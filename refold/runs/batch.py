"""A run of a pipeline that ends."""

import datetime as dt
import logging
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial, reduce
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from refold.commit.retrying import end_stopped_commits, forget, refuse_retry
from refold.commit.siblings import end_commits_beside
from refold.commit.transaction import Transaction
from refold.definition import Definition
from refold.errors import PipelineError
from refold.execution.job import without_mistakes, write_outputs
from refold.execution.rejects_file import rejects_destination
from refold.execution.report import Report
from refold.execution.run import Progress
from refold.planning.completeness import dead_ends, stream_mistakes
from refold.planning.graph import Graph
from refold.planning.plan import Plan
from refold.planning.targets import sink_of
from refold.plugins.sink import AlreadyCommittedError, Destination
from refold.runs.incremental import Increment, incremental_mistakes
from refold.runs.ledger import AlreadyTakenError
from refold.runs.retries import retry_key
from refold.storage.location import Location

if TYPE_CHECKING:
    from refold.runs.data_profile import OutputProfiler


def batch_graph(pipeline: Definition, profile: str | None, parameters: Mapping[str, Any] | None) -> Graph:
    """The graph, with the mistakes that stop a run though not a preview."""
    graph, data = pipeline.graph(profile, parameters), pipeline.document.data
    graph.mistakes += [*dead_ends(graph), *stream_mistakes(graph), *incremental_mistakes(graph, data)]
    return graph


@contextmanager
def run_batch(
    graph: Graph,
    document: Any,
    as_of: dt.date,
    on_progress: Callable[[Progress], None] | None,
    profiler: "OutputProfiler | None" = None,
    note_inputs: Callable[[list[str]], None] = lambda _: None,
    may_commit: Callable[[], None] = lambda: None,
) -> Iterator[Report]:
    """The run counts as stopped until the block ends, so a retry after a kill in there adds nothing.

    `may_commit` raises to stop the run.
    """
    reports, commits, warnings = [], _Commits(may_commit), dict[str, None]()
    commits.completed += map(str, _end_sibling_commits(graph))
    while True:
        increment = Increment(graph, document, as_of)
        note_inputs(list(map(str, increment.plan.inputs)))
        warnings.update(dict.fromkeys(increment.warnings))
        with suppress(AlreadyTakenError):
            reports.append(commits.write(increment, on_progress, profiler))
            if not increment.catches_up:
                break
    for warning in warnings:
        logging.getLogger("refold").warning("warning: %s", warning)
    report = reduce(_joined, reports)
    yield replace(report, completed=list(dict.fromkeys(commits.completed)))
    for key, places in commits.keys.items():
        forget(places, key)


def _end_sibling_commits(graph: Graph) -> list[Location]:
    sinks = []
    for node in graph.targets:
        if node.target.normalize and not graph.mistakes:
            with suppress(PipelineError):  # the plan reports it
                sinks.append(sink_of(node.target, graph))
    return end_commits_beside(sinks)


class _Commits:
    """Those of one run."""

    def __init__(self, may_commit: Callable[[], None]) -> None:
        self._may_commit = may_commit
        self.completed: list[str] = []
        self.keys: dict[str, list[Destination | None]] = {}  # with the outputs that may note each

    def write(
        self,
        increment: Increment,
        on_progress: Callable[[Progress], None] | None,
        profiler: "OutputProfiler | None",
    ) -> Report:
        plan = without_mistakes(increment.plan)
        key, places = retry_key(plan), [*plan.destinations.values(), rejects_destination(plan.graph)]
        self.completed += map(str, increment.completed)

        def before_commit(transaction: Transaction) -> None:
            self._may_commit()
            increment.note_taken(transaction)

        try:
            if key:  # the commit would find it out too, but only after all the work
                self.keys[key] = places
                self.completed += map(str, end_stopped_commits(places))
                refuse_retry(places, key)
            begin = partial(Transaction, key=key, table_keys=increment.table_keys())
            report = write_outputs(plan, on_progress, profiler, begin, before_commit)
        except AlreadyCommittedError as error:
            self.completed = self.completed or [str(error)]
            nothing = Plan(replace(plan.graph, nodes={}, rejects=None), {})
            return replace(write_outputs(nothing, None, profiler), is_retry=True)
        increment.end()
        self.completed += report.completed
        return report


def _joined(first: Report, second: Report) -> Report:
    counts = ("read", "written", "filtered", "rejected", "seconds")
    outputs = {output.id: output for output in first.outputs}
    for output in second.outputs:
        if earlier := outputs.get(output.id):
            files = list(dict.fromkeys(earlier.files + output.files))
            output = replace(
                output,
                records=earlier.records + output.records,
                files=files,
                tables=[*earlier.tables, *output.tables],
            )
        outputs[output.id] = output
    return replace(
        second,
        **{name: getattr(first, name) + getattr(second, name) for name in counts},
        inputs=list(dict.fromkeys(first.inputs + second.inputs)),
        outputs=list(outputs.values()),
        passed_over=dict(Counter(first.passed_over) + Counter(second.passed_over)),
        rejects=second.rejects or first.rejects,
        steps=second.steps or first.steps,
    )
