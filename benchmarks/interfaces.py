"""Times what users call, other than `refold run` on local files. HDFS is timed if its URL is given."""

import argparse
import sys
import tempfile

from main_job import HERE, REFOLD, WORK, Job, make_input, refold_command
from measuring import measure, median, print_header, print_row
from shapes import SHAPES

EXAMPLE = HERE.parent / "examples/customers"


def show(title: str, command: list[object], rounds: int = 3) -> None:
    result = median([measure(command) for _ in range(rounds + 1)][1:])
    print_row(title, result.error or f"{result.seconds:.2f}", f"{result.peak_megabytes:.0f}")


def first_run(shape: str, ending: str) -> None:
    command = refold_command(shape, make_input(Job(shape, ending, ending, 1_000_000)), WORK / f"out.{ending}")
    with tempfile.TemporaryDirectory() as cache:
        cold, warm = (measure(["env", f"NUMBA_CACHE_DIR={cache}", *command]) for _ in range(2))
    print_row(
        f"compiling, once, {ending} → {ending}",
        f"+{cold.seconds - warm.seconds:.1f}",
        f"{cold.peak_megabytes:.0f}",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hdfs", help="a folder to write in, such as webhdfs://127.0.0.1:9870/bench")
    hdfs = parser.parse_args().hdfs
    large = make_input(Job("customers", "avro", "parquet"))
    print_header("Call", "Seconds", "Peak MB")
    show("`refold --help`", [REFOLD, "--help"], 9)
    show("`refold select`, 12 records", [REFOLD, "select", EXAMPLE / "customers.avro", "id=.id"], 9)
    show("`refold preview`, 12 records", [REFOLD, "preview", EXAMPLE / "pipeline.yaml"], 9)
    preview = [REFOLD, "preview", refold_command("customers", large, WORK / "out.parquet")[-1]]
    show("`refold preview`, 4 million records", preview)
    call = f"import refold; refold.select({large!r}, {SHAPES['customers'].selector!r})"
    show("`refold.select` in Python, 4 million records to a table", [sys.executable, "-Pc", call])
    for sign in ("==", "==="):
        where = f'.location.country {sign} "Côte d\'Ivoire"'
        command = [REFOLD, "select", large, "id=.id", "--where", where, "--to", WORK / "out.parquet"]
        show(f"a filter with `{sign}` on text that is not ASCII, 4 million records", command)
    for shape, ending in (
        ("customers", "avro"),
        ("customers", "jsonl"),
        ("orders", "csv"),
        ("customers", "parquet"),
    ):
        first_run(shape, ending)
    if hdfs:
        measure([REFOLD, "convert", large, f"{hdfs}/in.avro"])
        show(
            "the main job, Avro on HDFS → Parquet on HDFS",
            refold_command("customers", f"{hdfs}/in.avro", f"{hdfs}/out.parquet"),
        )


if __name__ == "__main__":
    main()
