"""The driver's side of a run: it cuts each stage into tasks, and takes in their reports in order."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from functools import partial
from itertools import pairwise

from msgspec.structs import replace
from pyspark import RDD, SparkContext, StorageLevel, cloudpickle

from refold.execution.outcome import POSITION_BITS, Outcome, UntracedError
from refold.execution.run import Run
from refold.plugins.processor import WholeStep
from refold.plugins.source import SourceSplit

from ..local import Inlet, has_read_enough
from .jobs import Jobs, check_executors
from .session import connected
from .settings import SparkSettings
from .shuffles import Feed, whole_step_items
from .tasks import Item, Reading, TaskReport, Tasks

_CHUNK_NUMBERS = 1 << (63 - POSITION_BITS)
_MOST_FILES_PER_TASK = 256
_TAPPED_SPLIT_BYTES = 16 << 20  # for records that come to the driver in their task's report
_BUCKETS_IN_MEMORY = 10  # a step copies its rows a few times, and an even bucket should not spill


def execute(engine: SparkSettings, run: Run) -> None:
    show_progress = partial(run.accept, Outcome())
    show_progress()  # Spark takes a while to start
    with connected(engine, run.work.plan.graph.name) as context, ExitStack() as cleanup:
        check_executors(context, engine.start_timeout, show_progress)
        driver = _Driver(engine, run, context, Jobs(context, show_progress), cleanup)
        for stage in run.work.stages():
            driver.run_stage(stage.head)


class _Driver:
    def __init__(
        self, engine: SparkSettings, run: Run, context: SparkContext, jobs: Jobs, cleanup: ExitStack
    ) -> None:
        self.engine = engine
        self.run = run
        self.plan = run.work.plan
        self.context = context
        self.jobs = jobs
        self.cleanup = cleanup
        self.pickled_work = context.broadcast(cloudpickle.dumps(run.work))
        cleanup.callback(self.pickled_work.destroy)
        self.shares = {name: start for name, output in run.outputs.items() if (start := output.shares())}
        gets_records = run.work.taps or len(self.shares) < len(run.outputs)
        self.split_size = min(engine.split_size, _TAPPED_SPLIT_BYTES) if gets_records else engine.split_size
        self.feeds: dict[Inlet, Feed] = {}
        self.free_chunk_number = 0

    def run_stage(self, head: str) -> None:
        tasks = Tasks(self.pickled_work, head, self.shares, self.engine.memory)
        step, readings, inlets = self.plan.steps.get(head), [], self._inlets_fed_by(head)
        if isinstance(step, WholeStep):
            feeds = [self.feeds.pop((head, side)) for side in range(len(step.prepare))]
            size = min(self.split_size, self.engine.memory // _BUCKETS_IN_MEMORY)
            items = whole_step_items(step, feeds, tasks, size, self.jobs)
        else:
            readings = self._readings(head, tasks)
            items = self._read(readings, tasks)
        if inlets:  # kept, so that the stage runs once however many steps it feeds
            self.cleanup.callback(items.persist(StorageLevel.DISK_ONLY).unpersist)
        reports = self._take_reports(head, items.setName(self.plan.graph.nodes[head].title))
        if len(reports) < len(readings):
            items = self._read(readings[: len(reports)], tasks)
        for inlet in inlets:
            rows = [report.rows[inlet] for report in reports]
            self.feeds[inlet] = Feed(items, rows, sum(report.nbytes[inlet] for report in reports))

    def _inlets_fed_by(self, head: str) -> list[Inlet]:
        return [
            (name, side)
            for name, step in self.plan.steps.items()
            if isinstance(step, WholeStep)
            for side, input_id in enumerate(self.plan.graph.nodes[name].inputs)
            if self.plan.stage_head(input_id) == head
        ]

    def _readings(self, head: str, tasks: Tasks) -> list[Reading]:
        splits = self.plan.sources[head].reader.splits(self.plan.needs[head], self.split_size)
        if self.run.work.numbers_records(head):
            splits = self._counted(list(splits), tasks)
        shares = list(_shares(splits, self.split_size))
        # Nobody knows yet how many chunks a task has, so the tasks take the free numbers in turns.
        return [
            Reading(splits, range(self.free_chunk_number + turn, _CHUNK_NUMBERS, len(shares)))
            for turn, splits in enumerate(shares)
        ]

    def _counted(self, splits: list[SourceSplit], tasks: Tasks) -> list[SourceSplit]:
        """Each with the number of records before it, for which all but an input's last are read twice."""
        followed = [
            at for at, pair in enumerate(pairwise(splits)) if pair[0].input_index == pair[1].input_index
        ]
        if followed:
            counts = self.context.parallelize([splits[at] for at in followed], len(followed))
            with closing(self.jobs.results(counts.mapPartitions(tasks.count), list)) as results:
                for at, (count,) in zip(followed, results, strict=True):
                    splits[at + 1] = replace(splits[at + 1], records_before=splits[at].records_before + count)
        return splits

    def _read(self, readings: list[Reading], tasks: Tasks) -> RDD:
        return self.context.parallelize(readings, len(readings)).mapPartitions(tasks.read)

    def _take_reports(self, head: str, items: RDD) -> list[TaskReport]:
        """Those of all the tasks, or of the first ones if a step such as `limit` wants no more."""
        reports, rows = [], Counter[Inlet]()
        with closing(self.jobs.results(items, _reports)) as results:
            for (report,) in results:
                self._take(report)
                reports.append(report)
                rows.update(report.rows)
                if has_read_enough(self.run.work, head, rows):
                    break
        return reports

    def _take(self, report: TaskReport) -> None:
        for outcome in report.outcomes:
            self.run.accept(outcome)
            for chunk in outcome.chunks:
                self.free_chunk_number = max(self.free_chunk_number, chunk.number + 1)
        if breach := report.breach:
            raise UntracedError(breach.message, breach.origin, breach.chunks)
        for name, staged in report.staged.items():
            self.run.outputs[name].adopt(staged)
        report.outcomes.clear()
        report.staged.clear()


def _shares(splits: Iterable[SourceSplit], size: int) -> Iterator[list[SourceSplit]]:
    """The splits of each task, in order. Small files share a task."""
    share: list[SourceSplit] = []
    held = 0
    for split in splits:
        if share and (held + split.size > size or len(share) == _MOST_FILES_PER_TASK):
            yield share
            share, held = [], 0
        share.append(split)
        held += split.size
    yield share


def _reports(items: Iterable[Item]) -> list[TaskReport]:
    return [value for _, value in items if isinstance(value, TaskReport)]
