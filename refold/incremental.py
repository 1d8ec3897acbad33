"""`incremental: true`: a run takes only the files that no committed run has taken."""

import datetime as dt
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from operator import getitem
from typing import Any

import pyarrow as pa
from msgspec.structs import replace

from refold.errors import Mistake, PipelineError, mistake
from refold.execution.rejects_file import LINES, LinesOutput, rejects_destination
from refold.formats.contract import Reader
from refold.formats.memory import MemoryReader
from refold.history.ledger import Ledger, digest, untaken
from refold.output.destination import Destination, Layout
from refold.output.outputs import is_device
from refold.output.target import Target
from refold.output.transaction import Transaction
from refold.pipeline.validation import key_names, validate
from refold.planning.graph import Graph, Node, SourceNode, TargetNode
from refold.planning.plan import Plan, make_plan
from refold.planning.sources import locate_in, open_reader
from refold.storage.listing import NoFilesError, find_files
from refold.storage.location import File

_LEDGER_NAME = ".refold-taken"


def incremental_mistakes(graph: Graph, document: Any) -> list[Mistake]:
    """Settings with which a later run would lose results, or take a file again, without a word."""
    mistakes = {}
    for source in graph.incremental_sources():
        targets = _targets_of(graph, source)
        for node in targets:
            if "mode" not in node.target.options:
                message = "an incremental run has only the new records, and would replace the earlier ones"
                hint = "set `mode: append` or `mode: create`, or `mode: overwrite` to keep only the latest"
                mistakes[node.id] = Mistake(message, node.at, hint)
        if targets and not source.source.ledger and all(_may_move(node, document) for node in targets):
            message = "the output's path has a parameter, so the list of taken files needs a place that stays"
            hint = "give this source a `ledger`, such as `ledger: out/.taken`"
            mistakes[source.id] = Mistake(message, (*source.at, "incremental"), hint)
    return list(mistakes.values())


class Increment:
    """The plan for what is new. It has no node for an output that has nothing new."""

    def __init__(self, graph: Graph, as_of: dt.date) -> None:
        self._graph = graph
        self._as_of = as_of
        self._additions: dict[Ledger, dict[str, tuple[File, str]]] = {}
        self.plan = self._make_plan() if graph.incremental_sources() else make_plan(graph, as_of)

    def note_taken(self, transaction: Transaction) -> None:
        """Call it after the outputs are opened, so that their records are in place before any ledger is."""
        for ledger, files in self._additions.items():
            ledger.add(transaction, files.values())

    def _make_plan(self) -> Plan:
        graph = self._graph
        if graph.mistakes:
            return make_plan(graph, self._as_of)
        ledgers = {source.id: _ledgers_of(graph, source) for source in graph.incremental_sources()}
        _end_stopped_commits(graph, {ledger for each in ledgers.values() for ledger in each})
        found, new = {}, {}
        for source in graph.incremental_sources():
            with _under(source):
                found[source.id] = self._find(source, ledgers[source.id])
            new[source.id] = untaken(found[source.id], ledgers[source.id])
            self._take(new[source.id], ledgers[source.id])
        graph = _without_idle_ends(graph, new)
        readers = {
            node.id: self._reader(node, new[node.id], found[node.id]) for node in graph.incremental_sources()
        }
        return make_plan(graph, self._as_of, readers)

    def _find(self, node: SourceNode, ledgers: list[Ledger]) -> list[File]:
        files = []
        for index, path in enumerate(node.source.path or ()):
            location = locate_in(self._graph, path, "path", index)
            try:
                files += find_files(location, self._graph.parameters.per_file, self._as_of)
            except NoFilesError:
                if not any(ledger.location.stat() for ledger in ledgers):
                    raise  # no run has found a file yet, so the path may be wrong
        return files

    def _take(self, files: list[File], ledgers: list[Ledger]) -> None:
        for file in files:
            with_digest = file, digest(file)
            for ledger in ledgers:
                self._additions.setdefault(ledger, {})[ledger.name_of(file)] = with_digest

    def _reader(self, node: SourceNode, new: list[File], found: list[File]) -> Reader[Any]:
        with _under(node):
            reader = open_reader(node.source, self._graph, self._as_of, new or found[-1:])
        # With nothing new, it is in the plan only to meet another source's records, and needs just a schema.
        return reader if new else MemoryReader(reader.infer(full=True).schema.empty_table(), "no new file")


def _targets_of(graph: Graph, source: SourceNode) -> list[TargetNode]:
    targets = (node for node in graph.nodes.values() if isinstance(node, TargetNode) and node.target.path)
    return [node for node in targets if source.id in graph.upstream([node.id])]


def _may_move(node: TargetNode, document: Any) -> bool:
    """A parameter at a path's very start picks a place, such as a test folder, that has its own ledger."""
    written = reduce(getitem, node.at, document)
    return "${" in str(written["path"] if isinstance(written, dict) else written)[1:]


def _ledgers_of(graph: Graph, source: SourceNode) -> list[Ledger]:
    if source.source.ledger:
        with _under(source):
            return [Ledger(locate_in(graph, source.source.ledger, "ledger"))]
    places = (_place_of(graph, node) for node in _targets_of(graph, source))
    ledgers = [_ledger_beside(place) for place in places if not is_device(place.location)]
    if not ledgers:
        raise mistake("this source reaches no output file, so it needs a `ledger`", *source.at, "incremental")
    return ledgers


def _ledger_beside(place: Destination) -> Ledger:
    if place.single_file or place.layout.mode == "create":
        return Ledger(place.location.parent / f"{_LEDGER_NAME}-{place.location.name}")
    return Ledger(place.location / _LEDGER_NAME)


def _place_of(graph: Graph, node: TargetNode) -> Destination:
    """Where a destination's files go, which is known before its schema is."""
    options = node.target.options
    with _under(node):
        layout = validate(Layout, {key: options[key] for key in key_names(Layout) if key in options})
        schema = pa.schema(dict.fromkeys(layout.partition_by, pa.string())) if layout.partition_by else LINES
        return Destination(locate_in(graph, node.target.path or "", "path"), layout, LinesOutput(), schema)


def _end_stopped_commits(graph: Graph, ledgers: set[Ledger]) -> None:
    """A killed run's files count as taken only once its commit is completed, even if nothing is new."""
    stagings = (Target.at(ledger.location, single_file=True) for ledger in ledgers)
    if any(target.runs_with(".plan") or target.runs_with(".journal") for target in stagings):
        places = [_place_of(graph, node) for node in graph.nodes.values() if isinstance(node, TargetNode)]
        with Transaction([]) as transaction:  # which sees to that as it ends
            for place in [*places, rejects_destination(graph), *(each.destination() for each in ledgers)]:
                if place:
                    transaction.open(place)


def _without_idle_ends(graph: Graph, new: dict[str, list[File]]) -> Graph:
    def is_idle(node_id: str) -> bool:
        sources = new.keys() & graph.upstream([node_id]).keys()
        return bool(sources) and not any(new[source] for source in sources)

    ends = [node_id for node_id, readers in graph.consumers().items() if not readers and not is_idle(node_id)]
    return replace(graph, nodes=graph.upstream(ends), rejects=graph.rejects if ends else None)


@contextmanager
def _under(node: Node) -> Iterator[None]:
    try:
        yield
    except PipelineError as error:
        raise PipelineError(found.under(*node.at) for found in error.mistakes) from None
