"""What runs on the executors. A task gives the parcels that it prepared for whole steps, then its report."""

import gc
import pickle
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import lru_cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import IO, Any

import numpy as np
import pyarrow as pa
from msgspec import Struct, field
from msgspec.structs import replace
from pyspark import Broadcast, SparkFiles

from avpath.arrow.columns import record_batch
from refold.errors import RunError
from refold.execution.outcome import ChunkRead, Outcome, UntracedError, outcomes_of
from refold.execution.stage import Stage, Work
from refold.plugins.processor import Records, WholeStep, Workspace
from refold.plugins.sink import Share
from refold.plugins.source import SourceSplit
from refold.relational.batches import Numbers, origins_of
from refold.relational.ordering import order_of
from refold.relational.sorting import sort
from refold.relational.spool import RecordSpool

from ..local import Inlet, has_read_enough, run_whole_step, spools_for, step_is_full, whole_step_tasks
from .failures import marking_failures
from .parcels import Parcel, in_order_of_places


class Reading(Struct, frozen=True):
    """One task's share of a source."""

    splits: list[SourceSplit]
    chunk_numbers: range


class Breach(Struct, frozen=True):
    """An `UntracedError` as a value: the driver can trace it only after the outcomes before it."""

    message: str
    origin: int
    chunks: Sequence[ChunkRead] = ()
    place: int = 0  # tells which of several buckets has the first


class TaskReport(Struct):
    outcomes: list[Outcome] = field(default_factory=list)  # without the records that were staged or prepared
    staged: dict[str, Any] = field(default_factory=dict)
    rows: Counter[Inlet] = field(default_factory=Counter)
    nbytes: Counter[Inlet] = field(default_factory=Counter)
    breach: Breach | None = None


Item = tuple[Inlet, Parcel] | tuple[None, TaskReport]
BucketResult = Parcel | Outcome | Breach


@lru_cache(maxsize=1)
def _stages(pickled_work: bytes) -> dict[str, Stage]:
    """Bound once in each Python worker, not once for each task."""
    work: Work = pickle.loads(pickled_work)
    if mistakes := work.plan.mistakes:
        raise RunError(f"on an executor: {mistakes[0]}")
    return {stage.head: stage for stage in work.stages()}


@lru_cache(maxsize=1)
def _freeze_imports(_module_count: int) -> None:
    """Spark collects garbage after every task, and what the imports made takes long to walk."""
    gc.collect()
    gc.freeze()


class Tasks(Struct, frozen=True):
    """The tasks of one stage. Each public method is a function for `mapPartitions`."""

    pickled_work: Broadcast
    head: str
    shares: Mapping[str, Callable[[Any], Share]]  # by output; the others' records go by the driver
    memory: int

    def read(self, readings: Iterable[Reading]) -> Iterator[Item]:
        with marking_failures():
            stage, (reading,) = self._stage, readings
            loads = stage.loads(reading.splits, iter(reading.chunk_numbers))
            yield from self._finish(outcomes_of(partial(stage.read, load) for load in loads))

    def count(self, splits: Iterable[SourceSplit]) -> Iterator[int]:
        with marking_failures():
            yield from map(self._stage.count, splits)

    def run_whole(self, parcels: Iterable[Parcel]) -> Iterator[Item]:
        """The step and the rest of its stage, where the partitions' results only need joining."""
        with self._workspace() as workspace:
            spools = self._spooled(parcels, workspace, lambda parcel: parcel.origins)
            spent = Outcome()
            yield from self._process(run_whole_step(self._stage, spools, workspace, spent), spent)

    def run_bucket(self, parcels: Iterable[Parcel]) -> Iterator[BucketResult]:
        """The step alone, for one bucket of keys, and last its time. Results keep their first row's place."""
        with self._workspace() as workspace, TemporaryFile(dir=workspace.folder) as file:
            index = _RowIndex(file)
            spools, spent = self._spooled(parcels, workspace, index.numbered), Outcome()
            try:
                for batch, numbers in (
                    run_whole_step(self._stage, spools, workspace, spent) if index.rows else ()
                ):
                    origins, places = index.look_up(numbers)
                    yield Parcel.of(0, Records(batch, origins), places)
            except UntracedError as error:
                (origin,), (place,) = index.look_up(np.array([error.origin]))
                yield Breach(str(error), int(origin), place=int(place))
            yield spent

    def merge_buckets(self, results: Iterable[BucketResult]) -> Iterator[Item]:
        """The rest of the stage, for a range of places out of every bucket's results."""
        spent, breaches = Outcome(), list[Breach]()

        def parcels() -> Iterator[Parcel]:
            for result in results:
                if isinstance(result, Parcel):
                    yield result
                elif isinstance(result, Breach):
                    breaches.append(result)
                else:
                    spent.counts[self.head].add(result.counts[self.head])
            if first := min(breaches, key=lambda breach: breach.place, default=None):
                raise UntracedError(first.message, first.origin)

        with self._workspace() as workspace:
            in_order = in_order_of_places(parcels(), workspace.folder)
            yield from self._process(_merged(in_order, self._step.schema, workspace), spent)

    @property
    def _stage(self) -> Stage:
        return _stages(self.pickled_work.value)[self.head]

    @property
    def _step(self) -> WholeStep:
        step = self._stage.plan.steps[self.head]
        assert isinstance(step, WholeStep)
        return step

    @contextmanager
    def _workspace(self) -> Iterator[Workspace]:
        # In the executor's own folder, which Spark removes even if the task is killed.
        with marking_failures(), TemporaryDirectory(dir=SparkFiles.getRootDirectory()) as folder:
            yield Workspace(self.memory, 1, Path(folder).absolute())

    def _spooled(
        self, parcels: Iterable[Parcel], workspace: Workspace, origins: Callable[[Parcel], Numbers]
    ) -> Sequence[RecordSpool]:
        (spools,) = spools_for([self._step], workspace)
        for parcel in in_order_of_places(parcels, workspace.folder):
            spool = spools[parcel.side]
            spool.append(Records(parcel.batch(spool.schema), origins(parcel)))
        return spools

    def _process(self, results: Iterator[Records], spent: Outcome) -> Iterator[Item]:
        return self._finish(outcomes_of(whole_step_tasks(self._stage, results, spent)))

    def _finish(self, outcomes: Iterable[Outcome]) -> Iterator[Item]:
        """Stages what is encoded and passes on what is prepared, in places that start at 0."""
        work, report = self._stage.work, TaskReport()
        started: dict[str, Share] = {}  # an output that gets no records gets no file
        with ExitStack() as cleanup:
            for outcome in _until_breach(outcomes, report):
                for name, start in self.shares.items():
                    if pieces := outcome.encoded.pop(name, None):
                        if name not in started:
                            started[name] = start(work.plan.destinations[name])
                            cleanup.callback(started[name].close)
                        started[name].write(pieces)
                report.outcomes.append(replace(outcome, prepared={}))
                for inlet, records in outcome.prepared.items():
                    if len(records.origins) and not step_is_full(work, report.rows, *inlet):
                        places = np.arange(len(records.origins)) + report.rows[inlet]
                        report.rows[inlet] += len(places)
                        report.nbytes[inlet] += records.batch.nbytes + places.nbytes
                        yield inlet, Parcel.of(inlet[1], records, places)
                fails_the_run = outcome.rejects and not work.keeps_rejects
                if fails_the_run or has_read_enough(work, self.head, report.rows):
                    break
            report.staged = {name: share.hand_over() for name, share in started.items()}
        yield None, report
        _freeze_imports(len(sys.modules))


def _until_breach(outcomes: Iterable[Outcome], report: TaskReport) -> Iterator[Outcome]:
    try:
        yield from outcomes
    except UntracedError as error:
        report.breach = Breach(str(error), error.origin, error.chunks)


class _RowIndex:
    """A step sees row numbers for origins. Each row's true origin and its place are kept here, on disk."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.rows = 0

    def numbered(self, parcel: Parcel) -> Numbers:
        self._file.write(np.column_stack([parcel.origins, parcel.places]).tobytes())
        self.rows += len(parcel.places)
        return np.arange(self.rows - len(parcel.places), self.rows)

    def look_up(self, numbers: Numbers) -> tuple[Numbers, Numbers]:
        self._file.flush()
        entries = np.memmap(self._file, np.int64, "r", shape=(self.rows, 2))
        return np.asarray(entries[numbers, 0]), np.asarray(entries[numbers, 1])


def _merged(parcels: Iterable[Parcel], schema: pa.Schema, workspace: Workspace) -> Iterator[Records]:
    """The rows in the order of their places. Those that share one keep the order that the step gave them."""
    carried = pa.schema([("rows", pa.struct(list(schema))), ("origins", pa.int64())])
    spool = RecordSpool(carried, workspace.memory // 4, workspace.folder)
    for parcel in parcels:
        spool.append(Records(pa.record_batch([parcel.rows, parcel.origins], carried), parcel.places))
    spool.close()
    for batch, _ in sort(spool, _by_place, workspace):
        yield Records(record_batch(schema, batch[0].flatten(), len(batch)), batch[1].to_numpy())


def _by_place(chunk: Sequence[Records]) -> Numbers:
    places = origins_of(chunk)
    return order_of(places, int(places.max()) + 1)
