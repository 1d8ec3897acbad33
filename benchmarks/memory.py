"""Peak memory: that it stays flat as the input grows, and that whole steps keep to the profile's `memory`."""

import argparse
import json
import tempfile
from pathlib import Path

from main_job import DIRECTIONS, REFOLD, WORK, Job, make_input, refold_command
from measuring import measure, print_header, print_row

SMALL, LARGE = 400_000, 4_000_000
# As JSON these records take 9.4 GB, and as Arrow 5.4 GB.
SPILLED_RECORDS = 16_000_000
WHOLE_STEPS = {
    "sort": {"sort": ".email"},
    "aggregate": {"aggregate": {"by": {"email": ".email"}, "fields": {"n": "count()", "all": "list(.)"}}},
    "join": {"join": {"with": "right", "match": {".email": ".email"}, "prefix": "right_"}},
}


def flat() -> None:
    print_header("Job", f"Peak MB, {SMALL:,} records", f"Peak MB, {LARGE:,}", "Growth")
    for source, target in DIRECTIONS:
        inputs = [make_input(Job("customers", source, target, records)) for records in (SMALL, LARGE)]
        output = WORK / f"out.{target}"
        small, large = (measure(refold_command("customers", path, output)).peak_megabytes for path in inputs)
        output.unlink()
        print_row(f"{source} → {target}", f"{small:.0f}", f"{large:.0f}", f"{large / small - 1:+.0%}")


def spilling() -> None:
    print_header("Step, with `memory: 1GB`", "Seconds", "Peak MB")
    source = make_input(Job("customers", "avro", "avro", SPILLED_RECORDS))
    right = make_input(Job("customers", "avro", "avro", SMALL))
    for name, step in WHOLE_STEPS.items():
        flows = {"right": {"from": right}} if name == "join" else {}
        flows["main"] = {"from": source, "steps": [step], "to": "out.avro"}
        with tempfile.TemporaryDirectory(dir=WORK) as folder:
            Path(folder, "refold.yaml").write_text(json.dumps({"profiles": {"local": {"memory": "1GB"}}}))
            Path(folder, "pipeline.yaml").write_text(json.dumps({"flows": flows}))
            result = measure([REFOLD, "run", Path(folder, "pipeline.yaml")])
        print_row(name, result.error or f"{result.seconds:.0f}", f"{result.peak_megabytes:.0f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["flat", "spilling"])
    {"flat": flat, "spilling": spilling}[parser.parse_args().part]()
