"""The local engine: threads in this process. Spark's tasks run whole steps with its parts."""

import itertools
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import cast

from pydantic import ByteSize, Field

from refold.base.threads import in_order, usable_cores
from refold.execution.outcome import Outcome, outcomes_of
from refold.execution.run import Run
from refold.execution.stage import Stage, Work, blamed_on
from refold.plugins.engine import Engine
from refold.plugins.processor import Records, WholeStep, Workspace
from refold.relational.spool import RecordSpool

Inlet = tuple[str, int]  # a whole step's node id, and which of its inputs

_MOST_DEFAULT_THREADS = 16  # past this, the one thread that reads and the one that writes set the pace


class LocalEngine(Engine[Run]):
    """Runs on this machine's cores. Row steps take little memory whatever the input's size."""

    threads: int | None = Field(default=None, ge=1, description="By default one per core, up to 16.")
    memory: ByteSize = Field(
        default=ByteSize(2 * 10**9),
        ge=10**6,
        description="What joins, sorts and the like may hold before they spill, such as `4GB`.",
    )
    spill_folder: Path | None = Field(default=None, description="By default, the temporary folder.")

    def execute(self, run: Run) -> None:
        with ExitStack() as cleanup:
            folder = Path()
            if any(isinstance(step, WholeStep) for step in run.work.plan.steps.values()):
                spill = tempfile.TemporaryDirectory(prefix="refold-", dir=self.spill_folder)
                folder = Path(cleanup.enter_context(spill))
            _execute(run, Workspace(self.memory, self.threads or usable_cores(_MOST_DEFAULT_THREADS), folder))


def _execute(run: Run, workspace: Workspace) -> None:
    work, rows, chunk_numbers = run.work, Counter[Inlet](), itertools.count()
    steps = {name: step for name, step in work.plan.steps.items() if isinstance(step, WholeStep)}
    spools = dict(zip(steps, spools_for(list(steps.values()), workspace), strict=True))
    for stage in work.stages():
        if source := work.plan.sources.get(stage.head):
            loads = stage.loads(source.reader.splits(work.plan.needs[stage.head]), chunk_numbers)
            tasks: Iterator[Callable[[], Outcome]] = (partial(stage.read, load) for load in loads)
        else:
            spent = Outcome()
            tasks = whole_step_tasks(
                stage, run_whole_step(stage, spools[stage.head], workspace, spent), spent
            )
        with closing(outcomes_of(tasks, partial(in_order, threads=workspace.threads))) as outcomes:
            for outcome in outcomes:
                run.accept(outcome)
                for (name, side), records in outcome.prepared.items():
                    if not step_is_full(work, rows, name, side):
                        spools[name][side].append(records)
                        rows[name, side] += len(records.origins)
                if outcome.prepared and has_read_enough(work, stage.head, rows):
                    break
        for spool in spools.get(stage.head, ()):
            spool.discard()


def spools_for(steps: Sequence[WholeStep], workspace: Workspace) -> Iterator[list[RecordSpool]]:
    """All of them may be full at once, and together they get half of the memory at most."""
    share = workspace.memory // max(4, 2 * sum(len(step.prepare) for step in steps))
    for step in steps:
        yield [
            RecordSpool(each.schema, min(share, step.held or share), workspace.folder)
            for each in step.prepare
        ]


def run_whole_step(
    stage: Stage, spools: Sequence[RecordSpool], workspace: Workspace, spent: Outcome
) -> Iterator[Records]:
    """The results of the step at the stage's head. Its time is added to `spent`."""
    for spool in spools:
        spool.close()
    counts, started = spent.counts[stage.head], time.perf_counter()
    with blamed_on(stage.plan.graph.nodes[stage.head]):
        for records in cast(WholeStep, stage.plan.steps[stage.head]).run(spools, workspace):
            counts.seconds += time.perf_counter() - started
            yield records
            started = time.perf_counter()
    counts.seconds += time.perf_counter() - started


def whole_step_tasks(
    stage: Stage, results: Iterator[Records], spent: Outcome
) -> Iterator[Callable[[], Outcome]]:
    """The rest of the stage for each of the step's `results`, and last the time that they took."""
    yield from (partial(stage.process, records) for records in results)
    yield lambda: spent


def step_is_full(work: Work, rows: Counter[Inlet], name: str, side: int) -> bool:
    step = work.plan.steps[name]
    return isinstance(step, WholeStep) and step.enough is not None and rows[name, side] >= step.enough


def has_read_enough(work: Work, head: str, rows: Counter[Inlet]) -> bool:
    """Only a schema that is final lets the rest of the input go unread."""
    source = work.plan.sources.get(head)
    is_final = source is not None and source.inferred.final
    return is_final and work.wants_no_more(head, partial(step_is_full, work, rows))
