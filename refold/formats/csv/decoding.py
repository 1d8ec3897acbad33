"""Chunks to batches, under an inferred or a declared schema."""

from abc import ABC, abstractmethod
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from avpath import types
from avpath.arrow.columns import record_batch
from avpath.arrow.needs import Needs, prune
from avpath.arrow.wording import dotted, shown
from avpath.unification.conversion import aliases, filler
from refold.errors import RunError
from refold.formats.csv import formulas
from refold.formats.csv.cells import Cells
from refold.formats.csv.cutting import Chunk
from refold.formats.csv.numbers import keeps_type, profile, without_empties
from refold.formats.csv.sieve import Sieve
from refold.formats.names import respelling, unique_names
from refold.plugins.format import Decoded, Inferred, SchemaMisfitError, Unreadable
from refold.schemas.conforming import conformer
from refold.schemas.nesting import rows_where

DOUBTFUL = "may be a fraction or thousands; set `decimal` or `thousands` to its mark"


class Decoder(ABC):
    def __init__(self, sieve: Sieve, inferred: Inferred, needs: Needs, fast: bool) -> None:
        self.sieve, self.options, self.fast = sieve, sieve.options, fast
        self.whole, self.final = inferred.schema, inferred.final
        self.needs = needs
        self.schema = prune(inferred.schema, needs)

    def __call__(self, chunk: Chunk) -> Decoded:
        cells, passed_over = self.sieve(chunk, self.wanted(chunk), self.fast)
        reasons: dict[int, str] = {}
        batch, lines, unreadable = self.decode(chunk, cells, reasons), cells.lines, cells.unreadable
        if reasons:
            kept = np.delete(np.arange(len(batch)), list(reasons))
            by_line = {int(lines[row]): reason for row, reason in reasons.items()}
            rows = (row for row in chunk.layout.dialect.rows(chunk.text) if row.line in by_line)
            unreadable = unreadable + [
                Unreadable(row.line, by_line[row.line], row.text.decode()) for row in rows
            ]
            batch, lines = batch.take(kept), lines[kept]
        batch, above = conformer(batch.schema, self.schema)(batch), chunk.lines_above
        unreadable = sorted(replace(bad, position=bad.position + above) for bad in unreadable)
        span = above + chunk.piece.lines
        return Decoded(batch, span, lines + above, unreadable, "line", chunk.size, passed_over)

    @abstractmethod
    def wanted(self, chunk: Chunk) -> dict[str, pa.DataType]: ...

    @abstractmethod
    def decode(self, chunk: Chunk, cells: Cells, reasons: dict[int, str]) -> pa.RecordBatch:
        """At least the needed fields. `reasons` gains the rows that do not fit."""

    def _declared(self, chunk: Chunk, texts: pa.Array, field: pa.Field, reasons: dict[int, str]) -> pa.Array:
        from refold.formats.csv.declared import read_declared

        notation = chunk.layout.notation
        values, unfit = read_declared(texts, field, notation, self.options.escape_formulas)
        rows = rows_where(unfit)
        texts = texts.take(rows)
        for row, text, doubt in zip(rows.tolist(), texts.to_pylist(), notation.doubtful(texts), strict=True):
            cell = "an empty cell" if text is None else shown(text)
            complaint = DOUBTFUL if doubt.as_py() else f"does not fit {types.describe(field)}"
            reasons.setdefault(row, f"{dotted(field.name)}: {cell} {complaint}")
        return values


class InferredDecoder(Decoder):
    def __init__(
        self, sieve: Sieve, inferred: Inferred, needs: Needs, fast: bool, typed: Iterable[str]
    ) -> None:
        super().__init__(sieve, inferred, needs, fast)
        self.typed = set(typed)

    def wanted(self, chunk: Chunk) -> dict[str, pa.DataType]:
        layout = chunk.layout
        needed = {route[:1] for route in self.needs}
        kinds = {field.name: field.type for field in self.schema if field.name not in self.typed}
        if not (self.final or self.options.name_case) and respelling(layout.names, self.whole.names):
            raise SchemaMisfitError(f"{chunk.file} spells a column's name in another way")
        return {
            name: kinds.get(name, pa.string()) for name in layout.names if () in needed or (name,) in needed
        }

    def decode(self, chunk: Chunk, cells: Cells, reasons: dict[int, str]) -> pa.RecordBatch:
        if not self.final:
            self._check_new_columns(chunk, cells)
        rows = len(cells.lines)
        columns = [
            self._values(chunk, cells, field, reasons)
            if field.name in cells.columns
            else pa.nulls(rows, field.type)
            for field in self.schema
        ]
        return record_batch(self.schema, columns, rows)

    def _check_new_columns(self, chunk: Chunk, cells: Cells) -> None:
        for name in cells.columns.keys() - self.schema.names:
            is_named = chunk.layout.names.index(name) < chunk.layout.named
            if is_named or profile(cells.columns[name]).filled:
                raise SchemaMisfitError(f"{chunk.file} has the column {name!r}")

    def _values(self, chunk: Chunk, cells: Cells, field: pa.Field, reasons: dict[int, str]) -> pa.Array:
        column = cells.columns[field.name]
        if field.name in self.typed:
            return self._declared(chunk, column, field, reasons)
        if pa.types.is_string(field.type):
            return formulas.unescape(column) if self.options.escape_formulas and cells.is_marked else column
        if column.type == field.type:
            return column
        notation = chunk.layout.notation
        numbers = notation.plain(column)
        if not self.final and (not keeps_type(numbers, field.type) or notation.doubtful(column).true_count):
            raise SchemaMisfitError(
                f"the column {field.name!r} of {chunk.file} is not all {types.describe(field)}"
            )
        if pa.types.is_null(field.type):
            return pa.nulls(len(column))
        try:
            return without_empties(numbers).cast(field.type)
        except pa.ArrowInvalid as error:
            raise RunError(f"{chunk.file}: the file changed while it was read") from error


class DeclaredDecoder(Decoder):
    """A declared schema is a promise about the whole record, so its unneeded fields are checked too."""

    def wanted(self, chunk: Chunk) -> dict[str, pa.DataType]:
        return dict.fromkeys(chunk.layout.names, pa.string())

    def decode(self, chunk: Chunk, cells: Cells, reasons: dict[int, str]) -> pa.RecordBatch:
        sources = self._sources(chunk)
        reasons |= {
            row: f"the column {name!r} is not in the schema"
            for name in sorted(cells.columns.keys() - sources.values())
            for row in rows_where(without_empties(cells.columns[name]).is_valid()).tolist()
        }
        columns = [
            self._values(chunk, cells, field, sources.get(field.name), reasons) for field in self.whole
        ]
        return record_batch(self.whole, columns, len(cells.lines))

    def _sources(self, chunk: Chunk) -> dict[str, str]:
        """The column for each field that has one: by its name, an alias, or its name in another case."""
        names = set(chunk.layout.names)
        spare = {name.casefold(): name for name in sorted(names - set(self.whole.names))}
        sources = {}
        for field, own in zip(self.whole, unique_names(self.whole.names), strict=True):
            known = (name for name in (own, *aliases(field)) if name in names)
            if source := next(known, spare.get(field.name.casefold())):
                sources[field.name] = source
        if names and not sources:
            raise RunError(
                f"{chunk.file}: no column has a declared name; if there is no header, set `header: false`"
            )
        return sources

    def _values(
        self, chunk: Chunk, cells: Cells, field: pa.Field, source: str | None, reasons: dict[int, str]
    ) -> pa.Array:
        if source is None:
            try:
                return filler(field, dotted(field.name))(len(cells.lines))
            except ValueError as error:
                raise RunError(f"{chunk.file}: {error}") from error
        return self._declared(chunk, cells.columns[source], field, reasons)
