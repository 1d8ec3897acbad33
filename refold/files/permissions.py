"""Who may read some files, so that a file which quotes them is no more open."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from refold.storage.location import File

OWNER, _GROUP, _OTHERS = 0o600, 0o060, 0o006


def shared_permissions(files: Iterable[File]) -> int:
    """Permission bits. Nothing tells which local users may read a remote file, so only the owner may."""
    bits, folders = OWNER | _GROUP | _OTHERS, set[str]()
    for file in files:
        if not file.location.is_local:
            return OWNER
        with suppress(OSError):  # such as records in memory
            bits &= _open_to(os.stat(file.location.path), 0o4)
            folders.add(os.path.dirname(file.location.path))
    for folder in {
        above for real in map(os.path.realpath, folders) for above in (Path(real), *Path(real).parents)
    }:
        with suppress(OSError):
            bits &= _open_to(folder.stat(), 0o1)
    return bits


def _open_to(status: os.stat_result, right: int) -> int:
    if status.st_mode & right:
        return OWNER | _GROUP | _OTHERS
    # A new file gets this process's group, which may be another one.
    return OWNER | _GROUP if status.st_mode & right << 3 and status.st_gid == os.getegid() else OWNER
