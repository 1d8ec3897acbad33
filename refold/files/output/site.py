"""One file or folder that runs write to, with the staging folder that they share for it."""

import itertools
import os
import posixpath
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import BinaryIO

from msgspec import Struct, json

from refold.errors import RunError
from refold.files.output.destination import FileDestination
from refold.files.output.runs import has_died, run_of
from refold.files.patterns import is_hidden
from refold.files.staging import (
    SUCCESS,
    Journal,
    is_bookkeeping,
    is_foreign_part,
    is_part,
    is_partition,
    is_rolled,
    staging_folder,
    unusable_journal,
)
from refold.formats.endings import name_parts
from refold.plugins.connector import UNKNOWN_TIME, Entry
from refold.storage.location import File, Location, path_below

ABANDONED_SECONDS = 24 * 3600
_CREATE_ATTEMPTS = 10


class Site(Struct, frozen=True, dict=True):
    """A run's files in the staging folder are `RUN.open`, `RUN.N.tmp` (the records) and `RUN.N.lock`, and
    `RUN.plan`, which is renamed to `RUN.journal` once the commit is decided."""

    location: Location
    single_file: bool

    @classmethod
    def at(cls, location: Location, single_file: bool) -> "Site":
        """Follows links, so that a link stays one and two names for a file share one lock."""
        if location.is_local:
            location = Location(location.connector, location.canonical())
        return cls(location, single_file)

    @classmethod
    def all_for(cls, destination: FileDestination) -> Iterator["Site"]:
        """The last is the one to write. Before it come the names that earlier `create` runs have taken."""
        for location in _numbered(destination.location, destination.single_file):
            yield (site := cls.at(location, destination.single_file))
            if destination.layout.mode != "create" or site.is_free():
                return

    @cached_property
    def staging(self) -> Location:
        return staging_folder(self.location, self.single_file)

    @property
    def folder(self) -> Location:
        """Where the paths in a journal start."""
        return self.location.parent if self.single_file else self.location

    def is_free(self) -> bool:
        if not (entry := self.location.stat()):
            return True
        return entry.is_folder and not self.single_file and all(map(is_hidden, self.location.entries()))

    def refuse_other_kind(self) -> None:
        if (entry := self.location.stat()) and entry.is_folder == self.single_file:
            found, wanted = ("folder", "false") if entry.is_folder else ("file", "true")
            raise RunError(
                f"cannot write {self.location}: it is a {found}\n"
                f"write to another path, or set `single_file: {wanted}`"
            )

    def stored_file(self) -> File | None:
        """The single file, unless it is missing or empty."""
        entry = self.location.stat()
        return File(self.location, entry.size, entry.modified) if entry and entry.size else None

    def is_committing(self) -> bool:
        return any(name.endswith((".plan", ".journal")) for name in self.staging.entries())

    def contents(self, folder: str = "") -> Iterator[tuple[str, Entry]]:
        """What lies in an output folder and in its partitions. Links to folders are not followed."""
        for name, entry in (self.location / folder if folder else self.location).entries().items():
            path = posixpath.join(folder, name)
            if entry.is_folder and is_partition(name) and self._is_really_inside(path):
                yield from self.contents(path)
            else:
                yield path, entry

    def obstacle(self, journal: Journal) -> str | None:
        """Why a commit could not carry it out."""
        files = journal.files
        if self.single_file and (files != [self.location.name] or journal.dropped):
            return "it names another file"
        if not self.single_file and not (
            (files or journal.dropped) and all(is_part(path) or is_rolled(path) for path in files)
        ):
            return "it names a file that refold would not write"
        if not all(map(is_replaceable, journal.dropped)):
            return "it names a file that refold would not delete"
        for folder in {folder for path in files + journal.dropped for folder in _folders_of(path)}:
            if not self._is_really_inside(folder):
                return f"{self.folder / folder} is a link"
            if (entry := (self.folder / folder).stat()) and not entry.is_folder:
                return f"{self.folder / folder} is a file"
        for path in files:
            if (entry := (self.folder / path).stat()) and entry.is_folder:
                return f"{self.folder / path} is a folder"
        return None

    def create(self, name: str) -> BinaryIO:
        path = (self.staging / name).path
        for _ in range(_CREATE_ATTEMPTS - 1):
            # A run that ends removes the staging folder if it is empty, perhaps just as we make it.
            with suppress(FileNotFoundError, FileExistsError):
                return self.staging.connector.create(path)
        return self.staging.connector.create(path)

    def create_staged(self, run: str, index: int, permissions: int | None = None) -> BinaryIO:
        """A file for records. If it is to replace a private file, it is private from the start."""
        name = staged_name(run, index)
        stream = self.create(name)
        if self.single_file and self.location.is_local:
            with suppress(OSError):  # no such file, or a file system without permissions
                shutil.copymode(self.location.path, (self.staging / name).path)
        limit_access(self.staging / name, permissions)
        return stream

    def remove(self, names: Iterable[str]) -> None:
        for name in names:
            (self.staging / name).delete()

    def runs_with(self, ending: str) -> list[str]:
        return sorted(name.removesuffix(ending) for name in self.staging.entries() if name.endswith(ending))

    def leftovers(self) -> list[str]:
        """The files of runs that ended before they began to commit."""
        runs: dict[str, dict[str, Entry]] = {}
        for name, entry in self.staging.entries().items():
            runs.setdefault(run_of(name), {})[name] = entry
        return [
            name
            for run, files in runs.items()
            if not _is_committing(run, files) and _is_abandoned(run, files.values())
            for name in files
        ]

    def discard(self, run: str) -> None:
        """Remove a run's files, unless a later run must complete its commit."""
        names = [name for name in self.staging.entries() if run_of(name) == run]
        if not _is_committing(run, names):
            self.remove(names)

    def write_plan(self, run: str, journal: Journal) -> None:
        with self.create(f"{run}.plan") as stream:
            stream.write(json.encode(journal))

    def confirm_plan(self, run: str) -> None:
        (self.staging / f"{run}.plan").move_to(self.staging / f"{run}.journal")

    def journal(self, run: str) -> Journal:
        location = self.staging / f"{run}.journal"
        journal = Journal.read(location)
        if obstacle := self.obstacle(journal):
            raise unusable_journal(location, obstacle)
        return journal

    def apply(self, run: str, journal: Journal) -> None:
        """Safe to repeat after a stop at any point."""
        staged, success = self.staging.entries(), self.location / SUCCESS
        if not self.single_file:
            success.delete()
            if staged_name(run, 0) in staged or not journal.files:
                dropped = journal.dropped
                if journal.version == 1 and journal.replace:
                    dropped = [
                        path for path, entry in self.contents() if not entry.is_folder and is_part(path)
                    ]
                self._delete_parts(set(dropped) - set(journal.files))
        for index, path in enumerate(journal.files):
            if (name := staged_name(run, index)) in staged:
                _move(self.staging / name, self.folder / path, journal.replace)
        if not self.single_file and not journal.is_of_stream:  # a stream is never complete
            success.write_bytes(b"")

    def _delete_parts(self, paths: set[str]) -> None:
        for path in paths:
            (self.location / path).delete()
        remove_empty(self.location / folder for folder in {f for path in paths for f in _folders_of(path)})

    def _is_really_inside(self, folder: str) -> bool:
        real = path_below(self.folder.canonical(), (self.folder / folder).canonical())
        return real is not None and real.lower() == folder.lower()


def staged_name(run: str, index: int) -> str:
    return f"{run}.{index}.tmp"


def is_replaceable(path: str) -> bool:
    """Whether overwriting a folder may delete this file in it."""
    *folders, name = path.split("/")
    return all(map(is_partition, folders)) and (
        is_part(name) or is_foreign_part(name) or is_bookkeeping(name)
    )


def limit_access(file: Location, permissions: int | None) -> None:
    """Takes from a local file the permission bits that `permissions` lacks."""
    if permissions is not None and file.is_local:
        with suppress(OSError):  # no such file, or a file system without permissions
            os.chmod(file.path, os.stat(file.path).st_mode & permissions)


def remove_empty(folders: Iterable[Location]) -> None:
    for folder in sorted(folders, key=lambda folder: len(folder.path), reverse=True):
        with suppress(OSError, RunError):
            if (entry := folder.stat()) and entry.is_folder:
                folder.delete()


def _numbered(location: Location, single_file: bool) -> Iterator[Location]:
    """`out.csv.gz`, `out_1.csv.gz`, `out_2.csv.gz`, ..."""
    stem, ending = name_parts(location.name) if single_file else (location.name, "")
    yield location
    for number in itertools.count(1):
        yield location.parent / f"{stem}_{number}{ending}"


def _folders_of(path: str) -> Iterator[str]:
    while path := posixpath.dirname(path):
        yield path


def _is_committing(run: str, names: Iterable[str]) -> bool:
    return not {f"{run}.plan", f"{run}.journal"}.isdisjoint(names)


def _is_abandoned(run: str, files: Iterable[Entry]) -> bool:
    times = [file.modified for file in files]
    return has_died(run) or (UNKNOWN_TIME not in times and time.time() - max(times) > ABANDONED_SECONDS)


def _move(staged: Location, final: Location, overwrite: bool) -> None:
    try:
        staged.move_to(final, overwrite)
    except FileExistsError:
        # Some connectors rename in two steps, and a run may have been killed between them.
        if File(staged, 0).digest() != File(final, 0).digest():
            raise FileExistsError(f"something else has taken the name {final.name}; move it away") from None
        staged.delete()
