"""Fuzz the JSON kernels against the library lane, with bounds checks on.

python tests/fuzz/fuzz_json.py read --seconds 600
"""

import argparse
import os
import random
import sys
import tempfile
import time
from pathlib import Path


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("direction", choices=["read", "write"])
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--seed", type=int, default=random.randrange(10**9), help="the first case")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(NUMBA_BOUNDSCHECK="1", NUMBA_CACHE_DIR=folder)
        sys.path.insert(0, str(Path(__file__).parents[1]))
        from support import json_cases

        path, seed = Path(folder, "case.jsonl"), options.seed
        deadline = time.monotonic() + options.seconds
        while time.monotonic() < deadline:
            chance = random.Random(seed)
            try:
                if options.direction == "read":
                    json_cases.check_reading_lanes(chance, path)
                else:
                    json_cases.check_round_trip(chance, path)
                    json_cases.check_doubles(chance)
            except Exception as error:
                error.add_note(f"repeat with --seed {seed}")
                raise
            seed += 1
    print(f"{seed - options.seed} cases passed")


if __name__ == "__main__":
    main()
