"""Ends the commits that were cut short, and tells a run that it is the retry of one.

A commit is decided by making one file beside its first output's staging folder. Each output's plan names that
file, so any run can tell whether to carry a plan out or drop it. If the run has a key, the file is named by
it and stays as a receipt until the run, or its retry, has nothing else left to do.
"""

import posixpath
import time
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress

from refold.errors import RunError
from refold.files.output.runs import has_died
from refold.files.output.site import Site
from refold.files.staging import Journal, TornJournalError, is_staging, unusable_journal
from refold.plugins.sink import AlreadyCommittedError
from refold.storage.location import Location

ENDING_SECONDS = 3.0  # how long a live run may take from its commit to removing its receipt


def decision(staging: Location, run_or_key: str) -> Location:
    # Not inside the staging folder, whose removal would have to come after the receipt's.
    return Location(staging.connector, f"{staging.path}.{run_or_key}")


def address(staging: Location, seen_from: Location) -> str:
    """Relative where it can be, so that a project can move."""
    ours, theirs = seen_from.connector, staging.connector
    if (ours.scheme, ours.authority) == (theirs.scheme, theirs.authority):
        return posixpath.relpath(staging.path, seen_from.path)
    return str(staging)


def for_each(sites: Iterable[Site], action: Callable[[Site], object]) -> None:
    for site in sites:
        with site.location.explaining("write"):
            action(site)


def recover(locked: Collection[Site], reachable: Collection[Site]) -> list[Location]:
    """Returns the outputs in which it completed a commit."""
    stagings = {str(site.staging): site.staging for site in reachable}
    confirmed: set[str] = set()
    completed = []

    def decide_plans(site: Site) -> None:
        for run in site.runs_with(".plan"):
            if run in confirmed or _is_decided(site, run, stagings):
                site.confirm_plan(run)
            else:
                site.remove([f"{run}.plan"])

    def complete_journals(site: Site) -> None:
        for run in site.runs_with(".journal"):
            journal = site.journal(run)
            _drop_spent_decision(run, journal, _peers(site, journal, stagings))
            site.apply(run, journal)
            site.remove([f"{run}.journal"])
            site.discard(run)
            completed.append(site.location)
        site.remove(site.leftovers())

    for_each(locked, lambda site: confirmed.update(site.runs_with(".journal")))
    for_each(locked, decide_plans)
    for_each(locked, complete_journals)
    return completed


def refuse_repeat(sites: Collection[Site], key: str) -> None:
    """Raises `AlreadyCommittedError`. Call it once the stopped commits are completed."""
    for site in sites:
        with site.location.explaining("write"):
            receipt = decision(site.staging, key)
            if _was_left_behind(receipt):
                if not all(site.is_free() for site in sites):
                    raise AlreadyCommittedError(site.location)
                receipt.delete()  # somebody removed the outputs, to start afresh


def _was_left_behind(receipt: Location) -> bool:
    """Not so if its run is just ending: two runs at once both add their records."""
    deadline = time.monotonic() + ENDING_SECONDS
    while receipt.stat():
        with suppress(FileNotFoundError):
            if has_died(receipt.read_bytes().decode(errors="replace")) or time.monotonic() > deadline:
                return True
        time.sleep(0.02)
    return False


def _is_decided(site: Site, run: str, stagings: dict[str, Location]) -> bool:
    location = site.staging / f"{run}.plan"
    try:
        plan = Journal.read(location)
    except TornJournalError:
        return False  # the decision comes after every plan is whole
    if not plan.outputs:
        return False  # its first journal would have decided it
    if first := _peers(site, plan, stagings)[0]:
        return bool(decision(first, plan.key or run).stat())
    raise RunError(
        f"cannot write {site.location}: a stopped run began to commit there, and only {plan.outputs[0]} "
        "tells how far it came\nrun the pipeline that writes both again, which ends that commit"
    )


def _peers(site: Site, journal: Journal, stagings: dict[str, Location]) -> list[Location | None]:
    """The staging folders of a commit's outputs. None for one on storage that this run does not write to."""
    peers = []
    for name in journal.outputs:
        path = posixpath.normpath(posixpath.join(site.staging.path, name))
        if not is_staging(posixpath.basename(path)):
            raise unusable_journal(site.staging / "*", "it names a folder that is not refold's")
        peers.append(Location(site.staging.connector, path) if name.startswith(".") else stagings.get(name))
    return peers


def _drop_spent_decision(run: str, journal: Journal, peers: list[Location | None]) -> None:
    if journal.key or not peers or not (first := peers[0]):
        return
    with suppress(OSError):  # this run may have no right to the other outputs
        if all(peer and not (peer / f"{run}.plan").stat() for peer in peers):
            decision(first, run).delete()
