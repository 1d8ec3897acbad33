"""What a finished run did."""

from collections.abc import Mapping, Sequence

from msgspec import Struct
from msgspec.structs import asdict

from refold.commit.transaction import Transaction
from refold.execution.run import Run
from refold.planning.graph import StepNode, TargetNode
from refold.plugins.sink import Destination


class NodeReport(Struct, frozen=True):
    id: str
    title: str
    records: int  # that it gave
    filtered: int
    rejected: int
    seconds: float  # summed over the threads


class TableReport(Struct, frozen=True):
    records: int
    files: list[str]  # or the table's name


class OutputReport(Struct, frozen=True):
    id: str
    flow: str
    records: int
    files: list[str]  # or the table's name
    tables: Sequence[TableReport] = ()  # with `normalize`; the root first

    def all_tables(self) -> Sequence[TableReport]:
        return self.tables or [TableReport(self.records, self.files)]


class Report(Struct, frozen=True):
    """Where every step keeps one record per record, read = written + filtered + rejected for each output."""

    pipeline: str
    profile: str
    read: int
    written: int
    filtered: int
    rejected: int
    seconds: float
    inputs: list[str]
    outputs: list[OutputReport]
    rejects: str | None
    steps: list[NodeReport]
    passed_over: dict[str, int]  # the lines of the inputs that are not records, by their kind
    run_id: int | None = None  # in the history
    data_profile: Sequence[str] = ()  # the JSON file and the page, if asked for
    completed: Sequence[str] = ()  # the outputs in which it completed the commit of a run that was stopped
    is_retry: bool = False  # that run was this same one, so nothing was read or added


def report_of(
    run: Run,
    destinations: Mapping[str, Destination],
    committed: Transaction,
    rejects: str | None,
    seconds: float,
) -> Report:
    plan, counts = run.work.plan, run.counts
    nodes = plan.graph.nodes

    def files(place: Destination) -> list[str]:
        return list(map(str, committed.written(place)))

    outputs = []
    for node_id, place in destinations.items():
        tables = [TableReport(rows, files(table)) for table, rows in committed.rows_of_members(place)]
        outputs.append(
            OutputReport(node_id, nodes[node_id].flow, counts[node_id].records, files(place), tables)
        )
    return Report(
        pipeline=plan.graph.name,
        profile=plan.graph.profile.name,
        read=run.records_read,
        written=run.records_written,
        filtered=sum(count.filtered for count in counts.values()),
        rejected=run.records_rejected,
        seconds=seconds,
        inputs=list(map(str, plan.inputs)),
        outputs=outputs,
        rejects=rejects,
        completed=committed.completed,
        passed_over=dict(run.passed_over),
        steps=[
            NodeReport(node.id, node.title, **asdict(counts[node.id]))
            for node in nodes.values()
            if node.id in plan.sources or isinstance(node, StepNode | TargetNode)
        ],
    )
