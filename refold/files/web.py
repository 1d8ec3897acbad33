"""Files on the web as a source. Pages are fetched once each, and only when they are needed."""

import copy
import threading
from collections.abc import Iterator, Sequence
from itertools import count, islice, takewhile
from typing import Any, overload

import pyarrow as pa
from msgspec.structs import replace

from avpath.arrow.avro_schema import is_recursive
from avpath.arrow.needs import Needs, Route
from avpath.arrow.printing import scalar_text
from refold.errors import mistake
from refold.files.formats import format_name, format_of_files, format_options
from refold.files.listing import web_files
from refold.files.paging import Api, Walk, with_query
from refold.files.source import Files, FilesReader, located
from refold.formats.endings import format_of, input_format
from refold.formats.json.reader import JsonInput
from refold.plugins.connector import Entry
from refold.plugins.endpoint import Context
from refold.plugins.format import Inferred, InputFormat, Reader, Split
from refold.plugins.held import HeldFile
from refold.plugins.source import PastSampleError, SourceSplit
from refold.plugins.validation import key_names, validate
from refold.storage.archives import is_archive
from refold.storage.location import WEB_SCHEMES, File, Location

_SAMPLE_PAGES = 3
_SENT_BYTES = 16 << 20  # a larger page is fetched again by the process that reads it


class WebFiles(Files):
    def open(self, context: Context, declared: pa.Schema | None, files: Sequence[File] = ()) -> FilesReader:
        api = validate(Api, {key: value for key, value in self.options.items() if key in Api.model_fields})
        places = [located(path, context, "path", index) for index, path in enumerate(self.reaches())]
        first = places[0]
        if api.pages or api.since:
            if any(place.connector.scheme not in WEB_SCHEMES for place in places):
                raise mistake("`pages` and `since` are for HTTP URLs", "path")
            if files:
                hint = "name the field that grows, as in `incremental: .updated_at`"
                raise mistake("`incremental: true` is for files, not an API", "incremental", hint=hint)
            options = self._options(format_name(self.format or format_of(first.name) or "json", []))
            if api.pages and (api.pages.cursor or api.pages.url) and not isinstance(options, JsonInput):
                raise mistake("`cursor` and `url` are read from replies in JSON", "pages")
            pages = Pages(places, context, api, options)
            return PagedReader(pages, options.open(pages, declared), declared)
        # Parameters, folder keys and an archive's members must all be known before any file is read.
        is_listed = "${" in first.path or "=" in first.bare_path or is_archive(first.name)
        if files or self.more_paths or is_listed:
            return super().open(context, declared, files)
        if name := self.format or format_of(first.name):
            self._options(format_name(name, []))  # a mistake, even if the server is away
        pages = Pages(places, context, api, None)
        if len(head := pages[:2]) == 1:
            return super().open(context, declared, head)
        options = self._options(format_of_files(self.format, head, "delimiter" in self.options))
        return PagedReader(pages, options.open(pages, declared), declared)

    def _options(self, name: str) -> InputFormat:
        rest = {key: value for key, value in self.options.items() if key not in Api.model_fields}
        return format_options(input_format(name), rest, [*self.other_keys, *key_names(Api)])


class Pages(Sequence[File]):
    """An index, or a slice with an end, fetches no further than it must."""

    def __init__(
        self, places: Sequence[Location], context: Context, api: Api, format: InputFormat | None
    ) -> None:
        self._places, self._context, self._api, self._format = places, context, api, format
        self._fetched: list[File] = []
        self._rest = (page for place in places for page in web_files(place, context, self._pages_at))
        self._failure: BaseException | None = None
        self._lock = threading.Lock()

    def since(self, value: str) -> "Pages | None":
        if not (name := self._api.since):
            return None
        places = [replace(place, path=with_query(place.path, name, value)) for place in self._places]
        return Pages(places, self._context, self._api, self._format)

    def _pages_at(self, place: Location) -> Iterator[Entry]:
        connector = place.connector
        if not (self._api.pages and self._format):
            yield from connector.pages(place.path)
            return
        walk = Walk(self._api.pages, self._format, f"{connector.scheme}://{connector.authority}{place.path}")
        entries = connector.pages(place.path, lambda e: walk.after(File.of(Location(connector, e.path), e)))
        try:
            yield from (entry for entry in entries if not walk.repeats)
        except OSError as error:
            if walk.is_probing:
                raise walk.unknown_start(f"{place}: {error.strerror}") from error
            raise

    def _has(self, index: int) -> bool:
        with self._lock:
            if index >= len(self._fetched) and self._failure:
                raise self._failure  # a generator that has failed would seem to be at its end
            try:
                self._fetched += islice(self._rest, max(index + 1 - len(self._fetched), 0))
            except BaseException as error:
                self._failure = error
                raise
            return index < len(self._fetched)

    def __iter__(self) -> Iterator[File]:
        return (self._fetched[index] for index in takewhile(self._has, count()))

    def __len__(self) -> int:
        self._has(1 << 62)
        return len(self._fetched)

    @overload
    def __getitem__(self, index: int) -> File: ...
    @overload
    def __getitem__(self, index: slice) -> list[File]: ...
    def __getitem__(self, index: int | slice) -> File | list[File]:
        end = index.stop if isinstance(index, slice) else index + 1
        self._has(end - 1 if end is not None and end > 0 else len(self))
        return self._fetched[index]

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


class PagedReader(FilesReader):
    def __init__(self, pages: Sequence[File], reader: Reader[Any], declared: pa.Schema | None) -> None:
        super().__init__(pages, reader)
        self._declared = declared
        self._is_sampled = False

    def _around(self, reader: Reader[Any], pages: Sequence[File] | None = None) -> "PagedReader":
        reader = copy.copy(reader)
        reader.files = pages = self.inputs if pages is None else pages
        return PagedReader(pages, reader, self._declared)

    def infer(self, full: bool) -> Inferred:
        head = self.inputs[: _SAMPLE_PAGES + 1]
        needs_all = full or (self._declared is not None and is_recursive(self._declared))
        self._is_sampled = self._declared is None and not full and len(head) > _SAMPLE_PAGES
        self._reader.files = self.inputs if needs_all else head[:_SAMPLE_PAGES]
        inferred = self._reader.infer(full)
        return replace(inferred, final=False) if self._is_sampled else inferred

    def splits(self, needs: Needs, size: int | None = None) -> Iterator[SourceSplit]:
        """Given a `size`, they are for other processes, and take their pages along."""
        for index, page in enumerate(self.inputs):
            is_sent = size and page.size <= _SENT_BYTES
            yield SourceSplit(index, page.size, _Sent(page) if is_sent else Split(page))

    def chunks(self, split: SourceSplit, needs: Needs, small: bool = False) -> Iterator[Any]:
        if self._is_sampled and split.input_index >= _SAMPLE_PAGES:
            raise PastSampleError(f"{split.detail.file} lies past the sample")
        return super().chunks(split, needs, small)

    def since(self, route: Route, value: pa.Scalar) -> "PagedReader":
        text = scalar_text(pa.repeat(value, 1), pa.field("", value.type))[0].as_py()
        pages = self.inputs.since(text) if isinstance(self.inputs, Pages) else None
        return self if pages is None else self._around(self._reader, pages)


class _Sent(Split, frozen=True):
    """It is pickled with its bytes: a second request might get another reply."""

    def __reduce__(self) -> tuple[Any, ...]:
        with self.file.open() as stream:
            return Split, (HeldFile(stream.read(), self.file.name, str(self.file)),)
