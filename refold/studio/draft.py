"""A pipeline's text as it stands in the page, saved or not, bound to samples of its sources."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import pyarrow as pa
from msgspec.structs import replace

from refold.api import Pipeline
from refold.commit.transaction import Transaction
from refold.errors import Mistake, PipelineError, RefoldError, RunError
from refold.execution.job import check_places
from refold.execution.preview import Preview, part_of, preview_between, sampled_mistakes
from refold.pipeline.model import Target
from refold.pipeline.profiles import builtin_profile, load_profile
from refold.pipeline.validation import Mistakes
from refold.planning.assembly import assemble
from refold.planning.completeness import dead_ends
from refold.planning.endpoints import plugin_name
from refold.planning.graph import SourceNode, TargetNode
from refold.planning.mending import mended
from refold.planning.plan import Plan
from refold.planning.sources import OpenSource
from refold.planning.targets import with_exit_steps
from refold.runs.incremental import incremental_mistakes
from refold.server.confinement import confine
from refold.storage.location import File
from refold.streams.rules import streaming_mistakes
from refold.studio.choices import Choices
from refold.studio.outline import Outline
from refold.studio.samples import Samples, is_remote
from refold.studio.yaml_rewrite import parsed


class Draft:
    """Raises `PipelineError` only if the text is not YAML. `served` is the studio's folder."""

    def __init__(
        self, file: Path, text: str, choices: Choices, samples: Samples, is_typing: bool, served: Path
    ) -> None:
        self.pipeline = Pipeline.from_document(parsed(text, file.name), file.parent)
        self.data: dict[str, Any] = self.pipeline.document.data
        self.outline = Outline(self.data)
        declared = self.data.get("parameters") or ()
        parameters = {name: value for name, value in choices.parameters.items() if name in declared}
        self.profile_mistakes: list[Mistake] = []
        try:
            profile = load_profile(file.parent, choices.profile)
        except PipelineError as error:
            profile, self.profile_mistakes = builtin_profile(), [replace(m, at=()) for m in error.mistakes]
        pipeline = self.pipeline
        self.graph = assemble(pipeline.document, pipeline.name, pipeline.folder, profile, parameters)
        self._request = replace(choices.to_run(), parameters=parameters)
        self.graph.as_of = self._request.as_of
        self._sample = partial(samples.of, graph=self.graph, as_of=choices.as_of, is_typing=is_typing)
        self._is_typing = is_typing
        self._served = served
        self._files: dict[str, list[File]] = {}

    @cached_property
    def plan(self) -> Plan:
        # Without the profile's connections, a source's URL would lead somewhere else.
        if self.profile_mistakes:
            return Plan(self.graph, {})
        sources: dict[str, OpenSource] = {}
        mistakes = Mistakes(self.graph.mistakes)
        for node in self.graph.sources:
            try:
                with mistakes.under(*node.at):
                    if sample := self._sample(node):
                        sources[node.id], self._files[node.id] = sample.source, sample.files
            except RunError as error:
                mistakes.append(Mistake(str(error), node.at))
        graph = replace(self.graph, mistakes=mistakes)
        try:
            if not (self._is_typing and any(is_remote(target.declared) for target in self._targets)):
                graph = with_exit_steps(graph, mistakes)
        except RunError as error:  # a schema registry does not answer
            mistakes.append(Mistake(str(error)))
        return mended(Plan(graph, sources))

    @property
    def mistakes(self) -> list[Mistake]:
        if self.profile_mistakes or not self.outline.flows:
            return self.profile_mistakes
        for_runs = [*dead_ends(self.graph), *incremental_mistakes(self.graph, self.data)]
        return [*sampled_mistakes(self.plan), *for_runs, *streaming_mistakes(self.plan)] or self._refusals()

    @property
    def is_streaming(self) -> bool:
        return any("stream" in box.settings for box in self.outline.boxes.values() if box.role != "step")

    @property
    def is_waiting(self) -> bool:
        """Whether a source was left unopened, or a destination unchecked, because it may be half typed."""
        if not self._is_typing or self.profile_mistakes:
            return False
        sources = {node.id for node in self.graph.sources}
        places = (place for target in self._targets for place in (target.path, target.declared))
        unopened = sources - self.plan.sources.keys() - self._wrong_nodes
        return bool(unopened) or is_remote(self.graph.rejects, *places)

    def undeclared_schema(self, node_id: str) -> pa.Schema | None:
        """What a source's files would have with no `schema`."""
        node = self.graph.nodes.get(node_id)
        if isinstance(node, SourceNode) and node.source.path and not self.profile_mistakes:
            with suppress(RefoldError):
                bare = replace(node, source=node.source.model_copy(update={"declared": None}))
                if sample := self._sample(bare):
                    return sample.source.inferred.schema
        return None

    def schema_at(self, node: str | None) -> pa.Schema | None:
        return self.plan.schemas.get(node or "")

    def written_by(self, node_id: str) -> str | None:
        """The node whose records a destination stores, which its `schema` may have converted."""
        node = self.plan.graph.nodes.get(node_id)
        return node.inputs[0] if isinstance(node, TargetNode) and not node.target.stream else None

    def preview(self, first: str, last: str) -> Preview | None:
        """None if `last`, or a node that it reads, is wrong."""
        part = replace(part_of(self.plan.graph, [last]), mistakes=[])
        sound = self.plan.schemas.keys() - self._wrong_nodes
        if last not in sound or part.nodes.keys() - sound:
            return None
        sources = {name: source for name, source in self.plan.sources.items() if name in part.nodes}
        return preview_between(Plan(part, sources), first, last)

    def _refusals(self) -> list[Mistake]:
        """What a run checks last, before it starts."""
        try:
            if self._request.parameters:
                confine(self.pipeline, self._request, self._served)
            if not self.is_waiting:
                check_places(self.plan, [file for files in self._files.values() for file in files])
        except PipelineError as error:
            return error.mistakes
        except RefoldError as error:
            return [Mistake(str(error))]
        return list(self._filled_tables())

    def _filled_tables(self) -> Iterator[Mistake]:
        """A table with rows needs a `mode`. Only a local one is asked: a server could hold up each edit."""
        for node in self.graph.targets:
            if destination := self.plan.destinations.get(node.id):
                path, mode = node.target.path or "", node.target.given_mode
                is_table = plugin_name("sinks", node.target.format, path)
                try:
                    if is_table and not (mode or is_remote(path) or self.is_streaming):
                        Transaction([]).look_ahead([destination])
                except RefoldError as error:
                    yield Mistake(str(error), node.at)

    @cached_property
    def _wrong_nodes(self) -> set[str]:
        return {box.id for found in self.plan.mistakes if (box := self.outline.holder_of(found.at))}

    @property
    def _targets(self) -> list[Target]:
        return [node.target for node in self.graph.targets]
