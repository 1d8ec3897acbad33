"""`incremental`: a run takes only the files, or the records, that no committed run has taken."""

import datetime as dt
import hashlib
import json
import os
import re
from functools import cache, reduce
from operator import getitem
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from refold.base.redaction import without_secrets
from refold.commit.retrying import end_stopped_commits, forget, has_committed
from refold.commit.transaction import Transaction
from refold.errors import Mistake, mistake, mistakes_under
from refold.execution.rejects_file import rejects_destination
from refold.files.listing import NoFilesError, find_files
from refold.files.sink import FileSink
from refold.formats.memory import MemoryReader
from refold.planning.endpoints import context_of
from refold.planning.graph import Graph, SourceNode, TargetNode
from refold.planning.plan import Plan, make_plan
from refold.planning.sources import locate_in, open_reader
from refold.planning.targets import sink_of
from refold.plugins.sink import Destination, Table
from refold.plugins.source import SourceReader
from refold.runs.ledger import AlreadyTakenError, Intent, Ledger, Line, Position, Reached, Taken
from refold.storage.location import File, Location

if TYPE_CHECKING:
    from refold.runs.cursors import Window

_LEDGER_NAME = ".refold-taken"


def incremental_mistakes(graph: Graph, document: Any) -> list[Mistake]:
    """Settings with which a later run would lose results, or take a file again, without a word."""
    mistakes = {}
    for source in graph.incremental_sources():
        targets = _targets_of(graph, source)
        for node in targets:
            if node.target.given_mode is None:
                message = "an incremental run has only the new records, and would replace the earlier ones"
                hint = "set `mode: append`, `merge` or `create`, or `mode: overwrite` to keep only the latest"
                mistakes[node.id] = Mistake(message, node.at, hint)
        if targets and not source.source.ledger and all(_may_move(node, document) for node in targets):
            message = "the output's path has a parameter, so the list of taken files needs a place that stays"
            hint = "give this source a `ledger`, such as `ledger: out/.taken`"
            mistakes[source.id] = Mistake(message, (*source.at, "incremental"), hint)
    return list(mistakes.values())


class Increment:
    """The plan for what is new. It has no node for an output that has nothing new.

    If an output lacks files that the others have, as one added later does, the plan is for that output and
    those files alone, and `catches_up`: another increment must follow.
    """

    def __init__(self, graph: Graph, document: Any, as_of: dt.date) -> None:
        self._graph = graph
        self._document = document
        self._as_of = as_of
        self._known: dict[Ledger, dict[str, Line]] = {}
        self._additions: dict[Ledger, dict[str, Line]] = {}
        self._digest = cache(lambda location, size: File(location, size).digest())
        self._names = {
            node.id: without_secrets(_written_path(node, document))
            for source in graph.incremental_sources()
            for node in _targets_of(graph, source)
        }
        self._tables: dict[Table, Ledger] = {}
        self._new: list[File] = []
        self._positions: dict[str, Position] = {}  # that it takes each cursor to
        self._key = os.urandom(16).hex()
        self._intent: Intent | None = None  # the latest, when this run began
        self.catches_up = False
        self.completed: list[Location] = []  # the outputs in which it completed a stopped run's commit
        self.warnings: list[str] = []
        self.plan = self._make_plan() if graph.incremental_sources() else make_plan(graph, as_of)

    def note_taken(self, transaction: Transaction) -> None:
        """Call it after the outputs are opened, so that their records are in place before any ledger is."""
        for ledger, lines in self._additions.items():
            ledger.add(transaction, list(lines.values()), self._known[ledger])
        if self._tables and self._additions:
            transaction.guards.append(self._note_intent)

    def table_keys(self) -> dict[str, str]:
        return dict.fromkeys(map(str, self._tables), self._key)

    def end(self) -> None:
        """Call it once the ledgers are committed."""
        forget([*self._tables, *self.plan.destinations.values()], self._key)

    def _intent_place(self) -> tuple[Ledger, Location]:
        ledger = next(iter(self._tables.values()))
        return ledger, ledger.location.parent / f"{ledger.location.name}.intent"

    def _note_intent(self) -> None:
        ledger, location = self._intent_place()
        if Intent.read(location) != self._intent:
            raise AlreadyTakenError
        if not self._intent or self._intent.key != self._key:
            files = list(map(ledger.name_of, self._new))
            Intent(key=self._key, files=files, positions=self._positions).write(location)

    def _resume(self, found: dict[str, list[File]]) -> dict[str, list[File]]:
        """The files to choose from: those of a stopped run, if it has committed to a table."""
        if not self._tables:
            return found
        ledger, location = self._intent_place()
        self._intent = intent = Intent.read(location)
        if not intent or not any(has_committed(table, intent.key) for table in self._tables):
            return found
        self._key, self.catches_up, names = intent.key, True, set(intent.files)
        return {
            name: [file for file in files if ledger.name_of(file) in names] for name, files in found.items()
        }

    def _make_plan(self) -> Plan:
        graph = self._graph
        if graph.mistakes:
            return make_plan(graph, self._as_of)
        ledgers = {source.id: _ledgers_of(graph, source) for source in graph.incremental_sources()}
        every_ledger = {ledger for each in ledgers.values() for ledger in each.values()}
        places = {node.id: _place_of(graph, node) for node in graph.targets}
        # A killed run's files count as taken only once its commit is completed, even if nothing is new.
        kept = [place for ledger in every_ledger for place in ledger.destinations()]
        self.completed = end_stopped_commits([*places.values(), rejects_destination(graph), *kept])
        fed = {output: ledger for each in ledgers.values() for output, ledger in each.items()}
        self._tables = {
            place: fed[name] for name, place in places.items() if isinstance(place, Table) and name in fed
        }
        self._known = {ledger: ledger.read() for ledger in every_ledger}
        found, new, missed = {}, {}, dict[str, dict[str, list[File]]]()
        leads: dict[str, Position | None] = {}  # the furthest that an output has come, for each cursor
        for source in graph.incremental_sources():
            if source.source.incremental is True:
                with mistakes_under(*source.at):
                    found[source.id] = self._find(source, list(ledgers[source.id].values()))
                continue
            reached = {
                name: self._reached(source, name, ledger) for name, ledger in ledgers[source.id].items()
            }
            leads[source.id] = max(reached.values(), key=lambda each: each.turn if each else 0)
            for output, ledger in ledgers[source.id].items():
                if reached[output] != leads[source.id] and self._must_have_all(output, ledger):
                    missed.setdefault(output, {})
        for source_id, offered in self._resume(found).items():
            new[source_id], lacking = self._sort(offered, ledgers[source_id])
            for output, files in lacking.items():
                missed.setdefault(output, {})[source_id] = files
        if self.catches_up:  # it resumes a stopped run; the other flows are for the next increment
            graph = replace(graph, nodes=graph.upstream(fed))
        if missed:
            self.catches_up, output = True, next(iter(missed))
            graph = replace(graph, nodes=graph.upstream([output]))
            new = {source.id: missed[output].get(source.id, []) for source in graph.incremental_sources()}
            ledgers = {source_id: {output: ledgers[source_id][output]} for source_id in new}
        windows = {}
        for source in graph.incremental_sources():
            if source.id in leads:
                with mistakes_under(*source.at):
                    windows[source.id] = self._window(
                        source, ledgers[source.id], leads[source.id], bool(missed)
                    )
            for file in new.get(source.id, ()):
                for output, ledger in ledgers[source.id].items():
                    self._take(file, ledger, self._names.get(output) if source.source.ledger else None)
        self._new = [file for files in new.values() for file in files]
        has_moved = {name: not window.low or window.low != window.high for name, window in windows.items()}
        graph = _without_idle_ends(graph, {name: bool(files) for name, files in new.items()} | has_moved)
        readers = {
            node.id: windows.get(node.id) or self._reader(node, new[node.id], found[node.id])
            for node in graph.incremental_sources()
        }
        return make_plan(graph, self._as_of, readers)

    def _window(
        self, node: SourceNode, ledgers: dict[str, Ledger], lead: Position | None, is_behind: bool
    ) -> "Window":
        """The new records, or if the one output `is_behind`, those that only others have."""
        from refold.runs.cursors import Window

        name, source = self._cursor_name(node), node.source
        low = self._reached(node, *next(iter(ledgers.items()))) if is_behind else lead
        reader = open_reader(source, self._graph, self._as_of)
        window = Window(reader, source, self._graph.parameters.values, low)
        if self._intent and self._intent.key == self._key and not is_behind:
            window.high = self._intent.positions.get(name, low)
        else:
            window.high = lead if is_behind else window.latest()
        if window.high and window.high != low:
            self._positions[name] = window.high
            for output, ledger in ledgers.items():
                line = Reached(version=3, file=self._cursor_name(node, output), position=window.high)
                self._additions.setdefault(ledger, {})[line.file] = line
        return window

    def _cursor_name(self, node: SourceNode, output: str | None = None) -> str:
        """It outlasts an edit of a query, but not other parameters, which may select other records."""
        source, written = node.source, str(reduce(getitem, node.at, self._document))
        texts = self._graph.parameters.texts
        names = sorted(texts.keys() - self._graph.parameters.secret_names)
        words = [
            *map(without_secrets, source.path or ()),
            source.options.get("table"),
            f"by {source.incremental}",
        ]
        used = [(name, texts[name]) for name in names if re.search(rf"\$\{{?{name}\b", written)]
        if used:
            words.append(f"with {hashlib.sha256(json.dumps(used).encode()).hexdigest()[:16]}")
        alike = (
            other
            for other in self._graph.incremental_sources()
            if (other.source.path, other.source.options.get("table"))
            == (source.path, source.options.get("table"))
        )
        if next(alike) is not node:  # two queries of one database
            words.append(f"in {node.flow}")
        if source.ledger and output:
            words.append(f"for {self._names.get(output, '')}")
        return self._graph.parameters.without_secret_values(" ".join(filter(None, words)))

    def _reached(self, node: SourceNode, output: str, ledger: Ledger) -> Position | None:
        """If the output that came furthest is gone, this may be that one under a new path."""
        known = {
            name: line.position for name, line in self._known[ledger].items() if isinstance(line, Reached)
        }
        if (name := self._cursor_name(node, output)) in known or not node.source.ledger:
            return known.get(name)
        own = {
            name: each for name, each in known.items() if name.startswith(f"{self._cursor_name(node)} for ")
        }
        last = max((each.turn for each in own.values()), default=0)
        present = {self._cursor_name(node, each) for each in self._names}
        return next((each for name, each in own.items() if each.turn == last and name not in present), None)

    def _sort(
        self, files: list[File], ledgers: dict[str, Ledger]
    ) -> tuple[list[File], dict[str, list[File]]]:
        """The files that no output has, and for each output those that only others have."""
        lines = {
            ledger: [ledger.line_for(file, self._known[ledger]) for file in files]
            for ledger in dict.fromkeys(ledgers.values())
        }
        is_taken = list(map(any, zip(*lines.values(), strict=True)))
        missed = {}
        for output, ledger in ledgers.items():
            if not self._must_have_all(output, ledger):
                continue
            states = zip(files, is_taken, lines[ledger], strict=True)
            if lacking := [file for file, taken, line in states if taken and not self._has(output, line)]:
                missed[output] = lacking
            gone = max(len(self._files_in(each)) for each in lines) - sum(is_taken)
            if (
                gone > 0
                and not self.catches_up
                and not any(self._has(output, line) for line in self._files_in(ledger))
            ):
                self.warnings.append(
                    f"the new output {self._names[output]} lacks {gone:,} of the files that the others have "
                    "taken, which the source no longer finds"
                )
        return [file for file, taken in zip(files, is_taken, strict=True) if not taken], missed

    def _files_in(self, ledger: Ledger) -> list[Taken]:
        return [line for line in self._known[ledger].values() if isinstance(line, Taken)]

    def _must_have_all(self, output: str, ledger: Ledger) -> bool:
        """Not one that keeps only the latest, nor one that takes a new ledger with it to each new place."""
        node = self._graph.nodes[output]
        if not isinstance(node, TargetNode) or node.target.given_mode == "overwrite":
            return False
        return not _may_move(node, self._document) or ledger != _ledger_of(self._graph, node)

    def _has(self, output: str, line: Taken | None) -> bool:
        """If an output that the line names is gone, this may be that one under a new path."""
        if not line or not line.outputs:
            return bool(line)
        return self._names[output] in line.outputs or not set(line.outputs) <= set(self._names.values())

    def _find(self, node: SourceNode, ledgers: list[Ledger]) -> list[File]:
        files = []
        for index, path in enumerate(node.source.path or ()):
            location = locate_in(self._graph, path, "path", index)
            try:
                files += find_files(location, self._graph.parameters.per_file, self._as_of)
            except NoFilesError:
                if not any(self._known[ledger] for ledger in ledgers):
                    raise  # no run has found a file yet, so the path may be wrong
        return files

    def _take(self, file: File, ledger: Ledger, output: str | None) -> None:
        name, additions = ledger.name_of(file), self._additions.setdefault(ledger, {})
        earlier = additions.get(name) or self._known[ledger].get(name)
        outputs = [*(getattr(earlier, "outputs", None) or ()), output] if output else None
        additions[name] = Taken(
            version=2 if outputs else 1,
            file=name,
            size=file.size,
            modified=file.modified,
            sha256=self._digest(file.location, file.size),
            outputs=outputs,
        )

    def _reader(self, node: SourceNode, new: list[File], found: list[File]) -> SourceReader[Any]:
        with mistakes_under(*node.at):
            reader = open_reader(node.source, self._graph, self._as_of, new or found[-1:])
        # With nothing new, it is in the plan only to meet another source's records, and needs just a schema.
        return reader if new else MemoryReader(reader.infer(full=True).schema.empty_table(), "no new file")


def _targets_of(graph: Graph, source: SourceNode) -> list[TargetNode]:
    return [node for node in graph.targets if node.target.path and source.id in graph.upstream([node.id])]


def _may_move(node: TargetNode, document: Any) -> bool:
    """A parameter at a path's very start picks a place, such as a test folder, that has its own ledger."""
    return "${" in _written_path(node, document)[1:]


def _written_path(node: TargetNode, document: Any) -> str:
    written = reduce(getitem, node.at, document)
    return str(written["path"] if isinstance(written, dict) else written)


def _ledgers_of(graph: Graph, source: SourceNode) -> dict[str, Ledger]:
    """By the id of the output that each speaks for."""
    targets = _targets_of(graph, source)
    if source.source.ledger:
        with mistakes_under(*source.at):
            ledger = Ledger(locate_in(graph, source.source.ledger, "ledger"))
        return dict.fromkeys([node.id for node in targets] or [source.id], ledger)
    ledgers = {node.id: found for node in targets if (found := _ledger_of(graph, node))}
    if not ledgers:
        raise mistake("this source reaches no output file, so it needs a `ledger`", *source.at, "incremental")
    return ledgers


def _ledger_of(graph: Graph, node: TargetNode) -> Ledger | None:
    """Beside an output's files, or for a table beside the pipeline."""
    with mistakes_under(*node.at):
        sink = sink_of(node.target, graph)
    if not isinstance(sink, FileSink):
        place = _place_of(graph, node)
        name = hashlib.sha256(str(place).replace(str(graph.folder), "").encode()).hexdigest()[:16]
        return Ledger(locate_in(graph, f"{_LEDGER_NAME}-{name}"))
    if (location := sink.location).is_device:
        return None
    beside, inside = location.parent / f"{_LEDGER_NAME}-{location.name}", location / _LEDGER_NAME
    if sink.layout.is_single_file(location.name) or sink.mode == "create":
        return Ledger(beside)
    if _has_room_beside(location) or ((mark := inside.stat()) and not mark.size):
        return Ledger(beside, inside)
    return Ledger(inside)


def _has_room_beside(folder: Location) -> bool:
    """Not so for a bucket, a mounted volume, or a folder in one that is closed to us."""
    parent = folder.parent
    if not folder.is_local:
        return parent != folder
    return not os.path.ismount(folder.path) and (os.access(parent.path, os.W_OK) or not parent.stat())


def _place_of(graph: Graph, node: TargetNode) -> Destination:
    with mistakes_under(*node.at):
        return sink_of(node.target, graph).place(context_of(graph))


def _without_idle_ends(graph: Graph, new: dict[str, bool]) -> Graph:
    def is_idle(node_id: str) -> bool:
        sources = new.keys() & graph.upstream([node_id]).keys()
        return bool(sources) and not any(new[source] for source in sources)

    ends = [node_id for node_id, readers in graph.consumers().items() if not readers and not is_idle(node_id)]
    return replace(graph, nodes=graph.upstream(ends), rejects=graph.rejects if ends else None)
