"""What a stream's message has besides its record: a key and headers, or no record, as a tombstone."""

from collections.abc import Callable, Mapping
from typing import Any, Literal

import numpy as np
import pyarrow as pa
from pydantic import Field

import avpath
from avpath import types
from avpath.arrow import shapes
from avpath.arrow.avro_schema import BARE, BARE_FIELD
from avpath.arrow.columns import blaming, record_batch, refuse, scatter, struct_of, to_batch, to_mask
from avpath.arrow.printing import scalar_text
from avpath.errors import did_you_mean
from refold.errors import PipelineError, mistake, mistakes_under
from refold.pipeline.model import Key
from refold.pipeline.validation import Mistakes
from refold.planning.agreed import Agreed, Declared
from refold.plugins.binding import Binding, ExpressionText
from refold.plugins.component import Component
from refold.plugins.processor import Processor, RowStep

KEY, HEADERS, VALUE, TOMBSTONE = "key", "headers", "value", "tombstone"
RAW_KEYS = {None: pa.string(), "string": pa.string(), "bytes": pa.binary()}
Computed = tuple[pa.Field, Callable[[pa.RecordBatch], pa.Array]]


class StreamSource(Component):
    """The options of a source that is a `stream`."""

    message: str | None = Field(
        default=None, min_length=1, description="A new field, for the message's key, headers and place."
    )
    key_schema: Any = Field(default=None, description="`string` (the default), `bytes`, or as `schema`.")
    header_type: Literal["string", "bytes"] = Field(default="string", description="Of the headers' values.")

    def schema_with(self, value: pa.Schema, key: pa.Schema | None) -> pa.Schema:
        """A tombstone is a record whose own fields are all null."""
        if self.message is None:
            for name in sorted(self.model_fields_set - {"message"}):
                raise mistake(f"`{name}` goes with `message`", name, hint="add `message: message`")
            return value
        if self.message in value.names:
            raise mistake(f"the records have a field {self.message!r}", "message", hint="pick another name")
        parts = [
            pa.field(KEY, RAW_KEYS[self.key_schema]) if key is None else key_field(key),
            pa.field(HEADERS, pa.map_(pa.string(), RAW_KEYS[self.header_type])),
            pa.field(TOMBSTONE, pa.bool_()),
            pa.field("partition", pa.int32()),
            pa.field("offset", pa.int64()),
            pa.field("timestamp", pa.timestamp("ms", "UTC")),
        ]
        fields = [field.with_nullable(True) for field in value]
        return pa.schema([*fields, pa.field(self.message, pa.struct(parts))], value.metadata)


class StreamTarget(Component):
    """The options of a destination that is a `stream`."""

    key: Key | None = Field(default=None, description="An expression, or `name: expression` pairs.")
    key_schema: Any = Field(default=None, description="As `schema`, for a key in the topic's format.")
    headers: dict[str, ExpressionText] = Field(default={}, description="`name: expression` pairs.")
    tombstone: ExpressionText | None = Field(default=None, description="When to send the key alone.")
    message: str | None = Field(
        default=None, description="The field, as a source's `message`, that has those and is not written."
    )


def key_field(schema: pa.Schema) -> pa.Field:
    """An Avro key need not be a record."""
    field = schema.field(BARE_FIELD) if BARE in types.details(schema) else types.root_field(schema)
    return field.with_name(KEY).with_nullable(True)


def key_values(batch: pa.RecordBatch, schema: pa.Schema) -> pa.Array:
    return batch.column(BARE_FIELD) if BARE in types.details(schema) else batch.to_struct_array()


def key_records(keys: pa.Array, schema: pa.Schema) -> pa.RecordBatch:
    return (
        record_batch(schema, [keys], len(keys)) if BARE in types.details(schema) else to_batch(keys, schema)
    )


class AsMessages(Processor):
    """Gives `KEY` and `HEADERS`, where there are any, and `VALUE`, which is null for a tombstone."""

    options: StreamTarget
    declared: Declared | None
    declared_key: Declared | None

    def __eq__(self, other: object) -> bool:
        """No two destinations share one."""
        return self is other

    def bind(self, schema: pa.Schema, binding: Binding) -> RowStep:
        given, mistakes = self._given(schema), Mistakes()
        with mistakes.under():
            key = self._key(schema, binding, given.get(KEY))
        with mistakes.under():
            headers = self._headers(schema, binding, given.get(HEADERS))
        with mistakes.under():
            is_tombstone = self._tombstones(schema, binding, given)
        with mistakes.under("schema"):
            value = self._value(schema, binding)
        if mistakes:
            raise PipelineError(mistakes)
        columns = [column for column in (key, headers) if column]
        result = pa.schema([*(field for field, _ in columns), value[0].with_name(VALUE).with_nullable(True)])

        def apply(batch: pa.RecordBatch) -> pa.RecordBatch:
            arrays, gone = [evaluate(batch) for _, evaluate in columns], is_tombstone(batch)
            if self.options.key:
                refuse(to_mask(arrays[0].is_null()), "the key is {}", arrays[0])
            if not gone.any():
                return record_batch(result, [*arrays, value[1](batch)], len(batch))
            refuse(
                gone & to_mask(arrays[0].is_null()), "a tombstone needs a key, and this one is {}", arrays[0]
            )
            return record_batch(result, [*arrays, _only(~gone, value[1], batch)], len(batch))

        return RowStep(result, apply, can_reject=True)

    def _given(self, schema: pa.Schema) -> dict[str, Computed]:
        """What the field that `message` names has."""
        if (name := self.options.message) is None:
            return {}
        if name not in schema.names or not types.is_record(schema.field(name)):
            hint = did_you_mean(name, schema.names) if name not in schema.names else None
            raise mistake(f"the records have no field {name!r} that is a record", "message", hint=hint)

        def column(index: int, field: pa.Field) -> Computed:
            return field.with_nullable(True), lambda batch: batch.column(name).flatten()[index]

        return {field.name: column(index, field) for index, field in enumerate(schema.field(name).type)}

    def _key(self, schema: pa.Schema, binding: Binding, found: Computed | None) -> Computed | None:
        if texts := self.options.key:
            parts = {at: binding.expression(text, schema, KEY, at) for at, text in texts.items()}
            if 1 in parts:
                raise mistake("the parts of a key need names", KEY, hint="write `name: expression` lines")
            found = (parts[0].field, parts[0].evaluate) if 0 in parts else _record(parts)
        if found is None:
            if self.declared_key is not None:
                raise mistake("`key_schema` goes with a `key`", "key_schema")
            return None
        if self.declared_key is not None:
            return _agreed_key(found, self.declared_key, binding)
        field, evaluate = found if types.is_record(found[0]) else _raw(found, KEY)
        return field.with_name(KEY).with_nullable(True), evaluate

    def _headers(self, schema: pa.Schema, binding: Binding, found: Computed | None) -> Computed | None:
        if found and not (types.is_map(found[0]) and types.member(found[0]).type in RAW_KEYS.values()):
            hint = "set others with the destination's own `headers`"
            raise mistake("the message's headers must be a map of strings or bytes", "message", hint=hint)
        parts = {}
        for name, text in self.options.headers.items():
            part = binding.expression(text, schema, HEADERS, name)
            parts[name] = _raw((part.field, part.evaluate), HEADERS, name)
        if not parts:
            return found
        kinds = {field.type for field, _ in parts.values()} | {types.member(found[0]).type if found else None}
        kind = pa.map_(pa.string(), pa.binary() if pa.binary() in kinds else pa.string())

        def evaluate(batch: pa.RecordBatch) -> pa.Array:
            earlier = found[1](batch).cast(kind).to_pylist() if found else [None] * len(batch)
            own = zip(
                *(part(batch).cast(kind.item_type).to_pylist() for _, part in parts.values()), strict=True
            )
            return pa.array(
                [
                    dict(old or ()) | dict(zip(parts, new, strict=True))
                    for old, new in zip(earlier, own, strict=True)
                ],
                kind,
            )

        return pa.field(HEADERS, kind), evaluate

    def _tombstones(
        self, schema: pa.Schema, binding: Binding, given: Mapping[str, Computed]
    ) -> Callable[[pa.RecordBatch], Any]:
        text, at = self.options.tombstone, TOMBSTONE if self.options.tombstone else "message"
        if text is None and TOMBSTONE not in given:
            return lambda batch: np.zeros(len(batch), bool)
        if not (self.options.key or KEY in given):
            raise mistake("a tombstone needs a `key`", at, hint="say what it deletes, as in `key: .id`")
        if text is None:
            if given[TOMBSTONE][0].type != pa.bool_():
                raise mistake("the message's `tombstone` must be a boolean", at)
            return lambda batch: to_mask(given[TOMBSTONE][1](batch))
        with binding.at(at):
            condition = avpath.compile_condition(text, schema, binding.parameters, of_step=True)
        return lambda batch: to_mask(condition.test(batch))

    def _value(self, schema: pa.Schema, binding: Binding) -> Computed:
        kept = [index for index, name in enumerate(schema.names) if name != self.options.message]
        own = pa.schema([schema.field(index) for index in kept], schema.metadata)
        if self.declared is None:
            return types.root_field(own), lambda batch: batch.select(kept).to_struct_array()
        step: Any = Agreed(declared=self.declared, fills_nulls=True).bind(own, binding)
        return types.root_field(step.schema), lambda batch: step.apply(batch.select(kept)).to_struct_array()


def _only(wanted: Any, evaluate: Callable[[Any], pa.Array], values: Any) -> pa.Array:
    """The result for the `wanted` rows, and null for the rest."""
    rows = np.flatnonzero(wanted)
    with blaming(rows):
        return scatter([(rows, evaluate(values.take(rows)))], len(values))


def _record(parts: Mapping[Any, avpath.Expression]) -> Computed:
    kind = pa.struct([types.without_default(part.field).with_name(name) for name, part in parts.items()])
    return pa.field(KEY, kind), lambda batch: struct_of(
        kind, [part.evaluate(batch) for part in parts.values()], len(batch)
    )


def _raw(column: Computed, *at: str) -> Computed:
    """Bytes as they are, and any other single value as its text."""
    field, evaluate = column
    if types.is_bytes(field.type):
        return pa.field("", pa.binary()), lambda batch: evaluate(batch).cast(pa.binary())
    if any(pa.types.is_nested(each.type) for each in shapes.alternatives(field)):
        raise mistake(f"expected a single value, not {types.describe(field)}", *at, hint="name a field in it")
    return pa.field("", pa.string()), lambda batch: scalar_text(evaluate(batch), field)


def _agreed_key(column: Computed, declared: pa.Schema, binding: Binding) -> Computed:
    field, evaluate = column
    is_record = types.is_record(field)
    if BARE in types.details(declared) if is_record else len(declared) > 1:
        hint = "give one expression" if is_record else "write the key as `name: expression` lines"
        raise mistake(f"the key is {types.describe(field)}, unlike its schema", KEY, hint=hint)
    own = types.root_schema(field) if is_record else pa.schema([field.with_name(declared.names[0])])
    with mistakes_under("key_schema"):
        step: Any = Agreed(declared=declared, fills_nulls=False).bind(own, binding)

    def conformed(keys: pa.Array) -> pa.Array:
        records = to_batch(keys, own) if is_record else record_batch(own, [keys], len(keys))
        return key_values(step.apply(records), declared)

    def apply(batch: pa.RecordBatch) -> pa.Array:
        keys = evaluate(batch)
        return _only(to_mask(keys.is_valid()), conformed, keys)

    return key_field(declared), apply
