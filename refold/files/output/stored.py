"""Reads an output's own files back, for a merge."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import pyarrow as pa

from avpath import types
from avpath.arrow.needs import EVERYTHING, Needs, prune
from avpath.arrow.numbers import is_number
from refold.base.threads import in_order, usable_cores
from refold.errors import RunError
from refold.files.folder_keys import text_of
from refold.files.keyed import KeyedReader
from refold.files.output.destination import FileDestination
from refold.formats.csv.writer import CsvOutput
from refold.formats.endings import input_format
from refold.plugins.format import Inferred, InputFormat, Reader, Split, Writer
from refold.plugins.source import FAST_LANE_BYTES
from refold.schemas.evolution import drifted
from refold.storage.location import File

# Every row of a CSV file is a record here, since one that was passed over would not be written again.
_EVERY_ROW = dict.fromkeys(("units_row", "totals_rows", "notes", "repeated_headers"), "keep") | {
    "skip_rows": 0
}


class StoredFiles:
    def __init__(self, destination: FileDestination) -> None:
        self._destination = destination
        self._name = destination.format_name
        self._csv = destination.format if isinstance(destination.format, CsvOutput) else None

    def scan(self, files: Mapping[str, File], needs: Needs) -> Iterator[tuple[int, pa.RecordBatch]]:
        """Those fields, in types that go with the new records', after the index of each batch's file."""
        destination, options, found = self._destination, self._options(), list(files.values())
        reader = options.open(found, None)
        if self._csv and not self._csv.header:
            reader = options.open(found, destination.file_schema)
        elif destination.file_schema.names != destination.schema.names:
            levels = ((level.partition("=") for level in path.split("/")[:-1]) for path in files)
            keys = [{text_of(name): value for name, _, value in own} for own in levels]
            reader = KeyedReader(options, found, keys, None)
        inferred = reader.infer(full=True)
        if self._csv or self._name in ("json", "jsonl"):
            schema = types.root_schema(
                self._typed(*map(types.root_field, (inferred.schema, prune(destination.schema, needs))))
            )
            if schema != inferred.schema:
                inferred = (reader := options.open(found, schema)).infer(full=True)
        return self._read(reader, inferred, needs)

    def copy(
        self, stored: Sequence[File], new: Sequence[File]
    ) -> tuple[Writer[Any], Iterator[tuple[int, pa.RecordBatch]]]:
        """The records of all those files, and a writer that changes none of their values."""
        output, files = self._destination.format, [*stored, *new]
        if self._csv:
            output, options = output.model_copy(update={"escape_formulas": False}), self._options(False)
            layouts = map(options.open(files, None).layout, files)  # type: ignore[attr-defined]
            names = [name for layout in layouts for name in layout.names]
            names = names if self._csv.header else self._destination.file_schema.names
            reader = options.open(files, pa.schema(dict.fromkeys(names, pa.string())))
        else:
            if new:
                schemas = (self._options().open(side, None).infer(full=True).schema for side in (stored, new))
                drifted(next(schemas), next(schemas), self._destination)
            reader = self._options().open(files, None)
        inferred = reader.infer(full=True)
        return output.bind(inferred.schema), self._read(reader, inferred, EVERYTHING)

    def _options(self, unescapes: bool = True) -> InputFormat:
        settings: dict[str, Any] = {}
        if csv := self._csv:
            settings = _EVERY_ROW | {"delimiter": csv.delimiter, "header": csv.header, "quote": '"'}
            settings["escape_formulas"] = unescapes and csv.escape_formulas
        return input_format(self._name)(**settings)

    def _typed(self, stored: pa.Field, new: pa.Field) -> pa.Field:
        """Text formats spell dates, decimals and the like, and only the new records show which those are."""
        if types.is_record(stored) and types.is_record(new):
            news = {child.name: child for child in new.type}
            return stored.with_type(
                pa.struct(
                    [self._typed(own, news[own.name]) if own.name in news else own for own in stored.type]
                )
            )
        kind = new.type
        if not self._csv and (
            pa.types.is_nested(kind) or pa.types.is_string(kind) or pa.types.is_boolean(kind)
        ):
            return stored
        if is_number(kind) or pa.types.is_null(kind):
            return stored
        return new.with_nullable(True)

    def _read(
        self, reader: Reader[Any], inferred: Inferred, needs: Needs
    ) -> Iterator[tuple[int, pa.RecordBatch]]:
        decode = reader.decoder(inferred, needs, sum(file.size for file in reader.files) >= FAST_LANE_BYTES)

        def decoded(index: int, chunk: Any) -> tuple[int, pa.RecordBatch]:
            found = decode(chunk)
            for bad in found.unreadable:
                raise RunError(
                    f"cannot merge into {self._destination}: {reader.files[index]} holds a record that "
                    f"does not fit: {bad.reason}\n"
                    "  mend or remove it, or cast the new records' field to its stored type"
                )
            return index, found.batch

        chunks = (
            (index, chunk) for index, file in enumerate(reader.files) for chunk in reader.chunks(Split(file))
        )
        return in_order((partial(decoded, *each) for each in chunks), usable_cores(4))
