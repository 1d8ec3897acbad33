"""How many bad records a run may set aside before it is a failure, which keeps the old outputs."""

from refold.errors import RunError
from refold.execution.run import Run
from refold.pipeline.model import Percentage


def check_count(run: Run) -> None:
    """A count can be judged while the run goes on."""
    limit = run.work.plan.graph.max_rejects
    if isinstance(limit, int) and run.records_rejected > limit:
        raise _failure(run, f"more records were rejected than `max_rejects: {limit}` allows")


def check_share(run: Run) -> None:
    limit, rejected, read = run.work.plan.graph.max_rejects, run.records_rejected, run.records_read
    if limit is None and (title := _total_loss(run)):
        raise _failure(run, f"{title}: every record was rejected", "to allow that, set `max_rejects: 100%`")
    # An explode can make more bad records than were read.
    if isinstance(limit, Percentage) and min(rejected, read) * 100 > limit.percent * read:
        share = f"{rejected:,} of {read:,} records were rejected"
        raise _failure(run, f"{share}, more than `max_rejects: {limit.percent}%` allows")


def _total_loss(run: Run) -> str | None:
    """A node that rejected all that reached it. A side branch's few records are no such loss."""
    plan, counts = run.work.plan, run.counts
    for node in plan.graph.nodes.values():
        own = counts[node.id]
        reached = [counts[name].records for name in node.inputs] or [own.records + own.rejected]
        if own.rejected and own.rejected in reached:
            above = plan.graph.upstream([node.id]).keys() - {node.id}
            sources = [counts[name].records for name in above if name in plan.sources]
            if not sources or own.rejected >= min(sources) or not run.records_written:
                return node.title
    return None


def _failure(run: Run, cause: str, *hints: str) -> RunError:
    lines = [f"{cause}, so the outputs are as they were", f"the first: {run.first_bad_record}", *hints]
    return RunError("\n  ".join(lines))
