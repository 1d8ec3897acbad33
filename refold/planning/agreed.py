"""The step that gives a destination's records the `schema` that it declares."""

from collections.abc import Iterator
from difflib import get_close_matches
from typing import Annotated

import pyarrow as pa
from pydantic import InstanceOf, PlainSerializer

from avpath import types
from avpath.arrow.columns import record_batch
from avpath.arrow.wording import dotted
from avpath.errors import UnknownFieldError
from avpath.unification.conversion import choices, origins, route
from avpath.unification.defaults import default_value
from refold.errors import Mistake, PipelineError, mistake
from refold.formats.exact import bridge, exact_converter
from refold.formats.fitting import unrolled
from refold.plugins.binding import Binding
from refold.plugins.processor import Processor, RowStep


def _names(declared: pa.Schema) -> list[str]:
    """Planning looks among a step's settings for the fields that it names."""
    return [field.name for _, field in types.walk(types.root_field(declared))]


Declared = Annotated[InstanceOf[pa.Schema], PlainSerializer(_names)]


class Agreed(Processor):
    declared: Declared
    fills_nulls: bool = False  # whether a field that may be null needs no default to be left out

    def __eq__(self, other: object) -> bool:
        """Arrow's own equality passes over symbols and defaults."""
        return super().__eq__(other) and self.declared.equals(vars(other)["declared"], check_metadata=True)

    def bind(self, schema: pa.Schema, binding: Binding) -> RowStep:
        declared = unrolled(self.declared, [schema])
        source, target = types.root_field(schema), types.root_field(declared)
        if mistakes := list(self._mismatches(source, target, "")):
            raise PipelineError(mistakes)
        try:
            convert = exact_converter(source, _strict(target))
        except ValueError as error:
            raise mistake(
                f"the records do not fit the schema: {error}", hint="cast it in an `update` step"
            ) from error

        def apply(batch: pa.RecordBatch) -> pa.RecordBatch:
            return record_batch(declared, convert(batch.to_struct_array()).flatten(), len(batch))

        return RowStep(declared, apply, can_reject=True)

    def _mismatches(self, source: pa.Field, target: pa.Field, path: str) -> Iterator[Mistake]:
        if types.is_union(source) or types.is_union(target):
            for old in choices(source):
                if found := route(old, choices(target), path, bridge):
                    yield from self._mismatches(old, choices(target)[found[0]], path)
                elif not types.is_union(target):
                    yield from self._mismatches(old, target, path)
        elif types.is_record(source) and types.is_record(target):
            yield from self._of_records(source, target, path)
        elif types.is_record(source) and types.is_map(target):
            for child in source.type:
                yield from self._mismatches(child, types.member(target), path + dotted(child.name))
        elif source.type.id == target.type.id and pa.types.is_nested(source.type):
            yield from self._mismatches(types.member(source), types.member(target), f"{path}[*]")
        elif types.is_array(target):  # a lone item
            yield from self._mismatches(source, types.member(target), f"{path}[*]")
        elif types.is_map(source) and types.is_record(target):
            for child in target.type:
                yield from self._mismatches(types.member(source), child, path + dotted(child.name))

    def _of_records(self, source: pa.Field, target: pa.Field, path: str) -> Iterator[Mistake]:
        pairs = list(zip(origins(source, target), target.type, strict=True))
        unfilled = [child.name for index, child in pairs if index is None]
        used = {index for index, _ in pairs}
        for name in (name for index, name in enumerate(source.type.names) if index not in used):
            close = get_close_matches(name.lower(), unfilled, 1)
            hint = f"`rename` it, if it is {close[0]!r}" if close else "`drop` the field, or declare it"
            yield Mistake(f"the schema has no place for {path}{dotted(name)}", hint=hint)
        for index, child in pairs:
            below = path + dotted(child.name)
            if index is not None:
                yield from self._mismatches(source.type.field(index), child, below)
            elif default_value(child) is None and not (self.fills_nulls and child.nullable):
                hint = "`add` it, name it in the source's `types`, or give it a default in an .avsc file"
                message = f"the records lack {below}, which the schema has"
                yield Mistake(message, (), hint, below, cause=UnknownFieldError(message))


def _strict(field: pa.Field) -> pa.Field:
    """An enum's default is for its readers. In writing, it would change a value."""
    if pa.types.is_struct(field.type):
        return field.with_type(pa.struct(map(_strict, field.type)))
    if pa.types.is_nested(field.type):
        return types.with_member(field, _strict(types.member(field)))
    if not types.is_enum(field):
        return field
    return types.with_details(field, {k: v for k, v in types.details(field).items() if k != "default"})
