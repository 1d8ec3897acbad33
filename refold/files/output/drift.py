"""Whether new parts can be read as one table with those that a folder holds."""

import codecs
import csv
import tempfile
from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path

from avpath import types
from avpath.unification.unify import can_fail
from refold.errors import RunError
from refold.files.output.destination import FileDestination
from refold.formats.csv.reader import CsvInput
from refold.formats.csv.writer import CsvOutput, CsvWriter
from refold.formats.endings import compression_of
from refold.plugins.format import Inferred
from refold.schemas.evolution import drifted, unfit
from refold.storage.location import File
from refold.storage.urls import locate

_SCANNED_BYTES = 8 << 20  # JSON has no schema to look up, so this much of the newest stands for the rest
_HEAD_BYTES = 1 << 20


def refuse_drift(destination: FileDestination, stored: Sequence[File], staged: Sequence[File]) -> None:
    """Fields may come and go, and types may widen where no value changes. The newest `stored` come first.

    With nothing `staged`, the destination's schema is judged, as its format stores it.
    """
    if isinstance(destination.writer, CsvWriter):
        _refuse_other_spelling(destination, destination.writer.options, stored[0])
        return
    is_json = destination.format_name in ("json", "jsonl")
    if not staged:
        if not is_json:
            with tempfile.NamedTemporaryFile() as empty:
                destination.writer.start(empty).finish()  # type: ignore[arg-type]
                empty.flush()
                refuse_drift(destination, stored, [File(locate(empty.name, Path(), {}), empty.tell())])
        return
    if is_json:
        compression = compression_of("part" + destination.ending)  # a staged file's name does not tell it
        readers = [
            destination.reader(_first_bytes(stored)),
            destination.reader(_first_bytes(staged), compression=compression),
        ]
        schemas = [
            each.infer(sum(file.size for file in each.files) <= _SCANNED_BYTES).schema for each in readers
        ]
        drifted(schemas[0], schemas[1], destination.location)
        return
    old, new = destination.reader(stored), destination.reader(staged)
    schemas = [old.infer(full=True).schema, new.infer(full=True).schema]
    merged = drifted(schemas[0], schemas[1], destination.location)
    for reader, schema in zip((old, new), schemas, strict=True):
        if can_fail(types.root_field(schema), types.root_field(merged)):
            for decoded in reader.decoded(Inferred(merged, True)):
                if decoded.unreadable:
                    raise unfit(destination.location, decoded.unreadable[0].reason)


def has_records(destination: FileDestination, part: File) -> bool:
    if isinstance(destination.writer, CsvWriter):
        options, lines = destination.writer.options, _first_lines(part)
        cells = set(next(csv.reader(lines, delimiter=options.delimiter), []))
        return len(lines) > (options.header and cells <= set(destination.file_schema.names))
    reader = destination.reader([part])
    parts = reader.decoded(reader.infer(full=False), small=True)
    return any(decoded.batch.num_rows or decoded.unreadable for decoded in parts)


def _first_bytes(files: Sequence[File]) -> Sequence[File]:
    return files[: sum(size <= _SCANNED_BYTES for size in accumulate(file.size for file in files)) or 1]


def _refuse_other_spelling(destination: FileDestination, options: CsvOutput, part: File) -> None:
    """CSV has no types. Its parts must agree in encoding, delimiter and header."""
    first = next(csv.reader(_first_lines(part), delimiter=options.delimiter), [])
    if first and options.header == set(first).isdisjoint(destination.file_schema.names):
        raise RunError(
            f"cannot add to {destination.location}: {part.location.name} begins with {first}, "
            "so its delimiter, header or columns are not those of the new parts\n"
            "  set `delimiter` and `header` as they were for it, or write to another path"
        )


def _first_lines(part: File) -> list[str]:
    with CsvInput().open_text(part) as text:
        head = text.read(_HEAD_BYTES)
    try:
        return codecs.getincrementaldecoder("utf-8-sig")().decode(head).splitlines()
    except UnicodeError:
        raise RunError(f"cannot add beside {part}: it is not UTF-8\n  write to another path") from None
