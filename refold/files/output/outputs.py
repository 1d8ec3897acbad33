"""An output while it is being written: the records go to files that nobody reads yet."""

import os
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from functools import partial
from typing import Any, BinaryIO

from msgspec import Struct

from refold.errors import RunError
from refold.files.output.destination import FileDestination, Part
from refold.files.output.folders import FolderChange
from refold.files.output.pieces import PieceWriter, StagedPieces
from refold.files.output.site import Site, limit_access, staged_name
from refold.files.output.spool import PartSpool
from refold.files.staging import Journal
from refold.plugins.format import FileWriter, Writer
from refold.plugins.sink import Output, Share
from refold.storage.location import File, Location


class DeviceOutput(Output):
    """Gets all of its records at the end, or none."""

    def __init__(self, destination: FileDestination) -> None:
        if destination.merge:
            raise RunError(f"cannot merge into {destination}: it stores no records\n  write to a file")
        self._location = destination.location
        self._stream = tempfile.TemporaryFile()  # noqa: SIM115
        self._writer = destination.writer.start(self._stream)

    def write(self, parts: Iterable[Part]) -> None:
        with self._location.explaining("write"):
            for part in parts:
                self._writer.write(part.piece)

    def finish(self) -> None:
        with self._location.explaining("write"), open(self._location.path, "ab") as device:
            self._writer.finish()
            self._stream.seek(0)
            shutil.copyfileobj(self._stream, device)

    def close(self) -> None:
        with suppress(OSError):
            self._stream.close()


class StagedFiles(Struct, frozen=True):
    """Finished parts of an output folder, which one process has staged for another to commit."""

    names: list[str]
    folders: list[str]
    rows: int  # in the last of them


class StagedOutput(Share):
    def __init__(
        self, destination: FileDestination, site: Site, run: str, permissions: int | None = None
    ) -> None:
        self.destination = destination
        self.files: list[Location] = []  # known once the commit is planned
        self.site = site
        self.run = run
        self._permissions = permissions
        # What a file holds before ours is certain only under the lock, so its new records wait until then.
        self._waits_for_lock = destination.layout.mode == "append" and destination.single_file
        self._spool = PartSpool() if self._waits_for_lock or destination.partition_by else None
        self._folders: list[str] = []  # of each staged file
        self._stream: BinaryIO | None = None
        self._writer: FileWriter[Any] | None = None
        self._rows = 0  # in the latest file

    def write(self, parts: Iterable[Part]) -> None:
        with self.destination.location.explaining("write"):
            for part in parts:
                (self._spool.add if self._spool else self._stage)(part)

    def finish(self) -> None:
        if not self._waits_for_lock:
            with self.destination.location.explaining("write"):
                self._stage_the_rest()

    def close(self) -> None:
        if self._spool:
            self._spool.close()
        if self._stream:
            with suppress(OSError, RunError):
                self._stream.close()

    def hand_over(self) -> StagedFiles:
        self.finish()
        return StagedFiles(self._staged_names(), self._folders, self._rows)

    def shares(self) -> Callable[[FileDestination], Share] | None:
        return partial(_start_share, self.site, self.run)

    def adopt(self, staged: StagedFiles | StagedPieces) -> None:
        if isinstance(staged, StagedPieces):
            self.write(staged.parts(self.site))
            return
        for name, folder in zip(staged.names, staged.folders, strict=True):
            ours = self.site.staging / staged_name(self.run, len(self._folders))
            with self.destination.location.explaining("write"):
                (self.site.staging / name).move_to(ours)
            self._folders.append(folder)
        self._rows = staged.rows

    def move_to(self, site: Site) -> None:
        for name in self._staged_names():
            (self.site.staging / name).move_to(site.staging / name)
        self.site = site

    def plan(self, neighbours: Collection[str]) -> Journal | None:
        """Where the staged files go, if anywhere. Call it under the lock, with the run's other files."""
        location, staging = self.site.location, self.site.staging
        rewritten = self._stage_under_lock(neighbours)
        entries = staging.entries()
        if not entries.keys() >= set(self._staged_names()):
            raise RunError(f"cannot write {location}: the run's files were removed from {staging}")
        paths, dropped = [location.name] if self._folders else [], list[str]()
        if not self.site.single_file:
            label = f"the new part of {location}"
            staged = [File(staging / name, entries[name].size, label=label) for name in self._staged_names()]
            change = FolderChange(self.destination, self.site, neighbours)
            paths, dropped = change.plan(self._folders, staged, bool(self._rows), rewritten)
            self.destination.writer.align(staged, self._replace_staged)
        if not paths and not dropped:
            return None
        replace = self._waits_for_lock or self.destination.layout.mode not in ("append", "create")
        journal = Journal(version=2, replace=replace, files=paths, dropped=dropped)
        if obstacle := self.site.obstacle(journal):
            raise RunError(f"cannot write {location}: {obstacle}")
        self.files = [self.site.folder / path for path in paths]
        for file in self.files[:1]:
            limit_access(file, self._permissions)  # a file takes the bits of the one that it replaces
        return journal

    def _stage_under_lock(self, neighbours: Collection[str]) -> Collection[str]:
        """Returns the paths of the stored parts that it has written again."""
        if self._waits_for_lock:
            if stored := self.site.stored_file():
                self._start_file("", stored)
            self._stage_the_rest()
        return ()

    def _replace_staged(self, index: int) -> BinaryIO:
        self.site.remove([staged_name(self.run, index)])
        return self.site.create_staged(self.run, index, self._permissions)

    def _staged_names(self) -> list[str]:
        return [staged_name(self.run, index) for index in range(len(self._folders))]

    def _stage_the_rest(self) -> None:
        for part in self._spool or ():
            self._stage(part)
        if not self._folders:
            self._start_file("")
        self._end_file()

    def _stage(self, part: Part, encoder: Writer[Any] | None = None) -> None:
        """Give the `encoder` of a part that does not have the destination's schema."""
        limit, done = self.destination.layout.max_records_per_file, 0
        while done < part.rows:
            writer = self._writer
            if not writer or self._rows == limit or self._folders[-1] != part.folder:
                writer = self._start_file(part.folder, writer=encoder)
            count = min(part.rows - done, limit - self._rows) if limit else part.rows
            if part.batch is None or count == part.rows:
                writer.write(part.piece)
            else:
                rows = part.batch.slice(done, count)
                writer.write((encoder or self.destination.writer).encode(rows, part.fast))
            done += count
            self._rows += count

    def _start_file(
        self, folder: str, existing: File | None = None, writer: Writer[Any] | None = None
    ) -> FileWriter[Any]:
        self._end_file()
        self._stream = self.site.create_staged(self.run, len(self._folders), self._permissions)
        self._folders.append(folder)
        lacks_partition = self.destination.partition_by and not folder  # so no folder's name holds the keys
        writer = writer or (self.destination.whole_writer if lacks_partition else self.destination.writer)
        self._writer, self._rows = writer.start(self._stream, existing), 0
        return self._writer

    def _end_file(self) -> None:
        if self._writer and self._stream:
            self._writer.finish()
            self._stream.close()
            self._writer = self._stream = None


def _start_share(site: Site, run: str, destination: FileDestination) -> Share:
    """Its names start with the run's, so the run's end removes the files of a share that is not adopted."""
    attempt = f"{run}.{os.urandom(16).hex()}"
    with destination.location.explaining("write"):
        if not (site.staging / f"{run}.open").stat():
            raise RunError(
                f"cannot write {destination}: an executor does not see the run's files there\n"
                "  write to a place that all machines share, such as HDFS"
            )
        return PieceWriter(site, attempt) if site.single_file else StagedOutput(destination, site, attempt)
