"""Fuzzes avpath's parser and evaluator, and row steps: python tests/fuzz/fuzz_avpath.py --seconds 600"""

import argparse
import faulthandler
import random
import sys
import time
import traceback
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SECONDS_TO_CALL_IT_A_HANG = 60


def main():
    sys.path[:0] = [str(ROOT), str(ROOT / "tests")]
    from support.avpath_properties import CHECKS
    from support.step_chains import check_chain

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--seed", type=int, default=random.randrange(10**9), help="the first seed")
    options = parser.parse_args()
    faulthandler.enable()
    seed, failures, end = options.seed, 0, time.monotonic() + options.seconds
    print(f"starting at seed {seed}", flush=True)
    while time.monotonic() < end:
        faulthandler.dump_traceback_later(SECONDS_TO_CALL_IT_A_HANG, exit=True)
        for check in [*CHECKS, check_chain]:
            try:
                check(seed)
            except Exception:
                failures += 1
                print(f"{check.__name__}({seed}) failed:\n{traceback.format_exc()}", flush=True)
        seed += 1
    print(f"{seed - options.seed} seeds, {failures} failures")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
