"""Gives the records of any source the `types` that the pipeline declares for some of their fields."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, Self

import pyarrow as pa
from msgspec.structs import replace

from avpath import types
from avpath.arrow.columns import record_batch, without_bad_rows
from avpath.arrow.needs import EVERYTHING, Needs, Route, prune
from refold.formats.exact import exact_converter
from refold.formats.memory import json_lines
from refold.plugins.format import Decoded, Inferred, Wrapping
from refold.plugins.source import SourceReader, SourceSplit
from refold.schemas.conforming import conformer, lost_field
from refold.schemas.partial import Typed, with_types


class TypedReader(Wrapping[Any], SourceReader[Any]):
    """The declared fields are always checked. With `keeps_rejects` all is read, to keep bad records whole."""

    _reader: SourceReader[Any]

    def __init__(self, reader: SourceReader[Any], declared: Sequence[Typed], keeps_rejects: bool) -> None:
        self._reader, self._declared, self._keeps_rejects = reader, declared, keeps_rejects
        self._stored: dict[bool, Inferred] = {}  # what the source holds, by whether that is final
        self.inputs = reader.inputs

    def _around(self, reader: SourceReader[Any]) -> Self:
        other = super()._around(reader)
        other._stored, other.inputs = dict(self._stored), reader.inputs
        return other

    @property
    def shows_fields(self) -> bool:
        """Whether it has any besides those that are declared."""
        return any(stored.schema.names for stored in self._stored.values())

    def infer(self, full: bool) -> Inferred:
        stored = self._reader.infer(full)
        self._stored[stored.final] = stored
        for each in self._declared:
            alone = with_types(stored.schema, [each])
            try:
                exact_converter(types.root_field(stored.schema), types.root_field(alone))
            except ValueError as error:
                raise each.mistake(str(error), "change it in an `update` step") from None
            if lost := lost_field(stored.schema, alone):
                raise each.mistake(f"this type has no place for {lost}", "give each field its own entry")
        return replace(stored, schema=with_types(stored.schema, self._declared))

    def _read(self, needs: Needs) -> Needs:
        if self._keeps_rejects or () in needs:
            return EVERYTHING
        wanted = needs | {each.route for each in self._declared}
        stored = self._stored.get(True)
        return frozenset(route for route in wanted if stored is None or route[0] in stored.schema.names)

    def decoder(self, inferred: Inferred, needs: Needs, fast: bool) -> Callable[[Any], Decoded]:
        stored, read = self._stored[inferred.final], self._read(needs)
        decode = self._reader.decoder(stored, read, fast)
        checked = prune(inferred.schema, read | needs)
        convert = exact_converter(types.root_field(prune(stored.schema, read)), types.root_field(checked))
        narrow = conformer(checked, prune(inferred.schema, needs))

        def change(batch: pa.RecordBatch) -> pa.RecordBatch:
            return narrow(record_batch(checked, convert(batch.to_struct_array()).flatten(), len(batch)))

        def typed(chunk: Any) -> Decoded:
            decoded, reasons = decode(chunk), dict[int, str]()
            batch, kept = without_bad_rows(change, decoded.batch, reasons)
            if kept is None:
                return replace(decoded, batch=batch)
            texts = json_lines(pa.Table.from_batches([decoded.batch.take(list(reasons))]))
            bad = decoded.unreadable_with(reasons, texts)
            return replace(decoded, batch=batch, positions=decoded.places[kept], unreadable=bad)

        return typed

    @property
    def work_size(self) -> int:
        return self._reader.work_size

    def splits(self, needs: Needs, size: int | None = None) -> Iterable[SourceSplit]:
        return self._reader.splits(self._read(needs), size)

    def chunks(self, split: SourceSplit, needs: Needs, small: bool = False) -> Iterator[Any]:
        return self._reader.chunks(split, self._read(needs), small)

    def unchanged(self) -> AbstractContextManager[None]:
        return self._reader.unchanged()

    def since(self, route: Route, value: pa.Scalar) -> "TypedReader":
        if any(route[: len(each.route)] == each.route for each in self._declared):
            return self  # the source orders its own type, not the declared one
        return self._around(self._reader.since(route, value))

    def with_records(self, names: Collection[str]) -> Self | None:
        return super().with_records({*names, *_names_above(self._declared)})


def typed_reader(reader: SourceReader[Any], declared: Sequence[Typed], keeps_rejects: bool) -> TypedReader:
    reader = reader.with_types(declared) or reader
    if names := _names_above(declared):
        reader = reader.with_records(names) or reader
    return TypedReader(reader, declared, keeps_rejects)


def _names_above(declared: Sequence[Typed]) -> set[str]:
    """The fields that have a declared one inside, so that their objects must be records."""
    return {name for each in declared for name in each.route[:-1]}
