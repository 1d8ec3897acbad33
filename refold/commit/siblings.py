"""A destination with `normalize`: the root table and its siblings, each bound as a destination of its own."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from avpath.arrow.columns import blaming
from refold.commit.retrying import end_commits_at
from refold.errors import RefoldError, RunError
from refold.files.output.destination import FileDestination
from refold.files.output.site import Site
from refold.files.sink import FileSink
from refold.files.staging import Journal, is_part, is_staging
from refold.formats.endings import input_format
from refold.plugins.endpoint import Context
from refold.plugins.sink import Destination, Output, Share, Sink, Table
from refold.storage.location import File, Location
from refold.storage.urls import locate

if TYPE_CHECKING:
    from refold.schemas.flat_tables import FlatTables

_ANY = pa.schema([("any", pa.string())])
_SPELLING = {"delimiter", "compression"}  # the options that a file is read back with


class Siblings(Destination):
    def __init__(self, sink: Sink, context: Context, tables: "FlatTables", mode: str | None) -> None:
        self.tables = tables
        self._sink, self._context, self._mode = sink, context, mode
        self._written = [self._bind(table.suffix, table.schema) for table in tables.tables]
        self._stale: list[Destination] = []

    def __str__(self) -> str:
        return str(self._written[0])

    def members(self) -> Sequence[Destination]:
        return [*self._written, *self._stale]

    def prepare(self, batch: pa.RecordBatch, fast: bool) -> Sequence[Any]:
        piece = []
        for destination, (rows, records) in zip(self._written, self.tables.split(batch), strict=True):
            with blaming(records):
                piece.append((len(rows), destination.prepare(rows, fast)))
        return [piece]

    def gathering(self, outputs: Sequence[Output]) -> "SiblingOutputs":
        """What takes its pieces, given an output for each member."""
        return SiblingOutputs(self, outputs)

    def find_stored(self, outputs: Collection[str]) -> None:
        """Stored children of arrays that these records lack become members, which get no rows.

        `outputs` are the names of the run's own, which are no such children.
        Raises `RunError` if a sibling's name is another table's, or an array's items would go astray.
        """
        written = {table.suffix: table for table in self.tables.tables}
        stale, columns = [], dict[str, Collection[str]]()
        for suffix in sorted(self._stored_suffixes()):
            if not (stored := self._stored_schema(self._bind(suffix, _ANY))):
                continue
            columns[suffix] = stored.names
            if table := written.get(suffix):
                if self._mode != "overwrite" and not set(table.indexes) <= set(stored.names):
                    raise RunError(
                        f"cannot write {table.path} to {self._bind(suffix, table.schema)}: that holds "
                        f"other records, which lack the columns {', '.join(table.indexes)}\n"
                        "  move it away, `rename` the array, or set `mode: overwrite` to replace it"
                    )
            elif self.tables.has_child(suffix, stored.names):
                stale.append(self._bind(suffix, stored))
                if self._mode in ("append", "merge") and (
                    path := self.tables.lone_item(suffix, stored.names)
                ):
                    raise RunError(
                        f"cannot add to {self}: {path} is no array in these records, "
                        f"but its earlier values are in {stale[-1]}\n"
                        f"  make it one first, with `update: {{'{path}': '.{{true}}'}}`"
                    )
        self._stale = [each for each in stale if self._mode != "append" and str(each) not in outputs]
        if self._mode in ("append", "merge"):
            self._refuse_earlier_lone_items(columns)

    def _refuse_earlier_lone_items(self, columns: Mapping[str, Collection[str]]) -> None:
        """A run that met no array made columns of the item. `columns` are those of the stored children."""
        for parent, place in zip(self.tables.tables, self._written, strict=True):
            if not parent.children or not (stored := self._stored_schema(place)):
                continue
            filled = {field.name for field in stored if not pa.types.is_null(field.type)}
            for child in parent.children:
                name = child.indexes[-1].removesuffix("_index")
                new = {part.field.name for part in child.flat.parts}.difference(columns.get(child.suffix, ()))
                as_lone = {f"{name}_{column}" for column in new} | ({name} if "value" in new else set())
                if found := sorted(as_lone & filled - set(parent.schema.names)):
                    raise RunError(
                        f"cannot add to {self}: {child.path} is an array in these records, but its earlier "
                        f"values were lone items, which are in {', '.join(found)} of {place}\n"
                        f"  to leave them there, give the array's table another name, with "
                        f"`rename: {{'{child.path}': {name}_list}}`; to have all in one table, "
                        "load every record again with `mode: overwrite`"
                    )

    def _bind(self, suffix: str, schema: pa.Schema) -> Destination:
        return (self._sink.sibling(suffix) if suffix else self._sink).bind(self._context, schema)

    def _stored_suffixes(self) -> Iterator[str]:
        sink, root = self._sink, self._written[0]
        stem, ending = getattr(sink, "table", None), ""
        if stem and isinstance(root, Table):
            names = root.names_beside()
        else:
            if isinstance(sink, FileSink):
                location, (stem, ending) = sink.location, sink.name_parts
            else:
                location = locate(sink.path, self._context.folder, self._context.connections)
                stem = location.name
            with location.explaining("write"):
                names = location.parent.entries()
        for name in names:
            if name.startswith(f"{stem}_") and name.endswith(ending):
                yield name.removeprefix(stem).removesuffix(ending)

    def _stored_schema(self, place: Destination) -> pa.Schema | None:
        if isinstance(place, Table):
            return place.stored_schema()
        assert isinstance(place, FileDestination) and isinstance(self._sink, FileSink)
        if place.location.is_device:
            return None
        with suppress(RefoldError, OSError):  # a file that cannot be read is no table
            model, written = input_format(place.format_name), self._sink.output
            spelling = {
                key: getattr(written, key)
                for key in _SPELLING & model.model_fields.keys() & written.model_fields_set
            }
            return place.reader(_files(place), **spelling).infer(full=False).schema
        return None


def end_commits_beside(sinks: Iterable[Sink]) -> list[Location]:
    """A stopped run may have left work for a sibling that today's records do not name."""
    return end_commits_at(
        [site for sink in sinks if isinstance(sink, FileSink) for site in _sites_beside(sink)]
    )


def _sites_beside(sink: FileSink) -> list[Site]:
    folder, (stem, ending) = sink.location.parent, sink.name_parts
    found: list[tuple[str, bool]] = []
    with sink.location.explaining("write"):
        for name in (name for name, entry in folder.entries().items() if entry.is_folder):
            found.append((name, False))
            for journal in (folder / name).entries() if is_staging(name) else ():
                if journal.endswith((".plan", ".journal")):
                    with suppress(RunError, FileNotFoundError):  # torn, so not decided; or just completed
                        found += ((file, True) for file in Journal.read(folder / name / journal).files)
        ours = (
            each for each in dict.fromkeys(found) if each[0].startswith(f"{stem}_") and "/" not in each[0]
        )
        return [Site.at(folder / name, single_file) for name, single_file in ours if name.endswith(ending)]


def _files(place: FileDestination) -> list[File]:
    """The file, or the largest part."""
    site = Site(place.location, place.single_file)
    if place.single_file:
        return [file] if (file := site.stored_file()) else []
    parts = (File.of(place.location / path, entry) for path, entry in site.contents() if is_part(path))
    return sorted(parts, key=lambda file: file.size)[-1:]


class SiblingOutputs(Share):
    """Hands each table's pieces to its output. Those are finished and closed by whoever opened them."""

    def __init__(self, siblings: Siblings, outputs: Sequence[Any]) -> None:
        self._siblings, self._outputs = siblings, outputs
        self._rows = [0] * len(outputs)

    def counts(self) -> Iterable[tuple[Destination, int]]:
        return zip(self._siblings.members(), self._rows, strict=True)

    def write(self, pieces: Iterable[Any]) -> None:
        for piece in pieces:
            for index, (rows, own) in enumerate(piece):
                self._outputs[index].write(own)
                self._rows[index] += rows

    def close(self) -> None:
        pass

    def shares(self) -> Callable[[Siblings], Share] | None:
        starts = [output.shares() for output in self._outputs[: len(self._siblings.tables.tables)]]
        return partial(_SiblingShares, starts) if all(starts) else None

    def hand_over(self) -> list[tuple[int, Any]]:
        """A table that got no rows gets no file."""
        pairs = zip(self._rows, self._outputs, strict=True)
        return [(rows, share.hand_over() if rows else None) for rows, share in pairs]

    def adopt(self, staged: list[tuple[int, Any]]) -> None:
        for index, (rows, own) in enumerate(staged):
            if rows:
                self._outputs[index].adopt(own)
                self._rows[index] += rows


class _SiblingShares(SiblingOutputs):
    def __init__(self, starts: Sequence[Callable[[Any], Share]], siblings: Siblings) -> None:
        super().__init__(
            siblings, [start(place) for start, place in zip(starts, siblings.members(), strict=False)]
        )

    def close(self) -> None:
        for share in self._outputs:
            share.close()
