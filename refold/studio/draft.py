"""A pipeline's text as it stands in the page, saved or not, bound to samples of its sources."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa

from refold.api import Pipeline
from refold.errors import Mistake, RunError
from refold.execution.preview import Preview, part_of, preview_between
from refold.incremental import incremental_mistakes
from refold.pipeline.validation import Mistakes
from refold.planning.completeness import dead_ends
from refold.planning.graph import Graph, SourceNode
from refold.planning.plan import Plan
from refold.planning.sources import OpenSource
from refold.streams.rules import streaming_mistakes
from refold.studio.outline import Outline
from refold.studio.samples import Samples
from refold.studio.yaml_rewrite import parsed


class Draft:
    """Raises `PipelineError` only if the text is not YAML or the profile is wrong."""

    def __init__(
        self, file: Path, text: str, profile: str | None, parameters: Mapping[str, Any], samples: Samples
    ) -> None:
        self.pipeline = Pipeline.from_document(parsed(text, file.name), file.parent)
        self.data: dict[str, Any] = self.pipeline.document.data
        self.outline = Outline(self.data)
        declared = self.data.get("parameters") or ()
        self.graph = self.pipeline.graph(profile, {k: v for k, v in parameters.items() if k in declared})
        self._samples = samples

    @cached_property
    def plan(self) -> Plan:
        return self._plan(self.graph)

    @property
    def mistakes(self) -> list[Mistake]:
        if not self.outline.flows:
            return []
        for_runs = [*dead_ends(self.graph), *incremental_mistakes(self.graph, self.data)]
        return [*self.plan.mistakes, *for_runs, *streaming_mistakes(self.plan)]

    def schema_at(self, node: str | None) -> pa.Schema | None:
        return self.plan.schemas.get(node or "")

    def preview(self, first: str, last: str) -> Preview | None:
        """None if `last`, or a node that it reads, is wrong."""
        part = replace(part_of(self.graph, [last]), mistakes=[])
        if last not in self.plan.schemas or self._has_mistake(part):
            return None
        return preview_between(self._plan(part), first, last)

    def _has_mistake(self, part: Graph) -> bool:
        holders = (self.outline.holder_of(found.at) for found in self.plan.mistakes)
        return any(box and box.id in part.nodes for box in holders)

    def _plan(self, graph: Graph) -> Plan:
        sources: dict[str, OpenSource] = {}
        mistakes = Mistakes(graph.mistakes)
        for node in graph.nodes.values():
            if isinstance(node, SourceNode):
                try:
                    with mistakes.under(*node.at):
                        sources[node.id] = self._samples.of(node, graph)
                except RunError as error:
                    mistakes.append(Mistake(str(error), node.at))
        return Plan(replace(graph, mistakes=mistakes), sources)
