"""A path on a connector, and a file known to exist there."""

import posixpath
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, BinaryIO

from refold.plugins.connector import Connector


@dataclass(frozen=True)
class Location:
    connector: Connector
    path: str

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def parent(self) -> "Location":
        return Location(self.connector, posixpath.dirname(self.path))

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

    def open(self, start: int = 0) -> BinaryIO:
        return self.location.connector.read(self.location.path, start)

    def __str__(self) -> str:
        return self.label or str(self.location)
