"""What a run asks of its destinations about the runs that were stopped before it."""

from collections.abc import Collection, Iterable

from refold.files.output.destination import FileDestination
from refold.files.output.lock import Lock
from refold.files.output.recovery import decision, for_each, recover, refuse_repeat
from refold.files.output.site import Site, remove_empty
from refold.plugins.sink import Destination, Table
from refold.storage.location import Location

Destinations = Collection[Destination | None]


def members_of(destinations: Iterable[Destination | None]) -> list[Destination]:
    return [member for each in destinations if each for member in each.members()]


def end_stopped_commits(destinations: Destinations) -> list[Location]:
    """Returns the outputs in which it completed one."""
    return end_commits_at(_sites_at(destinations))


def end_commits_at(sites: Collection[Site]) -> list[Location]:
    """It makes no folder."""
    used: list[Site] = []
    for_each(sites, lambda site: used.extend([site] if site.staging.stat() else []))
    if not used:
        return []
    with Lock(used):
        completed = recover(used, sites)
    remove_empty(site.staging for site in used)
    return completed


def refuse_retry(destinations: Destinations, key: str) -> None:
    """Raises `AlreadyCommittedError` if the files hold the run of that key. End stopped commits first."""
    refuse_repeat(_sites_at(destinations), key)


def has_committed(destination: Destination, key: str) -> bool:
    """Completes what was cut short there, to be certain."""
    if isinstance(destination, Table):
        return destination.stored_schema() is not None and destination.has_committed(key)
    end_commits_at(sites := _sites_at([destination]))
    return bool(_receipts(sites, key))


def forget(destinations: Destinations, key: str) -> None:
    """A run's very last act. It keeps the commit's order, so all before one that has the key are done."""
    receipts = _receipts(_sites_at(destinations), key)
    for destination in members_of(destinations):
        if isinstance(destination, Table):
            destination.forget(key)
    for receipt in receipts:
        with receipt.explaining("remove"):
            receipt.delete()


def _receipts(sites: Iterable[Site], key: str) -> list[Location]:
    receipts = []
    for site in sites:
        with site.location.explaining("write"):
            receipts += [receipt] if (receipt := decision(site.staging, key)).stat() else []
    return receipts


def _sites_at(destinations: Destinations) -> list[Site]:
    """Everywhere that an earlier run may have left work for these outputs."""
    sites: list[Site] = []
    for destination in members_of(destinations):
        if isinstance(destination, FileDestination) and not destination.location.is_device:
            with destination.location.explaining("write"):
                sites += Site.all_for(destination)
    return list(dict.fromkeys(sites))
