"""Fuzzes kernels against the library lane, with bounds checks on.

python tests/fuzz/fuzz_kernels.py avro-read --seconds 600
"""

import argparse
import faulthandler
import os
import random
import sys
import tempfile
import time
from pathlib import Path

SECONDS_TO_CALL_IT_A_HANG = 120


def checks_in(folder):
    sys.path.insert(0, str(Path(__file__).parents[1]))
    from support import avro_random, bulk_cases, csv_cases, json_cases, loop_cases, parquet_cases

    def write_json(chance):
        json_cases.check_round_trip(chance, folder / "case.jsonl")
        json_cases.check_doubles(chance)

    return {
        "avro-read": lambda chance: avro_random.check_reading(chance, folder),
        "avro-write": lambda chance: avro_random.check_writing(chance, folder),
        "json-read": lambda chance: json_cases.check_reading_lanes(chance, folder / "case.jsonl"),
        "json-write": write_json,
        "csv-read": lambda chance: csv_cases.check_reading(chance, folder / "case.csv"),
        "csv-write": csv_cases.check_writing,
        "parquet-write": lambda chance: parquet_cases.check_writing(chance, folder),
        "selections": bulk_cases.check_bulk,
        "functions": loop_cases.check_loops,
    }


def main(folder):
    os.environ.update(NUMBA_BOUNDSCHECK="1", NUMBA_CACHE_DIR=folder)
    checks = checks_in(Path(folder))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kernels", choices=checks)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--seed", type=int, default=random.randrange(1 << 32), help="the first case")
    options = parser.parse_args()
    seed, deadline = options.seed, time.monotonic() + options.seconds
    while time.monotonic() < deadline:
        faulthandler.dump_traceback_later(SECONDS_TO_CALL_IT_A_HANG, exit=True)
        try:
            checks[options.kernels](random.Random(seed))
        except BaseException as error:
            error.add_note(f"repeat with --seed {seed}")
            raise
        seed += 1
    print(f"{options.kernels}: {seed - options.seed:,} cases passed, from seed {options.seed}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(scratch)
