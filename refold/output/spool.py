"""Holds parts in a temporary file, so that any number of partitions can be written one file at a time."""

import os
import pickle
import tempfile
from collections.abc import Iterator
from contextlib import suppress

from refold.errors import RunError
from refold.output.destination import Part

_LINK_BYTES = 8
_NO_LINK = -1


class Spool:
    """Each part links to the one before it in its folder, so memory holds one number a folder."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._latest: dict[str, int] = {}

    def add(self, part: Part) -> None:
        try:
            offset = self._file.seek(0, os.SEEK_END)
            self._file.write(self._latest.get(part.folder, _NO_LINK).to_bytes(_LINK_BYTES, signed=True))
            pickle.dump(part, self._file, pickle.HIGHEST_PROTOCOL)
            self._file.flush()
        except OSError as error:
            raise RunError(
                f"cannot write a temporary file in {tempfile.gettempdir()}: {error.strerror}\n"
                "set TMPDIR to a folder with more room"
            ) from error
        self._latest[part.folder] = offset

    def __iter__(self) -> Iterator[Part]:
        """Folder by folder, and within a folder in the order of arrival."""
        for _, offset in sorted(self._latest.items()):
            offsets = []
            while offset != _NO_LINK:
                offsets.append(offset)
                self._file.seek(offset)
                offset = int.from_bytes(self._file.read(_LINK_BYTES), signed=True)
            for offset in reversed(offsets):
                self._file.seek(offset + _LINK_BYTES)
                yield pickle.load(self._file)

    def close(self) -> None:
        with suppress(OSError):
            self._file.close()
