"""Puts the core's part of `mode: merge` before a destination."""

import tempfile
from pathlib import Path

import pyarrow as pa

from avpath.arrow import holdings
from refold.errors import mistake
from refold.planning.graph import Graph
from refold.plugins.processor import Workspace
from refold.plugins.sink import Destination, MergeKeys, Sink

_MOST_MEMORY = 256 << 20  # more makes a merge no faster


def check_merge_keys(sink: Sink) -> None:
    if sink.mode == "merge" and not sink.key:
        raise mistake("a merge needs a `key`", "mode", hint="say what tells records apart, as in `key: .id`")
    if sink.mode != "merge" and (stray := [name for name in MergeKeys.model_fields if getattr(sink, name)]):
        hint = "add `mode: merge`, or leave it out"
        raise mistake(f"`{stray[0]}` goes with `mode: merge`", stray[0], hint=hint, text=stray[0])


def merging(
    destination: Destination, sink: Sink, marked: pa.Schema, graph: Graph, answer: holdings.Answer
) -> Destination:
    """`marked` is the records' schema as a step would see it."""
    from refold.commit.merges import with_merge
    from refold.planning.origins import without_origins
    from refold.relational.changes import Merge
    from refold.relational.merging import MergeRule

    engine = graph.profile.engine
    folder = getattr(engine, "spill_folder", None) or Path(tempfile.gettempdir())
    room = Workspace(min(getattr(engine, "memory", _MOST_MEMORY), _MOST_MEMORY), 1, folder)
    merge = Merge(MergeRule(sink, marked, graph.parameters.values, answer), without_origins(marked), room)
    return with_merge(destination, merge)
