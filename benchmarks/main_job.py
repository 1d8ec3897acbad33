"""Times jobs beside the fastest peer, as whole processes, and checks that their outputs agree."""

import argparse
import json
import os
import statistics
import subprocess
import sys
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from glob import glob
from pathlib import Path
from typing import NamedTuple

from drawn import steps_of
from measuring import Measurement, measure, median, print_header, print_row
from peers import able
from shapes import SHAPES

HERE = Path(__file__).parent
WORK = HERE / "work"
REFOLD = Path(sys.executable).with_name("refold")


class Job(NamedTuple):
    shape: str
    source: str
    target: str
    records: int | None = None
    files: int = 1

    @property
    def count(self) -> int:
        return self.records or SHAPES[self.shape].records

    @property
    def task(self) -> str:
        """The shape's name, without the seed of a drawn one."""
        return self.shape if self.shape in SHAPES else self.shape.split()[1]

    @property
    def title(self) -> str:
        return str(self).replace(self.shape, self.task)

    def __str__(self) -> str:
        files = f" in {self.files:,} files" if self.files > 1 else ""
        return f"{self.shape}, {self.count:,}{files}: {self.source} → {self.target}"


DIRECTIONS = [("avro", "avro"), ("jsonl", "jsonl"), ("avro", "parquet"), ("jsonl", "parquet")]
SUITES = {
    "main": [Job("customers", *direction) for direction in DIRECTIONS],
    "shapes": [
        *(Job(shape, *direction) for shape in ("wide", "deep") for direction in DIRECTIONS),
        *(Job("maps", *direction) for direction in DIRECTIONS[:2]),
        *(Job("maps as text", *direction) for direction in DIRECTIONS[2:]),
    ],
    "sizes": [
        *(
            Job("customers", *way, records)
            for records in (1000, 100_000, 1_000_000)
            for way in (DIRECTIONS[2], DIRECTIONS[1])
        ),
        *(Job("customers", source, "parquet", 1_000_000, files=2000) for source in ("avro", "jsonl")),
    ],
    "formats": [
        Job("customers", "jsonl.gz", "parquet", 1_000_000),
        Job("customers", "parquet", "parquet"),
        *(Job(shape, "csv", target) for shape in ("orders", "wide") for target in ("csv", "parquet")),
    ],
    "arrays": [
        Job(f"customers {form}", ending, ending)
        for form in ("each", "sort_by", "sort_by text")
        for ending in ("jsonl", "parquet")
    ],
    "huge": [Job("customers", "avro", "parquet", 40_000_000)],
}


@cache
def make_input(job: Job) -> str:
    """In a process of its own: a child's peak memory starts at that of its parent."""
    call = f"import inputs; print(inputs.input_path(*{(job.shape, job.source, job.count, job.files)}))"
    return subprocess.check_output([sys.executable, "-c", call], cwd=HERE, text=True).strip()


def refold_command(shape: str, source: object, target: object) -> list[object]:
    pipeline = WORK / "pipeline.yaml"
    pipeline.write_text(json.dumps({"from": str(source), "steps": steps_of(shape), "to": str(target)}))
    return [REFOLD, "run", pipeline]


class Race:
    """Finds each job's fastest peer among those that give the same records as refold."""

    def __init__(self, peers: str, rounds: int, checked: int) -> None:
        self.peers, self.rounds, self.checked = peers, rounds, checked
        self.wins: Counter[tuple[str, str]] = Counter()

    def run(self, job: Job) -> tuple[str, Measurement, Measurement]:
        """The peer, its measurement and refold's."""
        sample = job._replace(records=min(job.count, self.checked), files=1)
        self._time("refold", sample).require()
        agreed = _output("refold", job).rename(WORK / f"agreed.{job.target}")
        rivals = sorted(able(job.task, job.source), key=lambda name: -self.wins[job.title, name])
        while rivals:
            peer, first = self._fastest(rivals, job)
            problem = first.error or self._time(peer, sample).error
            if not problem and _agree(agreed, _output(peer, job)):
                break
            print(f"{job}: {peer} is left out: {problem or 'different records'}", file=sys.stderr)
            rivals.remove(peer)
        else:
            sys.exit(f"{job}: no peer agrees")
        self.wins[job.title, peer] += 1
        theirs, ours = [first], [self._time("refold", job).require()]
        for _ in range(self.rounds - 1):
            theirs.append(self._time(peer, job).require())
            ours.append(self._time("refold", job).require())
        return peer, median(theirs), median(ours)

    def _fastest(self, rivals: list[str], job: Job) -> tuple[str, Measurement]:
        """Each is stopped once it has taken longer than the best before it."""
        results: dict[str, Measurement] = {}
        for name in rivals:
            best = min((result.seconds for result in results.values() if not result.error), default=600)
            results[name] = self._time(name, job, best)
            if (error := results[name].error) and results[name].seconds < best:
                print(f"{job}: {name} failed: {error}", file=sys.stderr)
        return min(results.items(), key=lambda pair: (bool(pair[1].error), pair[1].seconds))

    def _time(self, name: str, job: Job, patience: float = 600) -> Measurement:
        source, target = make_input(job), _output(name, job)
        peer_command = [self.peers, HERE / "peers.py", name, job.task, source, target]
        target.unlink(missing_ok=True)
        os.sync()
        _cache(source)
        return measure(
            refold_command(job.shape, source, target) if name == "refold" else peer_command, patience
        )


def _cache(source: str) -> None:
    """Reads it through, so that no program waits for the disk because of its turn."""
    for path in glob(source):
        with open(path, "rb") as stream:
            while stream.read(1 << 20):
                pass


def _output(name: str, job: Job) -> Path:
    return WORK / f"out-{name.replace(' ', '-')}.{job.target}"


def _agree(*outputs: Path) -> bool:
    return len(set(subprocess.check_output([sys.executable, HERE / "fingerprint.py", *outputs]).split())) == 1


def drawn_jobs(seed: int, schemas: int) -> list[Job]:
    jobs = [
        *(Job("nested-{} select", *direction, 4_000_000) for direction in DIRECTIONS),
        Job("nested-{} change", "avro", "avro", 4_000_000),
        Job("nested-{} change", "jsonl", "parquet", 4_000_000),
        Job("nested-{} explode", "avro", "parquet", 4_000_000),
        Job("flat-{} clean", "csv", "parquet", 4_000_000),
        Job("nested-{} select", "jsonl", "parquet", 100_000),
    ]
    return [job._replace(shape=job.shape.format(f"{seed}.{n}")) for n in range(schemas) for job in jobs]


def prepare(jobs: list[Job], checked: int) -> None:
    """Makes the inputs on every core, and has refold compile its kernels."""
    samples = [job._replace(records=min(job.count, checked), files=1) for job in jobs]
    inputs = {(job.shape.split()[0], job.source, job.count, job.files): job for job in jobs + samples}
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(make_input, inputs.values()))
    for job in {job.title: job for job in jobs}.values():
        measure(refold_command(job.shape, make_input(job), _output("refold", job))).require()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", default=["drawn"], help=", ".join(["drawn", *SUITES]))
    parser.add_argument("--peers", required=True, help="the Python that has the peers installed")
    parser.add_argument("--seed", type=int, default=1, help="what the schemas are drawn from")
    parser.add_argument("--schemas", type=int, default=5)
    parser.add_argument("--records", type=int, help="the most records in any job")
    parser.add_argument("--rounds", type=int, default=3, help="0 only makes the inputs")
    parser.add_argument("--checked", type=int, default=20_000, help="on how many records outputs must agree")
    parser.add_argument("--only", default="", help="only the jobs that have this in their name")
    options = parser.parse_args()
    suites = {"drawn": drawn_jobs(options.seed, options.schemas), **SUITES}
    jobs = [job for suite in options.suites for job in suites[suite] if options.only in str(job)]
    jobs = [job._replace(records=min(job.count, options.records or job.count)) for job in jobs]
    prepare(jobs, options.checked)
    if not options.rounds:
        return
    race = Race(options.peers, options.rounds, options.checked)
    results: dict[str, list[tuple[float, float]]] = defaultdict(list)
    print_header("Job", "Fastest peer", "Its seconds", "refold's", "Ratio", "Of CPU time", "Peak MB")
    for job in jobs:
        peer, theirs, ours = race.run(job)
        ratio, of_cpu = theirs.seconds / ours.seconds, theirs.cpu_seconds / ours.cpu_seconds
        results[job.title].append((ratio, ours.peak_megabytes))
        figures = (
            f"{theirs.seconds:.2f} {ours.seconds:.2f} {ratio:.2f}× {of_cpu:.2f}× {ours.peak_megabytes:.0f}"
        )
        print_row(job, peer, *figures.split())
    print()
    print_header("Job", "Median ratio", "Worst ratio", "Peak MB")
    for title, pairs in results.items():
        ratios, peaks = zip(*pairs, strict=True)
        print_row(title, f"{statistics.median(ratios):.2f}×", f"{min(ratios):.2f}×", f"{max(peaks):.0f}")


if __name__ == "__main__":
    main()
