"""What committed runs have taken. A ledger is an output, so it commits with their records."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Literal

from msgspec import Struct
from pydantic import Field, TypeAdapter, ValidationError

from refold.commit.transaction import Transaction
from refold.errors import RunError
from refold.files.layout import Mode
from refold.files.lines import lines_batch, lines_file
from refold.plugins.component import Component
from refold.plugins.connector import UNKNOWN_TIME
from refold.plugins.sink import Destination
from refold.storage.location import File, Location


class AlreadyTakenError(Exception):
    """Another run has committed some of the same files: start again with the rest."""


class Taken(Component):
    """One line of a ledger."""

    version: Literal[1, 2] = 1
    file: str
    size: int
    modified: float
    sha256: str
    outputs: list[str] | None = None  # that got it; since version 2, in a ledger that several outputs share

    def is_still(self, file: File) -> bool:
        """A copy or a `touch` changes the time alone, and then the content decides."""
        # Some servers list milliseconds, which release 0.1 noted and the connector now drops.
        times = [self.modified] if file.location.is_local else [self.modified, self.modified // 1]
        is_untouched = file.modified != UNKNOWN_TIME and file.modified in times
        return self.size == file.size and (is_untouched or self.sha256 == file.digest())


class Position(Component):
    """Where a cursor stands."""

    value: str
    type: str  # an Arrow schema in base 64, so that a source is told the value before it reads anything
    route: tuple[str, ...]  # empty unless the cursor is a plain path
    ties: list[str]  # a digest of each record that was taken at that value
    turn: int  # how many runs have moved it


class Reached(Component):
    """The line for a source with a cursor, which each run replaces."""

    version: Literal[3]
    file: str  # names the source and, in a ledger that several outputs share, the output
    position: Position


Line = Taken | Reached


class Ledger(Struct, frozen=True):
    """That of a folder lies beside it, since other tools read every file inside that is not empty.

    An empty `mark` inside ties the two together. Release 0.1 kept the lines there, and a commit moves them.
    """

    location: Location
    mark: Location | None = None

    def name_of(self, file: File) -> str:
        """Relative where it can be, so that a project can move with its inputs and outputs."""
        name = file.canonical
        if os.path.isabs(name) and self.location.is_local:
            name = os.path.relpath(name, (self.mark or self.location).parent.canonical())
        return name.encode(errors="backslashreplace").decode()

    def read(self) -> dict[str, Line]:
        with self.location.explaining("read"):
            home = self._home()
            if not home.stat():
                if self.mark and home != self.mark:
                    raise RunError(
                        f"the ledger {home} is missing: it lists what {self.mark.parent} has taken\n"
                        f"  move it along with that folder, or delete {self.mark} to take all files again"
                    )
                return {}
            lines = home.read_bytes().splitlines()
        try:
            return {
                line.file: line for line in map(TypeAdapter[Line](Line).validate_json, filter(None, lines))
            }
        except ValidationError:
            raise RunError(f"the ledger {home} is damaged, or from a newer refold") from None

    def _home(self) -> Location:
        """A ledger whose folder was removed is void."""
        if self.mark and (not (entry := self.mark.stat()) or entry.size):
            return self.mark
        return self.location

    def destinations(self, mode: Mode = "append") -> list[Destination]:
        return [lines_file(place, mode) for place in (self.location, self.mark) if place]

    def add(self, transaction: Transaction, taken: Sequence[Line], known: Mapping[str, Line]) -> None:
        """The commit raises `AlreadyTakenError` if these files' lines are no longer as `known`."""
        with self.location.explaining("read"):
            is_anew = self._home() == self.mark
        is_whole = is_anew or any(isinstance(line, Reached) for line in taken)

        def guard() -> None:
            now = self.read()
            if (is_whole and now != known) or any(
                now.get(line.file) != known.get(line.file) for line in taken
            ):
                raise AlreadyTakenError

        transaction.guards.append(guard)
        own, *mark = self.destinations("overwrite" if is_whole else "append")
        lines = [
            line.model_dump_json(exclude_none=True) + "\n"
            for line in {**(known if is_whole else {}), **{line.file: line for line in taken}}.values()
        ]
        transaction.open(own).write(own.prepare(lines_batch(lines), False))
        if is_anew:
            transaction.open(mark[0])

    def line_for(self, file: File, known: Mapping[str, Line]) -> Taken | None:
        taken = known.get(self.name_of(file)) or known.get(file.canonical)
        if not isinstance(taken, Taken):
            return None
        if not taken.is_still(file):
            raise RunError(
                f"{file} has changed since a run took it, and taking it again could repeat its records\n"
                f"  move it away and give its new records a new file, or delete its line in "
                f"{self._home()} to take all of it again"
            )
        return taken


class Intent(Component):
    """What a run is about to commit to tables, which commit before the ledger does.

    While a table has the key, the next run takes just these files, under the same key.
    """

    key: str
    files: list[str]
    positions: dict[str, Position] = Field(default={})  # by the names of the sources with cursors

    @classmethod
    def read(cls, location: Location) -> "Intent | None":
        """One that a kill has cut short came before any commit."""
        with location.explaining("read"), suppress(FileNotFoundError, ValidationError):
            return cls.model_validate_json(location.read_bytes())
        return None

    def write(self, location: Location) -> None:
        with location.explaining("write"):
            location.delete()
            location.write_bytes(self.model_dump_json().encode())
