"""Spark's start-up cost, and its throughput beside the local engine's on the same two cores."""

import argparse
import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

from main_job import REFOLD, WORK, Job, make_input
from measuring import measure, median, print_header, print_row
from shapes import SHAPES

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.spark import LOOPBACK, SparkCluster

CORES = 2  # of the cluster: two workers with one each
RECORDS = 4_000_000  # in each copy of the large input
TARGETS = {
    "Avro folder": {"path": "out/parts", "format": "avro"},
    "Parquet folder": {"path": "out/parts", "format": "parquet"},
    "one Avro file": "out/all.avro",
}


def seconds(folder: Path, profile: str, source: str, target: object, rounds: int) -> float:
    settings = {"from": source, "steps": [{"field_selector": SHAPES["customers"].selector}], "to": target}
    (folder / "pipeline.yaml").write_text(json.dumps(settings))
    runs = []
    for _ in range(rounds):
        shutil.rmtree(folder / "out", ignore_errors=True)
        os.sync()
        runs.append(measure([REFOLD, "run", folder / "pipeline.yaml", "--profile", profile]))
        if runs[-1].error:
            sys.exit(f"{profile}: {runs[-1].error}")
    return median(runs).seconds


def compare(folder: Path, copies: int, rounds: int) -> None:
    # Large enough for the compiled kernels, so that loading them counts as start-up on both engines.
    small = make_input(Job("customers", "avro", "avro", 100_000))
    large = make_input(Job("customers", "avro", "avro", RECORDS))
    for copy in range(copies):
        os.link(large, folder / f"copy-{copy}.avro")
    profiles = ("local", "spark")
    start = [seconds(folder, profile, small, "out/all.avro", rounds) for profile in profiles]
    print_header("Job", "Local seconds", "Spark seconds", "Spark's throughput", "Without start-up")
    print_row("start-up: 100,000 records", *(f"{each:.1f}" for each in start), "", "")
    for name, target in TARGETS.items():
        local, spark = (seconds(folder, profile, "copy-*.avro", target, rounds) for profile in profiles)
        shares = (local / spark, (local - start[0]) / (spark - start[1]))
        job = f"{copies * RECORDS:,} records: Avro → {name}"
        print_row(job, f"{local:.1f}", f"{spark:.1f}", *(f"{share:.0%}" for share in shares))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--copies", type=int, default=20, help=f"of {RECORDS:,} records, as the large input")
    parser.add_argument("--rounds", type=int, default=1)
    options = parser.parse_args()
    os.environ.update(LOOPBACK)
    WORK.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=WORK) as name, SparkCluster(Path(name)).running() as cluster:
        profiles = {"local": {"threads": CORES}, "spark": {"engine": "spark", **cluster.settings()}}
        (cluster.folder / "refold.yaml").write_text(json.dumps({"profiles": profiles}))
        compare(cluster.folder, options.copies, options.rounds)


if __name__ == "__main__":
    main()
