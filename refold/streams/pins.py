"""What a deployed version takes from outside its own file, kept as it was when it was first read."""

import codecs
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from refold.base.pins import PINS, Read
from refold.errors import RefoldError
from refold.pipeline.profiles import PROFILES_FILE, Profile, load_profile
from refold.streams.places import is_place


class Pins(Struct):
    """None stands for what the profile did not have."""

    files: dict[str, bytes] = {}  # by their paths from the pipeline's folder
    remote: dict[str, bytes] = {}  # by URL
    profile: str = ""
    parameters: dict[str, Any] = {}
    connections: dict[str, Any] = {}

    @contextmanager
    def reading(self, folder: Path) -> Iterator[None]:
        def pinned(place: str, read: Read) -> bytes:
            is_local = os.path.isabs(place)
            kept, name = (self.files, os.path.relpath(place, folder)) if is_local else (self.remote, place)
            if name not in kept:
                kept[name] = read()
            return kept[name]

        token = PINS.set(pinned)
        try:
            yield
        finally:
            PINS.reset(token)

    def over(self, present: Profile) -> Profile:
        if self.profile != present.name:  # it follows the server's, which is another now
            self.profile, self.parameters, self.connections = present.name, {}, {}
        connections = _Connections(present.connections, self.connections)
        return replace(present, parameters={**present.parameters, **self.parameters}, connections=connections)

    def edited(self, folder: Path, profile: str) -> Iterator[str]:
        """What differs now. It is asked often, so it calls no server."""
        yield from (name for name, content in self.files.items() if not _holds(folder / name, content))
        if profile == self.profile:
            try:
                present = load_profile(folder, profile)
            except RefoldError:
                yield PROFILES_FILE
                return
            for kind, kept, now in (
                ("parameter", self.parameters, present.parameters),
                ("connection", self.connections, present.connections),
            ):
                yield from (f"the {kind} {name}" for name, value in kept.items() if now.get(name) != value)


class _Connections(Mapping[str, Any]):
    """It keeps those that are looked up, whose models have seen to it that a secret is only a name."""

    def __init__(self, present: Mapping[str, Any], kept: dict[str, Any]) -> None:
        self._present = present
        self._kept = kept

    def __getitem__(self, name: str) -> Any:
        found = self._present.get(name)
        if (found := found if is_place(name) else self._kept.setdefault(name, found)) is None:
            raise KeyError(name)
        return found

    def __iter__(self) -> Iterator[str]:
        return iter(self._present)

    def __len__(self) -> int:
        return len(self._present)


def _holds(path: Path, content: bytes) -> bool:
    with suppress(OSError):
        now, then = (each.removeprefix(codecs.BOM_UTF8).splitlines() for each in (path.read_bytes(), content))
        return now == then
    return False
