"""Finds the type that holds each column's values unchanged, and reads them as that type."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial, reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct
from msgspec.structs import replace

from avpath import types
from avpath.arrow import numbers
from avpath.arrow.columns import record_batch, text_bytes
from avpath.arrow.needs import EVERYTHING
from avpath.arrow.printing import json_text
from avpath.arrow.type_names import union_of
from avpath.errors import BadValuesError
from avpath.unification.conversion import converter
from refold.errors import RunError
from refold.formats.json.decoding import Decoder
from refold.formats.json.inference import Survey
from refold.formats.json.lines import Lines
from refold.formats.json.spellings import read_spelled
from refold.formats.window import PADDING
from refold.plugins.format import Inferred, SchemaMisfitError
from refold.plugins.source import FAST_LANE_BYTES

from ._sql import Relation, Session, SqlColumn, Storage

# The kinds of value that a column's storage may have. NUMERIC is the text of a number of any size.
NUMERIC = "numeric"
KINDS = {"integer": pa.int64(), "real": pa.float64(), "text": pa.string(), "blob": pa.binary()}
_MISFITS = (ValueError, pa.ArrowNotImplementedError, SchemaMisfitError)


class Reading(Struct, frozen=True):
    """How one column is read."""

    column: SqlColumn
    storage: Storage
    field: pa.Field
    parses: bool = False  # as JSON
    is_inferred: bool = False  # from that JSON


def survey(session: Session, rows: Relation, columns: Sequence[SqlColumn]) -> list[Reading]:
    """A loose column takes its own type if all of its values fit, or else the first that they suggest."""
    storages = session.database.storages(session, rows, columns)
    return [
        _surveyed(_Values(session, rows, Reading(column, storage, column.field, column.is_json)))
        for column, storage in zip(columns, storages, strict=True)
    ]


def read(session: Session, rows: Relation, readings: Sequence[Reading]) -> Iterator[pa.RecordBatch]:
    """Raises `SchemaMisfitError` for a value that a survey of these rows would have allowed for."""
    schema, decoders = pa.schema([each.field for each in readings]), list(map(_Decoder, readings))
    for parts in session.database.fetch(session, rows, [(each.column, each.storage) for each in readings]):
        arrays = []
        for reading, decode, kinds in zip(readings, decoders, parts, strict=True):
            try:
                arrays.append(decode(kinds))
            except _MISFITS as error:
                if reading.column.is_loose:
                    raise SchemaMisfitError from error
                hint = "read it with a `query` that casts it to text"
                raise ValueError(f"the column {reading.column.name!r}: {error}\n  {hint}") from error
        yield record_batch(schema, arrays, len(arrays[0]))


class _Values:
    """One column's, as often as needed."""

    def __init__(self, session: Session, rows: Relation, reading: Reading) -> None:
        self.reading = reading
        self._fetch = partial(session.database.fetch, session, rows, [(reading.column, reading.storage)])

    def __iter__(self) -> Iterator[list[pa.Array]]:
        return (kinds for (kinds,) in self._fetch())

    def fit(self, reading: Reading) -> bool:
        is_bare = not reading.parses and not types.details(reading.field)
        if is_bare and [KINDS.get(kind) for kind in reading.storage] == [reading.field.type]:
            return True
        decode = _Decoder(reading)
        for kinds in self:
            try:
                decode(kinds)
            except _MISFITS:
                return False
        return True


def _surveyed(values: _Values) -> Reading:
    own = values.reading
    if not own.column.is_loose or not own.storage:
        return own
    if values.fit(own):
        return own
    name = own.field.name
    if own.parses and (inferred := _inferred(values)):
        return inferred
    plain = replace(own, parses=False)
    if own.field.type == pa.timestamp("us"):  # SQLite's DATETIME says nothing of a zone
        zoned = replace(plain, field=pa.field(name, pa.timestamp("us", "UTC")))
        if own.storage == ("text",) and values.fit(zoned):
            return zoned
    if not KINDS.keys() & own.storage and own.storage != (NUMERIC,):
        return replace(plain, field=pa.field(name, next(iter(values))[0].type))
    if own.storage == (NUMERIC,):
        return replace(plain, field=pa.field(name, _decimal_for(values) or pa.string()))
    if own.storage == ("integer", "real"):
        doubles = replace(plain, field=pa.field(name, pa.float64()))
        if values.fit(doubles):
            return doubles
    return replace(plain, field=union_of([pa.field("", KINDS[kind]) for kind in own.storage]).with_name(name))


def _inferred(values: _Values) -> Reading | None:
    """None unless every value is JSON."""
    own, found = values.reading, Survey()
    with suppress(*_MISFITS, RunError):
        found.scan(lambda small: ((own.column.name, _lines(kinds)) for kinds in values), 0)  # type: ignore[misc]
        if not found.first_failure and (schema := found.schema()):
            reading = replace(own, field=schema.field(0).with_name(own.field.name), is_inferred=True)
            return reading if values.fit(reading) else None
    return None


def _decimal_for(values: _Values) -> pa.DataType | None:
    whole, scale = 1, 0
    for (texts,) in values:
        if pc.match_substring_regex(texts, "[^-.0-9]").true_count:
            return None
        digits = pc.extract_regex(texts.drop_null(), r"(?P<whole>\d*)\.?(?P<scale>\d*)$").flatten()
        most = [pc.max(pc.binary_length(each)).as_py() or 0 for each in digits]
        whole, scale = max(whole, most[0]), max(scale, most[1])
    return numbers.decimal_with(max(whole, 38 - scale), scale)


class _Decoder:
    """From an array of each kind of value to one of the reading's type."""

    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._size = 0  # of the JSON so far
        self._json: dict[bool, Decoder] = {}

    def __call__(self, kinds: list[pa.Array]) -> pa.Array:
        field = self._reading.field
        given = [values for values in kinds if values.null_count < len(values)]
        if not given:
            return pa.nulls(len(kinds[0]), field.type)
        if self._reading.parses:
            return self._parsed(_lines(given))
        return reduce(_either, (self._converted(values) for values in given))

    def _parsed(self, lines: Lines) -> pa.Array:
        self._size += lines.size
        if (fast := self._size >= FAST_LANE_BYTES // 2) not in self._json:
            is_declared = not self._reading.is_inferred
            inferred = Inferred(pa.schema([self._reading.field.with_name("v")]), final=is_declared)
            self._json[fast] = Decoder(inferred, EVERYTHING, is_declared, fast)
        decoded = self._json[fast](lines)
        if decoded.unreadable:
            raise ValueError(decoded.unreadable[0].reason)
        tidy = self._reading.column.tidy
        return tidy(decoded.batch[0]) if tidy else decoded.batch[0]

    def _converted(self, values: pa.Array) -> pa.Array:
        field, kind = self._reading.field, self._reading.field.type
        if pa.types.is_temporal(values.type) and not pa.types.is_time(values.type):
            _refuse_infinity(values)
        if values.type == pa.string():
            if pa.types.is_temporal(kind):
                return read_spelled(values, field)
            if pa.types.is_decimal(kind) or kind == pa.float64():
                return values.cast(kind)
            if types.loose_type(field) == "uuid" and not _are_uuids(values):
                raise ValueError("not a UUID")
        if kind == pa.bool_() and values.type == pa.int64():
            if pc.is_in(values.drop_null(), pa.array([0, 1])).false_count:
                raise ValueError("not a boolean")
            return values.cast(kind)
        if values.type == kind and not types.is_enum(field):
            return values
        if types.is_bytes(values.type) != types.is_bytes(kind) and not types.is_union(field):
            raise ValueError("text is not bytes")
        try:
            return converter(pa.field("", values.type), field)(values)
        except BadValuesError as error:
            raise ValueError(error.reasons[0]) from error


def _either(first: pa.Array, second: pa.Array) -> pa.Array:
    return pc.if_else(first.is_valid(), first, second)


def _are_uuids(texts: pa.Array) -> bool:
    return not pc.match_substring_regex(texts, r"(?i)^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$").false_count


def _refuse_infinity(moments: pa.Array) -> None:
    """The driver shifts PostgreSQL's extremes by its epoch, which wraps them around to the least counts."""
    bits = moments.type.bit_width
    least = pc.min(moments.view(pa.int32() if bits == 32 else pa.int64())).as_py()
    if least < -(2 ** (bits - 2)):
        raise ValueError("it holds infinity, which is no moment")


def _lines(kinds: list[pa.Array]) -> Lines:
    """A line of JSON for each value, with the value as the field `v`."""
    if any(types.is_bytes(values.type) for values in kinds):
        raise ValueError("bytes are not JSON")
    texts = [
        values
        if values.type == pa.string()
        else pc.if_else(values.is_valid(), json_text(values, pa.field("", values.type)), None)
        for values in kinds
    ]
    # Like a line break, a tab is space between values and a fault inside a string.
    text = pc.replace_substring(reduce(_either, texts).fill_null("null"), "\n", "\t")
    data, _ = text_bytes(pc.binary_join_element_wise('{"v":', text, "}\n", ""))
    return Lines(np.concatenate([data, np.zeros(PADDING, np.uint8)]), len(data), 0, len(data))
