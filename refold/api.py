"""`Pipeline`: what the command line, the server and Python programs all call.

`select` and `preview` must start quickly, so what only `check` or `run` needs is imported there.
"""

import copy
import datetime as dt
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

import pyarrow as pa
from msgspec import Struct
from msgspec.structs import replace

from avpath.errors import did_you_mean
from refold.definition import Definition
from refold.errors import mistake
from refold.execution.job import verified
from refold.execution.preview import SAMPLE_RECORDS, Preview, part_of, preview_between, sample_of
from refold.execution.report import Report
from refold.execution.run import Progress
from refold.pipeline.builder import FlowBuilder, Pathlike
from refold.pipeline.document import Document
from refold.pipeline.model import MAIN_FLOW
from refold.planning.completeness import dead_ends, stream_mistakes
from refold.planning.graph import Graph, TargetNode
from refold.planning.plan import Plan, make_plan
from refold.plugins.source import SourceReader

if TYPE_CHECKING:
    from refold.execution.frames import Batches


class RunOptions(TypedDict, total=False):
    profile: str | None
    parameters: Mapping[str, Any] | None
    as_of: dt.date | None


class Checked(Struct, frozen=True):
    """The schema that leaves one source or step."""

    id: str
    title: str
    schema: pa.Schema


class Pipeline(Definition):
    """A pipeline, loaded from a file with `refold.load` or built in code.

    `check`, `preview` and `run` raise `PipelineError` with every mistake in it, and `RunError` when the data
    or its storage fails. Relative paths start at `folder`.
    """

    def __init__(
        self,
        name: str = "pipeline",
        *,
        id: str | None = None,
        parameters: Mapping[str, Any] | None = None,
        rejects: Pathlike | None = None,
        max_rejects: int | str | None = None,
        folder: Pathlike = ".",
    ) -> None:
        settings = {"name": name, "id": id, "parameters": parameters, "rejects": rejects and str(rejects)}
        settings["max_rejects"] = None if max_rejects is None else str(max_rejects)
        given = {key: value for key, value in settings.items() if value is not None}
        super().__init__(Document(given), Path(folder).absolute())

    @classmethod
    def from_document(cls, document: Document, folder: Pathlike) -> "Pipeline":
        if not isinstance(document.data, dict):
            hint = "a pipeline has the keys `from`, `steps` and `to`"
            raise mistake(f"{document.file}:1:1: this is not a pipeline", hint=hint)
        pipeline = cls(folder=folder)
        pipeline.document = document
        if document.file:
            pipeline.origin = Path(os.path.abspath(pipeline.folder / Path(document.file).name))
        return pipeline

    def writing_to(self, destinations: Mapping[str, Sequence[Mapping[str, Any]]]) -> "Pipeline":
        """A copy in which each of the named flows has these destinations in place of its own."""
        other = copy.copy(self)
        other.document = replace(self.document, data=copy.deepcopy(self.document.data))
        other.redirected = destinations
        flows = other.document.data.get("flows") or {MAIN_FLOW: other.document.data}
        for name, targets in destinations.items():
            if not isinstance(flows.get(name), dict):
                raise mistake(f"unknown flow {name!r}", hint=did_you_mean(name, flows))
            flows[name]["to"] = [dict(target) for target in targets]
        return other

    def flow(self, name: str | None = None) -> FlowBuilder:
        """The flow of that name, made if it is new. A pipeline with one flow needs no name."""
        settings = self.document.data
        own = settings if name is None else settings.setdefault("flows", {}).setdefault(name, {})
        return FlowBuilder(own, name)

    def check(
        self,
        *,
        profile: str | None = None,
        parameters: Mapping[str, Any] | None = None,
        as_of: dt.date | None = None,
    ) -> list[Checked]:
        """The schemas that a run would have. JSON and CSV sources with no declared schema are scanned."""
        from refold.runs.incremental import incremental_mistakes
        from refold.streams.rules import streaming_mistakes

        with self.placing_mistakes():
            graph = self.graph(profile, parameters)
            graph.mistakes += [*dead_ends(graph), *incremental_mistakes(graph, self.document.data)]
            plan = make_plan(graph, as_of).scanned()
            plan.graph.mistakes += streaming_mistakes(plan)
            plan = verified(plan)
        nodes = (node for node in graph.nodes.values() if not isinstance(node, TargetNode))
        return [Checked(node.id, node.title, plan.schemas[node.id]) for node in nodes]

    def preview(
        self,
        step: int | str | None = None,
        *,
        flow: str | None = None,
        sample: int = SAMPLE_RECORDS,
        profile: str | None = None,
        parameters: Mapping[str, Any] | None = None,
        as_of: dt.date | None = None,
    ) -> Preview:
        """The first records before and after a step (its name, or its number from 1), or a whole flow."""
        with self.placing_mistakes():
            graph = self.sound_graph(profile, parameters)
            first, last = graph.ends_of(flow, step)
            part = part_of(graph, [last])
            plan = make_plan(part, as_of, _stream_samples(part, sample))
            samples = {node_id: sample_of(source, sample) for node_id, source in plan.sources.items()}
            return preview_between(Plan(plan.graph, samples, survey=plan.survey), first, last)

    def run(
        self,
        *,
        profile: str | None = None,
        parameters: Mapping[str, Any] | None = None,
        as_of: dt.date | None = None,
        profile_data: bool = False,
        on_progress: Callable[[Progress], None] | None = None,
    ) -> Report:
        """Writes every output, or none. `on_progress` may raise to cancel the run."""
        from refold.runs.batch import batch_graph, run_batch

        as_of = as_of or dt.date.today()
        if not self.origin and not profile_data:
            with self.placing_mistakes():
                graph = batch_graph(self, profile, parameters)
                with run_batch(graph, self.document.data, as_of, on_progress) as report:
                    return report

        from refold.runs.history.recording import Recording, RunRequest, new_record, run_recorded
        from refold.runs.history.store import History

        request = RunRequest(profile, parameters or {}, as_of, profile_data)
        recording = Recording(new_record(self, request), History() if self.origin else None, self.marks)
        return run_recorded(self, request, recording, on_progress)

    def to_arrow(self, flow: str | None = None, **options: Unpack[RunOptions]) -> pa.Table:
        """The records at the end of a flow, by default the last. It writes `rejects`, but no destination."""
        from refold.execution.frames import table_at

        with self.placing_mistakes():
            return table_at(*self._plan_to_end_of(flow, options))

    def to_pandas(self, flow: str | None = None, **options: Unpack[RunOptions]) -> Any:
        from refold.formats.frames import as_pandas

        return as_pandas(self.to_arrow(flow, **options))

    def to_polars(self, flow: str | None = None, **options: Unpack[RunOptions]) -> Any:
        from refold.formats.frames import as_polars

        return as_polars(self.to_arrow(flow, **options))

    def batches(self, flow: str | None = None, **options: Unpack[RunOptions]) -> "Batches":
        """Like `to_arrow`, a batch at a time. JSON and CSV with no declared schema are scanned first."""
        from refold.execution.frames import Batches

        with self.placing_mistakes():
            return Batches(*self._plan_to_end_of(flow, options))

    def _plan_to_end_of(self, flow: str | None, options: RunOptions) -> tuple[Plan, str]:
        for key in options.keys() - RunOptions.__annotations__.keys():
            raise TypeError(f"unexpected keyword argument {key!r}")
        graph = self.sound_graph(options.get("profile"), options.get("parameters"))
        _, last = graph.ends_of(flow, None)
        graph.nodes = graph.upstream([last])
        graph.mistakes += stream_mistakes(graph)
        for node in graph.incremental_sources():
            raise mistake("only `run` notes what an incremental source has taken", *node.at, "incremental")
        return make_plan(graph, options.get("as_of")), last

    def main(
        self,
        *,
        profile: str | None = None,
        parameters: Mapping[str, Any] | None = None,
        as_of: str | None = None,
    ) -> None:
        """Runs as a script does: with the options, messages and exit status of `refold run`.

        The arguments stand in for the options that the command line leaves out.
        """
        from refold.terminal.script import run_as_script

        self.origin = self.origin or Path(sys.argv[0]).resolve()
        run_as_script(self.run, profile, parameters or {}, as_of)


def _stream_samples(graph: Graph, count: int) -> Mapping[str, SourceReader[Any]]:
    if not graph.is_live:
        return {}
    from refold.streams.reading import logged_samples

    return logged_samples(graph, count)


def load(path: Pathlike) -> Pipeline:
    """Reads a pipeline file."""
    from refold.pipeline.yaml_text import read_document

    return Pipeline.from_document(read_document(Path(path)), Path(path).parent)
