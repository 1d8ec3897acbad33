"""Fuzzes an Avro kernel against the library lane, with bounds checks on.

python tests/fuzz/fuzz_avro.py read --seconds 600
"""

import argparse
import faulthandler
import os
import random
import sys
import tempfile
import time
from pathlib import Path


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kernel", choices=["read", "write"])
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--seed", type=int, default=random.randrange(1 << 32), help="the first case")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        # Cached kernels were compiled without the checks.
        os.environ.update(NUMBA_BOUNDSCHECK="1", NUMBA_CACHE_DIR=folder)
        sys.path.insert(0, str(Path(__file__).parents[1]))
        from support.avro_random import check_reading, check_writing

        check = check_reading if options.kernel == "read" else check_writing
        seed, deadline = options.seed, time.monotonic() + options.seconds
        while time.monotonic() < deadline:
            faulthandler.dump_traceback_later(120, exit=True)
            try:
                check(random.Random(seed), Path(folder))
            except BaseException:
                print(f"failed with --seed {seed}", file=sys.stderr)
                raise
            seed += 1
    print(f"{seed - options.seed} cases passed, from seed {options.seed}")


if __name__ == "__main__":
    main()
