"""Brings a whole step's rows together, in as many partitions as its `division` and its input allow."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from operator import index, itemgetter

import numpy as np
import pyarrow as pa
from msgspec import Struct
from msgspec.structs import replace
from pyspark import RDD

from refold.errors import RunError
from refold.plugins.processor import WholeStep
from refold.relational.batches import Numbers

from ..local import Inlet
from .failures import marking_failures
from .jobs import Jobs
from .parcels import ROW_BITS, Parcel, hash_buckets, range_bounds, range_buckets, sort_keys
from .tasks import BucketResult, Item, Tasks

_MOST_BUCKETS = 2000
_SAMPLES_PER_BUCKET = 100


class Feed(Struct, frozen=True):
    """One input of a whole step."""

    items: RDD  # of a stage that has run
    rows: list[int]  # that each of its tasks gave
    nbytes: int


def whole_step_items(step: WholeStep, feeds: Sequence[Feed], tasks: Tasks, size: int, jobs: Jobs) -> RDD:
    """The items of the step's stage, in partitions that follow the local engine's order."""
    parcels, rows = _parcels(tasks.head, feeds), sum(sum(feed.rows) for feed in feeds)
    count = min(math.ceil(sum(feed.nbytes for feed in feeds) / size), rows, _MOST_BUCKETS)
    if step.division == "none" or count <= 1:
        parcels = _shuffled(parcels.map(lambda parcel: (0, parcel)), 1)
    elif step.division == "range":
        parcels = _by_range(parcels, step.keys, step.descending, rows, count, jobs)
    elif step.division == "hash":
        return _by_hash(parcels, step.keys, count, tasks)
    return parcels.mapPartitions(tasks.run_whole)


def _parcels(head: str, feeds: Sequence[Feed]) -> RDD:
    """A partition for each task that fed the step, through all of its inputs."""
    sides, first_task = [], 0
    for side, feed in enumerate(feeds):
        sides.append(feed.items.mapPartitionsWithIndex(partial(_placed, (head, side), feed.rows, first_task)))
        first_task += len(feed.rows)
    return sides[0] if len(sides) == 1 else sides[0].context.union(sides)


def _by_range(
    parcels: RDD, names: Sequence[str], descending: Sequence[bool], rows: int, count: int, jobs: Jobs
) -> RDD:
    stride = max(1, rows // (count * _SAMPLES_PER_BUCKET))
    samples = jobs.results(parcels, partial(_sampled, names, stride))
    bounds = range_bounds(pa.concat_tables(chain.from_iterable(samples)), descending, count)
    return _divided(parcels, lambda some: range_buckets(sort_keys(some, names), bounds, descending), count)


def _by_hash(parcels: RDD, names: Sequence[str], count: int, tasks: Tasks) -> RDD:
    """One shuffle brings equal keys together, and a second puts the results back in the input's order."""
    buckets = _divided(parcels, partial(hash_buckets, names=names, count=count), count)
    task_count = parcels.getNumPartitions()
    ranges = min(count, task_count)
    results = buckets.mapPartitions(tasks.run_bucket).flatMap(partial(_sent_back, task_count, ranges))
    return _shuffled(results, ranges).mapPartitions(tasks.merge_buckets)


def _placed(
    inlet: Inlet, rows: list[int], first_task: int, task: int, items: Iterable[Item]
) -> Iterator[Parcel]:
    found = 0
    for key, parcel in items:
        if key == inlet and isinstance(parcel, Parcel):
            found += len(parcel.places)
            yield replace(parcel, places=parcel.places + ((first_task + task) << ROW_BITS))
    with marking_failures():
        if found != rows[task]:  # Spark has run the task again, since it lost the first result
            raise RunError(
                "an input changed while it was being read, or a step gives other records each time"
            )


def _sampled(names: Sequence[str], stride: int, parcels: Iterable[Parcel]) -> Iterator[pa.Table]:
    for parcel in parcels:
        if len(rows := np.flatnonzero(parcel.places % (1 << ROW_BITS) % stride == 0)):
            yield sort_keys(parcel.rows.take(rows), names)


def _divided(parcels: RDD, buckets_of: Callable[[pa.StructArray], Numbers], count: int) -> RDD:
    return _shuffled(parcels.flatMap(lambda parcel: parcel.divided(buckets_of(parcel.rows), count)), count)


def _sent_back(task_count: int, count: int, result: BucketResult) -> Iterable[tuple[int, BucketResult]]:
    """Each partition gets the rows that came from some consecutive tasks, and the first gets all else."""
    if not isinstance(result, Parcel):
        return [(0, result)]
    return result.divided((result.places >> ROW_BITS) * count // task_count, count)


def _shuffled(numbered: RDD, count: int) -> RDD:
    return numbered.partitionBy(count, index).map(itemgetter(1))
