"""The rejects file, which has a line of JSON for each bad record."""

from collections.abc import Sequence

import pyarrow as pa

from refold.execution.bad_records import BadRecord
from refold.files.lines import lines_batch, lines_file
from refold.formats.endings import compression_of
from refold.planning.graph import Graph
from refold.planning.sources import locate_in
from refold.plugins.sink import Destination


def rejects_destination(graph: Graph) -> Destination | None:
    if graph.rejects is None:
        return None
    location = locate_in(graph, graph.rejects, "rejects")
    # An incremental run never meets an earlier run's bad records again, so they must stay.
    return lines_file(
        location, "append" if graph.incremental_sources() else "overwrite", compression_of(location.name)
    )


def as_lines(bad_records: Sequence[BadRecord]) -> pa.RecordBatch:
    return lines_batch([bad.json_line() for bad in bad_records])
