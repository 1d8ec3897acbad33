"""Runs part of a plan on the first records of its sources, and writes nothing."""

from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from itertools import accumulate

import numpy as np
import pyarrow as pa
from msgspec import Struct
from msgspec.structs import replace

from avpath.arrow.needs import EVERYTHING
from avpath.errors import UnknownFieldError
from refold.errors import Mistake, PipelineError, RefoldError
from refold.execution.bad_records import BadRecord
from refold.execution.job import Collected, collect
from refold.formats.memory import MemoryReader, SampleReader
from refold.pipeline.model import SourceKeys
from refold.pipeline.profiles import builtin_profile
from refold.planning.graph import Graph, SourceNode
from refold.planning.mending import mended
from refold.planning.plan import Plan
from refold.planning.sources import OpenSource
from refold.plugins.format import Decoded, SchemaMisfitError
from refold.plugins.processor import Records
from refold.plugins.source import PastSampleError

SAMPLE_RECORDS = 1000
_MOST_JOINED_BYTES = 64 << 20


class Preview(Struct, frozen=True):
    """Records before and after a step, or a run of steps."""

    title: str
    before: pa.Table
    after: pa.Table
    made_from: list[int]  # for each row of `after`, the row of `before` that it came from, or -1
    bad_records: list[BadRecord]
    is_sample: bool  # whether the sources hold more records than went in


def part_of(graph: Graph, node_ids: Collection[str]) -> Graph:
    """What it takes to compute those nodes, on this machine."""
    profile = graph.profile
    if profile.engine_name != "local":
        profile = replace(profile, engine_name="local", engine=builtin_profile().engine)
    return replace(graph, nodes=graph.upstream(node_ids), profile=profile, rejects=None)


def sample_of(source: OpenSource, records: int = SAMPLE_RECORDS) -> OpenSource:
    """A source that holds the first records of `source` in memory."""
    try:
        return OpenSource.sampled(_read_sample(source, records))
    except SchemaMisfitError:
        return OpenSource.sampled(_read_sample(source.scanned(), records))


def _read_sample(source: OpenSource, records: int) -> SampleReader:
    chunks: list[list[Decoded]] = []
    is_whole = False
    with suppress(PastSampleError):
        for index, decoded in source.reader.read(source.inferred, EVERYTHING, small=True):
            if records <= 0:
                break
            chunks += ([] for _ in range(index + 1 - len(chunks)))
            chunks[index].append(decoded)
            records -= decoded.batch.num_rows + len(decoded.unreadable)
        else:
            is_whole = True
    return SampleReader(source.reader.inputs, source.inferred, list(map(_as_one, chunks)), is_whole)


def _as_one(chunks: list[Decoded]) -> list[Decoded]:
    """Wide records come a few to a chunk, and each preview would pay for every column of every chunk."""
    if len(chunks) < 2 or sum(each.batch.get_total_buffer_size() for each in chunks) > _MOST_JOINED_BYTES:
        return chunks
    placed = list(zip(accumulate((each.span for each in chunks), initial=0), chunks, strict=False))
    joined = Decoded(
        pa.concat_batches([each.batch for each in chunks]),
        sum(each.span for each in chunks),
        np.concatenate([start + each.places for start, each in placed]),
        [replace(bad, position=start + bad.position) for start, each in placed for bad in each.unreadable],
        chunks[0].unit,
        sum(each.size for each in chunks),
        sum((Counter(each.passed_over) for each in chunks), Counter[str]()),
    )
    return [joined]


def preview_between(plan: Plan, first: str, last: str) -> Preview:
    """`plan` reads samples, and has no destinations."""
    plan = mended(plan)
    preview = _collected(plan, first, last)
    return replace(preview, made_from=_exact_origins(plan, preview, first, last))


def _collected(plan: Plan, first: str, last: str) -> Preview:
    if plan.mistakes:
        raise PipelineError(sampled_mistakes(plan))
    collected = collect(plan, {first, last}, keep_bad=True)
    return Preview(
        title=plan.graph.nodes[last].title,
        before=collected.table(first),
        after=collected.table(last),
        made_from=_made_from(collected, first, last),
        bad_records=collected.bad_records,
        is_sample=not all(sample.is_whole for sample in _samples(plan)),
    )


def _exact_origins(plan: Plan, preview: Preview, first: str, last: str) -> list[int]:
    """A run traces rows to source records, and after an explode or a join several rows share one.

    So the step runs again, with the rows that reach it as its source.
    """
    head = plan.graph.nodes[first]
    is_row_for_row = plan.stage_head(last) != last and preview.made_from == list(range(len(preview.before)))
    if first == last or isinstance(head, SourceNode) or is_row_for_row or not preview.after:
        return preview.made_from
    source = SourceNode(first, head.flow, head.label, head.at, source=SourceKeys(inline=[]))
    graph = part_of(replace(plan.graph, nodes={**plan.graph.nodes, first: source}), [last])
    sources = {name: kept for name, kept in plan.sources.items() if name in graph.nodes}
    with suppress(RefoldError):
        sources[first] = OpenSource.sampled(MemoryReader(preview.before))
        again = _collected(mended(Plan(graph, sources)), first, last)
        if len(again.after) == len(preview.after):
            return again.made_from
    return preview.made_from


def sampled_mistakes(plan: Plan) -> list[Mistake]:
    """The mistakes of a plan that reads samples, which cannot show that a field is in no record."""
    is_sure = all(sample.has_final_schema for sample in _samples(plan))
    return [found if is_sure else _in_sample(found) for found in plan.mistakes]


def _samples(plan: Plan) -> list[SampleReader]:
    return [source.reader for source in plan.sources.values() if isinstance(source.reader, SampleReader)]


def _in_sample(found: Mistake) -> Mistake:
    if type(found.cause) is UnknownFieldError:
        return replace(found, message=f"{found.message} (not in the sample; `refold check` scans everything)")
    return found


def _made_from(collected: Collected, first: str, last: str) -> list[int]:
    before, after = _origins(collected.records[first]), _origins(collected.records[last])
    rows_by_origin: dict[int, list[int]] = {}
    for row, origin in enumerate(before):
        rows_by_origin.setdefault(origin, []).append(row)
    # After an explode, several rows share an origin; they keep their order, so pair them up in turn.
    candidates = (rows_by_origin.get(origin, [-1]) for origin in after)
    return [rows.pop(0) if len(rows) > 1 else rows[0] for rows in candidates]


def _origins(parts: Sequence[Records]) -> list[int]:
    return list(np.concatenate([part.origins for part in parts]).tolist()) if parts else []
