"""The files of the studio's folder. Nothing here reaches outside it, or replaces a file unseen."""

import codecs
import errno
import hashlib
import os
import shutil
import threading
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from fastapi import Body, HTTPException

from refold.base.limits import MAX_PIPELINE_BYTES
from refold.pipeline.profiles import PROFILES_FILE
from refold.pipeline.yaml_text import read_text
from refold.studio.yaml_writing import entry_text

Text = Annotated[str, Body(embed=True, max_length=MAX_PIPELINE_BYTES)]  # a member of a request's body
_ENDINGS = (".yaml", ".yml")


class Workspace:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._lock = threading.Lock()

    def inside(self, path: str) -> Path:
        real = Path(os.path.realpath(self.folder / path.replace("\0", "")))
        if not real.is_relative_to(self.folder) or "\0" in path:
            raise HTTPException(403, f"{path} lies outside the studio's folder")
        if any(name.startswith(".") for name in real.relative_to(self.folder).parts):
            raise HTTPException(403, f"{path} is hidden")
        return real

    def shown(self, location: str) -> str:
        return location.removeprefix(os.path.join(self.folder, ""))

    def pipeline_file(self, file: str) -> Path:
        path = self.inside(file)
        if path.suffix not in _ENDINGS or path.name == PROFILES_FILE:
            raise HTTPException(400, f"a pipeline's file ends in .yaml, and is not {PROFILES_FILE}")
        return path

    def read(self, file: str) -> tuple[str, str]:
        """The text, and the version that `save` asks for."""
        path = self.pipeline_file(file)
        version = self.version(file)  # taken first: after a change in between, saving is refused
        return read_text(path), version

    def version(self, file: str) -> str:
        """Empty if there is no such file."""
        with suppress(FileNotFoundError), self.pipeline_file(file).open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()
        return ""

    def create(self, file: Text, name: Text) -> None:
        path = self.pipeline_file(file)
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as stream:
            stream.write(entry_text("name", name, 0) + entry_text("from", None, 0))

    def save(self, file: Text, text: Text, version: Text) -> str:
        """Keeps the file's line endings, byte order mark and permissions."""
        path = self.pipeline_file(file)
        staged = path.with_name(f".{path.name}.saving")
        with self._lock:
            old = path.read_bytes() if path.exists() else b""
            new = codecs.BOM_UTF8 * old.startswith(codecs.BOM_UTF8) + text.encode()
            new = new.replace(b"\n", b"\r\n") if b"\r\n" in old else new
            try:
                with staged.open("wb") as stream:
                    stream.write(new)
                    stream.flush()
                    os.fsync(stream.fileno())
                if self.version(file) != version:
                    raise HTTPException(409, f"{file} has changed on disk since it was opened")
                if version:
                    shutil.copymode(path, staged)
                staged.replace(path)
            finally:
                staged.unlink(missing_ok=True)
        return hashlib.sha256(new).hexdigest()

    def set_aside(self, file: Text, text: Text) -> str:
        """Keeps one side of a conflict beside the file, under a name that is no pipeline's."""
        path = self.pipeline_file(file)
        copy = path.with_name(f"{path.name}.{hashlib.sha256(text.encode()).hexdigest()[:8]}.bak")
        with suppress(FileExistsError), copy.open("x", encoding="utf-8") as stream:  # the same text again
            if path.exists():
                shutil.copymode(path, copy)
            stream.write(text)
        return self.shown(str(copy))

    def rename(self, file: str, to: str) -> None:
        old, new = self.pipeline_file(file), self.pipeline_file(to)
        if old.parent != new.parent:
            raise HTTPException(400, "a pipeline stays in its folder, where its relative paths start")
        _move(old, new)

    def delete(self, file: str, version: str) -> Path | None:
        """Gives the copy that is kept, or None if the file was gone already."""
        with self._lock:
            if not (found := self.version(file)):
                return None
            if found != version:
                raise HTTPException(409, f"{file} has changed on disk since it was listed")
            path = self.pipeline_file(file)
            return path.replace(path.with_name(f"{path.name}.{version[:8]}.bak"))

    def receive(self, file: str, offset: int, part: bytes, is_last: bool) -> None:
        """A dropped file arrives in parts, and gets its name only once it is whole."""
        path = self.inside(file)
        if path.exists():
            raise FileExistsError(errno.EEXIST, "", str(path))
        staged = path.with_name(f".{path.name}.arriving")
        with staged.open("ab" if offset else "wb") as stream:
            if stream.tell() != offset:
                raise HTTPException(400, f"a part of {file} is missing; drop the file again")
            stream.write(part)
        if is_last:
            _move(staged, path)


def _move(old: Path, new: Path) -> None:
    new.touch(exist_ok=False)  # claims the name
    try:
        old.replace(new)
    except OSError:
        new.unlink()
        raise
