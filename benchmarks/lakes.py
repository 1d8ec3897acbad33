"""Loads, reads and merges Delta and Iceberg tables, beside a direct call to each table's library."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from measuring import Measurement, measure, print_header, print_row

ROWS, CHANGES, STEP, PARTITIONS = 10_000_000, 100_000, 100_000, 500
REFOLD = Path(sys.executable).with_name("refold")
PLACES = {"Delta": {"path": "table", "format": "delta"}, "Iceberg": {"path": "iceberg://table", "table": "t"}}
MERGE = {"mode": "merge", "key": ".id", "order": ".seq", "delete": '.op === "delete"'}

# pyiceberg's `upsert` knows neither order nor deletes, and compares row by row. This is its fastest way.
DIRECT = {
    "Delta": """
import sys, deltalake, pyarrow.parquet as pq
newer = "s.seq >= t.seq"
table, changes = deltalake.DeltaTable(sys.argv[1] + "/table"), pq.read_table(sys.argv[1] + "/changes.parquet")
merger = table.merge(changes, "s.id = t.id", "s", "t").when_matched_delete(f"s.op = 'delete' AND {newer}")
merger.when_matched_update_all(newer).when_not_matched_insert_all("s.op != 'delete'").execute()
""",
    "Iceberg": """
import sys, pyarrow.compute as pc, pyarrow.parquet as pq
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.expressions import In
table = SqlCatalog("default", uri=f"sqlite:///{sys.argv[1]}/table/catalog.db").load_table("default.t")
changes = pq.read_table(sys.argv[1] + "/changes.parquet")
table.overwrite(changes.filter(pc.field("op") != "delete"), In("id", changes["id"].to_pylist()))
""",
}


def customers(ids: np.ndarray, seq: int) -> pa.Table:
    text = pa.array(ids * 7919 % 1_000_003).cast(pa.string())
    address = pc.make_struct(
        pc.binary_join_element_wise("city", text, " "), ids % 99_991, field_names=["city", "zip"]
    )
    operations = pa.array(["put", "delete"]).take((ids % 10 == 0) * seq)
    return pa.table({"id": ids, "seq": ids + seq, "op": operations, "name": text, "address": address})


def cell(result: Measurement) -> str:
    return result.error or f"{result.seconds:.1f} s, {result.peak_megabytes:.0f} MB"


def run(folder: Path, scale: float) -> None:
    rows, changes = int(ROWS * scale), int(CHANGES * scale)
    with pq.ParquetWriter(folder / "rows.parquet", customers(np.arange(1), 0).schema) as writer:
        for start in range(0, rows, STEP):
            writer.write(customers(np.arange(start, min(start + STEP, rows)), 0))
    ids = np.random.default_rng(0).choice(rows + changes, changes, replace=False)
    pq.write_table(customers(ids, 1), folder / "changes.parquet")

    def refold(source: object, target: object, *steps: object) -> Measurement:
        (folder / "lake.yaml").write_text(json.dumps({"from": source, "steps": steps, "to": target}))
        return measure([REFOLD, "run", folder / "lake.yaml"])

    print_header(f"{rows:,} rows", "Load", "Read", f"Merge {changes:,}", "Direct merge", "Ratio")
    for name, place in PLACES.items():
        results = [refold("rows.parquet", place), refold(place, "read.parquet")]
        shutil.copytree(folder / "table", folder / "loaded")
        results.append(refold("changes.parquet", place | MERGE))
        shutil.rmtree(folder / "table")
        (folder / "loaded").rename(folder / "table")
        results.append(measure([sys.executable, "-c", DIRECT[name], folder]))
        shutil.rmtree(folder / "table")
        print_row(name, *map(cell, results), f"{results[2].seconds / results[3].seconds:.2f}")

    print_header(f"In {PARTITIONS} partitions", "Load", "Merge into half of them")
    part, half = {"add": {"part": f".id % {PARTITIONS}"}}, {"filter": f".part < {PARTITIONS // 2}"}
    for name, place in PLACES.items():
        loaded = refold("rows.parquet", place | {"partition_by": "part"}, part)
        print_row(name, cell(loaded), cell(refold("changes.parquet", place | MERGE, part, half)))
        shutil.rmtree(folder / "table")
