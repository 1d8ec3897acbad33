import json
import os
import subprocess
import sys
import textwrap
from decimal import Decimal
from pathlib import Path

import pyarrow as pa

from avpath.values import to_records
from refold.api import Pipeline
from refold.execution.job import collect
from refold.formats.memory import MemoryReader
from refold.pipeline.yaml_text import parse_document
from refold.planning.plan import make_plan

REFOLD = str(Path(sys.executable).with_name("refold"))


def pipeline_of(text, folder="."):
    return Pipeline.from_document(parse_document(textwrap.dedent(text), "pipeline.yaml"), folder)


def run_steps_to_table(records, steps, *, folder=".", parameters=None, **other_flows):
    """Runs YAML steps on records or a table. The checked schema must be the one given, on empty input too."""
    pipeline = pipeline_of(
        "flows:\n  main:\n    steps:\n" + textwrap.indent(textwrap.dedent(steps), "      "), folder
    )
    pipeline.document.data["parameters"] = parameters or {}
    readers = {}
    for name, data in {"main": records, **other_flows}.items():
        pipeline.flow(name).read(inline=[])
        readers[f"{name}.from"] = (
            MemoryReader(data) if isinstance(data, pa.Table) else MemoryReader.of_records(data)
        )
    empty = {name: MemoryReader(reader.table.schema.empty_table()) for name, reader in readers.items()}
    graph = pipeline.graph()
    end = graph.ends["main"]
    tables = []
    for sources in (
        [readers] if any("rows" in str(step.get("expect")) for step in _steps(pipeline)) else [readers, empty]
    ):
        with pipeline.placing_mistakes():
            collected = collect(make_plan(graph, replaced=sources), [end])
        for part in collected.records[end]:
            assert part.batch.schema.equals(collected.plan.schemas[end], check_metadata=True)
            part.batch.validate(full=True)
        tables.append(collected.table(end))
    assert tables[0].schema.equals(tables[-1].schema, check_metadata=True)
    return tables[0]


def _steps(pipeline):
    return pipeline.document.data["flows"]["main"]["steps"]


def run_steps(records, steps, **options):
    return to_records(run_steps_to_table(records, steps, **options))


def refold(*arguments, cwd=None, stdin=None, env=None):
    """Runs the installed command."""
    return subprocess.run(
        [REFOLD, *map(str, arguments)],
        cwd=cwd,
        input=stdin,
        env={**os.environ, **(env or {})},
        capture_output=True,
        encoding="utf-8",
    )


def json_lines(path):
    """Parsed exactly, and split on line feeds only."""
    lines = Path(path).read_text(encoding="utf-8").split("\n")
    return [json.loads(line, parse_float=Decimal) for line in lines if line]
