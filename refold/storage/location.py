"""A path on a connector, and a file known to exist there."""

import hashlib
import os
import posixpath
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from functools import cached_property
from io import BufferedReader
from operator import attrgetter
from typing import Any, BinaryIO, Protocol, cast

from msgspec import Struct, field

from refold.errors import RunError
from refold.plugins.connector import Connector, Entry

WEB_SCHEMES = ("http", "https")  # their paths may end in a query, and they have no folders to list
_OPEN_DESCRIPTOR = re.compile(r"/dev/std(out|err)|/(dev|proc/\w+)/fd/\d+")
_FIRST_BYTES = 16  # enough for the mark of any format or compression


class Location(Struct, frozen=True):
    connector: Connector
    path: str

    @property
    def bare_path(self) -> str:
        """Without a URL's query."""
        return self.path.partition("?")[0] if self.connector.scheme in WEB_SCHEMES else self.path

    @property
    def name(self) -> str:
        return posixpath.basename(self.bare_path)

    @property
    def parent(self) -> "Location":
        return Location(self.connector, posixpath.dirname(self.path))

    @property
    def is_local(self) -> bool:
        return self.connector.scheme == "file"

    @property
    def is_device(self) -> bool:
        """Whether it is the likes of `/dev/null` or a named pipe, which a rename would destroy."""
        if not self.is_local:
            return False
        is_special = os.path.exists(self.path) and not (os.path.isfile(self.path) or os.path.isdir(self.path))
        return is_special or bool(_OPEN_DESCRIPTOR.fullmatch(self.path))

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

    def read_bytes(self) -> bytes:
        with self.connector.read(self.path) as stream:
            return stream.read()

    def write_bytes(self, content: bytes) -> None:
        """Makes a new file."""
        with self.connector.create(self.path) as stream:
            stream.write(content)

    def move_to(self, target: "Location", overwrite: bool = True) -> None:
        self.connector.rename(self.path, target.path, overwrite=overwrite)

    def delete(self) -> None:
        self.connector.delete(self.path)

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


class Pattern(Protocol):
    """A glob or a folder."""

    root: Location

    def would_take(self, canonical: str, /) -> bool: ...


class File(Struct, frozen=True, dict=True):
    location: Location
    size: int
    modified: float = 0.0
    label: str | None = None  # how messages name it, if not by its location
    parameters: Mapping[str, Any] = field(default_factory=dict)  # the values that its path matched
    found_by: Pattern | None = None  # its glob or folder
    version: str = ""  # see `Entry`

    @classmethod
    def of(cls, location: Location, entry: Entry, **details: Any) -> "File":
        return cls(location, entry.size, entry.modified, version=entry.version, **details)

    def __eq__(self, other: object) -> bool:
        """However they were found."""
        known = attrgetter("location", "size", "modified", "label", "parameters")
        return isinstance(other, File) and known(self) == known(other)

    def __hash__(self) -> int:
        return hash(self.location)

    @property
    def name(self) -> str:
        return self.location.name

    @property
    def stamp(self) -> object:
        return self.size, self.modified

    @cached_property
    def canonical(self) -> str:
        return self.location.canonical()

    def open(self, start: int = 0) -> BinaryIO:
        return self.location.connector.read_version(self.location.path, self.version, start)

    def first_bytes(self, opened: BinaryIO | None = None) -> bytes:
        if "_first_bytes" not in self.__dict__:
            with nullcontext(opened) if opened else self.open() as stream:
                self.__dict__["_first_bytes"] = stream.read(_FIRST_BYTES)
                stream.seek(0)
        return bytes(self.__dict__["_first_bytes"])

    def digest(self) -> str:
        with self.location.explaining("read"), self.open() as stream:
            return hashlib.file_digest(cast(BufferedReader, stream), "sha256").hexdigest()

    def __str__(self) -> str:
        return self.label or str(self.location)


def path_below(folder: str, path: str) -> str | None:
    """`path` as seen from `folder`, if it lies inside."""
    prefix = folder.rstrip("/") + "/"
    return path.removeprefix(prefix) if path.startswith(prefix) else None
