"""Runs a plan to its end: stages the outputs, starts again if a sample misled, and commits."""

import time
from collections.abc import Callable, Collection, Sequence
from typing import Protocol, TypeVar

import pyarrow as pa
from msgspec import Struct
from msgspec.structs import replace

from avpath.types import root_field, walk
from refold.commit.conflicts import check_destinations
from refold.commit.transaction import Transaction
from refold.errors import Keys, PipelineError, RunError
from refold.execution.bad_records import BadRecord
from refold.execution.reject_limit import check_count, check_share
from refold.execution.rejects_file import as_lines, rejects_destination
from refold.execution.report import Report, report_of
from refold.execution.run import Progress, Run
from refold.execution.stage import Work
from refold.files.permissions import OWNER, shared_permissions
from refold.files.source import files_among
from refold.planning.plan import Plan
from refold.planning.pushdown import narrowed
from refold.planning.sources import plugin_places, plugin_sources
from refold.plugins.format import SchemaMisfitError
from refold.plugins.processor import Records
from refold.plugins.sink import Destination
from refold.plugins.source import FAST_LANE_BYTES, Input

Result = TypeVar("Result")

# A record takes room for every field of its schema, so few bytes of a wide, sparse input are much work.
_FIELDS_OF_A_DENSE_RECORD = 100


def verified(plan: Plan) -> Plan:
    """The plan, if it has no mistake and its destinations would take its records as they stand now."""
    plan = without_mistakes(plan)
    if plan.is_final:
        Transaction(plan.inputs).look_ahead(list(plan.destinations.values()))
    return plan


def without_mistakes(plan: Plan) -> Plan:
    """The plan, if it has no mistake. A sample cannot show that a path is wrong, so a full scan decides."""
    if plan.binding_mistakes or plan.spreads:
        from refold.planning.mending import mended

        plan = mended(plan.scanned())
    if plan.mistakes:
        raise PipelineError(plan.mistakes)
    check_places(plan, plan.inputs)
    return plan


def check_places(plan: Plan, inputs: Sequence[Input]) -> None:
    """Raises `PipelineError` if two outputs collide, or one is an input. Compares names only."""
    destinations: dict[Keys, Destination] = {
        plan.graph.nodes[node_id].at: place for node_id, place in plan.destinations.items()
    }
    if rejects := rejects_destination(plan.graph):
        destinations[("rejects",)] = rejects
    try:
        check_destinations(list(destinations.values()), inputs, list(plugin_places(plan.graph)))
    except PipelineError as error:
        keys = list(destinations)
        raise PipelineError(replace(found, at=keys[int(found.at[0])]) for found in error.mistakes) from None


class Watcher(Protocol):
    """Sees the records that go to each output."""

    def start(self, plan: Plan) -> None:
        """Called before each attempt."""

    def add(self, node_id: str, records: Records) -> None: ...


def write_outputs(
    plan: Plan,
    on_progress: Callable[[Progress], None] | None = None,
    watcher: Watcher | None = None,
    begin: Callable[[Sequence[Input]], Transaction] = Transaction,
    before_commit: Callable[[Transaction], None] | None = None,
    taps: Collection[str] = (),
) -> Report:
    """`before_commit` may add files that must commit with the outputs. `watcher` also sees the `taps`."""
    started = time.perf_counter()

    def attempt(plan: Plan) -> Report:
        with begin(plan.inputs) as transaction:
            try:
                transaction.look_ahead(list(plan.destinations.values()))
            except RunError:
                if plan.is_final:
                    raise
                raise SchemaMisfitError from None  # a sample's types prove nothing
            outputs = {node_id: transaction.open(place) for node_id, place in plan.destinations.items()}
            set_aside = _rejects_writer(plan, transaction)
            if watcher:
                watcher.start(plan)
            work = _work(plan, [*outputs, *taps] if watcher else (), set_aside is not None)

            def follow(progress: Progress) -> None:
                check_count(run)
                if on_progress:
                    on_progress(progress)

            run = Run(work, outputs, set_aside, watcher.add if watcher else None, follow)
            with plan.inputs_unchanged():
                run.execute()
            check_share(run)
            if before_commit:
                before_commit(transaction)
            committed = transaction.commit()
        rejects = str(committed[len(outputs)][0]) if set_aside else None
        return report_of(run, plan.destinations, transaction, rejects, time.perf_counter() - started)

    return _with_final_schema(plan, attempt)


class Collected(Struct, frozen=True):
    """The records at some nodes. `plan` has the schemas that they ended up with."""

    plan: Plan
    records: dict[str, list[Records]]
    bad_records: list[BadRecord]
    run: Run

    def table(self, node_id: str) -> pa.Table:
        return pa.Table.from_batches(
            [part.batch for part in self.records[node_id]], self.plan.schemas[node_id]
        )


def collect(plan: Plan, taps: Collection[str], keep_bad: bool = False, most: int | None = None) -> Collected:
    """Runs a plan that has no destinations, and keeps about `most` records of each node in `taps`."""

    def attempt(plan: Plan) -> Collected:
        records: dict[str, list[Records]] = {node_id: [] for node_id in taps}
        bad_records: list[BadRecord] = []

        def keep(node_id: str, tapped: Records) -> None:
            if most is None or run.counts[node_id].records < most:
                records[node_id].append(tapped)

        run = Run(_work(plan, taps, keep_bad), {}, bad_records.extend if keep_bad else None, keep)
        run.execute()
        return Collected(plan, records, bad_records, run)

    return _with_final_schema(plan, attempt)


def _with_final_schema(plan: Plan, attempt: Callable[[Plan], Result]) -> Result:
    plan = without_mistakes(plan)
    try:
        try:
            return attempt(plan)
        except SchemaMisfitError:
            pass
        return attempt(without_mistakes(plan.scanned()))
    except SchemaMisfitError as error:
        raise RunError("an input changed while it was being read") from error
    except OSError as error:
        raise RunError(str(error)) from error


def _work(plan: Plan, taps: Collection[str], keeps_rejects: bool) -> Work:
    plan, size = narrowed(plan, taps), 0
    for node_id, source in plan.sources.items():
        width = sum(1 for _ in walk(root_field(plan.schemas[node_id]))) // _FIELDS_OF_A_DENSE_RECORD
        size += max(width, 1) * source.reader.work_size
    return Work(plan, taps, size >= FAST_LANE_BYTES, keeps_rejects)


def _rejects_writer(plan: Plan, transaction: Transaction) -> Callable[[Sequence[BadRecord]], None] | None:
    if (destination := rejects_destination(plan.graph)) is None:
        return None
    reads_table = any(plugin_sources(plan.graph))  # nothing tells who may read that
    permissions = OWNER if reads_table else shared_permissions(files_among(plan.inputs))
    output = transaction.open(destination, permissions)
    return lambda bad_records: output.write(destination.prepare(as_lines(bad_records), False))
