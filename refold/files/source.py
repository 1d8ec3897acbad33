"""Files as a source: a connector finds and opens them, and a format reads their bytes."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from contextlib import AbstractContextManager
from typing import Any

import pyarrow as pa
from pydantic import Field

from avpath.arrow.needs import Needs
from refold.errors import mistakes_under
from refold.files.changes import unchanged
from refold.files.formats import format_name, format_of_files, format_options
from refold.files.listing import find_files
from refold.formats.endings import compression_of, format_named, format_of, input_format
from refold.plugins.endpoint import Context
from refold.plugins.format import Decoded, Inferred, InputFormat, Reader, Screen, Split, Wrapping
from refold.plugins.source import Input, Source, SourceReader, SourceSplit
from refold.storage.location import File, Location
from refold.storage.urls import locate

_COMPRESSED_EXPANSION = 8


class Files(Source):
    more_paths: Sequence[str] = ()
    format: str | None = None
    options: dict[str, Any] = Field(default={})  # of the format
    other_keys: Sequence[str] = ()  # that stand beside the options
    folder_keys: bool = True
    added: Set[str] = frozenset()  # the folder keys that the pipeline gives values itself

    def reaches(self) -> list[str]:
        return [self.path, *self.more_paths]

    def open(self, context: Context, declared: pa.Schema | None, files: Sequence[File] = ()) -> "FilesReader":
        """Reads the `files` given, or else those that the paths find."""
        places = [located(path, context, "path", index) for index, path in enumerate(self.reaches())]
        names = [place.name for place in places]
        # Wrong options are a mistake even where the files are missing, so check them first if possible.
        if name := (self.format or all(map(format_of, names))) and format_name(self.format, names):
            self._options(name)
        files = files or [
            file for place in places for file in find_files(place, context.path_parameters, context.as_of)
        ]
        name = name or format_of_files(self.format, files, "delimiter" in self.options)
        return FilesReader(files, self._reader(name, files, declared, context), format_named(name).expansion)

    def _options(self, name: str) -> InputFormat:
        return format_options(input_format(name), self.options, self.other_keys)

    def _reader(
        self, name: str, files: Sequence[File], declared: pa.Schema | None, context: Context
    ) -> Reader[Any]:
        if not (self.folder_keys and any("=" in file.location.path for file in files)):
            return self._options(name).open(files, declared)
        from refold.files.folder_keys import keys_of
        from refold.files.keyed import KeyedReader

        keys = (keys_of(file, os.path.abspath(context.folder)) for file in files)
        kept = [{key: value for key, value in own.items() if key not in self.added} for own in keys]
        return KeyedReader(self._options(name), files, kept, declared)


class FilesReader(Wrapping[Any], SourceReader[Any]):
    inputs: Sequence[File]
    _reader: Reader[Any]

    def __init__(self, files: Sequence[File], reader: Reader[Any], expansion: int = 1) -> None:
        self.inputs = files
        self._reader = reader
        self._expansion = expansion

    @property
    def work_size(self) -> int:
        return sum(
            file.size * (self._expansion if compression_of(file.name) == "none" else _COMPRESSED_EXPANSION)
            for file in self.inputs
        )

    def splits(self, needs: Needs, size: int | None = None) -> Iterator[SourceSplit]:
        for index, file in enumerate(self.inputs):
            for split in self._reader.splits(file, size) if size and file.size > size else [Split(file)]:
                yield SourceSplit(index, (split.end or file.size) - split.start, split)

    def chunks(self, split: SourceSplit, needs: Needs, small: bool = False) -> Iterator[Any]:
        return self._reader.chunks(split.detail, small)

    def screened_chunks(self, split: SourceSplit, screen: Screen) -> Iterator[Any]:
        return self._reader.screened_chunks(split.detail, screen)

    def unchanged(self) -> AbstractContextManager[None]:
        return unchanged(self.inputs)

    def infer(self, full: bool) -> Inferred:
        return self._reader.infer(full)

    def decoder(self, inferred: Inferred, needs: Needs, fast: bool) -> Callable[[Any], Decoded]:
        return self._reader.decoder(inferred, needs, fast)


def files_among(inputs: Iterable[Input]) -> list[File]:
    return [each for each in inputs if isinstance(each, File)]


def located(path: str, context: Context, *at: str | int) -> Location:
    with mistakes_under(*at):
        return locate(path, context.folder, context.connections)
