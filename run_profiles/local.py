"""The local engine: threads in this process."""

import itertools
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from pydantic import ByteSize, Field

from refold.base.threads import in_order, usable_cores
from refold.execution.outcome import Outcome, outcomes_of
from refold.execution.run import Run
from refold.execution.stage import Stage, blamed_on
from refold.plugins.engine import Engine
from refold.plugins.processor import WholeStep, Workspace
from refold.relational.spool import RecordSpool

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
            execution = _Execution(run, self.threads or usable_cores(_MOST_DEFAULT_THREADS))
            if execution.whole_steps:
                folder = tempfile.TemporaryDirectory(prefix="refold-", dir=self.spill_folder)
                execution.make_spools(self.memory, Path(cleanup.enter_context(folder)))
            for stage in run.work.stages():
                execution.run_stage(stage)


class _Execution:
    def __init__(self, run: Run, threads: int) -> None:
        self.run = run
        self.plan = run.work.plan
        self.threads = threads
        self.whole_steps = {
            name: step for name, step in self.plan.steps.items() if isinstance(step, WholeStep)
        }
        self.spools: dict[str, list[RecordSpool]] = {}
        self.chunk_numbers = itertools.count()

    def make_spools(self, memory: int, folder: Path) -> None:
        self.workspace = Workspace(memory, self.threads, folder)
        # All of them may be full at once, and together they get half of the memory at most.
        share = memory // max(4, 2 * sum(len(step.prepare) for step in self.whole_steps.values()))
        for name, step in self.whole_steps.items():
            held = min(share, step.held or share)
            self.spools[name] = [RecordSpool(prepare.schema, held, folder) for prepare in step.prepare]

    def run_stage(self, stage: Stage) -> None:
        is_source = stage.head in self.plan.sources
        tasks = self._read_tasks(stage) if is_source else self._whole_step_tasks(stage)
        # Only a schema that is final lets the rest of the input go unread.
        may_stop = is_source and self.plan.sources[stage.head].inferred.final
        with closing(outcomes_of(tasks, partial(in_order, threads=self.threads))) as outcomes:
            for outcome in outcomes:
                self.run.accept(outcome)
                for (name, side), records in outcome.prepared.items():
                    if not self._is_full(name, side):
                        self.spools[name][side].append(records)
                if may_stop and outcome.prepared and self.run.work.wants_no_more(stage.head, self._is_full):
                    break
        for spool in self.spools.get(stage.head, ()):
            spool.discard()

    def _read_tasks(self, stage: Stage) -> Iterator[Callable[[], Outcome]]:
        splits = self.plan.sources[stage.head].reader.splits(self.plan.needs[stage.head])
        return (partial(stage.read, load) for load in stage.loads(splits, self.chunk_numbers))

    def _whole_step_tasks(self, stage: Stage) -> Iterator[Callable[[], Outcome]]:
        for spool in self.spools[stage.head]:
            spool.close()
        seconds, started = 0.0, time.perf_counter()
        with blamed_on(self.plan.graph.nodes[stage.head]):
            for records in self.whole_steps[stage.head].run(self.spools[stage.head], self.workspace):
                seconds += time.perf_counter() - started
                yield partial(stage.process, records)
                started = time.perf_counter()
        spent = Outcome()
        spent.counts[stage.head].seconds = seconds + time.perf_counter() - started
        yield lambda: spent

    def _is_full(self, name: str, side: int) -> bool:
        enough = self.whole_steps[name].enough
        return enough is not None and self.spools[name][side].rows >= enough
