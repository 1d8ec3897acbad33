"""Where records go and how they are laid out there."""

import copy
import posixpath
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import pyarrow as pa
from msgspec import Struct

from avpath.errors import BadValuesError, did_you_mean
from avpath.types import describe
from refold.errors import Mistake, PipelineError, RunError
from refold.files.layout import Layout
from refold.files.patterns import is_hidden
from refold.files.staging import is_partition
from refold.formats.endings import format_of, input_format
from refold.plugins.format import OutputFormat, Reader, Writer
from refold.plugins.sink import Destination
from refold.storage.location import WEB_SCHEMES, File, Location

if TYPE_CHECKING:
    from refold.relational.changes import Merge

# Encoding has a fixed cost, which a folder's share of one batch must be large enough to repay.
_FEW_FOLDERS = 16
_WORTH_ENCODING = 1000


class Part(Struct, frozen=True):
    """Encoded records that belong in one folder of the output."""

    folder: str
    rows: int
    piece: Any
    batch: pa.RecordBatch | None  # kept if a file may fill up in the middle of the part
    fast: bool


class Scattered(Struct, frozen=True):
    """In place of a piece: rows of many folders, which are known to encode without a bad value."""

    batch: pa.RecordBatch
    folders: pa.Array  # of each row
    encode: Callable[[str, pa.RecordBatch], Part]


class FileDestination(Destination):
    """An output, checked against the schema of its records. It can be pickled.

    It writes nothing, and looks at a partitioned output only once it needs that folder's layout.
    """

    def __init__(
        self,
        location: Location,
        layout: Layout,
        output_format: OutputFormat,
        schema: pa.Schema,
        roll: str | None = None,
    ) -> None:
        self.location = location
        self.layout = layout
        self.merge: Merge | None = None  # the plan sets it
        self.roll = roll  # in a stream: what its next files' names share
        self.ending = output_format.ending
        self.format_name = format_of("part" + self.ending) or ""
        self.partition_by = [
            name if name in schema.names else name.removeprefix(".") for name in layout.partition_by
        ]
        self.single_file = layout.is_single_file(location.name)
        mistakes = list(self._partition_mistakes(schema))
        if self.single_file and (option := layout.folder_option):
            mistakes.append(Mistake(f"`{option}` writes a folder, not a single file", ("single_file",)))
        if layout.mode == "overwrite_partitions" and not layout.partition_by:
            mistakes.append(Mistake("`overwrite_partitions` needs `partition_by`", ("mode",)))
        if (
            self.single_file
            and layout.mode == "append"
            and roll is None
            and not getattr(output_format, "appends", True)
        ):
            hint = "append to a folder: leave the ending off `path`, and set `format`"
            mistakes.append(Mistake(f"one {self.ending} file cannot be added to", ("mode",), hint))
        if location.connector.scheme in WEB_SCHEMES:
            mistakes.append(Mistake("an HTTP URL can be read, but not written", ("path",)))
        if mistakes:
            raise PipelineError(mistakes)
        self.format, self.schema = output_format, schema
        self._stored_folders: dict[str, bool] = {}
        self.whole_writer = output_format.bind(schema)  # also for a file outside any partition
        if self._may_drop_keys and (mistakes := list(self._key_mistakes())) and self._drops_keys:
            raise PipelineError(mistakes)

    def __str__(self) -> str:
        return str(self.location)

    def rolled(self, roll: str) -> "FileDestination":
        """For a stream's next files. A path that ends like a file gives its name to a file beside it."""
        if self.merge:
            return self
        rolled, name = copy.copy(self), self.location.name
        rolled.roll = roll
        if self.single_file:
            stem = (
                name.removesuffix(self.ending) if name.endswith(self.ending) else posixpath.splitext(name)[0]
            )
            rolled.location, rolled.layout = self.location.parent / f"{stem}-{roll}{self.ending}", Layout()
        return rolled

    @cached_property
    def file_schema(self) -> pa.Schema:
        """What the files hold."""
        if not self._drops_keys:
            return self.schema
        from refold.files.folder_keys import without_keys

        return without_keys(self.schema, self.partition_by)

    @cached_property
    def writer(self) -> Writer[Any]:
        return self.format.bind(self.file_schema) if self._drops_keys else self.whole_writer

    def reader(self, files: Sequence[File], **options: Any) -> Reader[Any]:
        """For files of its own format."""
        return input_format(self.format_name)(**options).open(files, None)

    def folder_namer(self, existing: Iterable[str] | None = None) -> Callable[[str], str]:
        """Gives a part's folder its final name: that of the `existing` one for the same values, if any."""
        from refold.files.output.partitions import FolderNames

        return FolderNames(self.location, existing).final

    def prepare(self, batch: pa.RecordBatch, fast: bool) -> list[Any]:
        return (
            self.merge.prepare(batch, partial(self.parts, fast=fast))
            if self.merge
            else self.parts(batch, fast)
        )

    def parts(self, batch: pa.RecordBatch, fast: bool) -> list[Part]:
        """A part for each folder. Rows spread thinly over many folders are left for a spool to gather."""
        if not batch.num_rows:
            return []
        if not self._has_folders:
            return [self._part(fast, "", batch)]
        from refold.files.output.partitions import folders_of, grouped

        folders = folders_of(batch, self.partition_by, self._is_stored)
        if self._drops_keys:
            batch = batch.drop_columns(self.partition_by)
        count = len(folders.unique())
        if count > _FEW_FOLDERS and batch.num_rows < count * _WORTH_ENCODING:
            self.writer.encode(batch, fast)  # only to find bad values, while their records can be named
            scattered = Scattered(batch, folders, partial(self._part, fast))
            return [Part("", batch.num_rows, scattered, None, fast)]
        order, spans = grouped(folders)
        parts, reasons = [], dict[int, str]()
        for folder, start, count in spans:
            rows = order.slice(start, count)
            try:
                parts.append(self._part(fast, folder, batch.take(rows)))
            except BadValuesError as error:
                reasons.update(zip(rows.take(list(error.rows)).to_pylist(), error.reasons, strict=True))
        if reasons:
            raise BadValuesError(sorted(reasons), [reasons[row] for row in sorted(reasons)])
        return parts

    def _part(self, fast: bool, folder: str, batch: pa.RecordBatch) -> Part:
        kept = batch if self.layout.max_records_per_file else None
        return Part(folder, batch.num_rows, self.writer.encode(batch, fast), kept, fast)

    @cached_property
    def _has_folders(self) -> bool:
        """A device or a pipe has none, and gets the records whole."""
        with self.location.explaining("write"):
            return bool(self.partition_by) and ((entry := self.location.stat()) is None or entry.is_folder)

    @property
    def _may_drop_keys(self) -> bool:
        """pyarrow refuses Parquet with a key in both places. Other formats are also read file by file."""
        return bool(self.partition_by) and self.ending == ".parquet"

    @cached_property
    def _drops_keys(self) -> bool:
        """A folder whose parts hold their keys, as release 0.1 wrote them, stays that way."""
        if not self._may_drop_keys or not self._has_folders:
            return False
        with self.location.explaining("write"):
            part = _first_part(self.location, in_partition=False) if self.layout.keeps_old_parts else None
        if part is None:
            return True
        stored = self.reader([part]).infer(full=True).schema
        self._refuse_other_key_types(stored)
        return not set(self.partition_by) <= set(stored.names)

    def _refuse_other_key_types(self, stored: pa.Schema) -> None:
        """Another type may spell the same value differently, or another value the same."""
        from refold.files.folder_keys import recorded_keys

        for name, key in recorded_keys(stored).items():
            old = key.field
            new = self.schema.field(name) if name in self.partition_by else old
            kinds = {old.type, new.type} - {pa.null()}
            if len(kinds) > 1 and not all(map(pa.types.is_integer, kinds)):
                raise RunError(
                    f"cannot add to {self.location}: its key {name!r} is {describe(old)}, "
                    f"not {describe(new)}\n"
                    "cast the field to that type first, or write the folder anew with `mode: overwrite`"
                )

    def _is_stored(self, folder: str) -> bool:
        if self.layout.keeps_old_parts and folder not in self._stored_folders:
            with self.location.explaining("write"):
                self._stored_folders[folder] = bool((self.location / self.folder_namer()(folder)).stat())
        return self._stored_folders.get(folder, False)

    def _key_mistakes(self) -> Iterator[Mistake]:
        """Against keys that only the folders' names would hold."""
        from refold.files.output.partitions import is_portable

        if len(self.partition_by) == len(self.schema):
            hint = "partition by fewer fields, or `add` one"
            yield Mistake("every field is a key, which leaves nothing for the files", ("partition_by",), hint)
        for index, name in enumerate(self.partition_by):
            if not is_portable(name):
                hint = "`rename` the field first: start with a letter, and leave out signs such as / = % :"
                yield Mistake(
                    f"other tools misread folders named after {name!r}", ("partition_by", index), hint
                )

    def _partition_mistakes(self, schema: pa.Schema) -> Iterator[Mistake]:
        flat_hint = "make a top-level field of the value first, with an `add` step"
        for index, name in enumerate(self.partition_by):
            at = ("partition_by", index)
            if name not in schema.names:
                is_path = any(mark in name for mark in ".[(")
                hint = flat_hint if is_path else did_you_mean(name, schema.names)
                yield Mistake(f"no top-level field {name!r} to partition by", at, hint)
            elif pa.types.is_nested((field := schema.field(name)).type):
                yield Mistake(f"cannot partition by {name!r}, of type {describe(field)}", at, flat_hint)
            elif name in self.partition_by[:index]:
                yield Mistake(f"{name!r} is named twice", at)


def _first_part(folder: Location, in_partition: bool) -> File | None:
    for name, entry in sorted(folder.entries().items()):
        if entry.is_folder:
            if is_partition(name) and (part := _first_part(folder / name, in_partition=True)):
                return part
        elif in_partition and entry.size and format_of(name) == "parquet" and not is_hidden(name):
            return File(folder / name, entry.size, entry.modified)
    return None
