"""The one commit protocol: every output is staged, each table commits, and then all the files or none."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Self, cast

from msgspec.structs import replace

from refold.commit.conflicts import check_destinations, check_stored
from refold.commit.retrying import has_committed, members_of
from refold.commit.siblings import SiblingOutputs, Siblings
from refold.errors import RunError
from refold.files.output.destination import FileDestination
from refold.files.output.lock import Lock
from refold.files.output.outputs import DeviceOutput, StagedOutput
from refold.files.output.recovery import (
    address,
    decision,
    for_each,
    recover,
    refuse_repeat,
)
from refold.files.output.runs import new_run_name
from refold.files.output.site import Site, remove_empty
from refold.files.source import files_among
from refold.files.staging import Journal
from refold.plugins.sink import Destination, Output, Table, TableOutput
from refold.plugins.source import Input
from refold.storage.location import Location


class Transaction:
    """Use it in a `with` block: whatever is not committed by its end is removed.

    Give it a `key` if a retry would add the same records again, and `forget` that once the run has ended.
    `table_keys` has, by name, the tables that note another.
    """

    def __init__(
        self, inputs: Sequence[Input], key: str | None = None, table_keys: Mapping[str, str] = {}
    ) -> None:
        self.guards: list[Callable[[], None]] = []  # called under the lock, before anything commits
        self.completed: list[str] = []  # the outputs in which it completed other runs' commits
        self._key, self._table_keys = key, dict(table_keys)
        self._inputs = files_among(inputs)
        self._run = new_run_name()
        self._outputs: dict[Destination, Output] = {}
        self._opened: list[Destination] = []
        self._gathering: dict[Destination, SiblingOutputs] = {}  # each writes to those of some siblings
        self._sites: set[Site] = set()  # ours, and numbered ones that a killed run may have left
        self._new_folders: list[Location] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for output in [*self._outputs.values(), *self._gathering.values()]:
            output.close()
        # Errors here would hide why the run ended, and the next run removes whatever stays.
        with suppress(OSError, RunError):
            if any(site.is_committing() for site in self._sites):
                with Lock(self._sites):
                    recover(self._sites, self._sites)
        for site in self._sites:
            with suppress(OSError, RunError):
                site.discard(self._run)
        remove_empty([*(site.staging for site in self._sites), *self._new_folders])

    def look_ahead(self, destinations: Sequence[Destination]) -> None:
        """Refuses, before the work, what the commit would."""
        for siblings in (each for each in destinations if isinstance(each, Siblings)):
            siblings.find_stored(list(map(str, destinations)))
            if key := self._table_keys.get(str(siblings)):
                self._table_keys |= dict.fromkeys(map(str, siblings.members()), key)
        destinations = members_of(destinations)
        done = self._done(destinations)
        for destination in destinations:
            if destination not in done:
                check_stored(destination, destinations, self._inputs)

    def open(self, destination: Destination, permissions: int | None = None) -> Output:
        """A local file gets no permission bit that `permissions` lacks."""
        self._opened.append(destination)
        if not isinstance(destination, Siblings):
            return self._open(destination, permissions)
        root, *children = members = destination.members()
        if isinstance(root, Table):
            check_destinations([*self._outputs, *members], self._inputs)
            self._outputs.update(zip(members, root.stage_with(cast(list[Table], children)), strict=True))
        outputs = [self._outputs.get(member) or self._open(member, permissions) for member in members]
        self._gathering[destination] = destination.gathering(outputs)
        return self._gathering[destination]

    def _open(self, destination: Destination, permissions: int | None) -> Output:
        output: Output
        if not isinstance(destination, FileDestination):
            assert isinstance(destination, Table)
            output = destination.stage()
        else:
            with destination.location.explaining("write"):
                check_destinations([*self._outputs, destination], self._inputs)
                if destination.location.is_device:
                    output = DeviceOutput(destination)
                elif destination.merge:
                    from refold.files.output.merging import MergedOutput

                    output = MergedOutput(destination, self._choose_site(destination), self._run)
                else:
                    output = StagedOutput(destination, self._choose_site(destination), self._run, permissions)
        self._outputs[destination] = output
        return output

    def commit(self) -> list[list[Location | Destination]]:
        """Returns the files written for each output, or else the destination, in the order of opening.

        Raises `AlreadyCommittedError` if a stopped run with the same key has written the files.
        """
        staged = [output for output in self._outputs.values() if isinstance(output, StagedOutput)]
        for gathering in self._gathering.values():
            gathering.finish()
        # Devices come last: what they got cannot be taken back.
        for output in sorted(self._outputs.values(), key=lambda output: isinstance(output, DeviceOutput)):
            output.finish()
        while outrun := self._try_commit(staged):
            for output in outrun:
                with output.destination.location.explaining("write"):
                    output.move_to(self._choose_site(output.destination))
        return list(map(self.written, self._opened))

    def written(self, destination: Destination) -> list[Location | Destination]:
        places: list[Location | Destination] = []
        for member in destination.members():
            output = self._outputs[member]
            places += output.files if isinstance(output, StagedOutput) else [member]
        return places

    def rows_of_members(self, destination: Destination) -> Iterable[tuple[Destination, int]]:
        """With `normalize`, how many each table got."""
        return self._gathering[destination].counts() if destination in self._gathering else ()

    def _key_of(self, table: Destination) -> str | None:
        if not isinstance(table, Table):
            return None
        return self._table_keys.get(str(table), None if table.takes_repeats else self._key)

    def _done(self, destinations: Sequence[Destination]) -> list[Destination]:
        """The tables that a stopped run has committed: for each key, up to the last one that has it."""
        done, found = list[Destination](), set[str]()
        for table in reversed(destinations):
            key = self._key_of(table)
            if key and (key in found or has_committed(table, key)):
                found.add(key)
                done.insert(0, table)
        return done

    def _commit_tables(self) -> None:
        tables = {table: output for table, output in self._outputs.items() if isinstance(output, TableOutput)}
        for table in self._done(list(tables)):
            self.completed.append(str(table))
            del tables[table]
        for table in tables:
            check_stored(table, (), ())
        for table, output in tables.items():
            output.commit(self._key_of(table))

    def _choose_site(self, destination: FileDestination) -> Site:
        *taken, site = Site.all_for(destination)
        self._sites.update(other for other in taken if other.staging.stat())
        site.refuse_other_kind()
        if (site.staging / f"{self._run}.open").stat():
            raise RunError(f"cannot write {site.location}: a `create` output of this run takes the same name")
        folder = site.folder
        while folder != folder.parent and not folder.stat():
            self._new_folders.append(folder)
            folder = folder.parent
        self._sites.add(site)
        site.create(f"{self._run}.open").close()  # fails now if we may not write here
        if site.leftovers():  # they may be what fills the disk
            with Lock([site]):
                site.remove(site.leftovers())
        return site

    def _try_commit(self, outputs: list[StagedOutput]) -> list[StagedOutput]:
        """Commits, unless another run has taken the names of some `create` outputs: those are returned."""
        with Lock(self._sites) as lock:
            self.completed += map(str, recover(self._sites, self._sites))
            if self._key:
                refuse_repeat(self._sites, self._key)
            outrun = [output for output in outputs if _has_lost_its_name(output)]
            if outrun:
                return outrun
            journals: dict[Site, Journal] = {}
            neighbours = {file.canonical for file in self._inputs}
            neighbours.update(output.site.location.canonical() for output in outputs)
            for output in outputs:
                with output.destination.location.explaining("write"):
                    journal = output.plan(neighbours)
                if journal:
                    journals[output.site] = journal
            lock.verify()
            for guard in self.guards:
                guard()
            self._commit_tables()
            lock.verify()
            self._publish(journals)
        return []

    def _publish(self, journals: dict[Site, Journal]) -> None:
        """Nothing that readers see changes before every output has its journal."""
        run, sites = self._run, list(journals)
        is_lone = len(sites) == 1 and not self._key
        if not sites or (is_lone and sites[0].single_file and sites[0].location.is_local):
            for_each(sites, lambda site: site.apply(run, journals[site]))  # one atomic rename
            return
        for site in sites:
            outputs = [] if is_lone else [address(other.staging, site.staging) for other in sites]
            with site.location.explaining("write"):
                site.write_plan(run, replace(journals[site], outputs=outputs, key=self._key))
        decided = decision(sites[0].staging, self._key or run)
        with sites[0].location.explaining("write"):
            if is_lone:
                sites[0].confirm_plan(run)
            else:
                decided.write_bytes(run.encode())
        try:
            # A journal keeps readers out, which a stream's folder does not need: it only gains files.
            name = f"{run}.plan" if self._key and journals[sites[0]].is_of_stream else f"{run}.journal"
            if not is_lone and name.endswith(".journal"):
                for_each(sites, lambda site: site.confirm_plan(run))
            if not is_lone and not self._key:
                for_each(sites[:1], lambda _: decided.delete())
            for_each(sites, lambda site: site.apply(run, journals[site]))
            for_each(sites, lambda site: site.remove([name]))
        except RunError as error:
            kept = "the results are kept, and will be in place after the next run at the latest"
            raise RunError(f"{error}\n{kept}") from error


def _has_lost_its_name(output: StagedOutput) -> bool:
    with output.site.location.explaining("write"):
        return output.destination.layout.mode == "create" and not output.site.is_free()
