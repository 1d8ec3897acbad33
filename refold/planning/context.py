"""What expressions may know of the run, and of where a record came from."""

import datetime as dt
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from functools import partial
from typing import Any

import pyarrow as pa

from avpath.errors import PathTypeError
from avpath.evaluation.constants import PerRecord
from refold.planning.graph import Graph, Node, SourceNode

RECORD_NUMBER, SOURCE_FILE, SOURCE_PATH = "record_number", "source_file", "source_path"
_PER_RECORD = {RECORD_NUMBER: pa.int64(), SOURCE_FILE: pa.string(), SOURCE_PATH: pa.string()}
NAMES = (*_PER_RECORD, "as_of", "run_started")

# While a step works on a batch: gives the column of a name. The values are never fields, so none can stray.
batch_context: ContextVar[Callable[[str], pa.Array] | None] = ContextVar("batch_context", default=None)


def run_values(graph: Graph) -> dict[str, Any]:
    return {"as_of": graph.as_of, "run_started": graph.started.astimezone(dt.UTC)}


def context_values(graph: Graph, heads: list[Node], used: dict[str, set[str]]) -> Mapping[str, Any]:
    """For a step whose inputs are in the stages of `heads`. Notes in `used` what each source must tell."""

    def use(name: str) -> None:
        for head in heads:
            if not isinstance(head, SourceNode):
                raise ValueError(f"it is not known after `{head.label}`; `add` it as a field before that")
            if head.source.stream:
                raise ValueError("a stream's records come from no file")
            used.setdefault(head.id, set()).add(name)

    values = run_values(graph)
    for name, kind in _PER_RECORD.items():
        values[name] = PerRecord(pa.field("", kind, False), partial(_column, name), partial(use, name))
    if graph.is_live:
        values["as_of"] = PerRecord(pa.field("", pa.date32()), partial(_column, "as_of"), _refuse_as_of)
    return values


def _refuse_as_of() -> None:
    raise ValueError("a stream runs for many days; take the date from a field of the record")


def _column(name: str, records: int) -> pa.Array:
    if not records:
        return pa.array([], _PER_RECORD[name])
    column_of = batch_context.get()
    if column_of is None or len(column := column_of(name)) != records:
        message = f"${name} differs from record to record, so it cannot be used here"
        raise PathTypeError(message, f"${name}", 0)
    return column
