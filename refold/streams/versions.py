"""What the log keeps of each deployment, so that a restart goes on with just what was deployed."""

import datetime as dt
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Literal

from msgspec import Struct, json

from refold.definition import Definition
from refold.errors import RefoldError, mistake
from refold.pipeline.likeness import Marks, marks_of, moves
from refold.pipeline.yaml_text import parse_document, read_text
from refold.streams.log import Log
from refold.streams.pins import Pins

Wish = Literal["running", "stopped", "removed"]


class Settings(Struct, frozen=True):
    """What a pipeline is deployed with."""

    profile: str | None = None  # None follows the server's
    parameters: Mapping[str, str | list[str]] = {}
    as_of: dt.date | None = None
    withheld: list[str] = []  # the parameters whose values are hidden

    def check_whole(self) -> None:
        if self.withheld:
            given = " ".join(f"--set {name}=VALUE" for name in self.withheld)
            message = f"a deployment does not keep what may be a secret: {', '.join(self.withheld)}"
            raise mistake(message, hint=f"deploy it again with {given}, or give it in the profile")


class Version(Struct, frozen=True):
    wish: Wish = "running"
    text: str | None = None  # None until one has passed its check
    settings: Settings = Settings()
    pins: Pins | None = None

    def pipeline(self, path: Path) -> Definition | None:
        return Definition(parse_document(self.text, str(path)), path.parent) if self.text else None


class Versions:
    """By a pipeline's file, which is a path from the served `folder`."""

    def __init__(self, log: Log, folder: Path) -> None:
        self._log = log
        self._folder = folder

    def all(self) -> dict[str, Version]:
        rows = self._log.query("SELECT file, version FROM pipelines LEFT JOIN versions ON pipeline = id")
        return {file: _decoded(version) for file, version in rows}

    def of(self, file: str) -> Version:
        rows = self._log.query(
            "SELECT version FROM pipelines JOIN versions ON pipeline = id WHERE file = ?", file
        )
        return _decoded(rows[0][0] if rows else None)

    def change(self, id: str, changed: Callable[[Version], Version]) -> None:
        with self._log.writing() as db:
            row = db.execute("SELECT version FROM versions WHERE pipeline = ?", (id,)).fetchone()
            stored = json.encode(changed(_decoded(row and row[0])), enc_hook=str).decode()
            db.execute("INSERT OR REPLACE INTO versions VALUES (?, ?)", (id, stored))

    def move(self, old: str, new: str) -> None:
        """If a deleted pipeline had the new file, it takes the old one, so that its id stays taken."""
        with self._log.writing() as db:
            for pair in (("", new), (new, old), (old, "")):
                db.execute("UPDATE pipelines SET file = ? WHERE file = ?", pair)

    def find_moves(self, present: Mapping[str, Definition]) -> list[tuple[str, str]]:
        """The files that have become one of the `present` ones, each with that one."""
        known, names = self.all(), dict(self._log.query("SELECT file, name FROM pipelines"))
        gone: dict[str, Marks] = {}
        for file, version in known.items():
            if not (path := self._folder / file).exists():
                was = version.pipeline(path)
                gone[file] = marks_of(names[file], was.document.data) if was else {"name": names[file]}
        new = {file: p.marks for file, p in present.items() if file not in known}
        return list(moves(gone, new))

    def forget_deleted(self) -> None:
        """They keep their positions, and a file that comes back starts as it then is."""
        for id, file in self._log.query("SELECT id, file FROM pipelines"):
            if not (self._folder / file).exists():
                with self._log.writing() as db:
                    db.execute("DELETE FROM versions WHERE pipeline = ?", (id,))


def text_of(path: Path) -> str:
    try:
        return read_text(path)
    except RefoldError:
        return ""


def _decoded(stored: str | None) -> Version:
    return json.decode(stored, type=Version) if stored else Version()
