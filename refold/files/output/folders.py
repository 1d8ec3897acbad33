"""What a commit keeps and drops of an output folder. It refuses to wipe by accident, and to mix parts."""

import posixpath
from collections import Counter
from collections.abc import Collection, Sequence
from urllib.parse import unquote

from refold.errors import RunError
from refold.files.output.destination import FileDestination
from refold.files.output.site import Site, is_replaceable
from refold.files.patterns import is_hidden
from refold.files.staging import SUCCESS, is_bookkeeping, is_part, is_rolled, part_name, part_number
from refold.formats.endings import format_of
from refold.storage.location import File

_TABLE_LOGS = {"_delta_log": "a Delta table", "_spark_metadata": "a Spark stream", ".hoodie": "a Hudi table"}
_START_AFRESH = "write to another path, or set `mode: overwrite` to replace all that the folder holds"
_MOST_NAMED = 3
_NEWEST_PARTS = 8  # they stand for the rest in a look ahead, and in a stream, which commits often


class FolderChange:
    """Make it under the lock. `neighbours` are the paths of the run's inputs and other outputs."""

    def __init__(self, destination: FileDestination, site: Site, neighbours: Collection[str]) -> None:
        self._destination = destination
        self._format = destination.format_name
        self.parts: dict[str, File] = {}
        self._bookkeeping: list[str] = []
        for path, entry in site.contents():
            name, location = posixpath.basename(path), site.location / path
            if name in _TABLE_LOGS:
                reason = f"it is {_TABLE_LOGS[name]}, whose log would not know of the change"
                raise self._refusal(reason, "write to another path")
            if entry.is_folder:
                continue
            if is_bookkeeping(name):
                self._bookkeeping.append(path)
            elif is_replaceable(path):
                self.parts[path] = File(location, entry.size, entry.modified)
            elif self._passes_for_a_part(path) and location.canonical() not in neighbours:
                reason = f"{path} in it is no part, but would be read with the parts"
                raise self._refusal(reason, "move it away, or write to another path")

    def look_ahead(self) -> None:
        """Refuses what `plan` would, whatever the records are."""
        destination = self._destination
        if destination.layout.mode is None:
            self._refuse_foreign(self.parts)
        elif destination.layout.mode in ("append", "merge") and self.parts:
            self._joined_by(dict(self.parts), destination.partition_by, [])

    def plan(
        self, folders: Sequence[str], staged: Sequence[File], has_rows: bool, rewritten: Collection[str] = ()
    ) -> tuple[list[str], list[str]]:
        """The paths for the staged files, each in its one of `folders`, and those of the files that go."""
        layout = self._destination.layout
        keeps_some = layout.keeps_old_parts
        if keeps_some and self.parts and not has_rows and not rewritten:
            return [], []
        existing = sorted({posixpath.dirname(path) for path in self.parts})
        namer = self._destination.folder_namer(existing if keeps_some or layout.mode is None else ())
        folders = list(map(namer, folders))
        replaced = set(folders if layout.mode == "overwrite_partitions" else () if keeps_some else existing)
        if layout.mode is None:
            self._refuse_wiping(sorted(replaced - {"", *folders}))
        kept = {path: file for path, file in self.parts.items() if posixpath.dirname(path) not in replaced}
        for path in rewritten:
            del kept[path]
        numbers = Counter[str]()
        for folder, name in map(posixpath.split, kept):
            numbers[folder] = max(numbers[folder], (part_number(name) or 0) + 1)
        if kept and folders:
            kept = self._joined_by(kept, _keys(folders[0]), staged)
        paths = []
        roll, ending = self._destination.roll, self._destination.ending
        for index, folder in enumerate(folders):
            name = f"part-{roll}-{index:05}{ending}" if roll else part_name(numbers[folder], ending)
            paths.append(posixpath.join(folder, name))
            numbers[folder] += 1
        stale = [path for path in self._bookkeeping if not keeps_some or posixpath.dirname(path) in replaced]
        return paths, sorted({*self.parts, *stale} - {*kept, *paths, SUCCESS})

    def _passes_for_a_part(self, path: str) -> bool:
        folder, name = posixpath.split(path)
        found = None if is_hidden(name) else format_of(name)
        return found is not None and (bool(folder) or found == self._format)

    def _refuse_wiping(self, partitions: list[str]) -> None:
        if partitions:
            more = len(partitions) - _MOST_NAMED
            named = ", ".join(partitions[:_MOST_NAMED]) + (f" and {more:,} more" if more > 0 else "")
            raise self._refusal(
                f"that would drop partitions which this run does not write: {named}",
                "set `mode: overwrite_partitions` to keep them, or `mode: overwrite` to drop them",
            )
        self._refuse_foreign(self.parts)

    def _refuse_foreign(self, paths: Collection[str]) -> None:
        in_stream = self._destination.roll is not None
        if foreign := min(
            (p for p in paths if not is_part(p) and not (in_stream and is_rolled(p))), default=None
        ):
            raise self._refusal(f"it holds {foreign}, which another program or a stream wrote")

    def _joined_by(self, kept: dict[str, File], ours: list[str], staged: Sequence[File]) -> dict[str, File]:
        """The parts that stay, once it is certain that the staged ones go with them."""
        from refold.files.output.drift import has_records, refuse_drift

        self._refuse_foreign(kept)
        for path in kept:
            if format_of(path) != self._format:
                raise self._refusal(f"it holds {path}, and the new parts are {self._format}")
        # A run with no records leaves this part, whose types and place should bind no later run.
        first = next((path for path in kept if part_number(path) == 0), None)
        if first and (ours or len(kept) == 1) and not has_records(self._destination, kept[first]):
            del kept[first]
        for theirs in map(_keys, {posixpath.dirname(path) for path in kept}):
            if theirs != ours:
                before, now = (", ".join(keys) or "nothing" for keys in (theirs, ours))
                raise self._refusal(f"it is partitioned by {before}, and the new parts by {now}")
        if stored := sorted(kept.values(), key=lambda file: file.modified, reverse=True):
            is_thorough = staged and not self._destination.roll
            refuse_drift(self._destination, stored if is_thorough else stored[:_NEWEST_PARTS], staged)
        return kept

    def _refusal(self, reason: str, hint: str = "") -> RunError:
        hint = hint or (_START_AFRESH if self._destination.roll is None else "write to another path")
        return RunError(f"cannot write {self._destination.location}: {reason}\n  {hint}")


def _keys(folder: str) -> list[str]:
    return [unquote(level.partition("=")[0]) for level in folder.split("/") if level]
