"""One file or folder that runs write to, with the staging folder that they share for it."""

import hashlib
import posixpath
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import BinaryIO

from refold.errors import RunError
from refold.output.runs import has_died, run_of
from refold.plugins.connector import Entry
from refold.storage.location import Location, path_below
from refold.storage.patterns import is_hidden
from refold.storage.staging import Journal, is_part, is_partition, staging_folder, unusable_journal

ABANDONED_SECONDS = 24 * 3600
_CREATE_ATTEMPTS = 10


@dataclass(frozen=True)
class Target:
    """A run's files in the staging folder are `RUN.open`, `RUN.N.tmp` (the records) and `RUN.N.lock`, and
    `RUN.plan`, which is renamed to `RUN.journal` once every output has one."""

    location: Location
    single_file: bool

    @classmethod
    def at(cls, location: Location, single_file: bool) -> "Target":
        """Follows links, so that a link stays one and two names for a file share one lock."""
        if location.is_local:
            location = Location(location.connector, location.canonical())
        return cls(location, single_file)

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

    def parts(self, folder: str = "") -> Iterator[str]:
        """The files in an output folder that refold would have written. Links to folders are not followed."""
        for name, entry in (self.location / folder if folder else self.location).entries().items():
            path = posixpath.join(folder, name)
            if not entry.is_folder and is_part(path):
                yield path
            elif entry.is_folder and is_partition(name) and self._is_really_inside(path):
                yield from self.parts(path)

    def obstacle(self, files: list[str]) -> str | None:
        """Why a commit could not put files at these paths."""
        if self.single_file and files != [self.location.name]:
            return "it names another file"
        if not self.single_file and not (files and all(map(is_part, files))):
            return "it names a file that refold would not write"
        for folder in {folder for path in files for folder in _folders_of(path)}:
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

    def create_staged(self, run: str, index: int) -> BinaryIO:
        """A file for records. If it is to replace a private file, it is private from the start."""
        name = staged_name(run, index)
        stream = self.create(name)
        if self.single_file and self.location.is_local:
            with suppress(OSError):  # no such file, or a file system without permissions
                shutil.copymode(self.location.path, (self.staging / name).path)
        return stream

    def remove(self, names: Iterable[str]) -> None:
        for name in names:
            self.staging.connector.delete((self.staging / name).path)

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
            stream.write(journal.model_dump_json().encode())

    def confirm_plan(self, run: str) -> None:
        plan, journal = self.staging / f"{run}.plan", self.staging / f"{run}.journal"
        plan.connector.rename(plan.path, journal.path, overwrite=True)

    def decide_plans(self, confirmed_runs: set[str]) -> None:
        for run in self.runs_with(".plan"):
            if run in confirmed_runs:
                self.confirm_plan(run)
            else:
                self.remove([f"{run}.plan"])

    def complete_journals(self) -> None:
        """Carry out the journals that runs left behind, and clear up after those runs."""
        for run in self.runs_with(".journal"):
            location = self.staging / f"{run}.journal"
            journal = Journal.read(location)
            if obstacle := self.obstacle(journal.files):
                raise unusable_journal(location, obstacle)
            self.apply(run, journal)
            self.remove([location.name])
            self.discard(run)
        self.remove(self.leftovers())

    def apply(self, run: str, journal: Journal) -> None:
        """Safe to repeat after a stop at any point."""
        staged = self.staging.entries()
        if journal.replace and not self.single_file and staged_name(run, 0) in staged:
            self._delete_parts(set(self.parts()) - set(journal.files))
        for index, path in enumerate(journal.files):
            if (name := staged_name(run, index)) in staged:
                _move(self.staging / name, self.folder / path, journal.replace)

    def _delete_parts(self, paths: set[str]) -> None:
        for path in paths:
            self.location.connector.delete((self.location / path).path)
        remove_empty(self.location / folder for folder in {f for path in paths for f in _folders_of(path)})

    def _is_really_inside(self, folder: str) -> bool:
        real = path_below(self.folder.canonical(), (self.folder / folder).canonical())
        return real is not None and real.lower() == folder.lower()


def staged_name(run: str, index: int) -> str:
    return f"{run}.{index}.tmp"


def remove_empty(folders: Iterable[Location]) -> None:
    for folder in sorted(folders, key=lambda folder: len(folder.path), reverse=True):
        with suppress(OSError, RunError):
            if (entry := folder.stat()) and entry.is_folder:
                folder.connector.delete(folder.path)


def _folders_of(path: str) -> Iterator[str]:
    while path := posixpath.dirname(path):
        yield path


def _is_committing(run: str, names: Iterable[str]) -> bool:
    return not {f"{run}.plan", f"{run}.journal"}.isdisjoint(names)


def _is_abandoned(run: str, files: Iterable[Entry]) -> bool:
    return has_died(run) or time.time() - max(file.modified for file in files) > ABANDONED_SECONDS


def _move(staged: Location, final: Location, overwrite: bool) -> None:
    try:
        staged.connector.rename(staged.path, final.path, overwrite=overwrite)
    except FileExistsError:
        # Some connectors rename in two steps, and a run may have been killed between them.
        if _digest(staged) != _digest(final):
            raise FileExistsError(f"something else has taken the name {final.name}; move it away") from None
        staged.connector.delete(staged.path)


def _digest(location: Location) -> bytes:
    digest = hashlib.sha256()
    with location.connector.read(location.path) as stream:
        while block := stream.read(1 << 20):
            digest.update(block)
    return digest.digest()
