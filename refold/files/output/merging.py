"""`mode: merge` on files. What is stored is certain only under the lock, so the files are written there."""

import posixpath
import tempfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from avpath.errors import BadValuesError
from refold.files.output.destination import FileDestination, Part
from refold.files.output.drift import refuse_drift
from refold.files.output.folders import FolderChange
from refold.files.output.outputs import StagedOutput
from refold.files.output.site import Site
from refold.files.output.spool import PartSpool
from refold.files.output.stored import StoredFiles
from refold.plugins.source import FAST_LANE_BYTES
from refold.relational.batches import Flags
from refold.relational.changes import Winners
from refold.schemas.evolution import unfit
from refold.storage.location import File
from refold.storage.urls import locate

_SMALL_PART_BYTES = 16 << 20  # in a folder that changes, these are joined, so that they do not pile up


class MergedOutput(StagedOutput):
    def __init__(self, destination: FileDestination, site: Site, run: str) -> None:
        super().__init__(destination, site, run)
        assert destination.merge
        self._needs = destination.merge.rule.needs
        self._winners = Winners(destination.merge, destination)
        self._stored = StoredFiles(destination)
        self._added = self._spool = self._spool or PartSpool()

    def write(self, pieces: Iterable[Any]) -> None:
        with self.destination.location.explaining("write"):
            self._winners.add(pieces)

    def shares(self) -> None:
        return None

    def finish(self) -> None:
        with self.destination.location.explaining("write"):
            self._winners.pick()

    def close(self) -> None:
        super().close()
        self._winners.close()

    def _stage_under_lock(self, neighbours: Collection[str]) -> Collection[str]:
        files = self._stored_files(neighbours)
        if files and not self._winners.rows:
            return ()
        goes = self._judge(files)
        folders: dict[str, list[str]] = {}
        for path in files:
            folders.setdefault(posixpath.dirname(path), []).append(path)
        final, rewritten = self.destination.folder_namer(list(folders)), []

        def rewrite(folder: str, paths: Sequence[str], added: Iterable[Part]) -> None:
            limit = self.destination.layout.max_records_per_file or np.inf
            small = {
                path for path in paths if files[path].size < _SMALL_PART_BYTES and len(goes[path]) < limit
            }
            paths = [path for path in paths if self.site.single_file or path in small or goes[path].any()]
            rewritten.extend(paths)
            self._rewrite(folder, [files[path] for path in paths], [goes[path] for path in paths], added)

        for folder, added in groupby(self._added, lambda part: part.folder):
            rewrite(folder, folders.pop(final(folder), []), added)
        for folder, paths in folders.items():
            if any(goes[path].any() for path in paths):
                rewrite(folder, paths, ())
        if not self._folders and len(rewritten) == len(files):
            self._start_file("")
        self._end_file()
        return rewritten

    def _stored_files(self, neighbours: Collection[str]) -> dict[str, File]:
        """By their paths in the output."""
        if not self.site.single_file:
            change = FolderChange(self.destination, self.site, neighbours)
            change.look_ahead()
            return dict(sorted(change.parts.items()))
        if not (file := self.site.stored_file()):
            return {}
        refuse_drift(self.destination, [file], [])
        return {file.name: file}

    def _judge(self, files: dict[str, File]) -> dict[str, Flags]:
        """Which rows of each file go. The records that are added then wait in the spool."""
        counts = np.zeros(len(files), np.int64)

        def counted() -> Iterator[pa.RecordBatch]:
            for index, batch in self._stored.scan(files, self._needs) if files else ():
                counts[index] += len(batch)
                yield batch

        verdict = self._winners.against(counted())
        for batch in verdict.added():
            for part in self.destination.parts(batch, batch.nbytes >= FAST_LANE_BYTES):
                self._added.add(part)
        return dict(zip(files, np.split(verdict.is_replaced, np.cumsum(counts)), strict=False))

    def _rewrite(self, folder: str, stored: list[File], goes: list[Flags], added: Iterable[Part]) -> None:
        """The added records go through a file, which gives them the types that stored ones are read in."""
        if not stored:
            for part in added:
                self._stage(part)
            return
        with tempfile.TemporaryDirectory(prefix="refold-") as scratch:
            new = self._written(Path(scratch, "part" + self.destination.ending), added)
            writer, batches = self._stored.copy(stored, new)
            fast = sum(file.size for file in stored + new) >= FAST_LANE_BYTES
            self._end_file()
            if self.site.single_file:  # it keeps its fields, also with no record left
                self._start_file(folder, writer=writer)
            for index, batch in batches:
                if index < len(stored):
                    marks, goes[index] = np.split(goes[index], [len(batch)])
                    batch = batch.filter(pa.array(~marks)) if marks.any() else batch
                try:
                    self._stage(Part(folder, len(batch), writer.encode(batch, fast), batch, fast), writer)
                except BadValuesError as error:
                    raise unfit(self.destination, error.reasons[0]) from error

    def _written(self, path: Path, parts: Iterable[Part]) -> list[File]:
        rows = 0
        with path.open("wb") as stream:
            file = self.destination.writer.start(stream)
            for part in parts:
                file.write(part.piece)
                rows += part.rows
            file.finish()
        label = f"the new records of {self.destination}"
        return [File(locate(path.name, path.parent, {}), path.stat().st_size, label=label)] if rows else []
