"""Times each restructuring feature, table and format through `refold run`, Python and the server's job API.

A cell has the CPU seconds and, in brackets, the wall seconds. The CPU time is refold's own, without that of
PostgreSQL or the API. Python and the server are warm: each has run the feature on the smallest input before.
"""

import argparse
import json
import multiprocessing
import os
import re
import shutil
import sqlite3
import sys
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple
from xml.sax.saxutils import escape

from drawn import shape_named
from inputs import WORK, input_path
from measuring import Measurement, measure, print_header, print_row
from streaming import Client, server

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.postgres import running_postgres

REFOLD = Path(sys.executable).with_name("refold")
PAGE_RECORDS = 500
PUSH_RECORDS = 5000


class Feature(NamedTuple):
    """A source that is a bare ending is the drawn input. `stored` is where a copy of it is put beforehand."""

    steps: Any = ()
    source: Any = "avro"
    to: Any = "out/a.parquet"
    stored: Any = None
    shape: str = "nested"


def select(value: Any, **more: Any) -> Feature:
    return Feature([{"field_selector": {"id": ".id", "value": value}}], **more)


def table_features(name: str, place: dict[str, Any]) -> dict[str, Feature]:
    cursor = place | {"incremental": ".id"}
    return {
        f"{name} load": Feature(to=place | {"mode": "overwrite"}),
        f"{name} read": Feature(source=place, stored=place),
        f"{name} cursor": Feature(source=cursor, to={"path": "out/new/", **APPEND}, stored=place),
        f"{name} merge": Feature(CHANGES, to=place | MERGE, stored=place | MERGE),
    }


MERGE = {"mode": "merge", "key": ".id"}
APPEND = {"format": "parquet", "mode": "append"}
CHANGES = [{"filter": ".id % 10 == 0"}, {"update": {".owner.email": "upper(.)"}}]
PARTITIONED = {"path": "out/parts/", "format": "parquet", "partition_by": "quantity"}
SQLITE = {"path": "out/a.sqlite", "table": "t"}
POSTGRESQL = {"path": "postgresql://bench/features", "table": "t"}
PAGED = {"path": "http://API", "records": ".data", "pages": {"cursor": ".next", "query": "after"}}
EACH = {"each": ".items", "fields": {"sku": ".sku", "size": "length(.sku) * ^.id", "at": "position()"}}
NAMED = "map(.visits, $visit -> map(^.items, concat($visit.place, .sku)))"
CONTEXT = {"file": "$source_file", "day": "$as_of", "started": "$run_started"}
BY_KIND = "from_entries(map(group_by(.events, .kind), record('key', .key, 'value', count(.items))))"
FEATURES = {
    "copy avro": Feature(),
    "copy jsonl": Feature(source="jsonl"),
    "copy flat": Feature(shape="flat"),
    "copy jsonl to jsonl": Feature(source="jsonl", to="out/a.jsonl"),
    "each": select(EACH),
    "each in update": Feature([{"update": {".items": EACH | {"each": "."}}}]),
    "named items": select(NAMED),
    "sort_by": select("sort_by(.items, .sku)"),
    "distinct_by": select("distinct_by(.events, .kind)"),
    "group_by": select("group_by(.events, .kind)"),
    "min_by, max_by": select("record('a', min_by(.items, .sku), 'b', max_by(.items, .sku))"),
    "any, all": select("any(.events, .kind === 'other') && all(.items, length(.sku) > 7)"),
    "index_of": select("index_of(.visits.place, 'Peru')"),
    "slice, concat_arrays": select("concat_arrays(slice(.items, 1, 3), .items)"),
    "range": select("range(.id % 8)"),
    "zip": select("zip(.items.sku, .visits.place)"),
    "JSONPath slices": select("$.items[::-2].sku"),
    "entries": select("entries(.owner)"),
    "from_entries": select(BY_KIND),
    "get": select(f"get({BY_KIND}, .events[0].kind)"),
    "merge objects": Feature([{"update": {".": "merge(.owner, record('id', .id))"}}]),
    "rename at depth": Feature([{"rename": {"..*": "upper(.)"}}]),
    "update_all": Feature([{"update_all": {"kind": "string", "value": "trim(.)"}}]),
    "nest": Feature([{"flatten": "."}, {"nest": "."}]),
    "omit_nulls": Feature(source="jsonl", to={"path": "out/a.jsonl", "omit_nulls": True}),
    "optional field": Feature([{"add": {"code": ".coupon?.code"}}], "jsonl"),
    "types": Feature(source={"path": "jsonl", "types": {".id": "decimal(12, 0)", ".zip": "string"}}),
    "destination schema": Feature(source="jsonl", to={"path": "out/a.parquet", "schema": "agreed.avsc"}),
    "normalize": Feature(to={"path": "out/a.parquet", "normalize": ".id"}),
    "context": Feature([{"add": CONTEXT}]),
    "record number": Feature([{"add": {"number": "$record_number"}}]),
    "include": Feature([{"include": "included.yaml"}]),
    "file merge": Feature(CHANGES, to={"path": "out/a.parquet"} | MERGE, stored="out/a.parquet"),
    "file merge, jsonl": Feature(CHANGES, to={"path": "out/a.jsonl"} | MERGE, stored="out/a.jsonl"),
    "file merge, all": Feature(to={"path": "out/a.avro"} | MERGE, stored="out/a.avro"),
    "partitions merge": Feature(CHANGES[:1], to=PARTITIONED | MERGE, stored=PARTITIONED, shape="flat"),
    "overwrite_partitions": Feature(
        to=PARTITIONED | {"mode": "overwrite_partitions"}, stored=PARTITIONED, shape="flat"
    ),
    **table_features("SQLite", SQLITE),
    **table_features("PostgreSQL", POSTGRESQL),
    **table_features("Delta", {"path": "out/delta", "format": "delta"}),
    **table_features("Iceberg", {"path": "out/iceberg", "format": "iceberg", "table": "t"}),
    "SQLite normalize": Feature(to=SQLITE | {"normalize": ".id"}),
    "PostgreSQL normalize": Feature(to=POSTGRESQL | {"normalize": ".id"}),
    "paged API": Feature(source=PAGED),
    "paged API cursor": Feature(source=PAGED | {"incremental": ".id"}, to={"path": "out/new/", **APPEND}),
    "Excel write": Feature(to="out/a.xlsx", shape="flat"),
    "Excel read": Feature(source="out/in.xlsx", stored="out/in.xlsx", shape="flat"),
    "XML read": Feature(source="xml"),
    "ORC write": Feature(to="out/a.orc"),
    "ORC read": Feature(source="out/in.orc", stored="out/in.orc"),
    "Arrow write": Feature(to="out/a.arrow"),
    "Arrow read": Feature(source="out/in.arrow", stored="out/in.arrow"),
}
FRAMES = ["arrow", "polars", "pandas"]
OTHERS = ["schema diff", *(f"frames, {kind}" for kind in FRAMES), "stream merge"]


def as_xml(name: str, value: Any) -> str:
    if isinstance(value, list):
        return "".join(as_xml(name, item) for item in value)
    if isinstance(value, dict):
        return f"<{name}>{''.join(as_xml(*pair) for pair in value.items())}</{name}>"
    return "" if value is None else f"<{name}>{escape(str(value))}</{name}>"


def drawn_input(shape: str, ending: str, records: int) -> str:
    if ending != "xml":
        return str(input_path(shape, ending, records))
    lines = input_path(shape, "jsonl", records)
    if not (path := lines.with_suffix(".xml")).exists():
        elements = (as_xml("record", json.loads(line)) for line in lines.read_text().splitlines())
        path.write_text("\n".join(["<records>", *elements, "</records>"]))
    return str(path)


class Pages(BaseHTTPRequestHandler):
    """Serves an input in `WORK`. The cursor is a place in the file."""

    protocol_version, wbufsize, disable_nagle_algorithm = "HTTP/1.1", -1, True

    def do_GET(self) -> None:
        name, _, after = self.path.partition("?after=")
        with (WORK / Path(name).name).with_suffix(".jsonl").open("rb") as file:
            file.seek(int(after or 0))
            data = b",".join(line.rstrip() for line in islice(file, PAGE_RECORDS))
            body = b'{"data": [%s], "next": %s}' % (data, b"%d" % file.tell() if file.peek(1) else b"null")
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass


def timed(call: Any, *arguments: Any) -> Measurement:
    started, cpu = time.perf_counter(), time.process_time()
    call(*arguments)
    return Measurement(time.perf_counter() - started, 0, time.process_time() - cpu)


def run_in_python(path: Path) -> None:
    import refold

    refold.load(path).run()


def through_frames(kind: str, path: str) -> Measurement:
    """A frame goes in, and one of its kind comes out."""
    import refold

    reading, pipeline = refold.Pipeline(), refold.Pipeline()
    reading.flow().read(path)
    pipeline.flow().read(getattr(reading, f"to_{kind}")()).update({".owner.email": "upper(.)"})
    return timed(getattr(pipeline, f"to_{kind}"))


def on_server(port: int, start: Any, is_done: Any) -> Measurement:
    client = Client(port)
    cpu, started = client.cpu_seconds(), time.perf_counter()
    job = start(client)
    while not is_done(client, job):
        time.sleep(0.005 + (time.perf_counter() - started) / 20)  # each question costs the server CPU time
    return Measurement(time.perf_counter() - started, 0, client.cpu_seconds() - cpu)


def start_job(client: Client) -> int:
    return json.load(client.open("/v4/jobGroups", b'{"wrangledDataset": {"id": "job.yaml"}}'))["id"]


def is_complete(client: Client, job: int) -> bool:
    if (status := json.load(client.open(f"/v4/jobGroups/{job}/status"))) == "Failed":
        sys.exit(client.open(f"/v4/jobGroups/{job}").read().decode())
    return status == "Complete"


class Bench:
    def __init__(self, stack: ExitStack, seed: int, with_postgres: bool) -> None:
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=WORK))).resolve()
        self.seed, self.nested = seed, f"nested-{seed}"
        os.environ["REFOLD_HOME"] = str(self.folder / ".home")
        self.postgres = stack.enter_context(running_postgres()) if with_postgres else None
        if self.postgres:
            self.postgres.run("postgres", "CREATE DATABASE features")
            connections = {"bench": self.postgres.settings}
            self.write("refold.yaml", {"profiles": {"local": {"connections": connections}}})
        self.write("included.yaml", {"steps": CHANGES[1:]})
        self.write("agreed.avsc", shape_named(self.nested).schema)
        self.api = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Pages))
        threading.Thread(target=self.api.serve_forever, daemon=True).start()
        # A child's peak memory starts at its parent's, so all work is done elsewhere.
        self.pool = stack.enter_context(ProcessPoolExecutor(1, multiprocessing.get_context("spawn")))
        self.port = stack.enter_context(server(self.folder, 7200))

    def write(self, name: str, content: Any) -> Path:
        (self.folder / name).write_text(json.dumps(content))
        return self.folder / name

    def in_python(self, call: Any, *arguments: Any) -> Any:
        return self.pool.submit(call, *arguments).result()

    def prepared(self, feature: Feature, records: int) -> Path:
        """Clears the last run's outputs, and gives the pipeline file."""
        shape = f"{feature.shape}-{self.seed}"
        shutil.rmtree(self.folder / "out", ignore_errors=True)
        shutil.rmtree(self.folder / ".refold", ignore_errors=True)
        if self.postgres:
            self.postgres.run("features", "DROP SCHEMA public CASCADE; CREATE SCHEMA public")
        if feature.stored:
            copy = {"from": self.in_python(drawn_input, shape, "avro", records), "to": feature.stored}
            self.in_python(run_in_python, self.write("stored.yaml", copy))
        source = dict(feature.source) if isinstance(feature.source, dict) else {"path": feature.source}
        if source["path"].isalpha():
            source["path"] = self.in_python(drawn_input, shape, source["path"], records)
        elif source["path"] == PAGED["path"]:
            name = Path(self.in_python(drawn_input, shape, "jsonl", records)).stem
            source["path"] = f"http://127.0.0.1:{self.api.server_port}/{name}"
        return self.write("job.yaml", {"from": source, "steps": feature.steps, "to": feature.to})

    def run(self, name: str, way: str, records: int) -> Measurement | None:
        if name in FEATURES:
            path = self.prepared(FEATURES[name], records)
            if way == "cli":
                return measure([REFOLD, "run", path])
            if way == "python":
                return self.in_python(timed, run_in_python, path)
            return on_server(self.port, start_job, is_complete)
        avro, lines = (self.in_python(drawn_input, self.nested, end, records) for end in ("avro", "jsonl"))
        if (name, way) == ("schema diff", "cli"):
            return measure([REFOLD, "schema", "diff", lines, lines])
        if name.startswith("frames") and way == "python":
            return self.in_python(through_frames, name.split()[-1], avro)
        return self.stream_merge(lines, records) if (name, way) == ("stream merge", "server") else None

    def stream_merge(self, lines: str, records: int) -> Measurement:
        """From the first push until a SQLite table has the last record, on a server of its own."""

        def push(client: Client) -> None:
            with open(lines, "rb") as file:
                while part := b",".join(islice(file, PUSH_RECORDS)):
                    client.open("/streams/changes/records", b'{"records": [%s]}' % part).read()

        def is_running(client: Client, _: None) -> bool:
            (status,) = json.load(client.open("/deployments"))["deployments"]
            return status["state"] == "running"

        def is_stored(*_: object) -> bool:
            place = f"file:{folder}/a.sqlite?mode=ro"
            with suppress(sqlite3.OperationalError), closing(sqlite3.connect(place, uri=True)) as database:
                return database.execute("SELECT max(id) FROM t").fetchone() == (records - 1,)
            return False

        source = {"stream": "changes", "schema": str(self.folder / "agreed.avsc")}
        to = {"path": "a.sqlite", "table": "t", "roll_every": "1s"} | MERGE
        with tempfile.TemporaryDirectory(dir=WORK) as folder:
            Path(folder, "stream.yaml").write_text(json.dumps({"from": source, "to": to}))
            with server(folder) as port:
                on_server(port, bool, is_running)
                return on_server(port, push, is_stored)


def shown(result: Measurement | None) -> str:
    return (result.error or f"{result.cpu_seconds:.2f} ({result.seconds:.2f})") if result else ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--only", default="", help="a regular expression for the features to time beside the copies"
    )
    parser.add_argument("--records", type=int, nargs="+", default=[1000, 250_000], help="at most 250,000")
    parser.add_argument("--ways", nargs="+", choices=(ways := ["cli", "python", "server"]), default=ways)
    parser.add_argument("--seed", type=int, default=18)
    options = parser.parse_args()
    names = [name for name in [*FEATURES, *OTHERS] if re.search(f"^copy |{options.only}", name)]
    cases = [(way, records) for records in options.records for way in options.ways]
    WORK.mkdir(exist_ok=True)
    with ExitStack() as stack:
        bench = Bench(stack, options.seed, any("PostgreSQL" in name for name in names))
        print_header("Feature", *(f"{way}, {records:,}" for way, records in cases), "Peak MB of the CLI")
        for name in names:
            if name in FEATURES and (first := bench.run(name, "cli", 1000)).error:
                print_row(name, first.error)
                continue
            for way in {*options.ways} - {"cli"}:
                bench.run(name, way, 1000)
            results = {case: bench.run(name, *case) for case in cases}
            peaks = (
                f"{each.peak_megabytes:.0f}" for (way, _), each in results.items() if each and way == "cli"
            )
            print_row(name, *map(shown, results.values()), ", ".join(peaks))


if __name__ == "__main__":
    main()
