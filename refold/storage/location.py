"""A path on a connector, and a file known to exist there."""

import posixpath
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, BinaryIO

from refold.errors import RunError
from refold.plugins.connector import Connector, Entry

if TYPE_CHECKING:
    from refold.storage.patterns import PathPattern

WEB_SCHEMES = ("http", "https")  # their paths may end in a query, and they have no folders to list


@dataclass(frozen=True)
class Location:
    connector: Connector
    path: str

    @property
    def name(self) -> str:
        on_web = self.connector.scheme in WEB_SCHEMES
        return posixpath.basename(self.path.partition("?")[0] if on_web else self.path)

    @property
    def parent(self) -> "Location":
        return Location(self.connector, posixpath.dirname(self.path))

    @property
    def is_local(self) -> bool:
        return self.connector.scheme == "file"

    def canonical(self) -> str:
        return self.connector.canonical(self.path)

    def stat(self) -> Entry | None:
        return self.connector.stat(self.path)

    def entries(self) -> dict[str, Entry]:
        """What lies in this folder, by name. Nothing, if there is no such folder."""
        try:
            return {posixpath.basename(entry.path): entry for entry in self.connector.entries(self.path)}
        except (FileNotFoundError, NotADirectoryError):
            return {}

    @contextmanager
    def explaining(self, action: str) -> Iterator[None]:
        """Turns an `OSError` into a `RunError` that names this place and the cause."""
        try:
            yield
        except OSError as error:
            raise RunError(f"cannot {action} {self}: {error.strerror or error}") from error

    def __hash__(self) -> int:
        return hash(self.path)  # a connector's settings need not be hashable

    def __truediv__(self, name: str) -> "Location":
        return Location(self.connector, posixpath.join(self.path, name))

    def __str__(self) -> str:
        return self.connector.url(self.path)


@dataclass(frozen=True)
class File:
    location: Location
    size: int
    modified: float = 0.0
    label: str | None = None  # how messages name it, if not by its location
    parameters: Mapping[str, Any] = field(default_factory=dict)  # the values that its path matched
    found_by: "PathPattern | None" = field(default=None, compare=False, repr=False)  # its glob or folder

    @cached_property
    def canonical(self) -> str:
        return self.location.canonical()

    def open(self, start: int = 0) -> BinaryIO:
        return self.location.connector.read(self.location.path, start)

    def __str__(self) -> str:
        return self.label or str(self.location)


def path_below(folder: str, path: str) -> str | None:
    """`path` as seen from `folder`, if it lies inside."""
    prefix = folder.rstrip("/") + "/"
    return path.removeprefix(prefix) if path.startswith(prefix) else None
